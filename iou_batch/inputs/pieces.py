"""Pieces: some of one side's rows, that a worker can read by itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Protocol

import pyarrow as pa

from iou_batch.errors import RunError
from iou_batch.inputs.formats import parquet
from iou_batch.inputs.input_file import InputFile
from iou_batch.inputs.reader import Reader, Rows
from iou_batch.inputs.roles import Roles
from iou_batch.storage.files import Files, concurrently, is_remote

HEADER_BYTES = 1 << 16  # room for a stream's schema and its end
LEAST_ROW_BYTES = 100


class Piece(Protocol):
    @property
    def size(self) -> int:
        """Bytes in memory, roughly. It is the same wherever the piece is kept."""

    @property
    def remote(self) -> bool: ...

    @property
    def read_whole(self) -> bool:
        """Whether reading its first rows costs as much as reading them all."""

    def tables(self) -> Iterator[pa.Table]: ...


@dataclass(frozen=True, eq=False)
class RowGroups:
    reader: Reader
    file: InputFile
    index: int
    roles: Roles
    section: parquet.Section

    @property
    def size(self) -> int:
        # A dictionary can store a million equal shapes in next to nothing.
        return max(self.section.size, LEAST_ROW_BYTES * self.section.rows)

    @property
    def remote(self) -> bool:
        return is_remote(self.file.path)

    @property
    def read_whole(self) -> bool:
        return parquet.is_fetched_at_once(self.file, self.section)

    def tables(self) -> Iterator[pa.Table]:
        return (rows.table for rows in self.read())

    def read(self, *, geometry: bool = True) -> Iterator[Rows]:
        stored = parquet.footer(self.file).empty.table.column_names  # the rest are in its path
        names = [name for name in self.roles.names(geometry=geometry) if name in stored]
        first_row = self.section.first_row
        for chunk in parquet.read_section(self.file, self.section, names):
            yield self.reader.convert(chunk, self.roles, [self.file], self.index, first_row)
            first_row += len(chunk.table)


@dataclass(frozen=True, eq=False)
class InMemory:
    table: pa.Table
    remote = False
    read_whole = True

    @property
    def size(self) -> int:
        return int(self.table.nbytes)

    def tables(self) -> Iterator[pa.Table]:
        yield self.table


@dataclass(frozen=True, eq=False, slots=True)
class Spilled:
    """Some record batches of the Arrow stream in a scratch file."""

    files: Files
    path: str
    schema: pa.Schema
    start: int
    end: int
    size: int
    read_whole = True

    @property
    def remote(self) -> bool:
        return is_remote(self.path)

    def tables(self) -> Iterator[pa.Table]:
        content = self.files.read(self.path, self.start, self.end)
        messages = pa.ipc.MessageReader.open_stream(content)
        yield pa.Table.from_batches(pa.ipc.read_record_batch(m, self.schema) for m in messages)


@dataclass(frozen=True, eq=False)
class Unread:
    """Rows that an earlier run surveyed. To get at them, their files must be surveyed again."""

    size: int
    files: range  # all that were surveyed with them
    remote = False
    read_whole = True

    def tables(self) -> Iterator[pa.Table]:
        raise RunError("Rows were asked for before their files were surveyed.")


@dataclass(frozen=True)
class Scratch:
    """Where rows wait between two steps: in a folder that the workers share, or else in memory."""

    files: Files
    folder: str | None

    def put(self, name: str, tables: Sequence[pa.Table]) -> list[Piece]:
        """Keep tables of one schema in one file. A task that runs twice writes the same bytes."""
        if self.folder is None:
            return [InMemory(table) for table in tables]
        path = f"{self.folder}/{name}.arrows"
        schema, batches = tables[0].schema, [table.to_batches() for table in tables]
        size = sum(pa.ipc.get_record_batch_size(batch) for each in batches for batch in each)
        content = pa.allocate_buffer(size + HEADER_BYTES)
        sink = pa.FixedSizeBufferWriter(content)
        pieces: list[Piece] = []
        with pa.ipc.new_stream(sink, schema) as writer:
            writer.write_batch(pa.RecordBatch.from_pylist([], schema))  # this sends the schema
            for table, each in zip(tables, batches, strict=True):
                start = sink.tell()
                for batch in each:
                    writer.write_batch(batch)
                pieces.append(Spilled(self.files, path, schema, start, sink.tell(), table.nbytes))
        self.files.write(path, memoryview(content)[: sink.tell()])
        return pieces


def join_tables(tables: Sequence[pa.Table]) -> pa.Table:
    """Without a copy. A column that only some have is null in the rest."""
    return pa.concat_tables(tables, promote_options="default")


def in_bundles(tables: Iterator[pa.Table], least_bytes: int) -> Iterator[pa.Table]:
    """Small tables joined into larger ones."""
    pending, size = [], 0
    for table in tables:
        if len(table):
            pending.append(table)
            size += table.nbytes
        if size >= least_bytes:
            size = 0
            yield _drained(pending)
    if pending:
        yield _drained(pending)


def _drained(tables: list[pa.Table]) -> pa.Table:
    joined = join_tables(tables)
    tables.clear()
    return joined


def read_pieces(pieces: Sequence[Piece]) -> Iterator[pa.Table]:
    """In order. Small pieces on S3 are fetched many at a time; others are streamed."""
    for fetched, run in groupby(pieces, lambda piece: piece.remote and piece.read_whole):
        if fetched:
            for tables in concurrently(lambda piece: list(piece.tables()), run, remote=True):
                yield from tables
        else:
            for piece in run:
                yield from piece.tables()


def table_bytes(table: pa.Table, compression: str | None = None) -> pa.Buffer:
    sink, options = (
        pa.BufferOutputStream(),
        pa.ipc.IpcWriteOptions(compression=compression, use_threads=False),
    )
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue()


def table_from(content: Any) -> pa.Table:
    return pa.ipc.open_stream(
        pa.py_buffer(content), options=pa.ipc.IpcReadOptions(use_threads=False)
    ).read_all()
