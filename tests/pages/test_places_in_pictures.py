"""A picture says where it is, and a window may be given on the map. PROJ is the oracle."""

import re
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import pytest
import rasterio
import shapely
from pyproj import Geod, Proj

import iou_batch
from iou_batch.pages.bearings import bearings_of, ticks_along
from iou_batch.pages.palette import AGREED, BACKDROP, INKS, MISSED
from iou_batch.pages.pictures import Framing, draw_tiles
from iou_batch.pages.plane import Plane
from tests.command import iou_batch as command
from tests.pages.scenes import (
    UTM,
    in_crs,
    layers,
    page_of,
    picture_of,
    scored,
    two_boxes,
    words_of,
    write_image,
)
from tests.support import box, rows

DEGREES = "OGC:CRS84"


def agreement_in(path):
    """The pixels of the file that are filled or outlined as agreement, above its legend."""
    pixels, ink = cv2.imread(str(path))[..., ::-1].astype(int), INKS[AGREED]
    fill = np.multiply(ink.rgb, ink.opacity) + np.multiply(BACKDROP, 1 - ink.opacity)
    filled, outlined = (np.abs(pixels - each).max(axis=2) <= 2 for each in (fill, ink.rgb))
    last = np.flatnonzero(filled.any(axis=1))[-1] + 3
    return (filled | outlined)[:last]


def extent_of(mask):
    return [np.ptp(each) + 1 for each in np.nonzero(mask)[::-1]]


@pytest.mark.parametrize(
    ("crs", "x", "y", "step"),
    [
        (UTM, 700_000, 7_000_000, 0.5),
        ("EPSG:3857", 1e6, 8.4e6, 2),
        ("EPSG:2263", 1e6, 2e5, 1),  # in feet
        ("EPSG:3031", 9e5, -4e5, 10),
        ("EPSG:4326", 20, 60, 1e-5),
    ],
)
def test_the_scale_bar_and_north_are_true_on_the_ground(crs, x, y, step):
    bearings = bearings_of(Plane(crs, np.array([step, 0, x, 0, -step, y]), (1000, 800), crs))
    x, y, proj = x + 500 * step, y - 400 * step, Proj(crs)
    half = bearings.ruler * 500 * step
    ends = (proj(x + each, y, inverse=True) for each in (-half, half))
    metres = Geod(ellps="WGS84").inv(*next(ends), *next(ends))[2]
    number, unit, *across = bearings.length.split()
    assert float(number) * {"m": 1, "km": 1000}[unit] == pytest.approx(metres, rel=0.002)
    assert bool(across) == (crs == "EPSG:4326")
    lon, lat = proj(x, y, inverse=True)
    right, up = np.subtract(proj(lon, lat + 1e-4), (x, y))
    assert bearings.north == pytest.approx(np.degrees(np.arctan2(right, up)), abs=0.1)
    assert (bearings.code, bearings.middle[:7]) == (crs, f"{abs(lat):.5f}"[:7])


def test_a_picture_gives_its_coordinates(chips):
    assert "--window 500096 4400064 500192 4400128 --crs EPSG:32631" in words_of(page_of(chips))
    picture = picture_of(chips, "chip4", window=(8, 0, 192, 100))
    across, down = (ticks_along(picture.plane, axis) for axis in (0, 1))
    assert len(across) > 2 < len(down)
    metre = 2 * picture.canvas.scale
    assert [500_100 + x / metre for x, _ in across] == pytest.approx(
        [int(t) for _, t in across], abs=0.01
    )
    assert [4_400_128 - y / metre for y, _ in down] == pytest.approx(
        [int(t) for _, t in down], abs=0.01
    )


def test_a_window_on_the_map_is_the_same_as_in_pixels(chips, tmp_path):
    def drawn(*options):
        return Path(
            command("view", chips.path, "chip4", "--to", tmp_path, *options).stdout.strip()
        ).read_bytes()

    in_pixels = drawn("--window", 8, 16, 108, 116)
    assert drawn("--window", 500_100, 4_400_070, 500_150, 4_400_120, "--crs", UTM) == in_pixels
    degrees = in_crs(box(500_100.2, 4_400_070.2, 500_149.8, 4_400_119.8), UTM, DEGREES).bounds
    assert drawn("--window", *degrees, "--crs", "EPSG:4326") == in_pixels != drawn()


@pytest.mark.parametrize(
    ("local", "x", "y", "stored"),
    [
        (UTM, 512_000, 4_096_000, UTM),
        (UTM, 500_000, 0, DEGREES),
        ("+proj=aeqd +lat_0=-17 +lon_0=180 +datum=WGS84", 0, 0, DEGREES),
        ("EPSG:3031", 600, 700, DEGREES),
        ("EPSG:3995", 0, 0, DEGREES),
    ],
)
def test_a_place_needs_no_tile_and_is_whole_across_seams(tmp_path, local, x, y, stored):
    disc = in_crs(shapely.Point(x, y).buffer(100, 64), local, stored)
    result = layers(tmp_path, [disc], [disc], stored, tile_size=1024)
    assert result.manifest.tiles > 1
    window = (x - 200, y - 150, x + 200, y + 150)
    agreed = agreement_in(result.view(to=tmp_path, window=window, crs=local))
    radius = 100 * 1100 / 400
    assert extent_of(agreed) == pytest.approx([2 * radius] * 2, rel=0.01)
    # Round a pole, each of 39 seams leaves a crack a part of a pixel wide.
    assert agreed.sum() == pytest.approx(np.pi * radius**2, rel=0.015)
    assert np.nonzero(agreed)[1].mean() == pytest.approx(16 + 550, abs=2)


