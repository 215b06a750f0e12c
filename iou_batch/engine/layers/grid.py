"""The grid that a job lays over layers that have no tiles. Its tiles are the squares with objects.

In a CRS that keeps areas true, it is fixed to the origin and has no bounds. Otherwise it covers the
Earth, in bands of latitude. All bands are on one equal-area map, and each has pixels that are
square on its own ground. So an object's fragments add up, and no place's scores depend on
another's.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.engine.layers.placing import Placed
from iou_batch.errors import InputError
from iou_batch.geometry import antimeridian, world
from iou_batch.geometry.crs import Space, parse_crs, same_crs, units_of
from iou_batch.geometry.georeference import Frames
from iou_batch.geometry.projection import is_small, small_boxes_in
from iou_batch.geometry.world import WORLD
from iou_batch.inputs.facts import Spread
from iou_batch.inputs.tiles.fragments import Cut, Cutting, in_pixels, join_fragments
from iou_batch.inputs.tiles.tile_list import TileList, bare_tiles
from iou_batch.job.settings import MAX_TILE_SIDE
from iou_batch.kernels import areas
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.polygons import OUTWARD, Polygons, join_polygons
from iou_batch.kernels.pruning import prune
from iou_batch.kernels.ragged import counting
from iou_batch.kernels.touching import interleaved
from iou_batch.outputs.memo import key_of

SMALLEST_TILE = 1024
OBJECTS_ACROSS = 16
MOST_COPIES = 9  # an object whose box has more squares is cut
BANDS_PER_HALVING = 32  # of a parallel's length: so a pixel is square to 2%
BANDS = 10 * BANDS_PER_HALVING  # in a hemisphere; the last begins 6 km from the pole
BITS = 26  # of a column or a row in a square's key
OFFSET = 1 << BITS - 1


class Bands(NamedTuple):
    """From south to north. Columns and rows count from a band's left and bottom."""

    left: float
    bottoms: Array
    steps: Array  # (bands, 2): a pixel's width and height in the CRS
    pixels: Array  # (bands, 2): how many there are across and up

    def of(self, y: Array) -> Array:
        return np.searchsorted(self.bottoms[1:], y, side="right")

    def origins(self, band: Array) -> Array:
        return np.stack([np.full(len(band), self.left), self.bottoms[band]], axis=1)


@lru_cache
def bands_of(crs: str, resolution: float) -> Bands:
    if crs != WORLD:
        step = resolution / units_of(crs).metres
        return Bands(0.0, np.zeros(1), np.full((1, 2), step), np.full((1, 2), 1 << 62))
    scales = 0.5 ** (np.arange(BANDS + 1) / BANDS_PER_HALVING)
    tops = np.append(world.y_at_scale(scales[1:-1]), world.POLE)
    y, north = 0.0, []
    for top, scale in zip(tops, np.sqrt(scales[:-1] * scales[1:]), strict=True):
        # A whole number of pixels goes round the Earth, and each has the area that was asked for.
        columns = max(round(world.TURN * scale / resolution), 1)
        width = world.TURN / columns
        height = resolution**2 / width
        if (rows := int(np.ceil((top - y) / height))) > 0:
            north.append((y, y := y + rows * height, width, height, columns, rows))
    table = np.array(north)
    bottoms = np.append(-table[::-1, 1], table[:, 0])
    both = np.concatenate([table[::-1], table])
    return Bands(-world.TURN / 2, bottoms, both[:, 2:4], both[:, 4:].astype(np.int64))


def wanted_sizes(boxes: Array, crs: str, resolution: float) -> Array:
    """How many of these objects want tiles of each power of two."""
    units = units_of(crs)
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    metres = np.maximum(width * units.east_metres(boxes[:, 1]), height * units.metres)
    pixels = np.clip(metres * (OBJECTS_ACROSS / resolution), SMALLEST_TILE, MAX_TILE_SIDE)
    return np.bincount(
        np.ceil(np.log2(pixels)).astype(np.int64), minlength=MAX_TILE_SIDE.bit_length()
    )


