"""A picture's pixels are those that the run scored."""

from itertools import combinations

import cv2
import numpy as np
import pyarrow as pa
import pytest
import rasterio
import shapely

import iou_batch
from iou_batch.pages.canvas import Canvas
from iou_batch.pages.palette import AGREED, FALSE_ALARM, INKS, LEFT_OUT, MISSED, WRONG_CLASS
from iou_batch.pages.pictures import Framing, draw_tiles
from iou_batch.pages.strokes import Strokes, edges
from tests.pages.scenes import (
    UTM,
    area_of,
    picture_of,
    scored,
    scored_town,
    two_boxes,
    write_image,
)
from tests.support import box, rows


def areas(picture):
    return tuple(area_of(picture, ink) for ink in (AGREED, MISSED, FALSE_ALARM))


def expected_areas(row):
    both = row["intersection"]
    return both, row["truth_area"] - both, row["predicted_area"] - both


@pytest.mark.parametrize(
    "scoring",
    [
        {"stencil": "center"},
        {"stencil": "opencv"},
        {"stencil": "coco"},
        {"shape": "box"},
        {"min_score": 0.5},
        {"metrics": ["pixels"]},
    ],
    ids=str,
)
def test_each_class_has_the_areas_that_were_scored(tmp_path, scoring):
    result = scored_town(tmp_path, scoring, tiles=3)
    drawn = [row for row in result.tiles.to_pylist() if row["class"] == "pool"]
    pictures = draw_tiles(result, [row["tile_id"] for row in drawn], Framing(2048, class_="pool"))
    assert drawn
    assert list(map(areas, pictures)) == list(map(expected_areas, drawn))


def test_exact_areas_are_drawn_finer_than_pixels(tmp_path):
    bow_tie = shapely.Polygon([(0.5, 0.5), (6.5, 6.5), (6.5, 0.5), (0.5, 6.5)])
    result = scored(
        tmp_path, rows(bow_tie), rows(box(2.3, 1.2, 9, 5)), tile_size=8, stencil="exact"
    )
    assert areas(picture_of(result)) == pytest.approx(expected_areas(result.overall), rel=0.01)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e6])
def test_a_tile_with_no_size_is_framed_on_its_objects(tmp_path, unit):
    sides = (rows(box(x * unit, -5 * unit, (x + 10) * unit, 5 * unit)) for x in (-20, -16))
    picture = picture_of(scored(tmp_path, *sides, stencil="exact", allow_uncovered=True))
    assert np.divide(areas(picture), unit**2) == pytest.approx([60, 40, 40], rel=0.01)


def test_masks_are_drawn_pixel_for_pixel(tmp_path):
    masks = np.random.default_rng(0).random((2, 40, 50)) < 0.4
    for name, mask in zip(("truth", "predictions"), masks, strict=True):
        (tmp_path / name).mkdir()
        cv2.imwrite(str(tmp_path / name / "a.png"), mask * np.uint8(255))
    result = iou_batch.score(tmp_path / "truth", tmp_path / "predictions", output=tmp_path / "out")
    picture = picture_of(result)
    step = int(picture.canvas.scale)
    expected = np.array([[0, FALSE_ALARM], [MISSED, AGREED]])[masks[0] * 1, masks[1] * 1]
    assert np.array_equal(picture.fills, expected.repeat(step, 0).repeat(step, 1))
    assert sum(picture.errors.values()) == result.overall["fp"] + result.overall["fn"]


def test_another_class_is_not_agreement(tmp_path):
    shapes = box(0, 0, 10, 10), box(20, 20, 25, 25)
    truth, predictions = rows(*shapes, class_=["x", "y"]), rows(*shapes, class_="y")
    picture = picture_of(scored(tmp_path, truth, predictions, tile_size=32))
    assert (area_of(picture, WRONG_CLASS), area_of(picture, AGREED)) == (100, 25)
    assert picture.errors == {"wrong_class": 2}


def test_an_ignore_region_hides_both_sides(tmp_path):
    truth = rows(box(0, 0, 10, 10), box(8, 0, 30, 10), ignore=[False, True])
    result = scored(tmp_path, truth, rows(box(1, 0, 12, 10)), tile_size=32)
    picture = picture_of(result)
    assert areas(picture) == expected_areas(result.overall) == (70, 10, 0)
    assert area_of(picture, LEFT_OUT) == 220


def test_outlines_show_errors_that_the_fills_cannot(tmp_path):
    truth = rows(box(0, 0, 10, 10), box(10, 0, 20, 10), box(20, 0, 30, 10))
    picture = picture_of(scored(tmp_path, truth, rows(box(0, 0, 30, 10)), tile_size=32))
    assert areas(picture) == (300, 0, 0)
    assert picture.errors == {"merged": 4}
    step = int(picture.canvas.scale)
    middle = picture.lines[5 * step]
    assert (middle[0], middle[5 * step], middle[10 * step]) == (FALSE_ALARM, 0, MISSED)


