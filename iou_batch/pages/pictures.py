"""A tile's picture: what each of its pixels was scored as, the objects' outlines, and its image."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from iou_batch.engine.inspection import Inspected, inspect_tiles
from iou_batch.errors import InputError, IouBatchError
from iou_batch.geometry.crs import LON_LAT
from iou_batch.inputs.job_files import files_for
from iou_batch.inputs.listing import look_up
from iou_batch.kernels.compiler import Array
from iou_batch.metrics import verdicts
from iou_batch.metrics.diagnosis import KINDS, NO_KIND
from iou_batch.metrics.records import EVERY_CLASS, OBJECT, Annotations, reaches_min_score
from iou_batch.metrics.registry import matches_objects
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.pages.bearings import where_it_lies
from iou_batch.pages.canvas import Canvas, Window, canvas_at, canvas_for, on_tile, window_around
from iou_batch.pages.palette import AGREED, FALSE_ALARM, LEFT_OUT, MISSED, WRONG_CLASS
from iou_batch.pages.plane import Plane, plane_of
from iou_batch.pages.polar import wedge_of
from iou_batch.pages.strokes import Strokes, edges, overlay, stencilled, with_dots
from iou_batch.pages.verdicts import Verdicts, look_up_verdicts
from iou_batch.phrases import counted

PICTURES_AT_ONCE = 4
# In the order of drawing: an object's status, its outline's ink, and its thickness.
PENS = (
    (verdicts.IGNORED, LEFT_OUT, 1),
    (verdicts.TP, AGREED, 1),
    (verdicts.FN, MISSED, 3),
    (verdicts.FP, FALSE_ALARM, 3),
)


@dataclass
class Picture:
    tile_id: str
    canvas: Canvas
    fills: Array  # each pixel's ink
    lines: Array
    stencils: tuple[Strokes, Strokes]  # the truth's and the predictions'
    image: Array | None
    errors: dict[str, int]  # by kind, the objects that are counted on this tile
    notes: list[str]
    plane: Plane | None  # if the tile is georeferenced


@dataclass(frozen=True)
class Framing:
    longest: int  # the side past which a picture is reduced
    window: Window | Plane | None = None  # in the tile's pixels, or on the map
    class_: str | None = None
    at_its_scale: bool = False  # that of the window on the map, to be a part of its picture


def draw_tiles(run: StoredRun, tile_ids: Sequence[str], framing: Framing) -> list[Picture]:
    """Raises InputsChanged rather than draw polygons that the run did not score."""
    return draw_inspected(run, inspect_tiles(run, tile_ids), tile_ids, framing)


def draw_inspected(
    run: StoredRun, inspected: Inspected, tile_ids: Sequence[str], framing: Framing
) -> list[Picture]:
    drawer = _Drawer(run, inspected, look_up_verdicts(run, inspected), framing)
    with ThreadPoolExecutor(PICTURES_AT_ONCE) as pool:
        return list(pool.map(drawer.picture, tile_ids))


@dataclass
class _Drawer:
    run: StoredRun
    inspected: Inspected
    verdicts: Verdicts
    framing: Framing

    def picture(self, tile_id: str) -> Picture:
        plan, shapes = self.inspected
        rules = self.run.manifest.rules
        (tile,) = plan.tiles.find(pa.array([tile_id]))
        size: tuple[int, int] = tuple(plan.tiles.sizes[tile].tolist())
        own = np.flatnonzero((shapes.rows.tile == tile) & self._shown())
        rows, outlines = shapes.rows.take(own), shapes.outlines.take(own)
        is_object = rows.role == OBJECT
        path = plan.tiles.images[tile] if plan.tiles.images else None
        plane, sizes, stencil = plane_of(plan.tiles, tile), shapes.sizes[own], rules.stencil
        if self.framing.window:
            window = _part_of(tile_id, size, plane, self.framing.window)
        else:
            window = (0, 0, *size) if path else window_around(outlines.boxes()[is_object], size)
        notes = self._notes_on(window, size, plane)
        if wedge := wedge_of(plane, window, outlines, sizes, stencil):
            plane, window, outlines, stencil = wedge.plane, wedge.window, wedge.outlines, "exact"
        whole_pixels = bool(path) or stencil != "exact"
        canvas = self._canvas(window, plane, whole_pixels=whole_pixels)
        if canvas.scale < 1 and whole_pixels:
            notes.append(f"Reduced to {canvas.scale:.1%} of its width.")
        image, image_notes = self._image(path, size, canvas) if path else (None, [])

        strokes, boxes = stencilled(outlines, sizes, stencil, canvas)
        truth, predicted = (strokes.of(is_object & (rows.is_prediction == n)) for n in (0, 1))
        fills = _fills((truth, predicted), strokes.of(~is_object), rows, canvas)
        if wedge and not self.framing.at_its_scale:
            ground = stencilled(wedge.ground, np.array([size]), stencil, canvas)[0]
            fills[~ground.filled(canvas)] = LEFT_OUT
        marks = with_dots(strokes, boxes, canvas).of(is_object)
        lines = np.zeros_like(fills)
        if matches_objects(rules):
            _outline(lines, marks, self.verdicts.status[own], rows.is_prediction, canvas)
        errors = self._errors(own[self.verdicts.is_counted_here[own]])
        notes += self._notes_on_guests(own[np.unique(marks.owner)])
        return Picture(
            tile_id,
            canvas,
            fills,
            lines,
            (truth, predicted),
            image,
            errors,
            notes + image_notes,
            plane.under(canvas) if plane else None,
        )

    def _canvas(self, window: Window, plane: Plane | None, *, whole_pixels: bool) -> Canvas:
        whole, longest = self.framing.window, self.framing.longest
        if not (self.framing.at_its_scale and plane and isinstance(whole, Plane)):
            return canvas_for(window, longest, whole_pixels=whole_pixels)
        own = plane.under(canvas_at(window, 1))
        scale = np.hypot(*own.on_the_ground()).max() / np.hypot(*whole.on_the_ground()).min()
        return canvas_at(window, min(float(scale), longest / max(own.size)))

    def _notes_on(self, window: Window, size: tuple[int, int], plane: Plane | None) -> list[str]:
        if window == (0, 0, *size) or self.framing.at_its_scale:
            return []
        text = "Showing x {0:.7g} to {2:.7g}, y {1:.7g} to {3:.7g}".format(*window)
        return [f"{text}, in the tile's pixels." if plane else f"{text}."]

    def _notes_on_guests(self, drawn: Array) -> list[str]:
        guests = sum(self._errors(drawn[~self.verdicts.is_counted_here[drawn]]).values())
        if not guests or self.framing.at_its_scale:
            return []
        return [f"Also drawn: {counted(guests, 'error')} counted on another tile."]

    def _errors(self, rows: Array) -> dict[str, int]:
        """A raster's object may be several rows, which join on another tile."""
        _, first = np.unique(self.inspected.shapes.rows.row_id[rows], return_index=True)
        kinds = self.verdicts.kind[rows[first]]
        return dict(Counter(KINDS[kind] for kind in kinds[kinds != NO_KIND]).most_common())

    def _shown(self) -> Array:
        rows, name = self.inspected.shapes.rows, self.framing.class_
        shown = reaches_min_score(rows, self.run.manifest.rules)
        if name is not None:
            shown &= rows.label == self.inspected.plan.classes.index(name)
        either: Array = shown | (rows.role != OBJECT)
        return either

    def _image(
        self, path: str, size: tuple[int, int], canvas: Canvas
    ) -> tuple[Array | None, list[str]]:
        """An image that the run did not read bears on no score, so its faults are only noted."""
        from iou_batch.pages.imagery import read_imagery  # GDAL is slow to import

        job = self.inspected.plan.inputs.job
        try:
            (file,) = look_up([path], files_for(job, job.tiles.storage))
            if file is None:
                raise InputError(f"{path} does not exist.")
            newer = file.entry.modified > self.run.manifest.finished.timestamp()
            return read_imagery(file, size, canvas), [
                "The image is newer than the run."
            ] if newer else []
        except IouBatchError as error:
            return None, [f"Drawn without its image. {error}"]


