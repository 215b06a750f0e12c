"""A layout says how a job's rows get to their tiles, and how its batches are scored."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from iou_batch.engine.plan.checks import check_datums, check_tile_ids
from iou_batch.engine.plan.cutting import cut_as_stored
from iou_batch.engine.plan.fences import only_in_area
from iou_batch.engine.plan.records import Batch, Plan
from iou_batch.engine.plan.routing import Located, locate
from iou_batch.engine.plan.survey import survey
from iou_batch.engine.plan.tiles import GivenTiles, completed
from iou_batch.engine.score.batch_task import score_batch
from iou_batch.engine.score.checkpoints import Checkpoint
from iou_batch.engine.score.first_pass import Work, first_pass
from iou_batch.engine.workplace import Workplace
from iou_batch.errors import InputError
from iou_batch.inputs.facts import Facts
from iou_batch.inputs.finding import Inputs
from iou_batch.inputs.sides.loader import Description
from iou_batch.inputs.tiles.lattice import Lattice
from iou_batch.inputs.tiles.tile_list import TileList
from iou_batch.job.rules import Rules
from iou_batch.kernels.compiler import Array


class Surveyed(NamedTuple):
    inputs: Inputs
    facts: Sequence[Facts]
    sides: Sequence[Description]
    rules: Rules


class Ground(NamedTuple):
    """The tiles that are scored, with every row on its tile."""

    tiles: TileList
    facts: Sequence[Facts]
    problems: list[pa.Table]
    # Each tile that an earlier one overlaps, and that one's outline there.
    overlapped: Array = np.empty(0, np.int64)
    overlaps: Array = np.empty((0, 4, 2))
    order: Array | None = None  # of the tiles, that a layer's rows were sorted in
    grid_size: tuple[int, int] | None = None  # these three are as in Plan
    lattice: Lattice | None = None
    placing: str = ""


class Tiled:
    """Every row names its tile, and each tile is a sample of its own."""

    def lay_out(self, workplace: Workplace, surveyed: Surveyed, given: GivenTiles | None) -> Ground:
        ground = self.all_tiles(workplace, surveyed, given)
        return ground._replace(tiles=only_in_area(ground.tiles, surveyed.inputs, surveyed.rules))

    def all_tiles(
        self, workplace: Workplace, surveyed: Surveyed, given: GivenTiles | None
    ) -> Ground:
        """Whether or not they are in the area, and with a layer's rows not yet on them."""
        inputs, facts, _, rules = surveyed
        if given is None:
            raise InputError(
                "There is nothing to score: neither side names a tile, and there is no tiles.path."
            )
        problems = list(check_tile_ids(inputs, facts, given))
        tiles = completed(workplace, inputs, facts, given.tiles, rules)
        check_datums(inputs, surveyed.sides, tiles)
        return Ground(tiles, facts, problems)

    def cut(self, ground: Ground, weights: Array, located: Sequence[Located]) -> Array:
        """Each tile's batch."""
        return cut_as_stored(ground.tiles.ids, weights, located)

    def find_pieces(
        self, workplace: Workplace, plan: Plan, batches: Sequence[Batch]
    ) -> list[Located]:
        """For a plan that was loaded: survey only what these batches need."""
        return locate(survey(workplace, plan.inputs, plan.wanted(batches)), plan.tiles)

    def score(
        self, workplace: Workplace, work: Work, done: Callable[[Batch, Checkpoint], None]
    ) -> None:
        first_pass(workplace, work, work.remaining, "scoring", score_batch, done)
