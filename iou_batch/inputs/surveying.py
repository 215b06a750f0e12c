"""The first pass over a side's tables: which tiles and classes each piece of them holds.

Large Parquet files are surveyed without their geometry and read again to be scored. Everything
else would cost as much the second time, so it is converted now and kept in scratch.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from iou_batch.inputs.extents import Ranges
from iou_batch.inputs.facts import Facts, facts_of_piece, facts_of_rows, merge_facts
from iou_batch.inputs.formats import family_of, reader_of_many
from iou_batch.inputs.input_file import InputFile
from iou_batch.inputs.pieces import RowGroups, Scratch, in_bundles
from iou_batch.inputs.reader import Reader, Rows
from iou_batch.inputs.tiles.counts import WEIGHT_OF_A_BYTE
from iou_batch.kernels.ragged import slices_within
from iou_batch.storage.files import REQUESTS_IN_FLIGHT, concurrently, is_remote

PIECE_BYTES = 1 << 23
TASK_BYTES = 1 << 26
FILE_BYTES = 1 << 17  # what opening a file costs, in bytes read
SMALL_TEXT_BYTES = 1 << 18
BUNDLE_BYTES = 1 << 22


class Stretch(NamedTuple):
    """Rows that are read in one go: a whole file, or some of its row groups."""

    file: InputFile
    file_index: int
    row_groups: RowGroups | None = None

    @property
    def cost(self) -> int:
        """In bytes read."""
        if self.row_groups:
            return 100 * self.row_groups.section.rows
        return self.file.weight + FILE_BYTES

    def read(self, reader: Reader) -> Iterator[Rows]:
        return (
            self.row_groups.read() if self.row_groups else reader.read(self.file, self.file_index)
        )


@dataclass(frozen=True)
class Survey:
    """One task's share of a side."""

    name: str
    reader: Reader
    stretches: Sequence[Stretch]
    wanted: Ranges | None  # None for every row

    @property
    def cost(self) -> int:
        return sum(each.cost for each in self.stretches)

    @property
    def remote(self) -> bool:
        return is_remote(self.stretches[0].file.path)

    def run(self, scratch: Scratch) -> Facts:
        def stays(stretch: Stretch) -> bool:
            # A tile list's rows hold lists, which cannot be counted without being read.
            return bool(stretch.row_groups) and not self.reader.in_tile_list

        found = []
        for number, (staying, run) in enumerate(groupby(self.stretches, stays)):
            stretches = list(run)
            if staying:
                pieces = [each.row_groups for each in stretches if each.row_groups]
                found += concurrently(self._where_it_lies, pieces, remote=pieces[0].remote)
            else:
                found.append(self._converted(stretches, scratch, f"{self.name}-{number}"))
        return merge_facts(found)

    def _where_it_lies(self, piece: RowGroups) -> Facts:
        found = [Facts(columns=set(piece.roles.columns))]

        def tables() -> Iterator[pa.Table]:
            for rows in piece.read(geometry=False):
                found.append(facts_of_rows(self.reader, rows))
                yield rows.table

        weight = max(WEIGHT_OF_A_BYTE.get(role, 1) for role in piece.roles.columns or [""])
        of_tiles = facts_of_piece(piece, tables(), weight * piece.section.size / piece.section.rows)
        return merge_facts([*found, of_tiles])

    def _converted(self, stretches: list[Stretch], scratch: Scratch, name: str) -> Facts:
        found: list[Facts] = []

        def tables() -> Iterator[pa.Table]:
            for rows in _read(self.reader, stretches):
                found.append(facts_of_rows(self.reader, rows))
                if len(table := self._wanted_rows(rows.table)):
                    yield table

        for _, alike in groupby(tables(), lambda table: "tile_id" in table.column_names):
            for table in in_bundles(alike, PIECE_BYTES):
                (piece,) = scratch.put(f"{name}-{len(found)}", [table])
                found.append(facts_of_piece(piece, [table]))
        return merge_facts(found)

    def _wanted_rows(self, table: pa.Table) -> pa.Table:
        if self.wanted is None:
            return table
        row_ids = table["row_id"].to_numpy()
        return table.filter(self.wanted.touch(row_ids, row_ids))


def share_out(stretches: Sequence[Stretch]) -> list[slice]:
    """The stretches of each task."""
    return slices_within(np.array([each.cost for each in stretches]), TASK_BYTES)


def _read(reader: Reader, stretches: list[Stretch]) -> Iterator[Rows]:
    def bundle_key(numbered: tuple[int, Stretch]) -> tuple[object, ...] | None:
        number, (file, index, row_groups) = numbered
        if (
            row_groups
            or not file.in_folder
            or file.weight > SMALL_TEXT_BYTES
            or reader.in_tile_list
        ):
            return None
        return family_of(file), index - number, file.partitions, bool(file.tile)

    for key, numbered in groupby(enumerate(stretches), bundle_key):
        run = [stretch for _, stretch in numbered]
        if key and (read_many := reader_of_many(family_of(run[0].file))):
            for some in slices_within(np.array([s.file.weight for s in run]), BUNDLE_BYTES):
                files = [stretch.file for stretch in run[some]]
                yield from reader.read_many(read_many, files, run[some.start].file_index)
        else:
            yield from _read_ahead(reader, run)


def _read_ahead(reader: Reader, stretches: list[Stretch]) -> Iterator[Rows]:
    """Small files on S3 are fetched many at a time; anything else is streamed."""

    def start(stretch: Stretch) -> Iterable[Rows]:
        chunks = stretch.read(reader)
        is_small = not stretch.row_groups and stretch.file.weight <= PIECE_BYTES
        return list(chunks) if is_small else chunks

    for first in range(0, len(stretches), 4 * REQUESTS_IN_FLIGHT):
        some = stretches[first : first + 4 * REQUESTS_IN_FLIGHT]
        for chunks in concurrently(start, some, remote=any(is_remote(s.file.path) for s in some)):
            yield from chunks
