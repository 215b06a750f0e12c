"""iou-batch export"""

import click

from iou_batch.cli.logs import showing_progress
from iou_batch.cli.run import date_option
from iou_batch.cli.text import printable


@click.command()
@click.argument("output")
@click.option(
    "--to", required=True, metavar="PATH", help="The file to write: .gpkg, .geojson or .parquet."
)
@click.option(
    "--status",
    metavar="LIST",
    multiple=True,
    default=["fp,fn"],
    help="Any of tp, fp, fn and ignored, with commas. [default: fp,fn]",
)
@click.option("--class", "class_", metavar="NAME", multiple=True, help="May be repeated.")
@date_option("Export the latest run for this date.")
def export(
    output: str, to: str, status: tuple[str, ...], class_: tuple[str, ...], date: str | None
) -> None:
    """Write misses and false alarms, with their outlines, for a GIS.

    OUTPUT is an output folder, a run's folder or a job file.
    """
    from iou_batch import api

    with showing_progress() as listener:
        path = api.export(
            output, to, status=",".join(status), class_=class_, date=date, progress=listener
        )
    click.echo(printable(path))
