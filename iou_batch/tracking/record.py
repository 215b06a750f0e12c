"""What history keeps of one finished attempt. It outlives the run's tables."""

import re
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from iou_batch.job.rules import Rules
from iou_batch.job.settings import Gates

RUN_ID = re.compile("[0-9a-f]{16}")
MOST_ROWS = 50  # of classes, and of groups, in a record; those with a gate are kept as well

Scores = dict[str, Any]
Order = tuple[date, datetime]


class Scope(NamedTuple):
    """A row of scores: a class, a group, or with neither, the whole run."""

    class_: str | None = None
    group_by: str | None = None
    value: str | None = None

    def __str__(self) -> str:
        if self.group_by is not None:
            return f"{self.group_by} = {self.value}"
        return "overall" if self.class_ is None else f"class {self.class_}"


class Check(Struct, frozen=True):
    """One gate's outcome."""

    scope: str
    score: str
    gate: Literal["min", "max_drop"]
    limit: float
    value: float | None
    passed: bool
    message: str
    baseline: float | None = None
    baseline_run: str | None = None


class Verdict(Struct, frozen=True):
    passed: bool
    checks: list[Check]
    notes: list[str]


class Record(Struct, frozen=True):
    format_version: int
    run: str
    name: str
    date: date
    started: datetime
    finished: datetime
    tiles: int
    overall: Scores
    classes: dict[str, Scores]
    groups: dict[str, dict[str, Scores]]  # by column, then value
    rules: Rules
    selection: dict[str, Any]  # the settings that choose and name the rows that are scored
    limits: Gates
    passed: bool = True
    gates: Verdict | None = None
    truth_tiles: int | None = None
    overridden: tuple[
        str, ...
    ] = ()  # the keys of its inputs or gates that were set over the job file's

    @property
    def order(self) -> Order:
        return self.date, self.started

    def scores(self, scope: Scope) -> Mapping[str, Any]:
        if scope.group_by is not None:
            return self.groups.get(scope.group_by, {}).get(scope.value or "", {})
        return self.overall if scope.class_ is None else self.classes.get(scope.class_, {})


class PastRecord(Record, frozen=True):
    """A record as the history has it now."""

    accepted: bool = False
