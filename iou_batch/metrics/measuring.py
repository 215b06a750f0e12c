"""Stencilling a batch's objects, and taking each metric's measures of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from iou_batch.geometry.outlines import Outlines
from iou_batch.geometry.stencils import cut_stencils
from iou_batch.job.rules import Rules
from iou_batch.kernels import touching
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import run_starts, slices_within
from iou_batch.metrics.metric import Metric
from iou_batch.metrics.records import (
    OBJECT,
    UNCUT,
    Annotations,
    Candidates,
    join_candidates,
    no_pairs,
)
from iou_batch.metrics.stencilled import StencilledTiles
from iou_batch.metrics.tally import Sums, Tally, Totals, merge, merge_totals


class Shapes(NamedTuple):
    """Objects and regions in their tiles' pixels, in order of tile."""

    rows: Annotations
    outlines: Outlines
    sizes: Array  # of each row's tile

    def take(self, chosen: Array) -> "Shapes":
        return Shapes(self.rows.take(chosen), self.outlines.take(chosen), self.sizes[chosen])


class Measures(NamedTuple):
    candidates: Candidates
    cells: Tally
    totals: Totals
    repaired: Annotations


def join_measures(pieces: Sequence[Measures]) -> Measures:
    candidates, cells, totals, repaired = zip(*pieces, strict=True)
    return Measures(
        join_candidates(candidates),
        merge(cells),
        merge_totals(totals),
        Annotations.concatenate(repaired),
    )


def measure(
    shapes: Shapes, metrics: Sequence[Metric], rules: Rules, classes: int, *, uncut: bool
) -> Measures:
    cut = _stencilled(shapes, rules, classes, uncut)
    return join_measures([_measure(each, metrics) for each in cut])


def measure_sums(
    shapes: Shapes, metrics: Sequence[Metric], rules: Rules, classes: int
) -> tuple[Tally, Totals]:
    """Only the cells and the totals."""
    found = [
        _sums(each, metrics)
        for some in within_the_limit_of_pairs(shapes)
        for each in _stencilled(some, rules, classes, uncut=False)
    ]
    return merge([cells for cells, _ in found]), merge_totals([totals for _, totals in found])


def _stencilled(
    shapes: Shapes, rules: Rules, classes: int, uncut: bool
) -> Iterator[StencilledTiles]:
    rows, outlines, sizes = shapes
    tile_starts = run_starts(rows.tile) if len(rows) else np.zeros(2, np.int64)
    for some, each in cut_stencils(
        outlines,
        sizes,
        tile_starts,
        rules.stencil,
        uncut,
        rows.cut != UNCUT,
        bool(rules.boundary_width),
    ):
        yield StencilledTiles(rows.take(some), each, rules, classes)


def within_the_limit_of_pairs(shapes: Shapes) -> Iterator[Shapes]:
    """Some whole tiles at a time: so few that they cannot have more pairs than one tile may."""
    rows = shapes.rows
    starts = run_starts(rows.tile)

    def on_each_tile(chosen: Array) -> Array:
        return np.diff(np.searchsorted(np.flatnonzero(chosen), starts))

    # Truths meet predictions, and regions meet both.
    predictions, regions = on_each_tile(rows.is_prediction), on_each_tile(rows.role != OBJECT)
    everything = np.diff(starts)
    most_pairs = (everything - predictions) * predictions + regions * everything
    slices = slices_within(most_pairs, touching.MAX_PAIRS)
    if len(slices) < 2:
        yield shapes
        return
    for tiles in slices:
        some = shapes.take(np.arange(starts[tiles.start], starts[tiles.stop]))
        # Repairing and clipping copy every vertex that the polygons hold.
        yield some._replace(outlines=some.outlines.compact())


def _sums(tiles: StencilledTiles, metrics: Sequence[Metric]) -> tuple[Tally, Totals]:
    sums: Sums = {}
    totals: Totals = {}
    for metric in metrics:
        own = metric.measure(tiles)
        sums |= own
        totals |= metric.tally_areas(tiles, own)
    return Tally(tiles.cell_keys, sums), totals


def _measure(tiles: StencilledTiles, metrics: Sequence[Metric]) -> Measures:
    cells, totals = _sums(tiles, metrics)
    objects = tiles.objects()
    pairs = tiles.pairs(objects) if any(each.needs_matches for each in metrics) else no_pairs()
    repaired = tiles.rows.take(tiles.stencils.repaired)
    return Measures(Candidates(objects, pairs), cells, totals, repaired)
