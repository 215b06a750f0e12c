"""A result in a line of text, and as a notebook shows it."""

from iou_batch.metrics.columns import COUNTS
from iou_batch.metrics.metric import Shown
from iou_batch.metrics.registry import LEADING, scores_shown
from iou_batch.outputs.matrix import leading_scores
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.pages.wording import number, title_of
from iou_batch.phrases import counted

MOST_CLASSES = 20


def one_line(run: StoredRun) -> str:
    """From the manifest alone, so that it reads no file."""
    leading = dict.fromkeys([*leading_scores(run)[:1], *LEADING])
    names = (name for name in leading if run.overall.get(name) is not None)
    facts = [counted(run.manifest.tiles, "tile")]
    facts += [f"{title_of(name)} {number(run.overall[name])}" for name in names]
    where = f"at {run.path!r}" if run.path else "in memory"
    return f"{run.manifest.job['name']!r}: {', '.join(facts)}, {where}"


def notebook_html(run: StoredRun) -> str:
    from iou_batch.pages.rendering import render
    from iou_batch.pages.tables import by_class

    table = by_class(run, [*scores_shown(Shown.HEADLINE), *COUNTS])
    return render(
        "notebook.html",
        manifest=run.manifest,
        table=table,
        rows=table.rows[:MOST_CLASSES],
        more=max(len(run.summary) - MOST_CLASSES, 0),
    )
