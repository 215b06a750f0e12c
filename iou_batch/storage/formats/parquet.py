"""Parquet and GeoParquet, read a few thousand rows at a time whatever the row groups' size."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from iou_batch.errors import InputError
from iou_batch.storage.filesystem import is_remote
from iou_batch.storage.formats.chunk import Chunk, Request
from iou_batch.storage.input_file import InputFile

SMALL_FILE_BYTES = 1 << 20  # read whole, in one request
FETCH_AT_ONCE_BYTES = 1 << 24
CHUNK_BYTES = 1 << 22
CHUNK_ROWS = 1 << 18
DEFAULT_CRS = "OGC:CRS84"
LINE_ENCODINGS = ("point", "linestring", "multipoint", "multilinestring")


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
        empty = _describe(file, file.table.schema, None)
        yield _with_rows(empty, file.table.select(choose(empty, request)))
    elif file.entry.size <= SMALL_FILE_BYTES:
        with _as_parquet(file):
            parquet = from_bytes(file.read())
            empty = _describe(file, parquet.schema_arrow, parquet.schema)
            yield _with_rows(empty, parquet.read(choose(empty, request), use_threads=False))
    else:
        empty = footer(file).empty
        names = choose(empty, request)
        yield _with_rows(empty, empty.table.select(names))
        for section in sections(file, names, FETCH_AT_ONCE_BYTES):
            yield from read_section(file, section, names)


def from_bytes(content: bytes) -> Any:
    """Read it without threads too: one of Arrow's that still holds Python's bytes when the
    interpreter ends aborts the process."""
    return pq.ParquetFile(pa.BufferReader(content), pre_buffer=False)


def choose(empty: Chunk, request: Request) -> list[str]:
    """The file's geometry column goes by the usual name where no other column has it."""
    names = empty.table.column_names
    if empty.geometry in (None, "geometry") or "geometry" in names:
        return request.choose(names)
    chosen = request.choose([*names, "geometry"])
    return list(dict.fromkeys(str(empty.geometry) if n == "geometry" else n for n in chosen))


@lru_cache(maxsize=256)
def footer(file: InputFile) -> Footer:
    with _as_parquet(file), file.open() as stream:
        parquet = pq.ParquetFile(stream, pre_buffer=False)
        return Footer(parquet.metadata, _describe(file, parquet.schema_arrow, parquet.schema))


def sections(file: InputFile, names: Sequence[str], least_bytes: int) -> list[Section]:
    metadata = footer(file).metadata
    found, start, first_row, rows, size = [], 0, 0, 0, 0
    for index in range(metadata.num_row_groups):
        rows += metadata.row_group(index).num_rows
        size += _size(metadata, [index], names)
        if size >= least_bytes or rows >= CHUNK_ROWS or index + 1 == metadata.num_row_groups:
            found.append(Section(range(start, index + 1), first_row, rows, size))
            start, first_row, rows, size = index + 1, first_row + rows, 0, 0
    return [section for section in found if section.rows]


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
            yield _with_rows(empty, pa.Table.from_batches([batch]))


def _size(metadata: Any, row_groups: Sequence[int], names: Sequence[str]) -> int:
    prefixes = tuple(f"{name}." for name in names)
    groups = map(metadata.row_group, row_groups)
    columns = (group.column(place) for group in groups for place in range(group.num_columns))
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


def _with_rows(empty: Chunk, table: pa.Table) -> Chunk:
    return Chunk(table, empty.geometry, empty.crs, empty.crs_is_assumed)


def _describe(file: InputFile, schema: pa.Schema, parquet_schema: Any) -> Chunk:
    """Find the geometry column and its CRS: by GeoParquet, GeoArrow, or Parquet's own type."""
    empty = pa.Table.from_batches([], schema)
    metadata = schema.metadata or {}
    try:
        if b"geo" in metadata:
            geo = json.loads(metadata[b"geo"])
            name = geo["primary_column"]
            column = geo["columns"][name]
            if name in schema.names:
                _refuse_lines(file, column["encoding"])
                crs = column.get("crs", DEFAULT_CRS)
                return Chunk(empty, name, _crs_text(crs, metadata), "crs" not in column)
        for column in parquet_schema or ():
            if str(column.logical_type).startswith(("Geometry", "Geography")):
                crs = json.loads(column.logical_type.to_json()).get("crs")
                return Chunk(empty, column.path, _crs_text(crs or DEFAULT_CRS, metadata), not crs)
        for field in schema:
            kind, details = _extension(field)
            if kind.startswith("geoarrow."):
                _refuse_lines(file, kind.removeprefix("geoarrow."))
                crs = json.loads(details or "{}").get("crs")
                return Chunk(empty, field.name, _crs_text(crs, metadata))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file.path} has broken geospatial metadata ({error!r}).") from None
    return Chunk(empty)


def _extension(field: pa.Field) -> tuple[str, bytes]:
    if isinstance(field.type, pa.ExtensionType):
        return field.type.extension_name, field.type.__arrow_ext_serialize__()
    metadata = field.metadata or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode()
    return name, metadata.get(b"ARROW:extension:metadata", b"")


def _refuse_lines(file: InputFile, encoding: str) -> None:
    if encoding.lower() in LINE_ENCODINGS:
        raise InputError(f"{file.path} holds {encoding} geometry. Only polygons can be scored.")


def _crs_text(crs: Any, metadata: dict[bytes, bytes]) -> str | None:
    if not isinstance(crs, str):
        return None if crs is None else json.dumps(crs)
    scheme, _, name = crs.partition(":")
    if scheme == "srid":
        return None if name == "0" else f"EPSG:{name}"
    return metadata[name.encode()].decode() if scheme == "projjson" else crs
