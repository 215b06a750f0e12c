"""Finding objects in the inputs again. There is a search for each way in which they are named."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pyarrow as pa

from iou_batch.engine.execution.tasks import gather
from iou_batch.engine.layers.joins import Joins
from iou_batch.engine.plan.records import Batch, Plan
from iou_batch.engine.plan.routing import locate
from iou_batch.engine.plan.survey import survey
from iou_batch.engine.score.delivery import Delivery, Shared, map_batches
from iou_batch.engine.score.loading import share_of
from iou_batch.engine.workplace import Workplace
from iou_batch.exporting.placement import IN_PIXELS
from iou_batch.exporting.sought import Keys, Sought
from iou_batch.geometry.decoding import encode
from iou_batch.geometry.tracing import traced
from iou_batch.inputs.extents import LAST_ROW, Ranges
from iou_batch.inputs.facts import Facts
from iou_batch.inputs.pieces import Piece
from iou_batch.inputs.sides.loader import Description, Loader, Share
from iou_batch.inputs.sides.mask_loader import MaskLoader
from iou_batch.inputs.sides.polygon_loader import PolygonLoader
from iou_batch.inputs.sides.side import Wanted
from iou_batch.inputs.tiles.lattice import Lattice
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import group, run_starts
from iou_batch.metrics.records import row_id_of
from iou_batch.outputs.stored_run import StoredRun

# Takes objects' positions, their outlines as WKB or WKT, and their spaces among their side's.
Keep = Callable[[Array, pa.Array, Array], None]

_NO_IDS = pa.array([], pa.string())
_NOTHING = Wanted(_NO_IDS, Ranges(*np.empty((2, 0), np.int64)))


@dataclass(frozen=True)
class Search(ABC):
    run: StoredRun
    workplace: Workplace
    plan: Plan
    sought: Sought
    keep: Keep

    @abstractmethod
    def __call__(self) -> None:
        """Give `keep` every outline that is sought."""

    @property
    def loader(self) -> Loader:
        return self.plan.context.loaders[self.sought.side]

    def survey(self, wanted: Wanted) -> list[Facts]:
        """Nothing of the other side is read."""
        sides = [wanted if n == self.sought.side else _NOTHING for n in range(len(self.plan.sides))]
        return survey(self.workplace, self.plan.inputs, sides)

    def keep_rows(self, table: pa.Table, rows: Array, keys: Keys) -> None:
        """Rows with a CRS, which are kept just as they are."""
        if len(rows):
            spaces = self.loader.description.space_of(keys.row_id)
            self.keep(keys.position, table["geometry"].take(rows).combine_chunks(), spaces)

    def on_tiles(self, tiles: Array, visit: Callable[[Batch, Share], None]) -> None:
        """Reads these tiles alone, in the plan's batches."""
        plan, side, stages = self.plan, self.sought.side, self.workplace.stages
        tiles = np.unique(tiles[tiles >= 0])
        if not len(tiles):
            return
        tiles = tiles[np.argsort(plan.batch_of_tile[tiles], kind="stable")].astype(np.int64)
        batches = plan.batches_of(np.split(tiles, run_starts(plan.batch_of_tile[tiles])[1:-1]))

        def read(_: Shared, batch: Batch, delivery: Delivery) -> None:
            visit(batch, share_of(batch, delivery, side, batch.sectors(plan.rules)))

        map_batches(
            self.workplace,
            plan,
            locate(self.survey(plan.wanted(batches)[side]), plan.tiles),
            batches,
            read,
            lambda: stages.begin(f"reading the {self.loader.name}", 0, len(tiles)),
            lambda batch, _: stages.advance(len(batch.tiles)),
        )


class ByRow(Search):
    """A layer's polygons. Their row ids say where they are, so none is cut to a tile."""

    def __call__(self) -> None:
        keys = self.sought.keys.take(np.argsort(self.sought.keys.row_id))
        row_ids = keys.row_id[run_starts(keys.row_id)[:-1]]

        def read(_: None, piece: Piece) -> None:
            for table in piece.tables():
                self.keep_rows(table, *keys.with_row_ids(table["row_id"].to_numpy()))

        self.workplace.stages.begin(f"reading the {self.loader.name}")
        facts = self.survey(Wanted(_NO_IDS, Ranges(row_ids, row_ids)))[self.sought.side]
        gather(self.workplace.executor, read, None, facts.untiled)


