"""One attempt at a run. It may be killed at any moment, or overlap another attempt."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from iou_batch.engine.finish.writing import finish
from iou_batch.engine.planning import saved_or_new_plan
from iou_batch.engine.progress import Listener, Stages
from iou_batch.engine.scoring import score_batches
from iou_batch.engine.workplace import Workplace, new_attempt, on_cluster, on_threads, uses_cluster
from iou_batch.errors import InputError, IouBatchError, RunError
from iou_batch.inputs.finding import Inputs, find_inputs
from iou_batch.inputs.job_files import files_for
from iou_batch.job.job import Job
from iou_batch.outputs.finished import apart, replace_run, tidy, whole_run
from iou_batch.outputs.manifest import Manifest
from iou_batch.outputs.memo import Memo
from iou_batch.outputs.run_folder import MANIFEST, WORK, MemoryFolder, RunFolder, run_path
from iou_batch.outputs.stored_run import StoredRun


class Ran(NamedTuple):
    stored: StoredRun
    reused: int  # batches


def _steps(workplace: Workplace, inputs: Inputs, may_reuse: bool) -> tuple[Manifest, int]:
    workplace.stages.begin("planning")
    planned, plan_files = saved_or_new_plan(workplace, inputs, may_reuse)
    try:
        scored = score_batches(workplace, planned, planned.plan.batches(), may_reuse)
        return finish(workplace, planned.plan, plan_files, scored), scored.reused
    except InputError:
        # Bad data bars this run for good, so nothing of it is worth keeping.
        with suppress(IouBatchError):
            if MANIFEST not in (names := workplace.folder.names()):
                workplace.folder.delete(names)
        raise


def run_job(
    job: Job,
    *,
    tables: Mapping[str, pa.Table] | None = None,
    client: Any = None,
    force: bool = False,
    listener: Listener | None = None,
    unwanted: tuple[str, ...] = (),
    earlier: Callable[[], Sequence[str]] = list,
) -> Ran:
    """With no output, the tables stay in memory, less the `unwanted` ones. `earlier` gives the runs
    of the same output whose batches may be reused."""
    stages, attempt = Stages(listener), new_attempt()
    inputs = find_inputs(job, tables)
    if job.output is not None:
        home = RunFolder(files_for(job), run_path(job.output, inputs.run_id))
    elif uses_cluster(job, client):
        raise InputError("Workers write their own parts, so a cluster needs an output folder.")
    else:
        home = MemoryFolder(files_for(job), unwanted)
    standing = whole_run(home)
    if standing and not force:
        return _tidied(home, standing, standing.batches)

    # A finished run stays as it is until its replacement is whole.
    folder = apart(home, "replacement", attempt) if standing else home
    others = [] if force or not job.output else [r for r in earlier() if r != inputs.run_id]
    sources = [RunFolder(home.files, run_path(str(job.output), run)) for run in others]
    memo = Memo(sources, keeps=job.output is not None)
    try:
        with (
            on_cluster(inputs, client, folder, stages, attempt)
            if uses_cluster(job, client)
            else on_threads(inputs, folder, stages, attempt)
        ) as workplace:
            manifest, reused = _steps(workplace._replace(memo=memo), inputs, may_reuse=not force)
        if standing:
            replace_run(home, folder, manifest)
    except (IouBatchError, FileNotFoundError) as error:
        with suppress(IouBatchError):
            # An attempt that finished first has removed work/ from under this one.
            if not standing and (overtaker := whole_run(home)):
                return _tidied(home, overtaker, overtaker.batches)
            folder.delete(name for name in folder.names() if name.startswith(f"{WORK}{attempt}/"))
        if isinstance(error, FileNotFoundError):
            raise RunError(f"A file of the run was removed ({error}). Run the job again.") from None
        raise
    finally:
        if standing:
            with suppress(IouBatchError):
                folder.delete(folder.names())
                home.files.prune(home.path)
    return _tidied(home, manifest, reused)


def _tidied(folder: RunFolder, manifest: Manifest, reused: int) -> Ran:
    tidy(folder, manifest)
    return Ran(StoredRun(folder, manifest), reused)
