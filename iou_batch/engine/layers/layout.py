"""The layouts of jobs whose polygons or rasters are placed by position."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import pyarrow.compute as pc

from iou_batch.engine.layers.framing import framed
from iou_batch.engine.layers.grid import Grid
from iou_batch.engine.layers.listed_tiles import ListedTiles
from iou_batch.engine.layers.own_grid import lay_grid, with_regions
from iou_batch.engine.layers.placing import Layers
from iou_batch.engine.layers.reach import tiles_reached
from iou_batch.engine.layers.steps import score_layers
from iou_batch.engine.plan.checks import check_datums, check_tile_ids, tile_problems
from iou_batch.engine.plan.cutting import cut_in_order
from iou_batch.engine.plan.fences import check_scenes_fill_area, only_in_area, tiles_in_area
from iou_batch.engine.plan.records import Batch, Plan
from iou_batch.engine.plan.routing import Located, locate
from iou_batch.engine.plan.survey import survey
from iou_batch.engine.plan.tiles import GivenTiles, check_sizes, refuse_groups
from iou_batch.engine.score.checkpoints import Checkpoint
from iou_batch.engine.score.first_pass import Work
from iou_batch.engine.score.guards import MANY, MOST_UNCOVERED, may_exceed_tiles
from iou_batch.engine.score.layout import Ground, Surveyed, Tiled
from iou_batch.engine.workplace import Workplace
from iou_batch.errors import InputError
from iou_batch.geometry.crs import LON_LAT
from iou_batch.inputs.facts import Facts
from iou_batch.inputs.finding import Inputs
from iou_batch.inputs.rasters.scenes import Scene, as_tiles, windows_of
from iou_batch.inputs.sides.side import Side
from iou_batch.inputs.tiles.footprints import common_crs, earlier_overlaps, footprints
from iou_batch.inputs.tiles.lattice import Lattice, lattice_of
from iou_batch.inputs.tiles.tile_list import TileList
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.touching import z_order
from iou_batch.metrics.records import PREDICTION, TRUTH
from iou_batch.metrics.registry import matches_objects
from iou_batch.outputs.parts import count_problems


class Framed(Tiled):
    """Tiles of polygons with a CRS, which nothing else says the place of."""

    def all_tiles(
        self, workplace: Workplace, surveyed: Surveyed, given: GivenTiles | None
    ) -> Ground:
        inputs, facts, sides, rules = surveyed
        given = cast(GivenTiles, given)
        problems = list(check_tile_ids(inputs, facts, given))
        check_datums(inputs, sides, None)
        tiles = framed(Layers(workplace, inputs, sides, rules), facts, given.tiles)
        if rules.stencil != "exact":
            check_sizes(inputs, tiles, rules)
        return Ground(tiles, facts, problems)


class Sampled(Tiled):
    """One side has tiles, each a sample of its own, and the other is a layer that is cut to
    each."""

    def lay_out(self, workplace: Workplace, surveyed: Surveyed, given: GivenTiles | None) -> Ground:
        ground = self.all_tiles(workplace, surveyed, given)
        tiles = only_in_area(ground.tiles, surveyed.inputs, surveyed.rules)
        return self._placed(workplace, surveyed, ground._replace(tiles=tiles))

    def find_pieces(
        self, workplace: Workplace, plan: Plan, batches: Sequence[Batch]
    ) -> list[Located]:
        layers, tiles = Layers(workplace, plan.inputs, plan.sides, plan.rules), plan.tiles
        facts, margin = survey(workplace, plan.inputs, plan.wanted(batches)), layers.cutting.margin
        if plan.grid_size:
            grid = Grid(tiles.frames.names[0], plan.rules.resolution or 1.0, plan.grid_size, margin)
            return locate(with_regions(layers, layers.place(facts, grid), grid, tiles)[0], tiles)
        return locate(layers.place(facts, ListedTiles(tiles, margin, self._order(tiles))), tiles)

    def _order(self, tiles: TileList) -> Array:
        """That in which batches are best cut."""
        return np.arange(len(tiles))

    def _placed(self, workplace: Workplace, surveyed: Surveyed, ground: Ground) -> Ground:
        inputs, facts, sides, rules = surveyed
        layers, order = Layers(workplace, inputs, sides, rules), self._order(ground.tiles)
        placer = ListedTiles(ground.tiles, layers.cutting.margin, order)
        placed = layers.place(facts, placer)
        _check_near(surveyed, placed)
        placing = placer.key if any(side.is_placed for side in sides) else ""
        return ground._replace(facts=placed, order=order, placing=placing)


class Layered(Sampled):
    """Objects go to tiles by position, and are whole across them."""

    def lay_out(self, workplace: Workplace, surveyed: Surveyed, given: GivenTiles | None) -> Ground:
        inputs, facts, sides, rules = surveyed
        if given is None and not rules.on_windows:
            refuse_groups(inputs)
            check_datums(inputs, sides, None)
            ground = lay_grid(Layers(workplace, inputs, sides, rules), facts)
            _check_near(surveyed, ground.facts)
            return ground
        ground = self.all_tiles(workplace, surveyed, given)
        tiles, lattice = ground.tiles, lattice_of(ground.tiles)
        if inputs.area:
            kept = np.flatnonzero(self._needed(workplace, surveyed, tiles, lattice))
            tiles, lattice = tiles.only(kept), lattice.take(kept) if lattice else None
        ground = self._with_overlaps(inputs, ground._replace(tiles=tiles, lattice=lattice))
        for side, own in zip(inputs.sides, sides, strict=True):
            if own.scenes and (fault := _fault_of_joining(surveyed, ground, side)):
                raise InputError(
                    f"{side.paths[0]} is a layer, whose objects are joined across tiles. {fault}"
                )
        return self._placed(workplace, surveyed, ground)

    def cut(self, ground: Ground, weights: Array, located: Sequence[Located]) -> Array:
        return cut_in_order(ground.tiles.ids, weights, cast(Array, ground.order))

    def _order(self, tiles: TileList) -> Array:
        """Compact batches have the shortest seams."""
        return np.argsort(z_order(footprints(tiles, common_crs(tiles))), kind="stable")

    def _with_overlaps(self, inputs: Inputs, ground: Ground) -> Ground:
        overlapped, outlines = earlier_overlaps(ground.tiles)
        later = tile_problems(
            "overlapping_tile", ground.tiles.ids.take(np.unique(overlapped)), inputs
        )
        problems = [*ground.problems, later]
        return ground._replace(problems=problems, overlapped=overlapped, overlaps=outlines)

    def _needed(
        self, workplace: Workplace, surveyed: Surveyed, tiles: TileList, lattice: Lattice | None
    ) -> Array:
        """Flags the tiles in the area, and those that its objects must be whole on."""
        inputs, facts, sides, rules = surveyed
        layers, in_area = (
            Layers(workplace, inputs, sides, rules),
            tiles_in_area(tiles, inputs, rules),
        )
        needed = in_area.copy()
        if matches_objects(rules) and not in_area.all():
            placer = ListedTiles(tiles, layers.cutting.margin, np.arange(len(tiles)))
            for side, own in enumerate(layers.place(facts, placer, "reached")):
                needed[tiles.find(own.counts.ids)] = True
                if sides[side].scenes and lattice:
                    needed |= tiles_reached(layers, side, tiles, lattice, in_area)
        return needed

    def score(
        self, workplace: Workplace, work: Work, done: Callable[[Batch, Checkpoint], None]
    ) -> None:
        score_layers(workplace, work, done)


class Windowed(Layered):
    """A raster layer gives the grid, and its windows are the tiles."""

    def all_tiles(
        self, workplace: Workplace, surveyed: Surveyed, given: GivenTiles | None
    ) -> Ground:
        inputs, facts, sides, _ = surveyed
        refuse_groups(inputs)
        check_datums(inputs, sides, None)
        own, other = sorted(sides, key=lambda side: not side.gives_the_grid)
        size, share = inputs.job.tiles.width_and_height, _share_in_area(own.scenes, inputs)
        return Ground(windows_of(own.scenes, other.scenes, size, share), facts, [])

    def _order(self, tiles: TileList) -> Array:
        """Row by row, as the blocks lie in the files."""
        return np.arange(len(tiles))

    def _with_overlaps(self, inputs: Inputs, ground: Ground) -> Ground:
        """Where the windows of two grids overlap, their pixels say whose the ground is."""
        return ground


def _share_in_area(scenes: Sequence[Scene], inputs: Inputs) -> float:
    """Roughly."""
    if not (inputs.cover and len(inputs.cover.degrees)):
        return 1
    boxes = inputs.cover.degrees, footprints(as_tiles(scenes), LON_LAT)
    area, whole = ((each[:, 2:] - each[:, :2]).prod(axis=1).sum() for each in boxes)
    return float(min(area / whole, 1))


def _fault_of_joining(surveyed: Surveyed, ground: Ground, side: Side) -> str | None:
    rules, by_tile = surveyed.rules, f'{side.name}.layout = "tiles"'
    if surveyed.inputs.job.scoring.keep_geometry or rules.shape == "box":
        return f"No task sees one whole, as scoring.keep_geometry and boxes need. Set {by_tile}."
    if rules.min_score is not None and side.reader.side == PREDICTION:
        return f"Use predictions.mask.threshold in place of scoring.min_score, or set {by_tile}."
    if matches_objects(rules) and (len(ground.overlapped) or ground.lattice is None):
        return (
            "That needs tiles of one grid that do not overlap. Choose such a side with tiles.grid, "
            'or set scoring.metrics = ["pixels"].'
        )
    return None


def _check_near(surveyed: Surveyed, facts: Sequence[Facts]) -> None:
    """Objects far from the tiles, or from the other layer, suggest a wrong CRS."""
    inputs, may_be_larger = surveyed.inputs, may_exceed_tiles(surveyed.inputs, surveyed.rules)
    if inputs.job.scoring.allow_uncovered:
        return
    for side, own in zip(inputs.sides, facts, strict=True):
        off = sum(count_problems(table).get("off_tiles", 0) for table in own.problems)
        many = off >= MANY and off > MOST_UNCOVERED * own.rows and not may_be_larger
        on_some_tile = len(own.counts.ids) > 0
        if on_some_tile and side.reader.side == TRUTH and off > MOST_UNCOVERED * own.rows:
            check_scenes_fill_area(inputs, surveyed.sides[PREDICTION], off)
        if many or (off and not on_some_tile):
            mend = "tiles.subset" if on_some_tile else "scoring.allow_uncovered"
            raise InputError(
                f"{off:,} of the {own.rows:,} objects of {side.paths[0]} lie on no tile. Check its "
                f"CRS ({side.name}.crs). If it is larger than the tiles, set {mend} = true."
            )
    truth, predicted = (own.counts.ids for own in facts)
    apart = len(truth) and len(predicted) and not pc.any(pc.is_in(truth, predicted)).as_py()
    if apart and inputs.tiles is None:
        raise InputError(
            "The truth and the predictions share no square of the grid. Check their CRSs and the "
            "order of their axes. If they are right, set scoring.allow_uncovered = true."
        )
