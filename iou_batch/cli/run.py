"""iou-batch run"""

from typing import Any

import click

from iou_batch.cli import options
from iou_batch.cli.logs import showing_progress, start_logging
from iou_batch.cli.summary import print_result
from iou_batch.errors import InputError


@click.command()
@click.argument("job_file", metavar="JOB")
@options.output
@options.settings
@options.workers
@options.scheduler
@click.option("--force", is_flag=True, help="Score again, even if this run is finished.")
@options.as_json
def run(job_file: str, force: bool, as_json: bool, **overrides: Any) -> None:
    """Score a job file. A run that was stopped resumes."""
    start_logging()
    job = options.load_job(job_file, **overrides)
    if job.output is None:
        raise InputError(f'{job_file} has no output. Add output = "scores", or give --output.')
    from iou_batch import api

    with showing_progress() as listener:
        result = api.run(job, force=force, progress=listener)
    print_result(result, as_json)
