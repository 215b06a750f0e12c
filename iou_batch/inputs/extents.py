"""Extents: the ranges of row ids that hold a tile's rows, so that a few tiles can be read alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import expand
from iou_batch.metrics.records import ROW_BITS, Records, row_id_of, split_row_id

ANY_TILE = -1
LAST_ROW = (1 << ROW_BITS) - 1


class Ranges(NamedTuple):
    """Row ids from `first` to `last`, both included. The ranges rise, and do not overlap."""

    first: Array
    last: Array

    def touch(self, first: Array, last: Array) -> Array:
        """Whether each of these other ranges shares a row id with them."""
        following = np.searchsorted(self.last, first)
        touching: Array = np.append(self.first, np.iinfo(np.int64).max)[following] <= last
        return touching

    def of_whole_files(self) -> "Ranges":
        return _merged(self.first & ~LAST_ROW, self.last | LAST_ROW)


@dataclass
class Extents(Records):
    tile: Array  # its index in the tile list; ANY_TILE for rows whose tiles are all mixed up
    first: Array  # row ids of one side. Other tiles' rows may lie between them
    last: Array

    def ranges(self, side: int, wanted: Array) -> Ranges:
        """Of one side's rows on some tiles. `wanted` has a flag for each tile."""
        own = split_row_id(self.first)[0] == side
        own &= (self.tile == ANY_TILE) | wanted[self.tile]
        return _merged(self.first[own], self.last[own])

    def files(self) -> Array:
        """Those that they lie in, each as its first row id less the bits of the row. They rise."""
        first, last = _merged(self.first >> ROW_BITS, self.last >> ROW_BITS)
        return expand(first, last + 1)[1]


def no_extents() -> Extents:
    return Extents(*np.empty((3, 0), np.int64))


def files_as_ranges(files: Iterable[tuple[int, range]]) -> Ranges:
    """From a side, and some of its files."""
    side, start, stop = np.array([(side, each.start, each.stop) for side, each in files]).T
    return _merged(row_id_of(side, start, 0), row_id_of(side, stop - 1, LAST_ROW))


def _merged(first: Array, last: Array) -> Ranges:
    order = np.argsort(first)
    first, reach = first[order], np.maximum.accumulate(last[order])
    gaps = np.flatnonzero(first[1:] > reach[:-1] + 1)
    return Ranges(np.append(first[:1], first[gaps + 1]), np.append(reach[gaps], reach[-1:]))
