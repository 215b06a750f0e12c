"""Every kind of input gives its objects back, whole and in place."""

import json
import shutil
from pathlib import Path

import cv2
import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rasterio
import shapely
from pycocotools import mask as coco_masks
from rasterio.features import rasterize

import iou_batch
from iou_batch.inputs.input_file import InputFile
from iou_batch.inputs.rasters.source import Source
from tests.engine import kinds
from tests.exporting.reading import EVERY_STATUS, assert_same_shapes, read
from tests.rasters import maps
from tests.support import box

FILES = {"truth": "truth", "prediction": "predictions"}
WITH_OBJECTS = {"scoring.metrics": ["pixels", "objects"]}
IN_PIXELS = [kinds.ordered_parquet, kinds.shuffled_parquet, kinds.csv]
BY_TILE = [kinds.a_geojson_a_tile, kinds.one_table]
WITH_A_CRS = [
    kinds.layers,
    kinds.layers_on_overlapping_tiles,
    kinds.layers_in_degrees_by_zone,
    kinds.chips_against_a_layer,
]


@pytest.fixture(autouse=True)
def many_batches(small_batches, monkeypatch):
    small_batches(250)
    monkeypatch.setattr("iou_batch.inputs.surveying.PIECE_BYTES", 1)


def run(job_file, **settings):
    return iou_batch.run(iou_batch.Job.load(job_file, WITH_OBJECTS | settings))


def exported(result, folder, status=EVERY_STATUS):
    """It has the very rows of objects/."""
    frame = read(result.export(folder / "out" / "errors.parquet", status=status))
    objects = result.objects.to_pandas().drop(columns="geometry", errors="ignore")
    objects = objects[objects["status"].isin(status.split(","))].reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.DataFrame(frame.drop(columns="geometry")), objects)
    return frame


@pytest.mark.parametrize("write", IN_PIXELS + BY_TILE)
@pytest.mark.parametrize("status", ["fp,fn", EVERY_STATUS])
def test_polygons_in_pixels(write, status, tmp_path):
    frame = exported(run(write(tmp_path)), tmp_path, status)
    assert frame.crs is None
    for (side, name), (_, given) in zip(FILES.items(), kinds.frames(), strict=True):
        own = frame[frame["side"] == side]
        if write is kinds.shuffled_parquet:
            given = given.iloc[np.random.default_rng(0).permutation(len(given))]
        if write in BY_TILE:
            given = given.set_index(["tile_id", given.groupby("tile_id").cumcount()])
            expected = given.loc[list(zip(own["tile_id"], own["row"], strict=True))]
        else:
            expected = given.iloc[own["row"]]
        assert len(own) > 20, name
        assert_same_shapes(own.geometry, expected.geometry)


@pytest.mark.parametrize("write", WITH_A_CRS)
def test_polygons_with_a_crs(write, tmp_path):
    frame = exported(run(write(tmp_path)), tmp_path)
    for file, own in frame.groupby("file"):
        given = geopandas.read_parquet(file)
        assert given.crs.equals(frame.crs, ignore_axis_order=True)
        assert_same_shapes(own.geometry, given.geometry.iloc[own["row"]])
    if write is not kinds.chips_against_a_layer:
        assert not frame.duplicated(["side", "row"]).any()


def test_a_large_object_of_a_layer_is_whole(tmp_path):
    lake = shapely.Point(kinds.LEFT, kinds.TOP).buffer(900).difference(box(0, 0, 5e5, 3.8e6))
    for side, shapes in zip(kinds.SIDES, ([lake], [lake.centroid.buffer(9)]), strict=True):
        geopandas.GeoSeries(shapes, crs=kinds.CRS).to_file(tmp_path / f"{side}.gpkg")
    job = kinds.job_file(tmp_path, f"[tiles]\nsize = 64\n{kinds.paths('{}.gpkg')}")
    assert_same_shapes(exported(run(job), tmp_path, "fn").geometry, [lake])


def components(mask):
    """A number for each 8-connected patch of one value."""
    numbered = np.zeros(mask.shape, np.int32)
    for value in np.unique(mask[mask > 0]):
        _, own = cv2.connectedComponents((mask == value).view(np.uint8), connectivity=8)
        numbered[own > 0] = own[own > 0] + numbered.max()
    return numbered


def assert_each_is_a_patch(frame, numbered, transform=rasterio.Affine.identity()):  # noqa: B008
    """Gives the patches' numbers."""
    shapes = zip(frame.geometry, range(1, len(frame) + 1), strict=True)
    drawn = rasterize(shapes, numbered.shape, transform=transform, dtype="int32")
    assert frame.is_valid.all()
    patches = []
    for number, area in enumerate(frame.geometry.area, 1):
        (patch,) = np.unique(numbered[drawn == number])
        assert patch
        assert (numbered == patch).sum() == pytest.approx(area / abs(transform.determinant))
        patches.append(patch)
    assert len(set(patches)) == len(patches)
    return patches


