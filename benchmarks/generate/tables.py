"""Tiles and objects as Arrow tables, in pixels or on the ground."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.generate.scene import Objects
from benchmarks.workloads import Workload

CRS = "EPSG:32616"
WEST, NORTH = 500_000.0, 3_800_000.0
RESOLUTION = 0.5
WKB_HEADER = np.dtype([("order", "u1"), ("type", "<u4"), ("rings", "<u4"), ("points", "<u4")])


def tile_ids(tile: np.ndarray) -> pa.Array:
    digits = pc.utf8_lpad(pa.array(tile).cast(pa.string()), 7, "0")
    return pc.binary_join_element_wise("tile_", digits, "")


def tile_table(workload: Workload, georeferenced: bool = False) -> pa.Table:
    tile = np.arange(workload.tiles)
    size = np.full(workload.tiles, workload.tile_size, np.int32)
    columns = {"tile_id": tile_ids(tile), "width": size, "height": size}
    if georeferenced:
        origins = tile_origins(workload, tile).tolist()
        columns["transform"] = [[RESOLUTION, 0.0, x, 0.0, -RESOLUTION, y] for x, y in origins]
        columns["crs"] = [CRS] * workload.tiles
    return pa.table(columns)


def tile_origins(workload: Workload, tile: np.ndarray) -> np.ndarray:
    """The top left corners of tiles laid edge to edge in a square."""
    row, column = np.divmod(tile, math.ceil(math.sqrt(workload.tiles)))
    span = workload.tile_size * RESOLUTION
    return np.column_stack([WEST + column * span, NORTH - row * span])


def on_the_ground(workload: Workload, objects: Objects) -> Objects:
    origins = np.repeat(tile_origins(workload, objects.tile), np.diff(objects.offsets), axis=0)
    points = origins + objects.points * (RESOLUTION, -RESOLUTION)
    return objects._replace(points=points.round(3))


def object_table(objects: Objects) -> pa.Table:
    columns = {"tile_id": tile_ids(objects.tile), "geometry": _wkb(objects)}
    if objects.label is not None:
        columns["class"] = np.char.add("class_", objects.label.astype(str))
    if objects.score is not None:
        columns["score"] = objects.score
    return pa.table(columns)


def _wkb(objects: Objects) -> pa.Array:
    headers = np.ones(len(objects.tile), WKB_HEADER)
    headers["type"] = 3
    headers["points"] = np.diff(objects.offsets)
    return pc.binary_join_element_wise(
        _binary(headers, np.arange(len(headers) + 1) * WKB_HEADER.itemsize),
        _binary(objects.points, objects.offsets * 16),
        b"",
    )


def _binary(data: np.ndarray, offsets: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data.tobytes())]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)
