"""What the engine may ask of a side, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from iou_batch.inputs.cover import Cover
from iou_batch.inputs.extents import Extents, Ranges, no_extents
from iou_batch.inputs.facts import Facts
from iou_batch.inputs.input_file import InputFile
from iou_batch.inputs.joining import SAMPLE, Words
from iou_batch.inputs.naming import Naming
from iou_batch.inputs.pieces import Scratch
from iou_batch.inputs.reader import Reader
from iou_batch.inputs.sides.loader import Description, Loader
from iou_batch.inputs.tiles.tile_list import TileList
from iou_batch.job.rules import Rules
from iou_batch.job.settings import Source
from iou_batch.kernels.compiler import Array
from iou_batch.metrics.records import split_row_id

PIXELS_PER_POLYGON = 2000  # that take as long to decode as a polygon takes to score
POLYGONS_PER_IMAGE = 50  # that take as long as opening one


def weight_of_images(tiles: TileList) -> Array:
    """The cost of decoding an image of each tile, in polygons."""
    weights: Array = tiles.sizes.prod(axis=1) // PIXELS_PER_POLYGON + POLYGONS_PER_IMAGE
    return weights


class Wanted(NamedTuple):
    """Some tiles of a planned run, and where one side's rows for them are."""

    tile_ids: pa.Array
    ranges: Ranges


class SurveyTask(Protocol):
    @property
    def cost(self) -> int:
        """In bytes read."""

    @property
    def remote(self) -> bool: ...

    def run(self, scratch: Scratch) -> Facts: ...


@dataclass
class Side(ABC):
    reader: Reader
    files: list[InputFile]  # a row id points into these

    @property
    def name(self) -> str:
        return self.reader.name

    @property
    def source(self) -> Source:
        return self.reader.source

    @cached_property
    def paths(self) -> list[str]:
        return [file.path for file in self.files]

    def where(self, row_id: int) -> str:
        _, file, row = split_row_id(row_id)
        return f"{self.paths[file]}, row {row}"

    # Listing itself

    def listed_files(self) -> list[InputFile]:
        """Those that the job's path names."""
        return self.files

    def named_files(self) -> list[InputFile]:
        """Those that the listed files name."""
        return []

    def may_have_crs(self) -> bool:
        return False

    def words(self) -> Words:
        """What it calls its tiles."""
        named = [file.tile_name for file in self.files[:SAMPLE] if file.in_folder]
        return Words(named, are_file_names=True) if named else Words()

    def named(self, naming: Naming) -> "Side":
        return replace(self, reader=replace(self.reader, naming=naming))

    # Planning

    def manner(self) -> Any:
        """What decides how its files are read, beyond the job's settings."""
        reader = self.reader
        told = reader.in_tile_list, reader.stems_are_tiles, reader.only_tile, reader.keys
        return type(self).__name__, told, reader.naming, [each.format for each in self.files[:1]]

    def survey_costs(self) -> Array:
        """Of each file, in bytes read. Empty if no task surveys them."""
        return np.empty(0, np.int64)

    def surveys(
        self, portions: Sequence[range], wanted: Wanted | None, cover: Cover | None
    ) -> Sequence[Sequence[SurveyTask]]:
        """For each range of files, the tasks that find its facts; or only the pieces for some
        tiles. What lies outside the `cover` may be left out."""
        return [[] for _ in portions]

    def known_facts(self) -> Facts:
        """Those that need no task."""
        return Facts()

    def check(self, facts: Facts) -> None:
        """Raises InputError if its files cannot be what the job takes them for."""
        return

    def class_words(self, facts: Facts) -> set[str]:
        """Its own words for the classes that it is known to have."""
        return facts.labels | {number for number, _ in facts.class_names}

    def possible_class_words(self, others: set[str]) -> set[str]:
        """Those that may turn up only when it is scored. `others` are the other side's."""
        return set()

    def check_against(self, classes: set[str]) -> None:
        """Raises InputError if the other side's classes leave its own in doubt."""
        return

    def has_scores(self, facts: Facts) -> bool:
        return "score" in facts.columns

    def starts_with_rectangles(self) -> bool:
        """Whether its first shapes are all upright rectangles."""
        return False

    def has_one_raster_per_tile(self, facts: Facts) -> bool:
        """Whether its pixels can be counted as they are, with no spans."""
        return False

    def counts_objects(self, rules: Rules) -> bool:
        return True

    def has_a_file_per_tile(self, facts: Facts) -> bool:
        return bool(facts.file_tiles)

    def files_named_for_tiles(self) -> Sequence[InputFile]:
        return self.files

    def images_of(self, tiles: TileList) -> Sequence[InputFile | None] | None:
        """For each tile, an image whose header tells the tile's size and where it lies."""
        return None

    def weights(self, tiles: TileList, is_dense: bool) -> Array:
        """Each tile's cost in polygons, beyond that of its rows."""
        return np.zeros(len(tiles), np.int64)

    def extents(self, tiles: TileList) -> Extents:
        """Those that are in no piece."""
        return no_extents()

    # Giving a batch its content

    @abstractmethod
    def loader(self, description: Description) -> Loader: ...

    def attachments(
        self, description: Description, rules: Rules, tiles: TileList, batches: Sequence[Array]
    ) -> Sequence[Any]:
        """For each batch, given by its tiles' indices, what its loader needs beyond its rows."""
        return [None] * len(batches)

    def content_of(self, attachment: Any) -> Any:
        """For a batch's key: what it is given, with no index that other files could shift."""
        return None
