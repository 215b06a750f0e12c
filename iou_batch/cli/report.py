"""iou-batch report"""

import click

from iou_batch.cli.run import date_option
from iou_batch.cli.text import printable


@click.command()
@click.argument("output")
@click.option("--to", metavar="PATH", help="The file to write. [default: in the run's folder]")
@date_option("Report on the latest run for this date.")
def report(output: str, to: str | None, date: str | None) -> None:
    """Write one HTML file that shows what the model got wrong."""
    from iou_batch.api.looking import report

    click.echo(printable(report(output, to, date=date)))
