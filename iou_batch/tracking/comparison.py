"""What changed from run A to run B, how surely, and on which tiles."""

from collections.abc import Iterator, Sequence
from math import isnan
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.kernels.compiler import Array
from iou_batch.metrics.columns import COUNTS, as_table
from iou_batch.metrics.registry import GOALS, METRICS, SCORES
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.phrases import natural_order
from iou_batch.tracking.entrants import Entrant
from iou_batch.tracking.intervals import POOLED, ROUNDING, SUMMED, estimates_of, interval_of_change
from iou_batch.tracking.leaderboard import Leaderboard
from iou_batch.tracking.pairing import Grouped, Paired, sums_of_runs

UNSUMMED = [name for name in GOALS if name not in SUMMED]
CHANGES = pa.schema(
    [(name, pa.string()) for name in ("group_by", "value", "class", "score")]
    + [(name, pa.float64()) for name in ("a", "b", "change", "low", "high")]
    + [("tiles", pa.int64())]
)

Key = tuple[str | None, str | None, str | None]  # group_by, value, class


class Comparison(Leaderboard):
    """The leaderboard of two runs, and more. `changes` has a row a score, overall and by class and
    group, where a change is B less A, and `low` and `high` bound it with 95% confidence. `tiles`
    has a row a tile, the greatest loss first."""

    def __init__(self, entrants: Sequence[Entrant], by: str | None = None) -> None:
        super().__init__(entrants, by)
        a, b = (each.run for each in entrants)
        self.a, self.b = a.run, b.run
        self.changes = _changes_table(self.paired, a, b)
        self.tiles = _tile_changes(self.paired, GOALS[self.by])
        self.counts_objects = METRICS[GOALS[self.by]].needs_matches  # in `lost`, and not area
        for name in self.paired.regrouped:
            self.notes.append(
                f"Some tiles have another {name} in A than in B. They are grouped as in B."
            )
        if self.by in SUMMED and set(UNSUMMED) & set(self.changes["score"].unique().to_pylist()):
            self.notes.append(
                "AP and best F1 have no interval, nor have other scores that are not sums over "
                "tiles."
            )

    def extremes(self, count: int) -> tuple[pa.Table, pa.Table]:
        """The tiles that lost most, and those that gained most."""
        lost, change = pc.field("lost"), pc.field("f1_change" if self.counts_objects else "change")
        # As much may be wrong as before, and the tile's score be another.
        losers = self.tiles.filter((lost > 0) | ((lost == 0) & (change < -ROUNDING)))
        gainers = self.tiles.filter((lost < 0) | ((lost == 0) & (change > ROUNDING)))
        return losers[:count], gainers.sort_by("lost")[:count]

    def to_dict(self, top: int = 10) -> dict[str, Any]:
        lost, gained = self.extremes(top)
        return super().to_dict() | {
            "a": self.a,
            "b": self.b,
            "changes": self.changes.to_pylist(),
            "lost": lost.to_pylist(),
            "gained": gained.to_pylist(),
        }

    def tables(self) -> dict[str, pa.Table]:
        # Not "tiles", which is what a tile list is usually called.
        return super().tables() | {"changes": self.changes, "tile_changes": self.tiles}


def verdict_of(change: dict[str, Any]) -> str:
    """A row of `changes` is called better or worse only when its interval leaves out zero."""
    if change["low"] is None:
        return ""
    return "better" if change["low"] > 0 else "worse" if change["high"] < 0 else ""


def _changes_table(paired: Paired, a: StoredRun, b: StoredRun) -> pa.Table:
    unsummed = _unsummed_scores(a, paired), _unsummed_scores(b, paired)
    rows = [row for each in _groups(paired) for row in _changes(paired, *each, unsummed)]
    columns = zip(*rows, strict=True) if rows else [()] * len(CHANGES)
    arrays = [pa.array(c, f.type, from_pandas=True) for c, f in zip(columns, CHANGES, strict=True)]
    return pa.table(arrays, schema=CHANGES)


