"""Bringing outlines from their files' CRSs and their tiles' pixels into one CRS."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from iou_batch.geometry import antimeridian
from iou_batch.geometry.crs import LON_LAT, Space, check_tied, same_crs, units_of
from iou_batch.geometry.decoding import encode
from iou_batch.geometry.georeference import Frames, pixels_to_world
from iou_batch.geometry.projection import project
from iou_batch.inputs.tiles.tile_list import TileList
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.polygons import Polygons

IN_PIXELS = -1


class Outlined(NamedTuple):
    """Some rows of objects/, and their outlines."""

    rows: pa.Table
    polygons: Polygons
    space: Array  # of each: an index in the source's spaces, or IN_PIXELS of its tile


class Source(NamedTuple):
    """Where an export's outlines come from."""

    parts: Iterator[Outlined]
    spaces: Sequence[Space]
    tiles: TileList | None  # None if they are not georeferenced
    has_pixels: bool  # whether either side is in its tiles' pixels

    @property
    def crs_names(self) -> list[str]:
        names = [space.crs for space in self.spaces]
        if self.tiles and self.has_pixels:
            frames = self.tiles.frames
            names += [frames.names[crs] for crs in np.unique(frames.crs) if crs >= 0]
        return names


def target_crs(names: Sequence[str], needs_degrees: bool) -> str | None:
    """The one CRS that these all are, or else longitude and latitude. None is pixels."""
    if not names:
        return None
    if not needs_degrees and all(same_crs(names[0], name) for name in names):
        return names[0]
    mend = "Export to a GeoPackage, which keeps a run's CRS if it has only one."
    for name in names:
        check_tied(name, LON_LAT, ("the objects", "longitude and latitude"), mend)
    return LON_LAT


def placed(outlined: Outlined, source: Source, target: str | None) -> pa.Array:
    """As WKB, which is null for an object that has no place in the target."""
    polygons, space = outlined.polygons.compact(), outlined.space.copy()
    spaces = list(source.spaces)
    if source.tiles and len(own := np.flatnonzero(space == IN_PIXELS)):
        frames = source.tiles.frames.take(source.tiles.find(outlined.rows["tile_id"].take(own)))
        polygons = polygons.replace(own, _off_their_tiles(polygons.take(own), frames))
        space[own] = np.where(frames.crs < 0, IN_PIXELS, len(spaces) + frames.crs)
        spaces += map(Space, frames.names)
    is_lost = (space == IN_PIXELS) & (target is not None)
    for index in np.unique(space[space != IN_PIXELS]):
        own = np.flatnonzero(space == index)
        polygons = polygons.replace(own, _moved(polygons.take(own), spaces[index], str(target)))
    is_lost |= polygons.end_part == polygons.first_part
    return encode(polygons).take(pa.array(np.arange(len(space)), mask=is_lost))


def _off_their_tiles(polygons: Polygons, frames: Frames) -> Polygons:
    """Each in its tile's CRS, if that has one."""
    polygons = polygons.compact()
    begin, end = polygons.vertex_ranges()
    transforms = np.where(frames.crs[:, None] < 0, [1.0, 0, 0, 0, 1, 0], frames.transforms)
    owners = np.repeat(np.arange(len(begin)), end - begin)
    return polygons._replace(xy=pixels_to_world(polygons.xy, transforms, owners))


def _moved(polygons: Polygons, space: Space, target: str) -> Polygons:
    if same_crs(space.crs, target) and not units_of(target).turn:
        return polygons
    polygons = project(polygons, space, target, None, repairs=False).polygons
    if same_crs(target, LON_LAT):  # an input's longitudes may run on past 180
        polygons = polygons.compact()
        return antimeridian.folded(polygons, np.zeros(len(polygons.xy)))
    return polygons
