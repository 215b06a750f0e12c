"""Unions of stencils, drawn one bit a pixel and counted as they are drawn.

A group has a first set of objects, a second set, and hidden objects whose pixels do not count. It
is drawn in bands of rows over its own bounding box, so memory does not depend on the tile's size.
"""

from typing import Any

import numpy as np
from numba import int64
from numba.extending import intrinsic

from iou_batch.kernels.compiler import Array, helper, kernel
from iou_batch.kernels.ragged import Groups
from iou_batch.kernels.spans import END, ROW, START, Spans

BAND_WORDS = 1 << 15  # two planes of this size stay in a core's own cache
ALL = np.uint64(2**64 - 1)

Window = tuple[int, int, int, int]  # left, top, right, bottom


def cover(stencils: Spans, boxes: Array, first: Groups, second: Groups, hidden: Groups) -> Array:
    """For each group: the area of its first set, of its second, and of their intersection."""
    areas = np.zeros((len(first.starts) - 1, 3))
    planes = np.zeros((2, BAND_WORDS), np.uint64)
    _cover(*stencils, boxes, *first, *second, *hidden, planes[0], planes[1], areas)
    return areas


def cover_boundaries(
    stencils: Spans, boxes: Array, first: Groups, second: Groups, hidden: Groups, width: int
) -> Array:
    """As `cover`, for the pixels of each union within `width` of its outside."""
    areas = np.zeros((len(first.starts) - 1, 3))
    row_words = int(boxes[:, 2].max(initial=0)) // 64 + 2
    planes = np.empty((5, max(BAND_WORDS, 4 * (width + 1) * row_words)), np.uint64)
    _cover_boundaries(*stencils, boxes, *first, *second, *hidden, width, *planes, areas)
    return areas


