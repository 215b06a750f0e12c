"""What is known of the chosen objects while the inputs are searched for their outlines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from iou_batch.engine.plan.records import Plan
from iou_batch.exporting.selection import Selection
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import expand, starts_of
from iou_batch.metrics.records import Records, row_id_of, split_row_id
from iou_batch.outputs.parts import SIDE_NAMES


@dataclass
class Keys(Records):
    row_id: Array
    tile: Array  # -1 if the plan has no such tile
    position: Array  # among the rows of the export

    def with_row_ids(self, row_ids: Array) -> tuple[Array, "Keys"]:
        """Each time that one of these ids is sought: its index, and the key. Ours must rise."""
        found, chosen = _equal(row_ids, self.row_id)
        return found, self.take(chosen)

    def with_rows_on(self, row_ids: Array, tiles: Array) -> tuple[Array, "Keys"]:
        """Likewise, in any order, where an id is that of one object only within its tile."""
        ranks = np.unique(np.append(self.row_id, row_ids), return_inverse=True)[1]
        pairs = ranks + len(ranks) * np.append(self.tile, tiles).astype(np.int64)
        order = np.argsort(pairs[: len(self)])
        found, chosen = _equal(pairs[len(self) :], pairs[order])
        return found, self.take(order[chosen])


def _equal(values: Array, rising: Array) -> tuple[Array, Array]:
    return expand(np.searchsorted(rising, values), np.searchsorted(rising, values, "right"))


class Sought(NamedTuple):
    """One side's objects."""

    side: int
    keys: Keys
    files: dict[str, int]  # the number that each path has in their row ids

    def renumbered(self, row_ids: Array, paths: Sequence[str] | Mapping[int, str]) -> Array:
        """A batch's row ids, as objects/ knows them: by their files' paths."""
        _, file, row = split_row_id(row_ids)
        used, indices = np.unique(file, return_inverse=True)
        numbers = [self.files.get(paths[each], len(self.files)) for each in used.tolist()]
        return row_id_of(self.side, np.array(numbers, np.int64)[indices], row)


def find_sought(selection: Selection, plan: Plan) -> tuple[list[Sought], Array]:
    """Also the position at which each part of objects/ starts."""
    files = [{path: n for n, path in enumerate(paths)} for paths in plan.inputs.paths]
    keys: list[list[Keys]] = [[] for _ in files]
    lengths, start = [], 0
    for table in selection.parts(["tile_id", "side", "file", "row", "status", "class"]):
        for side, name in enumerate(SIDE_NAMES):
            own = np.flatnonzero(pc.equal(table["side"], name).to_numpy())
            rows, known = table.take(own), files[side]
            paths = rows["file"].combine_chunks().dictionary_encode()
            numbers = [known.setdefault(path, len(known)) for path in paths.dictionary.to_pylist()]
            file = np.array(numbers, np.int64)[paths.indices.to_numpy()]
            tiles = plan.tiles.find(rows["tile_id"]).astype(np.int32)
            keys[side].append(
                Keys(row_id_of(side, file, rows["row"].to_numpy()), tiles, start + own)
            )
        lengths.append(len(table))
        start += len(table)
    sought = [Sought(side, Keys.concatenate(own), files[side]) for side, own in enumerate(keys)]
    return sought, starts_of(np.array(lengths))
