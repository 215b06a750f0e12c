"""iou-batch schedule"""

from typing import Any

import click

from iou_batch.cli import options
from iou_batch.cli.logs import log, logs_are_json
from iou_batch.cli.run import log_format


@click.command()
@click.argument("job_file", metavar="JOB")
@options.output
@options.settings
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
def schedule(job_file: str, settings: dict[str, Any], count: int | None, **others: Any) -> None:
    """Run a job at each time of its [schedule], until stopped."""
    from iou_batch import api

    others["log_format"] = "json" if logs_are_json() else "text"
    try:
        for time in api.schedule(job_file, set=settings, next=count, **others):
            click.echo(f"{time.isoformat()}  {time:%a %Z}")
    except KeyboardInterrupt:
        log.info("Stopped.")
