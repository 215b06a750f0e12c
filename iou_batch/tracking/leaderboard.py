"""Runs ranked by one score, and which of them surely trail the first."""

from collections.abc import Iterator, Sequence
from math import comb, isnan, nan
from typing import Any

import numpy as np
import pyarrow as pa

from iou_batch.errors import InputError
from iou_batch.metrics.registry import GOALS, SCORES, tracked_scores
from iou_batch.phrases import counted, did_you_mean
from iou_batch.tracking.differences import differences, selection_of
from iou_batch.tracking.entrants import Entrant
from iou_batch.tracking.intervals import (
    CONFIDENCE,
    FEWEST_BLOCKS,
    POOLED,
    ROUNDING,
    SUMMED,
    interval_of,
    interval_of_change,
    overall_estimates,
)
from iou_batch.tracking.pairing import pair_tiles

# Each standing against the first run, and how the verdict words it.
STANDINGS = {
    "worse": "is better than {}",
    "too close": "is too close to call against {}",
    "equal": "equals {}",
    "no interval": "leads {}, with no interval to say how surely",
}
MOST_NAMED = 4  # in each clause of the verdict
FIGURES = ("score", "low", "high", "gap", "gap_low", "gap_high")
RANKING = pa.schema(
    [("rank", pa.int64()), ("name", pa.string()), ("date", pa.date32())]
    + [(name, pa.float64()) for name in FIGURES]
    + [(name, pa.string()) for name in ("standing", "run", "path")]
)


