"""The exact stencil against shapely."""

import numpy as np
import pytest
import shapely

import iou_batch
from iou_batch.geometry.repair import repair, to_shapely
from iou_batch.kernels import areas, sweep
from iou_batch.kernels.ragged import Groups
from iou_batch.kernels.untangling import untangle
from iou_batch.kernels.validity import count_crossings
from tests.oracles.shapes import awkward, polygons_of
from tests.support import blobs, box, rows

SIZE = 50


def mended(shape):
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(shape, method="linework")))
    return shapely.union_all([part for part in parts if part.area])


def lattice_shapes(rng, count):
    """On a coarse lattice, edges and vertices coincide all the time."""
    return [
        shapely.Polygon(rng.integers(0, 6, (rng.integers(3, 7), 2)) * 7.3) for _ in range(count)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_pairs(seed):
    rng = np.random.default_rng(seed)
    long = list(blobs(rng, rng.uniform(20, 30, (4, 2)), 15, vertices=400))
    for shapes in (awkward(rng, SIZE, 8), lattice_shapes(rng, 80), long):
        for a, b in zip(shapes, rng.permutation(shapes), strict=True):
            first, second = mended(a), mended(b)
            if union := first.union(second).area:
                expected = first.intersection(second).area / union
                assert iou_batch.iou(a, b, "exact") == pytest.approx(expected, rel=1e-9, abs=1e-14)


def test_identical_polygons_score_one_and_neighbours_zero():
    rng = np.random.default_rng(0)
    cells = shapely.get_parts(
        shapely.delaunay_triangles(shapely.multipoints(rng.uniform(0, 99, (12, 2))))
    )
    scores = [[iou_batch.iou(a, shapely.reverse(b), "exact") for a in cells] for b in cells]
    assert np.array_equal(scores, np.eye(len(cells)))


@pytest.mark.parametrize("seed", range(12))
def test_unions_on_a_tile(seed):
    rng = np.random.default_rng(seed)
    makers = (
        lambda: awkward(rng, SIZE, 1)[:4] + awkward(rng, SIZE, 1)[6:7],
        lambda: lattice_shapes(rng, 5),
        lambda: list(blobs(rng, rng.uniform(-1, SIZE + 1, (400, 2)), 1.5)),  # several strips
    )
    sides = [makers[seed % 3]() for _ in range(2)]
    region = blobs(rng, np.array([[25.0, 25]]), 9)[0]
    truth = rows(*sides[0], region, ignore=[False] * len(sides[0]) + [True])
    result = iou_batch.score(
        truth, rows(*sides[1]), tile_size=SIZE, stencil="exact", allow_uncovered=True
    )
    seen = box(0, 0, SIZE, SIZE).difference(region)
    true, predicted = (shapely.union_all([mended(s) for s in side]) & seen for side in sides)
    found = [result.overall[name] for name in ("truth_area", "predicted_area", "intersection")]
    assert found == pytest.approx([true.area, predicted.area, (true & predicted).area], rel=1e-9)
    assert (
        result.manifest.problems.get("repaired", 0)
        == (~shapely.is_valid(sides[0] + sides[1])).sum()
    )


def walks(rng, count):
    """Long rings that are no stars. Most have a vertex or two moved, often onto the ring."""
    rings = []
    for _ in range(count):
        half = int(rng.integers(4, 150))
        x, y = np.arange(half), rng.integers(-3, 4, half).cumsum()
        ring = np.stack([np.append(x, x[::-1]), np.append(y, y[::-1] + 4)], axis=1) * 1.0
        for vertex in rng.integers(len(ring), size=rng.integers(3)):
            ring[vertex] += rng.integers(-5, 6, 2) + rng.choice([0, 1]) * rng.random(2)
        rings.append(shapely.Polygon(np.roll(ring, rng.integers(len(ring)), axis=0)))
    return rings


def bows(rng, count):
    """Outlines with two nearby vertices exchanged."""
    rings = shapely.get_coordinates(blobs(rng, rng.uniform(0, SIZE, (count, 2)), 9, 40))
    rings = rings.reshape(count, -1, 2)[:, :-1]
    for ring in rings:
        for vertex in rng.integers(40, size=rng.integers(1, 3)):
            swapped = [vertex, vertex - rng.integers(1, 4)]
            ring[swapped] = ring[swapped[::-1]]
    return list(shapely.polygons(rings))


def scribbles(rng, count):
    return [shapely.Polygon(rng.uniform(0, SIZE, (rng.integers(4, 9), 2))) for _ in range(count)]


def grid_shapes(rng, count):
    """Whole numbers, with repeated vertices and three edges through one point."""
    return [shapely.Polygon(rng.integers(0, 9, (rng.integers(4, 8), 2))) for _ in range(count)]


RINGS = (lattice_shapes, grid_shapes, scribbles, walks, bows)


@pytest.mark.parametrize("make", RINGS)
def test_the_quick_proofs_agree_with_geos(make):
    rng = np.random.default_rng(0)
    shapes = np.array(make(rng, 3000) + awkward(rng, SIZE, 10))
    crossings, valid = count_crossings(polygons_of(shapes)), shapely.is_valid(shapes)
    assert valid[crossings == 0].all()
    assert not valid[crossings > 0].any()
    assert (crossings == 0).sum() > 0.5 * valid.sum()
    assert (crossings > 0).sum() > 0.2 * (~valid).sum()


@pytest.mark.parametrize("offset", [0, 740_000])
@pytest.mark.parametrize("make", RINGS)
def test_repair_gives_what_geos_does(make, offset):
    rng = np.random.default_rng(1)
    shapes = shapely.transform(make(rng, 400) + awkward(rng, SIZE, 2), lambda xy: xy + offset)
    polygons = polygons_of(shapes)
    repaired, changed = repair(polygons)
    assert changed.tolist() == np.flatnonzero(~shapely.is_valid(shapes)).tolist()
    ours, theirs = to_shapely(repaired), np.array([mended(shape) for shape in shapes])
    assert shapely.is_valid(ours).all()
    near = pytest.approx(shapely.area(theirs), rel=1e-11, abs=1e-11 + 1e-13 * offset)
    assert shapely.area(ours) == near
    x, y = rng.uniform(0, 1, (2, 200, 1)) ** 2 * SIZE + offset
    assert np.array_equal(shapely.contains_xy(ours, x, y), shapely.contains_xy(theirs, x, y))
    crossings = count_crossings(polygons)
    assert untangle(polygons.take(crossings > 0), crossings[crossings > 0])[1].mean() > 0.2


@pytest.mark.parametrize("make", RINGS)
def test_heaps_of_polygons_across_many_strips(make):
    """On whole numbers, vertices and edges lie on the strips' sides."""
    rng = np.random.default_rng(2)
    shapes = [mended(shape) for shape in make(rng, 150) + awkward(rng, SIZE, 1)]
    shapes = np.array([shape for shape in shapes if shape.area])
    polygons = polygons_of(shapes)
    areas.orient(polygons)
    chosen = [rng.integers(len(shapes), size=(20, size)) for size in (12, 6, 1)]
    sets = (Groups(np.arange(21) * each.shape[1], each.ravel()) for each in chosen)
    first, second, hidden = (shapely.union_all(shapes[each], axis=1) for each in chosen)
    expected = shapely.area(shapely.difference([first, second, first & second], hidden)).T
    found = sweep.cover(polygons, polygons.boxes(), *sets)
    assert found == pytest.approx(expected, rel=1e-10, abs=1e-10)


def test_large_coordinates_lose_no_precision():
    a, b = box(0.1, 0.2, 10.3, 10.4), shapely.Polygon([(1, 1), (12, 3), (4, 11)])
    far = [
        shapely.transform(shape, lambda xy: xy + np.array([740_000, 3_730_000])) for shape in (a, b)
    ]
    assert iou_batch.iou(*far, "exact") == pytest.approx((a & b).area / (a | b).area, rel=1e-9)
