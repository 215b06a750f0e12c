"""What is done about a job before it is scored, and after."""

from contextlib import suppress
from datetime import date, datetime
from typing import Any

from msgspec.structs import replace

from iou_batch.errors import InputError
from iou_batch.inputs.job_files import files_for
from iou_batch.job import dates
from iou_batch.job.job import Job
from iou_batch.metrics.registry import GOALS
from iou_batch.outputs.manifest import FORMAT_VERSION
from iou_batch.outputs.run_folder import run_path
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.phrases import some
from iou_batch.tracking.baselines import TRUTH_SUMS, pinned_run
from iou_batch.tracking.differences import selection_of
from iou_batch.tracking.gates import drop_gates, each_gate, judge
from iou_batch.tracking.history import Location, last_record, of_other_jobs
from iou_batch.tracking.record import MOST_ROWS, Record, Scope, Scores
from iou_batch.tracking.record_files import RecordFiles

MOST_RUNS_REUSED = 4


def check_baseline(job: Job) -> None:
    run = pinned_run(job.gates)
    if not (run and job.output and drop_gates(job.gates)):
        return
    if not last_record(files_for(job), job.output, run=run):
        raise InputError(
            f"gates.baseline: {job.output} has no run {run}. `iou-batch history` lists its runs."
        )


def recent_runs(job: Job) -> list[str]:
    """Those whose batches a new run may reuse, the last to be started first."""
    if job.output:
        store = RecordFiles(files_for(job), job.output)
        with suppress(InputError):  # a damaged record is for the gates to complain of
            records = sorted(store.read(store.listed(), keep_copies=True), key=lambda r: r.started)
            runs = (each.run for each in reversed(records) if each.name == job.name)
            return list(dict.fromkeys(runs))[:MOST_RUNS_REUSED]
    return []


def record_run(job: Job, stored: StoredRun, day: date, started: datetime) -> Record:
    """Judge the run by the job's gates, and add it to the history if the job has an output."""
    record = _record_of(job, stored, day, started)
    store = RecordFiles(files_for(job), job.output) if job.output else None
    history = []
    if store and drop_gates(job.gates):
        history = store.read(store.listed(), keep_copies=True)
    if verdict := judge(record, history):
        record = replace(record, passed=verdict.passed, gates=verdict)
    if store:
        store.write(record)
    return record


def accept_run(location: Location) -> Record:
    """Make a job's latest run, or the run whose folder this is, the one that drop gates start
    from."""
    if not location.output:
        raise InputError("That run is in no output folder, so it has no history to be accepted in.")
    store = RecordFiles(location.files, location.output)
    listed = [each for each in store.listed() if not location.run or each.run == location.run.run]
    both = zip(listed, store.read(listed), strict=True)
    found = [(file, record) for file, record in both if location.name in (None, record.name)]
    if not found:
        raise InputError(
            f"There is no run to accept in {location.output}.{of_other_jobs(location)}"
        )
    if len(names := {record.name for _, record in found}) > 1 and not location.run:
        raise InputError(
            f"{location.output} has runs of the jobs {some(sorted(names))}. Give the job file, or "
            "the folder of the run to accept."
        )
    file, record = found[-1]
    if record.overridden and not location.run:
        raise InputError(
            f"The latest run had {some(record.overridden)} set over the job file's. Give the "
            f"folder of the run to accept; that one's is {run_path(location.output, record.run)}."
        )
    if run := pinned_run(location.job.gates if location.job else record.limits):
        raise InputError(
            f"The job's gates.baseline is the run {run}, so accepting another would change "
            "nothing. "
            f'Set it to "{record.run}"; or to "best", and accept with the job file.'
        )
    store.accept(file)
    return record


def _record_of(job: Job, stored: StoredRun, day: date, started: datetime) -> Record:
    gated = {gate.scope for gate in each_gate(job.gates)}

    def kept(table: Any) -> dict[Scope, Scores]:
        rows = (table if gated - {Scope()} else table[:MOST_ROWS]).to_pylist()
        scopes = (Scope(row.get("class"), row.get("group_by"), row.get("value")) for row in rows)
        return {
            scope: {name: row[name] for name in (*GOALS, *TRUTH_SUMS) if name in row}
            for index, (scope, row) in enumerate(zip(scopes, rows, strict=True))
            if index < MOST_ROWS or scope in gated
        }

    groups: dict[str, dict[str, Scores]] = {}
    for scope, scores in (kept(stored.group_totals) if job.group_columns else {}).items():
        if scope.group_by is not None and scope.value is not None:
            groups.setdefault(scope.group_by, {})[scope.value] = scores
    return Record(
        format_version=FORMAT_VERSION,
        run=stored.run,
        name=job.name,
        date=day,
        started=started,
        finished=dates.now(),
        tiles=stored.manifest.tiles,
        overall=stored.overall,
        classes={scope.class_ or "": scores for scope, scores in kept(stored.summary).items()},
        groups=groups,
        rules=stored.manifest.rules,
        selection=selection_of(stored.manifest),
        limits=job.gates,
        truth_tiles=stored.manifest.truth_tiles,
        overridden=job.overridden,
    )
