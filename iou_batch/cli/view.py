"""iou-batch view"""

import click

from iou_batch.cli.text import printable


@click.command()
@click.argument("output")
@click.argument("tile")
@click.option("--to", metavar="PATH", help="The file to write. [default: TILE.png, here]")
@click.option("--cutout", is_flag=True, help="Show the image through each side's stencil.")
@click.option("--class", "class_", metavar="NAME", help="Draw only this class.")
def view(output: str, tile: str, to: str | None, cutout: bool, class_: str | None) -> None:
    """Draw one tile's agreement, misses and false alarms as a PNG."""
    from iou_batch.api.runs import load

    click.echo(printable(load(output).view(tile, to, cutout=cutout, class_=class_)))
