"""Cutting the tiles into batches of about equal work."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from iou_batch.engine.plan.routing import Located, route, shuffled_bytes
from iou_batch.inputs.stable_cuts import stable_budget, stable_slices
from iou_batch.kernels.compiler import Array

MOST_POLYGONS = 100_000
FEWEST_POLYGONS = 16_000
FEWEST_BATCHES = 6  # so that a small job still fills a laptop's cores


def cut_in_order(ids: pa.Array, weights: Array, order: Array) -> Array:
    """Each tile's batch. `weights` are the tiles' costs, in polygons."""
    budget = stable_budget(weights.sum() / FEWEST_BATCHES, FEWEST_POLYGONS, MOST_POLYGONS)
    cuts = stable_slices(weights[order], budget, lambda some: ids.take(order[some]).to_pylist())
    batch_of_tile = np.empty(len(weights), np.int64)
    batch_of_tile[order] = np.repeat(np.arange(len(cuts)), [cut.stop - cut.start for cut in cuts])
    return batch_of_tile


def cut_as_stored(ids: pa.Array, weights: Array, located: Sequence[Located]) -> Array:
    """Batches follow the tile list, unless the rows' own order spares most of a shuffle."""
    as_listed = cut_in_order(ids, weights, np.arange(len(weights)))
    if shuffled := shuffled_bytes(route(located, as_listed)):
        as_rows = cut_in_order(ids, weights, _order_of_rows(located, len(weights)))
        if shuffled_bytes(route(located, as_rows)) < shuffled / 2:
            return as_rows
    return as_listed


def _order_of_rows(located: Sequence[Located], count: int) -> Array:
    """The larger side's order. A tile that it lacks follows the one before it on the other side."""
    sides = [[each for each in located if each.side == side] for side in (0, 1)]
    sides.sort(key=lambda own: -sum(each.piece.size for each in own))
    larger, smaller = (
        np.concatenate([np.empty(0, np.int64), *(each.tiles[each.tiles >= 0] for each in own)])
        for own in sides
    )
    # Where each tile first comes on each side: written backwards, so that the first one stays.
    first, second = np.full(count, -1), np.full(count, -1)
    first[larger[::-1]] = np.arange(len(larger))[::-1]
    second[smaller[::-1]] = np.arange(len(smaller))[::-1]
    lacking = first[smaller] < 0
    first[smaller[lacking]] = np.maximum.accumulate(first[smaller])[lacking]
    return np.lexsort((second, first))
