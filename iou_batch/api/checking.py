"""Before a first run: writing a job file, and trying a job without keeping anything."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from iou_batch.api.runs import JobLike, as_job
from iou_batch.engine.progress import Listener
from iou_batch.errors import InputError, RunError
from iou_batch.inputs.job_files import files_for
from iou_batch.job.dates import DateLike, on_date, resolve_date
from iou_batch.tracking import validate
from iou_batch.tracking.gates import check_scopes
from iou_batch.tracking.history import PathLike
from iou_batch.tracking.recording import check_baseline

if TYPE_CHECKING:
    from iou_batch.engine.trial import Trial
    from iou_batch.starter.guess import Guess


def init(
    truth: PathLike,
    predictions: PathLike,
    tiles: PathLike | None = None,
    *,
    tile_size: int | Sequence[int] | None = None,
    area: PathLike | None = None,
    set: Mapping[str, Any] | None = None,
    to: PathLike = "job.toml",
) -> "list[Guess]":
    """Look at two inputs and write a job file for them. Gives the settings that were guessed.

    `set` gives any key of a job file, as in `{"scoring.stencil": "exact"}`.
    """
    from iou_batch.starter.job_text import job_file_text
    from iou_batch.starter.suggest import suggest

    if "://" in os.fspath(to) or os.path.lexists(to):
        raise InputError(f"{to} is not a new local file. Choose another with --to.")
    job_file = Path(os.path.abspath(to))
    paths = {"truth": truth, "predictions": predictions, "tiles": tiles, "area": area}
    given: dict[str, Any] = {"output": str(job_file.parent / "scores" / job_file.stem)}
    given |= {f"{name}.path": os.fspath(path) for name, path in paths.items() if path is not None}
    given |= {} if tile_size is None else {"tiles.size": tile_size}
    suggestion = suggest(given | dict(set or {}))
    text = job_file_text(suggestion, str(job_file.parent))
    try:
        job_file.parent.mkdir(parents=True, exist_ok=True)
        with job_file.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise RunError(f"Cannot write {to}: {error.strerror}.") from None
    return suggestion.guesses


def check(
    job: JobLike,
    *,
    date: DateLike = None,
    every_row: bool = False,
    progress: Listener | None = None,
) -> "Trial":
    """Check the settings and the access, plan the job, and score a sample of its batches.

    It raises what `run` would, and keeps nothing.
    """
    from iou_batch.engine.trial import try_job

    job = as_job(job)
    validate(job)
    check_baseline(job)
    job = on_date(job, resolve_date(job, date))
    if job.output:
        files_for(job).check_writable(job.output)
    trial = try_job(job, every_row=every_row, listener=progress)
    check_scopes(job.gates, trial.plan.classes, trial.plan.grouping.names)
    return trial
