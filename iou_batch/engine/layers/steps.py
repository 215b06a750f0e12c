"""Scoring layers: measure fragments, exchange those on seams, settle the matches there, judge.

An earlier run's batch is reused if its own rows are unchanged, and it hears the same from the
others.
"""

from collections.abc import Callable, Sequence

import numpy as np

from iou_batch.engine.execution.tasks import gather
from iou_batch.engine.layers import rounds
from iou_batch.engine.layers.fragments import MEASURED, file_name, measure_fragments
from iou_batch.engine.layers.judging import SEAMS_KEY, ToJudge, exchange, judge_batch, tell
from iou_batch.engine.layers.rounds import Messages
from iou_batch.engine.plan.records import Batch
from iou_batch.engine.score.batch_task import SCORED
from iou_batch.engine.score.checkpoints import Checkpoint, usable_checkpoints
from iou_batch.engine.score.delivery import Shared
from iou_batch.engine.score.first_pass import Work, first_pass
from iou_batch.engine.score.reuse import reused_checkpoints
from iou_batch.engine.workplace import Workplace
from iou_batch.outputs.memo import key_of
from iou_batch.outputs.seals import Seals


def score_layers(
    workplace: Workplace, work: Work, done: Callable[[Batch, Checkpoint], None]
) -> None:
    plan, executor = work.plan, workplace.executor
    kept = usable_checkpoints(workplace.folder, MEASURED, work.batches if work.may_reuse else ())
    measured = {batch.index: checkpoint for batch, checkpoint in kept}

    def keep(batch: Batch, checkpoint: Checkpoint) -> None:
        measured[batch.index] = checkpoint

    def measure(batches: Sequence[Batch]) -> None:
        if batches:
            first_pass(workplace, work, batches, "measuring", measure_fragments, keep)

    def unmeasured() -> list[Batch]:
        return [batch for batch in work.batches if batch.index not in measured]

    def file_of(kind: str, index: int) -> Seals:
        return {(name := file_name(kind, index)): measured[index].files[name]}

    for each in reused_checkpoints(workplace, plan.context, MEASURED, unmeasured()):
        keep(*each)
    measure(unmeasured())

    workplace.stages.begin("scoring", *work.progress(work.remaining))
    shared, indices = Shared(plan.context, workplace.folder), sorted(measured)
    common = shared, plan.inputs.paths  # a match may be from any batch, and so from any file
    on_seams = {name: seal for index in indices for name, seal in file_of("seam", index).items()}
    (found,) = gather(executor, exchange, common, [(indices, on_seams)])
    exchanged = dict(zip(indices, found, strict=True))

    def one_round(heard: dict[int, Messages]) -> dict[int, Messages]:
        items = [(file_of("near", n) | exchanged[n].answer, each) for n, each in heard.items()]
        return dict(zip(heard, gather(executor, tell, shared, items), strict=True))

    heard = rounds.settle({n: each.shared_pairs for n, each in exchanged.items()}, one_round)
    keys = {n: np.array(key_of([each.key, heard[n]])) for n, each in exchanged.items()}

    def heard_the_same(batch: Batch, checkpoint: Checkpoint) -> bool:
        return bool(checkpoint.arrays[SEAMS_KEY] == keys[batch.index])

    waiting = {batch.index: batch for batch in work.remaining}
    for each in reused_checkpoints(workplace, plan.context, SCORED, work.remaining, heard_the_same):
        done(waiting.pop(each[0].index), each[1])
    # Of an earlier run's measures, only those near the seams are kept.
    measure([b for n, b in waiting.items() if file_name("fragments", n) not in measured[n].files])

    workplace.stages.begin("scoring", *work.progress(waiting.values()))
    items = [
        ToJudge(batch, file_of("fragments", n) | exchanged[n].answer, heard[n], keys[n])
        for n, batch in waiting.items()
    ]

    def judged(number: int, checkpoint: Checkpoint) -> None:
        batch = items[number].batch
        done(batch, checkpoint._replace(seconds=checkpoint.seconds + measured[batch.index].seconds))
        workplace.stages.advance(len(batch.tiles))

    executor.map(judge_batch, common, items, judged)
