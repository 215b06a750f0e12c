"""What `score`, `run` and `load` give."""

import os
from collections.abc import Iterable
from typing import Any

import msgspec

from iou_batch.engine.progress import Listener
from iou_batch.outputs.matrix import matrix_of
from iou_batch.outputs.stored_run import StoredRun


class Result(StoredRun):
    """A run's scores. `overall` is a dict; `summary`, `groups`, `tiles`, `objects`, `curves`,
    `confusion`, `sizes`, `errors`, `thresholds` and `problems` are Arrow tables."""

    gates: Any = None
    date: Any = None
    accepted = False

    def __init__(self, stored: StoredRun, reused: int = 0) -> None:
        super().__init__(stored.folder, stored.manifest)
        self.reused = reused

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        manifest = self.manifest
        matrix = matrix_of(self)
        optional = {
            "matrix": matrix and matrix._asdict(),
            str(manifest.rules.protocol): manifest.figures,
            "inputs": manifest.readings or None,
            "gates": self.gates,
            "date": self.date,
        }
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

    def report(self, to: str | os.PathLike[str] | None = None) -> str:
        """Write the HTML report, by default into the run's folder. Gives the file's path."""
        from iou_batch.pages.page import write_report

        return write_report(self, to, self.date, self.gates)

    def view(
        self,
        tile: str | int | None = None,
        to: str | os.PathLike[str] | None = None,
        *,
        cutout: bool = False,
        class_: str | None = None,
        window: tuple[float, float, float, float] | None = None,
        crs: str | int | None = None,
    ) -> str:
        """Draw a tile or a place, by default into the current folder. Gives the file's path.

        `cutout` shows the image through each side's stencil. `window` is the part to draw:
        (xmin, ymin, xmax, ymax), in the tile's pixels. With `crs`, or with no tile, it is in map
        coordinates. The file is a PNG, or a JPEG if `to` says so.
        """
        from iou_batch.pages.view import write_view

        tile_id, crs = (None if each is None else str(each) for each in (tile, crs))
        return write_view(self, tile_id, to, cutout=cutout, class_=class_, window=window, crs=crs)

    def __repr__(self) -> str:
        from iou_batch.pages.notebook import one_line

        return f"<Result {one_line(self)}>"

    def _repr_html_(self) -> str:
        from iou_batch.pages.notebook import notebook_html

        return notebook_html(self)

    def export(
        self,
        to: str | os.PathLike[str],
        *,
        status: str | Iterable[str] = ("fp", "fn"),
        class_: str | int | Iterable[str | int] | None = None,
        progress: Listener | None = None,
    ) -> str:
        """Write objects with their outlines, for a GIS. Gives the file's path.

        `to` ends in .gpkg, .geojson or .parquet. `status` is any of tp, fp, fn and ignored, as a
        list or with commas. `class_` is a class, or a list of them.
        """
        from iou_batch.exporting.selection import Selection
        from iou_batch.exporting.writing import write_export

        statuses = status.split(",") if isinstance(status, str) else status
        classes = [class_] if isinstance(class_, str | int) else () if class_ is None else class_
        chosen = [each.strip().lower() for each in statuses], list(map(str, classes))
        return write_export(Selection(self, *chosen), to, progress)

    def flat(self) -> dict[str, float]:
        """Every score that is not null, under keys that MLflow and the like accept, such as `iou`,
        `class/pool/f1`, `group/aoi/north/iou` and `coco/AP50`."""
        from iou_batch.api.flat_scores import flat_scores

        return flat_scores(self)
