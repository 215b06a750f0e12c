"""A picture of a place, put together from those of the tiles that it lies on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from iou_batch.errors import InputError
from iou_batch.geometry.georeference import Frames
from iou_batch.inputs.tiles.footprints import common_crs, tiles_that_meet
from iou_batch.inputs.tiles.tile_list import TileList, bare_tiles
from iou_batch.kernels.compiler import Array
from iou_batch.pages.bearings import bearings_of, where_it_lies
from iou_batch.pages.canvas import USUAL_SIDE, Canvas, Window, on_tile
from iou_batch.pages.palette import INKS, LEFT_OUT
from iou_batch.pages.pictures import Picture
from iou_batch.pages.plane import Plane, plane_of, plane_over, shown_crs

MOST_TILES = 64
NO_TILE = tuple(channel // 2 for channel in INKS[LEFT_OUT].rgb)


class Place(NamedTuple):
    plane: Plane  # of the picture
    tiles: dict[str, Plane]  # those that it lies on, by id, in the order of the tile list


def place_at(tiles: TileList, window: Window, crs: str | None) -> Place:
    """With no `crs`, the window is in that which the tiles' pictures show."""
    tiles = tiles.take(np.flatnonzero((tiles.frames.crs >= 0) & tiles.sizes.all(axis=1)))
    if not len(tiles):
        raise InputError(
            "The run's tiles are not georeferenced. Name a tile, and give the window in its pixels."
        )
    plane = plane_over(window, crs or shown_crs(common_crs(tiles)), USUAL_SIDE)
    frames = Frames(plane.transform[None], np.zeros(1, np.int64), (plane.crs,))
    itself = replace(bare_tiles(pa.array([""])), sizes=np.array([plane.size]), frames=frames)
    # A tile that holds no pixel's centre only touches the picture.
    width, height = plane.size
    centres = plane.under(Canvas((0.5, 0.5, width, height), 1, int(width) - 1, int(height) - 1))
    found: dict[str, Plane] = {}
    for tile in tiles_that_meet(tiles, itself)[0].tolist():
        if (own := plane_of(tiles, tile)) and on_tile(own.box_around(centres), own.size):
            found[tiles.ids[tile].as_py()] = own
        if len(found) > MOST_TILES:
            raise InputError(
                f"The window {window} lies on over {MOST_TILES} tiles. Give a smaller one."
            )
    if not found:
        first = plane_of(tiles, 0)
        assert first
        raise InputError(
            f"The window {window}, in {bearings_of(plane).crs_name}, lies on none of the run's "
            f"tiles. {where_it_lies(tiles.ids[0].as_py(), first)}"
        )
    return Place(plane, found)


def joined(
    place: Place, pictures: Sequence[Picture], panels_of: Callable[[Picture], list[Array]]
) -> tuple[list[Array], bool]:
    """The panels, and whether tiles cover all of them. Where tiles overlap, the first shows."""
    width, height = map(int, place.plane.size)
    free = np.ones((height, width), np.bool_)
    wholes: list[Array] = []
    for picture in pictures:
        panels, tile = panels_of(picture), place.tiles[picture.tile_id]
        wholes = wholes or [np.full((height, width, 3), NO_TILE, np.uint8) for _ in panels]
        assert picture.plane
        left, top, right, bottom = _reach(place.plane, picture.plane)
        rows, columns = np.add(np.nonzero(free[top:bottom, left:right]), [[top], [left]])
        xy = place.plane.to_map(np.stack([columns, rows], axis=1) + 0.5)
        pixels = tile.to_pixels(xy, place.plane.crs)
        inside = ((pixels >= 0) & (pixels < tile.size)).all(axis=1)
        pixels = picture.plane.to_pixels(xy[inside], place.plane.crs)
        x, y = pixels.clip(0, np.subtract(picture.plane.size, 1)).astype(np.int64).T
        free[rows[inside], columns[inside]] = False
        for whole, panel in zip(wholes, panels, strict=True):
            whole[rows[inside], columns[inside]] = panel[y, x]
    return wholes, not free.any()


def _reach(whole: Plane, part: Plane) -> list[int]:
    """The pixels of the whole that the part may fall on."""
    box = on_tile(whole.box_around(part), whole.size) or (0, 0, 0, 0)
    return [max(math.floor(each) + step, 0) for each, step in zip(box, (-2, -2, 2, 2), strict=True)]
