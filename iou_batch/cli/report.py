"""iou-batch report"""

import click

from iou_batch.cli.text import printable


@click.command()
@click.argument("output")
@click.option("--to", metavar="PATH", help="The file to write. [default: in the run's folder]")
def report(output: str, to: str | None) -> None:
    """Write one HTML file that shows what the model got wrong."""
    from iou_batch.api.runs import load

    click.echo(printable(load(output).report(to)))
