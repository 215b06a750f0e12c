"""iou-batch score"""

from typing import Any

import click

from iou_batch.cli import options
from iou_batch.cli.logs import showing_progress, start_logging
from iou_batch.cli.run import conclude


@click.command()
@click.argument("truth")
@click.argument("predictions")
@click.option("--name", default="score", metavar="NAME", help="What `compare` calls the run.")
@options.tiles
@options.tile_size
@options.area
@options.output
@options.settings
@options.as_json
def score(settings: dict[str, Any], as_json: bool, **inputs: Any) -> None:
    """Score two inputs with no job file. Without --output, nothing is kept."""
    from iou_batch.api.runs import execute
    from iou_batch.api.scoring import job_of

    start_logging()
    job = job_of(**inputs, overrides=settings)
    with showing_progress() as listener:
        result = execute(job, listener=listener, unwanted=("tiles/", "objects/", "problems/"))
    conclude(result, as_json)
