"""A plan, and the batches and the context that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from iou_batch.engine.plan import keys
from iou_batch.engine.plan.fences import Fenced, sectors_of
from iou_batch.engine.plan.groups import Grouping, grouping_of
from iou_batch.engine.plan.sides import is_dense
from iou_batch.geometry import world
from iou_batch.inputs.extents import Extents
from iou_batch.inputs.finding import Inputs
from iou_batch.inputs.input_file import InputFile
from iou_batch.inputs.sides.loader import Description, Loader
from iou_batch.inputs.sides.side import Wanted
from iou_batch.inputs.tiles.lattice import Lattice
from iou_batch.inputs.tiles.tile_list import TileList
from iou_batch.job.rules import Rules
from iou_batch.job.settings import SIDES
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import Groups, group
from iou_batch.metrics.breakdown import Breakdown, Membership
from iou_batch.metrics.ranking import MOST_FILES_IN_ROW_ORDER
from iou_batch.metrics.records import PREDICTION, TRUTH
from iou_batch.metrics.registry import matches_objects, needs_objects
from iou_batch.metrics.sectors import Sectors
from iou_batch.metrics.whereabouts import MOST_TILES_IN_SQUARES, SQUARES_ACROSS
from iou_batch.outputs.manifest import Reading
from iou_batch.outputs.memo import key_of
from iou_batch.outputs.parts import NO_ZONES, Paths, ZoneNames

MOST_NAMED = 3  # of the files that were not read


@dataclass(frozen=True)
class Context:
    """What every batch's task knows."""

    rules: Rules
    breakdown: Breakdown
    loaders: tuple[Loader, ...]
    keep_geometry: bool
    georeferenced: bool
    ranks_ties_by_row_id: bool
    zones: ZoneNames
    squares_across: int  # a tile, in which to tally whereabouts; 0 if they are not wanted
    turn: float  # if the job laid its grid over the whole Earth; otherwise 0

    @cached_property
    def kept_types(self) -> dict[str, str]:
        """Of keep_columns: for each, the type that holds both sides' values."""
        kinds: dict[str, set[str]] = {}
        for loader in self.loaders:
            for name, own in loader.description.kept_types.items():
                kinds.setdefault(name, set()).update(own)
        return {
            name: min(own) if len(own) == 1 or own == {"double", "int64"} else "string"
            for name, own in kinds.items()
        }

    @property
    def ranked(self) -> bool:
        return self.loaders[PREDICTION].description.scored and matches_objects(self.rules)


@dataclass(frozen=True)
class Batch:
    """Some tiles, in the order of the tile list."""

    index: int
    key: str
    tiles: TileList
    membership: Membership
    attachments: Sequence[Any]  # of each side
    images: Sequence[InputFile | None]  # only if their nodata is skipped
    # Earlier tiles that overlap these: the tile that each is on, and its outline there.
    overlapped: Array
    overlaps: Array
    lattice: Lattice | None  # of its tiles, if all the tiles share one and a side is a layer
    rows: tuple[int, ...]  # that each side has on these tiles
    fences: pa.Table | None
    files: Array  # that its rows are in, as `Extents.files` gives them

    @property
    def indices(self) -> Array:
        """Its tiles' indices in the tile list."""
        return self.membership.tiles

    def sectors(self, rules: Rules) -> Sectors:
        return sectors_of(self.fences, self.indices, self.tiles.sizes, self.membership.zones, rules)

    def paths(self, context: Context) -> Paths:
        loaders = zip(context.loaders, self.attachments, strict=True)
        return [loader.paths_for(attachment) for loader, attachment in loaders]

    def describe(self) -> str:
        ids = self.tiles.ids
        return f"batch {self.index} ({len(ids):,} tiles, {ids[0].as_py()!r} to {ids[-1].as_py()!r})"