def _groups(paired: Paired) -> Iterator[tuple[tuple[Any, Any], Grouped]]:
    """All the tiles, then each group's."""
    yield (None, None), paired.ungrouped
    for column, (values, (tiles, cells, sums)) in paired.groups.items():
        distinct = pa.array(sorted(pc.unique(values).to_pylist(), key=natural_order), pa.string())
        member_of = pc.index_in(values, distinct).to_numpy()[cells // paired.labels]
        order = np.argsort(member_of, kind="stable")
        members = np.split(order, np.flatnonzero(np.diff(member_of[order])) + 1)
        for value, own in zip(distinct.to_pylist(), members, strict=True):
            yield (column, value), Grouped(tiles, cells[own], sums[own])


def _changes(
    paired: Paired,
    group: tuple[Any, Any],
    cells: Grouped,
    unsummed: tuple[dict[Key, dict[str, Any]], ...],
) -> Iterator[tuple[Any, ...]]:
    labels, (a, b) = estimates_of(paired, cells)
    figures = np.stack([a.whole, b.whole, *interval_of_change(a, b)], axis=-1)
    occupied = np.bincount(cells.cells % paired.labels, cells.sums.any(axis=1)).astype(np.int64)
    for slot in (POOLED, *range(len(labels) - 1)):
        class_ = None if slot == POOLED else paired.classes[labels[slot]]
        key = (*group, class_)
        found = dict(zip(SUMMED, figures[slot].tolist(), strict=True))
        for name in UNSUMMED:
            values = (each.get(key, {}).get(name) for each in unsummed)
            found[name] = [np.nan if v is None else v for v in (*values, None, None)]
        for name, (before, after, *bounds) in found.items():
            defined = not (isnan(before) and isnan(after))
            if defined and (class_ is None or not SCORES[name].class_mean_of):
                yield (*key, name, before, after, after - before, *bounds, occupied[labels[slot]])


def _unsummed_scores(run: StoredRun, paired: Paired) -> dict[Key, dict[str, Any]]:
    """The run's own unsummed scores, where they are of the very tiles that are compared."""
    if any(paired.only):
        return {}
    rows = [run.overall, *run.summary.to_pylist()]
    if paired.groups:
        rows += run.group_totals.to_pylist()
        rows += [row for row in run.groups.to_pylist() if row["class"] is not None]
    return {
        (row.get("group_by"), row.get("value"), row.get("class")): row
        for row in rows
        if row.get("group_by") not in paired.regrouped
    }


def _tile_changes(paired: Paired, metric: str) -> pa.Table:
    by_tile = paired.by_tile
    a, b = paired.scores(by_tile)
    columns: dict[str, Any] = {"tile_id": paired.tile_ids}
    for name, change in (("iou", "change"), ("f1", "f1_change")):
        columns |= {f"{name}_a": a[name], f"{name}_b": b[name], change: b[name] - a[name]}
    for name in COUNTS:
        for run, scores in (("a", a), ("b", b)):
            columns[f"{name}_{run}"] = as_table({name: scores[name]})[name]
    columns["lost"] = _lost(paired, by_tile, metric)
    for name, (values, cells) in paired.groups.items():
        if cells is paired.ungrouped:  # a tile may lie in several zones
            columns.setdefault(name, values)
    return as_table(columns).sort_by(
        [("lost", "descending"), ("change", "ascending"), ("f1_change", "ascending")]
    )


def _lost(paired: Paired, by_tile: Array, metric: str) -> Array:
    """How much more is wrong in B: area, or objects. Unlike a score, any tile has it."""
    if any(metric not in rules.metrics for rules in paired.rules):
        return np.full(len(by_tile), np.nan)
    (_, right_a, total_a), (_, right_b, total_b) = map(
        METRICS[metric].tile_score, sums_of_runs(by_tile)
    )
    lost = (total_b - right_b) - (total_a - right_a)
    return np.where(np.abs(lost) > ROUNDING * total_a, lost, 0)
