"""Reading a few tiles of a finished run again, to look at them."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.engine.layers.joins import Joins, joins_name
from iou_batch.engine.plan.fences import sectors_of
from iou_batch.engine.plan.records import Batch, Plan
from iou_batch.engine.plan.saving import load_plan
from iou_batch.engine.planning import Planned, make_plan
from iou_batch.engine.score.delivery import Delivery, Shared, map_batches
from iou_batch.engine.score.loading import load_batch, tile_of_rows
from iou_batch.engine.workplace import Workplace, on_threads
from iou_batch.errors import InputError
from iou_batch.geometry.outlines import join_outlines
from iou_batch.geometry.partition import AREA
from iou_batch.inputs.finding import Inputs, find_inputs
from iou_batch.inputs.identity import are_those_of, is_in_memory
from iou_batch.job.job import Job
from iou_batch.job.rules import Rules
from iou_batch.metrics.measuring import Shapes
from iou_batch.metrics.records import OVERLAP, Annotations, regions
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.phrases import some


class InputsChanged(InputError):
    """The inputs are not those that the run scored."""


class Inspected(NamedTuple):
    plan: Plan
    shapes: Shapes  # their tiles are indices in `plan.tiles`


def inputs_of(run: StoredRun) -> Inputs:
    """The very files that a run scored."""
    paths = (path for record in run.manifest.inputs.values() for path, _, _ in record.first)
    if any(map(is_in_memory, paths)) or not run.manifest.inputs:
        raise InputsChanged(
            "This run scored tables in memory, which cannot be read again. Score files to see "
            "pictures of the tiles, or to export objects; `keep_geometry` allows an export too."
        )
    try:
        inputs = find_inputs(msgspec.convert(run.manifest.job, Job))
    except InputError as error:
        raise InputsChanged(f"The run's inputs can no longer be read. {error}") from None
    if not are_those_of(inputs.files, run.manifest):
        raise InputsChanged(
            "The inputs have changed since this run. Run the job again to see them."
        )
    return inputs


def plan_of(run: StoredRun, workplace: Workplace, inputs: Inputs) -> Planned:
    """A run of another release has no plan that this one can follow, so one is made."""
    loaded = load_plan(run.folder, inputs)
    return Planned(loaded[0], None) if loaded else make_plan(workplace, inputs).planned


def inspect_tiles(run: StoredRun, tile_ids: Sequence[str]) -> Inspected:
    """The shapes on these tiles, just as the run had them."""
    inputs = inputs_of(run)
    with on_threads(inputs) as workplace:
        planned = plan_of(run, workplace, inputs)
        plan = planned.plan
        tiles = plan.tiles.find(pa.array(tile_ids, pa.string()))
        if (tiles < 0).any():
            unknown, first = tile_ids[int(tiles.argmin())], plan.tiles.ids[:4].to_pylist()
            raise InputError(f"The run has no tile {unknown!r}. Its tiles are {some(first)}.")
        tiles = np.unique(tiles)
        # A batch a tile, in the order in which the run read them.
        alone = plan.batches_of(
            list(tiles[np.argsort(plan.batch_of_tile[tiles], kind="stable"), None])
        )
        tables: dict[int, list[pa.Table]] = {side: [] for side in range(len(plan.sides))}

        def keep(_: Batch, own: list[pa.Table]) -> None:
            for side, table in enumerate(own):
                tables[side].append(table)

        located = planned.pieces_for(workplace, alone)
        map_batches(workplace, plan, located, alone, _own_rows, lambda: None, keep)
    (together,) = plan.batches_of([tiles])
    shapes = load_batch(
        plan.context, together, Delivery(tables, 0), together.sectors(plan.rules)
    ).shapes
    if together.fences is not None:
        shapes = _with_the_outside(shapes, together, together.fences, plan.rules)
    for name in map(joins_name, np.unique(plan.batch_of_tile[tiles])):
        if name in run.manifest.files:
            joins = Joins(*(column.to_numpy() for column in run.part(name).columns))
            shapes = shapes._replace(rows=joins.applied_to(shapes.rows))
    return Inspected(plan, shapes)


def _with_the_outside(shapes: Shapes, batch: Batch, fences: pa.Table, rules: Rules) -> Shapes:
    """With a region for the ground that is not in the area."""
    of_area = fences.filter(pc.equal(fences["zone"], AREA))
    split = sectors_of(of_area, batch.indices, batch.tiles.sizes, 1, rules).split
    joined = Shapes(
        Annotations.concatenate([shapes.rows, regions(batch.indices[split.tile], OVERLAP)]),
        join_outlines([shapes.outlines, split.rest]),
        np.concatenate([shapes.sizes, batch.tiles.sizes[split.tile]]),
    )
    return joined.take(np.argsort(joined.rows.tile, kind="stable"))


def _own_rows(shared: Shared, batch: Batch, delivery: Delivery) -> list[pa.Table]:
    tables = map(delivery.take, range(len(shared.context.loaders)))
    return [table.filter(tile_of_rows(table, batch) >= 0) for table in tables]
