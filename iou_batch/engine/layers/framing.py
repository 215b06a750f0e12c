"""Tiles that are only names for polygons with a CRS. Each is given the ground that they span."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.engine.execution.tasks import gather
from iou_batch.engine.layers.grid import Grid
from iou_batch.engine.layers.own_grid import first_look, fitting, truths_crs
from iou_batch.engine.layers.placing import Layers
from iou_batch.engine.plan.recalling import recalled_or_found
from iou_batch.engine.plan.survey import make_readable
from iou_batch.geometry import antimeridian, world
from iou_batch.geometry.crs import same_crs
from iou_batch.geometry.decoding import decode
from iou_batch.geometry.projection import boxes_in_degrees, is_on_earth, is_small, small_boxes_in
from iou_batch.geometry.world import WORLD
from iou_batch.inputs.facts import Facts, Portion
from iou_batch.inputs.pieces import Piece
from iou_batch.inputs.sides.loader import Description
from iou_batch.inputs.tiles.ids import indices_in
from iou_batch.inputs.tiles.tile_list import TileList
from iou_batch.kernels.compiler import Array

MARGIN = 2  # pixels

_Boxes = tuple[list[str], bytes]  # some tiles' ids, and a box around some of each one's polygons


def framed(layers: Layers, facts: Sequence[Facts], tiles: TileList) -> TileList:
    workplace, crs = layers.workplace, fitting(truths_crs(facts), first_look(layers, facts)[0])
    portions = [portion for own in facts for portion in own.portions]

    def boxes_in(crs: str) -> Array:
        def find(missing: list[Portion]) -> list[list[_Boxes]]:
            make_readable(workplace, layers.inputs, missing)
            work = [(portion.side, piece) for portion in missing for piece in portion.pieces]
            found = iter(gather(workplace.executor, _boxes, (layers.sides, crs), work))
            return [[next(found) for _ in portion.pieces] for portion in missing]

        found = recalled_or_found(
            workplace.memo, list[_Boxes], portions, lambda each: each.key_for("boxes", crs), find
        )
        every = [each for own in found for each in own]
        tile = tiles.find(pa.array([name for ids, _ in every for name in ids], pa.string()))
        boxes = np.frombuffer(b"".join(content for _, content in every)).reshape(-1, 4)
        turn = world.TURN if crs == WORLD else 0
        return antimeridian.narrowest(boxes[tile >= 0], tile[tile >= 0], len(tiles), turn)

    boxes = boxes_in(crs)
    if fitting(crs, boxes) != crs:
        boxes = boxes_in(crs := WORLD)
    # A tile with nothing is put on another's ground.
    is_empty = ~(boxes[:, 0] <= boxes[:, 2])
    boxes[is_empty] = 0 if is_empty.all() else boxes[is_empty.argmin()]
    grid = Grid(crs, float(layers.rules.resolution or 1), (1, 1), MARGIN)
    around = grid.tiles_around(tiles.ids, boxes)
    return replace(tiles, sizes=around.sizes, frames=around.frames)


def _boxes(shared: tuple[Sequence[Description], str], work: tuple[int, Piece]) -> _Boxes:
    (sides, crs), (side, piece) = shared, work
    names, found = list[str](), [np.empty((0, 4))]
    for table in filter(len, piece.tables()):
        boxes, ids = decode(table["geometry"])[0].boxes(), pc.unique(table["tile_id"]).drop_null()
        tile = indices_in(table["tile_id"], ids)
        spaces = sides[side].space_of(table["row_id"].to_numpy())
        for index in np.unique(spaces):
            space = sides[side].spaces[index]
            own = (spaces == index) & (tile >= 0) & (boxes[:, 0] <= boxes[:, 2])
            own &= is_on_earth(boxes, space.crs)
            if crs == WORLD:
                degrees = boxes_in_degrees(boxes[own], space)
                degrees[:, 1::2] = degrees[:, 1::2].clip(-90, 90)
                moved = world.from_lon_lat(degrees.reshape(-1, 2)).reshape(-1, 4)
            else:
                moved = small_boxes_in(boxes[own], space.crs, crs).copy()
                if not same_crs(space.crs, crs):
                    moved[~is_small(moved, crs)] = -np.inf, -np.inf, np.inf, np.inf
            distinct, owners = np.unique(tile[own], return_inverse=True)
            names += ids.take(distinct).to_pylist()
            turn = world.TURN if crs == WORLD else 0
            found.append(antimeridian.narrowest(moved, owners, len(distinct), turn))
    return names, np.concatenate(found).tobytes()