@dataclass(frozen=True)
class Plan:
    """Everything that is decided before the first object is scored.

    It depends on the inputs alone, never on the executor.
    """

    inputs: Inputs
    rules: Rules
    classes: tuple[str, ...]
    sides: tuple[Description, ...]
    tiles: TileList
    grid_size: tuple[int, int] | None  # of the squares, if the job lays a grid of its own
    lattice: Lattice | None  # if a side is a layer; it may reach beyond the area's tiles
    overlaps: Groups  # by tile: the outlines of the earlier tiles that overlap it
    batch_of_tile: Array
    rows: Array  # (tiles, sides)
    extents: Extents
    problems: dict[str, int]  # those found in planning, by kind
    fenced: Fenced | None
    placing: str  # a key of what its layers were placed on

    @property
    def batch_count(self) -> int:
        return int(self.batch_of_tile.max()) + 1

    @property
    def is_dense(self) -> bool:
        return is_dense(
            self.rules, self.sides, len(self.overlaps.members) > 0, self.fenced is not None
        )

    @cached_property
    def grouping(self) -> Grouping:
        return grouping_of(self.tiles, self.zones)

    @property
    def readings(self) -> dict[str, Reading]:
        return {
            name: msgspec.structs.replace(
                side.reading,
                unread=(paths := self.inputs.unread[name])[:MOST_NAMED],
                unread_files=len(paths),
            )
            for name, side in zip(SIDES, self.sides, strict=True)
        }

    @property
    def truth_tiles(self) -> int | None:
        """A listed tile with no rows is known to be empty; an unlisted one is the predictions'."""
        if self.inputs.tiles:
            return len(self.tiles)
        is_named = not (self.sides[TRUTH].is_placed or self.sides[TRUTH].scenes)
        return int(np.count_nonzero(self.rows[:, TRUTH])) if is_named else None

    @property
    def zones(self) -> ZoneNames:
        return self.fenced.zones if self.fenced else NO_ZONES

    @property
    def _squares_across(self) -> int:
        """Only a layer of polygons leaves it unsaid where the labels end."""
        job = self.inputs.job
        is_said = self.rules.in_area or self.inputs.tiles or job.scoring.allow_uncovered
        if is_said or not self.sides[TRUTH].is_placed:
            return 0
        # All that a mask has of a class on a tile may be one object.
        has_objects = needs_objects(self.rules) or self.sides[PREDICTION].is_placed
        return SQUARES_ACROSS if has_objects and len(self.tiles) <= MOST_TILES_IN_SQUARES else 1

    @cached_property
    def context(self) -> Context:
        sides = zip(self.inputs.sides, self.sides, strict=True)
        return Context(
            self.rules,
            Breakdown(self.classes, self.grouping.names),
            tuple(side.loader(description) for side, description in sides),
            self.inputs.job.scoring.keep_geometry,
            georeferenced=bool((self.tiles.frames.crs >= 0).any()),
            ranks_ties_by_row_id=self.sides[PREDICTION].is_layer
            and len(self.inputs.paths[PREDICTION]) <= MOST_FILES_IN_ROW_ORDER,
            zones=self.zones,
            squares_across=self._squares_across,
            turn=world.TURN if self.grid_size and self.tiles.frames.names == (world.WORLD,) else 0,
        )

    def batches(self) -> list[Batch]:
        starts, tiles = group(self.batch_of_tile, np.arange(len(self.tiles)), self.batch_count)
        return self.batches_of(np.split(tiles, starts[1:-1]))

    def batches_of(self, members: Sequence[Array]) -> list[Batch]:
        """A batch for each array of tiles, which are rising indices in the tile list."""
        inputs = self.inputs
        tiles = [self.tiles.take(own) for own in members]
        attachments = [
            side.attachments(description, self.rules, self.tiles, members)
            for side, description in zip(inputs.sides, self.sides, strict=True)
        ]
        images = inputs.images_of(self.tiles)
        files = keys.files_of_batches(self.extents, members, len(self.tiles))
        batches = (
            Batch(
                index,
                "",
                tiles[index],
                Membership(own, self.grouping.of_tiles[:, own], self.grouping.of_zones),
                [each[index] for each in attachments],
                [images[tile] for tile in own] if images and self.rules.skip_nodata else [],
                *self.overlaps.of(own),
                self.lattice.take(own) if self.lattice else None,
                tuple(self.rows[own].sum(axis=0).tolist()),
                self.fenced.on(own) if self.fenced else None,
                files[index],
            )
            for index, own in enumerate(members)
        )
        return [replace(batch, key=self._key_of(batch)) for batch in batches]

    @cached_property
    def _common_key(self) -> str:
        # The loaders follow from the rules' key, and a batch has its own groups.
        rest = replace(self.context, loaders=(), breakdown=Breakdown(self.classes, ()))
        of_rules = keys.rules_key(self.inputs, self.rules, self.sides)
        mixed = keys.mixed_files_key(self.inputs, self.extents)
        return key_of([of_rules, rest, mixed, self.placing, self.is_dense])

    def _key_of(self, batch: Batch) -> str:
        """A tile's fences follow from its place, and from files that are in the common key."""
        attached = zip(self.inputs.sides, batch.attachments, strict=True)
        # A raster layer may number its objects by their tile's index.
        numbers_by_tile = not self.is_dense and any(side.scenes for side in self.sides)
        return key_of(
            [
                self._common_key,
                keys.tiles_content(batch.tiles),
                batch.tiles.groups,
                batch.membership[1:],
                [side.content_of(attachment) for side, attachment in attached],
                [image and image.fingerprint for image in batch.images],
                (batch.overlapped, batch.overlaps, None if self.is_dense else batch.lattice),
                batch.rows,
                batch.indices if numbers_by_tile else None,
                keys.fingerprints(self.inputs, batch.files),
            ]
        )

    def wanted(self, batches: Sequence[Batch]) -> list[Wanted]:
        """What each side must read for these batches."""
        chosen = np.zeros(len(self.tiles), np.bool_)
        for batch in batches:
            chosen[batch.indices] = True
        ids = self.tiles.ids.filter(chosen)
        return [Wanted(ids, self.extents.ranges(side, chosen)) for side in range(len(self.sides))]
