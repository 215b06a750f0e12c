"""One run's report: a single HTML file."""

from datetime import date

from iou_batch.outputs.matrix import leading_scores
from iou_batch.outputs.run_folder import REPORT
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.pages import confusion, mistakes, plots, tables
from iou_batch.pages.destination import Destination, page_destination
from iou_batch.pages.gallery import gallery_of, legend_of, worst_and_best
from iou_batch.pages.losses import loss_in_words, losses_table
from iou_batch.pages.places import atlas_of
from iou_batch.pages.problems import problems_of
from iou_batch.pages.rendering import render
from iou_batch.pages.standing import gating_of, history_of
from iou_batch.pages.tile_scores import score_tiles
from iou_batch.pages.wording import headline
from iou_batch.pages.zone_maps import zone_atlases
from iou_batch.tracking.intervals import score_intervals
from iou_batch.tracking.record import Verdict


def write_report(
    run: StoredRun,
    to: Destination | None = None,
    day: date | None = None,
    gates: Verdict | None = None,
) -> str:
    """By default into the run's folder, or the current one if the run has none.

    One run may be recorded for several dates, each with a verdict of its own: `day` says which.
    """
    path = page_destination(run, to or f"{run.path or '.'}/", REPORT)
    run.folder.files.write(path, report_page(run, day, gates).encode())
    return path


def report_page(run: StoredRun, day: date | None = None, gates: Verdict | None = None) -> str:
    scores, (history, record) = score_tiles(run), history_of(run, day, gates)
    worst, best = worst_and_best(scores)
    gallery = gallery_of(run, scores, worst + best)
    return render(
        "report.html",
        manifest=run.manifest,
        headline=headline(run.overall, len(run.summary), leading_scores(run)),
        intervals=score_intervals(run),
        name=record.name if record else run.manifest.job["name"],
        date=record.date if record else day or run.manifest.finished.date(),
        gating=gating_of(record, gates),
        costs=mistakes.costs_of(run),
        errors_by_class=mistakes.errors_by_class(run),
        shift=mistakes.shift_in_words(run),
        is_shifted=mistakes.is_shifted(run),
        shifts=mistakes.shifts_by_group(run),
        tile_score=scores.name,
        gallery=gallery,
        legend=legend_of(gallery),
        worst=worst,
        best=best,
        losses={tile: loss_in_words(run, scores, tile) for tile in worst},
        losses_table=losses_table(run, scores),
        classes=tables.by_class(run),
        groups=tables.by_group(run),
        sizes=tables.by_size(run),
        curves=[*plots.threshold_curve(run), *plots.class_curves(run)],
        spread=plots.spread(scores.name, scores.score),
        trend=plots.trend(run, history),
        atlas=atlas_of(scores, run.manifest.tile_columns),
        zone_atlases=zone_atlases(run, scores.name),
        matrices=confusion.matrices(run),
        confused_pairs=confusion.confused_pairs(run),
        problems=problems_of(run),
    )
