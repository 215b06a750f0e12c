"""Runs' tile tables, lined up on the tiles that all of them have."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.engine.plan.saving import PLAN
from iou_batch.errors import InputError
from iou_batch.job.rules import Rules
from iou_batch.kernels.compiler import Array
from iou_batch.metrics.registry import SUM_NAMES, metrics_of, score_columns, with_tile_sums
from iou_batch.metrics.tally import Sums, Tally, distinct, tally
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.phrases import natural_order, some

SAME_PLACE = 1e-7  # degrees
AXES = ("lon", "lat")


class Grouped(NamedTuple):
    """The runs' sums on samples: tiles, or their parts in each zone."""

    tiles: Array  # of each sample
    cells: Array  # sample * labels + label, rising, where the last label is the classes pooled
    sums: Array  # a row for each of those: the SUM_NAMES of each run in turn


class Paired(NamedTuple):
    tile_ids: pa.Array
    places: Array | None  # (tiles, 2): longitude and latitude
    only: list[int]  # how many of each run's tiles are left out
    classes: list[str]
    ungrouped: Grouped  # with a sample for each tile
    rules: list[Rules]
    groups: dict[str, tuple[pa.Array, Grouped]]  # by a column of all the runs: each sample's value
    regrouped: list[str]  # the columns whose values differ between the runs; the last's are used

    @property
    def labels(self) -> int:
        return len(self.classes) + 1

    @property
    def by_tile(self) -> Array:
        _, cells, sums = self.ungrouped
        pooled: Array = sums[cells % self.labels == self.labels - 1]
        return pooled

    def scores(self, sums: Array) -> list[dict[str, Array]]:
        """Each run's scores, from rows of sums along the last axis."""
        return list(map(score_columns, sums_of_runs(sums), self.rules))


