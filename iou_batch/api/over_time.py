"""Several runs at once: an output's history."""

import pyarrow as pa

from iou_batch.errors import InputError
from iou_batch.job.settings import Storage
from iou_batch.tracking.history import (
    PathLike,
    locate,
    of_other_jobs,
    read_history,
)
from iou_batch.tracking.record import PastRecord


def history(output: PathLike, *, storage: Storage | None = None) -> pa.Table:
    """A row each time the job finished, oldest first, with its overall scores and their changes."""
    from iou_batch.tracking.trend import history_table

    return history_table(records_of(output, storage))


def records_of(output: PathLike, storage: Storage | None = None) -> list[PastRecord]:
    location = locate(output, storage)
    files, folder, name = location.files, location.output, location.name
    if not (records := read_history(files, folder, name) if folder else []):
        raise InputError(f"There is no history at {folder or output}.{of_other_jobs(location)}")
    return records