def _outline(
    lines: Array, marks: Strokes, status: Array, is_prediction: Array, canvas: Canvas
) -> None:
    # Of a matched pair only the prediction is outlined; the fills show how the truth differs.
    outlined = is_prediction | (status != verdicts.TP)
    for verdict, ink, thickness in PENS:
        chosen = marks.of(outlined & (status == verdict))
        lines[edges(chosen, canvas, thickness if canvas.scale > 0.5 else 1).filled(canvas)] = ink


def _fills(
    sides: tuple[Strokes, Strokes], regions: Strokes, rows: Annotations, canvas: Canvas
) -> Array:
    pieces, (true, predicted) = overlay(*(side.owned_by(rows.label) for side in sides))
    missed = pieces.take(true & ~predicted).filled(canvas)
    invented = pieces.take(predicted & ~true).filled(canvas)
    fills = pieces.take(true & predicted).filled(canvas) * np.uint8(AGREED)
    fills[missed], fills[invented], fills[missed & invented] = MISSED, FALSE_ALARM, WRONG_CLASS
    for hides in np.unique(rows.hides[regions.owner]):
        hidden = regions.of(rows.hides == hides).filled(canvas)
        for side in sides if hides != EVERY_CLASS else ():
            hidden &= ~side.of(rows.label != hides).filled(canvas)
        fills[hidden] = LEFT_OUT
    return fills


def _part_of(
    tile_id: str, size: tuple[int, int], tile: Plane | None, window: Window | Plane
) -> Window:
    if isinstance(window, Plane):
        if tile is None:
            raise InputError(
                f"Tile {tile_id!r} is not georeferenced. Give the window in its pixels, with no "
                "CRS."
            )
        if part := on_tile(tile.box_around(window), size):
            return part
        raise InputError(f"The window holds none of the tile. {where_it_lies(tile_id, tile)}")
    mend = " If it is in map coordinates, name their CRS, or leave out the tile." if tile else ""
    if tile and _are_degrees_on(tile, window):
        raise InputError(f"The window {window} is smaller than one of the tile's pixels.{mend}")
    if part := on_tile(window, size):
        return part
    raise InputError(
        f"The window {window} holds none of the tile, which is {size[0]} x {size[1]} pixels. "
        f"Give it as xmin, ymin, xmax, ymax.{mend}"
    )


def _are_degrees_on(tile: Plane, window: Window) -> bool:
    """Degrees are small enough numbers to pass for pixels."""
    corners = np.array(window, np.float64).reshape(2, 2)
    if not (np.ptp(corners, axis=0) < 1).all() or tile.degrees(tile.middle) is None:
        return False
    pixels = np.sort(tile.to_pixels(corners, LON_LAT), axis=0)
    return on_tile(tuple(pixels.ravel()), tile.size) is not None
