"""A batch's share of every total. Partials merge by addition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from iou_batch.job.rules import Rules
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import places_among
from iou_batch.metrics.breakdown import Breakdown
from iou_batch.metrics.diagnosis import KINDS, NO_KIND
from iou_batch.metrics.matching import (
    COCO_DETECTIONS,
    COCO_SIZES,
    FN,
    FP,
    IGNORED,
    LANES,
    MAIN_LANE,
    TP,
    Verdicts,
)
from iou_batch.metrics.measuring import confusion_key
from iou_batch.metrics.records import OBJECT, Cells, Objects, Pairs
from iou_batch.metrics.scores import AREA_SUMS, SUMS, pixel_scores
from iou_batch.metrics.tally import Tally, distinct, merge, tally

SIZE_NAMES = ("tiny", "small", "medium", "large")
SIZE_EDGES = (16**2, 32**2, 96**2)
SHIFT_STEPS, MAX_SHIFT = 16, 256  # a histogram, in sixteenths of a unit of length
# COCO's six figures of recall: the size range and the number of detections of each.
COCO_RECALLS = ((0, 1), (0, 10), *((size, COCO_DETECTIONS) for size in range(len(COCO_SIZES))))


class Judged(NamedTuple):
    """The objects whose home is in one batch, with what was decided of them."""

    objects: Objects
    verdicts: Verdicts
    kinds: Array
    partner: Array  # the source of each one's match, or -1
    shifts: Array  # (matches, 2): from the truth to the prediction
    mistaken_for: Array  # the label of a miss's prediction of another class, or -1
    mistakes: Array  # whether a false positive is such a prediction


def keep_judged(
    objects: Objects, verdicts: Verdicts, kinds: Array, confused: Pairs, here: Array | slice
) -> Judged:
    partner = np.where(verdicts.match < 0, -1, objects.source[verdicts.match])
    mistaken_for, mistakes = np.full(len(objects), -1), np.zeros(len(objects), np.bool_)
    mistaken_for[confused.truth] = objects.label[confused.prediction]
    mistakes[confused.prediction] = True
    own, own_verdicts = objects.take(here), verdicts.take(here)
    found = np.flatnonzero((own_verdicts.status == TP) & ~own.is_prediction)
    match = own_verdicts.match[found]
    shifts = np.stack([objects.x[match] - own.x[found], objects.y[match] - own.y[found]], axis=1)
    return Judged(
        own, own_verdicts, kinds[here], partner[here], shifts, mistaken_for[here], mistakes[here]
    )


@dataclass
class Partial:
    scores: Tally  # by slot: SUMS
    sides: Tally  # by side: objects, and those that cover nothing
    problems: Tally  # by kind
    confused_areas: Tally
    confused_objects: Tally
    sizes: Tally  # by class and size: OBJECT_SUMS
    errors: Tally  # by class and kind: false positives, misses
    shifts: Tally  # by block, axis and step
    recalls: Tally  # by class: the hits of COCO_RECALLS, over the ten thresholds

    def named(self) -> dict[str, Array]:
        return {k: v for name, each in vars(self).items() for k, v in each.named(name).items()}


def partial_from_named(arrays: Mapping[str, Array]) -> Partial:
    return Partial(*(Tally.from_named(arrays, field.name) for field in fields(Partial)))


def merge_partials(partials: Sequence[Partial]) -> Partial:
    return Partial(*map(merge, zip(*(vars(each).values() for each in partials), strict=True)))


def sum_cells(cells: Cells, judged: Judged | None, tiles: Array, classes: int) -> Tally:
    """SUMS under `place * classes + label`, where `place` is a tile's among the sorted `tiles`."""
    keys = np.searchsorted(tiles, cells.tile) * classes + cells.label
    sums = np.zeros((len(keys), len(SUMS)))
    sums[:, :6] = np.hstack([cells.areas, cells.boundary_areas])
    if judged is not None:
        objects, verdicts = judged.objects, judged.verdicts
        scored = objects.role == OBJECT
        place = places_among(objects.tile, tiles) * classes + objects.label
        place = distinct(np.append(place[scored], keys))[1][: np.count_nonzero(scored)]
        truth_bits = verdicts.counted * ~objects.is_prediction
        sizes = range(int(truth_bits.max(initial=0)).bit_length())
        columns = [*_object_sums(judged), *(truth_bits >> size & 1 for size in sizes)]
        for index, column in enumerate(columns, SUMS.index("tp")):
            sums[:, index] = np.bincount(place, column[scored], len(keys))
    return _with_tile_iou(Tally(keys, sums))


