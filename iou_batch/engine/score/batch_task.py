"""Scoring one batch: stencil, match, write its parts, and last its checkpoint."""

import time
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from iou_batch.engine.plan.records import Batch, Context
from iou_batch.engine.score.checkpoints import Arrays, Checkpoint, save_checkpoint
from iou_batch.engine.score.delivery import Delivery, Shared
from iou_batch.engine.score.guards import signs_of
from iou_batch.engine.score.kept_columns import carried
from iou_batch.engine.score.kept_geometry import as_geoparquet, geometry_column
from iou_batch.engine.score.loading import load_batch
from iou_batch.geometry.partition import SLIVER
from iou_batch.inputs.tiles.footprints import tile_centres
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import indices_among
from iou_batch.metrics.judging import judge
from iou_batch.metrics.measuring import Measures
from iou_batch.metrics.problems import Problems, ignored_objects, problems_of
from iou_batch.metrics.ranking import rank
from iou_batch.metrics.records import ON_A_SAMPLE, Candidates, Objects, no_pairs
from iou_batch.metrics.registry import matches_objects, metrics_of, with_tile_sums
from iou_batch.metrics.slips import tally_backgrounds, tally_slips
from iou_batch.metrics.tally import Tally, Totals, merge, merge_totals, tally, totals_named
from iou_batch.metrics.totals import by_group, tally_matches, tally_scores, with_counts
from iou_batch.metrics.verdicts import Judged
from iou_batch.metrics.whereabouts import tally_whereabouts
from iou_batch.metrics.zoning import Shares, measure_by_sector, zones_of
from iou_batch.outputs.parts import Names, Paths, objects_table, problems_table, tiles_table
from iou_batch.outputs.run_folder import REUSE, Content, part_name

SCORED = "scored"  # the stage of its checkpoint
RECORDS_PER_SAMPLE = 1024


class Results(NamedTuple):
    """All that is known of the objects that a batch reports."""

    objects: Objects
    judged: Judged | None  # None if no metric needs matches
    sectors: Array  # their ids
    cells: Tally
    totals: Totals
    problems: Problems
    carried: pa.Table | None  # more columns for objects/
    files: Mapping[str, Content] = MappingProxyType({})  # any more for the run to keep
    arrays: Arrays = MappingProxyType({})  # and for its checkpoint


def ranks_name(index: int) -> str:
    return f"{REUSE}ranked-{index:06d}.ranks"


def score_batch(shared: Shared, batch: Batch, delivery: Delivery) -> Checkpoint:
    context, started = shared.context, time.perf_counter() - delivery.seconds
    rules, classes = context.rules, context.breakdown.pooled
    sectors = batch.sectors(rules)
    shapes, problems, as_given, of_masks, _, kept = load_batch(context, batch, delivery, sectors)
    geometry = geometry_column(context, batch, shapes.rows, as_given) if as_given else None
    columns = carried(kept, geometry)
    uncut = not rules.terms.cuts_objects_to_tile
    measured = measure_by_sector(shapes, sectors, metrics_of(rules), rules, classes, uncut=uncut)
    del shapes, as_given  # the vertices are most of a batch's memory
    pieces, judged, present = zip(*_judged(measured, context, batch), strict=True)
    all_judged = Judged.concatenate(list(judged)) if matches_objects(rules) else None
    results = Results(
        all_judged.objects
        if all_judged
        else Objects.concatenate([p.candidates[0] for p in pieces]),
        all_judged,
        sectors.ids,
        merge([each.cells for each in pieces]),
        merge_totals([each.totals for each in pieces]) | of_masks,
        Problems.concatenate([problems, *(problems_of("repaired", p.repaired) for p in pieces)]),
        None if columns is None else columns.filter(np.concatenate(present)),
    )
    return write_batch(shared, batch, results, batch.paths(context), started)


