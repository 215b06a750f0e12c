"""Scoring with no job file, from paths or from tables in memory."""

import os
from collections.abc import Mapping
from typing import Any

from iou_batch.api.in_memory import as_masks, as_table, masks_as_table, tiles_of_masks
from iou_batch.api.result import Result
from iou_batch.api.runs import execute
from iou_batch.errors import InputError
from iou_batch.job.job import Job
from iou_batch.job.settings import SIDES


def score(
    truth: Any,
    predictions: Any,
    tiles: Any = None,
    *,
    name: str = "score",
    tile_size: int | tuple[int, int] | None = None,
    area: Any = None,
    zones: Any = None,
    output: str | os.PathLike[str] | None = None,
    set: Mapping[str, Any] | None = None,
    client: Any = None,
    **scoring: Any,
) -> Result:
    """Score paths, Arrow tables, (Geo)DataFrames, dicts of columns, or masks as arrays.

    Other keywords are the keys of [scoring], such as `stencil="exact"`. `set` gives any other key
    of a job file, as in `{"tiles.group_by": ["aoi"]}`. `area` and `zones` are paths or tables too.
    With no `output`, nothing is written. `name` is what `compare` and the history call the run.
    """
    given = {
        "truth": truth,
        "predictions": predictions,
        "tiles": tiles,
        "area": area,
        "zones": zones,
    }
    arrays = {side: masks for side in SIDES if (masks := as_masks(side, given[side]))}
    if len({len(masks) for masks in arrays.values()}) > 1:
        counts = " and ".join(str(len(masks)) for masks in arrays.values())
        raise InputError(
            f"The truth and the predictions have {counts} masks. Give one each a tile."
        )
    given |= {side: masks_as_table(masks) for side, masks in arrays.items()}
    if arrays and tiles is None:
        given["tiles"] = tiles_of_masks(next(iter(arrays.values())))
    tables = {n: as_table(n, each) for n, each in given.items() if not _is_path(each)}
    paths = {n: each for n, each in given.items() if n not in tables}
    overrides = {f"scoring.{key}": value for key, value in scoring.items()} | dict(set or {})
    job = job_of(**paths, name=name, tile_size=tile_size, output=output, overrides=overrides)
    return execute(job, tables=tables, client=client)


def job_of(
    truth: Any = None,
    predictions: Any = None,
    tiles: Any = None,
    *,
    area: Any = None,
    zones: Any = None,
    name: str = "score",
    tile_size: Any,
    output: Any,
    overrides: Mapping[str, Any],
) -> Job:
    settings = {
        "name": name,
        "output": output,
        "tiles": {"path": tiles, "size": tile_size},
        "truth": {"path": truth},
        "predictions": {"path": predictions},
        "area": {"path": area},
        "zones": {"path": zones},
    }
    return Job.from_dict(settings, overrides)


def _is_path(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(each, str | os.PathLike) for each in value)
    return value is None or isinstance(value, str | os.PathLike)
