"""Scoring with no job file, from paths or from tables in memory."""

import os
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from iou_batch.api.result import Result
from iou_batch.api.runs import execute
from iou_batch.errors import InputError
from iou_batch.job.settings import Job


def score(
    truth: Any,
    predictions: Any,
    tiles: Any = None,
    *,
    tile_size: int | tuple[int, int] | None = None,
    output: str | os.PathLike[str] | None = None,
    set: Mapping[str, Any] | None = None,
    client: Any = None,
    **scoring: Any,
) -> Result:
    """Score paths, Arrow tables, (Geo)DataFrames or dicts of columns.

    Other keywords are the keys of [scoring], such as `stencil="exact"`. `set` gives any other key
    of a job file, as in `{"tiles.group_by": ["aoi"]}`. With no `output`, nothing is written.
    """
    given = {"truth": truth, "predictions": predictions, "tiles": tiles}
    tables = {n: _as_table(n, each) for n, each in given.items() if not _is_path(each)}
    paths = {name: each for name, each in given.items() if name not in tables}
    overrides = {f"scoring.{key}": value for key, value in scoring.items()} | dict(set or {})
    job = job_of(**paths, tile_size=tile_size, output=output, overrides=overrides)
    return execute(job, tables=tables, client=client)


def job_of(
    truth: Any = None,
    predictions: Any = None,
    tiles: Any = None,
    *,
    tile_size: Any,
    output: Any,
    overrides: Mapping[str, Any],
) -> Job:
    settings = {
        "name": "score",
        "output": output,
        "tiles": {"path": tiles, "size": tile_size},
        "truth": {"path": truth},
        "predictions": {"path": predictions},
    }
    return Job.from_dict(settings, overrides)


def _is_path(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(each, str | os.PathLike) for each in value)
    return value is None or isinstance(value, str | os.PathLike)


def _as_table(name: str, value: Any) -> pa.Table:
    try:
        if isinstance(value, list):
            keys = dict.fromkeys(key for row in value for key in row)
            value = {key: [row.get(key) for row in value] for key in keys}
        if hasattr(value, "active_geometry_name") and value.active_geometry_name:
            table = pa.table(value.to_arrow(geometry_encoding="WKB"))
            active = value.active_geometry_name  # the first geometry column is the one scored
            return table.select([active, *(n for n in table.column_names if n != active)])
        if isinstance(value, Mapping):
            return pa.table({key: _as_column(column) for key, column in value.items()})
        if hasattr(value, "iloc"):
            frame = value.reset_index() if set(value.index.names) - {None, *value} else value
            return pa.table({str(key): _as_column(column) for key, column in frame.items()})
        return pa.table(value)
    except (TypeError, ValueError, AttributeError, pa.ArrowException) as error:
        raise InputError(
            f"`{name}` should be a path, an Arrow table, a DataFrame or a dict of columns: {error}"
        ) from None


def _as_column(column: Any) -> Any:
    """Arrow takes neither shapely's geometries nor arrays of several dimensions as they are."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    first = next((each for each in column if each is not None), None)
    if hasattr(first, "wkb"):
        import shapely

        return pa.array(shapely.to_wkb(list(column)), pa.binary())
    if getattr(first, "ndim", 0) > 1 and first.dtype != object:  # type: ignore[union-attr]
        return pa.array([None if each is None else each.tolist() for each in column])
    return pa.array(column)
