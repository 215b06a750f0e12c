"""True areas of valid polygons, and of the overlap of two.

With shells wound one way and holes the other, a polygon is the signed sum of the strips to the
left of its edges. The overlap of two is then a sum over pairs of edges, one from each:

    area = -1/2 * sum of sign(e) * sign(f) * (the area between e and f, over the rows they share)

No crossing is ever constructed, so shared edges and vertices are not special cases.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from iou_batch.kernels.compiler import Array, helper, kernel
from iou_batch.kernels.lanes import address_in, load, repeated, spread, store
from iou_batch.kernels.polygons import Polygons

ROUNDING = 1e-14  # of a sum, relative to the size of its terms
LEVEL = 1e-200  # an edge that rises less has no slope to speak of
TOP, BOTTOM, X, SLOPE, SIGN = range(5)
LANES = 8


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
    edges, sums = np.zeros((2, 5, most + LANES)), np.empty(2 * LANES)
    _overlap(*polygons, object_areas, first, second, edges[0], edges[1], sums, shared)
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
def _vertices(ring_starts: Array, rings: tuple[int, int]) -> int:
    return int(ring_starts[rings[1]] - ring_starts[rings[0]])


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


@intrinsic  # type: ignore[untyped-decorator]
def _add_between(_: Any, sums: Any, edge: Any, edges: Any, at: Any, row_length: Any) -> Any:
    """Twice the areas between an edge and LANES others from index `at`, over the rows that they
    share. They are added to `sums`: the first LANES with their signs, and the rest without.

    Which pairs share rows cannot be foreseen, so trying all at once is three times as quick.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sums, edge, edges, at, row_length = arguments
        double, add, less, times = ir.DoubleType(), builder.fadd, builder.fsub, builder.fmul
        zero = repeated(0, LANES, double)

        def either(first: Any, test: str, second: Any, then: Any, otherwise: Any) -> Any:
            return builder.select(builder.fcmp_ordered(test, first, second), then, otherwise)

        def size(value: Any) -> Any:
            return either(value, "<", zero, builder.fneg(value), value)

        def field(index: int) -> Any:
            position = builder.add(at, builder.mul(row_length, row_length.type(index)))
            address = address_in(context, builder, signature.args[2], edges, position)
            return load(builder, address, double, LANES)

        a = [spread(builder, builder.extract_value(edge, index), LANES) for index in range(5)]
        b = [field(index) for index in range(5)]
        top = either(a[TOP], ">", b[TOP], a[TOP], b[TOP])
        height = less(either(a[BOTTOM], "<", b[BOTTOM], a[BOTTOM], b[BOTTOM]), top)
        upper = less(*(add(e[X], times(less(top, e[TOP]), e[SLOPE])) for e in (a, b)))
        lower = add(upper, times(height, less(a[SLOPE], b[SLOPE])))
        squares = add(times(upper, upper), times(lower, lower))
        if_crossed = builder.fdiv(squares, size(less(upper, lower)))
        widths = either(times(upper, lower), "<", zero, if_crossed, size(add(upper, lower)))
        area = either(height, ">", zero, times(widths, height), zero)
        for first, term in ((0, times(times(a[SIGN], b[SIGN]), area)), (LANES, area)):
            address = address_in(context, builder, signature.args[0], sums, at.type(first))
            store(builder, add(load(builder, address, double, LANES), term), address)

    return types.void(sums, edge, edges, types.int64, types.int64), generate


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
    sums: Array,
    shared: Array,
) -> None:
    for pair in range(len(shared)):
        one, other = first[pair], second[pair]
        rings = part_starts[first_part[one]], part_starts[end_part[one]]
        others = part_starts[first_part[other]], part_starts[end_part[other]]
        left = xy[ring_starts[rings[0]], 0]
        if _vertices(ring_starts, rings) > _vertices(ring_starts, others):
            rings, others = others, rings  # the longer outline fills the lanes better
        a_count = _list_edges(xy, ring_starts, rings[0], rings[1], left, a)
        b_count = _list_edges(xy, ring_starts, others[0], others[1], left, b)
        for lane in range(LANES):
            b[BOTTOM, b_count + lane], sums[lane], sums[LANES + lane] = -np.inf, 0, 0
        for e in range(a_count):
            edge = a[TOP, e], a[BOTTOM, e], a[X, e], a[SLOPE, e], a[SIGN, e]
            for f in range(0, b_count, LANES):
                _add_between(sums, edge, b, f, b.shape[1])
        total = scale = 0.0
        for lane in range(LANES):
            total, scale = total - sums[lane], scale + sums[LANES + lane]
        area, doubt = total / 4, ROUNDING * scale
        smaller = min(object_areas[one], object_areas[other])
        shared[pair] = 0.0 if area <= doubt else smaller if area >= smaller - doubt else area
