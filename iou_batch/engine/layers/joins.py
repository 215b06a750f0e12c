"""Joining a raster's objects across windows, by their spans on the windows' edges."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from iou_batch.inputs.sides.loader import Borders
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.components import components
from iou_batch.kernels.ragged import expand
from iou_batch.kernels.spans import END, ROW, START
from iou_batch.metrics.records import Annotations, Records, split_row_id, with_new_numbers

Rows = TypeVar("Rows", bound=Annotations)


@dataclass
class Joins(Records):
    fragment: Array  # rising row ids
    whole: Array  # the least row id among the fragments of each one's object

    def whole_of(self, row_ids: Array) -> Array:
        return with_new_numbers(row_ids, self.fragment, self.whole)

    def applied_to(self, rows: Rows) -> Rows:
        return replace(rows, row_id=self.whole_of(rows.row_id))

    def of(self, rows: Annotations) -> "Joins":
        """Those that apply to these rows."""
        return self.take(np.isin(self.fragment, rows.row_id))


def joins_name(batch: int) -> str:
    return f"plan/joins-{batch:06d}.parquet"


def join(borders: Borders) -> Joins:
    fragments, owner = np.unique(borders.row_id, return_inverse=True)
    first, second = _touching(borders)
    alike = borders.code[first] == borders.code[second]
    roots = components(len(fragments), owner[first[alike]], owner[second[alike]])
    return Joins(fragments, fragments[roots]).take(roots != np.arange(len(fragments)))


def _touching(borders: Borders) -> tuple[Array, Array]:
    """Pairs of spans that follow each other in a row, or touch from one row to the next."""
    spans, side = borders.spans, split_row_id(borders.row_id)[0]
    # Positions along one line that runs through every row of each side, with room between rows.
    stride = int(spans[:, END].max(initial=0)) + 2
    line = (spans[:, ROW] + side * (int(spans[:, ROW].max(initial=0)) + 2)) * stride
    order = np.argsort(line + spans[:, START])
    starts, ends = ((line + spans[:, edge])[order] for edge in (START, END))
    reach = borders.reach[order]
    follows = np.flatnonzero(ends[:-1] == starts[1:])
    above, below = expand(
        np.searchsorted(ends, starts + stride - reach, side="right"),
        np.searchsorted(starts, ends + stride + reach, side="left"),
    )
    return order[np.append(follows, above)], order[np.append(follows + 1, below)]