def _judged(
    measured: Iterator[tuple[Measures, Shares | None]], context: Context, batch: Batch
) -> Iterator[tuple[Measures, Judged | None, Array]]:
    """Each piece is judged before the next is measured, so that only one's pairs are held. Also
    flags the objects that take part."""
    for piece, shares in measured:
        objects = piece.candidates.objects
        is_absent = (objects.copies == ON_A_SAMPLE) & (objects.drawn <= SLIVER)
        if shares is not None:
            objects.zone, is_outside = zones_of(objects, shares, context.zones.total, context.rules)
            is_absent |= is_outside
        candidates = piece.candidates.only(~is_absent)
        judged = judge(candidates, context.rules) if matches_objects(context.rules) else None
        totals = piece.totals | evidence_of(candidates.objects, context, batch)
        piece = piece._replace(candidates=Candidates(candidates.objects, no_pairs()), totals=totals)
        yield piece, judged, ~is_absent


def evidence_of(objects: Objects, context: Context, batch: Batch) -> Totals:
    """For the last checks. Of objects or fragments, in their tiles' pixels."""
    totals = {"backgrounds": tally_backgrounds(objects)} if context.breakdown.pooled == 1 else {}
    if context.squares_across:
        sizes = batch.tiles.sizes[indices_among(objects.tile, batch.indices)]
        totals["whereabouts"] = tally_whereabouts(objects, sizes, context.squares_across)
    return totals


def write_batch(
    shared: Shared, batch: Batch, results: Results, paths: Paths, started: float
) -> Checkpoint:
    context, folder = shared
    rules, breakdown = context.rules, context.breakdown
    objects, judged, sectors, cells, totals = results[:5]
    names = Names(batch.indices, batch.tiles.ids, breakdown.classes, paths, context.zones)
    contents = dict(results.files)
    totals = by_group(totals, sectors, batch.membership, batch.tiles.sizes)
    totals["slips"] = tally_slips(objects)
    arrays = signs_of(objects).named("signs") | dict(results.arrays)
    if judged:
        cells = with_counts(cells, judged, rules, breakdown.pooled, context.zones.total)
        totals = totals | tally_matches(judged, batch.membership, rules, breakdown.pooled)
        table = objects_table(judged, names, results.carried)
        kept = as_geoparquet(table, context) if context.keep_geometry else table
        contents[part_name("objects", batch.index)] = kept
    if judged and context.ranked:
        records = rank(judged, batch.membership, breakdown, rules, context.ranks_ties_by_row_id)
        contents[ranks_name(batch.index)] = records.view(np.uint8).data
        arrays |= _sampled(records)

    ignored = ignored_objects(objects, judged.verdicts if judged else None, rules)
    problems = Problems.concatenate([results.problems, ignored])
    if len(problems):
        problems = problems.take(np.lexsort((problems.kind, problems.row_id, problems.tile)))
        tile_ids = batch.tiles.ids.take(np.searchsorted(batch.indices, problems.tile))
        contents[part_name("problems", batch.index)] = problems_table(problems, tile_ids, paths)

    cells = with_tile_sums(cells, rules)
    of_tiles = dict(zip(batch.tiles.groups.column_names, batch.tiles.groups.columns, strict=True))
    if context.georeferenced:
        of_tiles |= tile_centres(batch.tiles)
    contents[part_name("tiles", batch.index)] = tiles_table(cells, sectors, of_tiles, names, rules)
    totals = totals | {
        "scores": tally_scores(cells, sectors, batch.membership, breakdown, rules),
        "problems": tally(problems.kind, {"rows": problems.count}),
    }
    arrays |= totals_named(totals) | {
        "tiles": np.array(len(batch.tiles)),
        "rows": np.array(batch.rows),
    }
    checkpoint = save_checkpoint(folder, SCORED, batch, contents, arrays)
    return checkpoint._replace(seconds=time.perf_counter() - started)


def _sampled(records: Array) -> dict[str, Array]:
    """The driver cuts the ranking into buckets by these samples."""
    samples = records[::RECORDS_PER_SAMPLE].copy()
    return {"ranked": np.array(len(records)), "samples": samples.view(np.uint8)}
