"""One side of a workload as WKB in Parquet, in several layouts."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.generate.scene import chunks
from benchmarks.generate.tables import object_table
from benchmarks.workloads import Workload

DEFAULT_ROW_GROUP = 1024 * 1024  # what `pq.write_table` would choose
TILES_A_SMALL_FILE = 2
PARTS = 100


def ordered(workload: Workload, side: str, path: Path) -> None:
    _write(map(object_table, chunks(workload, side)), path)


def one_row_group(workload: Workload, side: str, path: Path) -> None:
    table = pa.concat_tables(map(object_table, chunks(workload, side)))
    pq.write_table(table, path, row_group_size=len(table))


def shuffled(workload: Workload, side: str, path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        _write(_shuffle(workload, side, Path(scratch)), path)


def small_files(workload: Workload, side: str, folder: Path) -> None:
    folder.mkdir()
    for number, objects in enumerate(chunks(workload, side)):
        table = object_table(objects)
        _, starts = np.unique(objects.tile // TILES_A_SMALL_FILE, return_index=True)
        for start, stop in zip(starts, [*starts[1:], len(table)], strict=True):
            pq.write_table(table[start:stop], folder / f"{number:04}-{start:07}.parquet")


def in_parts(workload: Workload, side: str, folder: Path) -> None:
    folder.mkdir()

    def cut() -> Iterator[tuple[int, pa.Table]]:
        for objects in chunks(workload, side):
            table, part = object_table(objects), objects.tile * PARTS // workload.tiles
            yield from ((number, table.filter(part == number)) for number in np.unique(part))

    for number, own in groupby(cut(), lambda each: each[0]):
        _write((table for _, table in own), folder / f"part-{number:03}.parquet")


def _shuffle(workload: Workload, side: str, scratch: Path) -> Iterator[pa.Table]:
    """Deal the rows into random piles on disk, then shuffle each pile in memory."""
    rng = np.random.default_rng([workload.seed, 2, len(side)])
    pile_count = math.ceil(workload.tiles * workload.objects / 500_000)
    paths = [str(scratch / str(pile)) for pile in range(pile_count)]
    with ExitStack() as stack:
        writers = []
        for table in map(object_table, chunks(workload, side)):
            writers = writers or [
                stack.enter_context(pa.ipc.new_stream(path, table.schema)) for path in paths
            ]
            piles = rng.integers(pile_count, size=len(table))
            for pile, writer in enumerate(writers):
                writer.write_table(table.filter(piles == pile))
    for path in paths:
        with pa.OSFile(path) as file:
            table = pa.ipc.open_stream(file).read_all()
        Path(path).unlink()
        yield table.take(rng.permutation(len(table)))


def _write(tables: Iterable[pa.Table], path: Path) -> None:
    """Write the row groups that one `write_table` call would, holding only one at a time."""
    tables = iter(tables)
    pending = next(tables)
    with pq.ParquetWriter(path, pending.schema) as writer:
        for table in tables:
            pending = pa.concat_tables([pending, table])
            while len(pending) > DEFAULT_ROW_GROUP:
                writer.write_table(pending[:DEFAULT_ROW_GROUP])
                pending = pending[DEFAULT_ROW_GROUP:]
        writer.write_table(pending)
