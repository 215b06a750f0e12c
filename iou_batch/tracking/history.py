"""An output's history, and finding runs by it. Several jobs may share one; each has its name."""

import os
from datetime import date
from typing import NamedTuple

from iou_batch.errors import InputError
from iou_batch.job.job import Job
from iou_batch.job.loading import absolute
from iou_batch.job.settings import Storage
from iou_batch.outputs.run_folder import RUNS, RunFolder, run_path
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.phrases import some
from iou_batch.storage.files import Files, is_remote
from iou_batch.tracking.record import RUN_ID, PastRecord, Record
from iou_batch.tracking.record_files import RecordFiles

PathLike = str | os.PathLike[str]


class Location(NamedTuple):
    """What a user's path stands for."""

    files: Files
    output: str | None  # None for a run's folder that was copied out of its output
    run: StoredRun | None = None  # if the path is a run's own folder
    job: Job | None = None  # if the path is a job file

    @property
    def name(self) -> str | None:
        """Of the only job that it sees."""
        return self.job.name if self.job else None


def read_history(files: Files, output: str, name: str | None = None) -> list[PastRecord]:
    """Oldest first, by date and then start time; of every job, or of the one with this name."""
    store = RecordFiles(files, output)
    return [record for record in store.read(store.listed()) if name in (None, record.name)]


def last_record(
    files: Files,
    output: str,
    *,
    run: str | None = None,
    day: date | None = None,
    name: str | None = None,
) -> PastRecord | None:
    """The latest record; or the latest of one run, one date or one job."""
    store, text = RecordFiles(files, output), day and day.isoformat()
    listed = [f for f in store.listed() if run in (None, f.run) and text in (None, f.date)]
    for some_files in (listed[-1:], listed[:-1]):
        if found := [each for each in store.read(some_files) if name in (None, each.name)]:
            return found[-1]
    return None


def run_folder(files: Files, output: str, run: str) -> RunFolder:
    return RunFolder(files, run_path(output, run))


def run_ids(files: Files, output: str) -> list[str]:
    return [name for name in files.list_folders(f"{output}/{RUNS}") if RUN_ID.fullmatch(name)]


def finished_run(folder: RunFolder) -> StoredRun | None:
    manifest = folder.manifest()
    return StoredRun(folder, manifest) if manifest else None


def locate(path: PathLike, storage: Storage | None = None) -> Location:
    """`path` is an output folder, a run's folder or a job file."""
    full = absolute(os.fspath(path))
    if full.lower().endswith(".toml") and not is_remote(full) and not os.path.isdir(full):
        job = Job.load(full)
        if job.output is None:
            raise InputError(f"{path} has no output. Give the output folder in its place.")
        return Location(Files(storage or job.storage), job.output, job=job)
    if os.path.isfile(full):
        raise InputError(f"{path} is not an output folder, a run's folder or a job file (.toml).")
    files = Files(storage or Storage())
    if run := finished_run(RunFolder(files, full)):
        output, found, name = full.rpartition(f"/{RUNS}/")
        return Location(files, output if found and name == run.run else None, run)
    return Location(files, full)


def find_run(location: Location, day: date | None = None) -> tuple[StoredRun, PastRecord | None]:
    """The run that a location stands for, or its latest of one date, and its last record."""
    (files, output, run, _), name = location, location.name
    if run:
        return run, last_record(files, output, run=run.run, day=day) if output else None
    assert output
    if record := last_record(files, output, day=day, name=name):
        return recorded_run(files, output, record), record
    if day:
        raise InputError(f"There is no run for {day} in {output}.{of_other_jobs(location)}")
    # A run that was killed just after its manifest was written has no record.
    found = (finished_run(run_folder(files, output, each)) for each in run_ids(files, output))
    if unrecorded := [each for each in found if each and name in (None, each.manifest.job["name"])]:
        return max(unrecorded, key=lambda each: each.manifest.started), None
    raise InputError(f"There is no finished run at {output}.{of_other_jobs(location)}")


def of_other_jobs(location: Location) -> str:
    """For a message that a job has no runs."""
    if not (location.name and location.output):
        return ""
    others = {each.name for each in read_history(location.files, location.output)} - {location.name}
    if not others:
        return ""
    return (
        f" That is, none of the job {location.name!r}; it has runs of {some(sorted(others))}. "
        "Give the output folder to see them all."
    )


def recorded_run(files: Files, output: str, record: Record) -> StoredRun:
    if run := finished_run(run_folder(files, output, record.run)):
        return run
    raise InputError(
        f"The tables of run {record.run} ({record.date}) in {output} were removed, or are being "
        "written again. `iou-batch history` has its scores; run the job again for its tables."
    )


def open_run(path: PathLike, storage: Storage | None = None) -> StoredRun:
    """The latest run of an output folder or a job file, or the run whose own folder this is."""
    location = locate(path, storage)
    return location.run or find_run(location)[0]
