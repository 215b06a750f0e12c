"""What earlier runs worked out and a new one may reuse, each thing under a key that hashes all that
it depends on. It is kept in a run's reuse/ folder, which no result needs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from iou_batch.outputs.run_folder import REUSE, RunFolder
from iou_batch.outputs.seals import Damaged, sealed_bytes, unsealed

FINDINGS, BATCH_KEYS = f"{REUSE}findings.memo", f"{REUSE}batches.memo"


def key_of(value: Any) -> str:
    """A hash of plain values, numpy arrays, and Arrow arrays or tables."""
    return xxhash.xxh3_128_hexdigest(_ENCODER.encode(value))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        content = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        return value.dtype.str, value.shape, xxhash.xxh3_128_digest(content.data)
    if isinstance(value, pa.Table):
        return list(zip(value.column_names, value.columns, strict=True))
    return value.item() if isinstance(value, np.generic) else value.to_pylist()


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_plain, order="deterministic")


class Memo:
    """`earlier` are the runs to look in, the likeliest first. Each is read when it is needed."""

    def __init__(self, earlier: Sequence[RunFolder] = (), *, keeps: bool = False) -> None:
        self.earlier, self.keeps = earlier, keeps
        self._read: dict[tuple[str, str], dict[str, Any]] = {}
        self._own: dict[str, bytes] = {}

    def recall(self, key: str) -> bytes | None:
        for _, content in self._under(FINDINGS, key):
            return self._own.setdefault(key, content)
        return None

    def remember(self, key: str, content: bytes) -> None:
        if self.keeps:
            self._own[key] = content

    def batches_with(self, key: str) -> Iterator[tuple[RunFolder, int]]:
        """Earlier runs that had a batch with this key, and its index there."""
        return self._under(BATCH_KEYS, key)

    def save_findings(self, folder: RunFolder) -> None:
        """All that this run found or recalled, so that it needs no earlier run again."""
        self._save(folder, FINDINGS, dict(sorted(self._own.items())))
        self._own, self._read = {}, {}

    def save_batch_keys(self, folder: RunFolder, keys: Sequence[str]) -> None:
        self._save(folder, BATCH_KEYS, {key: index for index, key in enumerate(keys)})

    def _save(self, folder: RunFolder, name: str, content: dict[str, Any]) -> None:
        if self.keeps:
            folder.write(name, sealed_bytes(msgspec.msgpack.encode(content)))

    def _under(self, name: str, key: str) -> Iterator[tuple[RunFolder, Any]]:
        for folder in self.earlier:
            if (folder.path, name) not in self._read:
                self._read[folder.path, name] = _load(folder, name)
            if key in (known := self._read[folder.path, name]):
                yield folder, known[key]


def _load(folder: RunFolder, name: str) -> dict[str, Any]:
    with suppress(FileNotFoundError, Damaged, msgspec.DecodeError, UnicodeDecodeError):
        return msgspec.msgpack.decode(unsealed(folder.read(name)), type=dict[str, Any])
    return {}
