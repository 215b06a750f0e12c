"""Sides whose objects are in masks: image files, or images stored in a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from iou_batch.errors import InputError
from iou_batch.geometry.crs import PIXELS
from iou_batch.inputs.extents import Extents
from iou_batch.inputs.facts import Facts, labels_in
from iou_batch.inputs.input_file import InputFile
from iou_batch.inputs.joining import SAMPLE, Words
from iou_batch.inputs.listing import look_up
from iou_batch.inputs.naming import Naming
from iou_batch.inputs.pieces import join_tables
from iou_batch.inputs.rasters.image import Header
from iou_batch.inputs.rasters.legend import Coding
from iou_batch.inputs.rasters.opening import read_header
from iou_batch.inputs.rasters.sampling import roughly, runs_per_byte
from iou_batch.inputs.reader import Reader
from iou_batch.inputs.sides.loader import Description, Loader
from iou_batch.inputs.sides.side import Side, weight_of_images
from iou_batch.inputs.sides.tables import Tables
from iou_batch.inputs.sides.tile_mask_loader import EmbeddedMaskLoader, MaskFileList, MaskFileLoader
from iou_batch.inputs.tiles.counts import count_tiles, merge_counts
from iou_batch.inputs.tiles.ids import indices_in
from iou_batch.inputs.tiles.tile_list import TileList, resolve_paths
from iou_batch.job.masks import listed
from iou_batch.job.rules import Rules
from iou_batch.job.settings import Mask
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import group
from iou_batch.metrics.records import TRUTH, row_id_of, split_row_id
from iou_batch.metrics.registry import needs_objects

MOST_UNNAMED_VALUES = 1000  # of a mask with more than 8 bits
RUNS_PER_POLYGON = 4  # in memory, if each is an object of its own


class MaskSide(Side):
    @property
    def mask(self) -> Mask:
        return self.source.mask or Mask()

    def coding(self, description: Description) -> Coding:
        labels, is_truth = description.labels, self.reader.side == TRUTH
        names_classes = self.mask.values == "classes" and labels.of_all is None
        return Coding(
            self.name,
            self.mask,
            is_truth,
            labels.by_word if names_classes else None,
            frozenset(self.source.rename_classes),
            () if is_truth else self.reader.truth_ignores,
        )

    def check(self, facts: Facts) -> None:
        super().check(facts)
        if self.source.ignored_classes:
            key = (
                "truth.mask.ignore" if self.reader.side == TRUTH else "predictions.mask.background"
            )
            raise InputError(
                f"{self.name}.ignore_classes is for polygons. Give the values as {key}."
            )
        if self.source.kept:
            raise InputError(f"{self.name}.keep_columns is for polygons. Remove it.")

    def class_words(self, facts: Facts) -> set[str]:
        words = super().class_words(facts)
        if self.mask.palette:
            return words | set(self.mask.palette.values())
        return words | set(self.source.rename_classes) if self.mask.values == "classes" else words

    def possible_class_words(self, others: set[str]) -> set[str]:
        if self.mask.values != "classes" or self.mask.palette:
            return set()
        values = range(MOST_UNNAMED_VALUES if self._has_wide_values() else 255)
        return {*map(str, values), *(word for word in others if word.isdigit())}

    def check_against(self, classes: set[str]) -> None:
        mask, key = self.mask, f"{self.name}.mask.background"
        is_said = mask.background is not None or "0" in self.source.rename_classes
        is_said = is_said or 0 in listed(mask.ignore)
        if "0" in classes and mask.values == "classes" and not (is_said or mask.palette):
            raise InputError(
                f'The other side has a class "0", so the 0s in the masks of [{self.name}] could be '
                f'that class or the background. Say which: {key} = "none", or {key} = 0.'
            )

    def has_scores(self, facts: Facts) -> bool:
        return self.mask.values == "probability" or super().has_scores(facts)

    def has_one_raster_per_tile(self, facts: Facts) -> bool:
        return facts.counts.rows.max(initial=0) <= 1 and "ignore" not in facts.columns

    def counts_objects(self, rules: Rules) -> bool:
        return needs_objects(rules)

    def weights(self, tiles: TileList, is_dense: bool) -> Array:
        return weight_of_images(tiles)

    def _has_wide_values(self) -> bool:
        return self._first_header.dtype != "uint8"

    @cached_property
    def _first_header(self) -> Header:
        return read_header(self.files[0]) if self.files else Header(0, 0)

    def _loader_settings(self, description: Description) -> dict[str, Any]:
        trusts = self.source.crs != PIXELS
        return {
            "coding": self.coding(description),
            "trusts_georeferencing": trusts,
            "may_resample": trusts and self.reader.grid not in (None, self.name),
        }


class EmbeddedMasks(MaskSide, Tables):
    """Tables with the images' bytes."""

    shape_column = "mask"

    def loader(self, description: Description) -> Loader:
        scoring, settings = self.reader.scoring, self._loader_settings(description)
        return EmbeddedMaskLoader(self.name, description, scoring, self.paths, **settings)

    def _has_wide_values(self) -> bool:
        return True  # it would take a read of the table to know


