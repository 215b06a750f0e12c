"""The plan as files in its run's folder. Unlike a pickle, they can run no code when read."""

from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa

from iou_batch.engine.plan.fences import Fenced
from iou_batch.engine.plan.groups import with_key_groups
from iou_batch.engine.plan.records import Plan
from iou_batch.engine.plan.zone_shapes import zones_table
from iou_batch.geometry.georeference import Frames
from iou_batch.inputs.extents import Extents
from iou_batch.inputs.finding import Inputs
from iou_batch.inputs.sides.loader import Description
from iou_batch.inputs.tiles.lattice import Lattice
from iou_batch.inputs.tiles.tile_list import TileList, bare_tiles
from iou_batch.job.rules import Rules
from iou_batch.job.settings import SIDES
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import group
from iou_batch.outputs.parts import NO_ZONES, ZoneNames
from iou_batch.outputs.run_folder import ZONES, RunFolder
from iou_batch.outputs.seals import (
    Damaged,
    Seal,
    Seals,
    check_sealed_json,
    checksum_of,
    sealed_json,
)

PLAN = "plan/plan.json"
TILES, EXTENTS, OVERLAPS, FENCES = (
    f"plan/{name}.parquet" for name in ("tiles", "extents", "overlaps", "fences")
)
PROBLEMS = "problems/plan.parquet"
TRANSFORM_TERMS = "abcdef"
ORIGIN = ["column", "row"]


class _Saved(msgspec.Struct):
    run: str
    rules: Rules
    classes: tuple[str, ...]
    sides: tuple[Description, ...]
    crs_names: tuple[str, ...]
    grid_size: tuple[int, int] | None
    lattice_width: int | None
    problems: dict[str, int]
    placing: str
    files: Seals


def save_plan(folder: RunFolder, plan: Plan, problems: pa.Table) -> Seals:
    tables = {PROBLEMS: problems, TILES: _tiles_table(plan), EXTENTS: pa.table(vars(plan.extents))}
    if len(plan.overlaps.members):
        tile, outlines = plan.overlaps.of(np.arange(len(plan.tiles)))
        points = pa.FixedSizeListArray.from_arrays(outlines.ravel(), outlines[0].size)
        tables[OVERLAPS] = pa.table({"tile": tile, "outline": points})
    if fenced := plan.fenced:
        tables[FENCES] = fenced.fences
        if plan.inputs.zones and fenced.zone_of_rows is not None:
            tables[ZONES] = zones_table(plan.inputs.zones, fenced.zone_of_rows, fenced.zones)
    seals = folder.write_all(tables)
    saved = _Saved(
        plan.inputs.run_id,
        plan.rules,
        plan.classes,
        plan.sides,
        plan.tiles.frames.names,
        plan.grid_size,
        plan.lattice.width if plan.lattice else None,
        plan.problems,
        plan.placing,
        # An ETag can differ between two writes of the same bytes, and this file must not.
        {name: Seal(seal.size, seal.checksum) for name, seal in seals.items()},
    )
    return seals | {PLAN: folder.write(PLAN, sealed_json(saved))}


def load_plan(folder: RunFolder, inputs: Inputs) -> tuple[Plan, Seals] | None:
    """None unless the folder has a whole plan, made by this release for these very inputs."""
    try:
        content = folder.read(PLAN)
        check_sealed_json(fields := msgspec.json.decode(content, type=dict))
        if fields["run"] != inputs.run_id:
            return None
        saved = msgspec.convert(fields, _Saved)
        tables = {n: folder.read_table(n, seal) for n, seal in saved.files.items() if n != PROBLEMS}
    except (FileNotFoundError, Damaged, msgspec.DecodeError, UnicodeDecodeError):
        return None
    table = tables[TILES]
    tiles = _tiles_from(table, saved.crs_names, inputs)
    overlapped, outlines = np.empty(0, np.int64), np.empty((0, 4, 2))
    if OVERLAPS in tables:
        overlapped, points = tables[OVERLAPS]["tile"].to_numpy(), tables[OVERLAPS]["outline"]
        outlines = points.combine_chunks().flatten().to_numpy().reshape(len(overlapped), -1, 2)
    plan = Plan(
        inputs,
        saved.rules,
        saved.classes,
        saved.sides,
        tiles,
        saved.grid_size,
        Lattice(_stacked(table, ORIGIN), saved.lattice_width) if saved.lattice_width else None,
        group(overlapped, outlines, len(tiles)),
        table["batch"].to_numpy(),
        _stacked(table, [f"{side}_rows" for side in SIDES]),
        Extents(*(column.to_numpy() for column in tables[EXTENTS].columns)),
        saved.problems,
        Fenced(tables[FENCES], _zones_from(tables.get(ZONES))) if FENCES in tables else None,
        saved.placing,
    )
    return plan, saved.files | {PLAN: Seal(len(content), checksum_of(content))}


def _tiles_table(plan: Plan) -> pa.Table:
    """The group_by columns and the images stay in the job's own tile list, or in the ids."""
    tiles = plan.tiles
    columns = {"tile_id": tiles.ids, "batch": plan.batch_of_tile}
    columns |= {"width": tiles.sizes[:, 0], "height": tiles.sizes[:, 1]}
    columns |= {f"{side}_rows": plan.rows[:, index] for index, side in enumerate(SIDES)}
    if not np.isnan(tiles.frames.transforms[:, 0]).all():
        columns["crs"] = tiles.frames.crs
        columns |= dict(zip(TRANSFORM_TERMS, tiles.frames.transforms.T, strict=True))
    if plan.lattice:
        columns |= dict(zip(ORIGIN, plan.lattice.origins.T, strict=True))
    return pa.table(columns)


def _tiles_from(table: pa.Table, crs_names: tuple[str, ...], inputs: Inputs) -> TileList:
    ids = table["tile_id"].combine_chunks()
    tiles = inputs.tiles or bare_tiles(ids)
    if len(tiles) > len(ids):  # the others lie outside the area
        tiles = tiles.only(tiles.find(ids))
    tiles = with_key_groups(tiles, inputs)
    frames = tiles.frames
    if "crs" in table.column_names:
        frames = Frames(_stacked(table, list(TRANSFORM_TERMS)), table["crs"].to_numpy(), crs_names)
    return replace(tiles, sizes=_stacked(table, ["width", "height"]), frames=frames)


def _zones_from(table: pa.Table | None) -> ZoneNames:
    if table is None:
        return NO_ZONES
    return ZoneNames(len(table), {n: table[n].combine_chunks() for n in table.column_names[:-1]})


def _stacked(table: pa.Table, names: list[str]) -> Array:
    return np.stack([table[name].to_numpy() for name in names], axis=1)
