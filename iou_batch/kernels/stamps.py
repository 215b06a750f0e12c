"""Stencils as stamps: the pixels of an object's box, in patches that lie on its tile's own grid.

A crossing flips every pixel to its right, so filling needs no sorting; and overlaps and unions are
done a patch at a time. For objects of some tens of pixels that takes two thirds of the time of
spans. A stamp's patches go down each column of its window in turn.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from iou_batch.kernels import patches
from iou_batch.kernels.center import BLOCK, cross_ring, row_below
from iou_batch.kernels.compiler import Array, helper, kernel
from iou_batch.kernels.patches import COLUMNS, COUNT_BITS, ROWS
from iou_batch.kernels.polygons import Polygons, box_of
from iou_batch.kernels.ragged import Groups, starts_of

LEFT, TOP, ACROSS, DOWN = range(4)  # of a window, in patches
MOST_PATCHES_DOWN = ((1 << COUNT_BITS) - 1) // (ROWS * COLUMNS)  # for a column's count to fit
ALL = np.uint64(2**64 - 1)


class Stamps(NamedTuple):
    windows: Array
    starts: Array  # of each one's patches
    words: Array


class Reach(NamedTuple):
    """How much room some objects need."""

    windows: Array
    patches: Array  # in each window
    rows: int  # of patches, in all the windows
    plane: tuple[int, int]  # the patches across and down that hold every window
    crossings: int  # the most that a ring can have
    largest: float  # coordinate


def reach_of(polygons: Polygons, sizes: Array) -> Reach:
    """`sizes` has each object's canvas."""
    windows, counts = np.empty((len(sizes), 4), np.int32), np.empty(len(sizes), np.int64)
    rows, across, down, crossings, largest = _reach(*polygons, sizes, windows, counts)
    return Reach(windows, counts, rows, (across, down), crossings, largest)


