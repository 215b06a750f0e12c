"""iou-batch show"""

import click

from iou_batch.cli import options
from iou_batch.cli.run import date_option, print_with_gates


@click.command()
@click.argument("output")
@date_option("Show the latest run for this date.")
@options.as_json
def show(output: str, date: str | None, as_json: bool) -> None:
    """Print the latest run's scores and gates.

    OUTPUT is an output folder, a run's folder or a job file.
    """
    from iou_batch import api

    result = api.show(output, date=date)
    print_with_gates(result, as_json)
    if result.date and not as_json:
        click.echo(f"\nThis run is for {result.date}{', and was accepted' * result.accepted}.")
