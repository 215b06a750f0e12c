"""The outlines of a run that kept its geometry. Its inputs may be gone."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa

from iou_batch.engine.inspection import inputs_of, plan_of
from iou_batch.engine.plan.saving import PLAN, TILES, TRANSFORM_TERMS
from iou_batch.engine.workplace import on_threads
from iou_batch.exporting.placement import IN_PIXELS, Outlined, Source
from iou_batch.exporting.selection import Selection
from iou_batch.geometry.crs import Space
from iou_batch.geometry.decoding import decode
from iou_batch.geometry.georeference import Frames
from iou_batch.inputs.tiles.tile_list import TileList, bare_tiles
from iou_batch.outputs.stored_run import StoredRun


def kept_source(selection: Selection) -> Source:
    crs = json.loads(selection.no_rows().schema.metadata[b"geo"])["columns"]["geometry"]["crs"]

    def outlined(table: pa.Table) -> Outlined:
        polygons = decode(table["geometry"].cast(pa.large_binary()))[0]
        space = np.full(len(table), 0 if crs else IN_PIXELS)
        return Outlined(table.drop_columns("geometry"), polygons, space)

    parts = map(outlined, filter(len, selection.parts()))
    if crs:
        return Source(parts, [Space(json.dumps(crs))], None, has_pixels=False)
    return Source(parts, [], _georeferenced_tiles(selection.run), has_pixels=True)


def _georeferenced_tiles(run: StoredRun) -> TileList | None:
    if "lon" not in run.part(run.manifest.parts["tiles"][0]).column_names:
        return None
    if TILES not in run.manifest.files:  # format 1 has no plan
        inputs = inputs_of(run)
        with on_threads(inputs) as workplace:
            return plan_of(run, workplace, inputs).plan.tiles
    table = run.part(TILES)
    transforms = np.stack([table[term].to_numpy() for term in TRANSFORM_TERMS], axis=1)
    names = json.loads(run.folder.read(PLAN, run.manifest.files[PLAN]))["crs_names"]
    frames = Frames(transforms, table["crs"].to_numpy(), tuple(names))
    return replace(bare_tiles(table["tile_id"].combine_chunks()), frames=frames)
