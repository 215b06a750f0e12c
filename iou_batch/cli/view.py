"""iou-batch view"""

from typing import Any

import click

from iou_batch.cli.run import date_option
from iou_batch.cli.text import printable


@click.command()
@click.argument("output")
@click.argument("tile", required=False)
@click.option(
    "--to", metavar="PATH", help="The .png or .jpg to write. [default: view-TILE.png, here]"
)
@click.option("--cutout", is_flag=True, help="Show the image through each side's stencil.")
@click.option("--class", "class_", metavar="NAME", help="Draw only this class.")
@click.option(
    "--window",
    type=float,
    nargs=4,
    metavar="XMIN YMIN XMAX YMAX",
    help="Draw only this part: in TILE's pixels, or with --crs or no TILE, in map coordinates.",
)
@click.option(
    "--crs",
    metavar="CRS",
    help="Of --window, such as EPSG:4326. [default with no TILE: the pictures' own]",
)
@date_option("Draw the latest run for this date.")
def view(output: str, tile: str | None, to: str | None, **options: Any) -> None:
    """Draw the agreement, misses and false alarms on one tile, or at one place."""
    from iou_batch.api.looking import view

    click.echo(printable(view(output, tile, to, **options)))
