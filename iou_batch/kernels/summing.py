"""Sums by key. numpy's bincount would first cast each column and scan the keys, holding the GIL."""

import numpy as np
from numba import types

from iou_batch.kernels.compiler import Array, kernel_for


def sum_by_index(indices: Array, column: Array, count: int) -> Array:
    """In row order. Every index is below `count`."""
    sums = np.zeros(count)
    if column.dtype == np.bool_:
        _add_flags(indices, column, sums)
    else:
        _add_numbers(indices, column.astype(np.float64, copy=False), sums)
    return sums


def _add(indices: Array, column: Array, sums: Array) -> None:
    for row in range(len(indices)):
        sums[np.uint64(indices[row])] += column[row]


def _reading(kind: object) -> object:
    return types.Array(kind, 1, "A", readonly=True)


_add_flags, _add_numbers = (
    kernel_for(_reading(types.int64), _reading(kind), types.float64[::1])(_add)
    for kind in (types.boolean, types.float64)
)
