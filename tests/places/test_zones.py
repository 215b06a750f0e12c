"""[area] and [zones], against shapely and rasterio on the whole scene."""

import numpy as np
import pytest
import shapely
from rasterio.features import rasterize
from rasterio.transform import Affine

import iou_batch
from iou_batch import score
from tests.places.ground import CORNER, UTM, hamlet, in_utm, matches, save, squares, statuses
from tests.rasters import maps
from tests.rasters.maps import ZERO_IS_A_CLASS, refusal
from tests.support import blobs, box, counts, rows
from tests.tracking.nightly import command, command_json

SIDE = 512
TRANSFORM = Affine(1, 0, CORNER[0] - SIDE / 2, 0, -1, CORNER[1] + SIDE / 2)
GRID = {"crs": UTM, "transform": TRANSFORM}
BY_NAME = {"zones.group_by": ["name", "half"]}
NAMES, HALVES = ["a", "b", "c", "d", "b"], ["x", "x", "y", "y", "x"]


def places(rng):
    """An area of overlapping rows, with a hole; and zones that overlap and leave gaps."""
    area = blobs(rng, rng.uniform(-70, 70, (2, 2)), 150, 12)
    area[0] -= shapely.Point(0, 0).buffer(30)
    return area, blobs(rng, rng.uniform(-150, 150, (len(NAMES), 2)), 130, 9)


def ground_of(zones, area):
    """What each name has of the area."""
    left, found = area, {}
    for name, zone in zip(NAMES, zones, strict=True):
        found[name], left = found.get(name, shapely.Polygon()) | (left & zone), left - zone
    return found | {None: left}


def by_name(result, column="name"):
    return {
        row["value"]: row for row in result.group_totals.to_pylist() if row["group_by"] == column
    }


def moved(x, y):
    return Affine(1, 0, TRANSFORM.c + x, 0, -1, TRANSFORM.f - y)


def tiles_of(size):
    corners = [(x, y) for x in range(0, SIDE, size) for y in range(0, SIDE, size)]
    return {
        "tile_id": [f"{x}_{y}" for x, y in corners],
        "transform": [moved(x, y) for x, y in corners],
        **{
            name: [each] * len(corners)
            for name, each in (("crs", UTM), ("width", size), ("height", size))
        },
    }


def assert_adds_up(result):
    for column in BY_NAME["zones.group_by"]:
        for name in ("truth_area", "predicted_area", "intersection", "tp", "fp", "fn"):
            if result.overall[name] is not None:
                total = sum(row[name] for row in by_name(result, column).values())
                assert total == pytest.approx(result.overall[name], rel=1e-12)
                assert result.tiles[name].to_numpy().sum() == pytest.approx(total, rel=1e-12)


def average_precision(hits, truths):
    """COCO's, of hits in order of falling score."""
    recall, precision = np.cumsum(hits) / truths, np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return np.mean([precision[recall >= level].max(initial=0) for level in np.linspace(0, 1, 101)])


@pytest.mark.parametrize("layout", ["own grid", "tiles", "one sample", "degrees"])
@pytest.mark.parametrize("seed", range(4))
def test_polygons(seed, layout, small_batches):
    rng = np.random.default_rng(seed)
    (truths, guesses, scores), (area, zones) = hamlet(rng, 90, radii=(6, 12, 30)), places(rng)
    sides = [in_utm(truths), in_utm(guesses, score=scores)]
    given = {"area": in_utm(area), "zones": in_utm(zones, name=NAMES, half=HALVES)}
    if layout == "degrees":
        sides, given["zones"] = [each.to_crs(4326) for each in sides], given["zones"].to_crs(3857)
    if layout == "one sample":
        sides = [each.assign(tile_id="only") for each in sides]
    else:
        given |= {"tiles": tiles_of(64)} if layout == "tiles" else {"tile_size": 64}
    small_batches(80)
    result = score(*sides, **given, stencil="exact", set=BY_NAME)

    whole = shapely.union_all(area)
    ground = ground_of(zones, whole)
    near = [np.flatnonzero(shapely.area(each & whole) > 0) for each in (truths, guesses)]
    truths, guesses, scores = truths[near[0]], guesses[near[1]], scores[near[1]]
    true_zones, own_zones = (
        [
            max(ground, key=lambda name, each=each: (each & ground[name]).area)
            if (each & whole).area >= each.area / 2
            else "outside"
            for each in shapes
        ]
        for shapes in (truths, guesses)
    )
    true, predicted = shapely.union_all(truths), shapely.union_all(guesses)
    for name, row in by_name(result).items():
        areas = [(each & ground[name]).area for each in (true, predicted, true & predicted)]
        assert [row["truth_area"], row["predicted_area"], row["intersection"]] == pytest.approx(
            areas, rel=2e-3 if layout == "degrees" else 1e-8, abs=1e-6
        )
        for threshold, column in ((0.5, "ap50"), (0.75, "ap75")):
            found = matches(truths, guesses, scores, threshold)
            zone_of = [
                true_zones[found[n]] if n in found else each for n, each in enumerate(own_zones)
            ]
            hits = [n in found for n in np.argsort(-scores) if zone_of[n] == name]
            if count := true_zones.count(name):
                assert row[column] == pytest.approx(average_precision(hits, count))
            if threshold == 0.5:
                assert (row["tp"], row["fp"], row["fn"]) == (
                    sum(hits),
                    hits.count(False),
                    count - sum(hits),
                )
                own = statuses(result, "prediction")
                assert own.row.tolist() == near[1].tolist()
                assert (own.status == "ignored").tolist() == [each == "outside" for each in zone_of]
                assert own.name.fillna("").tolist() == [
                    {"outside": "", None: ""}.get(z, z) for z in zone_of
                ]
    assert result.overall["truth_area"] == pytest.approx((true & whole).area, rel=2e-3)
    assert result.overall["tp"] + result.overall["fn"] == len(truths) - true_zones.count("outside")
    assert_adds_up(result)


