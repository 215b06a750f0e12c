"""Gates: the least that a score may be, and the most that it may drop."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from iou_batch.errors import InputError
from iou_batch.job.job import Job
from iou_batch.job.settings import Gates, Limits
from iou_batch.metrics.registry import GOALS, SCORES
from iou_batch.phrases import did_you_mean, some
from iou_batch.tracking.baselines import (
    Earlier,
    among,
    earlier_than,
    other_classes,
    other_rules,
    pinned_run,
    truth_lost,
)
from iou_batch.tracking.differences import differences
from iou_batch.tracking.record import RUN_ID, Check, PastRecord, Record, Scope, Verdict

ACCEPT = "run `iou-batch accept` to start from it"
ROUNDING = 1e-12  # 0.8 - 0.7 is more than 0.1


class Gate(NamedTuple):
    scope: Scope
    kind: Literal["min", "max_drop"]
    score: str
    limit: float
    setting: str  # its key in the job file


def each_gate(gates: Gates) -> Iterator[Gate]:
    tables: list[tuple[Scope, str, Limits]] = [(Scope(), "gates", gates)]
    tables += [(Scope(name), f"gates.class.{name}", each) for name, each in gates.class_.items()]
    tables += [
        (Scope(None, column, value), f"gates.group.{column}.{value}", each)
        for column, values in gates.group.items()
        for value, each in values.items()
    ]
    for scope, table, limits in tables:
        for score, limit in limits.min.items():
            yield Gate(scope, "min", score, limit, f"{table}.min.{score}")
        for score, limit in limits.max_drop.items():
            yield Gate(scope, "max_drop", score, limit, f"{table}.max_drop.{score}")


def drop_gates(gates: Gates) -> list[Gate]:
    return [gate for gate in each_gate(gates) if gate.kind == "max_drop"]


def check_gates(job: Job) -> None:
    """Refuse the gates that could never be judged."""
    if (run := pinned_run(job.gates)) is not None and not RUN_ID.fullmatch(run):
        raise InputError(f'gates.baseline is "best", "last" or a run\'s id, and not {run!r}.')
    for gate in each_gate(job.gates):
        if fault := _fault(gate, job):
            raise InputError(f"{gate.setting}: {fault}")


def _fault(gate: Gate, job: Job) -> str | None:
    score, column = gate.score, gate.scope.group_by
    if score not in GOALS:
        return f"{score!r} is not a score that a gate takes. {did_you_mean(score, GOALS)}"
    if GOALS[score] not in job.scoring.metrics:
        return f'{score} needs "{GOALS[score]}" in scoring.metrics.'
    if gate.scope.class_ is not None and (of_one := SCORES[score].class_mean_of):
        return f"{score} is a mean over classes. For one class, use {of_one}."
    if gate.scope.class_ is not None and not SCORES[score].is_of_a_class:
        return f"{score} is of all classes together. Move it to [gates]."
    if column is not None and column not in job.group_columns:
        return f"{column!r} is not in tiles.group_by or zones.group_by. Add it there."
    if gate.kind == "max_drop" and gate.limit > 1:
        return "a drop is absolute, and scores are from 0 to 1. Two points are 0.02."
    if gate.kind == "max_drop" and job.output is None:
        return "a drop is measured against an output's history. Give an output."
    return None


def check_scopes(
    gates: Gates, classes: Sequence[str], groups: Sequence[tuple[str, str | None]]
) -> None:
    """Refuse the gates on a class or a group that a planned run cannot have."""
    for gate in each_gate(gates):
        class_, column, value = gate.scope
        known = classes if column is None else [v for c, v in groups if c == column and v]
        if (name := class_ or value) is not None and name not in known:
            kind = "class" if column is None else "group"
            raise InputError(
                f"{gate.setting}: the job has no such {kind}. {did_you_mean(name, known)}"
            )


def judge(record: Record, history: Sequence[PastRecord]) -> Verdict | None:
    """None if the record's job has no gates. `history` may hold other jobs' records too."""
    gates = list(each_gate(record.limits))
    if not gates:
        return None
    checks, notes = list[Check](), list[str]()
    earlier, pinned = earlier_than(record, history), pinned_run(record.limits)
    for gate in gates:
        baseline: Record | None = None
        if gate.kind == "min":
            checks.append(_check_min(gate, record))
        elif pinned:
            baseline = next((each for each in (record, *history[::-1]) if each.run == pinned), None)
            checks.append(_check_pinned(gate, record, baseline))
        else:
            baseline = earlier.baseline(gate.scope, gate.score, record.limits.baseline)
            checks.append(_check_moving(gate, record, baseline, earlier))
        notes += _notes_on_baseline(baseline, record) if baseline else ()
    if drop_gates(record.limits) and not pinned:
        notes += _notes_on_history(record, history, earlier)
    return Verdict(all(check.passed for check in checks), checks, list(dict.fromkeys(notes)))


def baselines(gates: Gates, record: Record, history: Sequence[PastRecord]) -> set[str]:
    """The runs that this record was held against, and that one like it would be next."""
    runs = {check.baseline_run for check in record.gates.checks} if record.gates else set()
    if run := pinned_run(gates):
        runs.add(run)
    else:
        earlier = among(history, record)
        chosen = (earlier.baseline(g.scope, g.score, gates.baseline) for g in drop_gates(gates))
        runs |= {each.run for each in chosen if each}
    return {run for run in runs if run}


def _value(gate: Gate, record: Record) -> float | None:
    return record.scores(gate.scope).get(gate.score)


def _outcome(
    gate: Gate, record: Record, passed: bool, words: str, baseline: Record | None = None
) -> Check:
    return Check(
        scope=str(gate.scope),
        score=gate.score,
        gate=gate.kind,
        limit=gate.limit,
        value=_value(gate, record),
        passed=passed,
        message=f"{gate.scope}: {gate.score} {words}",
        baseline=_value(gate, baseline) if baseline else None,
        baseline_run=baseline.run if baseline else None,
    )


def _null(gate: Gate, record: Record) -> Check:
    if record.scores(gate.scope):
        return _outcome(gate, record, False, "is null: there is nothing to work it out from.")
    class_, column, value = gate.scope
    known = record.classes if column is None else record.groups.get(column, {})
    hint = f" {did_you_mean(class_ or value or '', known)}" if known else ""
    kind = "class" if column is None else "group"
    return _outcome(gate, record, False, f"is null: the run has no such {kind}.{hint}")


def _check_min(gate: Gate, record: Record) -> Check:
    if (value := _value(gate, record)) is None:
        return _null(gate, record)
    passed = value >= gate.limit - ROUNDING
    side = "at least" if passed else f"{_amount(gate.limit - value)} under"
    return _outcome(gate, record, passed, f"is {value:.4f}, {side} the minimum of {gate.limit:g}.")


def _check_pinned(gate: Gate, record: Record, pinned: Record | None) -> Check:
    """A pinned baseline that cannot serve would never be replaced, so its gate may not pass."""
    if not pinned:
        why = "is not in the history"
    elif change := other_rules(pinned, record):
        why = f"was scored under other rules ({change})"
    elif _value(gate, pinned) is None:
        why = "has no such score"
    else:
        return _check_drop(gate, record, pinned, [], "set gates.baseline to this run's id")
    run = record.limits.baseline
    return _outcome(gate, record, False, f"cannot be compared: the baseline {run} {why}.")


def _check_moving(gate: Gate, record: Record, baseline: Record | None, earlier: Earlier) -> Check:
    if baseline:
        return _check_drop(gate, record, baseline, earlier.usable, ACCEPT)
    if (value := _value(gate, record)) is None:
        return _null(gate, record)
    if why := earlier.why_none():
        words = f"cannot be compared: {why}. If this run is right, {ACCEPT}."
        return _outcome(gate, record, False, words)
    return _outcome(gate, record, True, f"is {value:.4f}, with no earlier run to compare with.")


def _check_drop(
    gate: Gate, record: Record, baseline: Record, others: Sequence[Record], mend: str
) -> Check:
    """The truth is held against the `others` too, or it could shrink a little every night."""
    if (value := _value(gate, record)) is None:
        return _null(gate, record)
    faults = (truth_lost(each, record, gate.scope) for each in (baseline, *others))
    of_classes = SCORES[gate.score].class_mean_of and other_classes(baseline, record)
    if fault := next(filter(None, faults), of_classes):
        words = f"cannot be compared: {fault}. If that is right, {mend}."
        return _outcome(gate, record, False, words, baseline)
    before = baseline.scores(gate.scope)[gate.score]
    drop = before - value
    moved = f"fell by {_amount(drop)}" if drop > 0 else f"rose by {_amount(-drop)}"
    words = (
        f"{moved if drop else 'is unchanged'}, from {before:.4f} (run {baseline.run}, "
        f"{baseline.date}) to {value:.4f}; it may drop by {gate.limit:g}."
    )
    return _outcome(gate, record, drop <= gate.limit + ROUNDING, words, baseline)


def _amount(difference: float) -> str:
    return f"{difference:.4f}" if difference >= 1e-4 else f"{difference:.1e}"


def _notes_on_baseline(baseline: Record, record: Record) -> Iterator[str]:
    changed = differences((baseline.rules, baseline.selection), (record.rules, record.selection))
    if changed:
        yield f"Since the baseline {baseline.run}: {'; '.join(changed.values())}."
    if baseline.tiles != record.tiles:
        yield (
            f"The baseline {baseline.run} covers {baseline.tiles:,} tiles, "
            f"and this run {record.tiles:,}."
        )


def _notes_on_history(
    record: Record, history: Sequence[PastRecord], earlier: Earlier
) -> Iterator[str]:
    if record.overridden:
        yield f"This run had {some(record.overridden)} set, so it is no baseline unless accepted."
    if history and all(each.name != record.name for each in history):
        others = some(sorted({each.name for each in history}))
        yield f"This is the first run of the job {record.name!r}. The others are of {others}."
    changes = [change for each, _ in earlier.barred if (change := other_rules(each, record))]
    if changes and earlier.usable:
        yield f"Earlier runs under other rules are no baseline: {len(changes):,} ({changes[-1]})."
