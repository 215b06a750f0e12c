"""Adding up the batches' checkpoints."""

from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple

from iou_batch.engine.plan.records import Batch, Plan
from iou_batch.engine.score.checkpoints import Checkpoint
from iou_batch.engine.score.guards import Signs, merge_signs, signs_in
from iou_batch.metrics.problems import PROBLEM_KINDS
from iou_batch.metrics.tally import Totals, merge_totals, totals_from_named, totals_named

TOTALS_AT_ONCE = 64


class Scored(NamedTuple):
    batches: Sequence[Batch]
    checkpoints: list[Checkpoint]  # of each batch, less its totals
    totals: Totals

    @property
    def reused(self) -> int:
        return sum(each.reused for each in self.checkpoints)

    @property
    def signs(self) -> Signs:
        return merge_signs(list(map(signs_in, self.checkpoints)))

    def objects(self, plan: Plan) -> list[int | None]:
        """Of each side; None where it had no need to make any."""
        sides = zip(plan.inputs.sides, self.signs.objects.tolist(), strict=True)
        return [count if side.counts_objects(plan.rules) else None for side, count in sides]

    def problems(self, plan: Plan) -> dict[str, int]:
        """The plan's and the batches' together, by kind."""
        counts, found = Counter(plan.problems), self.totals["problems"]
        for kind, rows in zip(found.keys, found.sums["rows"], strict=True):
            counts[PROBLEM_KINDS[kind]] += int(rows)
        return {kind: counts[kind] for kind in PROBLEM_KINDS if counts[kind]}


class Sum:
    """It adds totals in the batches' order, however they come: floats are not associative."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self.batches, self.checkpoints = batches, dict[int, Checkpoint]()
        self._ahead = deque(batch.index for batch in batches)
        self._early: dict[int, Totals] = {}
        self._in_order: list[Totals] = []

    @property
    def missing(self) -> list[Batch]:
        return [batch for batch in self.batches if batch.index not in self.checkpoints]

    def add(self, batch: Batch, checkpoint: Checkpoint) -> None:
        totals = self._early[batch.index] = totals_from_named(checkpoint.arrays)
        taken = totals_named(totals)
        rest = {name: each for name, each in checkpoint.arrays.items() if name not in taken}
        self.checkpoints[batch.index] = checkpoint._replace(arrays=rest)
        while self._ahead and self._ahead[0] in self._early:
            self._in_order.append(self._early.pop(self._ahead.popleft()))
            if len(self._in_order) == TOTALS_AT_ONCE:
                self._in_order = [merge_totals(self._in_order)]

    def result(self) -> Scored:
        checkpoints = [self.checkpoints[batch.index] for batch in self.batches]
        return Scored(self.batches, checkpoints, merge_totals(self._in_order))
