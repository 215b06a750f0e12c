"""Looking at a finished run. Each function takes what `load` does, and opens the run with it."""

from typing import Any

from iou_batch.api.result import Result
from iou_batch.api.runs import load
from iou_batch.job.dates import DateLike
from iou_batch.job.settings import Storage
from iou_batch.tracking.history import PathLike


def show(output: PathLike, *, date: DateLike = None, storage: Storage | None = None) -> Result:
    """The run whose scores and gates the command prints. A notebook shows it as a table."""
    return load(output, date=date, storage=storage)


def report(
    output: PathLike,
    to: PathLike | None = None,
    *,
    date: DateLike = None,
    storage: Storage | None = None,
    **options: Any,
) -> str:
    """Write the HTML report, as `Result.report` does. Gives the file's path."""
    return load(output, date=date, storage=storage).report(to, **options)


def view(
    output: PathLike,
    tile: str | int | None = None,
    to: PathLike | None = None,
    *,
    date: DateLike = None,
    storage: Storage | None = None,
    **options: Any,
) -> str:
    """Draw one tile or one place, as `Result.view` does. Gives the file's path."""
    return load(output, date=date, storage=storage).view(tile, to, **options)


def export(
    output: PathLike,
    to: PathLike,
    *,
    date: DateLike = None,
    storage: Storage | None = None,
    **options: Any,
) -> str:
    """Write objects with their outlines, as `Result.export` does. Gives the file's path."""
    return load(output, date=date, storage=storage).export(to, **options)
