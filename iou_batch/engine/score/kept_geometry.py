"""objects/ as GeoParquet: each object's outline, in the CRS that it came in."""

import json

import numpy as np
import pyarrow as pa

from iou_batch.engine.plan.records import Batch, Context
from iou_batch.geometry.crs import parse_crs
from iou_batch.geometry.decoding import encode
from iou_batch.geometry.georeference import move_to_crs
from iou_batch.geometry.outlines import Outlines
from iou_batch.metrics.records import IGNORE, Annotations, split_row_id


def _crs_of(context: Context) -> str | None:
    """One column has one CRS: the first that an input declares."""
    return next((space.crs for each in context.loaders for space in each.description.spaces), None)


def geometry_column(context: Context, batch: Batch, rows: Annotations, given: Outlines) -> pa.Array:
    from iou_batch.geometry.tracing import traced  # few jobs keep geometry

    polygons, from_input = traced(given), rows.role <= IGNORE
    if target := _crs_of(context):
        sides = split_row_id(rows.row_id)[0]
        for index, side in enumerate(each.description for each in context.loaders):
            own = np.flatnonzero(from_input & (sides == index))
            crs = side.space_of(rows.row_id[own])
            for number, space in enumerate(side.spaces):
                move_to_crs(polygons, own[crs == number], space.crs, target)
            frames = batch.tiles.frames.take(
                np.searchsorted(batch.indices, rows.tile[own[crs < 0]])
            )
            located = np.flatnonzero(frames.crs >= 0)
            move_to_crs(polygons, own[crs < 0][located], frames.take(located), target)
            nowhere = own[crs < 0][frames.crs < 0]
            polygons.end_part[nowhere] = polygons.first_part[nowhere]
    return encode(polygons)


def as_geoparquet(table: pa.Table, context: Context) -> pa.Table:
    return table.replace_schema_metadata(geoparquet_metadata(_crs_of(context)))


def geoparquet_metadata(crs: str | None) -> dict[str, str]:
    projjson = crs and parse_crs(crs).to_json_dict()
    column: dict[str, object] = {"encoding": "WKB", "geometry_types": [], "crs": projjson}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    return {"geo": json.dumps(geo)}
