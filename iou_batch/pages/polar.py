"""Near a pole, a square of the job's own grid is a wedge of ground. It is drawn as one."""

from typing import NamedTuple

import numpy as np

from iou_batch.geometry.outlines import Outlines, outlines_of, outlines_of_pixels
from iou_batch.geometry.pixels import draw
from iou_batch.geometry.repair import from_shapely, to_shapely
from iou_batch.geometry.world import WORLD
from iou_batch.job.settings import Stencil
from iou_batch.kernels.compiler import Array
from iou_batch.pages.canvas import Window
from iou_batch.pages.plane import Plane

NEAR_A_POLE = 89.9
STEPS_ALONG_A_SIDE = 512


class Wedge(NamedTuple):
    plane: Plane  # in metres, with north up at its middle
    window: Window
    outlines: Outlines
    ground: Outlines


def wedge_of(
    tile: Plane | None, window: Window, outlines: Outlines, sizes: Array, stencil: Stencil
) -> Wedge | None:
    """What the run scored in this window, as exact polygons. None for any other sort of tile."""
    if tile is None or tile.crs != WORLD:
        return None
    degrees = tile.degrees(np.reshape(window, (2, 2)).mean(axis=0, keepdims=True))
    if degrees is None or abs(degrees[0, 1]) < NEAR_A_POLE:
        return None
    import shapely

    lon, lat = degrees[0].tolist()
    crs = f"+proj=aeqd +lat_0={np.sign(lat) * 90} +lon_0={lon} +datum=WGS84 +type=crs"
    plane = tile._replace(crs=crs, transform=np.array([1.0, 0, 0, 0, -1, 0]))
    if stencil != "exact":
        outlines = outlines_of_pixels(draw(outlines, sizes, stencil))
    shapes = to_shapely(outlines.as_polygons())
    shapes = shapely.make_valid(shapes, method="linework" if stencil == "exact" else "structure")
    frame = shapely.box(*window)
    step = max(window[2] - window[0], window[3] - window[1]) / STEPS_ALONG_A_SIDE
    cut = shapely.segmentize(shapely.intersection(np.append(shapes, frame), frame), step)
    moved = shapely.transform(cut, lambda pixels: plane.to_pixels(tile.to_map(pixels), WORLD))
    objects, ground = (outlines_of(from_shapely(each)) for each in (moved[:-1], moved[-1:]))
    return Wedge(plane, moved[-1].bounds, objects, ground)
