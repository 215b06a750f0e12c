"""One score for each tile, with its classes pooled."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.kernels.compiler import Array
from iou_batch.metrics.columns import COUNTS
from iou_batch.metrics.ratios import ratio
from iou_batch.metrics.registry import matches_objects, metrics_of
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.pages.wording import number, title_of
from iou_batch.phrases import counted


@dataclass
class TileScores:
    """The score is `right / total`: that of the run's first metric."""

    name: str
    tiles: pa.Table  # a row of tiles/ for each tile, for the columns that its classes share
    right: Array
    total: Array
    counts: dict[str, Array]  # tp, fp and fn, if objects were matched

    @cached_property
    def score(self) -> Array:
        return ratio(self.right, self.total)

    @cached_property
    def lost(self) -> Array:
        """What each tile costs the run's score. Sums of exact areas leave a little noise."""
        lost = self.total - self.right
        return np.where(lost > 1e-9 * self.total, lost, 0)

    def ids(self, indices: Array) -> list[str]:
        ids: list[str] = self.tiles["tile_id"].take(indices).to_pylist()
        return ids

    def index_of(self, tile_id: str) -> int:
        """-1 if there is no such tile."""
        return int(pc.index(self.tiles["tile_id"], tile_id).as_py())

    def caption(self, *tile_ids: str) -> str:
        """Of one tile, or of several together."""
        own = list(map(self.index_of, tile_ids))
        score = ratio(self.right[own].sum(keepdims=True), self.total[own].sum(keepdims=True))
        caption = f"{title_of(self.name)} {number(score[0])}"
        if not self.counts:
            return caption
        tp, fp, fn = (int(self.counts[name][own].sum()) for name in COUNTS)
        return f"{caption}; {tp:,} found, {fn:,} missed, {counted(fp, 'false alarm')}"


def score_tiles(
    run: StoredRun, class_: str | None = None, rows: pa.Table | None = None
) -> TileScores:
    """Of the whole of tiles/, or of these `rows` of it."""
    table, rules = run.tiles if rows is None else rows, run.manifest.rules
    tile = table["tile_id"].combine_chunks().dictionary_encode().indices.to_numpy()
    chosen = (
        True if class_ is None else pc.equal(table["class"], class_).fill_null(False).to_numpy()
    )

    def pooled(column: str) -> Array:
        return np.bincount(tile, table[column].fill_null(0).to_numpy() * chosen)

    counts = {name: pooled(name) for name in COUNTS} if matches_objects(rules) else {}
    metric = metrics_of(rules)[0]
    name, right, total = metric.tile_score(metric.sums_from(pooled))
    return TileScores(name, table.take(np.unique(tile, return_index=True)[1]), right, total, counts)
