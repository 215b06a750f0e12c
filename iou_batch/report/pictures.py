"""A tile's picture: what each of its pixels was scored as, the objects' outlines, and its image."""

from collections.abc import Sequence
from dataclasses import dataclass
from posixpath import basename

import numpy as np
import pyarrow as pa

from iou_batch.engine.inputs import files_for
from iou_batch.engine.inspection import InputsChanged, Inspected, inspect_tiles
from iou_batch.engine.tile_counts import places_in
from iou_batch.errors import InputError, IouBatchError
from iou_batch.kernels.compiler import Array
from iou_batch.metrics import matching
from iou_batch.metrics.diagnosis import KINDS, NO_KIND
from iou_batch.metrics.measuring import reaches_min_score
from iou_batch.metrics.records import OBJECT, Annotations
from iou_batch.report.canvas import Canvas, Window, canvas_for, window_around
from iou_batch.report.palette import AGREED, FALSE_ALARM, LEFT_OUT, MISSED, WRONG_CLASS
from iou_batch.report.strokes import Strokes, edges, overlay, stencilled, with_dots
from iou_batch.report.verdicts import look_up_verdicts
from iou_batch.storage.filesystem import concurrently
from iou_batch.storage.listing import look_up
from iou_batch.storage.stored_run import StoredRun

IN_MEMORY = ("<tiles>", "<truth>", "<predictions>")
# In the order of drawing: an object's status, its outline's ink, and its thickness.
PENS = (
    (matching.IGNORED, LEFT_OUT, 1),
    (matching.TP, AGREED, 1),
    (matching.FN, MISSED, 2),
    (matching.FP, FALSE_ALARM, 2),
)


@dataclass
class Picture:
    tile_id: str
    canvas: Canvas
    fills: Array  # each pixel's ink
    lines: Array
    stencils: tuple[Strokes, Strokes]  # the truth's and the predictions'
    image: Array | None
    errors: dict[str, int]  # objects by kind
    notes: list[str]


@dataclass(frozen=True)
class Framing:
    longest: int  # the side past which a picture is reduced
    window: Window | None = None
    class_: str | None = None


def draw_tiles(run: StoredRun, tile_ids: Sequence[str], framing: Framing) -> list[Picture]:
    """Raises InputsChanged rather than draw polygons that the run did not score."""
    files = (path for record in run.manifest.inputs.values() for path, _, _ in record.first)
    if any(basename(path) in IN_MEMORY for path in files):
        raise InputsChanged(
            "This run scored tables in memory, which cannot be read again. Score files to see "
            "pictures of the tiles."
        )
    inspected = inspect_tiles(run.manifest, tile_ids)
    status, kind = look_up_verdicts(run, inspected)
    drawer = _Drawer(run, inspected, status, kind, framing)
    return concurrently(drawer.picture, tile_ids, remote=True)  # GDAL and numpy release the GIL


@dataclass
class _Drawer:
    run: StoredRun
    inspected: Inspected
    status: Array
    kind: Array
    framing: Framing

    def picture(self, tile_id: str) -> Picture:
        plan, loaded = self.inspected
        (place,) = places_in(pa.array([tile_id]), plan.tiles.ids)
        size = tuple(plan.tiles.sizes[place].tolist())
        own = np.flatnonzero((loaded.rows.tile == place) & self._shown())
        rows, outlines = loaded.rows.take(own), loaded.outlines.take(own)
        path = plan.tiles.images[place] if plan.tiles.images else None
        whole = (0, 0, size[0], size[1])
        if self.framing.window:
            window = _on_tile(self.framing.window, size)
        else:
            window = whole if path else window_around(outlines.boxes()[rows.role == OBJECT], size)
        stencil = self.run.manifest.rules.stencil
        whole_pixels = stencil != "exact" or bool(path)
        canvas = canvas_for(window, self.framing.longest, whole_pixels=whole_pixels)
        notes = []
        if window != whole:
            notes.append("Showing x {0:.7g} to {2:.7g}, y {1:.7g} to {3:.7g}.".format(*window))
        if canvas.scale < 1 and whole_pixels:
            notes.append(f"Reduced to {canvas.scale * 100:.2g}%.")
        image = None
        try:
            image = self._image(path, size, canvas) if path else None
        except IouBatchError as error:
            notes.append(f"Drawn without its image. {error}")

        strokes, boxes = stencilled(outlines, loaded.sizes[own], stencil, canvas)
        is_object = rows.role == OBJECT
        sides = (
            strokes.of(is_object & ~rows.is_prediction),
            strokes.of(is_object & rows.is_prediction),
        )
        fills = _fills(sides, strokes.of(~is_object), rows, canvas)
        marks, lines = with_dots(strokes, boxes, canvas), np.zeros_like(fills)
        status = self.status[own]
        # Of a matched pair only the prediction is outlined; the fills show how the truth differs.
        outlined = is_object & (rows.is_prediction | (status != matching.TP))
        if "objects" in self.run.manifest.rules.metrics:
            for verdict, ink, thickness in PENS:
                band = edges(marks.of(outlined & (status == verdict)), canvas, thickness)
                lines[band.filled(canvas)] = ink
        kinds = self.kind[own][np.unique(marks.owner)]
        counts = np.bincount(kinds[kinds != NO_KIND], minlength=len(KINDS))
        errors = {KINDS[k]: int(counts[k]) for k in np.argsort(-counts, kind="stable") if counts[k]}
        return Picture(tile_id, canvas, fills, lines, sides, image, errors, notes)

    def _shown(self) -> Array:
        rows, name = self.inspected.loaded.rows, self.framing.class_
        shown = reaches_min_score(rows, self.run.manifest.rules)
        if name is not None:
            shown &= rows.label == self.inspected.plan.context.breakdown.classes.index(name)
        either: Array = shown | (rows.role != OBJECT)
        return either

    def _image(self, path: str, size: tuple[int, int], canvas: Canvas) -> Array:
        from iou_batch.report.imagery import read_imagery  # GDAL is slow to import

        job = self.inspected.plan.inputs.job
        (file,) = look_up([path], files_for(job, job.tiles.storage))
        if file is None:
            raise InputError(f"{path} does not exist.")
        return read_imagery(file, size, canvas)


def _fills(
    sides: tuple[Strokes, Strokes], regions: Strokes, rows: Annotations, canvas: Canvas
) -> Array:
    pieces, (true, predicted) = overlay(*(side.owned_by(rows.label) for side in sides))
    missed = pieces.take(true & ~predicted).filled(canvas)
    invented = pieces.take(predicted & ~true).filled(canvas)
    fills = pieces.take(true & predicted).filled(canvas) * np.uint8(AGREED)
    fills[missed], fills[invented], fills[missed & invented] = MISSED, FALSE_ALARM, WRONG_CLASS
    fills[regions.filled(canvas)] = LEFT_OUT
    return fills


def _on_tile(window: Window, size: tuple[int, int]) -> Window:
    low, high = np.array(window, np.float64).reshape(2, 2)
    if all(size):
        low, high = np.maximum(np.floor(low), 0), np.minimum(np.ceil(high), size)
    if not ((low < high).all() and np.isfinite([low, high]).all()):
        raise InputError(
            f"The window {window} holds none of the tile, which is {size[0]} x {size[1]} pixels. "
            "Give it as xmin, ymin, xmax, ymax."
        )
    return float(low[0]), float(low[1]), float(high[0]), float(high[1])
