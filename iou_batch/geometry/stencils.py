"""What a metric may ask of some objects' stencils, whichever stencil made them."""

from collections.abc import Iterator
from typing import Protocol

from iou_batch.geometry.outlines import Outlines
from iou_batch.job.settings import Stencil
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import Groups


class Stencils(Protocol):
    areas: Array
    areas_on_tile: Array  # differs from `areas` only where a protocol leaves objects uncut
    boxes: Array  # inside out for an object that covers nothing
    repaired: Array  # the objects that had to be made valid

    def overlap(self, first: Array, second: Array) -> Array:
        """The area that each pair shares."""

    def cover(self, first: Groups, second: Groups, hidden: Groups, boundary: int = 0) -> Array:
        """For each group, the areas of two unions and of their intersection, outside a third.

        With `boundary`, each of the two is first reduced to a band of that width.
        """


def cut_stencils(
    outlines: Outlines,
    sizes: Array,
    tile_starts: Array,
    stencil: Stencil,
    uncut: bool = False,
    sound: Array | bool = False,
    boundaries: bool = True,
) -> Iterator[tuple[slice, Stencils]]:
    """Stencils for a few whole tiles at a time. `sizes` has each object's (width, height).

    With `uncut`, an exact object keeps what lies off its tile. `sound` flags those that need no
    repair. Only if `boundaries` may be asked for must the stencils be able to give them.
    """
    if stencil == "exact":
        from iou_batch.geometry.exact import ExactStencils

        yield slice(0, len(sizes)), ExactStencils(outlines, sizes, uncut, sound)
    else:
        from iou_batch.geometry.pixels import pixel_stencils
        from iou_batch.geometry.stamped import stamped_stencils

        may_stamp = stencil == "center" and not boundaries
        stamped = stamped_stencils(outlines, sizes, tile_starts) if may_stamp else None
        yield from stamped or pixel_stencils(outlines, sizes, tile_starts, stencil)
