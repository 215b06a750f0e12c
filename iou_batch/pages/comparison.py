"""Runs ranked, and two of them side by side: a single HTML file."""

from typing import Any

import numpy as np
import pyarrow as pa

from iou_batch.outputs.stored_run import StoredRun
from iou_batch.pages import plots
from iou_batch.pages.charts import Chart, axis_over
from iou_batch.pages.comparison_tables import (
    change_cell,
    change_tables,
    overall_changes,
    ranking_table,
    tile_score_of,
    tiles_table,
)
from iou_batch.pages.destination import Destination, page_destination
from iou_batch.pages.gallery import Gallery, gallery_of, legend_of
from iou_batch.pages.mistakes import costs_of
from iou_batch.pages.rendering import render
from iou_batch.pages.tables import Cell, Column, Table, figure
from iou_batch.pages.tile_scores import score_tiles
from iou_batch.pages.wording import ERRORS, headline, title_of
from iou_batch.phrases import counted
from iou_batch.tracking.comparison import Comparison, verdict_of
from iou_batch.tracking.leaderboard import Leaderboard

PICTURED = 3  # of the tiles that lost, and of those that gained
LISTED = 50
CURVES = 3


def write_comparison(board: Leaderboard, to: Destination) -> str:
    run = board.entrants[-1].run
    path = page_destination(run, to, "comparison.html")
    run.folder.files.write(path, comparison_page(board).encode())
    return path


def comparison_page(board: Leaderboard) -> str:
    shared = {"board": board, "ranking": ranking_table(board)}
    if isinstance(board, Comparison):
        return render("comparison.html", **shared, **_side_by_side(board))
    return render("leaderboard.html", **shared)


def _side_by_side(comparison: Comparison) -> dict[str, Any]:
    a, b = (each.run for each in comparison.entrants)
    by_score = {row["score"]: row for row in overall_changes(comparison).to_pylist()}
    changes = {name: row["change"] for name, row in by_score.items()}
    leading = headline(changes, len(b.summary), [comparison.by])
    overall, *breakdowns = change_tables(comparison)
    lost, gained = (each["tile_id"].to_pylist() for each in comparison.extremes(PICTURED))
    galleries = [_gallery(run, lost + gained) for run in (a, b)]
    return {
        "headline": [by_score[name] | {"verdict": verdict_of(by_score[name])} for name in leading],
        "overall": overall,
        "breakdowns": breakdowns,
        "errors": _errors(a, b),
        "curves": _curves(a, b),
        "spread": _spread(comparison.tiles, *tile_score_of(comparison)),
        "changed_tiles": tiles_table(comparison, LISTED),
        "galleries": dict(zip("AB", galleries, strict=True)),
        "legend": legend_of(*galleries),
        "lost": lost,
        "gained": gained,
    }


def _gallery(run: StoredRun, tile_ids: list[str]) -> Gallery:
    """With no tile list, a run lacks the tiles on which it had nothing."""
    scores = score_tiles(run)
    return gallery_of(run, scores, [each for each in tile_ids if scores.index_of(each) >= 0])


def _errors(a: StoredRun, b: StoredRun) -> Table | None:
    if any("objects" not in run.manifest.rules.metrics for run in (a, b)):
        return None
    counts = [{cost.kind: cost.objects for cost in costs_of(run)} for run in (a, b)]
    rows = []
    for kind, (title, _) in ERRORS.items():
        before, after = (each.get(kind, 0) for each in counts)
        rows.append([Cell(title), figure(before), figure(after), change_cell(after - before)])
    columns = [Column("Kind", is_text=True), *map(Column, ("A", "B", "Change"))]
    note = "Misses and false alarms together, over all of each run's tiles."
    return Table("Errors by kind", columns, rows, note)


def _curves(a: StoredRun, b: StoredRun) -> list[Chart]:
    classes = plots.commonest_classes(b, CURVES) or plots.commonest_classes(a, CURVES)
    curves, styles = {}, {}
    for index, class_ in enumerate(classes):
        for name, run, style in ((f"A: {class_}", a, " dashed"), (f"B: {class_}", b, "")):
            curves[name], styles[name] = plots.curve_of(run, class_), f"s{index}{style}"
    return plots.curve_charts(
        curves, "The commonest classes." if len(b.summary) > CURVES else "", styles
    )


def _spread(tiles: pa.Table, score: str, change: str) -> Chart | None:
    changes = tiles[change].drop_null().to_numpy()
    if not len(moved := changes[changes != 0]):
        return None
    reach = axis_over("", 0, np.abs(moved).max()).high
    x = axis_over(f"Change in tile {title_of(score)}", -reach, reach)
    note = (
        f"It rose on {counted(int((moved > 0).sum()), 'tile')} and fell on {(moved < 0).sum():,}."
    )
    if same := len(changes) - len(moved):
        note += f" Not shown: {same:,} with no change."
    return plots.histogram("Spread of the change over tiles", x, moved, note)
