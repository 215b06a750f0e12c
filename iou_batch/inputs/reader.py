"""The edge: a chunk of any format becomes the same Arrow columns.

row_id      int64: the side, file and row in one number
tile_id     text; absent in a layer
geometry    bytes: WKB or WKT
class, score, ignore, crowd, rle, area, mask, bad_cell, "kept ..."     where the input has them
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.errors import InputError
from iou_batch.geometry.crs import PIXELS, Space
from iou_batch.geometry.decoding import first_srid
from iou_batch.inputs.bundling import converts_row_by_row
from iou_batch.inputs.casts import as_text
from iou_batch.inputs.choices import chosen_rows, space_of
from iou_batch.inputs.columns import Header, keyed_ids, with_partition_names, with_partitions
from iou_batch.inputs.conversion import kept_type, one_array, one_row_an_object, our_columns
from iou_batch.inputs.formats import DELIMITED, PARQUET, ReadMany, family_of, read_chunks
from iou_batch.inputs.formats.chunk import FAULT, ROW, Chunk, Request
from iou_batch.inputs.input_file import InputFile
from iou_batch.inputs.naming import Naming
from iou_batch.inputs.roles import Roles, find_roles
from iou_batch.job.settings import SIDES, Scoring, Source
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import counting
from iou_batch.metrics.records import PREDICTION, row_id_of
from iou_batch.phrases import some

ONLY_TILE = "scene"
NEVER_A_TILE_ID = ("class", "score", "ignore", "difficult", "uid", "feature_type", "subtype", FAULT)


class Rows(NamedTuple):
    """Of one file, or of a few small ones."""

    table: pa.Table  # in our columns, and past `where`
    chunk: Chunk
    files: Sequence[InputFile]
    first_file: int  # the index of the first in its side
    tiles: Sequence[str]  # that the files stand for, each as a whole
    roles: Roles | None = None
    kept_types: frozenset[tuple[str, str]] = frozenset()


@dataclass(frozen=True)
class Reader:
    """How one side's files are read."""

    side: int
    source: Source
    scoring: Scoring
    in_tile_list: bool = False
    tile_id_column: str | None = None  # the tile list's, for a side that is in the tile list
    stems_are_tiles: bool = False  # its files are named after listed tiles, or the other side's
    only_tile: str | None = None  # for rows with no tile id and no CRS
    grid: str | None = None  # tiles.grid
    truth_ignores: tuple[int, ...] = ()  # the values in the truth's mask.ignore
    keys: tuple[str, ...] = ()  # of the job's patterns
    ignored_classes: tuple[str, ...] = ()  # its own ignore_classes, and the truth's
    naming: Naming = field(default_factory=Naming)
    # By column names, since thousands of files may have the same ones.
    _roles: dict[tuple[object, ...], Roles] = field(default_factory=dict, compare=False, init=False)

    @property
    def name(self) -> str:
        return SIDES[self.side]

    def roles(self, file: InputFile, names: list[str], described: Chunk | None = None) -> Roles:
        names, primary = (
            with_partition_names(file, names),
            described.geometry if described else None,
        )
        crs = self.source.crs or (described and described.crs)
        needs_ids = crs in (None, PIXELS) and not self.is_named_for_its_tile(file)
        needs_ids &= not file.in_folder or family_of(file) in (PARQUET, DELIMITED)
        if (key := (primary, needs_ids, *names)) not in self._roles:
            header = Header(names, file.path, self.name)
            wanted = self._wanted(header, needs_ids)
            self._roles[key] = find_roles(header, self.source, wanted, primary, self.keys)
        return self._roles[key]

    def _wanted(self, header: Header, needs_ids: bool) -> dict[str, str | None]:
        given = self.source.columns
        ids = self.naming.column or given.tile_id or self.tile_id_column or given.tile_id
        if self.source.layout == "layer":
            ids = ""
        if ids is None and needs_ids and not (self.in_tile_list or header.find("tile_id")):
            ids = header.image_column()
        wanted = {"tile_id": ids}
        if self.scoring.by_class or self.ignored_classes:
            wanted["class"] = given.class_
        wanted |= {"score": given.score} if self.side == PREDICTION else {"ignore": given.ignore}
        if self.in_tile_list:  # the other columns there describe tiles, or the other side
            return {role: name for role, name in wanted.items() if name or role == "tile_id"}
        return wanted

    def read(self, file: InputFile, index: int) -> Iterator[Rows]:
        """A whole file, a chunk at a time."""
        request, chosen = self._request(file)
        first_row = 0
        for chunk in read_chunks(file, request):
            roles = self._roles_of(file, chunk, chosen)
            yield self.convert(chunk, roles, [file], index, first_row)
            first_row += len(chunk.table)

    def read_many(self, read: ReadMany, files: Sequence[InputFile], index: int) -> Iterator[Rows]:
        """Small files of one folder, the first of which has this index."""
        done = 0
        # Each file that is left is then read by itself, so that the error names the right one.
        with suppress(InputError):
            request, chosen = self._request(files[0])
            for count, chunk in read(files, request):
                own = files[done : done + count]
                if chunk and (rows := self._as_one(chunk, chosen, own, index + done)):
                    yield rows
                else:
                    yield from list(self._read_each(own, index + done))
                done += count
        yield from self._read_each(files[done:], index + done)

    def _read_each(self, files: Sequence[InputFile], index: int) -> Iterator[Rows]:
        for number, file in enumerate(files, index):
            yield from self.read(file, number)

    def _as_one(
        self, chunk: Chunk, chosen: list[Roles], files: Sequence[InputFile], index: int
    ) -> Rows | None:
        """None where one file's values might change how another's are taken."""
        roles = self._roles_of(files[0], chunk, chosen)
        if roles and family_of(files[0]) == PARQUET and not converts_row_by_row(chunk.table, roles):
            return None
        return self.convert(chunk, roles, files, index, 0)

    def _request(self, file: InputFile) -> tuple[Request, list[Roles]]:
        """The list gets the roles that the format's reader asks for."""
        chosen: list[Roles] = []

        def choose(names: list[str], described: Chunk | None = None) -> list[str]:
            chosen[:] = [self.roles(file, names, described)]
            return [name for name in chosen[0].names() if name in names]

        boxes = self.scoring.shape == "box"
        return Request(choose, self.source.layer, boxes, self.source.kept), chosen

    def _roles_of(self, file: InputFile, chunk: Chunk, chosen: list[Roles]) -> Roles | None:
        if not chunk.table.num_columns:
            return None
        return chosen[0] if chosen else self.roles(file, chunk.table.column_names, chunk)

    def is_named_for_its_tile(self, file: InputFile) -> bool:
        by_folder = self.stems_are_tiles or self.source.layout == "tiles"
        return bool(file.tile) or (file.in_folder and by_folder)

    def space_of(self, file: InputFile, chunk: Chunk) -> Space | None:
        return space_of(self.name, self.source, file, chunk)

    def tile_of(self, file: InputFile, chunk: Chunk, roles: Roles | None) -> str | None:
        """The tile of a file whose rows name none. None for a layer."""
        layout, space = self.source.layout, self.space_of(file, chunk)
        if layout == "layer":
            if len(chunk.table) and not space:
                raise InputError(
                    f"{file.path} has no CRS, so it cannot be part of a layer. Set "
                    f"{self.name}.crs, or remove {self.name}.layout."
                )
            return None
        no_ids = self.source.columns.tile_id == ""
        by_name = self.is_named_for_its_tile(file)
        if space and layout and not (by_name or no_ids) and self.only_tile == ONLY_TILE:
            raise InputError(
                f"{file.path} is one file with no tile ids, so it has no tiles. Name their column "
                f"with {self.name}.columns.tile_id, or remove {self.name}.layout."
            )
        if space and not layout and (no_ids or not by_name):
            return None
        if by_name:
            return file.tile_name
        if no_ids and not file.in_folder:
            return self.only_tile or ONLY_TILE
        # Any other column might be the tile id, under a name that we do not know.
        header, known = (
            roles and roles.header,
            {*chunk.geometries, *chunk.coverings, *NEVER_A_TILE_ID},
        )
        doubtful = roles and set(roles.header.names) - known - set(roles.names())
        if file.in_folder and not (doubtful and family_of(file) in (PARQUET, DELIMITED)):
            return file.tile_name
        if header and (self.only_tile is None or (doubtful and self.only_tile == ONLY_TILE)):
            raise InputError(
                f"{header.missing('tile_id')} If its rows are all on one tile, give an empty "
                f"name; if it is a layer of places on the Earth, set {self.name}.crs."
            )
        return self.only_tile

    def convert(
        self,
        chunk: Chunk,
        roles: Roles | None,
        files: Sequence[InputFile],
        index: int,
        first_row: int,
    ) -> Rows:
        """Columns that the chunk was read without are left out."""
        file, chunk = files[0], self._with_our_ids(chunk, files[0])
        if roles is None:
            nothing = pa.table({"row_id": pa.array([], pa.int64())})
            return Rows(nothing, chunk, files, index, self._tiles_of(files, chunk, None))
        read = with_partitions(file, chunk.table, roles.names())
        given = {name: one_array(read[name]) for name in read.column_names}
        file_of_rows, rows = counting(
            np.array([len(read)]) if chunk.file_rows is None else chunk.file_rows
        )
        rows = given.pop(ROW).to_numpy() if ROW in given else rows + first_row
        if self.in_tile_list:
            given, rows = one_row_an_object(given, roles, file, rows)
            file_of_rows = np.zeros_like(rows)
        kept = chosen_rows(self.source, roles.where, given, file.path)
        if FAULT in given:
            self._refuse_faults(given[FAULT], files, file_of_rows)
            kept = kept if kept is None else pc.or_(kept, given[FAULT].is_valid())

        path = file.path
        columns = {"row_id": pa.array(row_id_of(self.side, index + file_of_rows, rows))}
        columns |= our_columns(given, roles, path, chunk.decimal_commas)
        if "geometry" in columns and not chunk.crs and (srid := first_srid(columns["geometry"])):
            chunk = replace(chunk, srid=srid)
        has_ids = "tile_id" in roles.columns
        tiles = [] if has_ids and not file.tile else self._tiles_of(files, chunk, roles)
        if tiles:
            if has_ids:
                self._check_one_tile(columns["tile_id"], file, file_of_rows)
            columns["tile_id"] = pa.array(tiles, pa.string()).take(file_of_rows)
        elif has_ids:
            keys = file.key_values or [as_text(given[name], path) for name in roles.keys]
            ids = self.naming.applied_to(columns["tile_id"], file.path)
            columns["tile_id"] = keyed_ids(keys if roles.keys else (), ids)
        table = pa.table(columns) if kept is None else pa.table(columns).filter(kept)
        with_values = {
            k: given[n] for k, n in roles.kept.items() if given[n].null_count < len(rows)
        }
        types = frozenset((key, kept_type(column.type)) for key, column in with_values.items())
        return Rows(table, chunk, files, index, tiles, roles, types)

    def _tiles_of(self, files: Sequence[InputFile], chunk: Chunk, roles: Roles | None) -> list[str]:
        if (tile := self.tile_of(files[0], chunk, roles)) is None:
            return []
        return [tile, *(file.tile_name for file in files[1:])]

    def _refuse_faults(self, faults: pa.Array, files: Sequence[InputFile], of_rows: Array) -> None:
        if self.scoring.on_bad_rows == "fail" and faults.null_count < len(faults):
            first = pc.index(faults.is_valid(), True).as_py()
            raise InputError(
                f"{files[of_rows[first]].path}, {faults[first].as_py()}. Mend it, or set "
                'scoring.on_bad_rows = "skip".'
            )

    def _check_one_tile(self, ids: pa.Array, file: InputFile, of_rows: Array) -> None:
        """The path's id wins over a column's, but must not merge what the column tells apart."""
        ids, of_rows = ids.drop_null(), of_rows[ids.is_valid().to_numpy(zero_copy_only=False)]
        changes = pc.not_equal(ids[1:], ids[:-1]).to_numpy(zero_copy_only=False)
        if (changes & (np.diff(of_rows) == 0)).any():
            raise InputError(
                f"{file.path} is the tile {file.tile_name!r} by {self.name}.path, but its rows "
                f"name several: {some(pc.unique(ids)[:4].to_pylist())}. To go by those, write * in "
                "place of {tile}."
            )

    def _with_our_ids(self, chunk: Chunk, file: InputFile) -> Chunk:
        """The tiles whose sizes a file states take the same ids as its rows."""
        if chunk.tiles is None or chunk.file_rows is not None:
            return chunk
        ids = chunk.tiles["tile_id"].combine_chunks()
        if file.tile or (file.in_folder and ids.to_pylist() == [file.tile_name]):
            ids = pa.array([file.tile_name] * len(ids), ids.type)
        else:
            ids = keyed_ids(file.key_values, self.naming.applied_to(ids, file.path).cast(ids.type))
        return replace(
            chunk, tiles=chunk.tiles.drop_columns("tile_id").append_column("tile_id", ids)
        )
