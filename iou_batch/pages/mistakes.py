"""What each kind of error costs, and whether the predictions are shifted."""

import math
from typing import NamedTuple

import numpy as np

from iou_batch.metrics.ratios import object_scores
from iou_batch.metrics.registry import SCORES
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.pages.tables import MOST_ROWS, Cell, Column, Row, Table, figure, name_cell
from iou_batch.pages.wording import ERRORS, length_unit

NOTABLE_SHIFT = 1.0
FEWEST_MATCHES = 20  # for a median shift to be more than chance


class Cost(NamedTuple):
    kind: str
    fp: int
    fn: int
    gain: float  # in F1, if its misses were found and its false alarms were gone

    @property
    def objects(self) -> int:
        return self.fp + self.fn


def costs_of(run: StoredRun) -> list[Cost]:
    """The costliest first."""
    overall, costs = run.overall, []
    sums = run.errors.group_by("kind").aggregate([("fp", "sum"), ("fn", "sum")])
    for row in sums.to_pylist():
        fp, fn = row["fp_sum"], row["fn_sum"]
        mended = np.array([overall["tp"] + fn, overall["fp"] - fp, overall["fn"] - fn, 0])
        f1 = float(np.nan_to_num(object_scores(*mended)["f1"]))
        costs.append(Cost(row["kind"], fp, fn, f1 - overall["f1"]))
    return sorted(costs, key=lambda cost: (-cost.gain, -cost.fp, cost.kind))


def errors_by_class(run: StoredRun) -> Table | None:
    if len(run.summary) < 2 or not len(run.errors):
        return None
    counts: dict[str, dict[str, int]] = {}
    for row in run.errors.to_pylist():
        counts.setdefault(row["class"], {})[row["kind"]] = row["fp"] + row["fn"]
    classes = sorted(counts, key=lambda name: -sum(counts[name].values()))[:MOST_ROWS]
    rows = [[Cell(name), *(figure(counts[name].get(k, 0)) for k in ERRORS)] for name in classes]
    columns = [Column("Class", is_text=True), *(Column(*each) for each in ERRORS.values())]
    return Table("Errors by class", columns, rows, "Misses and false alarms together.")


def shift_in_words(run: StoredRun) -> str | None:
    """The whole run's shift, and the most shifted group's if that is notable."""
    if run.overall.get("shift_x") is None:
        return None
    unit = length_unit(run.manifest.rules)
    text = f"Matched predictions lie a median of {_direction(run.overall, unit)} from their truths."
    if not _distance(run.overall):
        text = "Matched predictions have no median shift from their truths."
    if notable := _notable_shifts(run):
        most = max(notable, key=_distance)
        if "group_by" in most:
            value = "missing" if most["value"] is None else most["value"]
            text += f" Where {most['group_by']} is {value}, it is {_direction(most, unit)}."
        text += " Check that the labels and the imagery are aligned before blaming the model."
    return text


def is_shifted(run: StoredRun) -> bool:
    return bool(_notable_shifts(run))


def shifts_by_group(run: StoredRun) -> Table | None:
    known = [row for row in run.group_totals.to_pylist() if row["shift_x"] is not None]
    if not known:
        return None
    unit, names = length_unit(run.manifest.rules), ("shift_x", "shift_y")
    columns = [Column("Group", is_text=True), Column("Value", is_text=True), Column("Matches")]
    columns += [Column(f"{SCORES[name].title} ({unit})", SCORES[name].meaning) for name in names]
    rows = [
        [Cell(row["group_by"]), name_cell(row["value"]), *(figure(row[n]) for n in ("tp", *names))]
        for row in sorted(known, key=lambda row: -_distance(row))[:MOST_ROWS]
    ]
    return Table("Median shift by group", columns, rows, "The most shifted come first.")


def _notable_shifts(run: StoredRun) -> list[Row]:
    rows = [run.overall, *run.group_totals.to_pylist()]
    return [r for r in rows if _distance(r) >= NOTABLE_SHIFT and r["tp"] >= FEWEST_MATCHES]


def _distance(row: Row) -> float:
    return math.hypot(row.get("shift_x") or 0, row.get("shift_y") or 0)


def _direction(row: Row, unit: str) -> str:
    axes = ((row["shift_x"], "left", "right"), (row["shift_y"], "up", "down"))
    return " and ".join(
        f"{round(abs(shift), 2):g} {unit} {back if shift < 0 else forth}"
        for shift, back, forth in axes
        if shift
    )
