"""Running a job, and opening its results later."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from iou_batch.api.result import Result
from iou_batch.engine.progress import Listener
from iou_batch.engine.run import run_job
from iou_batch.job import dates
from iou_batch.job.dates import DateLike
from iou_batch.job.job import Job
from iou_batch.job.settings import Storage
from iou_batch.tracking import validate
from iou_batch.tracking.history import PathLike, find_run, locate
from iou_batch.tracking.recording import check_baseline, recent_runs, record_run
from iou_batch.tracking.webhook import report_gates, reporting_errors

JobLike = Job | Mapping[str, Any] | PathLike


def as_job(job: JobLike) -> Job:
    if isinstance(job, Job):
        return job
    return Job.from_dict(job) if isinstance(job, Mapping) else Job.load(job)


def run(
    job: JobLike,
    client: Any = None,
    *,
    date: DateLike = None,
    force: bool = False,
    progress: Listener | None = None,
) -> Result:
    """Score a job: a `Job`, a job file's path, or its tables as a dict.

    `client` is a `distributed.Client` to run on. `date` fills `{date}` in the paths, and is today
    by default. A finished run is not redone unless `force`. A failed gate raises nothing: see
    `result.gates.passed`.
    """
    return execute(as_job(job), date=date, client=client, force=force, listener=progress)


def execute(job: Job, date: DateLike = None, **options: Any) -> Result:
    """Run a job with `run_job`'s options, judge it by its gates, and add it to the history."""
    started, day = dates.now(), dates.resolve_date(job, date)
    with reporting_errors(job.name, day) if job.output else nullcontext():
        validate(job)
        check_baseline(job)
        ran = run_job(dates.on_date(job, day), earlier=lambda: recent_runs(job), **options)
        result = Result(ran.stored, ran.reused)
        record = record_run(job, result, day, started)
    if job.output:
        report_gates(record, result.path)
    result.gates, result.date = record.gates, day if job.output else None
    return result


def load(output: PathLike, *, date: DateLike = None, storage: Storage | None = None) -> Result:
    """The latest run of an output folder or a job file, or the run whose own folder this is.

    With `date`, the latest run for that date.
    """
    location = locate(output, storage)
    day = None if date is None else dates.resolve_date(location.job or Job(), date)
    stored, record = find_run(location, day)
    result = Result(stored)
    if record:
        result.gates, result.date = record.gates, record.date
        result.accepted = record.accepted
    return result
