"""The first few tile ids of a large vector file, found without reading it all."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa

from iou_batch.errors import InputError
from iou_batch.inputs.formats import JSON, VECTOR, family_of, read_chunks
from iou_batch.inputs.formats.chunk import Chunk, Request
from iou_batch.inputs.formats.text import open_text
from iou_batch.inputs.input_file import InputFile
from iou_batch.inputs.joining import SAMPLE
from iou_batch.inputs.reader import Reader
from iou_batch.storage.files import is_remote

START_BYTES = 2**20
PROPERTIES = re.compile(r'"properties"\s*:\s*(?=\{)')


def first_ids(reader: Reader, file: InputFile) -> list[str]:
    """Empty if it has none, or if it would have to be fetched whole to tell."""
    ids: list[Any] = []
    with suppress(InputError):  # reading its rows will say what is wrong
        if family_of(file) == JSON:
            ids = _of_geojson(reader, file)
        elif family_of(file) == VECTOR and not is_remote(file.path):
            ids = _by_gdal(reader, file)
    return list(dict.fromkeys(str(each) for each in ids if isinstance(each, str | int)))


def _of_geojson(reader: Reader, file: InputFile) -> list[Any]:
    from iou_batch.inputs.formats.features import GEOMETRY
    from iou_batch.inputs.formats.geojson import DEFAULT_CRS

    with open_text(file) as stream:
        rows = list(
            islice(_properties_in(stream.read(START_BYTES).decode(errors="replace")), SAMPLE)
        )
    names = list(dict.fromkeys([GEOMETRY, *(name for row in rows for name in row)]))
    roles = reader.roles(file, names, Chunk(pa.table({}), GEOMETRY, DEFAULT_CRS))
    column = roles.columns.get("tile_id")
    return [row.get(column) for row in rows] if column else []


def _properties_in(text: str) -> Iterator[dict[str, Any]]:
    decoder, position = json.JSONDecoder(), 0
    with suppress(ValueError, RecursionError):  # the text may end within the last of them
        while found := PROPERTIES.search(text, position):
            properties, position = decoder.raw_decode(text, found.end())
            yield properties


class _HasNoIds(Exception):
    """Stops a reader at the columns' names, before it reads any row."""


def _by_gdal(reader: Reader, file: InputFile) -> list[Any]:
    chosen: list[str] = []

    def choose(names: list[str], described: Chunk | None = None) -> list[str]:
        if (column := reader.roles(file, names, described).columns.get("tile_id")) not in names:
            raise _HasNoIds
        chosen.append(str(column))
        return chosen

    with suppress(_HasNoIds):
        table = next(read_chunks(file, Request(choose, reader.source.layer))).table
        if table.num_columns:
            return list(table[chosen[0]][:SAMPLE].to_pylist())
    return []