def test_masks(tmp_path):
    frame = exported(run(kinds.masks(tmp_path)), tmp_path, "fp,fn")
    assert len(frame) > 50
    assert (frame.geometry.area == frame["area"]).all()
    for file, own in frame.groupby("file"):
        assert_each_is_a_patch(own, components(cv2.imread(file, cv2.IMREAD_UNCHANGED)))


@pytest.mark.parametrize("write", [kinds.objects_of_mosaics, kinds.mosaics_by_zone])
@pytest.mark.parametrize("status", ["fn", EVERY_STATUS])
def test_a_raster_layers_objects_are_joined_across_windows(write, status, tmp_path):
    frame = exported(run(write(tmp_path)), tmp_path, status)
    for file, own in frame.groupby("file"):
        with rasterio.open(file) as raster:
            assert frame.crs == raster.crs
            assert_each_is_a_patch(own, components(raster.read(1)), raster.transform)
            assert np.allclose(own.geometry.area / abs(raster.transform.determinant), own["area"])


def test_an_instance_of_a_raster_layer_may_be_in_pieces(tmp_path):
    truth, predicted, grid = *np.zeros((2, 200, 200), np.uint8), maps.placed()
    truth[5:9, 5:9] = truth[150:160, 60:140] = 7
    truth[30:50, 30:50] = predicted[30:50, 30:50] = 2
    for side, values in zip(kinds.SIDES, (truth, predicted), strict=True):
        maps.save(tmp_path / f"{side}.tif", values, **grid, **maps.BLOCKS)
    sides = "".join(
        f'[{side}]\npath = "{side}.tif"\nlayout = "layer"\nmask.values = "instances"\n'
        for side in kinds.SIDES
    )
    result = run(kinds.job_file(tmp_path, f"[tiles]\nsize = 64\n{sides}"))
    assert assert_each_is_a_patch(exported(result, tmp_path, "fn"), truth, grid["transform"]) == [7]


@pytest.mark.parametrize("is_embedded", [False, True], ids=["paths", "bytes"])
def test_masks_that_a_table_holds(is_embedded, tmp_path):
    expected = exported(run(kinds.masks(tmp_path)), tmp_path, "fp,fn")
    for side in kinds.SIDES:
        files = sorted((tmp_path / side).iterdir(), reverse=True)
        masks = [each.read_bytes() if is_embedded else str(each) for each in files]
        table = pa.table({"tile_id": [each.stem for each in files], "mask": masks})
        pq.write_table(table, tmp_path / f"{side}.parquet")
    job = kinds.job_file(tmp_path, f"[tiles]\nsize = {kinds.SIZE}\n{kinds.paths('{}.parquet')}")
    found = exported(run(job), tmp_path, "fp,fn")
    order = ["tile_id", "side", "row"]
    assert_same_shapes(found.sort_values(order).geometry, expected.sort_values(order).geometry)


def test_probabilities_of_a_mosaic_against_a_layer_in_degrees(tmp_path):
    kinds.write_mosaics(tmp_path)
    truth = geopandas.read_parquet(tmp_path / "truth.parquet").drop(columns="class").to_crs(4326)
    truth.to_parquet(tmp_path / "truth.parquet")
    with rasterio.open(tmp_path / "predictions.tif") as raster:
        mask = raster.read(1) > 0
    chances = (mask * np.random.default_rng(0).uniform(0.6, 1, mask.shape)).astype(np.float32)
    maps.save(tmp_path / "chances.tif", chances, **maps.placed(), **maps.BLOCKS)
    sides = '[truth]\npath = "truth.parquet"\n[predictions]\npath = "chances.tif"\n'
    job = kinds.job_file(tmp_path, f'[tiles]\nsize = 64\n{sides}mask.values = "probability"')
    frame = exported(run(job), tmp_path)
    truths, predictions = (frame[frame["side"] == side] for side in FILES)
    assert_same_shapes(truths.geometry, truth.geometry.iloc[truths["row"]])
    on_the_grid = predictions.to_crs(kinds.CRS)
    assert_each_is_a_patch(on_the_grid, components(mask), maps.placed()["transform"])


