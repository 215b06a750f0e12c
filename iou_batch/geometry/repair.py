"""Making polygons valid before their true areas are taken. GEOS does all but the plain cases."""

import numpy as np
import pyarrow as pa

from iou_batch.geometry.decoding import decode, encode
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.polygons import Polygons, join_polygons
from iou_batch.kernels.untangling import untangle
from iou_batch.kernels.validity import count_crossings


def repair(polygons: Polygons, sound: Array | bool = False) -> tuple[Polygons, Array]:
    """Valid polygons, and which objects had to be changed. The `sound` ones are left alone."""
    crossings = np.where(sound, 0, count_crossings(polygons))
    changed, mended = [], []
    if len(tangled := np.flatnonzero(crossings > 0)):
        loops, done = untangle(polygons.take(tangled), crossings[tangled])
        crossings[tangled[done]] = 0
        changed.append(tangled[done])
        mended.append(loops.take(done))
    if len(doubtful := np.flatnonzero(crossings)):
        import shapely

        geometries = to_shapely(polygons.take(doubtful))
        if (invalid := ~shapely.is_valid(geometries)).any():
            changed.append(doubtful[invalid])
            mended.append(from_shapely(shapely.make_valid(geometries[invalid], method="linework")))
    if not changed:
        return polygons, tangled
    objects = np.concatenate(changed)
    return polygons.replace(objects, join_polygons(mended)), np.sort(objects)


def dissolve(polygons: Polygons) -> Polygons:
    """Each object as the union of its parts."""
    import shapely

    geometries = to_shapely(polygons)
    return from_shapely([shapely.union_all(shapely.get_parts(each)) for each in geometries])


def to_shapely(polygons: Polygons) -> Array:
    import shapely

    geometries: Array = shapely.from_wkb(encode(polygons).to_numpy(zero_copy_only=False))
    return geometries


def from_shapely(geometries: object) -> Polygons:
    import shapely

    return decode(
        pa.chunked_array([shapely.to_wkb(np.asarray(geometries, object))], pa.large_binary())
    )[0]
