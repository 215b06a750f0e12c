"""Cutting polygons to rectangles, one side at a time (Sutherland and Hodgman).

A ring that leaves and comes back keeps an edge along the cut. That adds no area under any stencil.
"""

import numpy as np

from iou_batch.kernels.compiler import Array, kernel
from iou_batch.kernels.polygons import Polygons
from iou_batch.kernels.ragged import expand


def clip(polygons: Polygons, chosen: Array, windows: Array) -> Polygons:
    """The polygons with the chosen objects cut, each to its (xmin, ymin, xmax, ymax) window."""
    if not len(chosen):
        return polygons
    cut = polygons.take(chosen).compact()
    owners, _ = expand(cut.part_starts[cut.first_part], cut.part_starts[cut.end_part])
    for side in range(4):
        xy = np.empty((2 * len(cut.xy), 2))
        ring_starts = np.zeros_like(cut.ring_starts)
        limits = windows[owners, side].astype(np.float64)
        _cut(cut.xy, cut.ring_starts, side % 2, 1.0 if side < 2 else -1.0, limits, xy, ring_starts)
        cut = cut._replace(xy=xy[: ring_starts[-1]], ring_starts=ring_starts)
    return polygons.replace(chosen, cut)


@kernel
def _cut(
    xy: Array, starts: Array, axis: int, inward: float, limits: Array, kept: Array, ends: Array
) -> None:
    out = 0
    for ring in range(len(limits)):
        limit, previous = limits[ring], starts[ring + 1] - 1
        for vertex in range(starts[ring], starts[ring + 1]):
            before, now = inward * (xy[previous, axis] - limit), inward * (xy[vertex, axis] - limit)
            if (before < 0) != (now < 0):
                # From the nearer end, so that a vertex far away costs no precision.
                near, far = (previous, vertex) if abs(before) < abs(now) else (vertex, previous)
                share = (limit - xy[near, axis]) / (xy[far, axis] - xy[near, axis])
                start = xy[near, 1 - axis]
                kept[out, axis] = limit
                kept[out, 1 - axis] = start + share * (xy[far, 1 - axis] - start)
                out += 1
            if now >= 0:
                kept[out, 0], kept[out, 1] = xy[vertex, 0], xy[vertex, 1]
                out += 1
            previous = vertex
        if out == ends[ring]:  # no ring is ever left without a vertex
            kept[out, axis], kept[out, 1 - axis] = limit, xy[previous, 1 - axis]
            out += 1
        ends[ring + 1] = out
