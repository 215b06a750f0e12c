"""WKB and WKT, held against GEOS."""

import pyarrow as pa
import shapely

from iou_batch.errors import InputError
from iou_batch.geometry.decoding import decode, first_srid, srids_of
from iou_batch.geometry.encodings import as_bytes
from iou_batch.kernels.wkb import MALFORMED
from tests.fuzz.files import other_reading

SHAPES = shapely.from_wkt(
    [
        "POLYGON ((0 0, 9.5 0, 9 9, 0 9, 0 0), (1 1, 2 1, 2 2, 1 1))",
        "MULTIPOLYGON (((0 0, 4 0, 4 4, 0 0)), ((5 5, 8 5, 8 8.25, 5 5)))",
        "POLYGON Z ((0 0 1, 4 0 2, 4 4 3, 0 0 1))",
        "GEOMETRYCOLLECTION (POINT (1 2), LINESTRING (0 0, 1 1), POLYGON ((0 0, 3 0, 3 3, 0 0)))",
        "POLYGON EMPTY",
    ]
)
NEIGHBOUR = SHAPES[1]


def wkb_seeds(_):
    placed = shapely.set_srid(SHAPES, 4326)
    ways = {}, {"byte_order": 0}, {"flavor": "iso"}, {"include_srid": True}
    return [each for way in ways for each in shapely.to_wkb(placed, **way)]


def wkt_seeds(_):
    return [(start + shape.wkt).encode() for shape in SHAPES for start in ("", "SRID=4326;")]


def open_ring(points):
    """As the product stores one."""
    points = [list(point) for point in points]
    while len(points) > 1 and points[-1] == points[0]:
        points.pop()
    return points


def parts_of(shape):
    """For each polygon, its rings' points."""
    if hasattr(shape, "geoms"):
        return [part for member in shape.geoms for part in parts_of(member)]
    rings = [shapely.get_coordinates(ring).tolist() for ring in shapely.get_rings(shape)]
    return [[open_ring(ring) for ring in rings if ring]] if any(rings) else []


def decoded(column):
    """Each value's parts, in the same form; None for a bad row."""
    (xy, rings, parts, first, end), statuses = decode(pa.chunked_array(column))

    def part(n):
        return [xy[rings[r] : rings[r + 1]].tolist() for r in range(parts[n], parts[n + 1])]

    return [
        [part(n) for n in range(first[row], end[row])] if status < MALFORMED else None
        for row, status in enumerate(statuses)
    ]


def assert_same_shape(ours, read, source):
    if ours is not None and (theirs := other_reading(read, source)) is not None:
        assert ours == parts_of(theirs), f"{ours} is not {theirs}"


def check_value(content, _):
    """Alone, so that a read past its end is out of bounds; and between two others."""
    column = as_bytes(pa.array([content], pa.large_binary()))
    first_srid(column), srids_of(column)
    (ours,) = decoded([column])
    among = decoded([pa.array([NEIGHBOUR.wkb, column[0].as_py(), NEIGHBOUR.wkt.encode()])])
    assert among == [parts_of(NEIGHBOUR), ours, parts_of(NEIGHBOUR)]
    if ours is None:
        raise InputError("a bad row")
    assert_same_shape(ours, _by_geos, content)


def _by_geos(content):
    if content[0] <= 1:
        return shapely.from_wkb(content)
    return shapely.from_wkt(content.decode().removeprefix("SRID=4326;"))
