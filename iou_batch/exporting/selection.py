"""The objects that an export is of."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.errors import InputError
from iou_batch.metrics.registry import matches_objects
from iou_batch.metrics.verdicts import STATUSES
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.phrases import did_you_mean


@dataclass(frozen=True)
class Selection:
    run: StoredRun
    statuses: Sequence[str]
    classes: Sequence[str]  # none stands for all

    def check(self) -> None:
        if not matches_objects(self.run.manifest.rules):
            raise InputError(
                "This run counted only pixels, so it has no objects to export. Add "
                '"objects" to scoring.metrics, and run the job again.'
            )
        for status in self.statuses or [""]:
            if status not in STATUSES:
                raise InputError(f"There is no status {status!r}. {did_you_mean(status, STATUSES)}")
        known = self.run.summary["class"].to_pylist()
        for name in self.classes:
            if name not in known and not self._has_objects_of(name):
                raise InputError(f"The run has no class {name!r}. {did_you_mean(name, known)}")

    def parts(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """The chosen rows of each part of objects/. `columns` must have the status and class."""
        for name in self.run.manifest.parts["objects"]:
            table = self.run.part(name, columns)
            chosen = pc.is_in(table["status"], pa.array(self.statuses, pa.string()))
            if self.classes:
                chosen = pc.and_(chosen, pc.is_in(table["class"], pa.array(self.classes)))
            yield table.filter(chosen)

    def no_rows(self) -> pa.Table:
        """With the columns of objects/."""
        return self.run.part(self.run.manifest.parts["objects"][0]).schema.empty_table()

    def _has_objects_of(self, name: str) -> bool:
        """The summary may lack a class whose objects are all ignored."""
        return any(Selection(self.run, STATUSES, [name]).parts(["status", "class"]))
