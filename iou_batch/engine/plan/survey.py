"""Finding each side's facts, a portion at a time, and adding those up."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from iou_batch.engine.workplace import Workplace
from iou_batch.inputs import surveying
from iou_batch.inputs.facts import Facts, Portion, merge_facts
from iou_batch.inputs.finding import Inputs
from iou_batch.inputs.packed_facts import pack_facts, unpack_facts
from iou_batch.inputs.pieces import Scratch, Unread
from iou_batch.inputs.sides.side import Side, SurveyTask, Wanted
from iou_batch.inputs.stable_cuts import stable_budget, stable_slices
from iou_batch.inputs.tiles.counts import TileCounts, merge_counts, no_counts
from iou_batch.kernels.ragged import slices_within
from iou_batch.outputs.memo import key_of
from iou_batch.storage.files import concurrently

IDS_BETWEEN_MERGES = 1 << 21
FEWEST_PORTIONS = 32  # of a side, so that one changed file costs little
LEAST_PORTION_BYTES = 1 << 22

TasksOf = Callable[[list[Portion]], Sequence[Sequence[SurveyTask]]]


def survey(
    workplace: Workplace, inputs: Inputs, wanted: Sequence[Wanted | None] = (None, None)
) -> list[Facts]:
    portions = [
        portion
        for side, own in zip(inputs.sides, wanted, strict=True)
        for portion in _portions(side, inputs.reading_key if own is None else None)
    ]
    found = gather_facts(workplace, portions, lambda some: _surveys(inputs, some, wanted))
    return [merge_facts([s.known_facts(), own]) for s, own in zip(inputs.sides, found, strict=True)]


def make_readable(workplace: Workplace, inputs: Inputs, portions: Sequence[Portion]) -> None:
    """Survey those again whose facts were only recalled."""
    if unread := [p for p in portions if any(isinstance(each, Unread) for each in p.pieces)]:
        _find(workplace, unread, _surveys(inputs, unread, (None, None)), [[], []])


def _portions(side: Side, reading_key: str | None) -> Iterator[Portion]:
    costs, index = side.survey_costs(), side.reader.side
    if reading_key is None:
        yield Portion(index, range(len(costs)), None, Facts())
        return
    budget = stable_budget(costs.sum() / FEWEST_PORTIONS, LEAST_PORTION_BYTES, surveying.TASK_BYTES)
    for some in stable_slices(costs, budget, lambda some: (f.path for f in side.files[some])):
        key = key_of([reading_key, index, [file.fingerprint for file in side.files[some]]])
        yield Portion(index, range(some.start, some.stop), key, Facts())


def _surveys(
    inputs: Inputs, portions: Sequence[Portion], wanted: Sequence[Wanted | None]
) -> list[Sequence[SurveyTask]]:
    return [
        tasks
        for side, own in groupby(portions, lambda each: each.side)
        for tasks in inputs.sides[side].surveys([p.files for p in own], wanted[side], inputs.cover)
    ]


def gather_facts(
    workplace: Workplace,
    portions: Sequence[Portion],
    tasks_of: TasksOf,
    is_lasting: Callable[[Facts], bool] = lambda _: True,
) -> list[Facts]:
    """Give each portion its facts: an earlier run's, or else those that its tasks find, which are
    remembered if they are lasting. Gives each side's, which do not depend on which task ends
    first."""
    memo, missing = workplace.memo, []
    counts: list[list[TileCounts]] = [[], []]
    for portion in portions:
        if portion.key and (content := memo.recall(portion.key)):
            portion.facts = unpack_facts(content, portion.files)
            counts[portion.side] += [each.counts for each in portion.facts.tiled if each.counts]
        else:
            missing.append(portion)
    _find(workplace, missing, tasks_of(missing), counts)
    for each in missing if memo.keeps else ():
        if each.key and is_lasting(each.facts) and (content := pack_facts(each.facts, each.files)):
            memo.remember(each.key, content)
    sides = [[each for each in portions if each.side == side] for side in range(len(counts))]
    return [
        merge_facts([Facts(own, counts=merge_counts(its_counts)), *(each.facts for each in own)])
        for own, its_counts in zip(sides, counts, strict=True)
    ]


def _find(
    workplace: Workplace,
    portions: Sequence[Portion],
    tasks: Sequence[Sequence[SurveyTask]],
    counts: list[list[TileCounts]],
) -> None:
    owners = [index for index, own in enumerate(tasks) for _ in own]
    every = [task for own in tasks for task in own]
    shares = slices_within(np.array([task.cost for task in every]), surveying.TASK_BYTES)
    outcomes: dict[int, Facts] = {}

    def done(share: int, found: list[Facts]) -> None:
        for number, facts in enumerate(found, shares[share].start):
            # Shuffled rows name every tile in every task, so their counts are merged on the way.
            own = counts[portions[owners[number]].side]
            own.append(facts.counts)
            if sum(len(each.ids) for each in own[1:]) > max(len(own[0].ids), IDS_BETWEEN_MERGES):
                own[:] = [merge_counts(own)]
            outcomes[number] = replace(facts, counts=no_counts())

    workplace.executor.map(_survey, workplace.scratch, [every[some] for some in shares], done)
    numbers = iter(range(len(every)))
    for portion, own in zip(portions, tasks, strict=True):
        portion.facts = merge_facts([outcomes[next(numbers)] for _ in own] or [Facts()])


def _survey(scratch: Scratch, tasks: Sequence[SurveyTask]) -> list[Facts]:
    return concurrently(lambda task: task.run(scratch), tasks, remote=any(t.remote for t in tasks))
