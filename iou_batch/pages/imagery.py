"""A tile's image as 8-bit colour, no larger than its picture."""

from typing import Any

import numpy as np
from rasterio.enums import Resampling

from iou_batch.errors import InputError
from iou_batch.inputs.input_file import InputFile
from iou_batch.inputs.rasters.dataset import strictly
from iou_batch.inputs.rasters.images import open_raster
from iou_batch.kernels.compiler import Array
from iou_batch.pages.canvas import Canvas

MOST_PIXELS_TO_DECODE = 2**27
BLOCK_BYTES = 2**18
STRETCH_PERCENTILES = (1, 99)
GAMMA = 0.75  # raw sensor counts are linear in light, and look dark on a screen
# Red, green and blue where a file does not say: WorldView's 8 bands, and Sentinel-2's 12 or 13.
USUAL_BANDS = {1: [1], 2: [1], 8: [5, 3, 2], 12: [4, 3, 2], 13: [4, 3, 2]}


def read_imagery(file: InputFile, size: tuple[int, int], canvas: Canvas) -> Array:
    """(rows, columns, RGB) of the canvas's window. GDAL takes a reduced one from the overviews."""
    left, top, right, bottom = map(int, canvas.window)
    shape = min(canvas.height, bottom - top), min(canvas.width, right - left)
    with open_raster(file, BLOCK_BYTES) as image, strictly():
        if (image.width, image.height) != size:
            raise InputError(
                f"The image is {image.width} x {image.height} pixels, but the tile is "
                f"{size[0]} x {size[1]}."
            )
        reduction = max([1, *(n for n in image.overviews(1) if n * canvas.scale <= 1)])
        if (right - left) * (bottom - top) > MOST_PIXELS_TO_DECODE * reduction**2:
            raise InputError("The image is too large to read whole. Add overviews with gdaladdo.")
        has_palette = image.colorinterp[0].name == "palette"
        bands = [1] if has_palette else _colour_bands(image)
        values = image.read(
            bands,
            window=((top, bottom), (left, right)),
            out_shape=(len(bands), *shape),
            resampling=Resampling.nearest if has_palette else Resampling.average,
            masked=True,
        )
        if has_palette:
            palette = np.array([colour[:3] for colour in image.colormap(1).values()], np.uint8)
            return np.asarray(palette.take(values.data[0], axis=0, mode="clip"))
        ready = values.dtype == np.uint8 and image.count <= 4
        colours = values.data if ready else stretched(values.data, values.mask)
    return np.ascontiguousarray(np.broadcast_to(colours, (3, *shape)).transpose(1, 2, 0))


def stretched(bands: Array, missing: Array) -> Array:
    """Each band spread over 0 to 255. Missing pixels and all-zero borders have no say in how."""
    values = (np.abs(bands) if bands.dtype.kind == "c" else bands).astype(np.float32)
    known = (np.isfinite(values) & ~missing).all(axis=0) & values.any(axis=0)
    if not known.any():
        return np.zeros(values.shape, np.uint8)
    low, high = np.percentile(values[:, known], STRETCH_PERCENTILES, axis=1)[:, :, None, None]
    shares = np.where(high > low, (values - low) / np.where(high > low, high - low, 1), 0.5)
    return np.asarray(np.rint(255 * np.where(known, shares, 0).clip(0, 1) ** GAMMA), np.uint8)


def _colour_bands(image: Any) -> list[int]:
    for names in (image.descriptions, [kind.name for kind in image.colorinterp]):
        positions = {str(name).lower(): position for position, name in enumerate(names, 1)}
        if positions.keys() >= {"red", "green", "blue"}:
            return [positions["red"], positions["green"], positions["blue"]]
    return USUAL_BANDS.get(image.count, [1, 2, 3])
