"""Greedy matching at many thresholds at once, a bit for each."""

import numpy as np

from iou_batch.kernels.compiler import Array, kernel


def take_in_order(truths: Array, predictions: Array, passes: Array, shareable: Array) -> Array:
    """The thresholds at which each pair is matched, when pairs go in this order.

    `passes` has the thresholds that each pair reaches. A shareable object is never used up.
    """
    won = np.empty_like(passes)
    _take(truths, predictions, passes, shareable, np.zeros(len(shareable), passes.dtype), won)
    return won


@kernel
def _take(
    truths: Array, predictions: Array, passes: Array, shareable: Array, taken: Array, won: Array
) -> None:
    for pair in range(len(won)):
        truth, prediction = truths[pair], predictions[pair]
        won[pair] = passes[pair] & ~taken[truth] & ~taken[prediction]
        taken[prediction] |= won[pair]
        if not shareable[truth]:
            taken[truth] |= won[pair]