def drawn(shapes, values=None):
    shapes = in_utm(shapes).geometry
    return rasterize(
        zip(shapes, values or [1] * len(shapes), strict=True),
        (SIDE, SIDE),
        transform=TRANSFORM,
        dtype="uint8",
    )


def pixels_of(area, zones):
    numbers = drawn(zones[::-1], list(range(len(zones), 0, -1)))
    named = np.array(["", *NAMES])[numbers]
    return {name: (named == (name or "")) & (drawn(area) > 0) for name in (*NAMES, None)}


@pytest.mark.parametrize("metrics", [["pixels"], ["pixels", "objects"]])
@pytest.mark.parametrize("form", ["mosaics", "chips"])
def test_class_maps(form, metrics, tmp_path, small_batches):
    rng = np.random.default_rng(len(metrics))
    truth, (area, zones) = maps.land_cover(rng, (SIDE, SIDE), blur=6), places(rng)
    predicted = maps.flawed(rng, truth)
    truth[maps.smooth(rng, truth.shape) < 0.1] = 255
    size = SIDE if form == "mosaics" else 128
    for side, values in (("t", truth), ("p", predicted)):
        for y in range(0, SIDE, size):
            for x in range(0, SIDE, size):
                own = GRID | {"transform": moved(x, y)} | maps.BLOCKS
                maps.save(
                    tmp_path / side / f"{x}_{y}.tif", values[y : y + size, x : x + size], **own
                )
    sides = [tmp_path / side / ("0_0.tif" if form == "mosaics" else "") for side in "tp"]
    small_batches(300)
    result = score(
        *sides,
        area=in_utm(area).to_crs(4326),
        zones=in_utm(zones, name=NAMES, half=HALVES),
        tile_size=128,
        metrics=metrics,
        set=ZERO_IS_A_CLASS | BY_NAME | {"truth.mask.ignore": 255},
    )
    ground = pixels_of(area, zones)
    for name, row in by_name(result).items():
        expected = maps.scores_of(maps.matrix(truth, predicted, 4, ground[name] & (truth < 255)))
        assert {key: row[key] for key in expected} == pytest.approx(expected, rel=1e-4)
    inside = drawn(area) > 0
    assert result.manifest.problems["ignored_pixels"] == pytest.approx(
        np.sum(inside & (truth == 255)), abs=1
    )
    assert result.overall["truth_area"] == pytest.approx(np.sum(inside & (truth < 255)), abs=1)
    assert_adds_up(result)


def test_polygons_against_probabilities_and_their_boundaries(tmp_path):
    rng = np.random.default_rng(0)
    (truths, guesses, _), (area, zones) = hamlet(rng, 90), places(rng)
    chances = (drawn(guesses) * 150 + rng.integers(0, 100, (SIDE, SIDE))).astype(np.uint8)
    mask = maps.save(tmp_path / "p.tif", chances, **GRID, **maps.BLOCKS)
    cut, whole = (
        score(
            in_utm(truths),
            mask,
            area=in_utm(area),
            zones=in_utm(zones, name=NAMES, half=HALVES),
            tile_size=size,
            metrics=["pixels", "objects", "boundary"],
            set=BY_NAME | {"predictions.mask.values": "probability"},
        )
        for size in (64, SIDE)
    )
    assert cut.overall == pytest.approx(whole.overall)
    true = drawn(truths) > 0
    for name, ground in pixels_of(area, zones).items():
        row = by_name(cut)[name]
        assert row == pytest.approx(by_name(whole)[name])
        assert row["intersection"] == np.sum(true & (chances >= 128) & ground)
        above = chances >= row["best_threshold"] * 255
        assert row["best_iou"] == pytest.approx(
            np.sum(true & above & ground) / np.sum((true | above) & ground)
        )
    assert_adds_up(cut)


