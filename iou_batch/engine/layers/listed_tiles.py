"""Placing a layer's objects on tiles that are given: a tile list's, or a raster's windows."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from iou_batch.engine.layers.placing import Placed
from iou_batch.engine.plan.keys import tiles_content
from iou_batch.geometry.crs import LON_LAT, Space, same_crs, units_of
from iou_batch.geometry.projection import is_on_earth, is_small, small_boxes_in
from iou_batch.inputs.facts import Spread
from iou_batch.inputs.tiles.footprints import boxes_that_meet, common_crs, footprints
from iou_batch.inputs.tiles.fragments import Cut, Cutting, TileTree
from iou_batch.inputs.tiles.tile_list import TileList
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.polygons import Polygons
from iou_batch.outputs.memo import key_of

MOST_COPIES = 16  # an object whose box touches more tiles is cut


class ListedTiles:
    """A tile's key is its index."""

    cuts_regions = True

    def __init__(self, tiles: TileList, margin: int, order: Array) -> None:
        self._tiles, self._margin, self._ranks = (
            tiles.take(np.arange(len(tiles))),
            margin,
            np.argsort(order),
        )
        self._boxes: dict[str, Array] = {}

    @cached_property
    def key(self) -> str:
        return key_of([tiles_content(self._tiles), self._margin, self._ranks])

    def place(self, boxes: Array, space: Space) -> Placed:
        crs = space.crs if same_crs(space.crs, self._crs) else LON_LAT
        if crs not in self._boxes:
            self._boxes[crs] = footprints(self._tiles, crs, self._margin)
        moved, is_large = small_boxes_in(boxes, space.crs, crs), np.zeros(len(boxes), np.bool_)
        if units_of(crs).turn:
            is_large = ~(
                is_small(boxes, space.crs) & is_small(moved, crs) & is_on_earth(boxes, space.crs)
            )
        small = np.flatnonzero(~is_large)
        tile, owner = boxes_that_meet(self._boxes[crs], moved[small], crs)
        is_large[small] = np.bincount(owner, minlength=len(small)) > MOST_COPIES
        copied = ~is_large[small[owner]]
        return Placed(small[owner[copied]], tile[copied], is_large, [])

    def cut(self, polygons: Polygons, space: Space, cutting: Cutting) -> tuple[Cut, list[Spread]]:
        return self._tree.cut(polygons, space, cutting), []

    def ids_of(self, keys: Array) -> pa.Array:
        return self._tiles.ids.take(keys)

    def order_of(self, keys: Array) -> Array:
        order: Array = self._ranks[keys]
        return order

    @cached_property
    def _crs(self) -> str:
        return common_crs(self._tiles)

    @cached_property
    def _tree(self) -> TileTree:
        return TileTree(self._tiles, self._margin)
