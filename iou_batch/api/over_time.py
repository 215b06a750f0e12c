"""Several runs at once: an output's history, and the comparison of two."""

from typing import TYPE_CHECKING

import pyarrow as pa

from iou_batch.errors import InputError
from iou_batch.job.settings import Storage
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.tracking.history import (
    PathLike,
    locate,
    of_other_jobs,
    open_run,
    read_history,
    recorded_run,
)
from iou_batch.tracking.record import PastRecord

if TYPE_CHECKING:
    from iou_batch.tracking.comparison import Comparison


def history(output: PathLike, *, storage: Storage | None = None) -> pa.Table:
    """A row each time the job finished, oldest first, with its overall scores and their changes."""
    from iou_batch.tracking.trend import history_table

    return history_table(records_of(output, storage))


def compare(
    a: StoredRun | PathLike,
    b: StoredRun | PathLike | None = None,
    *,
    draws: int = 1000,
    seed: int = 0,
    storage: Storage | None = None,
) -> "Comparison":
    """What changed from `a` to `b`, each a `Result` or what `load` takes.

    One output alone stands for its last two runs.
    """
    from iou_batch.tracking.comparison import compare_runs

    return compare_runs(*two_runs(a, b, storage), draws=draws, seed=seed)


def records_of(output: PathLike, storage: Storage | None = None) -> list[PastRecord]:
    location = locate(output, storage)
    files, folder, name = location.files, location.output, location.name
    if not (records := read_history(files, folder, name) if folder else []):
        raise InputError(f"There is no history at {folder or output}.{of_other_jobs(location)}")
    return records


def two_runs(
    a: StoredRun | PathLike, b: StoredRun | PathLike | None, storage: Storage | None = None
) -> tuple[StoredRun, StoredRun]:
    if b is not None:
        first, second = (r if isinstance(r, StoredRun) else open_run(r, storage) for r in (a, b))
        return first, second
    if isinstance(a, StoredRun) or (location := locate(a, storage)).run or not location.output:
        raise InputError("Give a second run to compare with, or one output folder.")
    *earlier, latest = records_of(a, storage)
    if not (others := [record for record in earlier if record.run != latest.run]):
        raise InputError(f"{location.output} has only one run. Give a second to compare with.")
    first, second = (recorded_run(location.files, location.output, r) for r in (others[-1], latest))
    return first, second
