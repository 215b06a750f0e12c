"""True areas of valid polygons, and of the overlap of two.

With shells wound one way and holes the other, a polygon is the signed sum of the strips to the
left of its edges. The overlap of two is then a sum over pairs of edges, one from each:

    area = -1/2 * sum of sign(e) * sign(f) * (the area between e and f, over the rows they share)

No crossing is ever constructed, so shared edges and vertices are not special cases.
"""

import numpy as np

from iou_batch.kernels.compiler import Array, helper, kernel
from iou_batch.kernels.polygons import Polygons

ROUNDING = 1e-14  # of a sum, relative to the size of its terms
LEVEL = 1e-200  # an edge that rises less has no slope to speak of
TOP, BOTTOM, X, SLOPE, SIGN = range(5)


def orient(polygons: Polygons) -> None:
    """Wind shells to a positive area and holes to a negative one, in place."""
    _areas(*polygons, True, np.empty(len(polygons.first_part)))


def areas(polygons: Polygons) -> Array:
    """The area of each oriented object."""
    out = np.empty(len(polygons.first_part))
    _areas(*polygons, False, out)
    return out


def overlap(polygons: Polygons, object_areas: Array, first: Array, second: Array) -> Array:
    """The area that each pair of oriented objects shares. It tries every pair of edges."""
    begin, end = polygons.vertex_ranges()
    most = int((end - begin).max(initial=0))
    shared = np.empty(len(first))
    edges = np.empty((2, 5, most + 1))
    _overlap(*polygons, object_areas, first, second, edges[0], edges[1], shared)
    return shared


@kernel
def _areas(
    xy: Array,
    ring_starts: Array,
    part_starts: Array,
    first: Array,
    end: Array,
    rewind: bool,
    out: Array,
) -> None:
    for item in range(len(out)):
        total = scale = 0.0
        for part in range(first[item], end[item]):
            for ring in range(part_starts[part], part_starts[part + 1]):
                start, last = ring_starts[ring], ring_starts[ring + 1] - 1
                twice = ax = ay = 0.0
                for vertex in range(np.uint64(start + 1), np.uint64(last + 1)):
                    bx, by = xy[vertex, 0] - xy[start, 0], xy[vertex, 1] - xy[start, 1]
                    twice, scale = twice + ax * by - ay * bx, scale + abs(ax * by)
                    ax, ay = bx, by
                total += twice
                if rewind and (twice > 0) != (ring == part_starts[part]):
                    for step in range((last - start + 1) // 2):
                        for axis in range(2):
                            a, b = np.uint64(start + step), np.uint64(last - step)
                            xy[a, axis], xy[b, axis] = xy[b, axis], xy[a, axis]
        out[item] = total / 2 if total > ROUNDING * scale else 0.0


@helper
def _list_edges(xy: Array, ring_starts: Array, ring: int, end: int, left: float, out: Array) -> int:
    count = 0
    while ring < end:
        ax, ay = xy[ring_starts[ring + 1] - 1, 0], xy[ring_starts[ring + 1] - 1, 1]
        for vertex in range(np.uint64(ring_starts[ring]), np.uint64(ring_starts[ring + 1])):
            bx, by = xy[vertex, 0], xy[vertex, 1]
            down, edge = ay < by, np.uint64(count)
            out[TOP, edge], out[BOTTOM, edge] = (ay if down else by), (by if down else ay)
            out[X, edge], out[SIGN, edge] = (ax if down else bx) - left, (1.0 if down else -1.0)
            out[SLOPE, edge] = (bx - ax) / (by - ay)
            count += abs(by - ay) > LEVEL
            ax, ay = bx, by
        ring += 1
    return count


@kernel
def _overlap(
    xy: Array,
    ring_starts: Array,
    part_starts: Array,
    first_part: Array,
    end_part: Array,
    object_areas: Array,
    first: Array,
    second: Array,
    a: Array,
    b: Array,
    shared: Array,
) -> None:
    for pair in range(len(shared)):
        one, other = first[pair], second[pair]
        a_ring, b_ring = part_starts[first_part[one]], part_starts[first_part[other]]
        left = xy[ring_starts[a_ring], 0]
        a_count = _list_edges(xy, ring_starts, a_ring, part_starts[end_part[one]], left, a)
        b_count = _list_edges(xy, ring_starts, b_ring, part_starts[end_part[other]], left, b)
        total = scale = 0.0
        for e in range(a_count):
            for f in range(b_count):
                top = a[TOP, e] if a[TOP, e] > b[TOP, f] else b[TOP, f]
                bottom = a[BOTTOM, e] if a[BOTTOM, e] < b[BOTTOM, f] else b[BOTTOM, f]
                if bottom > top:
                    upper = a[X, e] + (top - a[TOP, e]) * a[SLOPE, e]
                    upper -= b[X, f] + (top - b[TOP, f]) * b[SLOPE, f]
                    lower = upper + (bottom - top) * (a[SLOPE, e] - b[SLOPE, f])
                    widths = abs(upper + lower)
                    if upper * lower < 0:
                        widths = (upper * upper + lower * lower) / abs(upper - lower)
                    total -= a[SIGN, e] * b[SIGN, f] * widths * (bottom - top)
                    scale += widths * (bottom - top)
        area, doubt = total / 4, ROUNDING * scale
        smaller = min(object_areas[one], object_areas[other])
        shared[pair] = 0.0 if area <= doubt else smaller if area >= smaller - doubt else area
