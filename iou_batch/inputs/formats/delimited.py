"""CSV and TSV. Every column is read as text, so that an id such as 007 stays as it is."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from iou_batch.errors import InputError
from iou_batch.inputs.formats import geojson
from iou_batch.inputs.formats.chunk import Chunk, Request
from iou_batch.inputs.formats.text import CHUNK_ROWS, blank_file, whole_rows
from iou_batch.inputs.input_file import InputFile

HEADER_BYTES = 2**17  # the csv module's limit on a cell
HEADER_LINES = 50
DELIMITERS = ",;\t|"
BLANK = f'{DELIMITERS}" \r\n'
FEATURE = re.compile(rb'\s*\{\s*"(type|properties|geometry|id)"\s*:')
# Google's Open Buildings, which are in degrees. Some of its files have no header.
OPEN_BUILDINGS = (
    "latitude", "longitude", "area_in_meters", "confidence", "geometry", "full_plus_code"
)  # fmt: skip
OPEN_BUILDINGS_ROW = re.compile(rb'(-?[\d.]+,){4}"(MULTI)?POLYGON ?\([^"]*",\w+\+\w*\r?\n')


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    lines: int  # of the file, up to the header's end


def read(file: InputFile, request: Request) -> Iterator[Chunk]:
    blocks = whole_rows(file, _last_row_end)
    start = next(blocks, b"")
    if not start.lstrip(BLANK.encode()):
        yield blank_file(file)
        return
    if FEATURE.match(start):  # Microsoft's building files are GeoJSON, though named .csv.gz
        yield from geojson.read_lines(file, request)
        return
    if OPEN_BUILDINGS_ROW.match(start):
        start = ",".join(OPEN_BUILDINGS).encode() + b"\n" + start
    lines = start[:HEADER_BYTES].splitlines(keepends=True)[:HEADER_LINES]
    header, chosen = _find_header(file, request, lines)
    crs = geojson.DEFAULT_CRS if set(OPEN_BUILDINGS) <= set(header.names) else None
    block: bytes | None = start[sum(map(len, lines[: header.lines])) :]
    rows = 0
    while block is not None:
        table = _chosen_columns(_parse(file, header, block, rows), header, chosen)
        for first in range(0, max(len(table), 1), CHUNK_ROWS):  # no rows still give a chunk
            own = table.slice(first, CHUNK_ROWS)
            yield Chunk(
                own, crs=crs, crs_is_assumed=bool(crs), decimal_commas=header.delimiter == ";"
            )
        rows += len(table)
        block = next(blocks, None)


def _last_row_end(content: bytes) -> int:
    """Just past the last line break that is outside quotes; 0 if there is none."""
    line_break = b"\n" if b"\n" in content else b"\r"
    end, quotes = len(content), content.count(b'"')
    while (found := content.rfind(line_break, 0, end)) >= 0:
        quotes -= content.count(b'"', found, end)
        if quotes % 2 == 0:
            return found + 1
        end = found
    return 0


def _find_header(file: InputFile, request: Request, lines: list[bytes]) -> tuple[Header, list[str]]:
    """The first line that has the columns which the job needs, and those columns."""
    refused: list[tuple[Header, InputError]] = []
    # The whole block is UTF-8, but the last of these lines may stop within a character.
    for header in _possible_headers([line.decode(errors="ignore") for line in lines]):
        try:
            chosen = request.choose(header.names)
        except InputError as error:
            refused.append((header, error))
            continue
        if repeated := [name for name in chosen if header.names.count(name) > 1]:
            raise InputError(
                f"{file.path} has two columns named {repeated[0]!r}. Rename or remove one."
            )
        return header, chosen
    if not refused:
        raise InputError(f"{file.path} has no header in its first {HEADER_LINES} lines. Add one.")
    raise max(refused, key=lambda refusal: _count_names(refusal[0]))[1]


def _possible_headers(lines: list[str]) -> Iterator[Header]:
    for number, line in enumerate(lines):
        if line.strip(BLANK):
            # With one column, the commas of its WKT part nothing.
            present = [mark for mark in DELIMITERS if mark in line] or ["\t"]
            readings = [_split(lines, number, mark) for mark in present]
            yield from sorted(readings, key=lambda header: -len(header.names))


def _split(lines: list[str], number: int, delimiter: str) -> Header:
    rows = csv.reader(lines[number:], delimiter=delimiter, skipinitialspace=True)
    return Header([name.strip() for name in next(rows)], delimiter, number + rows.line_num)


def _count_names(header: Header) -> int:
    """A header has more cells that start with a letter than a title or a row of data has."""
    return sum(name[:1].isalpha() for name in header.names)


def _parse(file: InputFile, header: Header, block: bytes, rows_before: int) -> pa.Table:
    """The block's rows, less the blank ones, with columns named by position."""
    positions = [str(position) for position in range(len(header.names))]
    ragged: list[arrow_csv.InvalidRow] = []

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        if not row.text.strip(BLANK):
            return "skip"
        ragged.append(row)
        return "error"

    if block.startswith(BOM_UTF8):  # Arrow drops one, which here is part of a cell
        block = BOM_UTF8 + block
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(block or b"\n"),
            arrow_csv.ReadOptions(
                column_names=positions, block_size=len(block) + 1, use_threads=False
            ),
            arrow_csv.ParseOptions(
                delimiter=header.delimiter, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(positions, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"{file.path} is not valid CSV: {error}. Write it again.") from None
        row = ragged[0]
        raise InputError(
            f"{file.path}, row {rows_before + row.number - 1}: {row.text[:80]!r} has "
            f"{row.actual_columns} cells, but the header has {row.expected_columns}. Give every "
            f"row each column, and put a cell that holds {header.delimiter!r} in double quotes."
        ) from None
    _check_quotes_close(file, table, block, rows_before)
    return _without_blanks(table)


def _check_quotes_close(file: InputFile, table: pa.Table, block: bytes, rows_before: int) -> None:
    """Arrow takes the rows that follow an unclosed quote as part of its cell."""
    if block.count(b'"') % 2 == 0:
        return
    for column in table.columns:
        if rows := pc.indices_nonzero(pc.match_substring_regex(column, "[\r\n].")).to_pylist():
            raise InputError(
                f"{file.path}, row {rows_before + rows[0]}: the quote before "
                f"{column[rows[0]].as_py()[:40]!r} is never closed. Close it."
            )


def _without_blanks(table: pa.Table) -> pa.Table:
    """Cells trimmed, blank cells null, and rows of blank cells gone."""
    empty, null = pa.scalar("", pa.string()), pa.scalar(None, pa.string())
    columns = []
    for column in table.columns:
        trimmed = pc.utf8_trim_whitespace(column)
        blank = pc.equal(trimmed, empty)
        columns.append(pc.if_else(blank, null, trimmed) if pc.any(blank).as_py() else trimmed)
    cleaned = pa.table(columns, table.column_names)
    if all(column.null_count for column in columns):
        return cleaned.filter(reduce(pc.or_, map(pc.is_valid, columns)))
    return cleaned


def _chosen_columns(table: pa.Table, header: Header, chosen: list[str]) -> pa.Table:
    indices = [index for index, name in enumerate(header.names) if name in chosen]
    return table.select(indices).rename_columns([header.names[index] for index in indices])
