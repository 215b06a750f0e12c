"""Making a plan, or taking up a saved one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from iou_batch.engine.plan.checks import tile_problems, truth_off_tiles
from iou_batch.engine.plan.classes import resolve_classes
from iou_batch.engine.plan.fences import fence
from iou_batch.engine.plan.groups import check_group_names, with_key_groups
from iou_batch.engine.plan.pairing import check_pairing
from iou_batch.engine.plan.records import Batch, Plan
from iou_batch.engine.plan.routing import Located, extents_of, locate
from iou_batch.engine.plan.saving import PROBLEMS, load_plan, save_plan
from iou_batch.engine.plan.sides import describe_sides, is_dense, rules_of, without_empty_tiles
from iou_batch.engine.plan.survey import survey
from iou_batch.engine.plan.tiles import given_tiles, needs_frames
from iou_batch.engine.score.layout import Ground, Surveyed, Tiled
from iou_batch.engine.workplace import Workplace
from iou_batch.inputs.extents import Extents, files_as_ranges
from iou_batch.inputs.finding import Inputs
from iou_batch.inputs.pieces import Unread
from iou_batch.inputs.sides.loader import Description
from iou_batch.inputs.sides.side import weight_of_images
from iou_batch.job.rules import Rules
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import group
from iou_batch.outputs.parts import count_problems
from iou_batch.outputs.seals import Seals

TILE_WEIGHT = 1  # in polygons
DENSE_SAVING = 2  # counted pixels are not held, so their batches can be larger


class Planned(NamedTuple):
    plan: Plan
    located: Sequence[Located] | None  # the survey's pieces; None if the plan was loaded

    def pieces_for(self, workplace: Workplace, batches: Sequence[Batch]) -> Sequence[Located]:
        plan, layout = self.plan, layout_of(self.plan.sides)
        if self.located is None:
            return layout.find_pieces(workplace, plan, batches)
        spans = {(e.side, e.piece.files) for e in self.located if isinstance(e.piece, Unread)}
        if not spans:
            return self.located
        unread = files_as_ranges(spans)
        firsts = np.array([each.found.first for each in self.located])
        at_hand = list(compress(self.located, ~unread.touch(firsts, firsts)))
        # A plan that knows of no other rows has only these files surveyed.
        others = plan.extents.take(unread.touch(plan.extents.first, plan.extents.last))
        return [*at_hand, *layout.find_pieces(workplace, replace(plan, extents=others), batches)]


class Made(NamedTuple):
    planned: Planned
    problems: pa.Table
    weights: Array  # each tile's cost, in polygons


def layout_of(sides: Sequence[Description], frames_tiles: bool = False) -> Tiled:
    """Whether it `frames_tiles` bears only on laying them out."""
    if not (frames_tiles or any(side.is_layer or side.is_placed for side in sides)):
        return Tiled()
    from iou_batch.engine.layers import layout  # most jobs need none of these

    if frames_tiles:
        return layout.Framed()
    if not any(side.is_layer for side in sides):
        return layout.Sampled()
    if any(side.gives_the_grid for side in sides):
        return layout.Windowed()
    return layout.Layered()


def saved_or_new_plan(
    workplace: Workplace, inputs: Inputs, may_reuse: bool
) -> tuple[Planned, Seals]:
    folder = workplace.folder
    if may_reuse and (loaded := load_plan(folder, inputs)):
        plan, seals = loaded
        if not folder.damaged({PROBLEMS: seals[PROBLEMS]}):
            return Planned(plan, None), seals
    planned, problems, _ = make_plan(workplace, inputs)
    workplace.memo.save_findings(folder)
    return planned, save_plan(folder, planned.plan, problems)


def make_plan(workplace: Workplace, inputs: Inputs) -> Made:
    _ = inputs.zones  # so that a fault in them shows before the survey
    facts = without_empty_tiles(inputs, survey(workplace, inputs))
    for side, own in zip(inputs.sides, facts, strict=True):
        side.check(own)
    classes, labels = resolve_classes(inputs.sides, facts)
    check_pairing(inputs, facts)
    if given := given_tiles(inputs, facts):
        given = given._replace(tiles=with_key_groups(given.tiles, inputs))
    sides = describe_sides(inputs, facts, labels, has_tiles=given is not None)
    frames_tiles = given is not None and needs_frames(inputs, facts, given.tiles)
    layout = layout_of(sides, frames_tiles)
    lays_own_grid = (
        given is None and not any(s.scenes for s in sides) and any(s.is_layer for s in sides)
    )
    rules = rules_of(inputs, facts, sides, has_pixels=not (lays_own_grid or frames_tiles))
    rules = msgspec.structs.replace(rules, on_own_grid=lays_own_grid)
    check_group_names(inputs.job, rules)

    ground = layout.lay_out(workplace, Surveyed(inputs, facts, sides, rules), given)
    tiles = ground.tiles
    fenced = fence(tiles, inputs, rules)
    located = locate(ground.facts, tiles)
    rows, weights = _rows_and_weights(
        inputs,
        ground,
        rules,
        is_dense(rules, sides, len(ground.overlapped) > 0, fenced is not None),
    )
    extents = [extents_of(located), *(side.extents(tiles) for side in inputs.sides)]
    no_problems = tile_problems("missing_file", pa.array([], pa.string()), inputs)
    of_rows = (table for own in ground.facts for table in own.problems)
    off_tiles = truth_off_tiles(inputs, sides[0], tiles)
    problems = pa.concat_tables([no_problems, *ground.problems, *off_tiles, *of_rows])
    plan = Plan(
        inputs,
        rules,
        classes,
        sides,
        tiles,
        ground.grid_size,
        ground.lattice,
        group(ground.overlapped, ground.overlaps, len(tiles)),
        layout.cut(ground, weights, located),
        rows,
        Extents.concatenate(extents),
        count_problems(problems),
        fenced,
        ground.placing,
    )
    return Made(Planned(plan, located), problems, weights)


def _rows_and_weights(
    inputs: Inputs, ground: Ground, rules: Rules, dense: bool
) -> tuple[Array, Array]:
    tiles = ground.tiles
    rows = np.zeros((len(tiles), len(inputs.sides)), np.int64)
    weights = np.full(len(tiles), TILE_WEIGHT)
    if rules.skip_nodata:
        weights += weight_of_images(tiles)
    for index, (side, facts) in enumerate(zip(inputs.sides, ground.facts, strict=True)):
        tile = tiles.find(facts.counts.ids)
        listed = tile >= 0
        rows[tile[listed], index] = facts.counts.rows[listed]
        weights[tile[listed]] += facts.counts.weights[listed]
        weights += side.weights(tiles, dense)
    return rows, -(-weights // DENSE_SAVING) if dense else weights
