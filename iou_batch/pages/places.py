"""The tiles' scores by place. Areas that lie far apart each get a map of their own."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from iou_batch.geometry import antimeridian
from iou_batch.kernels.compiler import Array
from iou_batch.metrics.ratios import ratio
from iou_batch.pages.palette import RAMP, ramp_colours
from iou_batch.pages.tile_scores import TileScores
from iou_batch.pages.wording import place_in_words, round_length
from iou_batch.phrases import counted, natural_order

WIDTH, HEIGHT, MARGIN, FOOT = 420, 260, 10, 20
MOST_MAPS = 6
MOST_ACROSS = 48  # past this, tiles are pooled into squares
MOST_SQUARES = 1500
SMALLEST_SQUARE = 0.45  # of the usual step between tiles
WIDE_GAP = 12  # in tiles
NARROWEST_RANGE = 0.2  # so that noise is not painted as contrast
METRES_A_DEGREE = 111_320
POLAR = 60
SAMPLE = 50


class Square(NamedTuple):
    x: float
    y: float
    colour: str
    name: str
    score: float


class Shape(NamedTuple):
    path: str  # as SVG has it
    colour: str
    name: str
    score: float
    label_at: tuple[float, float] | None  # if it has room for its name


class Map(NamedTuple):
    title: str
    note: str
    side: float
    squares: list[Square]
    ruler: tuple[float, str]  # the scale bar's length, and its label
    shapes: Sequence[Shape] = ()


class Atlas(NamedTuple):
    maps: list[Map]
    low: float
    high: float
    ramp: list[str]
    size: tuple[int, int] = (WIDTH, HEIGHT + FOOT)


class _Cells(NamedTuple):
    centres: Array  # in metres
    side: float
    scores: Array
    names: list[str]


def atlas_of(scores: TileScores, group_by: list[str]) -> Atlas | None:
    if "lon" not in scores.tiles.column_names:
        return None
    degrees = np.stack([scores.tiles[name].to_numpy() for name in ("lon", "lat")], axis=1)
    placed = np.flatnonzero(np.isfinite(degrees).all(axis=1) & (scores.total > 0))
    if len(placed) < 2:
        return None
    degrees[placed, 0] += antimeridian.gathering_shifts(np.tile(degrees[placed], 2))
    areas = _areas(degrees, placed)
    cells = [_cells(scores, area, in_metres(degrees[area])) for area in areas]
    low, high = colour_range(np.concatenate([each.scores for each in cells]))
    maps = [
        _map(each, _title(scores, area, degrees, group_by), degrees[area], (low, high))
        for area, each in zip(areas, cells, strict=True)
    ]
    return Atlas(maps, low, high, ramp_colours(np.linspace(0, 1, len(RAMP))))


def _areas(degrees: Array, placed: Array) -> list[Array]:
    """Cut at the widest empty band, while one is wide beside the tiles and the area it crosses."""
    areas, least = [placed], WIDE_GAP * _spacing(degrees[placed])
    while len(areas) < MOST_MAPS:
        cuts = []
        for position, area in enumerate(areas):
            extent = np.ptp(degrees[area], axis=0).max()
            for axis in (0, 1):
                order = area[np.argsort(degrees[area, axis])]
                gaps = np.diff(degrees[order, axis], prepend=degrees[order[0], axis])
                if gaps.max() > max(least, extent / 4):
                    cuts.append((gaps.max(), position, np.split(order, [gaps.argmax()])))
        if not cuts:
            break
        _, position, halves = max(cuts, key=lambda cut: cut[0])
        areas[position : position + 1] = halves
    return areas


def _spacing(points: Array) -> float:
    """The usual step from a tile to its nearest neighbour; 0 if they are all in one place."""
    x, y = points.T.copy()
    nearest = []
    for point in points[:: -(-len(points) // SAMPLE)]:
        steps = np.maximum(np.abs(x - point[0]), np.abs(y - point[1]))
        nearest.append(steps.min(where=steps > 0, initial=np.inf))
    return float(np.nan_to_num(np.median(nearest), posinf=0))


def is_round_a_pole(degrees: Array) -> bool:
    lon, lat = degrees.T
    return bool(np.ptp(lon) > 90 and (lat.min() > POLAR or lat.max() < -POLAR))


def which_way_up(degrees: Array) -> str:
    return "Seen from above the pole" if is_round_a_pole(degrees) else "North is up"


def in_metres(degrees: Array) -> Array:
    """Right of and below the top left corner."""
    metres = degrees * [math.cos(math.radians(degrees[:, 1].mean())), -1] * METRES_A_DEGREE
    if is_round_a_pole(degrees):
        lon, lat = np.radians(degrees[:, 0]), degrees[:, 1]
        outward = np.stack([np.sin(lon), np.cos(lon) * np.sign(lat)], axis=1)
        metres = outward * (90 - np.abs(lat))[:, None] * METRES_A_DEGREE
    from_corner: Array = metres - metres.min(axis=0)
    return from_corner


def _cells(scores: TileScores, area: Array, points: Array) -> _Cells:
    """A square a place if there is room; otherwise the squares of a grid. None covers another."""
    spacing = _spacing(points)
    finest = (points.max(axis=0) / [1, HEIGHT / WIDTH]).max() / MOST_ACROSS
    _, first, cell = np.unique(points.round(2) @ [1, 1j], return_index=True, return_inverse=True)
    centres = points[first]
    side = _least_step(centres) if len(centres) <= MOST_SQUARES else 0
    if len(centres) > 1 and side < max(finest, SMALLEST_SQUARE * spacing):
        side = max(finest, 1.5 * spacing, 1)  # any smaller, and some would fall between tiles
        squares = points // side
        _, first, cell = np.unique(squares @ [1, 1j], return_index=True, return_inverse=True)
        centres = squares[first] * side
    pooled = ratio(np.bincount(cell, scores.right[area]), np.bincount(cell, scores.total[area]))
    named = zip(scores.ids(area[first]), np.bincount(cell).tolist(), strict=True)
    names = [tile_id if count == 1 else counted(count, "tile") for tile_id, count in named]
    return _Cells(centres, side, pooled, names)


def _least_step(points: Array) -> float:
    """The side of the largest squares that these points have room for; 0 for a lone point."""
    steps = np.maximum(*(np.abs(each[:, None] - each) for each in points.T))
    return float(steps[np.triu_indices(len(points), 1)].min()) if len(points) > 1 else 0


def colour_range(scores: Array) -> tuple[float, float]:
    low, high = math.floor(scores.min() * 10) / 10, math.ceil(scores.max() * 10) / 10
    low = max(min(low, high - NARROWEST_RANGE), 0)
    return low, max(high, low + NARROWEST_RANGE)


def _title(scores: TileScores, area: Array, degrees: Array, group_by: list[str]) -> str:
    lon, lat = degrees[area].mean(axis=0).tolist()
    where = place_in_words(lon, lat, places=3)
    for column in group_by:
        values = scores.tiles[column].take(area).unique()
        if len(values) <= 2 and not values.null_count:
            return f"{' and '.join(sorted(values.to_pylist(), key=natural_order))}, at {where}"
    return where


def _map(cells: _Cells, title: str, degrees: Array, colours: tuple[float, float]) -> Map:
    side, room = cells.side or 1.0, np.array([WIDTH, HEIGHT]) - 2 * MARGIN
    extent = cells.centres.max(axis=0) + side
    scale = min((room / extent).min(), HEIGHT / 3 / side)
    corners = (cells.centres * scale + MARGIN + (room - extent * scale) / 2).round(1).tolist()
    fills = ramp_colours((cells.scores - colours[0]) / (colours[1] - colours[0]))
    squares = [
        Square(x, y, fill, label, score)
        for (x, y), fill, label, score in zip(
            corners, fills, cells.names, cells.scores, strict=True
        )
    ]
    pooled = ", pooled into squares" if len(squares) < len(degrees) else ""
    note = f"{counted(len(degrees), 'tile')}{pooled}. {which_way_up(degrees)}"
    return Map(
        title, note, round(side * scale, 1), squares, ruler_for(scale) if cells.side else (0, "")
    )


def ruler_for(scale: float) -> tuple[float, str]:
    """`scale` is how long a metre is on the map."""
    metres, label = round_length(WIDTH / 4 / scale)
    return round(metres * scale, 1), label
