"""Cutting tiles into a few large blocks of neighbours.

Neighbours fail together, so it is blocks that an interval takes as independent. A scene is never
cut. Where no scenes can be seen, the blocks are large enough to hold most of that dependence.
"""

import re
from itertools import takewhile
from operator import eq
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.kernels.compiler import Array
from iou_batch.kernels.touching import interleaved

# More would give narrower intervals, which fail on ten scenes that cannot be seen.
MOST_BLOCKS = 6
MOST_BLOCKS_OF_SCENES = 10
NEARLY_ALL = 0.9  # a scene with this share of the tiles is the whole area, and the rest are strays
TILES_PER_CELL = 5  # along a side; an empty row or column of cells parts two scenes
PLACES_PER_SIDE = 1 << 24
AFTER_THE_SCENE = r"(?s)[/_].*|-\d+$"


class Layout(NamedTuple):
    """Of each tile."""

    points: Array  # (tiles, axes): near points are neighbours
    spots: Array  # a number that only tiles in the very same place share
    scenes: Array


def blocks_of(ids: pa.Array, places: Array | None, occupied: Array) -> Array:
    """Each tile's block, from 0. `places` is (tiles, 2), in degrees. The blocks have about as many
    `occupied` tiles each: those with a truth or a prediction."""
    if not occupied.any():
        return np.zeros(len(ids), np.int64)
    has_places = places is not None and np.isfinite(places).all() and np.ptp(places, axis=0).any()
    layout = _by_place(places) if places is not None and has_places else _by_id(ids)
    sizes = np.bincount(layout.scenes, occupied)
    has_scenes = 1 < sizes.max() < NEARLY_ALL * sizes.sum()
    units = layout.scenes if has_scenes else layout.spots
    weights = np.bincount(units, occupied)
    points = np.zeros((len(weights), layout.points.shape[1]))
    points[units] = layout.points
    # Many small scenes may be no more than rows of a grid, or villages of one district.
    are_few = has_scenes and np.count_nonzero(sizes) <= MOST_BLOCKS_OF_SCENES
    count = MOST_BLOCKS_OF_SCENES if are_few else MOST_BLOCKS
    blocks = np.zeros(len(weights), np.int64)
    for index, members in enumerate(_bisected(np.flatnonzero(weights), points, weights, count)):
        blocks[members] = index
    return blocks[units]


def _bisected(members: Array, points: Array, weights: Array, count: int) -> list[Array]:
    """`count` parts of like weight, each cut being across the longer side."""
    if len(members) <= count:
        return list(members[:, None])
    if count == 1:
        return [members]
    own, first = points[members], count // 2
    members = members[np.argsort(own[:, np.ptp(own, axis=0).argmax()], kind="stable")]
    running = np.cumsum(weights[members])
    cut = np.abs(running - running[-1] * first / count).argmin() + 1
    cut = np.clip(cut, first, len(members) - (count - first))
    return [
        *_bisected(members[:cut], points, weights, first),
        *_bisected(members[cut:], points, weights, count - first),
    ]


def _by_place(places: Array) -> Layout:
    """A scene is tiles that empty ground parts from the rest."""
    lon, lat = np.radians(places.T)
    middle = np.arctan2(np.sin(lon).sum(), np.cos(lon).sum())
    east = (lon - middle + np.pi) % (2 * np.pi) * np.cos(lat.mean())
    points = np.stack([east - east.min(), lat - lat.min()], axis=1)
    points *= (PLACES_PER_SIDE - 1) / (points.max() or 1)
    along_a_curve = interleaved(*np.rint(points).astype(np.int64).T)
    _, firsts, spots = np.unique(along_a_curve, return_index=True, return_inverse=True)
    steps = np.hypot(*np.diff(points[firsts], axis=0).T)
    spacing = max(np.quantile(steps, 0.5, method="lower"), 1) if len(steps) else 1
    column, row = (points // (TILES_PER_CELL * spacing)).astype(np.int64).T
    cells, cell = np.unique(column * PLACES_PER_SIDE + row, return_inverse=True)
    return Layout(points, spots, _clusters(*np.divmod(cells, PLACES_PER_SIDE))[cell])


def _clusters(columns: Array, rows: Array) -> Array:
    """Cut the cells along empty columns and rows, and then each part along its own."""
    labels = np.zeros(len(columns), np.int64)
    for axis in (columns, rows) * 3:
        order = np.lexsort((axis, labels))
        parted = (np.diff(labels[order]) > 0) | (np.diff(axis[order]) > 1)
        labels[order] = np.cumulative_sum(parted, include_initial=True)
    return labels


def _by_id(ids: pa.Array) -> Layout:
    """A scene is the first word in which the ids differ: `paris/12`, `AOI_2_Vegas_img7`."""
    ranks = np.empty(len(ids), np.int64)
    ranks[pc.sort_indices(_natural_keys(ids)).to_numpy()] = np.arange(len(ids))
    lowest, highest = pc.min_max(ids).as_py().values()
    common = "".join(
        a for a, _ in takewhile(lambda pair: eq(*pair), zip(lowest, highest, strict=False))
    )
    rest = pc.utf8_slice_codeunits(ids, len(re.sub(r"[^/_]*\Z", "", common)))
    words = pc.replace_substring_regex(rest, AFTER_THE_SCENE, "", max_replacements=1)
    return Layout(ranks[:, None], ranks, words.dictionary_encode().indices.to_numpy())


def _natural_keys(ids: pa.Array) -> pa.Array:
    """Each number gets its length before it, so that `t2` sorts before `t10`."""
    _, offsets, content = ids.cast(pa.large_binary()).buffers()
    starts = np.frombuffer(offsets, np.int64)[ids.offset : ids.offset + len(ids) + 1]
    text = np.frombuffer(content, np.uint8)[starts[0] : starts[-1]]
    starts = starts - starts[0]
    is_digit = (text >= ord("0")) & (text <= ord("9"))
    goes_on = np.zeros(len(text) + 1, bool)  # a digit that follows one of the same id
    goes_on[1:-1] = is_digit[1:] & is_digit[:-1]
    goes_on[starts] = False
    first, last = (np.flatnonzero(is_digit & ~each) for each in (goes_on[:-1], goes_on[1:]))
    keys = np.insert(text, first, np.minimum(last - first, 31).astype(np.uint8))
    buffers = [None, pa.py_buffer(starts + np.searchsorted(first, starts)), pa.py_buffer(keys)]
    return pa.Array.from_buffers(pa.large_binary(), len(ids), buffers)
