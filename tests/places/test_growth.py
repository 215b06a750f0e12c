"""Long chains and large objects: the same scores however they are cut, and no task holds them."""

import numpy as np
import pytest
import shapely
from rasterio.features import rasterize
from rasterio.transform import Affine

from iou_batch import score
from iou_batch.engine.layers import seams
from iou_batch.geometry.repair import from_shapely, to_shapely
from iou_batch.kernels.pruning import prune
from tests.places.ground import CORNER, in_utm, squares
from tests.support import blobs, box, counts

COLUMNS = ["side", "row", "status", "match", "kind"]


def verdicts(result):
    return result.objects.select(COLUMNS).sort_by([("side", "ascending"), ("row", "ascending")])


@pytest.fixture
def exchanged(monkeypatch):
    """How many rows went to the exchange between batches, each time."""
    sizes, exchange = [], seams.exchange

    def counting(sent, *more):
        sizes.append(sum(len(each.objects) for each in sent))
        return exchange(sent, *more)

    monkeypatch.setattr(seams, "exchange", counting)
    return sizes


@pytest.mark.parametrize("scores", ["random", "equal", None])
@pytest.mark.parametrize(("shift", "threshold"), [(15, 0.5), (45, 0.1)])
def test_a_chain_over_the_whole_scene(shift, threshold, scores, small_batches, exchanged):
    rng, count = np.random.default_rng(0), 80**2
    more = {"score": rng.random(count) if scores == "random" else np.ones(count)} if scores else {}
    truth = in_utm(squares(80, 80, 100, 100), label=rng.choice(["a", "b"], count, p=[0.8, 0.2]))
    guesses = in_utm(
        squares(80, 80, 100, 100, (shift, shift)),
        label=rng.choice(["a", "b"], count, p=[0.8, 0.2]),
        **more,
    )
    whole = score(truth, guesses, tile_size=2**20, iou_threshold=threshold)
    small_batches(count)
    cut = score(truth, guesses, tile_size=1024, iou_threshold=threshold)
    assert cut.manifest.batches > 2
    assert verdicts(cut).equals(verdicts(whole))
    assert cut.overall["ap"] == whole.overall["ap"]
    assert exchanged[-1] < count / 2


@pytest.mark.parametrize("seed", range(4))
def test_every_kind_of_error_across_many_batches(seed, small_batches):
    rng = np.random.default_rng(seed)
    truth, guesses = (
        in_utm(
            blobs(rng, rng.uniform(0, 150, (400, 2)), rng.choice([3, 6, 6, 12], (400, 1))),
            label=rng.choice(["a", "b"], 400),
            score=rng.random(400).round(1),
        )
        for _ in "tp"
    )
    rules = {
        "iou_threshold": [0.05, 0.2, 0.3, 0.5][seed],
        "min_area": 30 * (seed % 2),
        "min_score": 0.2,
    }
    whole = score(truth, guesses, tile_size=2**20, **rules)
    small_batches(60)
    assert verdicts(score(truth, guesses, tile_size=16, **rules)).equals(verdicts(whole))


def river(length, vertices):
    along = np.linspace(0, length / np.sqrt(2), vertices // 2)
    bank = np.stack([along, along + 30 * np.sin(along / 200)], axis=1)
    return shapely.Polygon([*bank, *(bank + np.array([0, 60]))[::-1]])


def test_a_long_river_among_houses():
    water = river(100_000, 20_000)
    layer = in_utm([water, *squares(60, 50, 30, 12, (5000, 0))])
    result = score(layer, layer)
    assert counts(result) == (3001, 0, 0)
    assert result.overall["intersection"] == pytest.approx(water.area + 3000 * 144, rel=1e-9)
    assert result.manifest.tiles < 200


@pytest.mark.parametrize("crs", [32616, 4326])
def test_the_pixels_of_large_objects_do_not_depend_on_the_cut(crs):
    lake = shapely.Point(600, 300).buffer(280) - shapely.Point(650, 300).buffer(150)
    shapes = [river(1200, 300), lake, shapely.Polygon([(0, 400), (400, 800), (0, 800)])]
    truth, guesses = (
        in_utm(shapes),
        in_utm(shapely.transform(shapes, lambda xy: xy + np.array([3.25, 2.6]))).to_crs(crs),
    )
    first, *others = (
        score(
            truth,
            guesses,
            tile_size=size,
            metrics=["pixels", "objects", "boundary"],
            set={"tiles.resolution": 1},
        )
        for size in (2048, 37, 64)
    )
    for other in others:
        assert other.overall == first.overall
    straight = guesses.set_geometry(
        shapely.segmentize(guesses.geometry.to_numpy(), 1 if crs != 4326 else 1e-5), crs=crs
    )
    on = Affine(1, 0, CORNER[0] - 50, 0, -1, CORNER[1] + 1000)
    assert (
        first.overall["predicted_area"]
        == rasterize(straight.to_crs(32616).geometry, (1050, 1050), transform=on).sum()
    )


@pytest.mark.parametrize("seed", range(5))
def test_pruning_keeps_what_is_in_the_window(seed):
    rng = np.random.default_rng(seed)
    shapes = blobs(rng, np.zeros((200, 2)), 50, 40) - blobs(rng, np.zeros((200, 2)), 20, 30)
    corners = rng.uniform(-60, 50, (200, 2))
    windows = np.hstack([corners, corners + rng.uniform(1, 25, (200, 2))])
    pruned, (crosses, covers) = prune(from_shapely(shapes), windows)
    points = windows[:, None, :2] + rng.random((200, 50, 2)) * (
        windows[:, None, 2:] - windows[:, None, :2]
    )
    before, after = (
        shapely.contains_xy(each[:, None], *np.moveaxis(points, 2, 0))
        for each in (shapes, to_shapely(pruned))
    )
    assert (before == after).all()
    frames = [box(*each) for each in windows]
    assert (covers == shapely.covers(shapes, frames)).all()
    assert ((crosses | covers) == shapely.intersects(shapes, frames)).all()
    assert len(pruned.xy) < 200 * 15
