"""Cutting a list into runs of about equal weight, so that an edit moves only the cuts near it.

Cuts at even weights would all move when anything before them changed, and no run could be reused.
Here each cut falls after the item with the least hash among those that would end a run of half the
budget to all of it. A small change seldom alters that choice, and if it does, the next ones agree
again.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np
from xxhash import xxh3_64_intdigest

from iou_batch.kernels.compiler import Array


def stable_budget(wanted: float, least: int, most: int) -> float:
    """The most, halved until it is no more than is wanted. So it seldom changes with the job."""
    halvings = math.ceil(math.log2(most / min(max(wanted, 1), most)))
    return min(max(most / (1 << halvings), least), most)


def stable_slices(
    weights: Array, budget: float, names_of: Callable[[slice], Iterable[str]]
) -> list[slice]:
    """An item that is over the budget is a run by itself."""
    before, slices, start = np.append(0, np.cumsum(weights)), [], 0
    while start < len(weights):
        stop = max(
            int(np.searchsorted(before, before[start] + int(budget), "right")) - 1, start + 1
        )
        if stop < len(weights):
            half = int(np.searchsorted(before, before[start] + int(budget / 2)))
            first = min(max(half, start + 1), stop)
            names = names_of(slice(first - 1, stop))
            hashes = [xxh3_64_intdigest(name.encode(errors="replace")) for name in names]
            stop = first + hashes.index(min(hashes))
        slices.append(slice(start, stop))
        start = stop
    return slices