class Leaderboard:
    """Over the tiles that all the runs have. `ranking` has a row a run, the highest by the score
    `by` first; `verdict` is one sentence, and `notes` say what to beware of."""

    def __init__(self, entrants: Sequence[Entrant], by: str | None = None) -> None:
        if by is not None and by not in GOALS:
            raise InputError(f"Runs cannot be ranked by {by!r}. {did_you_mean(by, GOALS)}")
        self.entrants = list(entrants)
        runs, labels = [e.run for e in entrants], [e.label for e in entrants]
        self.paired = pair_tiles(runs, labels, with_groups=len(runs) == 2)
        self._estimates = overall_estimates(self.paired)
        self.scores = [self._scores_of(index) for index in range(len(entrants))]
        self.common_scores = [n for n in GOALS if all(n in each for each in self.scores)]
        self.by = self._chosen(by)
        values = [each.get(self.by, nan) for each in self.scores]
        self.order: list[int] = np.argsort(np.negative(values), kind="stable").tolist()
        rows = [self._row(index, values) for index in self.order]
        self.ranking = pa.Table.from_pylist(rows, RANKING)
        self.verdict = self._verdict(rows)
        self.notes = [*self._notes_on_runs(), *self._notes_on_intervals()]

    def __repr__(self) -> str:
        return f"<{counted(len(self.entrants), 'run')}: {self.verdict}>"

    def to_dict(self, top: int = 10) -> dict[str, Any]:
        """What `--json` prints. Of two runs, it lists the `top` tiles each way."""
        rows = zip(self.ranking.to_pylist(), self.order, strict=True)
        return {
            "by": self.by,
            "verdict": self.verdict,
            "tiles": len(self.paired.tile_ids),
            "confidence": CONFIDENCE,
            "ranking": [
                row | {"date": str(row["date"]), "scores": self.scores[index]}
                for row, index in rows
            ],
            "notes": self.notes,
        }

    def tables(self) -> dict[str, pa.Table]:
        """What `--output` writes."""
        return {"ranking": self.ranking}

    def other_scores(self) -> list[str]:
        """The leading scores to show beside the one that ranks."""
        leading = tracked_scores({name: self.scores[0][name] for name in self.common_scores})
        return [name for name in leading if name != self.by]

    def _scores_of(self, index: int) -> dict[str, float]:
        """Those that are no sums are the run's own, so they need all of its tiles."""
        own = {} if any(self.paired.only) else self.entrants[index].run.overall
        scores = own | dict(zip(SUMMED, self._estimates[index].whole[POOLED].tolist(), strict=True))
        return {n: scores[n] for n in GOALS if scores.get(n) is not None and not isnan(scores[n])}

    def _chosen(self, by: str | None) -> str:
        if by is None:
            first = {name: self.scores[0][name] for name in self.common_scores}
            return next(iter([*tracked_scores(first), *self.common_scores]), "iou")
        if not any(by in each for each in self.scores):
            cause = "No run has it"
            if by not in SUMMED and any(self.paired.only):
                cause = "It is no sum over tiles, and the runs cover different tiles"
            choices = f" All have {', '.join(self.common_scores)}." if self.common_scores else ""
            raise InputError(f"The runs cannot be ranked by {by}. {cause}.{choices}")
        return by

    def _row(self, index: int, values: list[float]) -> dict[str, Any]:
        first, (run, name, day, _) = self.order[0], self.entrants[index]
        own, gap = self._estimates[index], values[index] - values[first]
        bounds = [nan] * 4
        if self.by in SUMMED:
            # Any pair might have been first and another, so the risk is shared among them all.
            of_gap = interval_of_change(self._estimates[first], own, comb(len(values), 2))
            at = POOLED, SUMMED.index(self.by)
            bounds = [float(each[at]) for each in (*interval_of(own), *of_gap)]
        figures = (values[index], *bounds[:2], nan if index == first else gap, *bounds[2:])
        is_ranked = not isnan(values[index])
        return {
            "rank": 1 + sum(v > values[index] + ROUNDING for v in values) if is_ranked else None,
            "name": name,
            "date": day,
            **{key: None if isnan(v) else v for key, v in zip(FIGURES, figures, strict=True)},
            "standing": "first" if index == first and is_ranked else _standing(gap, bounds[3]),
            "run": run.run,
            "path": run.path,
        }

    def _verdict(self, rows: list[dict[str, Any]]) -> str:
        title, labels = SCORES[self.by].title, [self.entrants[i].label for i in self.order]
        if rows[1]["score"] is None:
            return f"There is nothing to rank: fewer than two of the runs have {title}."
        clauses = []
        for standing, words in STANDINGS.items():
            named = [n for n, row in zip(labels, rows, strict=True) if row["standing"] == standing]
            clauses += [words.format(_listed(named))] if named else []
        first = f"{labels[0]} has the highest {title} ({rows[0]['score']:.4f})"
        doubt = " But their rules or truths differ: see the notes." * any(self._doubts())
        return f"{first}: it {'; it '.join(clauses)}.{doubt}"

    def _doubts(self) -> Iterator[str]:
        first, *others = self.entrants
        truths = [each["truth_area"] for each in self.paired.scores(self.paired.by_tile)]
        for other, truth in zip(others, truths[1:], strict=True):
            terms = [(e.run.manifest.rules, selection_of(e.run.manifest)) for e in (first, other)]
            both = f"{first.label} and {other.label}"
            doubt = "so a change may not be the model's."
            if changed := "; ".join(differences(*terms).values()):
                yield f"{both} were scored under different rules ({changed}), {doubt}"
            elif count := np.sum(np.abs(truth - truths[0]) > 1e-6 * (1 + truths[0])):
                yield f"The truth differs on {count:,} of the tiles between {both}, {doubt}"

    def _notes_on_runs(self) -> Iterator[str]:
        yield from self._doubts()
        if any(self.paired.only):
            left_out = zip(self.paired.only, self.entrants, strict=True)
            yield (
                f"The runs cover different tiles. These scores are over the "
                f"{len(self.paired.tile_ids):,} that they share, without AP, and leave out "
                f"{_listed([f'{count:,} of {e.label}' for count, e in left_out if count])}."
            )

    def _notes_on_intervals(self) -> Iterator[str]:
        blocks = len(self._estimates[0].within)
        if blocks < FEWEST_BLOCKS:
            yield (
                f"There are no overall intervals: they need {FEWEST_BLOCKS} separate scenes or "
                f"tiles with something on them, and these runs have {blocks}."
            )
        elif self.by not in SUMMED:
            yield f"{SCORES[self.by].title} has no interval, since it is not a sum over tiles."
        elif "no interval" in self.ranking["standing"].to_pylist():
            yield (
                f"A gap has an interval only if the runs differ in {FEWEST_BLOCKS} of the {blocks} "
                "blocks of neighbouring tiles, and not by the same amount in each."
            )
            if SCORES[self.by].class_mean_of:
                yield f"A mean over classes also needs most of them in {FEWEST_BLOCKS} blocks."


def _standing(gap: float, high: float) -> str:
    if abs(gap) <= ROUNDING:
        return "equal"
    if isnan(high):
        return "no score" if isnan(gap) else "no interval"
    return "worse" if high < 0 else "too close"


def _listed(names: list[str]) -> str:
    if len(names) > MOST_NAMED:
        names = [*names[: MOST_NAMED - 1], f"{len(names) - MOST_NAMED + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