def make_partial(
    by_cell: Tally,
    objects: Objects,
    judged: Judged | None,
    confused_areas: Tally,
    problem_kinds: Array,
    tiles: Array,
    blocks: Array,
    breakdown: Breakdown,
    rules: Rules,
) -> Partial:
    """`blocks` is (1 + group_by columns, tiles): the blocks that each tile is in."""
    classes = breakdown.pooled
    place, label = np.divmod(by_cell.keys, classes)
    every_tile = np.arange(len(tiles))
    pooled = _with_tile_iou(Tally(every_tile, tally(place, by_cell.sums.T).at(every_tile)))
    scores = [tally(breakdown.slot(block[place], label), by_cell.sums.T) for block in blocks]
    scores += [tally(breakdown.slot(block, classes), pooled.sums.T) for block in blocks]
    is_object = objects.role == OBJECT
    sides = tally(objects.is_prediction * 1, [is_object, is_object & (objects.drawn == 0)])
    if judged is None:
        rest = [tally(tiles[:0], [None] * width) for width in (1, 4, 2, 1, len(COCO_RECALLS))]
    else:
        rest = [
            _confused_objects(judged, classes),
            _by_size(judged),
            _by_kind(judged),
            _shifts(judged, tiles, blocks),
            _recalls(judged, rules.protocol == "coco"),
        ]
    return Partial(merge(scores), sides, tally(problem_kinds), confused_areas, *rest)


def _with_tile_iou(cells: Tally) -> Tally:
    iou = pixel_scores(*cells.sums.T[: len(AREA_SUMS)])["iou"]
    cells.sums[:, -2], cells.sums[:, -1] = np.nan_to_num(iou), ~np.isnan(iou)
    return cells


def _object_sums(judged: Judged) -> list[Array]:
    """A match counts once, with its truth."""
    status = judged.verdicts.status
    found = (status == TP) & ~judged.objects.is_prediction
    return [found, status == FP, status == FN, np.where(found, judged.verdicts.iou, 0)]


def _confused_objects(judged: Judged, classes: int) -> Tally:
    label, status = judged.objects.label, judged.verdicts.status
    other = np.where(status == TP, label, judged.mistaken_for % (classes + 1))
    is_prediction = judged.objects.is_prediction
    keys = confusion_key(np.where(is_prediction, classes, label), other, classes)
    keys = np.where(is_prediction, confusion_key(classes, label, classes), keys)
    return tally(
        keys[np.where(is_prediction, (status == FP) & ~judged.mistakes, status != IGNORED)]
    )


def _by_size(judged: Judged) -> Tally:
    size = sum(judged.objects.area >= edge for edge in SIZE_EDGES)
    keys = np.maximum(judged.objects.label, 0) * len(SIZE_NAMES) + size
    return tally(keys, _object_sums(judged))


def _by_kind(judged: Judged) -> Tally:
    wrong = np.flatnonzero(judged.kinds != NO_KIND)
    status = judged.verdicts.status[wrong]
    keys = judged.objects.label[wrong] * len(KINDS) + judged.kinds[wrong]
    return tally(keys, [status == FP, status == FN])


def _shifts(judged: Judged, tiles: Array, blocks: Array) -> Tally:
    found = (judged.verdicts.status == TP) & ~judged.objects.is_prediction
    known = ~np.isnan(judged.shifts[:, 0])
    place = places_among(judged.objects.tile[found][known], tiles)
    steps = np.rint(
        (np.clip(judged.shifts[known], -MAX_SHIFT, MAX_SHIFT) + MAX_SHIFT) * SHIFT_STEPS
    )
    width = 2 * MAX_SHIFT * SHIFT_STEPS + 1
    return tally(((blocks[:, place, None] * 2 + [0, 1]) * width + steps.astype(np.int64)).ravel())


def _recalls(judged: Judged, coco: bool) -> Tally:
    verdicts = judged.verdicts
    found = np.flatnonzero(verdicts.hits) if coco else verdicts.hits[:0]
    hits, place = verdicts.hits[found], verdicts.place[found]
    columns = [
        np.bitwise_count(hits >> size * LANES & (1 << MAIN_LANE) - 1) * (place < most)
        for size, most in COCO_RECALLS
    ]
    return tally(judged.objects.label[found], columns)
