"""The outlines of a run that kept none, from its inputs.

They are found in the inputs' order, and wait on disk, each under its part of objects/. So the run's
parts need not be the batches of any plan.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from iou_batch.engine.inspection import plan_of
from iou_batch.engine.progress import Stages
from iou_batch.engine.workplace import on_threads
from iou_batch.errors import InputError
from iou_batch.exporting.placement import IN_PIXELS, Outlined, Source
from iou_batch.exporting.searches import search_for
from iou_batch.exporting.selection import Selection
from iou_batch.exporting.sought import find_sought
from iou_batch.exporting.spill import Spill
from iou_batch.geometry.decoding import decode
from iou_batch.geometry.repair import dissolve
from iou_batch.inputs.finding import Inputs
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import run_starts

FOUND = pa.schema({"position": pa.int64(), "geometry": pa.large_binary(), "space": pa.int64()})


@contextmanager
def reread_source(selection: Selection, inputs: Inputs, stages: Stages) -> Iterator[Source]:
    """The inputs are not searched until the first part is asked for."""
    with on_threads(inputs, stages=stages) as workplace, tempfile.TemporaryFile() as file:
        plan, spill = plan_of(selection.run, workplace, inputs).plan, Spill(file, FOUND)

        def parts() -> Iterator[Outlined]:
            sides, starts = find_sought(selection, plan)
            first_space = 0
            for sought, side in zip(sides, plan.sides, strict=True):
                if len(sought.keys):
                    keep = partial(_keep, spill, starts, first_space)
                    search_for(side)(selection.run, workplace, plan, sought, keep)()
                first_space += len(side.spaces)
            stages.begin("writing")
            for number, rows in enumerate(selection.parts()):
                if len(rows):
                    yield _outlined(rows, spill.take(number), starts[number])

        yield Source(
            parts(),
            [space for side in plan.sides for space in side.spaces],
            plan.tiles if plan.context.georeferenced else None,
            has_pixels=any(side.rows and not side.spaces for side in plan.sides),
        )


def _keep(
    spill: Spill, starts: Array, first_space: int, positions: Array, shapes: pa.Array, spaces: Array
) -> None:
    order = np.argsort(positions)
    spaces = np.where(spaces < 0, IN_PIXELS, first_space + spaces)
    found = pa.record_batch([positions, shapes, spaces], schema=FOUND).take(order)
    parts = np.searchsorted(starts, positions[order], "right") - 1
    for start, end in pairwise(run_starts(parts) if len(parts) else ()):
        spill.add(int(parts[start]), found[start:end])


def _outlined(rows: pa.Table, found: pa.Table, start: int) -> Outlined:
    order = np.argsort(found["position"].to_numpy())
    owners = found["position"].to_numpy()[order] - start
    counts = np.bincount(owners, minlength=len(rows))
    if not counts.all():
        lost = rows[int(counts.argmin()) :][:1].to_pylist()[0]
        raise InputError(
            f"{lost['file']} has no object {lost['row']} on tile {lost['tile_id']!r}, as this "
            "release reads it. Run the job again, and export that run."
        )
    fragments, first = decode(found["geometry"])[0].take(order).compact(), run_starts(owners)
    polygons = fragments._replace(
        first_part=fragments.first_part[first[:-1]], end_part=fragments.end_part[first[1:] - 1]
    )
    if len(joined := np.flatnonzero(counts > 1)):
        polygons = polygons.replace(joined, dissolve(polygons.take(joined)))
    kept = rows.drop_columns([name for name in rows.column_names if name == "geometry"])
    return Outlined(kept, polygons, found["space"].to_numpy()[order[first[:-1]]])
