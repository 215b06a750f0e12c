"""iou-batch show"""

import click

from iou_batch.cli import options
from iou_batch.cli.summary import print_result


@click.command()
@click.argument("output")
@options.as_json
def show(output: str, as_json: bool) -> None:
    """Print the latest run's scores."""
    from iou_batch.api.runs import load

    print_result(load(output), as_json)
