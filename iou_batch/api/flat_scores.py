"""A run's scores under one level of keys, for experiment trackers."""

import re
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any

from iou_batch.outputs.stored_run import StoredRun

LONGEST_NAME = 60  # three of them and a score fit in the 250 characters that MLflow allows
LABELS = ("group_by", "value", "class")


def flat_scores(run: StoredRun) -> dict[str, float]:
    return {
        prefix + score: value
        for prefix, scores in _rows(run)
        for score, value in scores.items()
        if value is not None and score not in LABELS
    }


def _rows(run: StoredRun) -> Iterator[tuple[str, Mapping[str, Any]]]:
    def group(row: Mapping[str, Any]) -> str:
        return f"group/{_step(row['group_by'])}/{_step(row['value'])}/"

    yield "", run.overall
    figures = {_step(name): value for name, value in (run.manifest.figures or {}).items()}
    yield f"{run.manifest.rules.protocol}/", figures
    for row in run.summary.to_pylist():
        yield f"class/{_step(row['class'])}/", row
    for row in run.group_totals.to_pylist():
        yield group(row), row
    for row in run.groups.to_pylist():
        if row["class"] is not None:
            yield f"{group(row)}class/{_step(row['class'])}/", row


def _step(name: str | None) -> str:
    """One step of a key. A name that must change gets a dot and its hash, which no other has."""
    if name is None:
        return "none.0"
    plain = re.sub(r"[^\w -]", "_", name).strip()[:LONGEST_NAME]
    if plain == name and name:
        return name
    return f"{plain[: LONGEST_NAME - 13] or '_'}.{sha256(name.encode()).hexdigest()[:12]}"
