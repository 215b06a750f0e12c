"""A portion's facts as bytes, for a later run. Files count from the portion's first."""

from dataclasses import fields, replace
from functools import cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from iou_batch.geometry.crs import Space
from iou_batch.inputs.facts import Facts, Spread, TiledPiece
from iou_batch.inputs.pieces import Unread, table_bytes, table_from
from iou_batch.inputs.rasters.scenes import Scene
from iou_batch.inputs.tiles.counts import TileCounts, no_counts
from iou_batch.metrics.records import ROW_BITS


class _Piece(msgspec.Struct, array_like=True):
    size: int
    grouped: bool
    tiles: int


class _Packed(msgspec.Struct, array_like=True):
    tiled: list[_Piece]
    counts: bytes  # a table of all the pieces' counts
    untiled: list[int]  # their sizes
    stated_tiles: list[bytes]
    problems: list[bytes]
    spreads: list[tuple[list[float], list[int], float]]
    spaces: dict[int, Space]
    scenes: list[Scene]
    plain: dict[str, Any]


def pack_facts(facts: Facts, files: range) -> bytes | None:
    """None if its tiles are all mixed up. Then any batch needs all of it, and nothing is spared."""
    if len(counts := [each.counts for each in facts.tiled if each.counts]) < len(facts.tiled):
        return None
    packed = _Packed(
        [
            _Piece(p.piece.size, c.grouped, len(c.ids))
            for p, c in zip(facts.tiled, counts, strict=True)
        ],
        _packed_counts(counts, files),
        [piece.size for piece in facts.untiled],
        [table_bytes(table).to_pybytes() for table in facts.stated_tiles],
        [table_bytes(table).to_pybytes() for table in facts.problems if len(table)],
        [(each.box.tolist(), each.sizes.tolist(), float(each.area)) for each in facts.spreads],
        {file - files.start: space for file, space in facts.spaces.items()},
        facts.scenes,
        {name: _in_order(value) for name in _plain_types() if (value := getattr(facts, name))},
    )
    return msgspec.msgpack.encode(packed)


def unpack_facts(content: bytes, files: range) -> Facts:
    """With no counts but its pieces' own."""
    packed, tiled = msgspec.msgpack.decode(content, type=_Packed), []
    table, start = table_from(packed.counts), 0
    ids, (rows, weights, steps, spans) = (
        table["id"].combine_chunks(),
        (c.to_numpy() for c in table.columns[1:]),
    )
    first = np.cumsum(steps) + (files.start << ROW_BITS)
    for piece in packed.tiled:
        own = slice(start, start := start + piece.tiles)
        last = first[own] + spans[own]
        counts = TileCounts(ids[own], rows[own], weights[own], first[own], last, piece.grouped)
        tiled.append(
            TiledPiece(Unread(piece.size, files), counts, int(first[own].min()), int(last.max()))
        )
    facts = Facts(
        tiled=tiled,
        untiled=[Unread(size, files) for size in packed.untiled],
        stated_tiles=list(map(table_from, packed.stated_tiles)),
        problems=list(map(table_from, packed.problems)),
        spreads=[Spread(np.array(box), np.array(n), area) for box, n, area in packed.spreads],
        spaces={files.start + file: space for file, space in packed.spaces.items()},
        scenes=packed.scenes,
    )
    types = _plain_types()
    return replace(
        facts, **{n: msgspec.convert(each, types[n]) for n, each in packed.plain.items()}
    )


def _packed_counts(counts: list[TileCounts], files: range) -> bytes:
    """Row ids are kept as differences, which compress well."""
    ids, *numbers, _ = zip(no_counts(), *counts, strict=True)
    rows, weights, first, last = map(np.concatenate, numbers)
    steps = np.diff(first, prepend=files.start << ROW_BITS)
    columns = {"id": pa.concat_arrays(ids), "rows": rows, "weights": weights}
    return bytes(table_bytes(pa.table(columns | {"steps": steps, "spans": last - first}), "lz4"))


@cache
def _plain_types() -> dict[str, Any]:
    """Of the other facts: lists, sets and numbers, which read back by their own types."""
    apart = ("portions", *_Packed.__struct_fields__)
    return {f.name: f.type for f in fields(Facts) if f.name not in apart}


def _in_order(value: Any) -> Any:
    """So that the same facts give the same bytes."""
    return sorted(value, key=repr) if isinstance(value, set) else value
