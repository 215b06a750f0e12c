"""Making polygons valid, with GEOS, before their true areas are taken."""

import numpy as np
import pyarrow as pa

from iou_batch.geometry.decoding import decode, encode
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.polygons import Polygons
from iou_batch.kernels.validity import surely_valid


def repair(polygons: Polygons) -> tuple[Polygons, Array]:
    """Valid polygons, and which objects had to be changed."""
    doubtful = np.flatnonzero(~surely_valid(polygons))
    if not len(doubtful):
        return polygons, doubtful
    import shapely

    geometries = shapely.from_wkb(encode(polygons.take(doubtful)).to_numpy(zero_copy_only=False))
    invalid = ~shapely.is_valid(geometries)
    if not invalid.any():
        return polygons, doubtful[invalid]
    mended = shapely.make_valid(geometries[invalid], method="linework")
    return polygons.replace(doubtful[invalid], _from_shapely(mended)), doubtful[invalid]


def dissolve(polygons: Polygons) -> Polygons:
    """Each object as the union of its parts."""
    import shapely

    geometries = shapely.from_wkb(encode(polygons).to_numpy(zero_copy_only=False))
    return _from_shapely([shapely.union_all(shapely.get_parts(each)) for each in geometries])


def _from_shapely(geometries: object) -> Polygons:
    import shapely

    return decode(pa.chunked_array([shapely.to_wkb(geometries)], pa.large_binary()))[0]
