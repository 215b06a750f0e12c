"""Choosing the grid for layers that have no tiles, and placing them on it.

The first rows give a guess, which nearly always holds. What counts is all the objects, so the order
of the files changes nothing.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.engine.execution.tasks import gather
from iou_batch.engine.layers.grid import Grid, box_around, wanted_sizes
from iou_batch.engine.layers.listed_tiles import ListedTiles
from iou_batch.engine.layers.placing import Layers
from iou_batch.engine.plan.fences import area_misses
from iou_batch.engine.plan.recalling import recalled_or_found
from iou_batch.engine.plan.survey import make_readable
from iou_batch.engine.score.layout import Ground
from iou_batch.errors import InputError
from iou_batch.geometry.crs import LON_LAT, keeps_areas, parse_crs, reproject, same_crs
from iou_batch.geometry.decoding import decode
from iou_batch.geometry.world import FARTHEST_LONGITUDE, WORLD
from iou_batch.inputs.facts import Facts, Portion
from iou_batch.inputs.pieces import Piece
from iou_batch.inputs.tiles.lattice import Lattice
from iou_batch.inputs.tiles.tile_list import TileList
from iou_batch.job.settings import MAX_TILE_SIDE
from iou_batch.kernels.compiler import Array
from iou_batch.metrics.records import split_row_id
from iou_batch.outputs.memo import key_of

SQUARES_PER_ROW = 16  # that large objects may cover, before the squares are made larger
FEWEST_SQUARES = 1 << 16
MAX_SQUARES = 1 << 22


def lay_grid(layers: Layers, facts: Sequence[Facts]) -> Ground:
    settings, given = layers.inputs.job.tiles, layers.inputs.job.tiles.width_and_height
    resolution, rows = float(settings.resolution or 1), sum(own.rows for own in facts)
    most = max(SQUARES_PER_ROW * rows, MAX_SQUARES if given else FEWEST_SQUARES)
    most = 1 << (most - 1).bit_length()  # so that a few more rows make the same grid
    boxes, wanted = first_look(layers, facts)
    side = _median(wanted)
    grid = Grid(truths_crs(facts), resolution, given or (side, side), layers.cutting.margin, most)
    grid, least = replace(grid, crs=fitting(grid.crs, boxes)), 1.0
    while True:
        placed = layers.place(facts, grid)
        spreads = [each for own in placed for each in own.spreads]
        least = max(least, np.sqrt(sum(each.area for each in spreads) / most))
        if least > (np.sqrt(np.prod(given)) if given else MAX_TILE_SIDE):
            raise InputError(
                f"The objects cover over {most:,} tiles of the grid. Check their coordinates, or "
                "raise tiles.size or tiles.resolution."
            )
        sizes = (np.sum([each.sizes for each in own.spreads], axis=0) for own in placed)
        side = _median(next((each for each in sizes if np.any(each)), np.zeros(1)))
        side = max(side, 1 << int(np.ceil(np.log2(least))))
        boxes = np.array([each.box for each in spreads]).reshape(-1, 4)
        better = replace(grid, crs=fitting(grid.crs, boxes), size=given or (side, side))
        if better == grid:
            break
        grid = better
    ids = pc.unique(pa.concat_arrays([own.counts.ids for own in placed]))
    if not len(ids):
        nothing = InputError("There is nothing to score: neither layer has a polygon.")
        raise area_misses(layers.inputs) if layers.inputs.area else nothing
    tiles = grid.tiles(ids)
    placing = key_of([grid, ids.sort() if any(own.untiled for own in placed) else None])
    placed, order = with_regions(layers, placed, grid, tiles)
    # From the CRS's own origin, so that new squares move no others.
    across, _, left, _, down, top = tiles.frames.transforms.T
    origins = np.rint(np.stack([left / across, top / down], axis=1)).astype(np.int64)
    lattice = None if grid.crs == WORLD else Lattice(origins, 1)
    return Ground(
        tiles, placed, [], order=order, grid_size=grid.size, lattice=lattice, placing=placing
    )


def with_regions(
    layers: Layers, placed: Sequence[Facts], grid: Grid, tiles: TileList
) -> tuple[list[Facts], Array]:
    """With the large regions on the tiles that the objects made. Also those tiles' order."""
    order = np.argsort(grid.order_of(grid.keys_of(tiles.ids)))
    if not any(own.untiled for own in placed):
        return list(placed), order
    return layers.place(placed, ListedTiles(tiles, grid.margin, order), "regions"), order


