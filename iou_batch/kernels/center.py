"""The `center` stencil: the pixels whose centres lie inside a polygon, by the even-odd rule.

Each edge leaves a crossing in every row whose centre line it passes, counting its upper end and
not its lower. A row's crossings, sorted, pair up into spans.
"""

import math

import numpy as np

from iou_batch.kernels.compiler import Array, helper, kernel
from iou_batch.kernels.polygons import Polygons
from iou_batch.kernels.spans import END, ROW, START, Spans


def count_crossings(polygons: Polygons, parts: Array, sizes: Array) -> Array:
    """How often each part's edges cross a row of its (width, height) canvas."""
    crossings = np.empty(len(parts), np.int64)
    _count(*polygons[:3], parts, sizes, crossings)
    return crossings


def fill(polygons: Polygons, parts: Array, sizes: Array, crossings: Array) -> Spans:
    out = Spans(np.zeros(len(parts) + 1, np.int64), np.empty((crossings.sum() // 2 + 1, 3), "i4"))
    first_ring, end_ring = polygons.part_starts[parts], polygons.part_starts[parts + 1]
    vertices = polygons.ring_starts[end_ring] - polygons.ring_starts[first_ring]
    rows = np.empty(vertices.max(initial=0), np.int64)
    slots = np.zeros(sizes[:, 1].max(initial=0) + 1, np.int64)
    columns = np.empty(crossings.max(initial=0) + 2, np.int32)
    _fill(*polygons[:3], parts, sizes, rows, slots, columns, *out)
    return Spans(out.starts, out.spans[: out.starts[-1]])


@helper
def _row_below(y: float, height: float) -> int:
    """The first row whose centre is at or below y."""
    y -= 0.5
    y = y if y > 0 else 0.0
    return math.ceil(y if y < height else height)


@kernel
def _count(
    xy: Array, ring_starts: Array, part_starts: Array, parts: Array, sizes: Array, out: Array
) -> None:
    for item in range(len(parts)):
        height, crossings = float(sizes[item, 1]), 0
        for ring in range(part_starts[parts[item]], part_starts[parts[item] + 1]):
            previous = _row_below(xy[ring_starts[ring + 1] - 1, 1], height)
            for vertex in range(np.uint64(ring_starts[ring]), np.uint64(ring_starts[ring + 1])):
                row = _row_below(xy[vertex, 1], height)
                crossings += abs(row - previous)
                previous = row
        out[item] = crossings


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


@kernel
def _fill(
    xy: Array,
    ring_starts: Array,
    part_starts: Array,
    parts: Array,
    sizes: Array,
    rows: Array,
    slots: Array,
    columns: Array,
    starts: Array,
    spans: Array,
) -> None:
    u = np.uint64  # an unsigned index spares numba's test for a negative one
    out = 0
    for item in range(len(parts)):
        first_ring, end_ring = part_starts[parts[item]], part_starts[parts[item] + 1]
        base = ring_starts[first_ring]
        width, height = float(sizes[item, 0]), float(sizes[item, 1])
        top, bottom = sizes[item, 1], 0
        for ring in range(first_ring, end_ring):
            previous = _row_below(xy[ring_starts[ring + 1] - 1, 1], height)
            for vertex in range(ring_starts[ring], ring_starts[ring + 1]):
                row = rows[u(vertex - base)] = _row_below(xy[u(vertex), 1], height)
                slots[u(min(row, previous))] += 1
                slots[u(max(row, previous))] -= 1
                top, bottom, previous = min(top, row), max(bottom, row), row

        # From changes in the count of crossings, to where each row's crossings go.
        in_row = taken = 0
        for row in range(top, bottom):
            in_row += slots[u(row)]
            slots[u(row)] = taken
            taken += in_row

        for ring in range(first_ring, end_ring):
            previous = ring_starts[ring + 1] - 1
            for vertex in range(ring_starts[ring], ring_starts[ring + 1]):
                down = rows[u(previous - base)] < rows[u(vertex - base)]
                upper, lower = (previous if down else vertex), (vertex if down else previous)
                x, y = xy[u(upper), 0], xy[u(upper), 1]
                dx, dy = xy[u(lower), 0] - x, xy[u(lower), 1] - y
                for row in range(rows[u(upper - base)], rows[u(lower - base)]):
                    # Dividing last keeps a centre that is exactly on the edge exactly on it.
                    column = (row + 0.5 - y) * dx / dy + x + 0.5
                    column = column if column > 0 else 0.0
                    columns[u(slots[u(row)])] = int(column if column < width else width)
                    slots[u(row)] += 1
                previous = vertex

        first = 0
        for row in range(top, bottom):
            end, slots[u(row)] = slots[u(row)], 0
            if end - first > 2:
                _shell_sort(columns, first, end)
            while first < end:
                a, b = columns[u(first)], columns[u(first + 1)]
                spans[u(out), ROW] = row
                spans[u(out), START], spans[u(out), END] = min(a, b), max(a, b)
                out += a != b
                first += 2
        slots[bottom] = 0
        starts[item + 1] = out
