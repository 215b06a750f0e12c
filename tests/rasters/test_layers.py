"""Rasters that are one map: any cut, any neighbour, any grid."""

import signal

import cv2
import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from rasterio.features import rasterize, shapes
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform

import iou_batch
from iou_batch import score
from tests.command import printed
from tests.jobs import as_options, holding, keys_in, scored, upload
from tests.processes import PATIENCE, Cluster, driver, wait_until
from tests.rasters import maps
from tests.rasters.maps import BLOCKS, CLASSES, assert_scores, matrix, placed, save, scores_of
from tests.shared_data import DATA, needs_data
from tests.support import counts

SHAPE = (150, 200)
LAYERS = {f"{side}.layout": "layer" for side in maps.SIDES}
OF_THE_CUT = ("tiles", "mean_tile_iou", "tile_id", "match_tile_id", "batch")


def pair(seed, classes=4):
    rng = np.random.default_rng(seed)
    truth = maps.land_cover(rng, SHAPE, classes)
    return truth, maps.flawed(rng, truth, classes)


def buildings(seed):
    return [(each == 3).astype(np.uint8) for each in pair(seed)]


def mosaics(folder, truth, predicted, **options):
    both = zip(maps.SIDES, (truth, predicted), strict=True)
    return [save(folder / f"{n}.tif", each, **placed(), **BLOCKS, **options) for n, each in both]


def without_the_cut(table):
    kept = table.select([name for name in table.column_names if name not in OF_THE_CUT])
    return kept.to_pylist()


def assert_same_but_for_the_cut(a, b):
    for name in ("summary", "confusion", "curves", "sizes", "errors", "thresholds"):
        first, second = (without_the_cut(each.table(name)) for each in (a, b))
        assert first == [pytest.approx(row) for row in second], name
    first, second = (
        sorted(without_the_cut(each.objects), key=lambda row: (row["side"], row["row"]))
        for each in (a, b)
    )
    assert first == [pytest.approx(row) for row in second]
    assert a.manifest.problems == b.manifest.problems