def truths_crs(facts: Sequence[Facts]) -> str:
    """If it has just one. With no truth, the predictions' stands in."""
    first, *others = (
        space.crs for space in next(own.spaces for own in facts if own.spaces).values()
    )
    return first if all(same_crs(first, each) for each in set(others)) else WORLD


def fitting(crs: str, boxes: Array) -> str:
    """The CRS if it keeps the areas in all these boxes, or else the Earth's."""
    boxes = boxes[boxes[:, 0] <= boxes[:, 2]]
    if crs == WORLD or not len(boxes):
        return crs if parse_crs(crs).is_projected or parse_crs(crs).is_engineering else WORLD
    return crs if keeps_areas(crs, box_around(boxes)) else WORLD


def _median(sizes: Array) -> int:
    return 1 << int(np.searchsorted(np.cumsum(sizes), sizes.sum() / 2))


class _Look(NamedTuple):
    box: list[float]  # empty if there are no shapes
    sizes: list[int]


def first_look(layers: Layers, facts: Sequence[Facts]) -> tuple[Array, Array]:
    """At the first rows of the truth, if it has any: a box around them, and the sizes of tile that
    they want. Refuses what are no places."""
    workplace, resolution = layers.workplace, float(layers.inputs.job.tiles.resolution or 1)

    def look(portions: list[Portion]) -> list[_Look]:
        make_readable(workplace, layers.inputs, portions)
        return list(map(look_at, portions))

    def look_at(portion: Portion) -> _Look:
        for piece in portion.pieces:
            ((boxes, file),) = gather(workplace.executor, _first_boxes, None, [piece])
            if len(boxes):
                _check_places(boxes, crs := portion.facts.spaces[file].crs, portion.facts)
                return _Look(
                    box_around(boxes).tolist(), wanted_sizes(boxes, crs, resolution).tolist()
                )
        return _Look([], [])

    for portion in (each for own in facts for each in own.portions):
        ((box, sizes),) = recalled_or_found(
            workplace.memo, _Look, [portion], lambda each: each.key_for("first look"), look
        )
        if box:
            return np.array([box]), np.array(sizes)
    return np.empty((0, 4)), np.zeros(1)


def _first_boxes(_: None, piece: Piece) -> tuple[Array, int]:
    for table in filter(len, piece.tables()):
        files = split_row_id(table["row_id"].to_numpy())[1]
        boxes = decode(table["geometry"])[0].boxes()
        if len(found := np.flatnonzero(boxes[:, 0] <= boxes[:, 2])):
            return boxes[found[files[found] == files[found[0]]]], int(files[found[0]])
    return np.empty((0, 4)), 0


def _check_places(boxes: Array, name: str, facts: Facts) -> None:
    extents = (boxes[:, 2:] - boxes[:, :2]).min(axis=1)
    if facts.assumed_crs and np.median(extents) >= 1:
        raise InputError(
            f"{min(facts.assumed_crs)} declares no CRS, so it is read as longitude and latitude, "
            "and then its objects are a degree or more across. Set truth.crs and predictions.crs: "
            'to "pixels", to their CRS, or to "OGC:CRS84" if that is right.'
        )
    if (crs := parse_crs(name)).is_engineering:
        return
    middle = np.argsort(boxes[:, 0] + boxes[:, 1])[len(boxes) // 2]
    point = (boxes[middle, :2] + boxes[middle, 2:]) / 2
    lon, lat = reproject(point[None], name, LON_LAT)[0]
    if not (abs(lon) <= FARTHEST_LONGITUDE and abs(lat) <= 90):
        raise InputError(
            f"Coordinates such as ({point[0]:.10g}, {point[1]:.10g}) are not in {crs.name}. Give "
            'the right CRS as truth.crs and predictions.crs, or "pixels" if that is what they are.'
        )
