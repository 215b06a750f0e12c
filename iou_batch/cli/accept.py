"""iou-batch accept"""

import click

from iou_batch.cli.text import cell, printable


@click.command()
@click.argument("output")
def accept(output: str) -> None:
    """Make the latest run the one that drop gates start from.

    OUTPUT is an output folder, a job file, or the folder of the run to accept.
    """
    from iou_batch.api.upkeep import accept

    accepted = accept(output)
    scores = ", ".join(f"{name} {cell(value)}" for name, value in accepted["scores"].items())
    words = "The drop gates of {name} now start from run {run} ({date})".format_map(accepted)
    click.echo(printable(f"{words}: {scores}."))