def test_a_rasters_object_is_whole_far_outside_the_area(tmp_path):
    road, house = box(-250, 0, 100, 4), box(-240, 20, -230, 30)
    mask = maps.save(
        tmp_path / "p.tif", drawn([road, house, box(200, -200, 210, -190)]), **GRID, **maps.BLOCKS
    )
    result = score(mask, mask, area=in_utm([box(-256, -10, -200, 50)]), tile_size=64)
    assert (counts(result), result.manifest.problems) == ((1, 0, 0), {"outside_area": 2})
    assert sorted(result.objects["area"].to_pylist()) == [100, 100, 1400, 1400]
    assert result.manifest.tiles < 16
    every = score(mask, mask, tile_size=64).objects["row"].to_pylist()
    assert set(result.objects["row"].to_pylist()) < set(every)


HOUSES = in_utm(squares(10, 10, 20, 10))
WEST, EAST = box(-5, -5, 95, 200), box(95, -5, 200, 200)


def test_what_cannot_be_scored():
    elsewhere, zones = in_utm([box(9000, 0, 9100, 100)], name=["a"]), {"zones.group_by": "name"}
    for tiles in (None, tiles_of(SIDE)):
        assert "misses the data" in refusal(HOUSES, HOUSES, tiles, area=elsewhere)
    assert "misses every object of [truth]" in refusal(HOUSES[:1], HOUSES, area=in_utm([EAST]))
    assert counts(score(HOUSES[:1], HOUSES, area=in_utm([EAST]), allow_uncovered=True)) == (
        0,
        50,
        0,
    )
    assert "No zone" in refusal(HOUSES, HOUSES, zones=elsewhere, set=zones)
    assert "zones.group_by is missing" in refusal(HOUSES, HOUSES, zones=elsewhere)
    assert "zones.path is missing" in refusal(HOUSES, HOUSES, set=zones)
    assert "Did you mean 'name'" in refusal(
        HOUSES, HOUSES, zones=elsewhere, set={"zones.group_by": "nam"}
    )
    assert "area.where keeps" in refusal(
        HOUSES, HOUSES, area=elsewhere, set={"area.where": {"name": "b"}}
    )
    assert "Set area.crs" in refusal(HOUSES, HOUSES, area={"geometry": [WEST]})
    pixels = rows(box(0, 0, 5, 5))
    assert "not georeferenced" in refusal(pixels, pixels, tile_size=9, area=elsewhere)


@pytest.fixture
def job(tmp_path):
    save(HOUSES, tmp_path / "truth.parquet")
    save(HOUSES, tmp_path / "predictions.parquet")
    save(
        in_utm([WEST, EAST], district=["west", "<east>"], kind=[1, 2]).to_crs(4326),
        tmp_path / "districts.gpkg",
    )
    (tmp_path / "job.toml").write_text(
        'output = "scores"\n[tiles]\nsize = 32\n[truth]\npath = "truth.parquet"\n'
        '[predictions]\npath = "predictions.parquet"\n'
        '[zones]\npath = "districts.gpkg"\ngroup_by = ["district"]\n'
        "[gates.group.district.west]\nmin = { f1 = 0.9 }\n"
    )
    return tmp_path / "job.toml"


def test_zones_in_the_terminal_the_gates_a_comparison_and_the_report(job):
    before = iou_batch.run(job)
    save(HOUSES[HOUSES.centroid.x > CORNER[0] + 40], job.parent / "predictions.parquet")
    printed = command("run", job, status=3).output
    assert "district = <east>" in printed
    assert "district = west" in printed.split("Tables")[1]
    changes = iou_batch.compare(before, after := iou_batch.load(job)).changes.to_pylist()
    found = {
        r["value"]: r
        for r in changes
        if r["group_by"] and r["score"] == "recall" and not r["class"]
    }
    assert (found["west"]["change"], found["<east>"]["change"]) == pytest.approx((-0.4, 0))
    assert found["west"]["low"] < -0.4 < found["west"]["high"]
    with open(after.report()) as file:
        page = file.read()
    assert page.count('<path class="zone"') == 2
    assert "&lt;east&gt;: 1" in page


def test_the_area_on_the_command_line(job, monkeypatch):
    monkeypatch.chdir(job.parent)
    area = ["--area", "districts.gpkg", "--set", "area.where={kind=1}"]
    for words in (["run", job], ["score", "truth.parquet", "predictions.parquet"]):
        assert command_json(*words, *area)["overall"]["tp"] == 50
    assert "in the area only" in command("check", job, *area).stdout
    command("init", "truth.parquet", "predictions.parquet", *area, "--to", "new.toml")
    assert command_json("run", "new.toml")["overall"]["tp"] == 50
    first = iou_batch.run("new.toml")
    save(in_utm([EAST - box(0, 0, 115, 300)], kind=[1]), job.parent / "districts.gpkg")
    assert (first.overall["tp"], iou_batch.run("new.toml").overall["tp"]) == (50, 40)
