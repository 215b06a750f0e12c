"""Images of each kind become sensible colour, and a bad one costs only itself."""

import os
import time

import numpy as np
import pytest
import rasterio

from iou_batch.pages.palette import AGREED
from tests.pages.scenes import area_of, picture_of, two_boxes, write_image

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
SLOPE = np.tile(np.arange(64), (64, 1))


def image_of(folder, bands, **options):
    path = write_image(folder / "a.tif", bands, **options)
    return picture_of(two_boxes(folder, image=path)).image


def test_8_bit_colour_is_left_alone(tmp_path):
    bands = np.stack([SLOPE, SLOPE.T, SLOPE * 0]).astype(np.uint8)
    assert np.array_equal(image_of(tmp_path, bands), bands.transpose(1, 2, 0))


@pytest.mark.parametrize(("dtype", "nodata"), [("uint16", 65535), ("int16", -9999), ("f4", np.nan)])
def test_a_stretch_ignores_nodata_and_glints(tmp_path, dtype, nodata):
    band = (300 + SLOPE).astype(dtype)
    band[:20], band[40, 40] = nodata, 30_000
    image = image_of(tmp_path, band[None], nodata=nodata)
    assert not image[:20].any()
    assert image[30, 0, 0] == 0
    assert 120 < image[30, 32, 0] < 180
    assert image[30, 63, 0] == 255


def test_a_flat_image_is_grey(tmp_path):
    assert np.unique(image_of(tmp_path, np.full((1, 64, 64), 900, np.uint16))).tolist() == [152]


@pytest.mark.parametrize(("count", "red"), [(3, 1), (4, 1), (8, 5), (13, 4)])
def test_the_usual_band_is_red(tmp_path, count, red):
    bands = np.stack([1 + SLOPE.T] * count).astype(np.uint16)
    bands[red - 1] = 1 + SLOPE
    assert image_of(tmp_path, bands)[0, -1].tolist() == [255, 0, 0]


def test_named_bands_are_believed(tmp_path):
    bands = 1 + np.stack([SLOPE.T, SLOPE.T, SLOPE, SLOPE.T]).astype(np.uint16)
    path = write_image(tmp_path / "a.tif", bands)
    with rasterio.open(path, "r+") as image:
        image.descriptions = ("Blue", "Green", "Red", "NIR")
    assert picture_of(two_boxes(tmp_path, image=path)).image[0, -1].tolist() == [255, 0, 0]


def test_a_palette_gives_its_colours(tmp_path):
    path = write_image(tmp_path / "a.tif", np.ones((1, 64, 64), np.uint8), photometric="palette")
    with rasterio.open(path, "r+") as image:
        image.write_colormap(1, {0: (0, 0, 0), 1: (10, 200, 30)})
    assert picture_of(two_boxes(tmp_path, image=path)).image[0, 0].tolist() == [10, 200, 30]


def test_a_large_image_is_read_from_its_overviews(tmp_path, monkeypatch):
    monkeypatch.setattr("iou_batch.pages.imagery.MOST_PIXELS_TO_DECODE", 2048**2)
    bands = np.full((1, 4096, 4096), 200, np.uint8)
    path = write_image(tmp_path / "a.tif", bands, tiled=True)
    result = two_boxes(tmp_path, 4096, path)
    assert "gdaladdo" in picture_of(result).notes[-1]
    with rasterio.open(path, "r+") as image:
        image.build_overviews([2])
    with rasterio.open(path, "r+") as image:
        image.write(bands * 0)  # so that only the overview still holds 200
    image = picture_of(result).image
    assert (image.shape, image.min()) == ((2048, 2048, 3), 200)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (os.remove, "does not exist"),
        (lambda path: path.write_text("no image"), "not a GeoTIFF"),
        (lambda path: os.truncate(path, 1000), "damaged"),
        (lambda path: write_image(path, np.ones((1, 9, 9), np.uint8)), "is 9 x 9 pixels"),
    ],
)
def test_a_bad_image_leaves_the_markings_and_a_note(tmp_path, spoil, reason):
    path = write_image(tmp_path / "a.tif", np.ones((3, 64, 64), np.uint8))
    result = two_boxes(tmp_path, image=path)
    spoil(path)
    picture = picture_of(result)
    assert picture.image is None
    assert reason in picture.notes[-1]
    assert area_of(picture, AGREED) == 60


def test_an_image_that_is_newer_than_the_run_says_so(tmp_path):
    path = write_image(tmp_path / "a.tif", np.ones((3, 64, 64), np.uint8))
    result = two_boxes(tmp_path, image=path)
    assert picture_of(result).notes == []
    os.utime(path, (time.time() + 60,) * 2)
    assert picture_of(result).notes == ["The image is newer than the run."]
