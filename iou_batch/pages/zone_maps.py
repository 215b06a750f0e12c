"""The zones, each in the colour of its score."""

import numpy as np
import pyarrow.compute as pc

from iou_batch.geometry import antimeridian
from iou_batch.geometry.decoding import decode
from iou_batch.geometry.repair import to_shapely
from iou_batch.kernels.polygons import Polygons
from iou_batch.outputs.run_folder import ZONES
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.pages.palette import RAMP, ramp_colours
from iou_batch.pages.places import (
    HEIGHT,
    MARGIN,
    WIDTH,
    Atlas,
    Map,
    Shape,
    colour_range,
    in_metres,
    ruler_for,
    which_way_up,
)
from iou_batch.phrases import counted

MOST_SHAPES, MOST_LABELS = 3000, 60
LETTER_WIDTH = 6.5


def zone_atlases(run: StoredRun, score: str) -> dict[str, Atlas]:
    """A map for each of the zones' columns, of the zones that have this score."""
    if ZONES not in run.manifest.files:
        return {}
    zones, atlases = run.part(ZONES), {}
    polygons = decode(zones["geometry"])[0]
    for column in run.manifest.zone_columns:
        totals = run.group_totals.filter(pc.field("group_by") == column)
        rows = pc.index_in(zones[column], totals["value"].combine_chunks())
        scores = totals[score].take(rows).to_numpy()
        shown = np.flatnonzero(~np.isnan(scores) & (polygons.end_part > polygons.first_part))
        if not 0 < len(shown) <= MOST_SHAPES:
            continue
        (low, high), (drawn, scale) = colour_range(scores[shown]), _fitted(polygons.take(shown))
        colours = ramp_colours((scores[shown] - low) / (high - low))
        names = [name or "no value" for name in zones[column].take(shown).to_pylist()]
        paths, places = _paths(drawn), _label_places(drawn, names)
        shapes = list(map(Shape, paths, colours, names, scores[shown].tolist(), places))
        note = f"{counted(len(set(names)), 'zone')}. {which_way_up(polygons.xy)}"
        # Where zones overlap, the first is drawn on top.
        own = Map(f"By {column}", note, 0, [], ruler_for(scale), shapes[::-1])
        atlases[column] = Atlas([own], low, high, ramp_colours(np.linspace(0, 1, len(RAMP))))
    return atlases


def _fitted(polygons: Polygons) -> tuple[Polygons, float]:
    """On the map; and how long a metre is there."""
    polygons = polygons.compact()
    _, parts = polygons.parts()
    alone = polygons._replace(first_part=parts, end_part=parts + 1)
    begin, end = alone.vertex_ranges()
    polygons.xy[:, 0] += np.repeat(antimeridian.gathering_shifts(alone.boxes()), end - begin)
    metres, room = in_metres(polygons.xy), np.array([WIDTH, HEIGHT]) - 2 * MARGIN
    scale = (room / metres.max(axis=0).clip(1)).min()
    points = (metres * scale + MARGIN + (room - metres.max(axis=0) * scale) / 2).round(1)
    return polygons._replace(xy=points), float(scale)


def _label_places(polygons: Polygons, names: list[str]) -> list[tuple[float, float] | None]:
    import shapely

    places: list[tuple[float, float] | None] = [None] * len(names)
    taken = shapely.Polygon()
    for index, shape in enumerate(to_shapely(polygons) if len(names) <= MOST_LABELS else ()):
        shape = shapely.make_valid(shape).buffer(1)  # so that halves cut at 180 are one
        seen, taken = shape.difference(taken), taken.union(shape)
        if seen.area:
            circle = shapely.maximum_inscribed_circle(seen, 1)
            if 2 * circle.length >= LETTER_WIDTH * max(len(names[index]), 4):
                places[index] = round(circle.coords[0][0], 1), round(circle.coords[0][1], 1)
    return places


def _paths(polygons: Polygons) -> list[str]:
    rings = []
    for ring in np.split(polygons.xy, polygons.ring_starts[1:-1]):
        moves = ring[np.diff(ring.round(), axis=0, prepend=np.inf).any(axis=1)]
        rings.append("M" + " ".join(f"{x:g},{y:g}" for x, y in moves.tolist()) + "z")
    firsts, ends = (
        polygons.part_starts[polygons.first_part],
        polygons.part_starts[polygons.end_part],
    )
    return ["".join(rings[a:b]) for a, b in zip(firsts, ends, strict=True)]
