"""The pass that reads the batches' rows, watching for signs of wrong units as it goes."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from iou_batch.engine.plan.records import Batch, Plan
from iou_batch.engine.plan.routing import Located, Route, route
from iou_batch.engine.score.checkpoints import Checkpoint
from iou_batch.engine.score.delivery import Step, map_batches
from iou_batch.engine.score.guards import Guard, Signs, merge_signs, signs_in
from iou_batch.engine.workplace import Workplace

FIRST_BATCHES = 2  # if these show a sign, a sample of the others is scored next
SAMPLE_BATCHES = 8
MOST_BATCHES_OF_A_SMALL_JOB = 16


class Work(NamedTuple):
    plan: Plan
    batches: Sequence[Batch]  # all that take part
    remaining: Sequence[Batch]  # those of them that are not yet scored
    pieces_for: Callable[[Sequence[Batch]], Sequence[Located]]
    may_reuse: bool

    def progress(self, waiting: Iterable[Batch]) -> tuple[int, int]:
        """The tiles that are done, and all of them."""
        tiles = sum(len(batch.tiles) for batch in self.batches)
        return tiles - sum(len(batch.tiles) for batch in waiting), tiles


class _Suspicion(Exception):
    """The first batches show a sign, but they may be an odd corner of good data."""


def spread_sample(batches: Sequence[Batch], routes: Sequence[Route]) -> list[Batch]:
    """One batch from each of some equal stretches: the one with the least to pass over to reach
    its rows, or else the middle one."""
    passed_over: Counter[int] = Counter()
    for _, piece, rows, reads in routes:
        for read in reads or ():
            passed_over[read.batch] += piece.size * read.start // rows
    sample = []
    for stretch in np.array_split(np.arange(len(batches)), SAMPLE_BATCHES):
        from_the_middle = np.roll(stretch, len(stretch) // 2).tolist()
        sample.append(
            min((batches[n] for n in from_the_middle), key=lambda b: passed_over[b.index])
        )
    return sample


def is_large(batches: Sequence[Batch]) -> bool:
    return len(batches) > MOST_BATCHES_OF_A_SMALL_JOB


def first_pass(
    workplace: Workplace,
    work: Work,
    batches: Sequence[Batch],
    stage: str,
    step: Step[Checkpoint],
    done: Callable[[Batch, Checkpoint], None],
) -> None:
    """`batches` are those of the work that need this step."""
    plan, located = work.plan, work.pieces_for(batches)
    guard, waiting = Guard(plan), {batch.index: batch for batch in batches}
    signs: dict[int, Signs] = {}
    so_far: list[Signs] = []  # at most one: all of them merged

    def finished(batch: Batch, checkpoint: Checkpoint, *, wary: bool) -> None:
        del waiting[batch.index]
        done(batch, checkpoint)
        workplace.stages.advance(len(batch.tiles))
        signs[batch.index] = signs_in(checkpoint)
        so_far[:] = [merge_signs([*so_far, signs[batch.index]])]
        if is_large(batches):
            guard.check_so_far(so_far[0])
        if wary and len(signs) >= FIRST_BATCHES and guard.suspects(so_far[0]):
            raise _Suspicion

    def run(chosen: Sequence[Batch], *, wary: bool = False) -> None:
        begin = partial(workplace.stages.begin, stage, *work.progress(waiting.values()))
        map_batches(workplace, plan, located, chosen, step, begin, partial(finished, wary=wary))

    with suppress(_Suspicion):  # the batches that changed are no fair sample of the job
        run(batches, wary=is_large(batches) and len(batches) == len(work.batches))
        return
    sample = spread_sample(batches, route(located, plan.batch_of_tile))
    run([batch for batch in sample if batch.index in waiting])
    guard.check_sample([signs[batch.index] for batch in sample])
    run(list(waiting.values()))
