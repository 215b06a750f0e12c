"""Which earlier run a drop is measured from, and when there can be none."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from iou_batch.job.settings import Gates
from iou_batch.phrases import counted, some
from iou_batch.tracking.differences import OF_THE_MODEL, differences
from iou_batch.tracking.record import MOST_ROWS, PastRecord, Record, Scope

MOVING_BASELINES = ("best", "last")
MOST_TRUTH_LOST = 0.05
RECALLS = ("pixel_recall", "recall")  # a class has one only if it has some truth
TRUTH_SUMS = ("truth_area", "tp", "fn")  # a record keeps these of each row, beside its scores


def pinned_run(gates: Gates) -> str | None:
    return None if gates.baseline in MOVING_BASELINES else gates.baseline


def other_rules(a: Record, b: Record) -> str:
    changed = differences((a.rules, a.selection), (b.rules, b.selection))
    return "; ".join(text for key, text in changed.items() if not key.startswith(OF_THE_MODEL))


class Earlier(NamedTuple):
    """A job's runs, from the last that was accepted."""

    usable: list[PastRecord]
    barred: list[tuple[PastRecord, str]]  # and why each is no baseline

    def baseline(self, scope: Scope, score: str, which: str) -> PastRecord | None:
        scored = [r for r in reversed(self.usable) if r.scores(scope).get(score) is not None]
        chosen = scored[:1] if which == "last" else scored
        return max(chosen, key=lambda each: each.scores(scope)[score], default=None)

    def why_none(self) -> str | None:
        """For a gate with no baseline. None if that is because the job has not run before."""
        if self.usable:
            return "no earlier run that could be its baseline has that score"
        if not self.barred:
            return None
        record, why = self.barred[-1]
        runs = counted(len({each.run for each, _ in self.barred}), "earlier run")
        return f"it has {runs} and no baseline (the last, {record.run}, {why})"


def earlier_than(record: Record, history: Sequence[PastRecord]) -> Earlier:
    own = [each for each in history if each.name == record.name]
    # Not the run's own records, or a gate that was tightened would pass on a retry.
    others = [each for each in own if each.run != record.run or each.accepted]
    # A run that is dated before all the others is held against those.
    earlier = among([each for each in others if each.order <= record.order] or others, record)
    if earlier.barred and not earlier.usable:  # it may itself be the job's only baseline
        return earlier._replace(
            usable=[r for r in among(own, record).usable if r.run == record.run]
        )
    return earlier


def among(history: Sequence[PastRecord], record: Record) -> Earlier:
    """The baselines for a run like this one."""
    own = [each for each in history if each.name == record.name]
    start = max((index for index, each in enumerate(own) if each.accepted), default=0)
    judged = [(each, _why_barred(each, record)) for each in own[start:]]
    return Earlier([r for r, why in judged if not why], [(r, why) for r, why in judged if why])


def _why_barred(earlier: PastRecord, record: Record) -> str:
    if change := other_rules(earlier, record):
        return f"was scored under other rules: {change}"
    if earlier.accepted:
        return ""
    if earlier.overridden:
        return f"had {some(earlier.overridden)} set over the job file's"
    return "" if earlier.passed else "failed a gate"


def other_classes(baseline: Record, record: Record) -> str | None:
    """In words, if a mean over classes would be over others now."""
    if max(len(baseline.classes), len(record.classes)) >= MOST_ROWS:
        return None
    before, now = (
        {n for n, row in r.classes.items() if any(row.get(each) is not None for each in RECALLS)}
        for r in (baseline, record)
    )
    if before == now:
        return None
    change = (
        f"lost {some(sorted(before - now))}"
        if before - now
        else f"gained {some(sorted(now - before))}"
    )
    return f"it is a mean over classes, and the truth has {change} since {_named(baseline)}"


def _named(record: Record) -> str:
    return f"run {record.run} ({record.date})"


def truth_lost(baseline: Record, record: Record, scope: Scope) -> str | None:
    """In words, if it is so much that the scores are of other ground."""
    amounts = [("the truth", "tiles", baseline.truth_tiles, record.truth_tiles)]
    for each in dict.fromkeys((Scope(), scope)):
        whose = "the truth" if each == Scope() else f"the truth of {each}"
        rows = baseline.scores(each), record.scores(each)
        if all(row.get("truth_area") is not None for row in rows):
            amounts.append((whose, "area", rows[0]["truth_area"], rows[1]["truth_area"]))
        else:
            amounts.append((whose, "objects", _objects(rows[0]), _objects(rows[1])))
    for whose, what, before, now in amounts:
        if before and now is not None and before - now > MOST_TRUTH_LOST * before:
            return (
                f"{whose} has lost {1 - now / before:.1%} of its {what} ({before:,.0f} to "
                f"{now:,.0f}) since {_named(baseline)}"
            )
    return None


def _objects(row: Mapping[str, Any]) -> int | None:
    return None if row.get("tp") is None else int(row["tp"] + row["fn"])
