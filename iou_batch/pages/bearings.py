"""What tells a reader where a picture is: its coordinates, its scale and which way is north."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from iou_batch.geometry import antimeridian
from iou_batch.geometry.crs import LON_LAT, parse_crs, same_crs, units_of
from iou_batch.kernels.compiler import Array
from iou_batch.pages.charts import axis_over
from iou_batch.pages.plane import MESH, Plane
from iou_batch.pages.wording import place_in_words, round_length

LONGEST_RULER = 0.25  # of a picture's longer side
SQUARE_ENOUGH = 0.05


class Bearings(NamedTuple):
    ruler: float  # the scale bar's length, as a share of the picture's longer side
    length: str
    north: float | None  # degrees clockwise from up; None in a local CRS, and on a pole
    middle: str | None
    window: str  # the picture's bounds, as `view --window` takes them
    code: str | None  # of their CRS
    crs_name: str


def bearings_of(plane: Plane) -> Bearings:
    steps, side = plane.on_the_ground(), max(plane.size)
    across, down = np.hypot(*steps).tolist()
    metres, length = round_length(LONGEST_RULER * side * across)
    if abs(down / across - 1) > SQUARE_ENOUGH:  # as in a raster of degrees
        length += " across"
    north = middle = None
    if (degrees := plane.degrees(plane.middle)) is not None:
        lon, lat = degrees[0].tolist()
        middle = place_in_words(lon, lat, places=5)
        if abs(lat) < 90 - 1e-7:
            right, below = np.linalg.lstsq(steps, np.array([0.0, 1]))[0]
            north = math.degrees(math.atan2(right, -below))
    return Bearings(
        metres / across / side, length, north, middle, _bounds(plane), *_names(plane.shown_crs)
    )


def where_it_lies(tile_id: str, tile: Plane) -> str:
    code, name = _names(tile.shown_crs)
    return f"Tile {tile_id!r} lies at {_bounds(tile)}, in {code or name}."


def ticks_along(plane: Plane, axis: int) -> list[tuple[float, str]]:
    """The pixels at which x is a round number on the bottom edge (axis 0), or y on the right."""
    pixels = np.tile(np.array(plane.size, np.float64), (257, 1))
    pixels[:, axis] *= np.linspace(0, 1, len(pixels))
    values = _coordinates(plane, pixels)[:, axis]
    if not np.isfinite(values).all():
        return []
    if values[0] > values[-1]:
        values, pixels = values[::-1], pixels[::-1]
    if not (np.diff(values) > 0).all():
        return []
    rounds = [value for value, _ in axis_over("", values[0], values[-1]).ticks]
    return [
        (float(np.interp(value, values, pixels[:, axis])), f"{value:.12g}")
        for value in rounds
        if values[0] <= value <= values[-1]
    ]


def _coordinates(plane: Plane, pixels: Array) -> Array:
    """Across 180°, x runs on past it."""
    xy = plane.to_map(pixels, plane.shown_crs).copy()
    if plane.shown_crs != plane.crs and (turn := units_of(plane.shown_crs).turn):
        middle = plane.to_map(plane.middle, plane.shown_crs)[0, 0]
        xy[:, 0] = middle + antimeridian.short_way(xy[:, 0] - middle, turn)
    return xy


def _bounds(plane: Plane) -> str:
    """To within a tenth of a pixel."""
    xy = _coordinates(plane, MESH * plane.size)
    bounds = np.append(xy.min(axis=0), xy.max(axis=0))
    places = math.ceil(-math.log10(max(np.ptp(xy, axis=0).min() / max(plane.size), 1e-12) / 5))
    return " ".join(f"{round(each, places) + 0:.15g}" for each in bounds.tolist())


@cache
def _names(crs: str) -> tuple[str | None, str]:
    if same_crs(crs, LON_LAT):
        return "EPSG:4326", "longitude and latitude"
    authority = parse_crs(crs).to_authority(min_confidence=90)
    return ":".join(authority) if authority else None, parse_crs(crs).name