def test_windows_in_degrees_beside_180_and_across_it(tmp_path):
    houses = [box(179.999, 10, 179.9995, 10.0005), box(-179.9995, 10, -179.999, 10.0005)]
    result = layers(tmp_path, houses, houses, DEGREES)
    windows = re.findall(r"--window (\S+) (\S+) (\S+) (\S+) --crs EPSG:4326", page_of(result))
    assert len(windows) == 2
    for window in (*windows, (179.998, 9.999, 180.002, 10.002)):
        path = command("view", result.path, "--to", tmp_path, "--window", *window).stdout.strip()
        count = cv2.connectedComponents(agreement_in(path).view(np.uint8))[0] - 1
        assert count == (1 if window in windows else 2)


def test_a_place_on_a_raster_layer(tmp_path):
    mask = np.zeros((1, 96, 96), np.uint8)
    mask[0, 20:50, 10:70] = 1
    frame = {"crs": UTM, "transform": rasterio.Affine(2, 0, 500_000, 0, -2, 4_400_000)}
    path = write_image(tmp_path / "a.tif", mask, **frame)
    result = iou_batch.score(path, path, output=tmp_path / "scores", tile_size=32)
    window = (500_000, 4_399_880, 500_220, 4_400_000)
    agreed = agreement_in(result.view(to=tmp_path / "view.png", window=window))
    assert (extent_of(agreed), agreed.sum()) == ([600, 300], 600 * 300)


@pytest.mark.parametrize("crs", ["EPSG:3031", "EPSG:3995"])
@pytest.mark.parametrize("settings", [{}, {"tiles.resolution": 0.25, "tiles.size": 4096}], ids=str)
def test_a_disc_near_a_pole_is_round(tmp_path, crs, settings):
    centre = shapely.Point(600, 700)
    disc, dot = (in_crs(centre.buffer(radius), crs, DEGREES) for radius in (20, 1))
    result = layers(tmp_path, [disc], [dot], DEGREES, settings=settings)
    (tile_id,) = result.tiles["tile_id"].to_pylist()
    (picture,) = draw_tiles(result, [tile_id], Framing(2048))
    drawn = np.isin(picture.fills, (AGREED, MISSED))
    width, height = extent_of(drawn)
    assert width / height == pytest.approx(1, rel=0.1)
    area = abs(Geod(ellps="WGS84").geometry_area_perimeter(disc)[0])
    assert drawn.sum() / picture.canvas.scale**2 == pytest.approx(area, rel=0.05)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "Name a tile"),
        ("chip0 --crs EPSG:4326", "Give the window too"),
        ("chip0 --window 500000 4400150 500050 4400190", "name their CRS"),
        ("chip0 --window 3.0001 39.7512 3.0005 39.7515", "name their CRS"),
        (f"chip0 --window 0 0 9 9 --crs {UTM}", "lies at 500000 4400128 500096 4400192"),
        ("--window 0 0 9 9", "lies at 500000 4400128 500096 4400192, in EPSG:32631"),
        ("--window -178 -40 -177 -39 --crs EPSG:4326", "none of the run's tiles"),
        ("--window 1e12 1e12 2e12 2e12", "none of the run's tiles"),
        ("--window 9 0 0 9", "is empty"),
        ("--window 0 0 nan 9", "is empty"),
        ("--window 500000 4400150 500050 4400190 --crs EPSG:4326", "past a pole"),
        ("--window 0 0 9 9 --crs nonsense", "not a known CRS"),
    ],
)
def test_a_wrong_window_is_explained(chips, tmp_path, arguments, words):
    done = command("view", chips.path, "--to", tmp_path, *arguments.split(), status=2)
    assert words in " ".join(done.stderr.split())


def test_tiles_in_pixels_have_no_place(tmp_path):
    result = two_boxes(tmp_path)
    assert 'class="bearings"' not in page_of(result)
    for tile in ("a", None):
        with pytest.raises(iou_batch.InputError, match="not georeferenced"):
            result.view(tile, tmp_path, window=(0, 0, 9, 9), crs=4326)


def test_a_local_crs_has_a_scale_and_no_north(tmp_path):
    local = 'LOCAL_CS["site",UNIT["metre",1]]'
    tiles = pa.table({"tile_id": ["a"], "transform": [[2.0, 0, 0, 0, -2, 128]], "crs": [local]})
    result = scored(tmp_path, rows(box(1, 1, 9, 9)), rows(box(1, 1, 9, 9)), tiles, tile_size=64)
    bearings = bearings_of(picture_of(result).plane)
    assert (bearings.length, bearings.north, bearings.window) == ("20 m", None, "0 0 128 128")
    agreed = agreement_in(result.view(to=tmp_path, window=(0, 106, 22, 128)))
    assert extent_of(agreed) == [800, 800]
