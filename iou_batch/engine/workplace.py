"""Where one attempt works: its executor, its scratch, and the folder that it writes."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from iou_batch.engine.execution.tasks import Executor
from iou_batch.engine.execution.threads import Threads
from iou_batch.engine.progress import Stages
from iou_batch.inputs.finding import Inputs
from iou_batch.inputs.job_files import files_for
from iou_batch.inputs.pieces import Scratch
from iou_batch.job.job import Job
from iou_batch.outputs.memo import Memo
from iou_batch.outputs.run_folder import WORK, MemoryFolder, RunFolder
from iou_batch.storage.files import is_remote

MOST_BYTES_IN_MEMORY = 1 << 27  # of input, for its scratch to stay off the disk


class Workplace(NamedTuple):
    executor: Executor
    scratch: Scratch
    folder: RunFolder
    stages: Stages
    memo: Memo


def new_attempt() -> str:
    """A name that keeps an attempt's scratch apart from that of one which overlaps it."""
    return secrets.token_hex(4)


def uses_cluster(job: Job, client: Any) -> bool:
    return bool(client is not None or job.cluster.workers or job.cluster.scheduler)


def fits_in_memory(inputs: Inputs) -> bool:
    files = (file for side in inputs.sides for file in side.files if file.table is None)
    return sum(file.weight for file in files) <= MOST_BYTES_IN_MEMORY


@contextmanager
def on_threads(
    inputs: Inputs,
    folder: RunFolder | None = None,
    stages: Stages | None = None,
    attempt: str = "",
) -> Iterator[Workplace]:
    job = inputs.job
    folder = folder or MemoryFolder(files_for(job))
    paths = [folder.path, *(files[0].path for files in inputs.files.values())]
    with ExitStack() as stack:
        if folder.path:  # an output that cannot be written fails now, not after the survey
            folder.write(_probe(attempt), b"")
        if fits_in_memory(inputs):
            kept_in = None
        elif folder.path:
            kept_in = f"{folder.path}/{WORK}{attempt}"
        else:
            kept_in = stack.enter_context(tempfile.TemporaryDirectory(prefix="iou-batch-"))
        threads = Threads(remote=any(map(is_remote, paths)))
        yield Workplace(
            threads, Scratch(folder.files, kept_in), folder, stages or Stages(None), Memo()
        )


@contextmanager
def on_cluster(
    inputs: Inputs, client: Any, folder: RunFolder, stages: Stages, attempt: str
) -> Iterator[Workplace]:
    from iou_batch.engine.execution.cluster import connect
    from iou_batch.engine.execution.preflight import check_workers

    with connect(inputs.job.cluster, client) as workers:
        folder.write(_probe(attempt), b"")
        check_workers(workers, inputs, folder, _probe(attempt))
        scratch = Scratch(folder.files, f"{folder.path}/{WORK}{attempt}")
        yield Workplace(workers, scratch, folder, stages, Memo())


def _probe(attempt: str) -> str:
    """An empty file, written to learn that the folder can be."""
    return f"{WORK}{attempt}/driver.probe"