def stamp(
    polygons: Polygons, sizes: Array, reach: Reach, some: slice
) -> tuple[Stamps, Array, Array]:
    """Some of the objects' stamps, areas and boxes."""
    starts, polygons = starts_of(reach.patches[some]), polygons.take(some)
    # After the last stamp there is room for one part.
    words = np.empty(ROWS * (starts[-1] + reach.patches[some].max(initial=0) + 1), np.uint64)
    stamps = Stamps(reach.windows[some], starts, words[-words.ctypes.data // 8 % ROWS :])
    areas, boxes = np.empty(len(starts) - 1), np.empty((len(starts) - 1, 4))
    crossed, columns = np.empty((2, reach.crossings + BLOCK), np.int32)
    rows = np.empty(reach.crossings, np.int64)
    _stamp(*polygons, sizes[some], *stamps, rows, crossed, columns, areas, boxes)
    return stamps, areas, boxes


def overlap(stamps: Stamps, first: Array, second: Array) -> Array:
    """The pixels that each pair of objects shares."""
    shared = np.empty(len(first))
    _overlap(*stamps, first, second, shared)
    return shared


def cover(stamps: Stamps, plane: tuple[int, int], sets: tuple[Groups, Groups, Groups]) -> Array:
    """For each group: the area of its first set, of its second, and of their intersection, outside
    the third."""
    areas = np.empty((len(sets[0].starts) - 1, 3))
    planes = np.zeros((2, ROWS * plane[0] * plane[1]), np.uint64)
    _cover(*stamps, *sets[0], *sets[1], *sets[2], plane[1], planes[0], planes[1], areas)
    return areas


@kernel
def _reach(
    xy: Array,
    ring_starts: Array,
    part_starts: Array,
    first_part: Array,
    end_part: Array,
    sizes: Array,
    windows: Array,
    counts: Array,
) -> tuple[int, int, int, int, float]:
    rows = across = down = crossings = 0
    largest = 0.0
    for item in range(len(sizes)):
        first, end = (
            ring_starts[part_starts[first_part[item]]],
            ring_starts[part_starts[end_part[item]]],
        )
        left, top, right, bottom = box_of(xy, first, end)
        width, height = float(sizes[item, 0]), float(sizes[item, 1])
        first_row, end_row = row_below(top, height), row_below(bottom, height)
        window = 0, 0, 0, 0
        if first_row < end_row:
            # Rounding may put a crossing just outside the box.
            column, end_column = row_below(left - 0.01, width), row_below(right + 0.01, width)
            column, row = column // COLUMNS, first_row // ROWS
            end_column, last_row = end_column // COLUMNS + 1, (end_row - 1) // ROWS
            window = column, row, end_column - column, last_row + 1 - row
            across, down = max(across, end_column), max(down, last_row + 1)
            crossings = max(crossings, (end - first) * (end_row - first_row))
            largest = max(largest, -left, -top, right, bottom)
        for side in range(4):
            windows[item, side] = window[side]
        counts[item], rows = window[ACROSS] * window[DOWN], rows + window[DOWN]
    return rows, across, down, crossings, largest


@helper
def _measure(words: Array, start: int, window: Array, box: Array) -> int:
    """Gives its area."""
    area, left, top, right, bottom = 0, 1 << 40, 1 << 40, -1, -1
    for column in range(window[LEFT], window[LEFT] + window[ACROSS]):
        columns = 0
        for row in range(window[TOP], window[TOP] + window[DOWN]):
            pixels, own_columns, rows = patches.survey(words, start, words, start)
            area, columns, start = area + pixels, columns | own_columns, start + 1
            top = min(top, ROWS * row + trailing_zeros(rows | 1 << ROWS) + ((rows == 0) << 40))
            bottom = max(bottom, (ROWS * row + 64 - leading_zeros(rows)) * (rows != 0))
        if columns:
            left = min(left, COLUMNS * column + trailing_zeros(columns))
            right = COLUMNS * (column + 1) - leading_zeros(columns)
    box[0], box[1] = (left, top) if area else (np.inf, np.inf)
    box[2], box[3] = (right, bottom) if area else (-np.inf, -np.inf)
    return area


@kernel
def _stamp(
    xy: Array,
    ring_starts: Array,
    part_starts: Array,
    first_part: Array,
    end_part: Array,
    sizes: Array,
    windows: Array,
    starts: Array,
    words: Array,
    rows: Array,
    crossed: Array,
    columns: Array,
    areas: Array,
    boxes: Array,
) -> None:
    u = np.uint64
    for item in range(len(areas)):
        window, start, count = windows[item], starts[item], starts[item + 1] - starts[item]
        width, height, down = float(sizes[item, 0]), float(sizes[item, 1]), window[DOWN]
        for part in range(first_part[item], end_part[item] if count else 0):
            # Parts may overlap, so each after the first is filled apart, and then added.
            own = start if part == first_part[item] else starts[-1]
            for patch in range(own, own + count):
                patches.erase(words, patch, words, patch)
            origin = ROWS * (own - window[LEFT] * down - window[TOP])
            for ring in range(part_starts[part], part_starts[part + 1]):
                first, end = ring_starts[ring], ring_starts[ring + 1]
                for vertex in range(u(end - first)):
                    rows[vertex] = row_below(xy[u(first) + vertex, 1], height)
                found = cross_ring(xy, first, end, first, rows, width, crossed, columns, 0)
                for crossing in range(u(found)):
                    column = columns[crossing]
                    word = origin + (column >> 6) * ROWS * down + crossed[crossing]
                    words[u(word)] ^= ALL << u(column & 63)
            for patch in range(own + down, own + count):
                patches.carry(words, patch, words, patch - down)
            for patch in range(count if own != start else 0):
                patches.paint(words, start + patch, words, own + patch)
        areas[item] = _measure(words, start, window, boxes[item])


@kernel
def _overlap(
    windows: Array, starts: Array, words: Array, first: Array, second: Array, shared: Array
) -> None:
    for pair in range(len(shared)):
        a, b, area = windows[first[pair]], windows[second[pair]], 0
        top, bottom = max(a[TOP], b[TOP]), min(a[TOP] + a[DOWN], b[TOP] + b[DOWN])
        for column in range(max(a[LEFT], b[LEFT]), min(a[LEFT] + a[ACROSS], b[LEFT] + b[ACROSS])):
            one = starts[first[pair]] + (column - a[LEFT]) * a[DOWN] - a[TOP]
            other = starts[second[pair]] + (column - b[LEFT]) * b[DOWN] - b[TOP]
            for row in range(top, bottom):
                area += patches.count_shared(words, one + row, words, other + row)
        shared[pair] = area


@helper
def _place(window: Array, column: int, down: int) -> int:
    """Where one column of a window begins in a plane of so many patches down."""
    return int((window[LEFT] + column) * down + window[TOP])


@helper
def _paint(stamps: tuple[Array, Array, Array], members: Array, plane: Array, down: int) -> None:
    windows, starts, words = stamps
    for member in range(len(members)):
        window, patch = windows[members[member]], starts[members[member]]
        for column in range(window[ACROSS]):
            at = _place(window, column, down)
            for row in range(window[DOWN]):
                patches.paint(plane, at + row, words, patch + row)
            patch += window[DOWN]


@helper
def _erase(
    stamps: tuple[Array, Array, Array], members: Array, a: Array, b: Array, down: int
) -> None:
    windows, starts, words = stamps
    for member in range(len(members)):
        window, patch = windows[members[member]], starts[members[member]]
        for column in range(window[ACROSS]):
            at = _place(window, column, down)
            for row in range(window[DOWN]):
                patches.erase(a, at + row, words, patch + row)
                patches.erase(b, at + row, words, patch + row)
            patch += window[DOWN]


@helper
def _drain(windows: Array, members: Array, a: Array, b: Array, down: int, areas: Array) -> None:
    """Only the members' windows are looked at. What is counted is cleared, and so counts once."""
    for member in range(len(members)):
        window = windows[members[member]]
        for column in range(window[ACROSS]):
            at, counts = _place(window, column, down), 0
            for row in range(window[DOWN]):
                counts += patches.drain(a, at + row, b, at + row)
            for index in range(3):
                areas[index] += counts >> index * COUNT_BITS & (1 << COUNT_BITS) - 1


@kernel
def _cover(
    windows: Array,
    starts: Array,
    words: Array,
    a_starts: Array,
    a_members: Array,
    b_starts: Array,
    b_members: Array,
    hidden_starts: Array,
    hidden: Array,
    down: int,
    a: Array,
    b: Array,
    areas: Array,
) -> None:
    stamps = windows, starts, words
    for group in range(len(areas)):
        first = a_members[a_starts[group] : a_starts[group + 1]]
        second = b_members[b_starts[group] : b_starts[group + 1]]
        _paint(stamps, first, a, down)
        _paint(stamps, second, b, down)
        _erase(stamps, hidden[hidden_starts[group] : hidden_starts[group + 1]], a, b, down)
        areas[group, 0] = areas[group, 1] = areas[group, 2] = 0
        _drain(windows, first, a, b, down, areas[group])
        _drain(windows, second, a, b, down, areas[group])
