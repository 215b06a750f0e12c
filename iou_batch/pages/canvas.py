"""Where a tile's coordinates fall in its picture."""

from typing import NamedTuple

import numpy as np

from iou_batch.kernels.compiler import Array

Window = tuple[float, float, float, float]  # xmin, ymin, xmax, ymax, in the tile's pixels

USUAL_SIDE = 1100
SMALLEST_TO_CROP = 1024
MARGIN = 0.06


class Canvas(NamedTuple):
    """A picture's pixel shows the point of the tile that is at its centre."""

    window: Window
    scale: float  # picture pixels a tile pixel
    width: int
    height: int

    def positions(self, coordinates: Array, axis: int) -> Array:
        """The first column (axis 0) or row (axis 1) whose centre is at or past each coordinate."""
        positions = np.ceil((coordinates - self.window[axis]) * self.scale - 0.5)
        clipped: Array = np.clip(positions, 0, (self.width, self.height)[axis]).astype(np.int64)
        return clipped


def canvas_for(window: Window, longest: int, *, whole_pixels: bool) -> Canvas:
    """With `whole_pixels`, a window that fits has each of its pixels drawn at one same size."""
    side = max(window[2] - window[0], window[3] - window[1])
    scale = min(max(USUAL_SIDE, side), longest) / side
    if whole_pixels and side <= longest:
        scale = max(round(USUAL_SIDE / side), 1)
    return canvas_at(window, scale)


def canvas_at(window: Window, scale: float) -> Canvas:
    width, height = window[2] - window[0], window[3] - window[1]
    return Canvas(window, scale, max(round(width * scale), 1), max(round(height * scale), 1))


def on_tile(window: Window | None, size: tuple[float, float]) -> Window | None:
    """The whole pixels of a tile that a window touches; None if there are none."""
    low, high = np.array(window or (0, 0, 0, 0), np.float64).reshape(2, 2)
    if all(size):
        low, high = np.maximum(np.floor(low), 0), np.minimum(np.ceil(high), size)
    if not ((low < high).all() and np.isfinite([low, high]).all()):
        return None
    return float(low[0]), float(low[1]), float(high[0]), float(high[1])


def window_around(boxes: Array, size: tuple[int, int]) -> Window:
    """The whole tile, unless it has no size or its objects would be lost in a corner of it."""
    boxes = boxes[boxes[:, 0] < boxes[:, 2]]
    whole = (0, 0, size[0] or 1, size[1] or 1)
    if not len(boxes):
        return whole
    low, high = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    half = (high - low).max() * (0.5 + MARGIN)
    low, high = (low + high) / 2 - half, (low + high) / 2 + half
    if all(size):
        low, high = np.maximum(np.floor(low), 0), np.minimum(np.ceil(high), size)
        if max(size) < SMALLEST_TO_CROP or 4 * half > max(size) or (high <= low).any():
            return whole
    return float(low[0]), float(low[1]), float(high[0]), float(high[1])
