"""The stencils that are made of pixels: `center`, `opencv` and `coco`."""

from collections.abc import Iterator

import numpy as np

from iou_batch.errors import TileTooLarge
from iou_batch.geometry.outlines import Outlines
from iou_batch.job.settings import Stencil
from iou_batch.kernels import bitset, center, spans
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.polygons import Polygons
from iou_batch.kernels.ragged import Groups, slices_within, starts_of
from iou_batch.kernels.spans import Spans

SPANS_AT_ONCE = 1_000_000  # few enough to stay in the processor's cache from drawing to counting
MAX_SPANS = 200_000_000
FAR = 2**30  # a vertex twice as far from its tile overflows OpenCV's integers


class PixelStencils:
    def __init__(self, drawn: Spans) -> None:
        self.spans = drawn
        self.areas, self.boxes, self._plain = spans.measure(drawn)
        self.areas_on_tile = self.areas
        self.repaired: Array = np.empty(0, np.int64)

    def overlap(self, first: Array, second: Array) -> Array:
        return spans.overlap(self.spans, self._plain, first, second)

    def cover(self, first: Groups, second: Groups, hidden: Groups, boundary: int = 0) -> Array:
        return bitset.cover(self.spans, self.boxes, (first, second, hidden), boundary)


def pixel_stencils(
    outlines: Outlines, sizes: Array, tile_starts: Array, stencil: Stencil
) -> Iterator[tuple[slice, PixelStencils]]:
    polygons = outlines.polygons
    owners, parts = polygons.parts()
    canvases = sizes.take(owners, axis=0)
    crossings, largest = center.count_crossings(polygons, parts, canvases)
    if largest >= 2 * FAR:
        near = outlines._replace(polygons=_brought_near(polygons))
        yield from pixel_stencils(near, sizes, tile_starts, stencil)
        return
    part_starts = np.searchsorted(owners, tile_starts)
    tile_spans = np.diff(starts_of(crossings)[part_starts]) // 2
    _check_size(tile_spans)
    for tiles in slices_within(tile_spans, SPANS_AT_ONCE):
        first, end = tile_starts[tiles.start], tile_starts[tiles.stop]
        some = slice(part_starts[tiles.start], part_starts[tiles.stop])
        filled = _fill(stencil, polygons, parts[some], canvases[some], crossings[some])
        drawn = spans.unite(filled, owners[some] - first, end - first)
        if outlines.pixels.starts[end] > outlines.pixels.starts[first]:
            objects = np.arange(end - first)
            given = outlines.pixels.take(first + objects)
            either = objects + len(objects) * (np.diff(given.starts) > 0)
            drawn = spans.concatenate([drawn, given]).take(either)
        yield slice(first, end), PixelStencils(drawn)


def draw(outlines: Outlines, sizes: Array, stencil: Stencil = "center") -> Spans:
    """Each object's spans on its own (width, height) canvas."""
    pieces = pixel_stencils(outlines, sizes, np.arange(len(sizes) + 1), stencil)
    return spans.concatenate([stencils.spans for _, stencils in pieces])


def _fill(
    stencil: Stencil, polygons: Polygons, parts: Array, canvases: Array, crossings: Array
) -> Spans:
    if stencil == "opencv":
        from iou_batch.geometry import opencv

        return opencv.fill(polygons, parts, canvases)
    if stencil == "coco":
        from iou_batch.kernels import coco

        toggles = coco.count_toggles(polygons, parts, canvases)
        _check_size(toggles.sum(keepdims=True) // 2)
        return coco.fill(polygons, parts, canvases, toggles)
    return center.fill(polygons, parts, canvases, crossings)


def _check_size(span_counts: Array) -> None:
    if span_counts.max(initial=0) > MAX_SPANS:
        raise TileTooLarge(
            f"The polygons of one tile make over {MAX_SPANS:,} spans of pixels, which is the "
            "limit. Use smaller tiles."
        )


def _brought_near(polygons: Polygons) -> Polygons:
    from iou_batch.kernels.clip import clip

    boxes = polygons.boxes()
    far = np.flatnonzero(np.maximum(-boxes[:, :2], boxes[:, 2:]).max(axis=1) >= 2 * FAR)
    return clip(polygons, far, np.tile([-FAR, -FAR, FAR, FAR], (len(far), 1)))
