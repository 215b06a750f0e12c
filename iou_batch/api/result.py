"""What `score`, `run` and `load` give."""

from typing import Any

import msgspec

from iou_batch.storage.stored_run import StoredRun


class Result(StoredRun):
    """A run's scores. `overall` is a dict; `summary`, `groups`, `tiles`, `objects`, `curves`,
    `confusion`, `sizes`, `errors` and `problems` are Arrow tables."""

    gates: Any = None
    date: Any = None

    def __init__(self, stored: StoredRun, reused: int = 0) -> None:
        super().__init__(stored.folder, stored.manifest)
        self.reused = reused

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        manifest = self.manifest
        optional = {"coco": manifest.coco or None, "gates": self.gates, "date": self.date}
        return {
            "run": self.run,
            "path": self.path,
            "stencil": manifest.rules.stencil,
            "area_unit": manifest.rules.area_unit,
            "overall": self.overall,
            "classes": self.summary.to_pylist(),
            "problems": manifest.problems,
            "batches": {"total": manifest.batches, "reused": self.reused},
        } | {key: msgspec.to_builtins(each) for key, each in optional.items() if each is not None}
