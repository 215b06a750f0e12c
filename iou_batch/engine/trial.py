"""Trying a job: plan it, score some or all of its batches, and keep nothing."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.engine.finish.checks import check_adds_up, check_covers
from iou_batch.engine.plan.records import Batch, Plan
from iou_batch.engine.plan.routing import route, shuffled_bytes
from iou_batch.engine.planning import Made, make_plan
from iou_batch.engine.progress import Listener, Stages
from iou_batch.engine.score.first_pass import is_large, spread_sample
from iou_batch.engine.score.guards import Guard, signs_in
from iou_batch.engine.score.results import Scored
from iou_batch.engine.scoring import score_batches
from iou_batch.engine.workplace import (
    Workplace,
    fits_in_memory,
    new_attempt,
    on_cluster,
    on_threads,
    uses_cluster,
)
from iou_batch.errors import IouBatchError
from iou_batch.inputs.finding import Inputs, find_inputs
from iou_batch.inputs.job_files import files_for
from iou_batch.job.job import Job
from iou_batch.outputs.finished import apart
from iou_batch.outputs.parquet_writing import parquet_bytes
from iou_batch.outputs.run_folder import REUSE, WORK, Content, MemoryFolder, RunFolder, run_path
from iou_batch.outputs.seals import Seal

UNWANTED = ("tiles/", "objects/", *(f"{REUSE}{each}-" for each in ("ranked", "scored", "measured")))
EXAMPLES_OF_A_KIND = 3


class Estimate(NamedTuple):
    """Of the whole job, from the batches that were tried."""

    seconds: float  # of one core, to read and score them all
    output_bytes: int


class Trial(NamedTuple):
    plan: Plan
    batches_tried: int
    objects: list[int | None]  # of each side, in the batches that were tried
    problems: dict[str, int]  # the plan's, and those of the batches that were tried
    examples: pa.Table  # a few of each kind
    shuffled_bytes: int
    estimate: Estimate

    @property
    def is_complete(self) -> bool:
        return self.batches_tried == self.plan.batch_count


class _MeasuringFolder(MemoryFolder):
    def write(self, name: str, content: Content) -> Seal:
        super().write(name, content)
        return Seal(len(parquet_bytes(content) if isinstance(content, pa.Table) else content), "")


def try_job(job: Job, *, every_row: bool, listener: Listener | None = None) -> Trial:
    stages, inputs = Stages(listener), find_inputs(job)
    with _workplace(inputs, stages) as workplace:
        stages.begin("planning")
        made = make_plan(workplace, inputs)
        plan, batches = made.planned.plan, made.planned.plan.batches()
        routes = route(made.planned.pieces_for(workplace, batches), plan.batch_of_tile)
        chosen = spread_sample(batches, routes) if is_large(batches) and not every_row else batches
        scored = score_batches(workplace, made.planned, chosen, may_reuse=False)
        if chosen is batches:
            check_adds_up(plan, scored)
            check_covers(plan, scored)
        else:
            Guard(plan).check_sample(list(map(signs_in, scored.checkpoints)))
        problems = scored.problems(plan)
        return Trial(
            plan,
            len(chosen),
            scored.objects(plan),
            problems,
            _examples(workplace.folder, made.problems, scored, list(problems)),
            shuffled_bytes(routes),
            _estimate(made, chosen, scored),
        )


@contextmanager
def _workplace(inputs: Inputs, stages: Stages) -> Iterator[Workplace]:
    job, files, attempt = inputs.job, files_for(inputs.job), new_attempt()
    with ExitStack() as stack:
        if uses_cluster(job, None) and job.output:
            # Workers share nothing but the output folder, so the trial borrows a corner of it.
            home = RunFolder(files, run_path(job.output, inputs.run_id))
            folder = apart(home, "trial", attempt, UNWANTED)
            stack.callback(_remove, folder, files.first_missing_folder(folder.path))
            yield stack.enter_context(on_cluster(inputs, None, folder, stages, attempt))
            return
        if uses_cluster(job, None):
            _check_cluster(inputs)
        if fits_in_memory(inputs):
            folder = _MeasuringFolder(files, UNWANTED)
        else:
            temporary = stack.enter_context(tempfile.TemporaryDirectory(prefix="iou-batch-"))
            folder = RunFolder(files, temporary, UNWANTED)
        yield stack.enter_context(on_threads(inputs, folder, stages, attempt))


def _check_cluster(inputs: Inputs) -> None:
    from iou_batch.engine.execution.cluster import connect
    from iou_batch.engine.execution.preflight import check_workers

    with connect(inputs.job.cluster, None) as workers:
        check_workers(workers, inputs, None, "")


def _remove(folder: RunFolder, first_new_folder: str | None) -> None:
    with suppress(IouBatchError):
        folder.delete(folder.names())
        if first_new_folder:
            folder.files.prune(first_new_folder)


def _examples(folder: RunFolder, of_plan: pa.Table, scored: Scored, kinds: list[str]) -> pa.Table:
    parts = (n for each in scored.checkpoints for n in each.files if n.startswith("problems/"))
    table = pa.table({name: _plain(of_plan[name]) for name in of_plan.column_names})
    found = dict.fromkeys(kinds, table[:0])
    while True:
        for kind, so_far in found.items():
            more = table.filter(pc.equal(table["kind"], kind))
            found[kind] = pa.concat_tables([so_far, more[: EXAMPLES_OF_A_KIND - len(so_far)]])
        if all(map(len, found.values())) or (part := next(parts, None)) is None:
            return pa.concat_tables([table[:0], *found.values()])
        table = folder.read_table(part)


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(pa.string()) if pa.types.is_dictionary(column.type) else column


def _estimate(made: Made, batches: Sequence[Batch], scored: Scored) -> Estimate:
    weights = np.array([made.weights[batch.indices].sum() for batch in batches])
    # The median leaves out the batches that had to wait for kernels to be loaded.
    pace = np.median([each.seconds for each in scored.checkpoints] / weights)
    kept = (
        s for each in scored.checkpoints for n, s in each.files.items() if not n.startswith(WORK)
    )
    whole = made.weights.sum()
    return Estimate(
        float(pace * whole), int(sum(seal.size for seal in kept) * whole / weights.sum())
    )
