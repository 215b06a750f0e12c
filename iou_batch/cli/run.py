"""iou-batch run, and what the commands that run a job share with it."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from iou_batch.cli import options
from iou_batch.cli.logs import log, showing_progress, start_logging
from iou_batch.cli.summary import print_result
from iou_batch.cli.text import printable
from iou_batch.errors import InputError, IouBatchError

if TYPE_CHECKING:
    from datetime import date

    from iou_batch.api import Job, Result

LOG_FORMAT = "IOU_BATCH_LOG_FORMAT"


log_format = click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    envvar=LOG_FORMAT,
    is_eager=True,  # so that the other options' errors are in this format too
    expose_value=False,
    callback=lambda _, __, value: start_logging(value == "json"),
    help=f"Of the logs and errors on stderr. Also {LOG_FORMAT}.",
)


def date_option(
    help: str = "Fills {date} in paths: 2025-03-31, yesterday, or today (the default).",
) -> Callable[[options.Command], options.Command]:
    return click.option("--date", metavar="DATE", help=help)


@click.command()
@options.job
@date_option("Fills {date} in paths: 2025-03-31, FIRST..LAST, yesterday, or today (the default).")
@click.option("--force", is_flag=True, help="Score again, even if this run is finished.")
@options.as_json
@log_format
def run(job_file: str, date: str | None, force: bool, as_json: bool, **overrides: Any) -> None:
    """Score a job file. A run that was stopped resumes."""
    from iou_batch.job.dates import resolve_date, resolve_range
    from iou_batch.tracking.webhook import reporting_errors

    with reporting_errors(job_file):
        job = runnable_job(job_file, **overrides)
        is_range = date is not None and ".." in date
        days = resolve_range(job, date) if date and is_range else [resolve_date(job, date)]
    if is_range:
        _backfill(job, days, force, as_json)
    else:
        conclude(_score(job, days[0], force), as_json)


def runnable_job(job_file: str, **overrides: Any) -> "Job":
    from iou_batch.tracking import validate

    job = options.load_job(job_file, **overrides)
    if job.output is None:
        raise InputError(f'{job_file} has no output. Add output = "scores", or give --output.')
    validate(job)
    return job


def print_with_gates(result: "Result", as_json: bool) -> None:
    print_result(result, as_json)
    if result.gates and not as_json:
        lines = [f"Gates {'passed' if result.gates.passed else 'FAILED'}:"]
        lines += [f"  {'ok  ' if c.passed else 'FAIL'}  {c.message}" for c in result.gates.checks]
        lines += [f"  {note}" for note in result.gates.notes]
        click.echo("\n".join(["", *map(printable, lines)]))


def conclude(result: "Result", as_json: bool) -> None:
    """Print a result, and exit with status 3 if a gate failed."""
    print_with_gates(result, as_json)
    if status := _log_gates(result):
        click.get_current_context().exit(status)


def _score(job: "Job", day: "date", force: bool) -> "Result":
    from iou_batch.api.runs import run

    with showing_progress() as listener:
        return run(job, date=day, force=force, progress=listener)


def _log_gates(result: "Result") -> int:
    """The exit status. A job's stdout is often thrown away, so failures go to the log as well."""
    from iou_batch.tracking.webhook import GATE_FAILED

    failed = [check for check in result.gates.checks if not check.passed] if result.gates else []
    for check in failed:
        fields = {"status": GATE_FAILED, "run": result.run}
        log.error(f"A gate failed. {check.message}", extra={"fields": fields})
    return GATE_FAILED if failed else 0


def _backfill(job: "Job", days: "list[date]", force: bool, as_json: bool) -> None:
    """A date that fails does not stop the rest. The status is the lowest that is not 0."""
    outcomes: list[dict[str, Any]] = []
    for day in days:
        log.info(f"Date {day}")
        try:
            result = _score(job, day, force)
        except IouBatchError as error:
            log.error(f"{day}: {error}", extra={"fields": {"status": error.exit_status}})
            outcomes.append({"date": str(day), "status": error.exit_status, "error": str(error)})
            continue
        if not as_json:
            click.echo(f"== {day}")
            print_with_gates(result, as_json)
            click.echo()
        outcomes.append(result.to_dict() | {"status": _log_gates(result)})
    failed = [each for each in outcomes if each["status"]]
    status = min((each["status"] for each in failed), default=0)
    if as_json:
        click.echo(json.dumps({"status": status, "runs": outcomes}, indent=1))
    else:
        click.echo(f"{len(days) - len(failed):,} of {len(days):,} dates were scored and passed.")
        for each in failed:
            click.echo(printable(f"  {each['date']}: {each.get('error', 'a gate failed.')}"))
    click.get_current_context().exit(status)