def test_a_mosaic_that_is_cut_to_chips(tmp_path):
    job = kinds.chips_against_a_layer(tmp_path)
    for chip in (tmp_path / "chips").iterdir():
        geopandas.read_parquet(chip).drop(columns="class").to_parquet(chip)
    kinds.write_mosaics(tmp_path)
    with rasterio.open(tmp_path / "truth.tif") as raster:
        mask = np.pad(raster.read(1) > 0, (0, 100))
    maps.save(tmp_path / "roofs.tif", mask.view(np.uint8), **maps.placed(), **maps.BLOCKS)
    settings = {"truth.path": "roofs.tif", "truth.layout": "layer"}
    frame = exported(run(job, **settings), tmp_path, "fn")
    assert len(frame) > 20
    for tile, own in frame.groupby("tile_id"):
        x, y = map(int, tile.split("-"))
        numbered = components(mask[y : y + 100, x : x + 100])
        assert_each_is_a_patch(
            own, numbered, rasterio.Affine(1, 0, kinds.LEFT + x, 0, -1, kinds.TOP - y)
        )


def test_run_lengths_crowds_and_boxes_of_coco(tmp_path):
    ring = np.zeros((40, 50), np.uint8, order="F")
    ring[5:20, 5:30], ring[10:15, 10:20] = 1, 0
    runs = coco_masks.encode(ring) | {"counts": coco_masks.encode(ring)["counts"].decode()}
    one = {"image_id": 1, "category_id": 1}
    truth = {
        "images": [{"id": 1, "width": 50, "height": 40, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "roof"}],
        "annotations": [
            one | {"id": 1, "segmentation": runs},
            one | {"id": 2, "segmentation": [[0, 30, 9, 30, 9, 39]], "iscrowd": 1},
        ],
    }
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    predictions = [one | {"bbox": [35, 25, 10, 5], "score": 0.5}]
    (tmp_path / "predictions.json").write_text(json.dumps(predictions))
    job = kinds.job_file(tmp_path, kinds.paths("{}.json"))
    frame = exported(run(job, **{"scoring.shape": "box"}), tmp_path, "fp,fn")
    expected = [box(5, 5, 30, 20) - box(10, 10, 20, 15), box(35, 25, 45, 30)]
    assert_same_shapes(frame.geometry, expected)


def test_yolos_shares_become_pixels(tmp_path):
    for side, line in zip(
        kinds.SIDES, ("0 0.25 0.5 0.1 0.2", "0 0.8 0.8 0.1 0.1 0.9"), strict=True
    ):
        (tmp_path / side).mkdir()
        (tmp_path / side / "a.txt").write_text(f"{line}\n")
    job = kinds.job_file(tmp_path, f"[tiles]\nsize = [200, 100]\n{kinds.paths('{}')}")
    frame = exported(run(job), tmp_path)
    assert_same_shapes(frame.geometry, [box(40, 40, 60, 60), box(150, 75, 170, 85)])


@pytest.mark.parametrize("write", [k for k in kinds.KINDS if k is not kinds.class_mosaics])
def test_it_needs_no_plan_and_no_like_cut_into_batches(write, tmp_path, small_batches):
    """As for a run of an earlier release."""
    result = run(write(tmp_path))
    with_the_plan = exported(result, tmp_path)
    for path in Path(result.path, "plan").iterdir():
        if not path.name.startswith("joins-"):
            path.unlink()
    small_batches(700)
    assert_same_shapes(exported(result, tmp_path).geometry, with_the_plan.geometry, 1e-7)


@pytest.mark.parametrize("write", [kinds.csv, kinds.masks, kinds.layers_in_degrees_by_zone])
def test_a_run_that_kept_geometry_needs_no_inputs(write, tmp_path):
    (folder := tmp_path / "job").mkdir()
    job = write(folder)
    plain = run(job, output=tmp_path / "plain")
    kept = run(job, output=tmp_path / "kept", **{"scoring.keep_geometry": True})
    expected = exported(plain, tmp_path)
    shutil.rmtree(folder)
    assert_same_shapes(exported(kept, tmp_path).geometry, expected.geometry)
    with pytest.raises(iou_batch.InputError, match="can no longer be read"):
        plain.export(tmp_path / "errors.gpkg")


@pytest.mark.parametrize("write", [kinds.a_geojson_a_tile, kinds.masks])
def test_only_the_files_with_chosen_objects_are_opened(write, tmp_path, monkeypatch):
    result = run(write(tmp_path))
    opened, read_file, start = set(), InputFile.read, Source.__init__
    monkeypatch.setattr(InputFile, "read", lambda file: opened.add(file.path) or read_file(file))
    monkeypatch.setattr(Source, "__init__", lambda a, b, *c: opened.add(b.path) or start(a, b, *c))
    wanted = set(exported(result, tmp_path, "fp")["file"])
    assert 0 < len(wanted) < kinds.TILES
    assert {path for path in opened if "t00000" not in path} <= wanted <= opened