@dataclass
class MaskFiles(MaskSide):
    """A folder of masks, each named for its tile."""

    table: pa.Table  # a row for each file: its row id, its tile id, and any class or score

    def where(self, row_id: int) -> str:
        return self.paths[int(split_row_id(row_id)[1])]

    def known_facts(self) -> Facts:
        table = self.table
        return Facts(
            counts=merge_counts([count_tiles(table)] if len(table) else []),
            labels=labels_in(table),
            columns=set(table.column_names),
            file_tiles=table["tile_id"].to_pylist() if self._expects_every_tile() else [],
            rows=len(table),
        )

    def has_a_file_per_tile(self, facts: Facts) -> bool:
        return self._expects_every_tile()

    def images_of(self, tiles: TileList) -> Sequence[InputFile | None]:
        rows = indices_in(tiles.ids, self.table["tile_id"].combine_chunks())
        return [self.files[row] if row >= 0 else None for row in rows.tolist()]

    def weights(self, tiles: TileList, is_dense: bool) -> Array:
        """A noisy mask has many runs, and compresses badly: so its bytes tell how many."""
        weights = weight_of_images(tiles)
        tile = tiles.find(self.table["tile_id"])
        if is_dense or not (tile >= 0).any():
            return weights
        sizes = np.array([file.entry.size for file in self.files])[tile >= 0]
        largest_and_middle = np.flatnonzero(tile >= 0)[np.argsort(sizes)[[-1, len(sizes) // 2]]]
        density = max(runs_per_byte(self.files[index], self.mask) for index in largest_and_middle)
        runs = np.bincount(tile[tile >= 0], sizes * roughly(density), len(tiles))
        return weights + (runs / RUNS_PER_POLYGON).astype(np.int64)

    def extents(self, tiles: TileList) -> Extents:
        tile, row_id = tiles.find(self.table["tile_id"]), self.table["row_id"].to_numpy()
        return Extents(tile, row_id, row_id).take(tile >= 0)

    def loader(self, description: Description) -> Loader:
        scoring = self.reader.scoring
        return MaskFileLoader(
            self.name, description, scoring, (), **self._loader_settings(description)
        )

    def attachments(
        self, description: Description, rules: Rules, tiles: TileList, batches: Sequence[Array]
    ) -> list[MaskFileList]:
        tile = tiles.find(self.table["tile_id"])
        of_tile = group(tile[tile >= 0], np.flatnonzero(tile >= 0), len(tiles))
        return [
            MaskFileList(self.table.take(rows), {row: self.files[row] for row in rows.tolist()})
            for _, rows in map(of_tile.of, batches)
        ]

    def content_of(self, attachment: MaskFileList) -> Any:
        return attachment.table.drop_columns("row_id")

    def _expects_every_tile(self) -> bool:
        return True


@dataclass
class ListedMaskFiles(MaskFiles):
    """Mask files whose paths are in tables."""

    lists: list[InputFile]

    def listed_files(self) -> list[InputFile]:
        return self.lists

    def named_files(self) -> list[InputFile]:
        return self.files

    def files_named_for_tiles(self) -> Sequence[InputFile]:
        return ()

    def words(self) -> Words:
        return Words(self.table["tile_id"][:SAMPLE].drop_null().to_pylist())

    def named(self, naming: Naming) -> Side:
        ids = naming.applied_to(self.table["tile_id"].combine_chunks())
        return replace(self, table=self.table.drop_columns("tile_id").append_column("tile_id", ids))

    def _expects_every_tile(self) -> bool:
        """A tile with no row has no objects. It is counted, if files may be missing."""
        return self.source.allow_missing


def mask_folder(reader: Reader, files: list[InputFile]) -> MaskFiles:
    if reader.source.where:
        raise InputError(f"{reader.name}.where chooses rows, and a folder of masks has none.")
    ids = [file.tile_name if file.in_folder else reader.only_tile or file.stem for file in files]
    row_ids = row_id_of(reader.side, np.arange(len(files)), 0)
    return MaskFiles(reader, files, pa.table({"row_id": row_ids, "tile_id": ids}))


def listed_masks(reader: Reader, lists: list[InputFile]) -> ListedMaskFiles:
    def rows_with_paths() -> Iterator[pa.Table]:
        for index, file in enumerate(lists):
            for rows in reader.read(file, index):
                if "mask" in rows.table.column_names:
                    paths = pa.array(resolve_paths(rows.table["mask"], file), pa.string())
                    yield rows.table.drop_columns("mask").append_column("path", paths)
                elif len(rows.table):
                    raise InputError(
                        f"{lists[0].path} has a mask column, and {file.path} has none. Choose "
                        f"the files of one kind with a glob in {reader.name}.path."
                    )

    table = join_tables(list(rows_with_paths()))
    table = table.filter(table["path"].is_valid())
    paths = table["path"].to_pylist()
    found = look_up(paths, lists[0].files)
    if None in found and not reader.source.allow_missing:
        at = found.index(None)
        _, file, row = split_row_id(table["row_id"].to_numpy()[at])
        raise InputError(
            f"{lists[file].path}, row {row}: the mask {paths[at]} does not exist. If such a tile "
            f"has no objects, set {reader.name}.allow_missing = true."
        )
    table = table.filter(pa.array([file is not None for file in found], pa.bool_()))
    row_ids = pa.array(row_id_of(reader.side, np.arange(len(table)), 0))
    table = table.drop_columns(["path", "row_id"]).append_column("row_id", row_ids)
    return ListedMaskFiles(reader, [file for file in found if file], table, lists)
