"""The `iou-batch` command. This package alone prints.

Each command imports what it needs when it runs, so that --help is quick.
"""

import os
import signal
import sys
from typing import Any

import click

from iou_batch.cli import check, run, score, show
from iou_batch.cli.startup import lighten_startup
from iou_batch.cli.text import printable
from iou_batch.errors import IouBatchError
from iou_batch.version import __version__


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except IouBatchError as error:
            click.echo(f"Error: {printable(str(error), keep_lines=True)}", err=True)
            ctx.exit(error.exit_status)
        except KeyboardInterrupt as interrupt:
            click.echo("Stopped. Run the same command again to resume.", err=True)
            ctx.exit(128 + (interrupt.args[0] if interrupt.args else signal.SIGINT))


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="iou-batch")
def cli() -> None:
    """Score segmentation models on satellite data: IoU, F1 and AP.

    Exit status: 0 done, 1 storage or the cluster failed, 2 bad job or input, 3 a gate failed.
    """


for command in (run.run, score.score, check.check, show.show):
    cli.add_command(command)


def _interrupt(number: int, _: object) -> None:
    raise KeyboardInterrupt(number)


def main() -> None:
    lighten_startup()
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        cli(prog_name="iou-batch")
    except SystemExit as end:
        if isinstance(end.code, int) and end.code > 128:
            # Python would wait for the tasks in flight. Their files are whole or absent either way.
            sys.stdout.flush()
            os._exit(end.code)
        raise
