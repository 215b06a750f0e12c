"""The `center` stencil of small polygons, as stamps. They give the very pixels that spans do."""

from collections.abc import Iterator

import numpy as np

from iou_batch.geometry.outlines import Outlines
from iou_batch.geometry.pixels import FAR
from iou_batch.kernels import stamps
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.polygons import Polygons
from iou_batch.kernels.ragged import Groups, slices_within, starts_of
from iou_batch.kernels.stamps import Reach

PATCHES_AT_ONCE = 1 << 18
MOST_PATCHES_ON_A_TILE = 1 << 21
MOST_PATCHES_ACROSS = 6  # on average; wider objects are quicker as spans
MOST_PATCHES_IN_A_PLANE = 1 << 18
MOST_CROSSINGS = 1 << 22


class StampedStencils:
    def __init__(self, polygons: Polygons, sizes: Array, reach: Reach, some: slice) -> None:
        self._stamps, self.areas, self.boxes = stamps.stamp(polygons, sizes, reach, some)
        self._plane, self.areas_on_tile = reach.plane, self.areas
        self.repaired: Array = np.empty(0, np.int64)

    def overlap(self, first: Array, second: Array) -> Array:
        return stamps.overlap(self._stamps, first, second)

    def cover(self, first: Groups, second: Groups, hidden: Groups, boundary: int = 0) -> Array:
        return stamps.cover(self._stamps, self._plane, (first, second, hidden))


def stamped_stencils(
    outlines: Outlines, sizes: Array, tile_starts: Array
) -> Iterator[tuple[slice, StampedStencils]] | None:
    """None where spans serve better: for masks, large objects, or vast tiles."""
    if len(outlines.pixels.spans):
        return None
    reach = stamps.reach_of(outlines.polygons, sizes)
    of_tiles, (across, down) = np.diff(starts_of(reach.patches)[tile_starts]), reach.plane
    if (
        of_tiles.sum() > MOST_PATCHES_ACROSS * reach.rows
        or of_tiles.max(initial=0) > MOST_PATCHES_ON_A_TILE
        or across * down > MOST_PATCHES_IN_A_PLANE
        or down > stamps.MOST_PATCHES_DOWN
        or reach.crossings > MOST_CROSSINGS
        or reach.largest >= FAR
    ):
        return None
    cuts = slices_within(of_tiles, PATCHES_AT_ONCE)
    pieces = (slice(tile_starts[tiles.start], tile_starts[tiles.stop]) for tiles in cuts)
    return ((some, StampedStencils(outlines.polygons, sizes, reach, some)) for some in pieces)
