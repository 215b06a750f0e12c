"""Running a job, and opening its results later."""

import os
from collections.abc import Mapping
from typing import Any

from iou_batch.api.result import Result
from iou_batch.engine.progress import Listener
from iou_batch.engine.running import run_job
from iou_batch.errors import InputError
from iou_batch.job.loading import absolute
from iou_batch.job.settings import Job, Storage
from iou_batch.storage.filesystem import Files
from iou_batch.storage.run_folder import RunFolder
from iou_batch.storage.stored_run import StoredRun

JobLike = Job | Mapping[str, Any] | str | os.PathLike[str]


def as_job(job: JobLike) -> Job:
    if isinstance(job, Job):
        return job
    return Job.from_dict(job) if isinstance(job, Mapping) else Job.load(job)


def run(
    job: JobLike, client: Any = None, *, force: bool = False, progress: Listener | None = None
) -> Result:
    """Score a job: a `Job`, a job file's path, or its tables as a dict.

    `client` is a `distributed.Client` to run on. A finished run is not redone unless `force`.
    """
    return execute(as_job(job), client=client, force=force, listener=progress)


def execute(job: Job, **options: Any) -> Result:
    """Run a job with `run_job`'s options."""
    ran = run_job(job, **options)
    return Result(ran.stored, ran.reused)


def load(output: str | os.PathLike[str]) -> Result:
    """The latest run in an output folder, or the run whose own folder this is."""
    folder = RunFolder(Files(Storage()), absolute(os.fspath(output)))
    if manifest := folder.manifest():
        return Result(StoredRun(folder, manifest))
    raise InputError(f"There is no finished run at {output}.")
