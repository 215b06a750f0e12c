"""What the runs of a comparison are called."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from iou_batch.outputs.run_folder import RUNS
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.tracking.record import Record


class Entrant(NamedTuple):
    run: StoredRun
    name: str  # with the date, it tells the run from the others
    date: date
    label: str  # for sentences: the name, and the date if that is needed


def entrants_of(found: Sequence[tuple[StoredRun, Record | None]]) -> list[Entrant]:
    """A record knows best: a renamed job's run still has the old name in its manifest."""
    runs = [run for run, _ in found]
    names = [record.name if record else run.manifest.job["name"] for run, record in found]
    dates = [record.date if record else run.manifest.finished.date() for run, record in found]
    hints = [
        [(run.path or "").rpartition(f"/{RUNS}/")[0].rpartition("/")[2] for run in runs],
        [run.run[:8] if run.path else "" for run in runs],
    ]
    keys = list(zip(names, dates, strict=True))
    for key in dict.fromkeys(keys):
        alike = [index for index, each in enumerate(keys) if each == key]
        if len(alike) > 1:
            choices = ([each[index] for index in alike] for each in hints)
            telling = (each for each in choices if len(set(each) - {""}) == len(alike))
            for index, hint in zip(alike, next(telling, [i + 1 for i in alike]), strict=True):
                names[index] += f" ({hint})"
    counts = Counter(names)
    return [
        Entrant(run, name, day, name if counts[name] == 1 else f"{name} of {day}")
        for run, name, day in zip(runs, names, dates, strict=True)
    ]
