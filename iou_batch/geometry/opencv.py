"""The `opencv` stencil: `cv2.fillPoly` itself, on canvases no larger than each polygon's box.

Moving a polygon by whole pixels moves its pixels and changes nothing else. So polygons are stacked
in one narrow image, and those that lie wholly on their tile are all drawn by one call. A polygon
that leaves its tile is drawn alone, on the part of its box that is on the tile, because OpenCV
clips edges to the canvas before it draws them.
"""

from itertools import pairwise

import cv2
import numpy as np

from iou_batch.errors import TileTooLarge
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.polygons import Polygons
from iou_batch.kernels.ragged import expand, run_starts, slices_within, starts_of
from iou_batch.kernels.runs import find_runs
from iou_batch.kernels.spans import END, ROW, START, Spans, concatenate, no_spans

STACK_PIXELS = 1 << 20
MAX_BOX_PIXELS = 1 << 31


def fill(polygons: Polygons, parts: Array, sizes: Array) -> Spans:
    alone = polygons._replace(first_part=parts, end_part=parts + 1).compact()
    alone = alone._replace(xy=np.trunc(alone.xy))
    boxes = alone.boxes().astype(np.int64)
    boxes[:, 2:] += 1
    windows = np.clip(boxes, 0, np.tile(sizes, 2))
    extents = windows[:, 2:] - windows[:, :2]
    if extents.prod(axis=1).max(initial=0) > MAX_BOX_PIXELS:
        raise TileTooLarge(
            f"The opencv stencil draws a polygon's whole box, and one has over {MAX_BOX_PIXELS:,} "
            'pixels. Use scoring.stencil = "center".'
        )
    whole = (windows == boxes).all(axis=1)
    visible = (extents > 0).all(axis=1)
    widths = 16 << np.ceil(np.log2(np.maximum(extents[:, 0] / 16, 1))).astype(np.int64)
    order = np.argsort(widths * visible, kind="stable")
    pieces, drawn = [no_spans((~visible).sum())], order[(~visible).sum() :]
    for start, end in pairwise(run_starts(widths[drawn])):
        alike = drawn[start:end]
        for some in slices_within(extents[alike, 1] * widths[alike], STACK_PIXELS):
            stack = alike[some]
            pieces.append(_fill_stack(alone.take(stack).compact(), windows[stack], whole[stack]))
    return concatenate(pieces).take(np.argsort(order))


def _fill_stack(polygons: Polygons, windows: Array, whole: Array) -> Spans:
    widths, heights = (windows[:, 2:] - windows[:, :2]).T
    tops = starts_of(heights)
    shifts = windows[:, :2].copy()
    shifts[:, 1] -= tops[:-1] * whole
    owners, _ = expand(*polygons.vertex_ranges())
    points = np.clip(polygons.xy - shifts.take(owners, axis=0), -(2**31), 2**31 - 1).astype("i4")
    rings = [points[start:end] for start, end in pairwise(polygons.ring_starts.tolist())]
    canvas = np.zeros((tops[-1], widths.max()), np.uint8)
    together = np.flatnonzero(np.repeat(whole, np.diff(polygons.part_starts)))
    if len(together):
        cv2.fillPoly(canvas, [rings[ring] for ring in together.tolist()], (1,))
    for part in np.flatnonzero(~whole):
        own = canvas[tops[part] : tops[part + 1], : widths[part]]
        cv2.fillPoly(own, rings[polygons.part_starts[part] : polygons.part_starts[part + 1]], (1,))
    spans = find_runs(canvas)
    starts = np.searchsorted(spans[:, ROW], tops)
    back = np.empty((len(windows), 3), np.int32)
    back[:, ROW] = windows[:, 1] - tops[:-1]
    back[:, START] = back[:, END] = windows[:, 0]
    return Spans(starts, spans + np.repeat(back, np.diff(starts), axis=0))
