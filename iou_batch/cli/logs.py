"""Progress and logs, on stderr: a bar on a terminal, and plain lines anywhere else."""

import json
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from iou_batch.cli.text import printable

if TYPE_CHECKING:
    from iou_batch.engine.progress import Listener, Progress

log = logging.getLogger("iou_batch")
SECONDS_BETWEEN_LINES = 10


class _Handler(logging.Handler):
    """It looks up stderr for each line, since the progress bar stands in for it."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def emit(self, record: logging.LogRecord) -> None:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="seconds")
        line = printable(record.getMessage(), keep_lines=True)
        if self.as_json:
            fields = {"time": moment, "level": record.levelname.lower(), "message": line}
            line = json.dumps(fields | getattr(record, "fields", {}))
        elif not sys.stderr.isatty():
            line = f"{moment} {record.levelname} {line}"
        print(line, file=sys.stderr, flush=True)


def start_logging(as_json: bool = False) -> None:
    log.handlers = [_Handler(as_json)]
    log.setLevel(logging.INFO)
    log.propagate = False


def logs_are_json() -> bool:
    return any(isinstance(handler, _Handler) and handler.as_json for handler in log.handlers)


class _Pace:
    """A stage's rate and time left. Tiles done by an earlier attempt do not count toward them."""

    def __init__(self) -> None:
        self.stage, self._since, self._reused = "", 0.0, 0

    def describe(self, progress: "Progress") -> str:
        stage, done, total = progress
        if stage != self.stage:
            self.stage, self._since, self._reused = stage, time.monotonic(), done
        text = f"{done:,} of {total:,} tiles" if total else ""
        if done > self._reused:
            rate = (done - self._reused) / max(time.monotonic() - self._since, 1e-3)
            text += (
                f", {rate:,.0f} a second, {timedelta(seconds=round((total - done) / rate))} left"
            )
        return text


@contextmanager
def showing_progress() -> Iterator["Listener"]:
    pace = _Pace()
    if sys.stderr.isatty() and not logs_are_json():
        from rich.console import Console
        from rich.progress import BarColumn, SpinnerColumn
        from rich.progress import Progress as Bar

        columns = (SpinnerColumn(), "{task.fields[stage]}", BarColumn(24), "{task.description}")
        with Bar(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        ) as bar:
            tasks = [bar.add_task("", total=None, stage="Listing")]

            def draw(progress: "Progress") -> None:
                if progress.stage != pace.stage:
                    bar.remove_task(tasks.pop())
                    stage = progress.stage.capitalize()
                    tasks.append(bar.add_task("", total=progress.tiles or None, stage=stage))
                bar.update(
                    tasks[0], completed=progress.tiles_done, description=pace.describe(progress)
                )

            yield draw
        return
    last_line = 0.0

    def write(progress: "Progress") -> None:
        nonlocal last_line
        due = progress.stage != pace.stage or time.monotonic() - last_line >= SECONDS_BETWEEN_LINES
        text = pace.describe(progress)
        if due or progress.tiles_done == progress.tiles:
            last_line = time.monotonic()
            line = progress.stage.capitalize() + (f": {text}" if text else "")
            log.info(line, extra={"fields": progress._asdict()})

    yield write
