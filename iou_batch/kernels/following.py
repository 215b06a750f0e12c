"""Finding names that come in a list's own order, by walking down the list instead of hashing it."""

import numpy as np

from iou_batch.kernels.compiler import Array, helper, kernel

LAPS = 3  # each side's pieces may start from the top again


def follow(names: tuple[Array, Array], listed: tuple[Array, Array]) -> Array | None:
    """Each name's place, or None if they are not all there in order. Both are (bytes, offsets)."""
    places = np.empty(len(names[1]) - 1, np.int64)
    return places if _follow(*names, *listed, places) else None


@helper
def _equal(a: Array, b: Array) -> bool:
    if len(a) != len(b):
        return False
    byte = len(a) - 1  # neighbours in a list mostly differ at the end
    while byte >= 0 and a[byte] == b[byte]:
        byte -= 1
    return byte < 0


@kernel
def _follow(names: Array, starts: Array, listed: Array, list_starts: Array, places: Array) -> bool:
    place = laps = 0
    for index in range(len(places)):
        name = names[starts[index] : starts[index + 1]]
        while not _equal(name, listed[list_starts[place] : list_starts[place + 1]]):
            place += 1
            if place == len(list_starts) - 1:
                place, laps = 0, laps + 1
                if laps == LAPS:
                    return False
        places[index] = place
    return True
