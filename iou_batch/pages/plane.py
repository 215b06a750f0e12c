"""Where a tile's pixels, or a picture's, lie on the map."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from iou_batch.errors import InputError
from iou_batch.geometry import antimeridian, world
from iou_batch.geometry.crs import LON_LAT, parse_crs, reproject, units_of
from iou_batch.geometry.georeference import pixels_to_world, world_to_pixels
from iou_batch.inputs.tiles.tile_list import TileList
from iou_batch.kernels.compiler import Array
from iou_batch.pages.canvas import Canvas, Window

# Shares of a rectangle's sides, all over it: in another CRS it bends, and may hold a pole.
MESH = np.stack(np.meshgrid(*[np.linspace(0, 1, 65)] * 2), axis=-1).reshape(-1, 2)


class Plane(NamedTuple):
    crs: str
    transform: Array  # as in `Frames`
    size: tuple[float, float]  # in pixels
    shown_crs: str  # that in which people are given its coordinates

    @property
    def middle(self) -> Array:
        return np.asarray(np.array([self.size]) / 2)

    def to_map(self, pixels: Array, crs: str | None = None) -> Array:
        owners = np.zeros(len(pixels), np.int64)
        xy = pixels_to_world(pixels, self.transform[None], owners)
        return reproject(xy, self.crs, crs or self.crs)

    def to_pixels(self, xy: Array, crs: str) -> Array:
        """Where x comes round again, the nearest time that it does."""
        xy = reproject(xy, crs, self.crs).copy()
        with np.errstate(invalid="ignore"):
            if turn := units_of(self.crs).turn:
                middle = self.to_map(self.middle)[0, 0]
                xy[:, 0] = middle + antimeridian.short_way(xy[:, 0] - middle, turn)
            return world_to_pixels(xy, self.transform[None], np.zeros(len(xy), np.int64))

    def degrees(self, pixels: Array) -> Array | None:
        """None in a local CRS, and off the Earth."""
        with suppress(InputError):
            degrees = self.to_map(pixels, LON_LAT)
            if np.isfinite(degrees).all() and (np.abs(degrees[:, 1]) <= 90).all():
                return degrees
        return None

    def on_the_ground(self) -> Array:
        """The metres east and north of a step right (first column) and down, at the middle."""
        from pyproj import Geod

        step = min(self.size) / 1000
        if (
            degrees := self.degrees(self.middle + np.array([[0, 0], [step, 0], [0, step]]))
        ) is None:
            return np.asarray(self.transform.reshape(2, 3)[:, :2] * units_of(self.crs).metres)
        bearings, _, metres = Geod(ellps="WGS84").inv(*degrees[[0, 0]].T, *degrees[1:].T)
        angles = np.radians(bearings)
        return np.asarray(np.stack([np.sin(angles), np.cos(angles)]) * metres / step)

    def box_around(self, other: "Plane") -> Window | None:
        """In these pixels. None if the other has no place in this CRS."""
        pixels = self.to_pixels(other.to_map(MESH * other.size), other.crs)
        if not len(pixels := pixels[np.isfinite(pixels).all(axis=1)].round(6)):
            return None
        (left, top), (right, bottom) = pixels.min(axis=0).tolist(), pixels.max(axis=0).tolist()
        return left, top, right, bottom

    def under(self, canvas: Canvas) -> "Plane":
        """That of a picture of some of these pixels."""
        transform = self.transform.reshape(2, 3) / canvas.scale
        transform[:, 2] = self.to_map(np.array([canvas.window[:2]], np.float64))[0]
        return self._replace(transform=transform.ravel(), size=(canvas.width, canvas.height))


def plane_of(tiles: TileList, tile: int) -> Plane | None:
    """None if it is not georeferenced."""
    frames = tiles.frames
    if frames.crs[tile] < 0 or not tiles.sizes[tile].all():
        return None
    crs, (width, height) = frames.names[frames.crs[tile]], tiles.sizes[tile].tolist()
    try:
        units_of(crs)
    except InputError:  # a job in pixels never reads its tiles' CRS, so that may be anything
        return None
    return Plane(crs, frames.transforms[tile], (width, height), shown_crs(crs))


def shown_crs(crs: str) -> str:
    """Nobody has data in the CRS of the job's own grid over the Earth."""
    return LON_LAT if crs == world.WORLD else crs


def plane_over(window: Window, crs: str, side: int) -> Plane:
    """A box on the map, in pixels that are square on the ground; `side` along its longer side."""
    left, bottom, right, top = window
    parse_crs(crs)
    if not (np.isfinite(window).all() and left < right and bottom < top):
        raise InputError(
            f"The window {window} is empty. Give it as xmin, ymin, xmax, ymax; across 180°, as in "
            "179.9 to 180.1."
        )
    units = units_of(crs)
    if units.is_angle and max(-bottom, top) > units.turn / 4:
        raise InputError(
            f"The window {window} lies past a pole. Give longitude before latitude, or name the "
            "window's CRS."
        )
    whole = Plane(crs, np.array([right - left, 0, left, 0, bottom - top, top]), (1, 1), crs)
    lengths = np.hypot(*whole.on_the_ground())
    width, height = np.rint(side * lengths / lengths.max()).clip(1).astype(int).tolist()
    transform = whole.transform / [width, 1, 1, 1, height, 1]
    return whole._replace(transform=transform, size=(width, height))
