"""The `iou-batch` command. This package alone prints.

Each command imports what it needs when it runs, so that --help is quick.
"""

import os
import signal
import sys
from typing import Any, NoReturn

import click

from iou_batch.cli import (
    accept,
    check,
    clean,
    compare,
    export,
    history,
    init,
    report,
    run,
    schedule,
    score,
    show,
    view,
)
from iou_batch.cli.logs import log, logs_are_json, start_logging
from iou_batch.cli.startup import lighten_startup
from iou_batch.cli.text import printable
from iou_batch.errors import IouBatchError
from iou_batch.version import __version__


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        start_logging()
        try:
            return super().invoke(ctx)
        except IouBatchError as error:
            _fail(ctx, str(error), error.exit_status)
        except KeyboardInterrupt as interrupt:
            status = 128 + (interrupt.args[0] if interrupt.args else signal.SIGINT)
            _fail(ctx, "Stopped. Run the same command again to resume.", status, prefix="")
        except Exception as error:
            if isinstance(error, click.exceptions.Exit) or not logs_are_json():
                raise
            if isinstance(error, click.ClickException):
                _fail(ctx, error.format_message(), error.exit_code)
            import traceback

            _fail(ctx, traceback.format_exc(), 1)


def _fail(ctx: click.Context, message: str, status: int, prefix: str = "Error: ") -> NoReturn:
    if logs_are_json():
        log.error(message, extra={"fields": {"status": status}})
    else:
        click.echo(prefix + printable(message, keep_lines=True), err=True)
    ctx.exit(status)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="iou-batch")
def cli() -> None:
    """Score segmentation models on satellite data: IoU, F1 and AP.

    Exit status: 0 done, 1 storage or the cluster failed, 2 bad job or input, 3 a gate failed.
    """


for command in (
    run.run,
    score.score,
    init.init,
    check.check,
    show.show,
    history.history,
    compare.compare,
    report.report,
    view.view,
    export.export,
    schedule.schedule,
    accept.accept,
    clean.clean,
):
    cli.add_command(command)


def _interrupt(number: int, _: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # a service manager and `schedule` may both send it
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
