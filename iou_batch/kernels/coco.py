"""The `coco` stencil: the pixels that COCO's polygon fill covers.

COCO rounds the vertices to a grid five times finer than the pixels and steps along each edge's
longer axis, rounding the other coordinate. Where a step passes the middle of a pixel column, that
column is toggled. Here each such step is found directly, so an edge costs only its columns that
are on the tile.
"""

import numpy as np

from iou_batch.kernels.compiler import Array, helper, kernel
from iou_batch.kernels.polygons import Polygons
from iou_batch.kernels.spans import Spans
from iou_batch.kernels.toggles import spans_from_toggles

FINE = 5


def count_toggles(polygons: Polygons, parts: Array, sizes: Array) -> Array:
    starts = np.zeros(len(parts) + 1, np.int64)
    _toggle(*polygons[:3], parts, sizes, starts, np.empty((0, 2), np.int32))
    return np.diff(starts)


def fill(polygons: Polygons, parts: Array, sizes: Array, counts: Array) -> Spans:
    starts, toggles = np.zeros(len(parts) + 1, np.int64), np.empty((counts.sum(), 2), np.int32)
    _toggle(*polygons[:3], parts, sizes, starts, toggles)
    return spans_from_toggles(starts, toggles, sizes[:, 1])


@helper
def _along(start: int, slope: float, step: int) -> int:
    return int(start + slope * step + 0.5)


@helper
def _step_past(x0: int, slope: float, steps: int, middle: int) -> int:
    """The step of a steep edge after which its x is on the other side of `middle` + 1/2."""
    starts_left = x0 <= middle
    step = min(max(int((middle + 0.5 - x0) / slope), 0), steps - 1)
    while step > 0 and (_along(x0, slope, step) <= middle) != starts_left:
        step -= 1
    while step < steps - 1 and (_along(x0, slope, step + 1) <= middle) == starts_left:
        step += 1
    return step


@kernel
def _toggle(
    xy: Array,
    ring_starts: Array,
    part_starts: Array,
    parts: Array,
    sizes: Array,
    starts: Array,
    toggles: Array,
) -> None:
    """With no room in `toggles`, it only counts."""
    out = 0
    for item in range(len(parts)):
        width, height = sizes[item, 0], sizes[item, 1]
        for ring in range(part_starts[parts[item]], part_starts[parts[item] + 1]):
            previous = ring_starts[ring + 1] - 1
            for vertex in range(ring_starts[ring], ring_starts[ring + 1]):
                x0, y0 = int(FINE * xy[previous, 0] + 0.5), int(FINE * xy[previous, 1] + 0.5)
                x1, y1 = int(FINE * xy[vertex, 0] + 0.5), int(FINE * xy[vertex, 1] + 0.5)
                previous = vertex
                first = max((min(x0, x1) + 2) // FINE, 0)
                end = max(min((max(x0, x1) + 2) // FINE, width), first)
                if len(toggles):
                    steep = abs(y1 - y0) > abs(x1 - x0)
                    if y0 > y1 if steep else x0 > x1:
                        x0, y0, x1, y1 = x1, y1, x0, y0
                    slope = (x1 - x0) / (y1 - y0) if steep else (y1 - y0) / (x1 - x0)
                    for column in range(first, end):
                        middle = FINE * column + 2
                        if steep:
                            y = y0 + _step_past(x0, slope, y1 - y0, middle)
                        else:
                            y = _along(y0, slope, middle - x0 + (slope < 0))
                        toggles[out + column - first, 0] = column
                        toggles[out + column - first, 1] = min(max((y + 2) // FINE, 0), height)
                out += end - first
        starts[item + 1] = out
