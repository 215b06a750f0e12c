"""What the run made of each object on a few tiles, looked up in objects/."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.engine.inspection import Inspected
from iou_batch.inputs.tiles.ids import indices_in
from iou_batch.kernels.compiler import Array
from iou_batch.metrics.diagnosis import KINDS, NO_KIND
from iou_batch.metrics.records import OBJECT, split_row_id
from iou_batch.metrics.registry import matches_objects
from iou_batch.metrics.verdicts import IGNORED, STATUSES, TP
from iou_batch.outputs.parts import SIDE_NAMES
from iou_batch.outputs.run_folder import part_name
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.storage.files import concurrently

KEYS = ["tile_id", "side", "file", "row"]
PARTS_AT_ONCE = 8


class Verdicts(NamedTuple):
    """Of each loaded row."""

    status: Array
    kind: Array  # of error
    is_counted_here: Array  # a layer's object is counted on just one of its tiles


def look_up_verdicts(run: StoredRun, inspected: Inspected) -> Verdicts:
    plan, rows = inspected.plan, inspected.shapes.rows
    status, kind = np.full(len(rows), TP), np.full(len(rows), NO_KIND)
    here = np.zeros(len(rows), np.bool_)
    if not matches_objects(run.manifest.rules):
        return Verdicts(status, kind, here)
    objects = np.flatnonzero(rows.role == OBJECT)
    side, file, row = split_row_id(rows.row_id[objects])
    paths = plan.inputs.paths
    wanted = pa.table(
        {
            "tile_id": plan.tiles.ids.take(rows.tile[objects]).cast(pa.string()),
            "side": pa.array(SIDE_NAMES).take(side),
            "file": pa.array([paths[s][f] for s, f in zip(side, file, strict=True)], pa.string()),
            "row": row,
        }
    )
    of_layers = rows.copies[objects] > 0
    keys = _keys(wanted, of_layers)
    pending = np.ones(len(objects), np.bool_)
    own = {part_name("objects", n) for n in np.unique(plan.batch_of_tile[rows.tile])}
    for parts in _own_parts_first(run.manifest.parts["objects"], own):
        if not pending.any():
            break
        found = _candidates(run, parts, wanted, any_tile=bool(of_layers.any()))
        # An object of a layer is listed under one tile, which may not be this one.
        for anywhere in (False, True):
            row_of = indices_in(keys, _keys(found, np.full(len(found), anywhere)))
            hits = found.take(row_of[row_of >= 0])
            status[objects[row_of >= 0]] = indices_in(hits["status"], pa.array(STATUSES))
            kind[objects[row_of >= 0]] = indices_in(hits["kind"], pa.array(KINDS))
            listed_on = plan.tiles.find(hits["tile_id"].cast(pa.string()))
            here[objects[row_of >= 0]] = listed_on == rows.tile[objects[row_of >= 0]]
            pending &= row_of < 0
    status[objects[pending]] = IGNORED  # they lie outside the area, or cover nothing of a sample
    return Verdicts(status, kind, here)


def _own_parts_first(parts: Sequence[str], own: set[str]) -> Iterable[Sequence[str]]:
    if first := [part for part in parts if part in own]:
        yield first
    others = [part for part in parts if part not in own]
    yield from (others[n : n + PARTS_AT_ONCE] for n in range(0, len(others), PARTS_AT_ONCE))


def _candidates(run: StoredRun, parts: Sequence[str], wanted: pa.Table, any_tile: bool) -> pa.Table:
    def read(part: str) -> pa.Table:
        table = run.part(part, [*KEYS, "status", "kind"])
        column = "row" if any_tile else "tile_id"
        return table.filter(pc.is_in(table[column], wanted[column].unique()))

    return pa.concat_tables(concurrently(read, parts, remote=run.folder.remote))


def _keys(table: pa.Table, anywhere: Array) -> pa.Array:
    tile = pc.if_else(pa.array(anywhere), "", table["tile_id"])
    parts = (table[name].cast(pa.string()) for name in KEYS[1:])
    return pc.binary_join_element_wise(tile, *parts, "\0").combine_chunks()
