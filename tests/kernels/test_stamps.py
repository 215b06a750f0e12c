"""Stamps against rasterio, and against spans where rasterio's rule for ties is its own."""

import numpy as np
import pytest
import shapely
from rasterio.features import rasterize

from iou_batch.geometry.outlines import outlines_of
from iou_batch.geometry.pixels import pixel_stencils
from iou_batch.geometry.repair import from_shapely
from iou_batch.geometry.stamped import stamped_stencils
from iou_batch.kernels.ragged import group

COUNT = 40


def tangles(rng, size, rounded):
    """Rings that cross themselves and leave the tile, with holes and parts that overlap."""

    def ring(middle):
        points = middle + rng.normal(0, rng.choice([0.4, 5, 60]), (rng.integers(3, 12), 2))
        return np.round(2 * points) / 2 if rounded else points

    def shape(middle):
        holes = [ring(middle) for _ in range(rng.integers(2))]
        return shapely.Polygon(ring(middle), holes)

    middles = rng.uniform(-20, np.add(size, 20), (COUNT, 2))
    return [shapely.MultiPolygon([shape(m) for _ in range(rng.integers(4))]) for m in middles]


def answers(stencils, rng):
    drawn = np.flatnonzero(stencils.areas)
    pairs = [each.ravel() for each in np.meshgrid(drawn, drawn)]
    sets = [group(rng.integers(3, size=n), rng.integers(COUNT, size=n), 3) for n in (30, 30, 4)]
    return pairs, sets, stencils.overlap(*pairs), stencils.cover(*sets)


def made(kind, shapes, size, *more):
    outlines, sizes = outlines_of(from_shapely(shapes)), np.tile(size, (COUNT, 1))
    ((_, stencils),) = kind(outlines, sizes, np.array([0, COUNT]), *more)
    return stencils


@pytest.mark.parametrize("seed", range(8))
def test_against_rasterio(seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([1, 63, 64, 128, 200], 2)
    shapes = tangles(rng, size, rounded=False)
    masks = np.zeros((COUNT, *size[::-1]), bool)
    for mask, shape in zip(masks, shapes, strict=True):
        for part in shape.geoms:
            mask |= rasterize([part], mask.shape).astype(bool)
    stencils = made(stamped_stencils, shapes, size)
    assert stencils.areas.tolist() == masks.sum(axis=(1, 2)).tolist()
    (a, b), sets, shared, covered = answers(stencils, rng)
    assert shared.tolist() == (masks[a] & masks[b]).sum(axis=(1, 2)).tolist()
    for index, areas in enumerate(covered):
        first, second, hidden = (masks[s.of(np.array([index]))[1]].any(axis=0) for s in sets)
        assert areas.tolist() == [(m & ~hidden).sum() for m in (first, second, first & second)]


@pytest.mark.parametrize("seed", range(20))
def test_the_very_pixels_and_boxes_of_spans(seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([8, 64, 65, 192, 300], 2)
    shapes = tangles(rng, size, rounded=True)
    stamps, spans = (
        made(stamped_stencils, shapes, size),
        made(pixel_stencils, shapes, size, "center"),
    )
    np.testing.assert_array_equal(stamps.boxes, spans.boxes)
    for ours, theirs in zip(
        *(answers(s, np.random.default_rng(0))[2:] for s in (stamps, spans)), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)
