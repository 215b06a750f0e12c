"""The outlines of objects that are made of pixels.

Each span has two upright edges: its start goes up, and its end goes down. Along any line between
two rows, the edges that reach it are joined in pairs from left to right. That makes rings.
"""

import numpy as np

from iou_batch.geometry.outlines import Outlines
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.components import components
from iou_batch.kernels.polygons import Polygons, from_starts
from iou_batch.kernels.ragged import run_starts
from iou_batch.kernels.spans import END, ROW, START, Spans


def traced(outlines: Outlines) -> Polygons:
    """With a valid polygon around the pixels of each object that has any."""
    drawn = np.flatnonzero(np.diff(outlines.pixels.starts))
    if not len(drawn):
        return outlines.polygons
    return outlines.polygons.replace(drawn, _rings(outlines.pixels.take(drawn)))


def _rings(pixels: Spans) -> Polygons:
    count, spans = len(pixels.starts) - 1, pixels.spans.astype(np.int64)
    height, width = spans[:, ROW].max() + 2, spans[:, END].max() + 1
    line = (np.repeat(np.arange(count), np.diff(pixels.starts)) * height + spans[:, ROW]) * width
    places, times = np.unique(line[:, None] + spans[:, [START, END]], return_counts=True)
    tops = places[times % 2 == 1]  # where two spans meet there is no edge
    is_start = np.arange(len(tops)) % 2 == 0
    heads, tails = tops + width * ~is_start, tops + width * is_start

    following = _following(heads, tails, is_start)
    first, steps = _way_to_first(following)
    # A part is all the rings that spans tie together. Its first edge is on its shell.
    edges = np.arange(len(tops))
    part = components(len(tops), np.append(edges, edges[::2]), np.append(following, edges[1::2]))

    turning = np.flatnonzero(heads != tails[following])
    turning = turning[np.lexsort((-steps[turning], first[turning], part[turning]))]
    corners = np.stack([heads[turning], tails[following[turning]]], axis=1).ravel()
    xy = np.stack([corners % width, corners // width % height], axis=1).astype(np.float64)
    ring_starts = run_starts(first[turning])
    part_of_rings = part[turning[ring_starts[:-1]]]
    part_starts = run_starts(part_of_rings)
    owners = tops[part_of_rings[part_starts[:-1]]] // (height * width)
    starts = np.searchsorted(owners, np.arange(count + 1))
    return from_starts(xy, 2 * ring_starts, part_starts, starts)


def _following(heads: Array, tails: Array, is_start: Array) -> Array:
    """The edge after each, in rings that never touch themselves."""
    count, places = len(heads), np.append(heads, tails)

    def joined(order: Array) -> Array:
        following = np.empty(count, np.int64)
        following[order[order < count]] = order[order >= count] - count
        return following

    # Where pixels touch at a corner, the end of a span is joined first, which keeps them apart.
    order = np.argsort(2 * places + np.tile(is_start, 2))
    ring = components(count, np.arange(count), joined(order))
    # If one ring then passes that corner twice, joining them the other way makes it two.
    left, right = order[1:-1:2], order[2::2]
    twice = (places[left] == places[right]) & (ring[left % count] == ring[right % count])
    left[twice], right[twice] = right[twice], left[twice]
    return joined(order)


def _way_to_first(following: Array) -> tuple[Array, Array]:
    """For each edge, the first edge of its ring and the steps to it, by jumps that double."""
    first, steps = np.arange(len(following)), np.zeros(len(following), np.int64)
    jump, length = following, 1
    while (is_earlier := (ahead := first[jump]) < first).any():
        first = np.minimum(first, ahead)
        steps = np.where(is_earlier, steps[jump] + length, steps)
        jump, length = jump[jump], 2 * length
    return first, steps
