"""History as a table."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from iou_batch.metrics.columns import COUNTS
from iou_batch.metrics.registry import GOALS, TRACKED
from iou_batch.tracking.differences import differences
from iou_batch.tracking.record import PastRecord

_MOMENT = pa.timestamp("us", "UTC")
_OF_THE_RECORD = {
    "date": pa.date32(),
    "started": _MOMENT,
    "finished": _MOMENT,
    "run": pa.string(),
    "name": pa.string(),
    "passed": pa.bool_(),
    "accepted": pa.bool_(),
    "tiles": pa.int64(),
}


def history_table(records: Sequence[PastRecord]) -> pa.Table:
    """A change is from the job's row before, and null where `rules_changed` says why."""
    names = [name for record in records for name in (*record.overall, *GOALS)]
    schema = pa.schema(
        _OF_THE_RECORD
        | {name: pa.int64() if name in COUNTS else pa.float64() for name in names}
        | {f"{name}_change": pa.float64() for name in TRACKED}
        | {"rules_changed": pa.string(), "failed_gates": pa.list_(pa.string())}
    )
    rows, last = [], dict[str, PastRecord]()
    for record in records:
        rows.append(_row(last.get(record.name), record))
        last[record.name] = record
    return pa.Table.from_pylist(rows, schema)


def _row(before: PastRecord | None, record: PastRecord) -> dict[str, Any]:
    row = {name: getattr(record, name) for name in _OF_THE_RECORD} | record.overall
    checks = record.gates.checks if record.gates else []
    row["failed_gates"] = [check.message for check in checks if not check.passed]
    if before is None:
        return row
    if changed := differences((before.rules, before.selection), (record.rules, record.selection)):
        return row | {"rules_changed": "; ".join(changed.values())}
    for name in TRACKED:
        old, new = before.overall.get(name), record.overall.get(name)
        if old is not None and new is not None:
            row[f"{name}_change"] = new - old
    return row
