"""The report's charts: the curves, the spread over tiles, and the trend."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.kernels.compiler import Array
from iou_batch.metrics.registry import tracked_scores
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.pages.charts import Axis, Chart, axis_over
from iou_batch.pages.wording import number, title_of
from iou_batch.phrases import counted, natural_order
from iou_batch.tracking.differences import differences, selection_of
from iou_batch.tracking.record import Record

MOST_LINES = 6
MOST_RECORDS = 60
BINS = 20


def commonest_classes(run: StoredRun, count: int) -> list[str]:
    """Among those that have a curve."""
    curved = set(run.curves["class"].unique().to_pylist())
    rows = [row for row in run.summary.to_pylist() if row["class"] in curved]
    rows.sort(key=lambda row: -(row["tp"] + row["fn"]))
    return [row["class"] for row in rows[:count]]


def curve_of(run: StoredRun, class_: str) -> pa.Table:
    return run.curves.filter(pc.equal(run.curves["class"], class_))


def threshold_curve(run: StoredRun) -> list[Chart]:
    """For probability masks."""
    if not len(sweep := run.thresholds) or (best := run.overall.get("best_threshold")) is None:
        return []
    note = f"A dot marks the best IoU, at {best:g}."
    chart = Chart(
        "Pixel scores against threshold",
        axis_over("Threshold", 0, 1),
        axis_over("Score", 0, 1),
        note,
    )
    for name in ("iou", "pixel_precision", "pixel_recall"):
        chart.add_line(title_of(name), sweep["threshold"].to_numpy(), sweep[name].to_numpy())
        if name == "iou":
            iou = run.overall["best_iou"]
            chart.add_dot(best, iou, f"IoU {number(iou)} at {best:g}")
    return [chart]


def class_curves(run: StoredRun) -> list[Chart]:
    classes = sorted(commonest_classes(run, MOST_LINES), key=natural_order)
    note = f"The {len(classes)} commonest classes of {len(run.summary):,}."
    cut = len(classes) == MOST_LINES < len(run.summary)
    return curve_charts({name: curve_of(run, name) for name in classes}, note if cut else "")


def curve_charts(
    curves: Mapping[str, pa.Table], note: str, styles: Mapping[str, str] | None = None
) -> list[Chart]:
    curves = {name: curve for name, curve in curves.items() if len(curve)}
    if not curves:
        return []
    scores = np.concatenate([curve["score"].to_numpy() for curve in curves.values()])
    score_axis = axis_over("Lowest score kept", min(scores.min(), 0), max(scores.max(), 1))
    note = f"A dot marks the best F1. {note}"
    charts = {
        ("recall", "precision"): Chart(
            "Precision against recall",
            axis_over("Recall", 0, 1),
            axis_over("Precision", 0, 1),
            note,
        ),
        ("score", "f1"): Chart("F1 against score", score_axis, axis_over("F1", 0, 1), note),
    }
    for name, curve in curves.items():
        best = curve.slice(int(curve["f1"].fill_null(0).to_numpy().argmax()), 1).to_pylist()[0]
        tip = f"{name}: F1 {number(best['f1'])} at a score of {number(best['score'])}"
        for (x, y), chart in charts.items():
            chart.add_line(
                name, curve[x].to_numpy(), curve[y].to_numpy(), (styles or {}).get(name, "")
            )
            if None not in (best[x], best[y]):
                chart.add_dot(best[x], best[y], tip)
    return list(charts.values())


def histogram(title: str, x: Axis, values: Array, note: str) -> Chart:
    """Bars below zero take the colour of a loss."""
    heights, edges = np.histogram(values.clip(x.low, x.high), BINS, (x.low, x.high))
    chart = Chart(title, x, axis_over("Tiles", 0, heights.max(), whole=True), note)
    tips = [
        f"{low:.3g} to {high:.3g}: {counted(height, 'tile')}"
        for (low, high), height in zip(pairwise(edges.round(9)), heights.tolist(), strict=True)
    ]
    chart.add_bars(edges, heights, tips, np.where(edges[1:] < 1e-9, "s1", "s0"))
    return chart


def spread(name: str, scores: Array) -> Chart | None:
    known = scores[~np.isnan(scores)]
    if not len(known):
        return None
    low, median, high = map(number, np.percentile(known, (10, 50, 90)))
    note = f"The median is {median}; the 10th and 90th percentiles are {low} and {high}."
    if empty := len(scores) - len(known):
        note += f" Not shown: {counted(empty, 'tile')} with nothing on either side."
    title = title_of(name)
    return histogram(f"Spread of {title} over tiles", axis_over(f"Tile {title}", 0, 1), known, note)


def trend(run: StoredRun, history: Sequence[Record]) -> Chart | None:
    """Only scores that mean the same as this run's share a line with it."""
    terms = run.manifest.rules, selection_of(run.manifest)
    alike = [each for each in history if not differences((each.rules, each.selection), terms)]
    records = list({(each.date, each.run): each for each in alike}.values())
    own = max((n for n, each in enumerate(records) if each.run == run.run), default=len(records))
    records = records[max(min(own, len(records) - MOST_RECORDS), 0) :][:MOST_RECORDS]
    names = tracked_scores(run.overall)
    values = np.array([[each.overall.get(name) for name in names] for each in records], np.float64)
    if len(records) < 2 or np.isnan(values).all():
        return None
    positions = np.arange(len(records))
    named = np.unique(np.linspace(0, len(records) - 1, 3).round().astype(int)).tolist()
    margin = len(records) * 0.09
    ticks = [(float(n), records[n].date.isoformat()) for n in named]
    low, high = max(np.nanmin(values) - 0.02, 0), min(np.nanmax(values) + 0.02, 1)
    note = "A ring marks this run."
    if not all(record.passed for record in records):
        note += " A stripe marks a run that failed a gate."
    if others := len(history) - len(alike):
        note += f" Not shown: {counted(others, 'run')} under other rules."
    x = Axis("Runs, in order of date", -margin, len(records) - 1 + margin, ticks)
    chart = Chart("Scores over the job's history", x, axis_over("Score", low, high), note)
    for name, column in zip(names, values.T, strict=True):
        chart.add_line(title_of(name), positions, column)
        for position in np.flatnonzero(~np.isnan(column)).tolist():
            record = records[position]
            tip = f"{record.date}, run {record.run}: {title_of(name)} {number(column[position])}"
            chart.add_dot(position, column[position], tip, "ring" if record.run == run.run else "")
    for position, record in enumerate(records):
        if not record.passed:
            chart.add_band(position, f"{record.date}: a gate failed", "failed")
    return chart