def test_an_object_across_a_seam_has_its_verdict_on_both_tiles(tmp_path, small_batches):
    small_batches(1)
    transforms = [[1.0, 0, 500_000 + 32 * n, 0, -1, 32] for n in range(3)]
    tiles = pa.table({"tile_id": list("abc"), "transform": transforms, "crs": ["EPSG:32631"] * 3})
    truth = rows(box(500_010, 5, 500_036, 15)).drop_columns("tile_id")
    predictions = rows(box(500_070, 5, 500_080, 15)).drop_columns("tile_id")
    crs = {"truth.crs": "EPSG:32631", "predictions.crs": "EPSG:32631"}
    result = scored(tmp_path, truth, predictions, tiles, tile_size=32, set=crs)
    assert result.manifest.batches > 1
    assert "b" not in result.objects["tile_id"].to_pylist()
    picture = picture_of(result, "b")
    assert (areas(picture), picture.errors) == ((0, 40, 0), {})
    assert MISSED in picture.lines
    assert picture.notes == ["Also drawn: 1 error counted on another tile."]
    assert picture_of(result, "a").errors == {"missed": 1}


def test_a_raster_layers_errors_are_each_counted_on_one_picture(tmp_path):
    masks = (np.random.default_rng(0).random((2, 1, 48, 48)) < 0.35).astype(np.uint8)
    frame = {"crs": UTM, "transform": rasterio.Affine(1, 0, 500_000, 0, -1, 4_400_000)}
    paths = (write_image(tmp_path / f"{n}.tif", mask, **frame) for n, mask in enumerate(masks))
    result = iou_batch.score(
        *paths, output=tmp_path / "out", tile_size=16, metrics=["pixels", "objects"]
    )
    tiles = result.tiles.to_pylist()
    pictures = draw_tiles(result, [row["tile_id"] for row in tiles], Framing(2048))
    assert len(pictures) == 9
    assert [sum(each.errors.values()) for each in pictures] == [r["fp"] + r["fn"] for r in tiles]


def test_a_huge_tile_is_reduced_and_keeps_its_small_objects(tmp_path):
    truth = rows(box(0, 0, 40_000, 40_000), box(90_001, 90_001, 90_004, 90_004))
    result = scored(tmp_path, truth, rows(box(0, 0, 40_000, 30_000)), tile_size=100_000)
    picture = picture_of(result)
    assert picture.fills.shape == (2048, 2048)
    assert areas(picture) == pytest.approx(expected_areas(result.overall), rel=0.01)
    assert (picture.lines[1835:1850, 1835:1850] == MISSED).any()
    assert "Reduced" in picture.notes[0]
    assert areas(picture_of(result, window=(90_000, 90_000, 90_100, 90_050))) == (0, 9, 0)


def test_a_window_is_cut_to_the_tile(tmp_path):
    result = two_boxes(tmp_path)
    assert areas(picture_of(result, window=(-5, -5, 16, 999))) == (20, 40, 0)
    with pytest.raises(iou_batch.InputError, match="holds none of the tile"):
        picture_of(result, window=(70, 0, 80, 10))


def test_edges_are_what_erosion_takes():
    mask = np.random.default_rng(1).random((30, 40)) < 0.9
    mask[:, -1] = False
    ends = np.flatnonzero(np.diff(mask.ravel(), prepend=False))
    strokes, canvas = (
        Strokes(0 * ends[::2], ends[::2], ends[1::2]),
        Canvas((0, 0, 40, 30), 1, 40, 30),
    )
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    inner = cv2.erode(mask.view(np.uint8), cross, borderValue=0).view(np.bool_)
    assert np.array_equal(edges(strokes, canvas, 1).filled(canvas), mask & ~inner)


# Linear RGB as seen with one kind of cone missing (Machado, Oliveira and Fernandes, 2009).
SIGHTS = {
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.mark.parametrize("sight", SIGHTS)
def test_the_inks_stay_apart_under_colour_blindness(sight):
    inks = np.array([INKS[ink].rgb for ink in (AGREED, MISSED, FALSE_ALARM, WRONG_CLASS)])
    seen = ((inks / 255) ** 2.2 @ np.transpose(SIGHTS[sight])).clip(0, 1)
    (lab,) = cv2.cvtColor(seen[None].astype(np.float32), cv2.COLOR_LRGB2Lab)
    assert min(np.linalg.norm(a - b) for a, b in combinations(lab, 2)) > 25


def test_atlanta_has_its_published_mask_and_a_stretched_image(atlanta, tmp_path):
    labels, image = atlanta / "geotiff_labels.geojson", atlanta / "sample_geotiff.tif"
    picture = picture_of(iou_batch.score(labels, labels, image, output=tmp_path), image.stem)
    published = cv2.imread(str(atlanta / "sample_fp_mask_from_geojson.tif"), cv2.IMREAD_UNCHANGED)
    assert np.array_equal(picture.fills == AGREED, published > 0)
    assert 70 < np.median(picture.image) < 170
    assert picture.image.std() > 40
