"""What a report says of its job's history, and of the gates: all that the terminal does."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from iou_batch.outputs.stored_run import StoredRun
from iou_batch.phrases import counted
from iou_batch.tracking.history import locate, read_history
from iou_batch.tracking.record import Record, Verdict


class Gating(NamedTuple):
    passed: bool
    title: str
    failures: list[str]
    others: list[str]  # the gates that held
    notes: list[str]


def history_of(
    run: StoredRun, day: date | None = None, verdict: Verdict | None = None
) -> tuple[Sequence[Record], Record | None]:
    """The records of the run's job, and its own latest one for that day.

    Jobs may share an output, and even a run, since a name bears on no score. The verdict that the
    run was opened with then tells whose it is.
    """
    output = locate(run.path, run.folder.files.settings).output if run.path else None
    history = read_history(run.folder.files, output) if output else []
    own = [each for each in history if each.run == run.run and day in (None, each.date)]
    likely = [each for each in own if each.gates == verdict] or own
    name = likely[-1].name if likely else run.manifest.job["name"]
    latest = next((each for each in reversed(own) if each.name == name), None)
    return [each for each in history if each.name == name], latest


def gating_of(record: Record | None, verdict: Verdict | None) -> Gating | None:
    """`verdict` serves for a run that has no record."""
    verdict = record.gates if record else verdict
    checks, notes = (verdict.checks, verdict.notes) if verdict else ([], [])
    failures = [check.message for check in checks if not check.passed]
    others = [check.message for check in checks if check.passed]
    if failures:
        return Gating(False, f"{counted(len(failures), 'gate')} failed", failures, others, notes)
    if not all(each.passed for each in (record, verdict) if each):
        return Gating(False, "The gates failed", [], others, notes)
    return (
        Gating(True, f"{counted(len(others), 'gate')} passed", [], others, notes)
        if verdict
        else None
    )
