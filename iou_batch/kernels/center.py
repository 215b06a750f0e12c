"""The `center` stencil: the pixels whose centres lie inside a polygon, by the even-odd rule.

Each edge leaves a crossing in every row whose centre line it passes, counting its upper end and
not its lower. A row's crossings, sorted, pair up into spans.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from iou_batch.kernels import lanes
from iou_batch.kernels.compiler import Array, helper, kernel
from iou_batch.kernels.polygons import Polygons
from iou_batch.kernels.spans import END, ROW, START, Spans

BLOCK = 8


def count_crossings(polygons: Polygons, parts: Array, sizes: Array) -> tuple[Array, float]:
    """How often each part's edges cross a row of its (width, height) canvas, and on the way, the
    largest coordinate's magnitude."""
    crossings = np.empty(len(parts), np.int64)
    return crossings, _count(*polygons[:3], parts, sizes, crossings)


def fill(polygons: Polygons, parts: Array, sizes: Array, crossings: Array) -> Spans:
    out = Spans(np.zeros(len(parts) + 1, np.int64), np.empty((crossings.sum() // 2 + 1, 3), "i4"))
    first_ring, end_ring = polygons.part_starts[parts], polygons.part_starts[parts + 1]
    vertices = polygons.ring_starts[end_ring] - polygons.ring_starts[first_ring]
    rows = np.empty(vertices.max(initial=0), np.int64)
    slots = np.zeros(sizes[:, 1].max(initial=0) + 1, np.int64)
    crossed, walked, by_row = np.empty((3, crossings.max(initial=0) + BLOCK), np.int32)
    _fill(*polygons[:3], parts, sizes, rows, slots, crossed, walked, by_row, *out)
    return Spans(out.starts, out.spans[: out.starts[-1]])


@helper
def row_below(y: float, height: float) -> int:
    """The first row whose centre is at or below y."""
    y -= 0.5
    y = y if y > 0 else 0.0
    return math.ceil(y if y < height else height)


@kernel
def _count(
    xy: Array, ring_starts: Array, part_starts: Array, parts: Array, sizes: Array, out: Array
) -> float:
    largest = 0.0
    for item in range(len(parts)):
        height, crossings = float(sizes[item, 1]), 0
        for ring in range(part_starts[parts[item]], part_starts[parts[item] + 1]):
            previous = row_below(xy[ring_starts[ring + 1] - 1, 1], height)
            for vertex in range(np.uint64(ring_starts[ring]), np.uint64(ring_starts[ring + 1])):
                row = row_below(xy[vertex, 1], height)
                crossings += abs(row - previous)
                x, y = abs(xy[vertex, 0]), abs(xy[vertex, 1])
                previous, larger = row, x if x > y else y
                largest = larger if larger > largest else largest
        out[item] = crossings
    return largest


@helper
def _shell_sort(values: Array, first: int, end: int) -> None:
    gap = 1
    while gap < (end - first) // 9:
        gap = 3 * gap + 1
    while gap:
        for index in range(first + gap, end):
            value = values[np.uint64(index)]
            while index - gap >= first and values[np.uint64(index - gap)] > value:
                values[np.uint64(index)] = values[np.uint64(index - gap)]
                index -= gap
            values[np.uint64(index)] = value
        gap //= 3


@intrinsic  # type: ignore[untyped-decorator]
def _cross_block(
    _: Any, rows: Any, columns: Any, at: Any, row: Any, step: Any, edge: Any, width: Any
) -> Any:
    """Write an edge's next BLOCK crossings from index `at`, as one vector operation.

    Most edges cross a few rows, and a loop of so unforeseeable a length cost twice the time.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows, columns, at, row, step, edge, width = arguments
        doubles, integers = (ir.VectorType(t, BLOCK) for t in (ir.DoubleType(), ir.IntType(32)))

        spread = partial(lanes.spread, builder, count=BLOCK)
        x, y, dx, dy = (spread(builder.extract_value(edge, position)) for position in range(4))
        steps = builder.fmul(spread(step), doubles([float(n) for n in range(BLOCK)]))
        centres = builder.fadd(spread(row), steps)
        below = builder.fsub(centres, y)
        # Dividing last keeps a centre that is exactly on the edge exactly on it.
        column = builder.fadd(builder.fdiv(builder.fmul(below, dx), dy), x)
        column = builder.fadd(column, doubles([0.5] * BLOCK))
        for test, limit in ((">", doubles([0.0] * BLOCK)), ("<", spread(width))):
            column = builder.select(builder.fcmp_ordered(test, column, limit), column, limit)
        for array, values in ((rows, centres), (columns, column)):
            data = context.make_array(signature.args[0])(context, builder, array).data
            position = builder.bitcast(builder.gep(data, [at]), integers.as_pointer())
            builder.store(builder.fptosi(values, integers), position, 4)

    return types.void(
        rows, columns, types.int64, types.float64, types.float64, edge, types.float64
    ), generate


@helper
def cross_ring(
    xy: Array,
    first: int,
    end: int,
    start: int,
    rows: Array,
    width: float,
    crossed: Array,
    columns: Array,
    at: int,
) -> int:
    """The crossings of a ring, in the order of a walk around it from the vertex `start`."""
    u = np.uint64  # an unsigned index spares numba's test for a negative one
    previous = start
    for _ in range(end - first):
        vertex = previous + 1 if previous + 1 < end else first
        row, count = rows[u(previous - first)], rows[u(vertex - first)] - rows[u(previous - first)]
        down = count > 0
        upper, lower = u(previous if down else vertex), u(vertex if down else previous)
        x, y = xy[upper, 0], xy[upper, 1]
        edge, step = (x, y, xy[lower, 0] - x, xy[lower, 1] - y), 1.0 if down else -1.0
        done = 0
        while True:
            columns[
                at + done + BLOCK - 1
            ]  # costs nothing, and lets NUMBA_BOUNDSCHECK see the write
            _cross_block(crossed, columns, at + done, row + (done + 0.5) * step, step, edge, width)
            done += BLOCK
            if done >= abs(count):
                break
        at, previous = at + abs(count), vertex
    return at


@helper
def _add_span(spans: Array, out: int, row: int, a: int, b: int) -> int:
    at = np.uint64(out)
    spans[at, ROW], spans[at, START], spans[at, END] = row, min(a, b), max(a, b)
    return out + (a != b)


@kernel
def _fill(
    xy: Array,
    ring_starts: Array,
    part_starts: Array,
    parts: Array,
    sizes: Array,
    rows: Array,
    slots: Array,
    crossed: Array,
    walked: Array,
    by_row: Array,
    starts: Array,
    spans: Array,
) -> None:
    u = np.uint64
    out = 0
    for item in range(len(parts)):
        first_ring, end_ring = part_starts[parts[item]], part_starts[parts[item] + 1]
        base = ring_starts[first_ring]
        width, height = float(sizes[item, 0]), float(sizes[item, 1])
        highest, bottom = 1 << 62, 0  # the top row and its vertex, in one number
        for vertex in range(u(ring_starts[end_ring] - base)):
            row = rows[vertex] = row_below(xy[u(base) + vertex, 1], height)
            highest, bottom = min(highest, row << 32 | int(np.int64(vertex))), max(bottom, row)
        top, crossings = highest >> 32, 0
        for ring in range(first_ring, end_ring):
            first, end = ring_starts[ring], ring_starts[ring + 1]
            start = base + (highest & 0xFFFFFFFF) if end_ring - first_ring == 1 else first
            own_rows = rows[first - base :]
            crossings = cross_ring(
                xy, first, end, start, own_rows, width, crossed, walked, crossings
            )

        if end_ring - first_ring == 1 and crossings == 2 * (bottom - top):
            # Straight down one side and up the other, as most polygons go: nothing to sort.
            for step in range(bottom - top):
                a, b = walked[u(step)], walked[u(crossings - 1 - step)]
                out = _add_span(spans, out, top + step, a, b)
        else:
            for ring in range(first_ring, end_ring):
                first, end = ring_starts[ring] - base, ring_starts[ring + 1] - base
                previous = rows[end - 1]
                for vertex in range(u(first), u(end)):
                    slots[u(min(rows[vertex], previous))] += 1
                    slots[u(max(rows[vertex], previous))] -= 1
                    previous = rows[vertex]
            # From changes in the count of crossings, to where each row's crossings go.
            in_row = taken = 0
            for row in range(top, bottom):
                in_row += slots[u(row)]
                slots[u(row)] = taken
                taken += in_row
            for crossing in range(u(crossings)):
                row = crossed[crossing]
                by_row[u(slots[u(row)])] = walked[crossing]
                slots[u(row)] += 1
            first = 0
            for row in range(top, bottom):
                end, slots[u(row)] = slots[u(row)], 0
                if end - first > 2:
                    _shell_sort(by_row, first, end)
                while first < end:
                    out = _add_span(spans, out, row, by_row[u(first)], by_row[u(first + 1)])
                    first += 2
            slots[bottom] = 0
        starts[item + 1] = out
