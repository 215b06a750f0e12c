"""The outlines of objects that are made of pixels.

Each span has two upright edges: its start goes up, and its end goes down. Along any line between
two rows, the edges that reach it are joined in pairs from left to right. That makes rings.
"""

import numpy as np

from iou_batch.geometry.outlines import Outlines
from iou_batch.geometry.repair import repair
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.polygons import Polygons, from_starts
from iou_batch.kernels.ragged import run_starts
from iou_batch.kernels.spans import END, ROW, START, Spans


def traced(outlines: Outlines) -> Polygons:
    """With a valid polygon around the pixels of each object that has any."""
    drawn = np.flatnonzero(np.diff(outlines.pixels.starts))
    if not len(drawn):
        return outlines.polygons
    # A ring may touch itself at a corner, and a hole may follow another part's shell.
    return outlines.polygons.replace(drawn, repair(_rings(outlines.pixels.take(drawn)))[0])


def _rings(pixels: Spans) -> Polygons:
    count, spans = len(pixels.starts) - 1, pixels.spans.astype(np.int64)
    height, width = spans[:, ROW].max() + 2, spans[:, END].max() + 1
    line = (np.repeat(np.arange(count), np.diff(pixels.starts)) * height + spans[:, ROW]) * width
    places, times = np.unique(line[:, None] + spans[:, [START, END]], return_counts=True)
    tops = places[times % 2 == 1]  # where two spans meet there is no edge
    is_start = np.arange(len(tops)) % 2 == 0
    heads, tails = tops + width * ~is_start, tops + width * is_start

    # Where pixels touch at a corner, the end of a span is joined first, which keeps them apart.
    order = np.argsort(np.append(2 * heads + is_start, 2 * tails + is_start))
    following = np.empty(len(tops), np.int64)
    following[order[order < len(tops)]] = order[order >= len(tops)] - len(tops)

    first, steps = _way_to_first(following)
    turning = np.flatnonzero(heads != tails[following])
    turning = turning[np.lexsort((-steps[turning], first[turning]))]
    corners = np.stack([heads[turning], tails[following[turning]]], axis=1).ravel()
    xy = np.stack([corners % width, corners // width % height], axis=1).astype(np.float64)
    ring_starts = run_starts(first[turning])
    first = first[turning[ring_starts[:-1]]]
    shells = np.flatnonzero(is_start[first])
    owners = tops[first[shells]] // (height * width)
    part_starts = np.append(shells, len(first))
    return from_starts(
        xy, 2 * ring_starts, part_starts, np.searchsorted(owners, np.arange(count + 1))
    )


def _way_to_first(following: Array) -> tuple[Array, Array]:
    """For each edge, the first edge of its ring and the steps to it, by jumps that double."""
    first, steps = np.arange(len(following)), np.zeros(len(following), np.int64)
    jump, length = following, 1
    while (is_earlier := (ahead := first[jump]) < first).any():
        first = np.minimum(first, ahead)
        steps = np.where(is_earlier, steps[jump] + length, steps)
        jump, length = jump[jump], 2 * length
    return first, steps
