"""Reading a piece once, and dealing its rows to the batches that they are for."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from iou_batch.engine.plan.routing import Read
from iou_batch.inputs.pieces import Piece, Scratch, join_tables, table_bytes, table_from


@dataclass
class Part:
    """One batch's rows of one piece."""

    side: int
    tables: list[pa.Table]
    seconds: float  # that reading them took

    def opened(self) -> "Part":
        return self

    def __sizeof__(self) -> int:
        """Dask moves a task to its large inputs, not those to it."""
        return sum(table.nbytes for table in self.tables)

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled slice would carry the whole table that it is cut from.
        return _from_streams, (self.side, list(map(table_bytes, self.tables)), self.seconds)


@dataclass
class StoredPart:
    side: int
    piece: Piece
    seconds: float

    def opened(self) -> Part:
        return Part(self.side, list(self.piece.tables()), self.seconds)


def whole_piece(side: int, piece: Piece) -> Iterator[Part]:
    start = time.perf_counter()
    yield Part(side, list(piece.tables()), time.perf_counter() - start)


def parts_of(side: int, piece: Piece, reads: Sequence[Read]) -> Iterator[Part]:
    """One pass over the piece, from front to back."""
    tables, position, rest = piece.tables(), 0, None

    def take(read: Read) -> Part:
        nonlocal position, rest
        own, start = [], time.perf_counter()
        while position < read.end:
            table = rest if rest else next(tables)
            used = min(len(table), read.end - position)
            if position + used > read.start:
                own.append(table[max(read.start - position, 0) : used])
            else:  # passing over other batches' rows is no cost of this one
                start = time.perf_counter()
            rest, position = table[used:], position + used
        return Part(side, own, time.perf_counter() - start)

    for read in reads:
        yield take(read)


def through_scratch(scratch: Scratch, parts: Callable[[], Iterator[Part]]) -> Iterator[StoredPart]:
    """For a piece that is too large for a worker to hold."""
    for part in parts():
        (piece,) = scratch.put(f"part-{secrets.token_hex(8)}", [join_tables(part.tables)])
        yield StoredPart(part.side, piece, part.seconds)


def _from_streams(side: int, streams: list[pa.Buffer], seconds: float) -> Part:
    return Part(side, list(map(table_from, streams)), seconds)
