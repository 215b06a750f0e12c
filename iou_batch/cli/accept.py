"""iou-batch accept"""

import click

from iou_batch.cli.text import printable


@click.command()
@click.argument("output")
def accept(output: str) -> None:
    """Make the latest run the one that drop gates start from.

    OUTPUT is an output folder, a job file, or the folder of the run to accept.
    """
    from iou_batch.api.upkeep import accept

    words = "The drop gates of {name} now start from run {run} ({date})."
    click.echo(printable(words.format_map(accept(output))))
