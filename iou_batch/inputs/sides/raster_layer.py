"""A side that is one map in georeferenced rasters: a COG of any size, a VRT, or many scenes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from posixpath import commonprefix, dirname
from typing import Any, NamedTuple

import msgspec
import numpy as np

from iou_batch.errors import InputError
from iou_batch.geometry.crs import PIXELS
from iou_batch.inputs.cover import Cover
from iou_batch.inputs.facts import Facts
from iou_batch.inputs.input_file import InputFile
from iou_batch.inputs.pieces import Scratch
from iou_batch.inputs.rasters.mask_objects import Grouped, Runs
from iou_batch.inputs.rasters.mosaic import Mosaic, OpenScenes, Target
from iou_batch.inputs.rasters.opening import read_header
from iou_batch.inputs.rasters.sampling import roughly, runs_per_byte
from iou_batch.inputs.rasters.scenes import Scene, reaches_along_rows, scenes_on_tiles
from iou_batch.inputs.sides.loader import Borders, Description, Loader, Share, no_borders
from iou_batch.inputs.sides.mask_loader import MaskLoader, Masks
from iou_batch.inputs.sides.masks import RUNS_PER_POLYGON, MaskSide
from iou_batch.inputs.sides.side import Wanted, weight_of_images
from iou_batch.inputs.surveying import FILE_BYTES
from iou_batch.inputs.tiles.tile_list import TileList
from iou_batch.job.rules import Rules
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import counting, run_starts
from iou_batch.kernels.spans import END, ROW, START
from iou_batch.metrics.problems import no_problems
from iou_batch.metrics.records import (
    NO_CLASS,
    OBJECT,
    OPEN_ENDED,
    SCORE_DECIMALS,
    Annotations,
    regions,
    row_id_of,
)
from iou_batch.metrics.registry import matches_objects, metrics_of
from iou_batch.storage.files import concurrently, is_remote

# A sample may miss where a layer's objects are, so each window is weighed as if it had many.
WEIGHT_WITH_SPANS = 10
MOST_OBJECTS_PER_TILE = 1 << 24


class _OnePath(list[str]):
    """An object's row id is its position, and so points at no one file, but at the whole layer."""

    def __getitem__(self, _: Any) -> Any:
        return super().__getitem__(0)


class _Headers(NamedTuple):
    side: str
    files: Sequence[InputFile]
    crs: str | None  # for files that have none

    @property
    def cost(self) -> int:
        return FILE_BYTES * len(self.files)

    @property
    def remote(self) -> bool:
        return is_remote(self.files[0].path)

    def run(self, scratch: Scratch) -> Facts:
        return Facts(scenes=concurrently(self._scene, self.files, remote=self.remote))

    def _scene(self, file: InputFile) -> Scene:
        header = read_header(file)
        if not (header.transform and (crs := header.crs or self.crs)):
            raise InputError(
                f"{file.path} is not georeferenced, so it cannot be part of a layer. Set "
                f'{self.side}.layout = "tiles"'
                + (f", or {self.side}.crs." if header.transform else ".")
            )
        row_bytes = header.width * header.bands * np.dtype(header.dtype).itemsize
        return Scene(header.width, header.height, header.transform, crs, header.block, row_bytes)


class RasterLayer(MaskSide):
    @cached_property
    def paths(self) -> list[str]:
        paths = [file.path for file in self.files]
        return _OnePath([paths[0] if len(paths) == 1 else dirname(commonprefix(paths))])

    def where(self, row_id: int) -> str:
        return self.paths[0]

    def may_have_crs(self) -> bool:
        return True

    def survey_costs(self) -> Array:
        return np.full(len(self.files), FILE_BYTES)

    def surveys(
        self, portions: Sequence[range], wanted: Wanted | None, cover: Cover | None
    ) -> list[list[_Headers]]:
        headers = (_Headers(self.name, self.files[p.start : p.stop], self._crs) for p in portions)
        return [[] if wanted else [each] for each in headers]

    def known_facts(self) -> Facts:
        return Facts(rows=len(self.files))

    def has_one_raster_per_tile(self, facts: Facts) -> bool:
        return True

    def images_of(self, tiles: TileList) -> Sequence[InputFile | None]:
        """A tile that is named for a scene, and says no more, is that scene."""
        named = {file.tile_name: file for file in self.files}
        return [named.get(name) for name in tiles.ids.to_pylist()]

    def weights(self, tiles: TileList, is_dense: bool) -> Array:
        if is_dense:
            return weight_of_images(tiles)
        stored = [each for file in self.files for each in file.companions or (file,)]
        largest, pixels = max(stored, key=lambda file: file.entry.size), tiles.sizes.prod(axis=1)
        runs = runs_per_byte(largest, self.mask) * largest.entry.size
        runs_per_pixel = roughly(runs / math.prod(read_header(largest)[:2]))
        weights: Array = (pixels * runs_per_pixel / RUNS_PER_POLYGON).astype(np.int64)
        weights += weight_of_images(tiles) * WEIGHT_WITH_SPANS
        return weights

    def loader(self, description: Description) -> Loader:
        plain = msgspec.structs.replace(description, scenes=())
        bounds, is_one_file = description.gives_the_grid, len(self.files) == 1
        coding, scoring = self.coding(description), self.reader.scoring
        return LayerLoader(
            self.name, plain, scoring, self.paths, coding, bounds, self._crs, is_one_file
        )

    def attachments(
        self, description: Description, rules: Rules, tiles: TileList, batches: Sequence[Array]
    ) -> list[list[list[InputFile]]]:
        """For each tile of each batch, the scenes that may lie on it."""
        margin = max(metric.margin(rules) for metric in metrics_of(rules))
        found = []
        wanted = np.concatenate(batches)
        starts, scenes = scenes_on_tiles(description.scenes, tiles.take(wanted), margin)
        each = iter(np.split(scenes, starts[1:-1]))
        for own in batches:
            found.append([[self.files[scene] for scene in next(each)] for _ in own])
        return found

    def content_of(self, attachment: list[list[InputFile]]) -> Any:
        scenes = [[file.fingerprint for file in on_tile] for on_tile in attachment]
        return self.paths[0], len(self.files) == 1, scenes

    @property
    def _crs(self) -> str | None:
        return None if self.source.crs == PIXELS else self.source.crs


