"""The `exact` stencil: true areas, with no pixels."""

import numpy as np

from iou_batch.geometry.outlines import Outlines
from iou_batch.geometry.repair import repair
from iou_batch.kernels import areas, sweep
from iou_batch.kernels.clip import clip
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.polygons import Polygons
from iou_batch.kernels.ragged import Groups

# Past this many pairs of edges, a sweep beats trying them all.
MOST_EDGE_PAIRS = 20_000


class ExactStencils:
    """A size of 0 is a tile with no bounds. With `uncut`, only unions are cut to the tile."""

    def __init__(self, outlines: Outlines, sizes: Array, uncut: bool, sound: Array | bool) -> None:
        valid, self.repaired = repair(outlines.polygons, sound)
        whole = outlines._replace(polygons=valid).as_polygons()
        areas.orient(whole)
        boxes = whole.boxes()
        over = (boxes[:, 0] < 0) | (boxes[:, 1] < 0)
        over |= (boxes[:, 2] > sizes[:, 0]) | (boxes[:, 3] > sizes[:, 1])
        leaving = np.flatnonzero(over & (sizes[:, 0] > 0))
        self._on_tile = clip(whole, leaving, np.pad(sizes[leaving], ((0, 0), (2, 0))))
        self.areas, self.boxes = _measure(whole, boxes)
        self.areas_on_tile, self._boxes_on_tile = self.areas.copy(), self.boxes.copy()
        cut = self._on_tile.take(leaving)
        self.areas_on_tile[leaving], self._boxes_on_tile[leaving] = _measure(cut, cut.boxes())
        self._objects = whole if uncut else self._on_tile
        if not uncut:
            self.areas, self.boxes = self.areas_on_tile, self._boxes_on_tile

    def overlap(self, first: Array, second: Array) -> Array:
        begin, end = self._objects.vertex_ranges()
        long = (end - begin)[first] * (end - begin)[second] > MOST_EDGE_PAIRS
        shared = np.empty(len(first))
        shared[~long] = areas.overlap(self._objects, self.areas, first[~long], second[~long])
        if long.any():
            each = np.arange(long.sum() + 1)
            no_regions = Groups(np.zeros_like(each), each[:0])
            sets = Groups(each, first[long]), Groups(each, second[long]), no_regions
            shared[long] = sweep.cover(self._objects, self.boxes, *sets)[:, 2]
        return np.minimum(shared, np.minimum(self.areas[first], self.areas[second]))

    def cover(self, first: Groups, second: Groups, hidden: Groups, boundary: int = 0) -> Array:
        return sweep.cover(self._on_tile, self._boxes_on_tile, first, second, hidden)


def _measure(polygons: Polygons, boxes: Array) -> tuple[Array, Array]:
    object_areas = areas.areas(polygons)
    boxes[object_areas == 0] = np.inf, np.inf, -np.inf, -np.inf
    return object_areas, boxes
