"""Outlines of pixels, against GDAL's."""

import numpy as np
import pytest
import shapely
from rasterio.features import shapes

from iou_batch.geometry.outlines import outlines_of_pixels
from iou_batch.geometry.repair import to_shapely
from iou_batch.geometry.tracing import traced
from iou_batch.kernels.ragged import starts_of
from iou_batch.kernels.spans import END, ROW, START, Spans


@pytest.mark.parametrize("density", [0.1, 0.5, 0.7, 0.95])
def test_noise_with_holes_islands_and_corners_that_touch(density):
    masks = np.random.default_rng(0).random((60, 12, 15)) < density
    masks[7] = False
    owner, row, column = np.nonzero(masks)  # a span a pixel, so that they meet end to end
    spans = np.empty((len(row), 3), np.int32)
    spans[:, ROW], spans[:, START], spans[:, END] = row, column, column + 1
    pixels = Spans(starts_of(np.bincount(owner, minlength=len(masks))), spans)
    for found, mask in zip(to_shapely(traced(outlines_of_pixels(pixels))), masks, strict=True):
        parts = [shapely.geometry.shape(each) for each, _ in shapes(mask.view(np.uint8), mask)]
        assert found.is_valid
        assert found.area == mask.sum()
        assert found.symmetric_difference(shapely.union_all(parts)).is_empty
