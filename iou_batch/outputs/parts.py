"""The output tables that each batch writes a part of: tiles, objects and problems."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from iou_batch.job.rules import Rules
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import indices_among
from iou_batch.metrics.columns import as_table, words
from iou_batch.metrics.diagnosis import KINDS
from iou_batch.metrics.problems import PROBLEM_KINDS, Problems
from iou_batch.metrics.records import split_row_id
from iou_batch.metrics.registry import SUM_NAMES, score_columns
from iou_batch.metrics.tally import Tally, distinct
from iou_batch.metrics.verdicts import STATUSES, Judged

SIDE_NAMES = ("truth", "prediction")
OBJECT_COLUMNS = (
    "side",
    "file",
    "row",
    "score",
    "area",
    "status",
    "match",
    "match_file",
    "kind",
    "geometry",
)

Paths = Sequence[Sequence[str] | Mapping[int, str]]  # of each side's files, by their index


class ZoneNames(NamedTuple):
    total: int
    columns: Mapping[str, pa.Array]  # with a value for each zone. The last zone is none, and null

    def of(self, zones: Array) -> dict[str, pa.Array]:
        """Outside the area there is no zone."""
        chosen = np.where(zones < 0, self.total - 1, zones)
        return {name: column.take(chosen) for name, column in self.columns.items()}


NO_ZONES = ZoneNames(1, {})


def column_for(kept: str, zones: ZoneNames) -> str:
    """In objects/, for one of keep_columns."""
    is_taken = (
        kept.casefold() in (*OBJECT_COLUMNS, "tile_id", "class", "iou") or kept in zones.columns
    )
    return f"source_{kept}" if is_taken else kept


class Names(NamedTuple):
    """The words for the numbers in a batch."""

    tiles: Array  # rising indices in the tile list
    tile_ids: pa.Array
    classes: Sequence[str]
    paths: Paths
    zones: ZoneNames


def tiles_table(
    cells: Tally, sectors: Array, carried: Mapping[str, Any], names: Names, rules: Rules
) -> pa.Table:
    """Each of the `sectors` has a row. `carried` holds more columns, with a value a tile."""
    classes = len(names.classes)
    empty = np.setdiff1d(sectors, cells.keys // classes)
    keys = np.concatenate([cells.keys, empty * classes])
    order = np.argsort(keys, kind="stable")
    sector, label = np.divmod(keys[order], classes)
    label[(order >= len(cells)) & (classes > 1)] = -1
    tile, zone = np.divmod(sector, names.zones.total)
    tile = indices_among(tile, names.tiles)
    return as_table(
        {"tile_id": names.tile_ids.take(tile), "class": words(label, names.classes)}
        | {name: column.take(tile) for name, column in carried.items()}
        | names.zones.of(zone)
        | score_columns(cells.at(keys[order], SUM_NAMES), rules)
    )


def objects_table(judged: Judged, names: Names, carried: pa.Table | None) -> pa.Table:
    objects, verdicts = judged.objects, judged.verdicts
    side, _, row = split_row_id(objects.row_id)
    table = as_table(
        {
            "tile_id": words(indices_among(objects.tile, names.tiles), names.tile_ids),
            "side": words(side, SIDE_NAMES),
            "file": _files(objects.row_id, names.paths),
            "row": pa.array(row),
            "class": words(objects.label, names.classes),
            "score": objects.score,
            "area": objects.area,
            "status": words(verdicts.status, STATUSES),
            "iou": verdicts.iou,
            "match": pa.array(split_row_id(verdicts.match)[2], mask=verdicts.match < 0),
            "match_file": _files(verdicts.match, names.paths),
            "kind": words(judged.findings.kind, KINDS),
        }
        | names.zones.of(verdicts.zone)
    )
    if carried is not None:
        table = pa.table(
            [*table.columns, *carried.columns], [*table.column_names, *carried.column_names]
        )
    from_input = objects.row_id >= 0
    return table if from_input.all() else table.filter(from_input)


def problems_table(problems: Problems, tile_ids: pa.Array, paths: Paths) -> pa.Table:
    """A problem that stands for several rows points at the first. A row id of -1 is none."""
    side, _, row = split_row_id(problems.row_id)
    return pa.table(
        {
            "kind": words(problems.kind, PROBLEM_KINDS),
            "tile_id": tile_ids,
            "side": words(side, SIDE_NAMES),
            "file": _files(problems.row_id, paths),
            "row": pa.array(row, mask=problems.row_id < 0),
            "count": problems.count,
        }
    )


def count_problems(table: pa.Table) -> dict[str, int]:
    """The rows of each kind, in a table from `problems_table`."""
    counts = np.zeros(len(PROBLEM_KINDS), np.int64)
    for batch in table.to_batches():
        np.add.at(counts, batch["kind"].indices.to_numpy(), batch["count"].to_numpy())
    return {kind: n for kind, n in zip(PROBLEM_KINDS, counts.tolist(), strict=True) if n}


def _files(row_ids: Array, paths: Paths) -> pa.Array:
    side, file, _ = split_row_id(row_ids)
    known = row_ids >= 0
    # The truth's files come first, so that the bytes are the same when other files are added.
    count = int(file[known].max(initial=0)) + 1
    used, indices = distinct((side * count + file)[known])
    # Both sides may be in one file. With a word twice in its dictionary, Arrow's bytes vary.
    names = pa.array([paths[key // count][key % count] for key in used.tolist()], pa.string())
    encoded, codes = names.dictionary_encode(), np.full(len(row_ids), -1)
    codes[known] = encoded.indices.to_numpy()[indices]
    return words(codes, encoded.dictionary)