def sums_of_runs(sums: Array) -> list[Sums]:
    """Each run's share of the last axis, by name."""
    shares = np.split(np.moveaxis(sums, -1, 0), sums.shape[-1] // len(SUM_NAMES))
    return [dict(zip(SUM_NAMES, share, strict=True)) for share in shares]


def pair_tiles(
    runs: Sequence[StoredRun], names: Sequence[str] = (), *, with_groups: bool = True
) -> Paired:
    """`names` are what errors call the runs."""
    for index in range(1, len(runs)):
        both = {names[each]: runs[each] for each in (0, index)}
        _check_places(both)
        _check_overlap(both)
    ids = _covered(runs)
    shared = reduce(lambda kept, own: kept.filter(pc.is_in(kept, own)), ids).sort()
    if not len(shared):
        raise InputError("No tile is in all of the runs. Compare fewer of them at a time.")
    tables, tiles = zip(*(_on_tiles(run.tiles, shared) for run in runs), strict=True)
    classes = sorted(
        {c for t in tables for c in pc.unique(t["class"]).drop_null().to_pylist()},
        key=natural_order,
    )
    rules = [run.manifest.rules for run in runs]
    ungrouped = Grouped(np.arange(len(shared)), *_side_by_side(tables, rules, tiles, classes))
    groups, regrouped = {}, []
    if with_groups:
        for name in _in_all([run.manifest.tile_columns for run in runs]):
            *others, values = (
                _of_tiles(table[name].cast(pa.string()), own, len(shared))
                for table, own in zip(tables, tiles, strict=True)
            )
            groups[name] = values, ungrouped
            regrouped += [name] if any(not values.equals(each) for each in others) else []
        for name in _in_all([run.manifest.zone_columns for run in runs]):
            groups[name] = _by_zone(name, tables, rules, tiles, classes)
    only = [len(own) - len(shared) for own in ids]
    places = _places(tables, tiles, len(shared))
    return Paired(shared, places, only, classes, ungrouped, rules, groups, regrouped)


def _in_all(columns: Sequence[list[str]]) -> list[str]:
    return [name for name in columns[-1] if all(name in each for each in columns)]


def _on_tiles(table: pa.Table, ids: pa.Array) -> tuple[pa.Table, Array]:
    """The rows of these tiles, and the tile of each."""
    tiles = pc.index_in(table["tile_id"], ids)
    kept = table.filter(tiles.is_valid()) if tiles.null_count else table
    return kept, tiles.drop_null().to_numpy().astype(np.int64)


def _of_tiles(column: pa.ChunkedArray, tiles: Array, count: int) -> pa.Array:
    """Each tile's value; null if it has no row."""
    rows = np.full(count, -1)
    rows[tiles] = np.arange(len(tiles))
    return column.take(pa.array(rows, mask=rows < 0)).combine_chunks()


def _has_places(table: pa.Table) -> bool:
    return all(axis in table.column_names for axis in AXES)


def _places(tables: Sequence[pa.Table], tiles: Sequence[Array], count: int) -> Array | None:
    located = [each for each in zip(tables, tiles, strict=True) if _has_places(each[0])]
    places = np.full((count, 2), np.nan)
    for table, own in located:
        places[own] = np.stack([table[axis].to_numpy() for axis in AXES], axis=1)
    return places if located else None


def _check_places(both: dict[str, StoredRun]) -> None:
    """A grid that a job lays itself takes its size from the data, and its ids from that size."""
    a, b = (run.tiles for run in both.values())
    if any(
        "tiles" in m.inputs or any(each.layout == "tiles" for each in m.readings.values())
        for m in (run.manifest for run in both.values())
    ):
        return
    if _has_places(a) and _has_places(b):
        rows = pc.index_in(a["tile_id"], b["tile_id"].combine_chunks())
        gaps = [pc.abs(pc.subtract(a[axis], b[axis].take(rows))) for axis in AXES]
        if any(gap.null_count == len(gap) or pc.max(gap).as_py() > SAME_PLACE for gap in gaps):
            first, second = (f"{name} used {_grid_of(run)}" for name, run in both.items())
            raise InputError(
                f"The runs' tiles are in different places: {first}; {second}. For layers with no "
                "tile list, score both with the same tiles.size and tiles.resolution."
            )


def _grid_of(run: StoredRun) -> str:
    """In words. The size that a job chose for itself is only in its plan."""
    size = run.manifest.job["tiles"]["size"]
    with suppress(FileNotFoundError, msgspec.DecodeError):
        size = msgspec.json.decode(run.folder.read(PLAN)).get("grid_size") or size
    if isinstance(size, list | tuple) and size[0] == size[1]:
        size = size[0]
    resolution, truth = run.manifest.rules.resolution, run.manifest.readings.get("truth")
    lon, lat = (pc.mean(run.tiles[axis]).as_py() or 0 for axis in AXES)
    words = [
        f"tiles.size = {size}" if size else "no tiles.size",
        f"and tiles.resolution = {resolution:g}" if resolution else "and no tiles.resolution",
        *([f"on a truth in {', '.join(truth.crs)}"] if truth and truth.crs else []),
        f"around longitude {lon:.3f}, latitude {lat:.3f}",
    ]
    return " ".join(words)


def _check_overlap(both: dict[str, StoredRun]) -> None:
    a, b = (run.tiles["tile_id"] for run in both.values())
    if not pc.any(pc.is_in(a, b.combine_chunks())).as_py():
        first, second = (
            f"{name} has {some(pc.unique(ids)[:4].to_pylist())}"
            for name, ids in zip(both, (a, b), strict=True)
        )
        raise InputError(f"The runs have no tile in common: {first}, and {second}.")


def _covered(runs: Sequence[StoredRun]) -> list[pa.Array]:
    """With no tile list, a run lacks the tiles where it had nothing on either side. To leave those
    out would hide another run's false alarms on them."""
    ids = [pc.unique(run.tiles["tile_id"]) for run in runs]
    are_whole = [
        "tiles" in run.manifest.inputs or run.manifest.job["tiles"]["from"] == "truth"
        for run in runs
    ]
    if len(runs) == 1 or all(are_whole):
        return ids
    every = pc.unique(pa.concat_arrays(ids))
    with_truth = pa.concat_arrays([_tiles_with_truth(run.tiles) for run in runs])
    empty = every.filter(pc.invert(pc.is_in(every, with_truth)))
    return [
        own if is_whole else pc.unique(pa.concat_arrays([own, empty]))
        for own, is_whole in zip(ids, are_whole, strict=True)
    ]


def _tiles_with_truth(table: pa.Table) -> pa.Array:
    has_truth = sum(_numbers(table, name) for name in ("truth_area", "tp", "fn")) > 0
    return pc.unique(table["tile_id"].filter(has_truth))


def _numbers(table: pa.Table, name: str) -> Array:
    """Zeros where the metric is off."""
    if name not in table.column_names:
        return np.zeros(len(table))
    values: Array = table[name].cast(pa.float64()).fill_null(0).to_numpy()
    return values


def _by_zone(
    name: str,
    tables: Sequence[pa.Table],
    rules: Sequence[Rules],
    tiles: Sequence[Array],
    classes: list[str],
) -> tuple[pa.Array, Grouped]:
    given = pa.concat_arrays([table[name].cast(pa.string()).combine_chunks() for table in tables])
    values = pc.unique(given)
    keys = np.concatenate(tiles) * len(values) + pc.index_in(given, values).to_numpy()
    keys, sample = distinct(keys)
    samples = np.split(sample, np.cumsum([len(each) for each in tiles[:-1]]))
    tile, value = np.divmod(keys, len(values))
    return values.take(value), Grouped(tile, *_side_by_side(tables, rules, samples, classes))


def _side_by_side(
    tables: Sequence[pa.Table], rules: Sequence[Rules], samples: Sequence[Array], classes: list[str]
) -> tuple[Array, Array]:
    """`samples` has each row's, for each run."""
    cells = [_cells(*each, classes) for each in zip(tables, rules, samples, strict=True)]
    keys = distinct(np.concatenate([each.keys for each in cells]))[0]
    sums = np.empty((len(cells), len(SUM_NAMES), len(keys)))
    for own, each in zip(sums, cells, strict=True):
        np.stack(list(each.at(keys, SUM_NAMES).values()), out=own)
    return keys, sums.reshape(-1, len(keys)).T


def _cells(table: pa.Table, rules: Rules, samples: Array, classes: list[str]) -> Tally:
    column, pooled = partial(_numbers, table), len(classes)
    sums = {n: each for metric in metrics_of(rules) for n, each in metric.sums_from(column).items()}
    first_key = samples * (pooled + 1)
    label = pc.index_in(table["class"], pa.array(classes, pa.string())).fill_null(-1).to_numpy()
    named = label >= 0
    cells = tally(
        np.concatenate([(first_key + label)[named], first_key + pooled]),
        {name: np.concatenate([each[named], each]) for name, each in sums.items()},
    )
    return with_tile_sums(cells, rules)
