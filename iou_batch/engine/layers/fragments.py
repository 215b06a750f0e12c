"""The first task on a batch of layers: measuring the fragments that its tiles hold."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from iou_batch.engine.layers import rounds, seams
from iou_batch.engine.layers.margins import margin_of, sums_with_margin
from iou_batch.engine.plan.records import Batch, Context
from iou_batch.engine.score.batch_task import evidence_of
from iou_batch.engine.score.checkpoints import Checkpoint, pack, save_checkpoint
from iou_batch.engine.score.delivery import Delivery, Shared
from iou_batch.engine.score.guards import signs_of
from iou_batch.engine.score.kept_columns import carried
from iou_batch.engine.score.kept_geometry import geometry_column
from iou_batch.engine.score.loading import load_batch
from iou_batch.inputs.pieces import table_bytes
from iou_batch.kernels.ragged import indices_among
from iou_batch.metrics.measuring import Measures, Shapes, join_measures
from iou_batch.metrics.metric import Metric
from iou_batch.metrics.records import (
    Objects,
)
from iou_batch.metrics.registry import metrics_of
from iou_batch.metrics.sectors import Sectors
from iou_batch.metrics.tally import totals_named
from iou_batch.metrics.zoning import Shares, measure_by_sector, zones_of
from iou_batch.outputs.run_folder import REUSE, WORK

MEASURED = "measured"  # the stage of the first step's checkpoint


def file_name(kind: str, index: int) -> str:
    """A batch's "fragments", those of them on a "seam", those "near" one, or the exchange's
    "answer"."""
    return f"{REUSE if kind in ('seam', 'near') else WORK}{kind}-{index:06d}.arrays"


def measure_fragments(shared: Shared, batch: Batch, delivery: Delivery) -> Checkpoint:
    context, started = shared.context, time.perf_counter() - delivery.seconds
    rules, sectors = context.rules, batch.sectors(context.rules)
    margin = margin_of(rules, [loader.description for loader in context.loaders])
    wider = [metric for metric in metrics_of(rules) if margin and metric.margin(rules)]
    around = load_batch(context, batch, delivery.copy(), sectors, margin).shapes if wider else None
    shapes, problems, as_given, of_masks, borders, kept = load_batch(
        context, batch, delivery, sectors
    )
    geometry = geometry_column(context, batch, shapes.rows, as_given) if as_given else None
    plain = [metric for metric in metrics_of(rules) if metric not in wider]
    (measured, cells, totals, repaired), shares = _measures(shapes, sectors, plain, context)
    del shapes, as_given
    if around:
        cells = cells.beside(
            sums_with_margin(around, sectors, wider, rules, context.breakdown.pooled)
        )
    totals |= of_masks | evidence_of(measured.objects, context, batch)

    measured = measured._replace(objects=_in_one_frame(measured.objects, context, batch))
    candidates, owner, homes = seams.assemble_complete(measured, context.turn)
    objects, shares = candidates.objects, replace(shares, owner=owner[shares.owner])
    is_kept = objects.row_id >= 0
    if sectors.fences is not None:
        objects.zone, is_outside = zones_of(objects, shares, sectors.zones, rules)
        is_kept &= ~is_outside | (objects.copies > 1)
    candidates = candidates.only(is_kept)
    is_sent, sent_pairs = seams.on_seams(candidates)
    shares = shares.take(objects.copies[shares.owner] > 1)
    shares.owner = (np.cumsum(is_sent) - 1)[(np.cumsum(is_kept) - 1)[shares.owner]]

    arrays = (
        candidates.named() | cells.named("cells") | totals_named(totals) | {"sectors": sectors.ids}
    )
    arrays |= problems.named("problems") | repaired.named("repaired")
    if (columns := carried(kept, geometry)) is not None:
        arrays["carried"] = np.frombuffer(table_bytes(columns.take(homes[is_kept])), np.uint8)
    on_seams = candidates.among(is_sent, sent_pairs).named()
    contents = {
        file_name("fragments", batch.index): pack(arrays),
        file_name("seam", batch.index): pack(
            on_seams | shares.named("shares") | borders.named("borders")
        ),
        file_name("near", batch.index): pack(rounds.near_seams(candidates, rules).named()),
    }
    signs = signs_of(candidates.objects, whole=candidates.objects.copies <= 1)
    checkpoint = save_checkpoint(shared.folder, MEASURED, batch, contents, signs.named("signs"))
    return checkpoint._replace(seconds=time.perf_counter() - started)


def _measures(
    shapes: Shapes, sectors: Sectors, metrics: Sequence[Metric], context: Context
) -> tuple[Measures, Shares]:
    """Whatever the protocol, objects are cut to their tiles, so that fragments add up."""
    rules, classes = context.rules, context.breakdown.pooled
    pieces, shares, first = [], [Shares(*np.empty((2, 0), np.int64), np.empty(0))], 0  # type: ignore[call-arg]
    for piece, own in measure_by_sector(shapes, sectors, metrics, rules, classes, uncut=False):
        pieces.append(piece)
        shares += [] if own is None else [replace(own, owner=own.owner + first)]
        first += len(piece.candidates.objects)
    return join_measures(pieces), Shares.concatenate(shares)


def _in_one_frame(objects: Objects, context: Context, batch: Batch) -> Objects:
    """With boxes that fragments on different tiles can unite, if the tiles share a grid or a
    map."""
    tile = indices_among(objects.tile, batch.indices)
    if context.turn:
        across, _, left, _, down, top = batch.tiles.frames.transforms[tile].T
        x, y = left + objects.x * across, -(top + objects.y * down)
        return replace(
            objects, x=x, y=y, width=objects.width * across, height=objects.height * -down
        )
    if batch.lattice:
        x, y = batch.lattice.origins[tile].T
        return replace(objects, x=objects.x + x, y=objects.y + y)
    return replace(
        objects, width=np.full(len(objects), np.nan), height=np.full(len(objects), np.nan)
    )
