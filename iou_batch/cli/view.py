"""iou-batch view"""

import click

from iou_batch.cli.text import printable


@click.command()
@click.argument("output")
@click.argument("tile")
@click.option("--to", metavar="PATH", help="The file to write. [default: view-TILE.png, here]")
@click.option("--cutout", is_flag=True, help="Show the image through each side's stencil.")
@click.option("--class", "class_", metavar="NAME", help="Draw only this class.")
@click.option(
    "--window", type=float, nargs=4, metavar="XMIN YMIN XMAX YMAX", help="Draw only these pixels."
)
def view(
    output: str,
    tile: str,
    to: str | None,
    cutout: bool,
    class_: str | None,
    window: tuple[float, float, float, float] | None,
) -> None:
    """Draw one tile's agreement, misses and false alarms as a PNG."""
    from iou_batch.api.runs import load

    path = load(output).view(tile, to, cutout=cutout, class_=class_, window=window)
    click.echo(printable(path))
