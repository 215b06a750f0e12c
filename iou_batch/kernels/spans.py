"""Stencils as spans: the stretches of each pixel row that an object covers.

    row 4   . . # # # . . # .      (4, 2, 5), (4, 7, 8)
    row 5   . # # # # # # # .      (5, 1, 8)

An object's spans are sorted by row and then column, and do not overlap.
"""

from typing import NamedTuple

import numpy as np

from iou_batch.kernels.compiler import Array, helper, kernel
from iou_batch.kernels.ragged import expand, starts_of

ROW, START, END = range(3)
COORDINATE_BITS = 20


class Spans(NamedTuple):
    starts: Array  # of each object
    spans: Array  # int32 (row, start, end), the end excluded

    def take(self, objects: Array) -> "Spans":
        if not len(self.spans):
            return no_spans(len(objects))
        first, end = self.starts[objects], self.starts[objects + 1]
        return Spans(starts_of(end - first), self.spans.take(expand(first, end)[1], axis=0))


def no_spans(objects: int = 0) -> Spans:
    return Spans(np.zeros(objects + 1, np.int64), np.empty((0, 3), np.int32))


def concatenate(pieces: list[Spans]) -> Spans:
    if len(pieces) < 2:
        return pieces[0] if pieces else no_spans()
    lengths = np.concatenate([np.diff(piece.starts) for piece in pieces])
    return Spans(starts_of(lengths), np.concatenate([piece.spans for piece in pieces]))


def unite(parts: Spans, owners: Array, objects: int) -> Spans:
    """The union of each object's parts. `owners` gives each part's object, in rising order."""
    starts = parts.starts[np.searchsorted(owners, np.arange(objects + 1))]
    several = np.flatnonzero(np.bincount(owners, minlength=objects) > 1)
    if not len(several):
        return Spans(starts, parts.spans)
    owner, index = expand(starts[several], starts[several + 1])
    mixed = parts.spans[index]
    key = (owner << COORDINATE_BITS | mixed[:, ROW]) << COORDINATE_BITS | mixed[:, START]
    parts.spans[index] = mixed[np.argsort(key, kind="stable")]
    return Spans(starts, parts.spans[: _merge(starts, parts.spans)])


def measure(stencils: Spans) -> tuple[Array, Array, Array]:
    """Each object's area and box, and whether it has just one span in every row of its box."""
    count = len(stencils.starts) - 1
    areas, boxes, plain = np.empty(count), np.empty((count, 4)), np.empty(count, np.bool_)
    _measure(*stencils, areas, boxes, plain)
    return areas, boxes, plain


def overlap(stencils: Spans, plain: Array, first: Array, second: Array) -> Array:
    """The pixels that each pair of objects shares. Neither object may be empty."""
    shared = np.empty(len(first))
    _overlap(*stencils, plain, first, second, shared)
    return shared


@kernel
def _merge(starts: Array, spans: Array) -> int:
    out = 0
    for item in range(len(starts) - 1):
        first, starts[item] = starts[item], out
        for span in range(first, starts[item + 1]):
            row, start, end = spans[span, ROW], spans[span, START], spans[span, END]
            if span > first and spans[out - 1, ROW] == row and spans[out - 1, END] >= start:
                spans[out - 1, END] = max(spans[out - 1, END], end)
            else:
                spans[out, ROW], spans[out, START], spans[out, END] = row, start, end
                out += 1
    starts[-1] = out
    return out


@kernel
def _measure(starts: Array, spans: Array, areas: Array, boxes: Array, plain: Array) -> None:
    for item in range(len(areas)):
        first, stop = starts[item], starts[item + 1]
        if first == stop:
            areas[item], plain[item] = 0, False
            boxes[item, 0] = boxes[item, 1] = np.inf
            boxes[item, 2] = boxes[item, 3] = -np.inf
            continue
        area, strays = 0, 0
        top, left, right = spans[first, ROW], spans[first, START], spans[first, END]
        for step in range(stop - first):
            span = np.uint64(first + step)
            area += spans[span, END] - spans[span, START]
            left, right = min(left, spans[span, START]), max(right, spans[span, END])
            strays |= spans[span, ROW] - top - step
        areas[item], plain[item] = area, strays == 0
        boxes[item, 0], boxes[item, 1] = left, top
        boxes[item, 2], boxes[item, 3] = right, spans[stop - 1, ROW] + 1


@helper
def seek(spans: Array, low: int, high: int, row: int) -> int:
    """The first of the spans [low, high) that lies in or below this row."""
    if low < high and spans[low, ROW] >= row:
        return low
    while low < high:
        middle = (low + high) >> 1
        above = spans[np.uint64(middle), ROW] < row
        low, high = (middle + 1 if above else low), (high if above else middle)
    return low


@helper
def _common(spans: Array, a: np.uint64, b: np.uint64) -> int:
    length = min(spans[a, END], spans[b, END]) - max(spans[a, START], spans[b, START])
    return int(max(length, 0))


@kernel
def _overlap(
    starts: Array, spans: Array, plain: Array, first: Array, second: Array, shared: Array
) -> None:
    for pair in range(len(first)):
        one, other = first[pair], second[pair]
        if plain[one]:
            one, other = other, one
        a, a_end, b, b_end = starts[one], starts[one + 1], starts[other], starts[other + 1]
        b_top = spans[b, ROW]
        a = seek(spans, a, a_end, b_top)
        area = 0
        if plain[other]:  # its span in any row is found by counting, with no merge
            while a < a_end:
                step = spans[np.uint64(a), ROW] - b_top
                if step >= b_end - b:
                    break
                area += _common(spans, np.uint64(a), np.uint64(b + step))
                a += 1
        elif a < a_end:
            b = seek(spans, b, b_end, spans[a, ROW])
            while a < a_end and b < b_end:
                i, j = np.uint64(a), np.uint64(b)
                rows_apart = spans[i, ROW] - spans[j, ROW]
                area += _common(spans, i, j) * (rows_apart == 0)
                lead = (rows_apart << 32) + spans[i, END] - spans[j, END]
                a, b = a + (lead <= 0), b + (lead >= 0)
        shared[pair] = area
