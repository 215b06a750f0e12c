"""Tables that wait on disk, in one file, to be read back in another order."""

import threading
from collections import defaultdict
from typing import BinaryIO

import pyarrow as pa


class Spill:
    def __init__(self, file: BinaryIO, schema: pa.Schema) -> None:
        self._file, self._schema, self._lock = file, schema, threading.Lock()
        self._stretches: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._end = 0

    def add(self, key: int, rows: pa.RecordBatch) -> None:
        content = rows.serialize()
        with self._lock:
            self._file.seek(self._end)
            self._file.write(content)
            self._stretches[key].append((self._end, len(content)))
            self._end += len(content)

    def take(self, key: int) -> pa.Table:
        """All that was added under this key."""
        batches = []
        with self._lock:
            for start, length in self._stretches.pop(key, ()):
                self._file.seek(start)
                content = pa.py_buffer(self._file.read(length))
                batches.append(pa.ipc.read_record_batch(content, self._schema))
        return pa.Table.from_batches(batches, self._schema)