@dataclass(frozen=True)
class LayerLoader(MaskLoader):
    bounds_the_scoring: bool
    assumed_crs: str | None
    is_one_file: bool

    def is_one_object_per_value(self) -> bool:
        """Each of several scenes may number its instances from 1."""
        return super().is_one_object_per_value() and self.is_one_file

    @contextmanager
    def masks_of(self, share: Share) -> Iterator[Masks]:
        tiles, legends, labels = share.tiles, self.legends, self.description.labels
        count = len(tiles)
        rows = replace(
            regions(np.arange(count), OBJECT),
            row_id=np.full(count, self._first_row_id),
            label=np.full(count, NO_CLASS if labels.of_all is None else labels.of_all),
        )
        reaches = reaches_along_rows(tiles).tolist()
        with OpenScenes(self.assumed_crs) as scenes:

            def open_tile(tile: int) -> nullcontext[Mosaic]:
                files, target = share.attachment[tile], Target.of(tiles, tile, reaches[tile])
                return nullcontext(Mosaic(scenes, files, legends, target, self.bounds_the_scoring))

            yield Masks(rows, open_tile, False, no_problems(), 0, share_open_files=True)

    def identified(
        self, objects: Annotations, grouped: Grouped, runs: Runs, share: Share, rules: Rules
    ) -> tuple[Annotations, Borders]:
        """Where objects are whole across tiles, a row is the position of the first pixel, which is
        the same under any cut. Those on a tile's edge are joined later, by their borders."""
        if (
            not (share.lattice and self.description.is_layer and matches_objects(rules))
            or share.margin
        ):
            rows = counting(np.diff(run_starts(objects.tile)))[1]
            rows += share.indices[objects.tile] * MOST_OBJECTS_PER_TILE
            return replace(objects, row_id=self._first_row_id + rows), no_borders()
        if self.is_one_object_per_value():
            row_ids = self._first_row_id + runs.code[grouped.first]
            return replace(
                objects, row_id=row_ids, copies=np.full(len(objects), OPEN_ENDED)
            ), no_borders()
        (origins, width), (starts, spans) = share.lattice, grouped.stencils
        x, y = origins[objects.tile].T
        first = spans[starts[:-1]]
        row_ids = self._first_row_id + (y + first[:, ROW]) * width + x + first[:, START]

        owners = np.repeat(np.arange(len(objects)), np.diff(starts))
        right, bottom = share.tiles.sizes[objects.tile[owners]].T
        on_edge = (spans[:, ROW] == 0) | (spans[:, ROW] == bottom - 1)
        on_edge |= (spans[:, START] == 0) | (spans[:, END] == right)
        owners, moved = owners[on_edge], spans[on_edge].astype(np.int64)
        moved += np.stack([y, x, x], axis=1)[owners]
        reach = 0 if self.coding.mask.connectivity == 4 else 1
        borders = Borders(
            row_ids[owners], moved, runs.code[grouped.first][owners], np.full(len(owners), reach)
        )
        is_open = np.bincount(owners, minlength=len(objects)) > 0
        scores = np.where(is_open, objects.score, objects.score.round(SCORE_DECIMALS))
        return replace(
            objects, row_id=row_ids, score=scores, copies=np.where(is_open, OPEN_ENDED, 1)
        ), borders

    @property
    def _first_row_id(self) -> int:
        return int(row_id_of(0 if self.coding.is_truth else 1, 0, 0))
