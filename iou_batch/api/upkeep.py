"""Looking after an output: accepting a run, and deleting old ones."""

from datetime import timedelta
from typing import Any

from iou_batch.errors import InputError
from iou_batch.job.settings import Storage
from iou_batch.metrics.registry import tracked_scores
from iou_batch.tracking.history import PathLike, locate
from iou_batch.tracking.recording import accept_run


def accept(output: PathLike, *, storage: Storage | None = None) -> dict[str, Any]:
    """Make the latest run of an output folder or a job file, or the run whose own folder this is,
    the one that drop gates start from. Gives its `name`, `run`, `date` and main `scores`."""
    record = accept_run(locate(output, storage))
    scores = {name: record.overall[name] for name in tracked_scores(record.overall)}
    return {"name": record.name, "run": record.run, "date": str(record.date), "scores": scores}


def clean(
    output: PathLike,
    *,
    keep: int | None = None,
    keep_days: int | None = None,
    abandoned_after: float = 24,
    dry_run: bool = False,
    storage: Storage | None = None,
) -> list[dict[str, Any]]:
    """Delete abandoned runs, and with `keep` or `keep_days`, old ones. `abandoned_after` is in
    hours. Gives a row a run: what became of it, and why."""
    from iou_batch.tracking.cleaning import Policy, carry_out, plan_cleaning

    if (keep is not None and keep < 1) or (keep_days or 0) < 0 or not 1 <= abandoned_after <= 1e6:
        raise InputError("keep and abandoned_after are at least 1, and keep_days at least 0.")
    location = locate(output, storage)
    if location.run or not location.output:
        raise InputError(f"{output} is one run's folder. Give the output folder above runs/.")
    policy = Policy(keep, keep_days, timedelta(hours=abandoned_after))
    fates = plan_cleaning(location.files, location.output, policy, location.job)
    if not dry_run:
        fates = carry_out(location.files, location.output, fates)
    return [
        {
            "run": fate.run,
            "name": fate.record.name if fate.record else None,
            "date": str(fate.record.date) if fate.record else None,
            "action": "remove" if fate.remove else "keep",
            "reason": fate.reason,
            "bytes": fate.size,
            "freed": fate.freed,
        }
        for fate in fates
    ]
