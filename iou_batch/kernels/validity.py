"""A quick proof that a polygon is valid. What it cannot prove is left for GEOS to judge."""

import numpy as np

from iou_batch.kernels.compiler import Array, helper, kernel
from iou_batch.kernels.polygons import Polygons

MOST_EDGES_TO_PAIR = 128
ROUNDING = 1e-12  # far above the error of a cross product, relative to its terms


def surely_valid(polygons: Polygons) -> Array:
    """True for objects with no part, and for those of one ring that clearly never meets itself."""
    valid = np.empty(len(polygons.first_part), np.bool_)
    _prove(*polygons, valid)
    return valid


@helper
def _turn(ax: float, ay: float, bx: float, by: float) -> int:
    """The sign of the cross product; 0 where rounding could have decided it."""
    cross, doubt = ax * by - ay * bx, ROUNDING * (abs(ax * by) + abs(ay * bx))
    return int(cross > doubt) - int(cross < -doubt)


@helper
def _is_star(xy: Array, first: int, end: int) -> bool:
    """Whether the ring goes around its mean vertex once and never turns back."""
    x = y = 0.0
    for vertex in range(np.uint64(first), np.uint64(end)):
        x, y = x + xy[vertex, 0], y + xy[vertex, 1]
    x, y = x / (end - first), y / (end - first)
    ax, ay = xy[end - 1, 0] - x, xy[end - 1, 1] - y
    turns = passes = 0
    for vertex in range(np.uint64(first), np.uint64(end)):
        bx, by = xy[vertex, 0] - x, xy[vertex, 1] - y
        turns += _turn(ax, ay, bx, by)
        passes += (ay < 0) != (by < 0)
        ax, ay = bx, by
    return abs(turns) == end - first and passes == 2


@helper
def _one_side(xy: Array, a: int, b: int, c: int, d: int) -> bool:
    """Whether c and d are clearly on the same side of the line through a and b."""
    x, y = xy[a, 0], xy[a, 1]
    dx, dy = xy[b, 0] - x, xy[b, 1] - y
    return _turn(dx, dy, xy[c, 0] - x, xy[c, 1] - y) * _turn(dx, dy, xy[d, 0] - x, xy[d, 1] - y) > 0


@helper
def _edges_apart(xy: Array, first: int, end: int) -> bool:
    """Whether edges meet only their neighbours. One that doubles back meets a third edge too."""
    for a in range(first, end - 2):
        left, right = min(xy[a, 0], xy[a + 1, 0]), max(xy[a, 0], xy[a + 1, 0])
        top, bottom = min(xy[a, 1], xy[a + 1, 1]), max(xy[a, 1], xy[a + 1, 1])
        for c in range(a + 2, end - (a == first)):
            d = c + 1 if c + 1 < end else first
            cx, cy = xy[np.uint64(c), 0], xy[np.uint64(c), 1]
            dx, dy = xy[np.uint64(d), 0], xy[np.uint64(d), 1]
            boxes_apart = (
                ((cx < left) & (dx < left))
                | ((cx > right) & (dx > right))
                | ((cy < top) & (dy < top))
                | ((cy > bottom) & (dy > bottom))
            )
            if not (boxes_apart or _one_side(xy, a, a + 1, c, d) or _one_side(xy, c, d, a, a + 1)):
                return False
    return True


@kernel
def _prove(
    xy: Array, ring_starts: Array, part_starts: Array, first: Array, end: Array, valid: Array
) -> None:
    for item in range(len(valid)):
        ring = part_starts[first[item]]
        rings = part_starts[end[item]] - ring
        valid[item] = rings == 0
        if rings == 1:
            start, stop = ring_starts[ring], ring_starts[ring + 1]
            valid[item] = _is_star(xy, start, stop) or (
                4 <= stop - start <= MOST_EDGES_TO_PAIR and _edges_apart(xy, start, stop)
            )
