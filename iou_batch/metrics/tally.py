"""Sums under integer keys: the one form that every batch's partial result takes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from iou_batch.kernels.compiler import Array
from iou_batch.metrics.records import Records


@dataclass
class Tally(Records):
    keys: Array  # distinct and rising
    sums: Array  # (keys, columns)

    def at(self, keys: Array) -> Array:
        """The sums under these keys; zeros under those that it lacks."""
        place = np.searchsorted(self.keys, keys)
        place[np.append(self.keys, -1)[place] != keys] = len(self)
        found: Array = np.pad(self.sums, ((0, 1), (0, 0)))[place]
        return found


def distinct(keys: Array) -> tuple[Array, Array]:
    """The distinct keys (none negative), and each key's place among them."""
    if keys.max(initial=0) > 4 * len(keys) + 1024:
        values, places = np.unique(keys, return_inverse=True)
        return values, places
    present = np.bincount(keys) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]


def tally(keys: Array, columns: Iterable[Array | None] = (None,)) -> Tally:
    """Sum each column by key, in row order. A column of None counts the rows."""
    values, places = distinct(keys)
    sums = [np.bincount(places, column, len(values)) for column in columns]
    return Tally(values, np.stack(sums, axis=1).astype(np.float64, copy=False))


def merge(tallies: Sequence[Tally]) -> Tally:
    joined = Tally.concatenate(tallies)
    return tally(joined.keys, joined.sums.T)
