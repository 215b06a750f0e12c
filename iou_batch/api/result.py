"""What `score`, `run` and `load` give."""

from typing import Any

from iou_batch.storage.stored_run import StoredRun


class Result(StoredRun):
    """A run's scores. `overall` is a dict; `summary`, `groups`, `tiles`, `objects`, `curves`,
    `confusion`, `sizes`, `errors` and `problems` are Arrow tables."""

    def __init__(self, stored: StoredRun, reused: int = 0) -> None:
        super().__init__(stored.folder, stored.manifest)
        self.reused = reused

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        manifest = self.manifest
        return {
            "run": self.run,
            "path": self.path,
            "stencil": manifest.rules.stencil,
            "area_unit": manifest.rules.area_unit,
            "overall": self.overall,
            "classes": self.summary.to_pylist(),
            "problems": manifest.problems,
            "batches": {"total": manifest.batches, "reused": self.reused},
        } | ({"coco": manifest.coco} if manifest.coco else {})