@dataclass(frozen=True)
class Grid:
    crs: str
    resolution: float  # metres
    size: tuple[int, int]
    margin: int  # objects this many pixels from a square are sent to it too
    most_squares: float = np.inf  # that large objects may cover; past it, none is cut
    cuts_regions = False

    @property
    def key(self) -> str:
        return key_of(self)

    @property
    def bands(self) -> Bands:
        return bands_of(self.crs, self.resolution)

    def place(self, boxes: Array, space: Space) -> Placed:
        moved = small_boxes_in(boxes, space.crs, self.crs)
        fits = np.isfinite(moved).all(axis=1)
        if self.crs == WORLD or not same_crs(space.crs, self.crs):
            fits &= is_small(boxes, space.crs) & is_small(moved, self.crs)
        small = np.flatnonzero(fits)
        moved = moved[small]
        if self.crs == WORLD:
            moved[:, ::2] -= world.TURN * np.rint(moved[:, :1] / world.TURN)
        band = self.bands.of(moved[:, 1])
        pixels = self._pixels(moved, band)
        low, high = self._squares(pixels)
        across, up = (high - low).T
        fits = np.abs(pixels).max(axis=1, initial=0) < (OFFSET - 1) * min(self.size)
        fits &= across * up <= MOST_COPIES
        if self.crs == WORLD:
            fits &= ((pixels[:, :2] >= 0) & (pixels[:, 2:] <= self.bands.pixels[band])).all(axis=1)
        owner, square = counting(across * up * fits)
        rows, columns = np.divmod(square, across[owner])
        keys = _keys(band[owner], low[owner, 0] + columns, low[owner, 1] + rows)
        is_large = np.ones(len(boxes), np.bool_)
        is_large[small[fits]] = False
        spread = Spread(box_around(moved[fits]), wanted_sizes(boxes, space.crs, self.resolution), 0)
        return Placed(small[owner], keys, is_large, [spread])

    def cut(self, polygons: Polygons, space: Space, cutting: Cutting) -> tuple[Cut, list[Spread]]:
        moved, lost, repaired = cutting.projected(polygons, space, self.crs, None)
        bands, none = self.bands, wanted_sizes(np.empty((0, 4)), space.crs, self.resolution)
        box, oriented = box_around(moved.boxes()), moved.compact()
        areas.orient(oriented)
        area = areas.areas(oriented).sum() / bands.steps[0].prod()
        if self.crs != WORLD:
            reach = (OFFSET - 1) * min(self.size) * bands.steps[0, 0]
            lost |= (np.abs(moved.boxes()) > reach).any(axis=1) & (
                moved.end_part > moved.first_part
            )
            if lost.any() and not parse_crs(self.crs).is_engineering:  # they need the Earth's grid
                box, area, lost = OUTWARD * np.inf, 0, np.zeros_like(lost)
                moved = moved._replace(end_part=moved.first_part)
        spreads = [Spread(box, none, area)]
        if area > self.most_squares * np.prod(self.size):
            return Cut(join_fragments([]), lost, repaired), spreads
        slack = cutting.margin * bands.steps[:, 0].max()
        moved = antimeridian.polygons_in_turns(
            moved,
            units_of(self.crs).turn * (self.crs == WORLD),
            bands.left - slack,
            slack - bands.left,
        )
        owner = np.flatnonzero((moved.end_part > moved.first_part) & ~lost)
        owner, keys, moved = self._descend(owner, moved.take(owner))
        fragments = in_pixels(owner, keys, moved, self._frames(keys), cutting)
        return Cut(join_fragments([fragments]), lost, repaired), spreads

    def ids_of(self, keys: Array) -> pa.Array:
        """A square's column and row, east and north; on the Earth's grid, after its band."""
        numbers = _split(keys)[self.crs != WORLD :]
        return pc.binary_join_element_wise(*(pa.array(n).cast(pa.string()) for n in numbers), "_")

    def order_of(self, keys: Array) -> Array:
        """Squares that are near each other mostly sort together."""
        band, column, row = _split(keys)
        order: Array = band << 2 * BITS | interleaved(column + OFFSET, row + OFFSET)
        return order

    def keys_of(self, ids: pa.Array) -> Array:
        numbers = (
            pc.split_pattern(ids, "_").flatten().cast(pa.int64()).to_numpy().reshape(len(ids), -1)
        )
        band = numbers[:, 0] if self.crs == WORLD else np.zeros(len(ids), np.int64)
        return _keys(band, numbers[:, -2], numbers[:, -1])

    def tiles(self, ids: pa.Array) -> TileList:
        """Row by row, from the north."""
        keys = self.keys_of(ids)
        band, column, row = _split(keys)
        order = np.lexsort((column, -row, -band))
        return self._tiles(ids.take(order), *self._frames(keys[order]))

    def tiles_around(self, ids: pa.Array, boxes: Array) -> TileList:
        """A tile that holds each box, on the pixels of the band that has its middle."""
        band = self.bands.of((boxes[:, 1] + boxes[:, 3]) / 2)
        pixels = self._pixels(boxes, band)
        low, high = np.floor(pixels[:, :2]), np.ceil(pixels[:, 2:])
        return self._tiles(ids, self._transforms(band, low, high), (high - low).astype(np.int64))

    def _tiles(self, ids: pa.Array, transforms: Array, sizes: Array) -> TileList:
        frames = Frames(transforms, np.zeros(len(ids), np.int64), (self.crs,))
        return replace(bare_tiles(ids), sizes=sizes, frames=frames)

    def _pixels(self, boxes: Array, band: Array) -> Array:
        """With the margin."""
        origins, steps = np.tile(self.bands.origins(band), 2), np.tile(self.bands.steps[band], 2)
        pixels: Array = (boxes - origins) / steps + self.margin * OUTWARD
        return pixels

    def _squares(self, pixels: Array) -> tuple[Array, Array]:
        """The first column and row of each box, and those past its last."""
        squares = np.clip(pixels / np.tile(self.size, 2), -OFFSET, OFFSET)
        low = np.floor(squares[:, :2]).astype(np.int64)
        return low, np.maximum(np.ceil(squares[:, 2:]).astype(np.int64), low + 1)

    def _frames(self, keys: Array) -> tuple[Array, Array]:
        band, *square = _split(keys)
        low = np.stack(square, axis=1) * self.size
        high = np.minimum(low + self.size, self.bands.pixels[band])
        return self._transforms(band, low, high), high - low

    def _transforms(self, band: Array, low: Array, high: Array) -> Array:
        (left, bottom), (width, height) = self.bands.origins(band).T, self.bands.steps[band].T
        zeros = np.zeros(len(band))
        terms = width, zeros, left + low[:, 0] * width, zeros, -height, bottom + high[:, 1] * height
        return np.stack(terms, axis=1)

    def _descend(self, owner: Array, polygons: Polygons) -> tuple[Array, Array, Polygons]:
        """Each object's squares, and what each needs of it."""
        bands, band = self.bands, np.zeros(len(owner), np.int64)
        if self.crs == WORLD:
            if bands.pixels.max() >= OFFSET * min(self.size):
                raise InputError("The Earth has too many tiles of this size. Raise tiles.size.")
            edges = np.append(bands.bottoms, -bands.bottoms[0])
            slack = self.margin * bands.steps.max(axis=0)

            def of_bands(_: Array, low: Array, high: Array) -> Array:
                sides = np.full(len(low), bands.left)
                boxes = np.stack([sides, edges[low[:, 0]], -sides, edges[high[:, 0]]], axis=1)
                windows: Array = boxes + np.tile(slack, 2) * OUTWARD
                return windows

            reach = polygons.boxes()[:, 1::2] + [-slack[1], slack[1]]
            low, high = bands.of(reach[:, :1]), bands.of(reach[:, 1:]) + 1
            source, low, polygons = _halved(polygons, low, high, of_bands)
            owner, band = owner[source], low[:, 0]

        def of_squares(source: Array, low: Array, high: Array) -> Array:
            pixels = np.hstack([low, high]) * np.tile(self.size, 2) + self.margin * OUTWARD
            own = band[source]
            windows: Array = np.tile(bands.origins(own), 2) + pixels * np.tile(bands.steps[own], 2)
            return windows

        low, high = self._squares(self._pixels(polygons.boxes(), band))
        if self.crs == WORLD:
            count = -(-bands.pixels[band] // self.size)
            low, high = np.clip(low, 0, count - 1), np.clip(high, 1, count)
        source, low, polygons = _halved(polygons, low, high, of_squares)
        return owner[source], _keys(band[source], *low.T), polygons


def _halved(
    polygons: Polygons, low: Array, high: Array, windows_of: Callable[[Array, Array, Array], Array]
) -> tuple[Array, Array, Polygons]:
    """Each object has a range of cells on each axis. Gives those that it touches: the object, the
    cell, and what the cell needs of it."""
    source, found = np.arange(len(low)), []
    while True:
        polygons, (crosses, covers) = prune(polygons, windows_of(source, low, high))
        is_one_cell = (high - low == 1).all(axis=1)
        done, going = (
            np.flatnonzero((crosses | covers) & each) for each in (is_one_cell, ~is_one_cell)
        )
        found.append((source[done], low[done], polygons.take(done).compact()))
        if not len(going):
            sources, cells, pieces = zip(*found, strict=True)
            return np.concatenate(sources), np.concatenate(cells), join_polygons(pieces)
        axis, first = (high - low)[going].argmax(axis=1), np.arange(len(going))
        middle, both = (low[going, axis] + high[going, axis]) // 2, np.tile(going, 2)
        source, low, high, polygons = source[both], low[both], high[both], polygons.take(both)
        high[first, axis] = low[first + len(going), axis] = middle


def _keys(band: Array, column: Array, row: Array) -> Array:
    keys: Array = (band << BITS | row + OFFSET) << BITS | column + OFFSET
    return keys


def _split(keys: Array) -> tuple[Array, Array, Array]:
    """The band, the column and the row."""
    last = (1 << BITS) - 1
    return keys >> 2 * BITS, (keys & last) - OFFSET, (keys >> BITS & last) - OFFSET


def box_around(boxes: Array) -> Array:
    return np.array(
        [
            boxes[:, n].min(initial=np.inf) if n < 2 else boxes[:, n].max(initial=-np.inf)
            for n in range(4)
        ]
    )
