"""Stencils on a canvas, as strokes: spans numbered along the picture's rows, laid end to end.

Sets of strokes are combined by sorting their ends, so 200 classes cost no more than one.
"""

from dataclasses import dataclass

import numpy as np

from iou_batch.geometry.outlines import Outlines, outlines_of
from iou_batch.geometry.pixels import draw
from iou_batch.geometry.repair import repair
from iou_batch.job.settings import Stencil
from iou_batch.kernels import spans
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import expand
from iou_batch.kernels.spans import END, ROW, START, Spans
from iou_batch.metrics.records import Records
from iou_batch.pages.canvas import Canvas

SHEET = 1 << 32  # more positions than a picture has pixels, so that owners never meet


@dataclass
class Strokes(Records):
    owner: Array
    start: Array
    end: Array

    def of(self, chosen: Array) -> "Strokes":
        """Those of the chosen owners (a mask)."""
        return self.take(chosen[self.owner])

    def owned_by(self, owners: Array) -> "Strokes":
        return Strokes(owners[self.owner], self.start, self.end)

    def moved(self, start: int, end: int) -> "Strokes":
        longer = Strokes(self.owner, self.start + start, self.end + end)
        return longer.take(longer.start < longer.end)

    def filled(self, canvas: Canvas) -> Array:
        """Which of the picture's pixels any stroke covers."""
        pieces, (inside,) = overlay(Strokes(np.zeros_like(self.owner), self.start, self.end))
        ends = np.concatenate([[0], pieces.start, pieces.end[-1:], [canvas.width * canvas.height]])
        covered = np.pad(inside, 1)[: len(ends) - 1]
        return np.repeat(covered, np.diff(ends)).reshape(canvas.height, canvas.width)


def overlay(*sets: Strokes) -> tuple[Strokes, Array]:
    """Each owner's strokes cut at every end, and which of the sets cover each piece."""
    ends = [each.owner * SHEET + SHEET // 2 + np.stack([each.start, each.end]) for each in sets]
    cuts, cut = np.unique(np.concatenate(ends, axis=1), return_inverse=True)
    inside = np.zeros((len(sets), len(cuts)), np.bool_)
    boundaries = np.cumsum([len(each) for each in sets])[:-1]
    for row, (first, last) in zip(
        inside, np.split(cut.reshape(2, -1), boundaries, axis=1), strict=True
    ):
        opened, closed = (np.bincount(each, minlength=len(cuts)) for each in (first, last))
        row[:] = np.cumsum(opened - closed) > 0
    owner, position = np.divmod(cuts, SHEET)
    position -= SHEET // 2
    return Strokes(owner[:-1], position[:-1], position[1:]), inside[:, :-1]


def edges(strokes: Strokes, canvas: Canvas, thickness: int) -> Strokes:
    """The band just inside each owner's outline."""
    rows = thickness * canvas.width
    above, below = strokes.moved(-rows, -rows), strokes.moved(rows, rows)
    pieces, inside = overlay(strokes, above, below, strokes.moved(thickness, -thickness))
    return pieces.take(inside[0] & ~inside.all(axis=0))


def stencilled(
    outlines: Outlines, sizes: Array, stencil: Stencil, canvas: Canvas
) -> tuple[Strokes, Array]:
    """The pixels that the run scored, and each object's box in the tile.

    The exact stencil has no pixels, so its polygons are drawn at the picture's own resolution.
    """
    if stencil != "exact":
        drawn = draw(outlines, sizes, stencil)
        return _resampled(drawn, canvas), spans.measure(drawn)[1]
    polygons = outlines._replace(polygons=repair(outlines.polygons)[0]).as_polygons()
    scaled = polygons._replace(xy=(polygons.xy - canvas.window[:2]) * canvas.scale)
    drawn = draw(outlines_of(scaled), np.tile([canvas.width, canvas.height], (len(sizes), 1)))
    itself = canvas._replace(window=(0, 0, canvas.width, canvas.height), scale=1)
    return _resampled(drawn, itself), polygons.boxes()


def with_dots(strokes: Strokes, boxes: Array, canvas: Canvas) -> Strokes:
    """With a dot for each object that falls between the pixels of a reduced picture."""
    lost = np.flatnonzero(
        (np.bincount(strokes.owner, minlength=len(boxes)) == 0) & (boxes[:, 0] < boxes[:, 2])
    )
    middles = (boxes[lost, :2] + boxes[lost, 2:]) / 2
    seen = ((middles >= canvas.window[:2]) & (middles < canvas.window[2:])).all(axis=1)
    x, y = ((middles[seen] - canvas.window[:2]) * canvas.scale).astype(np.int64).T
    start, end = np.clip([x - 1, x + 2], 0, canvas.width)
    rows = (np.clip(y + step, 0, canvas.height - 1) * canvas.width for step in (-1, 0, 1))
    return Strokes.concatenate([strokes, *(Strokes(lost[seen], r + start, r + end) for r in rows)])


def _resampled(drawn: Spans, canvas: Canvas) -> Strokes:
    rows = drawn.spans[:, ROW]
    span, row = expand(canvas.positions(rows, 1), canvas.positions(rows + 1, 1))
    start, end = (
        row * canvas.width + canvas.positions(drawn.spans[span, n], 0) for n in (START, END)
    )
    return Strokes(np.searchsorted(drawn.starts, span, "right") - 1, start, end).take(start < end)