class ByTile(Search):
    """Polygons and masks that are each of one tile."""

    def __call__(self) -> None:
        all_keys = self.sought.keys
        on_tile = group(all_keys.tile + 1, np.arange(len(all_keys)), len(self.plan.tiles) + 1)

        def visit(batch: Batch, share: Share) -> None:
            keys = all_keys.take(on_tile.of(batch.indices + 1)[1])
            paths = self.loader.paths_for(share.attachment)

            def among(row_ids: Array, tiles: Array) -> tuple[Array, Keys]:
                own = np.flatnonzero((row_ids >= 0) & (tiles >= 0))
                renumbered = self.sought.renumbered(row_ids[own], paths)
                found, their_keys = keys.with_rows_on(renumbered, batch.indices[tiles[own]])
                return own[found], their_keys

            if isinstance(self.loader, PolygonLoader):  # only the rows that are sought are decoded
                rows, found = among(share.table["row_id"].to_numpy(), share.tile_of_rows)
                has_crs = self.loader.description.space_of(found.row_id) >= 0
                self.keep_rows(share.table, rows[has_crs], found.take(has_crs))
                if not len(rows := rows[~has_crs]):
                    return
                share = share._replace(
                    table=share.table.take(rows), tile_of_rows=share.tile_of_rows[rows]
                )
            loaded = self.loader.load(share, self.plan.rules)
            rows, found = among(loaded.rows.row_id, loaded.rows.tile)
            polygons = traced(loaded.outlines.take(rows))
            self.keep(found.position, encode(polygons), np.full(len(rows), IN_PIXELS))

        self.on_tiles(all_keys.tile, visit)


class AcrossWindows(Search):
    """A raster layer's objects. Each fragment is kept in the pixels of its object's own tile."""

    def __call__(self) -> None:
        keys = self.sought.keys.take(self.sought.keys.tile >= 0)
        if cast(MaskLoader, self.loader).is_one_object_per_value():  # a value may be anywhere
            joins, tiles = Joins(*np.empty((2, 0), np.int64)), np.arange(len(self.plan.tiles))
        else:
            keys = self._with_whole_positions(keys)
            joins = self._joins(keys.row_id)
            tiles = np.append(keys.tile, self._tiles_of(np.append(joins.fragment, joins.whole)))
        keys = keys.take(np.argsort(keys.row_id))

        def visit(batch: Batch, share: Share) -> None:
            loaded = self.loader.load(share, self.plan.rules)
            rows, found = keys.with_row_ids(joins.whole_of(loaded.rows.row_id))
            polygons, origins = traced(loaded.outlines.take(rows)).compact(), self._lattice.origins
            shifts = origins[batch.indices[loaded.rows.tile[rows]]] - origins[found.tile]
            begin, end = polygons.vertex_ranges()
            moved = polygons._replace(xy=polygons.xy + np.repeat(shifts, end - begin, axis=0))
            self.keep(found.position, encode(moved), np.full(len(rows), IN_PIXELS))

        self.on_tiles(tiles, visit)

    @property
    def _lattice(self) -> Lattice:
        return cast(Lattice, self.plan.lattice)

    @property
    def _first_row_id(self) -> Array:
        return row_id_of(self.sought.side, 0, 0)

    def _with_whole_positions(self, keys: Keys) -> Keys:
        """A row is the position of a first pixel. On a vast map it has lost its top bits."""
        x, y = self._lattice.origins[keys.tile].T
        away = self._first_row_id + y * self._lattice.width + x - keys.row_id
        return replace(keys, row_id=keys.row_id + ((away + LAST_ROW // 2) & ~LAST_ROW))

    def _joins(self, wholes: Array) -> Joins:
        found, wholes = [Joins(*np.empty((2, 0), np.int64))], np.sort(wholes)
        for name in self.run.manifest.files:
            if name.startswith("plan/joins-"):
                joins = Joins(*(column.to_numpy() for column in self.run.part(name).columns))
                found.append(joins.take(Ranges(wholes, wholes).touch(joins.whole, joins.whole)))
        joins = Joins.concatenate(found)
        return joins.take(np.argsort(joins.fragment))

    def _tiles_of(self, row_ids: Array) -> Array:
        import shapely

        origins = self._lattice.origins
        y, x = np.divmod(row_ids - self._first_row_id, self._lattice.width)
        tree = shapely.STRtree(shapely.box(*origins.T, *(origins + self.plan.tiles.sizes).T))
        tiles: Array = tree.query(shapely.points(x + 0.5, y + 0.5))[1]
        return tiles


def search_for(side: Description) -> type[Search]:
    if side.is_placed:
        return ByRow
    return AcrossWindows if side.is_layer else ByTile
