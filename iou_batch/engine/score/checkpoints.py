"""A checkpoint is a task's result, kept so that a later attempt or run need not work it out again.

It holds its batch's key, and the seals of the files that the task wrote before it. It is used only
if it is whole itself, its key is still the batch's, and those files are what was written.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from iou_batch.engine.plan.records import Batch
from iou_batch.kernels.compiler import Array
from iou_batch.outputs.run_folder import REUSE, WORK, Content, RunFolder
from iou_batch.outputs.seals import Damaged, Seals, sealed_bytes, unsealed
from iou_batch.storage.files import concurrently

READ_AT_ONCE = 1024

Arrays = Mapping[str, Array]
_Packed = dict[str, tuple[str, tuple[int, ...], bytes]]  # each array's type, shape and content


class Checkpoint(NamedTuple):
    key: str
    files: Seals
    arrays: Arrays
    # These two are not kept.
    seconds: float = 0.0  # that the task took
    reused: bool = False

    @property
    def results(self) -> Seals:
        """The files that are part of the run."""
        return {n: seal for n, seal in self.files.items() if not n.startswith((WORK, REUSE))}


def pack(arrays: Arrays) -> bytes:
    return msgspec.msgpack.encode(
        {name: (each.dtype.str, each.shape, each.tobytes()) for name, each in arrays.items()}
    )


def unpack(content: bytes) -> dict[str, Array]:
    packed = msgspec.msgpack.decode(content, type=_Packed)
    # Copied, since numba would compile a second time for arrays that are read-only.
    return {
        name: np.frombuffer(data, kind).reshape(shape).copy()
        for name, (kind, shape, data) in packed.items()
    }


def save_checkpoint(
    folder: RunFolder, stage: str, batch: Batch, contents: Mapping[str, Content], arrays: Arrays
) -> Checkpoint:
    """Write the contents, and then their checkpoint."""
    return write_checkpoint(folder, stage, batch, folder.write_all(contents), arrays)


def write_checkpoint(
    folder: RunFolder, stage: str, batch: Batch, files: Seals, arrays: Arrays
) -> Checkpoint:
    if folder.path:
        indices = {"own.tiles": batch.indices, "own.files": batch.files}
        body = msgspec.msgpack.encode((batch.key, files, pack({**arrays, **indices})))
        folder.write(_name(stage, batch.index), sealed_bytes(body))
    return Checkpoint(batch.key, files, arrays)


def usable_checkpoints(
    folder: RunFolder, stage: str, batches: Sequence[Batch]
) -> Iterator[tuple[Batch, Checkpoint]]:
    present = folder.names()
    marked = [batch for batch in batches if _name(stage, batch.index) in present]
    for first in range(0, len(marked), READ_AT_ONCE):
        some = marked[first : first + READ_AT_ONCE]
        read = concurrently(
            lambda batch: read_checkpoint(folder, stage, batch.index), some, remote=folder.remote
        )
        found = [
            (b, each) for b, each in zip(some, read, strict=True) if each and each.key == b.key
        ]
        damaged = folder.damaged({n: seal for _, each in found for n, seal in each.files.items()})
        yield from ((batch, each) for batch, each in found if damaged.isdisjoint(each.files))


def _name(stage: str, index: int) -> str:
    return f"{REUSE}{stage}-{index:06d}.checkpoint"


def read_checkpoint(folder: RunFolder, stage: str, index: int) -> Checkpoint | None:
    """Its arrays also have the indices of its batch's tiles and files."""
    try:
        body = unsealed(folder.read(_name(stage, index)))
        key, files, arrays = msgspec.msgpack.decode(body, type=tuple[str, Seals, bytes])
        return Checkpoint(key, files, unpack(arrays), reused=True)
    # The last three are numpy's, for an array's garbled type or shape.
    except (Damaged, FileNotFoundError, msgspec.DecodeError, ValueError, TypeError, SyntaxError):
        return None
