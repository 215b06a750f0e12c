"""Where a Parquet file's row groups lie, as far as its footer says."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from iou_batch.geometry.encodings import BOX_FIELDS
from iou_batch.kernels.compiler import Array


def row_group_boxes(metadata: Any, geometry: str) -> Array:
    """A box for each, in the column's CRS. It is NaN where nothing is known."""
    stated = _stated(metadata, geometry)
    paths = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
    sources = list(_columns_of_sides(paths, geometry, stated))
    boxes = np.tile(_box_of_file(stated), (metadata.num_row_groups, 1))
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        found = [_by_statistics(group, columns) for columns in sources]
        if geometry in paths:
            found.append(_by_geometry_statistics(group.column(paths.index(geometry))))
        boxes[index] = next((box for box in found if np.isfinite(box).all()), boxes[index])
    return boxes


def _stated(metadata: Any, geometry: str) -> dict[str, Any]:
    with suppress(KeyError, TypeError, ValueError):
        return dict(json.loads(metadata.metadata[b"geo"])["columns"][geometry])
    return {}


def _box_of_file(stated: dict[str, Any]) -> Array:
    with suppress(KeyError, TypeError, ValueError, IndexError, OverflowError):
        return np.array(stated["bbox"], float).reshape(2, -1)[:, [0, 1]].ravel()
    return np.full(4, np.nan)


def _columns_of_sides(
    paths: list[str], geometry: str, stated: dict[str, Any]
) -> Iterator[list[int]]:
    """GeoParquet's covering box; and GeoArrow's own x and y."""
    with suppress(KeyError, TypeError, ValueError):
        yield [paths.index(".".join(stated["covering"]["bbox"][side])) for side in BOX_FIELDS]
    own = {path[-2:]: n for n, path in enumerate(paths) if path.startswith(f"{geometry}.")}
    if {".x", ".y"} <= own.keys():
        yield [own[".x"], own[".y"]] * 2


def _by_statistics(group: Any, columns: Sequence[int]) -> Array:
    found = [group.column(index).statistics for index in columns]
    if not all(each is not None and each.has_min_max for each in found):
        return np.full(4, np.nan)
    box = np.array([found[0].min, found[1].min, found[2].max, found[3].max], float)
    # A covering is often rounded to 32 bits, and not always outward.
    box += np.abs(box) * 2.0**-23 * np.array([-1, -1, 1, 1])
    # The box of a row that crosses 180 has its xmin east of its xmax.
    crosses = found[0].max > found[2].max or found[2].min < found[0].min
    return np.array([-180, box[1], 180, box[3]]) if crosses else box


def _by_geometry_statistics(column: Any) -> Array:
    found = column.geo_statistics
    return np.array([getattr(found, side, None) for side in BOX_FIELDS], float)