KINDS = {
    "class maps": (pair, CLASSES),
    "class objects": (pair, CLASSES | {"scoring.metrics": ["pixels", "objects"]}),
    "buildings": (buildings, {}),
    "by edges": (buildings, {f"{side}.mask.connectivity": 4 for side in maps.SIDES}),
    "boundaries": (buildings, {"scoring.metrics": ["pixels", "objects", "boundary"]}),
    "instances": (
        lambda seed: [cv2.connectedComponents(each)[1] for each in buildings(seed)],
        {f"{side}.mask.values": "instances" for side in maps.SIDES},
    ),
    "probabilities": (
        lambda seed: (buildings(seed)[0], cv2.blur(buildings(seed)[1] * 255, (3, 3))),
        {"predictions.mask.values": "probability"},
    ),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_no_table_depends_on_the_cut(tmp_path, small_batches, seed, kind):
    make, settings = KINDS[kind]
    (truth, predicted), rng = make(seed), np.random.default_rng(seed)
    truth = np.where(maps.smooth(rng, SHAPE, 8) < 0.1 * seed, 254, truth)
    sides = mosaics(tmp_path, truth, predicted)
    settings = settings | {"truth.mask.ignore": 254}
    whole = score(*sides, tile_size=256, set=settings)
    small_batches(300)
    for size in (64, tuple(rng.integers(17, 90, 2).tolist())):
        assert_same_but_for_the_cut(score(*sides, tile_size=size, set=settings), whole)


def test_stacked_blocks_of_several_bands(tmp_path):
    truth, _ = pair(0)
    bands = np.random.default_rng(0).random((4, *SHAPE)).astype(np.float32)
    settings = maps.ZERO_IS_A_CLASS | {"predictions.mask.band": "argmax"}
    result = score(*mosaics(tmp_path, truth, bands), tile_size=128, set=settings)
    assert_scores(result, scores_of(matrix(truth, bands.argmax(axis=0), 4)))


@pytest.mark.parametrize("layout", ["layer", "tiles"])
def test_noise_makes_batches_smaller(tmp_path, small_batches, layout):
    small_batches(5000)
    noise, batches = np.random.default_rng(0).random((16, 128, 128)) < 0.1, []
    for masks in (np.sort(noise), noise):
        for number, mask in enumerate(masks):
            save(tmp_path / f"{number}.tif", mask.astype(np.uint8), **placed(x=128 * number))
        settings = {f"{side}.layout": layout for side in maps.SIDES}
        batches.append(score(tmp_path, tmp_path, tile_size=128, set=settings).manifest.batches)
    assert batches[1] >= 1.5 * batches[0]


def test_joined_objects_are_those_of_opencv(tmp_path):
    truth, predicted = buildings(5)
    result = score(*mosaics(tmp_path, truth, predicted), tile_size=32)
    areas = cv2.connectedComponentsWithStats(truth)[2][1:, cv2.CC_STAT_AREA]
    found = [row["area"] for row in result.objects.to_pylist() if row["side"] == "truth"]
    assert sorted(found) == sorted(areas)
    assert counts(result) == counts(score(truth, predicted))


def test_scenes_overlap_and_the_first_with_data_wins(tmp_path):
    truth, _ = buildings(0)
    first, second = truth[:, :130].copy(), truth[:, 90:].copy()
    first[:, 110:], second[:, :20] = 9, 1 - second[:, :20]
    scenes = tmp_path / "scenes"
    save(scenes / "a.tif", first, nodata=9, **placed())
    save(scenes / "b.tif", second, nodata=9, **placed(x=90))
    result = score(mosaics(tmp_path, truth, truth)[0], scenes, set=LAYERS)
    assert (result.overall["iou"], result.overall["f1"]) == (1, 1)


def polygons_of(folder, mask):
    found = shapes(mask, mask > 0, connectivity=8, transform=placed()["transform"])
    valid = [shapely.make_valid(shapely.geometry.shape(each)) for each, _ in found]
    geopandas.GeoDataFrame(geometry=valid, crs=maps.CRS).to_parquet(folder / "layer.parquet")
    return folder / "layer.parquet"


def test_a_collar_on_another_scenes_data(tmp_path):
    truth, _ = buildings(1)
    first = truth[:, :140].copy()
    first[:, 100:] = 9
    save(tmp_path / "scenes/a.tif", first, nodata=9, **placed())
    save(tmp_path / "scenes/b.tif", truth[:, 100:], nodata=9, **placed(x=100))
    sides = polygons_of(tmp_path, truth), tmp_path / "scenes"
    assert 'predictions.layout = "layer"' in maps.refusal(*sides)
    result = score(*sides, set={"predictions.layout": "layer"})
    assert counts(result) == (cv2.connectedComponents(truth)[0] - 1, 0, 0)


@pytest.mark.parametrize("crs", [maps.CRS, "EPSG:4326"])
@pytest.mark.parametrize("raster_is_truth", [False, True])
def test_a_raster_against_polygons(tmp_path, crs, raster_is_truth):
    rng = np.random.default_rng(0)
    corners = np.mgrid[8:190:16, 8:140:16].reshape(2, -1).T + rng.uniform(0, 3, (108, 2))
    centres = shapely.points(corners * [1, -1] + [maps.LEFT, maps.TOP])
    discs = shapely.buffer(centres, rng.uniform(2, 3, len(centres)))
    geopandas.GeoDataFrame(geometry=discs, crs=maps.CRS).to_crs(crs).to_file(tmp_path / "a.gpkg")
    drawn = rasterize(discs, SHAPE, transform=placed()["transform"], dtype="uint8")
    moved = np.roll(drawn, 1, axis=1)
    sides = [save(tmp_path / "b.tif", moved, driver="COG", **placed()), tmp_path / "a.gpkg"]
    result = score(*sides[:: 1 if raster_is_truth else -1], tile_size=50)
    assert result.overall["intersection"] == (drawn & moved).sum()
    assert counts(result) == counts(score(*[moved, drawn][:: 1 if raster_is_truth else -1]))


@pytest.mark.parametrize("grid", maps.SIDES)
@pytest.mark.parametrize("crs", [maps.CRS, "EPSG:32617", "EPSG:4326"])
def test_another_grid_against_rasterios_exact_warp(tmp_path, crs, grid):
    truth, predicted = pair(0)
    (x,), (y,) = transform(maps.CRS, crs, [maps.LEFT + 20.3], [maps.TOP + 9.7])
    step = 1.37e-5 if crs == "EPSG:4326" else 1.37
    other = {"crs": crs, "transform": rasterio.Affine(step, 0, x, 0, -step, y)}
    sides = [save(tmp_path / "a.tif", truth, **placed(), **BLOCKS)]
    sides.append(save(tmp_path / "b.tif", predicted, **other, **BLOCKS))
    order = slice(None, None, 1 if grid == "truth" else -1)
    with rasterio.open(sides[order][0]) as target, rasterio.open(sides[order][1]) as source:
        onto = {name: target.meta[name] for name in ("crs", "transform", "width", "height")}
        warped = WarpedVRT(source, tolerance=1e-9, nodata=255, **onto).read(1)
        true, guessed = (target.read(1), warped)[order]
    settings = {"tiles.grid": grid, "predictions.mask.nodata": "skip"}
    result = score(*sides, tile_size=64, set=maps.ZERO_IS_A_CLASS | settings)
    assert result.to_dict()["matrix"]["area"] == matrix(true, guessed, 4, warped != 255).tolist()


def test_paired_files_on_other_grids_need_tiles_grid(tmp_path):
    coarse = pair(0)[0]
    fine = coarse.repeat(2, axis=0).repeat(2, axis=1)
    sides = maps.folders(tmp_path, [fine], [coarse], ".tif", (placed(), placed(step=2)))
    assert "tiles.grid" in maps.refusal(*sides, set=CLASSES)
    for grid, area in zip(maps.SIDES, ((fine > 0).sum(), (coarse > 0).sum()), strict=True):
        assert_scores(score(*sides, set=CLASSES | {"tiles.grid": grid}), {"miou": 1, "union": area})


def test_a_layer_against_chips(tmp_path):
    truth, predicted = pair(0)
    for x in (0, 100):
        save(tmp_path / f"chips/{x}.tif", truth[:50, x : x + 60], **placed(x=x))
    result = score(tmp_path / "chips", mosaics(tmp_path, truth, predicted)[1], set=CLASSES)
    on_chips = np.zeros(SHAPE, bool)
    on_chips[:50, :60] = on_chips[:50, 100:160] = True
    assert_scores(result, scores_of(matrix(truth, predicted, 4, on_chips), 0))
    swapped = score(tmp_path / "predictions.tif", tmp_path / "chips", set=CLASSES)
    assert swapped.manifest.problems == {"off_tile_pixels": (~on_chips).sum()}


@needs_data
def test_the_published_flood_counts():
    sides = (next(DATA.glob(f"flood/{name}_*.tif")) for name in ("benchmark", "candidate"))
    settings = {"predictions.mask.background": 1, "predictions.mask.nodata": "skip"}
    found = printed("score", *sides, *as_options(settings))["overall"]
    tp = found["intersection"]
    ours = tp, found["predicted_area"] - tp, found["truth_area"] - tp
    assert ours == pytest.approx((2473405, 512277, 639227), rel=0.001)
    assert ours == (2473117, 512598, 639515)  # by an exact transformation


def a_large_job(folder, metrics):
    rng = np.random.default_rng(0)
    truth = maps.land_cover(rng, (512, 512)).repeat(16, axis=0).repeat(16, axis=1)
    blocks = BLOCKS | {"blockxsize": 512, "blockysize": 512}
    for side, values in zip(maps.SIDES, (truth, np.roll(truth, 9, axis=0)), strict=True):
        save(folder / f"{side}.tif", np.tile(values, (2, 2)), **placed(), **blocks)
    sides = (f'[{side}]\npath = "{side}.tif"\nmask.values = "classes"\n' for side in maps.SIDES)
    text = f'output = "scores"\n{"".join(sides)}[scoring]\nmetrics = {metrics}\n'
    (folder / "job.toml").write_text(text)
    return scored(folder / "job.toml")


@pytest.mark.parametrize("metrics", [["pixels"], ["pixels", "objects"]])
def test_a_mosaic_on_s3_and_two_workers_is_killed_and_resumed(tmp_path, bucket, proxy, metrics):
    case, output = a_large_job(tmp_path, metrics), f"{bucket}/scores"
    settings = upload(case.job, bucket) | {"storage.endpoint_url": proxy.url}
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.add_workers("a", "b")
        options = as_options(settings | {"cluster.scheduler": cluster.address})
        with holding(proxy, "scored-000001") as held, driver(case.job, "-o", output, *options) as p:
            assert held.wait(PATIENCE)
            wait_until(lambda: any("/scored-" in key for key in keys_in(output)))
            p.send_signal(signal.SIGKILL)
            p.wait()
        result = iou_batch.run(case.settings(output, **settings), cluster.client)
    assert result.reused
    case.check(result)
