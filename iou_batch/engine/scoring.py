"""Carrying out a plan: score the batches that are not yet done, and add them all up."""

from collections.abc import Sequence
from functools import partial

from iou_batch.engine.plan.records import Batch
from iou_batch.engine.planning import Planned, layout_of
from iou_batch.engine.score.batch_task import SCORED
from iou_batch.engine.score.checkpoints import usable_checkpoints
from iou_batch.engine.score.dense_task import score_pixels
from iou_batch.engine.score.first_pass import Work, first_pass
from iou_batch.engine.score.results import Scored, Sum
from iou_batch.engine.score.reuse import reused_checkpoints
from iou_batch.engine.workplace import Workplace


def score_batches(
    workplace: Workplace, planned: Planned, batches: Sequence[Batch], may_reuse: bool
) -> Scored:
    plan, total = planned.plan, Sum(batches)
    for batch, checkpoint in usable_checkpoints(
        workplace.folder, SCORED, batches if may_reuse else ()
    ):
        total.add(batch, checkpoint)
    # Where objects cross from batch to batch, their layout must first see what the others hold.
    if plan.is_dense or not any(side.is_layer for side in plan.sides):
        for each in reused_checkpoints(workplace, plan.context, SCORED, total.missing):
            total.add(*each)
    if remaining := total.missing:
        work = Work(plan, batches, remaining, partial(planned.pieces_for, workplace), may_reuse)
        if plan.is_dense:
            first_pass(workplace, work, remaining, "scoring", score_pixels, total.add)
        else:
            layout_of(plan.sides).score(workplace, work, total.add)
    return total.result()