@intrinsic  # type: ignore[untyped-decorator]
def _count_bits(_: Any, word: Any) -> Any:

    return int64(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@helper
def _window(boxes: Array, starts: Array, members: Array, group: int, around: Window) -> Window:
    left, top, right, bottom = around
    for member in range(starts[group], starts[group + 1]):
        item = members[member]
        if boxes[item, 0] < boxes[item, 2]:
            left, top = min(left, int(boxes[item, 0])), min(top, int(boxes[item, 1]))
            right, bottom = max(right, int(boxes[item, 2])), max(bottom, int(boxes[item, 3]))
    return left, top, right, bottom


@helper
def _draw(
    starts: Array,
    spans: Array,
    boxes: Array,
    members: Array,
    window: Window,
    words: int,
    plane: Array,
    other: Array,
) -> tuple[int, int]:
    """Draw objects. Gives how many bits that set, and how many of those the other plane has."""
    left, top, right, bottom = window
    drawn = shared = 0
    for member in range(len(members)):
        item = members[member]
        if boxes[item, 1] >= bottom or boxes[item, 3] <= top:
            continue
        span, end = starts[item], starts[item + 1]
        step = end - span if boxes[item, 1] < top else 0
        while step:  # gallop to the band's first row
            if span + step <= end and spans[span + step - 1, ROW] < top:
                span += step
            else:
                step >>= 1
        for at in range(np.uint64(span), np.uint64(end)):
            if spans[at, ROW] >= bottom:
                break
            first, last = max(spans[at, START], left) - left, min(spans[at, END], right) - left - 1
            if last < first:
                continue
            row = (spans[at, ROW] - top) * words
            word, last_word = row + (first >> 6), row + (last >> 6)
            mask = ALL << np.uint64(first & 63)
            while word <= last_word:
                if word == last_word:
                    mask &= ALL >> np.uint64(~last & 63)
                fresh = mask & ~plane[np.uint64(word)]
                plane[np.uint64(word)] |= mask
                drawn += _count_bits(fresh)
                shared += _count_bits(fresh & other[np.uint64(word)])
                word, mask = word + 1, ALL
    return drawn, shared


@helper
def _wipe(plane: Array, words: int) -> None:
    for word in range(words):
        plane[word] = 0


@kernel
def _cover(
    starts: Array,
    spans: Array,
    boxes: Array,
    a_starts: Array,
    a_members: Array,
    b_starts: Array,
    b_members: Array,
    hidden_starts: Array,
    hidden_members: Array,
    a_plane: Array,
    b_plane: Array,
    areas: Array,
) -> None:
    for group in range(len(areas)):
        around = _window(boxes, a_starts, a_members, group, (1 << 30, 1 << 30, 0, 0))
        left, first_row, right, end_row = _window(boxes, b_starts, b_members, group, around)
        words = max((right - left + 63) >> 6, 1)
        for top in range(first_row, end_row, BAND_WORDS // words):
            band = (left, top, right, min(top + BAND_WORDS // words, end_row))
            touched = 0
            # Hidden objects go on each plane first, so that their bits are never fresh.
            for turn in range(4):
                plane, other = (b_plane, a_plane) if turn & 1 else (a_plane, b_plane)
                if turn < 2:
                    members = hidden_members[hidden_starts[group] : hidden_starts[group + 1]]
                elif turn == 2:
                    members = a_members[a_starts[group] : a_starts[group + 1]]
                else:
                    members = b_members[b_starts[group] : b_starts[group + 1]]
                drawn, shared = _draw(starts, spans, boxes, members, band, words, plane, other)
                touched += drawn
                if turn >= 2:
                    areas[group, turn - 2] += drawn
            areas[group, 2] += shared
            if touched:
                _wipe(a_plane, (band[3] - top) * words)
                _wipe(b_plane, (band[3] - top) * words)


@helper
def _keep_boundary(plane: Array, size: int, words: int, width: int, a: Array, b: Array) -> None:
    """Clear the pixels whose square of 2 * width + 1 is all set. Every row ends in a clear bit."""
    one, high = np.uint64(1), np.uint64(63)
    for word in range(size):
        a[word] = plane[word]
    for _ in range(width):
        # Each pass wears a pixel off every side. The band's margins take the damage at its ends.
        b[0] = b[size - 1] = 0
        for word in range(size - 2):
            here = a[word + 1]
            b[word + 1] = (
                here & (here << one | a[word] >> high) & (here >> one | a[word + 2] << high)
            )
        for word in range(size - 2 * words):
            a[np.uint64(word + words)] = (
                b[word] & b[np.uint64(word + words)] & b[np.uint64(word + 2 * words)]
            )
    for word in range(size):
        plane[word] &= ~a[word]


@kernel
def _cover_boundaries(
    starts: Array,
    spans: Array,
    boxes: Array,
    a_starts: Array,
    a_members: Array,
    b_starts: Array,
    b_members: Array,
    hidden_starts: Array,
    hidden_members: Array,
    width: int,
    a_plane: Array,
    b_plane: Array,
    hidden_plane: Array,
    spare: Array,
    other_spare: Array,
    areas: Array,
) -> None:
    margin = width + 1
    for group in range(len(areas)):
        around = _window(boxes, a_starts, a_members, group, (1 << 30, 1 << 30, 0, 0))
        left, first_row, right, end_row = _window(boxes, b_starts, b_members, group, around)
        words = max(((right - left) >> 6) + 1, 1)
        rows = len(spare) // words - 2 * margin
        for top in range(first_row, end_row, rows):
            band = (left, top - margin, right, min(top + rows, end_row) + margin)
            size = (band[3] - band[1]) * words
            for turn in range(3):
                if turn == 0:
                    plane, members = a_plane, a_members[a_starts[group] : a_starts[group + 1]]
                elif turn == 1:
                    plane, members = b_plane, b_members[b_starts[group] : b_starts[group + 1]]
                else:
                    plane = hidden_plane
                    members = hidden_members[hidden_starts[group] : hidden_starts[group + 1]]
                _wipe(plane, size)
                if _draw(starts, spans, boxes, members, band, words, plane, plane)[0] and turn < 2:
                    _keep_boundary(plane, size, words, width, spare, other_spare)
            in_a = in_b = in_both = 0
            for word in range(np.uint64(margin * words), np.uint64(size - margin * words)):
                a, b = a_plane[word] & ~hidden_plane[word], b_plane[word] & ~hidden_plane[word]
                in_a, in_b = in_a + _count_bits(a), in_b + _count_bits(b)
                in_both += _count_bits(a & b)
            areas[group, 0] += in_a
            areas[group, 1] += in_b
            areas[group, 2] += in_both
