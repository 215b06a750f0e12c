"""iou-batch init"""

from typing import Any

import click

from iou_batch.cli import options
from iou_batch.cli.text import printable


@click.command()
@click.argument("truth")
@click.argument("predictions")
@options.tiles
@options.tile_size
@options.area
@options.settings
@click.option("--to", default="job.toml", metavar="PATH", show_default=True, help="The new file.")
def init(
    truth: str,
    predictions: str,
    tiles: str | None,
    tile_size: int | list[int] | None,
    area: str | None,
    settings: dict[str, Any],
    to: str,
) -> None:
    """Look at two inputs and write a job file for them."""
    from iou_batch import api

    guesses = api.init(
        truth, predictions, tiles, tile_size=tile_size, area=area, set=settings, to=to
    )
    for guess in guesses:
        click.echo(printable(f"Guessed {guess.key} = {guess.value!r}: {guess.reason}."))
    click.echo(printable(f"Wrote {to}. Score it with: iou-batch run {to}"))
