"""Running a job at each time of its [schedule]."""

import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from typing import Any, Literal

from iou_batch.errors import InputError
from iou_batch.job.dates import resolve_date
from iou_batch.job.job import Job
from iou_batch.job.loading import absolute
from iou_batch.tracking import validate
from iou_batch.tracking.history import PathLike
from iou_batch.tracking.webhook import report_failure

log = logging.getLogger("iou_batch")
SECONDS_TO_STOP = 20


def schedule(
    job_file: PathLike,
    *,
    set: Mapping[str, Any] | None = None,
    output: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    date: Literal["today", "yesterday"] = "today",
    next: int | None = None,
    log_format: Literal["text", "json"] = "text",
) -> list[datetime]:
    """Run a job file at each time of its [schedule], until a KeyboardInterrupt.

    Each run is a process of its own, which reads the file again, and logs in `log_format`. With
    `next`, nothing is run, and so many coming times are given.
    """
    from iou_batch.tracking.schedule import coming_times, when_due

    settings, output = dict(set or {}), output and absolute(os.fspath(output))
    cluster = {"cluster.workers": workers, "cluster.scheduler": scheduler}
    overrides = ({"output": output} if output else {}) | (cluster if workers or scheduler else {})
    job = Job.load(job_file, settings | overrides)
    if job.output is None:
        raise InputError(f'{job_file} has no output. Add output = "scores", or give --output.')
    if date not in ("today", "yesterday"):
        raise InputError(f'The date of a schedule is "today" or "yesterday", not {date!r}.')
    validate(job)
    if next is not None:
        return list(islice(coming_times(job), next))
    arguments = [os.path.abspath(job_file), f"--log-format={log_format}"]
    arguments += [_as_argument(key, value) for key, value in settings.items()]
    options = {"output": output, "workers": workers, "scheduler": scheduler}
    arguments += [f"--{name}={value}" for name, value in options.items() if value]
    for time in when_due(job):
        day = resolve_date(job, date, time)
        log.info(f"Starting the run for {day}.")
        try:
            status = run_in_a_process([*arguments, f"--date={day}"])
        except OSError as error:
            log.error(reason := f"The run could not be started: {error.strerror}.")
            report_failure(job.name, day, 1, reason)
            continue
        say = log.error if status else log.info
        say(f"The run for {day} ended with status {status}.", extra={"fields": {"status": status}})
        if status < 0:  # it had no chance to say so itself
            report_failure(job.name, day, 1, f"The run was killed by signal {-status}.")
    return []


def _as_argument(key: str, value: Any) -> str:
    from iou_batch.starter.job_text import as_toml

    if value is None:
        raise InputError(f"A schedule cannot unset {key}. Remove it from the job file.")
    return f"--set={key}={as_toml(json.loads(json.dumps(value, default=os.fspath)))}"


def run_in_a_process(arguments: list[str]) -> int:
    """So the schedule outlives a crash, and holds none of a run's memory between runs."""
    import subprocess

    command = [sys.executable, "-P", "-m", "iou_batch", "run", *arguments]
    process = None
    try:
        with _interrupts_deferred():  # one inside Popen would leave a run that nobody can stop
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        return process.wait()
    finally:
        if process and process.poll() is None:
            process.terminate()
            try:
                process.wait(SECONDS_TO_STOP)
            except subprocess.TimeoutExpired:
                process.kill()


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    caught: list[int] = []
    in_main_thread = threading.current_thread() is threading.main_thread()  # no other gets any
    handlers = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
        if in_main_thread
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
