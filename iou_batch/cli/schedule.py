"""iou-batch schedule"""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import click

from iou_batch.cli import options
from iou_batch.cli.logs import log, logs_are_json
from iou_batch.cli.run import LOG_FORMAT, log_format, runnable_job

SECONDS_TO_STOP = 20


@click.command()
@click.argument("job_file", metavar="JOB")
@options.output
@click.option("--set", "settings", metavar="KEY=VALUE", multiple=True, help="As for run.")
@options.workers
@options.scheduler
@click.option(
    "--date",
    type=click.Choice(["today", "yesterday"]),
    default="today",
    help="The date that each run scores (today).",
)
@click.option(
    "--next", "count", type=click.IntRange(1), metavar="N", help="Print the next N times, and exit."
)
@log_format
def schedule(
    job_file: str, settings: tuple[str, ...], date: str, count: int | None, **overrides: Any
) -> None:
    """Run a job at each time of its [schedule], until stopped."""
    from iou_batch.job.dates import resolve_date
    from iou_batch.job.loading import parse_override
    from iou_batch.tracking.schedule import coming_times, when_due
    from iou_batch.tracking.webhook import report_failure

    job = runnable_job(job_file, settings=dict(map(parse_override, settings)), **overrides)
    if count:
        for time in islice(coming_times(job), count):
            click.echo(f"{time.isoformat()}  {time:%a %Z}")
        return
    arguments = [os.path.abspath(job_file), *(f"--set={each}" for each in settings)]
    arguments += [f"--{name}={value}" for name, value in overrides.items() if value]
    try:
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
            say(
                f"The run for {day} ended with status {status}.",
                extra={"fields": {"status": status}},
            )
            if status < 0:  # it had no chance to say so itself
                report_failure(job.name, day, 1, f"The run was killed by signal {-status}.")
    except KeyboardInterrupt:
        log.info("Stopped.")


def run_in_a_process(arguments: list[str]) -> int:
    """So the schedule outlives a crash, and holds none of a run's memory between runs."""
    import subprocess

    command = [sys.executable, "-P", "-m", "iou_batch", "run", *arguments]
    environment = os.environ | {LOG_FORMAT: "json" if logs_are_json() else "text"}
    process = None
    try:
        with _interrupts_deferred():  # one inside Popen would leave a run that nobody can stop
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment)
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
    handlers = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
