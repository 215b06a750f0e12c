"""Taking an earlier run's batch for one's own.

Its files are copied, so each run's folder is whole by itself. Its tables name tiles and files by
their ids and paths, and need no change. What has their indices gets this run's, and is then the
very bytes that scoring the batch would have written.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from iou_batch.engine.plan.records import Batch, Context
from iou_batch.engine.score.checkpoints import (
    READ_AT_ONCE,
    Arrays,
    Checkpoint,
    pack,
    read_checkpoint,
    unpack,
    write_checkpoint,
)
from iou_batch.engine.workplace import Workplace
from iou_batch.inputs.extents import LAST_ROW
from iou_batch.kernels.compiler import Array
from iou_batch.metrics.ranking import MAX_PREDICTIONS_PER_TILE, record_type
from iou_batch.metrics.records import PREDICTION, ROW_BITS, row_id_of, with_new_numbers
from iou_batch.outputs.run_folder import WORK, RunFolder
from iou_batch.outputs.seals import Damaged, Seal
from iou_batch.storage.files import REQUESTS_IN_FLIGHT

LOCAL_COPIERS = 2

Source = tuple[RunFolder, int]  # an earlier run, and a batch's index there
Test = Callable[[Batch, Checkpoint], bool]


class _Moves(NamedTuple):
    """From a batch's indices in an earlier run to those in this one. Their order is the same."""

    context: Context
    batch: Batch
    old_tiles: Array
    old_files: Array

    @property
    def change_nothing(self) -> bool:
        same_tiles = np.array_equal(self.old_tiles, self.batch.indices)
        return same_tiles and np.array_equal(self.old_files, self.batch.files)

    def tiles(self, keys: Array, keys_per_tile: int = 1) -> Array:
        tile, rest = np.divmod(keys, keys_per_tile)
        moved: Array = (
            with_new_numbers(tile, self.old_tiles, self.batch.indices) * keys_per_tile + rest
        )
        return moved

    def row_ids(self, row_ids: Array) -> Array:
        files = with_new_numbers(row_ids >> ROW_BITS, self.old_files, self.batch.files)
        moved: Array = files << ROW_BITS | row_ids & LAST_ROW
        return moved

    def ranks(self, content: bytes) -> Array:
        records = np.frombuffer(bytearray(content), record_type(self.context.rules))
        ties, side = records["key"].imag.astype(np.int64), row_id_of(PREDICTION, 0, 0)
        records["key"].imag = (
            self.row_ids(ties + side) - side
            if self.context.ranks_ties_by_row_id
            else self.tiles(ties, MAX_PREDICTIONS_PER_TILE)
        )
        return records.view(np.uint8)

    def arrays(self, arrays: Arrays) -> dict[str, Array]:
        return {name: self._array(name, each) for name, each in arrays.items()}

    def _array(self, name: str, array: Array) -> Array:
        if name.endswith(".tile"):
            return self.tiles(array)
        if name.endswith((".row_id", ".first_uncovered")):
            return self.row_ids(array)
        if name == "totals:whereabouts":
            return self.tiles(array, self.context.squares_across**2)
        return self.ranks(array.tobytes()) if name == "samples" else array


def reused_checkpoints(
    workplace: Workplace,
    context: Context,
    stage: str,
    batches: Sequence[Batch],
    still_holds: Test = lambda _, __: True,
) -> Iterator[tuple[Batch, Checkpoint]]:
    """Of the batches that an earlier run has whole. Their files are then in this run's folder."""
    folder = workplace.folder
    known = [(b, sources) for b in batches if (sources := list(workplace.memo.batches_with(b.key)))]

    def adopt(work: tuple[Batch, list[Source]]) -> Checkpoint | None:
        batch, sources = work
        for source, index in sources:
            old = read_checkpoint(source, stage, index)
            if old and old.key == batch.key and still_holds(batch, old):
                try:
                    return _adopted(folder, context, stage, batch, source, old)
                except (Damaged, FileNotFoundError):  # `clean` may be removing that run
                    continue
        return None

    with ThreadPoolExecutor(REQUESTS_IN_FLIGHT if folder.remote else LOCAL_COPIERS) as pool:
        for first in range(0, len(known), READ_AT_ONCE):
            some = known[first : first + READ_AT_ONCE]
            adopted = zip(some, pool.map(adopt, some), strict=True)
            yield from ((batch, each) for (batch, _), each in adopted if each)


def _adopted(
    folder: RunFolder,
    context: Context,
    stage: str,
    batch: Batch,
    source: RunFolder,
    old: Checkpoint,
) -> Checkpoint:
    arrays = dict(old.arrays)
    moves = _Moves(context, batch, arrays.pop("own.tiles"), arrays.pop("own.files"))

    def copy(old_name: str, name: str, seal: Seal) -> Seal:
        if moves.change_nothing or name.endswith(".parquet"):
            return folder.copy(source, old_name, name, seal)
        content = source.read(old_name, seal)
        if name.endswith(".ranks"):
            return folder.write(name, moves.ranks(content).data)
        return folder.write(name, pack(moves.arrays(unpack(content))))

    # Scratch under work/ went when that run finished.
    names = {
        n: re.sub(r"\d+", f"{batch.index:06d}", n) for n in old.files if not n.startswith(WORK)
    }
    files = {name: copy(old_name, name, old.files[old_name]) for old_name, name in names.items()}
    arrays = arrays if moves.change_nothing else moves.arrays(arrays)
    return write_checkpoint(folder, stage, batch, files, arrays)._replace(reused=True)
