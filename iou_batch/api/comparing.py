"""Finding the runs to compare."""

from typing import TYPE_CHECKING, overload

from iou_batch.api.over_time import records_of
from iou_batch.errors import InputError
from iou_batch.job.settings import Storage
from iou_batch.outputs.run_folder import RUNS
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.phrases import some
from iou_batch.tracking.history import PathLike, find_run, last_record, locate, recorded_run
from iou_batch.tracking.record import Record

if TYPE_CHECKING:
    from iou_batch.api.compared import RankedRuns, TwoRuns

RunLike = StoredRun | PathLike
Found = tuple[StoredRun, Record | None]


@overload
def compare(
    a: RunLike, b: RunLike | None = None, *, by: str | None = None, storage: Storage | None = None
) -> "TwoRuns": ...
@overload
def compare(
    a: RunLike, b: RunLike, *more: RunLike, by: str | None = None, storage: Storage | None = None
) -> "RankedRuns": ...
def compare(
    a: RunLike,
    b: RunLike | None = None,
    *more: RunLike,
    by: str | None = None,
    storage: Storage | None = None,
) -> "RankedRuns":
    """Rank runs by the score `by`. Each is a `Result`, or what `load` takes.

    Of two runs, it also says what changed from `a` to `b`. One output alone stands for the last
    two runs of its latest job.
    """
    from iou_batch.api.compared import RankedRuns, TwoRuns
    from iou_batch.tracking.entrants import entrants_of

    given = [each for each in (a, b, *more) if each is not None]
    found = [_found(each, storage) for each in given] if given[1:] else _last_two(a, storage)
    return (TwoRuns if len(found) == 2 else RankedRuns)(entrants_of(found), by)


def _found(run: RunLike, storage: Storage | None) -> Found:
    if isinstance(run, list | tuple):
        raise InputError("Give each run as an argument of its own: compare(*runs).")
    if not isinstance(run, StoredRun):
        return find_run(locate(run, storage))
    output, in_output, _ = (run.path or "").rpartition(f"/{RUNS}/{run.run}")
    day = getattr(run, "date", None)
    return run, last_record(run.folder.files, output, run=run.run, day=day) if in_output else None


def _last_two(path: RunLike, storage: Storage | None) -> list[Found]:
    if (
        isinstance(path, StoredRun | list | tuple)
        or (location := locate(path, storage)).run
        or not location.output
    ):
        raise InputError("Give each run to compare as an argument, or one output folder.")
    records = records_of(path, storage)
    name = records[-1].name
    own = [record for record in records if record.name == name]
    if not (earlier := [record for record in own if record.run != own[-1].run]):
        others = some(dict.fromkeys(record.name for record in records if record.name != name))
        raise InputError(
            f"{location.output} has only one run of {name!r}. "
            "Give a second to compare with"
            + (f": the runs of {others} are in {location.output}/{RUNS}/ too." if others else ".")
        )
    return [(recorded_run(location.files, location.output, r), r) for r in (earlier[-1], own[-1])]
