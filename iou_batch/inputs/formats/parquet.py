"""Parquet and GeoParquet, read a few thousand rows at a time whatever the row groups' size."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from iou_batch.errors import InputError
from iou_batch.inputs.formats.chunk import Bundle, Chunk, Request
from iou_batch.inputs.formats.geoparquet import declarations, describe
from iou_batch.inputs.input_file import InputFile
from iou_batch.storage.files import concurrently, is_remote

SMALL_FILE_BYTES = 1 << 20  # read whole, in one request
FETCH_AT_ONCE_BYTES = 1 << 24
CHUNK_BYTES = 1 << 22
CHUNK_ROWS = 1 << 18


class Section(NamedTuple):
    """Consecutive row groups."""

    row_groups: range
    first_row: int
    rows: int
    size: int  # bytes, uncompressed, of the chosen columns


class Footer(NamedTuple):
    metadata: Any
    empty: Chunk  # the file's columns and CRS


def read(file: InputFile, request: Request) -> Iterator[Chunk]:
    if file.table is not None:
        empty = describe(file, file.table.schema, None)
        yield replace(empty, table=file.table.select(choose(empty, request)))
    elif file.entry.size <= SMALL_FILE_BYTES:
        with _as_parquet(file):
            parquet = from_bytes(file.read())
            empty = describe(file, parquet.schema_arrow, parquet.metadata)
            yield replace(empty, table=parquet.read(choose(empty, request), use_threads=False))
    else:
        empty = footer(file).empty
        names = choose(empty, request)
        yield replace(empty, table=empty.table.select(names))
        for section in sections(file, names, FETCH_AT_ONCE_BYTES):
            yield from read_section(file, section, names)


def read_many(files: Sequence[InputFile], request: Request) -> Iterator[Bundle]:
    """Files go together while they declare the same columns and CRSs."""
    contents = concurrently(InputFile.read, files, remote=is_remote(files[0].path))
    opened = zip(files, map(from_bytes, contents), strict=True)
    with _as_parquet(files[0]):  # whichever is at fault, the caller then reads each by itself
        for _, alike in groupby(opened, lambda each: declarations(each[1])):
            tables: list[pa.Table] = []
            for file, parquet in alike:
                if not tables:
                    empty = describe(file, parquet.schema_arrow, parquet.metadata)
                    names = choose(empty, request)
                tables.append(parquet.read(names, use_threads=False))
            table, rows = pa.concat_tables(tables).combine_chunks(), list(map(len, tables))
            yield Bundle(len(rows), replace(empty, table=table, file_rows=np.array(rows)))


def from_bytes(content: bytes) -> Any:
    """Read the result with `use_threads=False`. If one of Arrow's threads still holds Python's
    bytes when the interpreter ends, the process aborts."""
    return pq.ParquetFile(
        pa.BufferReader(content), pre_buffer=False, page_checksum_verification=True
    )


def choose(empty: Chunk, request: Request) -> list[str]:
    return request.choose(empty.table.column_names, empty)


@lru_cache(maxsize=256)
def footer(file: InputFile) -> Footer:
    with _as_parquet(file), file.open() as stream:
        parquet = pq.ParquetFile(stream, pre_buffer=False)
        return Footer(parquet.metadata, describe(file, parquet.schema_arrow, parquet.metadata))


def sections(
    file: InputFile, names: Sequence[str], least_bytes: int, wanted: Sequence[bool] | None = None
) -> list[Section]:
    """`wanted` has a flag for each row group."""
    metadata = footer(file).metadata
    is_wanted = [*([True] * metadata.num_row_groups if wanted is None else wanted), False]
    found, start, first_row, rows, size = [], 0, 0, 0, 0
    for index in range(metadata.num_row_groups):
        rows += metadata.row_group(index).num_rows
        if is_wanted[index]:
            size += _size(metadata, [index], names)
        is_last = is_wanted[index] != is_wanted[index + 1]
        if size >= least_bytes or rows >= CHUNK_ROWS or is_last:
            if is_wanted[index] and rows:
                found.append(Section(range(start, index + 1), first_row, rows, size))
            start, first_row, rows, size = index + 1, first_row + rows, 0, 0
    return found


def is_fetched_at_once(file: InputFile, section: Section) -> bool:
    return is_remote(file.path) and section.size <= FETCH_AT_ONCE_BYTES


def read_section(file: InputFile, section: Section, names: Sequence[str]) -> Iterator[Chunk]:
    metadata, empty = footer(file)
    size = _size(metadata, section.row_groups, names)
    rows = min(max(CHUNK_BYTES * section.rows // max(size, 1), 1), CHUNK_ROWS)
    remote = is_remote(file.path)
    with _as_parquet(file), file.open() as stream:
        parquet = pq.ParquetFile(
            stream if remote else file.path,
            metadata=metadata,
            pre_buffer=is_fetched_at_once(file, section),
            buffer_size=1 << 23 if remote else 1 << 16,
            page_checksum_verification=True,
        )
        for batch in parquet.iter_batches(rows, section.row_groups, names, use_threads=False):
            file.check_local()
            yield replace(empty, table=pa.Table.from_batches([batch]))


def _size(metadata: Any, row_groups: Sequence[int], names: Sequence[str]) -> int:
    """Uncompressed bytes. A nested column is stored as several, with paths such as "box.xmin"."""
    prefixes = tuple(f"{name}." for name in names)
    groups = map(metadata.row_group, row_groups)
    columns = (group.column(index) for group in groups for index in range(group.num_columns))
    return sum(
        c.total_uncompressed_size for c in columns if f"{c.path_in_schema}.".startswith(prefixes)
    )


@contextmanager
def _as_parquet(file: InputFile) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        file.check_local()
        raise InputError(
            f"{file.path} is not a whole Parquet file: {str(error).strip()} Write it again."
        ) from None
