"""Where a GeoTIFF lies, as GDAL would say, though without GDAL for the usual files."""

import math
import struct
from functools import lru_cache
from itertools import pairwise

from iou_batch.inputs.rasters.image import Header, Transform
from iou_batch.inputs.rasters.tiff import tags as tag
from iou_batch.inputs.rasters.tiff.tags import Tags

MODEL, RASTER_TYPE, GEOGRAPHIC_CRS, PROJECTED_CRS = 1024, 1025, 2048, 3072
ANGULAR_UNIT, LINEAR_UNIT, SEMI_MAJOR_AXIS, INVERSE_FLATTENING = 2054, 3076, 2057, 2059
CITATIONS = (1026, 2049, 3073)
PROJECTED, GEOGRAPHIC, PIXEL_IS_POINT, METRE, DEGREE = 1, 2, 2, 9001, 9102
# Web Mercator, and UTM on WGS 84, ETRS89 and NAD83. Other keys can override a code's unit, so a
# code is taken at its word only if its unit is known.
IN_METRES = {3857, *range(32601, 32661), *range(32701, 32761)}
IN_METRES |= {*range(25828, 25838), *range(26901, 26924)}
WGS_84 = {MODEL: GEOGRAPHIC, GEOGRAPHIC_CRS: 4326, ANGULAR_UNIT: DEGREE}
WGS_84_SHAPE = {SEMI_MAJOR_AXIS: 6378137, INVERSE_FLATTENING: 298.257223563}
IDENTITY = (1, 0, 0, 0, 1, 0)
MOST_REMEMBERED = 256
MOST_KEYS = 100
KEY_TAG_TYPES = ((tag.GEO_KEYS, 3), (tag.GEO_DOUBLES, 12), (tag.GEO_TEXT, 2))  # short, double, text

_named_by_gdal: dict[tuple[bytes, ...], str | None] = {}


def georeferencing(tags: Tags) -> tuple[Transform | None, str | None]:
    if (transform := _transform(tags)) is None:
        return None, None
    keys, doubles = tags.content(tag.GEO_KEYS), tags.content(tag.GEO_DOUBLES)
    if keys and not _keys_are_regular(tags, keys):  # GDAL may take some of them, or none
        header = _by_gdal(tags)
        return header.transform, header.crs
    is_point, crs = _read_keys(tags.order, keys, doubles)
    if is_point:  # the transform is of pixels' centres
        a, b, c, d, e, f = transform
        transform = a, b, c - (a * 0.5 + b * 0.5), d, e, f - (d * 0.5 + e * 0.5)
    if not all(map(math.isfinite, transform)):
        raise tags.damaged("its georeferencing is not finite")
    if transform == IDENTITY:
        return None, None
    if keys and not crs:
        crs = _ask_gdal(tags, (keys, doubles, tags.content(tag.GEO_TEXT)))
    return transform, crs


def _transform(tags: Tags) -> Transform | None:
    scale = tags.reals(tag.PIXEL_SCALE)
    if len(scale) >= 2 and scale[0] and scale[1]:
        if len(tie := tags.reals(tag.TIE_POINTS)) < 6:
            return None
        across, down = scale[0], -abs(scale[1])  # GDAL takes either sign to mean north up
        return across, 0.0, tie[3] - tie[0] * across, 0.0, down, tie[4] - tie[1] * down
    if len(m := tags.reals(tag.MATRIX)) == 16:
        return m[0], m[1], m[3], m[4], m[5], m[7]
    return None


def _keys_are_regular(tags: Tags, directory: bytes) -> bool:
    kinds = (tags.entries[each][1] == kind for each, kind in KEY_TAG_TYPES if each in tags.entries)
    counts = tags.count(tag.GEO_DOUBLES), tags.count(tag.GEO_TEXT)
    return all(kinds) and _is_regular(tags.order, directory, *counts)


@lru_cache(maxsize=MOST_REMEMBERED)
def _is_regular(order: str, directory: bytes, doubles: int, letters: int) -> bool:
    """Whether it has just the keys that it says, in order, and their values are all there."""
    if len(directory) % 8:
        return False
    (version, _, _, stated), *entries = struct.iter_unpack(f"{order}4H", directory)
    keys = [entry for entry in entries if any(entry)]  # some writers pad it with zeros
    room = {tag.GEO_DOUBLES: doubles, tag.GEO_TEXT: letters}
    return (
        version == 1
        and len(keys) <= stated <= len(entries) <= MOST_KEYS
        and keys == entries[: len(keys)]
        and all(before[0] < after[0] for before, after in pairwise(keys))
        and all(
            0 < count <= room.get(held_in, 0) - first if held_in else count == 1
            for _, held_in, count, first in keys
        )
    )


@lru_cache(maxsize=MOST_REMEMBERED)
def _read_keys(order: str, directory: bytes, doubles: bytes) -> tuple[bool, str | None]:
    """Whether pixels are points, and the CRS if it is plainly a well-known one."""
    entries = struct.iter_unpack(f"{order}4H", directory[8 : len(directory) // 8 * 8])
    reals = struct.unpack_from(f"{order}{len(doubles) // 8}d", doubles)
    keys: dict[int, float | None] = {}
    for key, held_in, _, value in entries:
        if key and key not in CITATIONS:
            is_real = held_in == tag.GEO_DOUBLES and value < len(reals)
            keys[key] = reals[value] if is_real else None if held_in else value
    is_point = keys.pop(RASTER_TYPE, None) == PIXEL_IS_POINT
    if (code := keys.get(PROJECTED_CRS)) in IN_METRES and MODEL in keys:
        usual = {MODEL: PROJECTED, PROJECTED_CRS: code, LINEAR_UNIT: METRE, ANGULAR_UNIT: DEGREE}
        if keys.items() <= usual.items():
            return is_point, f"EPSG:{code:.0f}"
    if {MODEL, GEOGRAPHIC_CRS} <= keys.keys() and keys.items() <= (WGS_84 | WGS_84_SHAPE).items():
        return is_point, "EPSG:4326"
    return is_point, None


def _ask_gdal(tags: Tags, keys: tuple[bytes, ...]) -> str | None:
    """Once for each set of keys: a folder of masks has few, and GDAL takes milliseconds."""
    try:
        return _named_by_gdal[keys]
    except KeyError:
        if len(_named_by_gdal) >= MOST_REMEMBERED:
            _named_by_gdal.clear()
        crs = _named_by_gdal[keys] = _by_gdal(tags).crs
        return crs


def _by_gdal(tags: Tags) -> Header:
    from iou_batch.inputs.rasters.gdal_image import header_by_gdal  # slow to import

    return header_by_gdal(tags.source)
