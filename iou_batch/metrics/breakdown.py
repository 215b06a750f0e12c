"""The rows that scores are summed into.

A block is a set of tiles: block 0 is all of them, and each value of each `group_by` column is
another. A block has a slot for each class and a last one for the classes pooled.
"""

from dataclasses import dataclass

import numpy as np

from iou_batch.kernels.compiler import Array


@dataclass(frozen=True)
class Breakdown:
    classes: tuple[str, ...]
    groups: tuple[tuple[str, str | None], ...]  # the column and value of blocks 1, 2, ...

    @property
    def pooled(self) -> int:
        """The label of the pooled slot."""
        return len(self.classes)

    def slot(self, block: Array | int, label: Array | int) -> Array:
        return np.asarray(block, np.int64) * (self.pooled + 1) + label

    def split(self, slots: Array) -> tuple[Array, Array]:
        block, label = np.divmod(slots, self.pooled + 1)
        return block, label
