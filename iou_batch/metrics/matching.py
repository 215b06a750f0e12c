"""Matching predictions to truths, at the job's threshold and at AP's ten.

Each threshold is a lane: one bit of an integer. COCO's protocol repeats the lanes for each of its
size ranges.
"""

from dataclasses import dataclass

import numpy as np

from iou_batch.job.rules import Rules
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.greedy import take_in_order
from iou_batch.kernels.ragged import expand, run_starts
from iou_batch.metrics.measuring import reaches_min_score
from iou_batch.metrics.records import IGNORE, OBJECT, Objects, Pairs, Records, Scene
from iou_batch.metrics.scores import object_iou

AP_THRESHOLDS = np.linspace(0.5, 0.95, 10)
MAIN_LANE = len(AP_THRESHOLDS)
LANES = MAIN_LANE + 1
EVERY_LANE = (1 << LANES) - 1
EQUAL = 1e-9
COCO_SIZES = ((0, np.inf), (0, 32**2), (32**2, 96**2), (96**2, np.inf))  # all, small, medium, large
COCO_DETECTIONS = 100

STATUSES = ("tp", "fp", "fn", "ignored")
TP, FP, FN, IGNORED = range(4)


@dataclass
class Verdicts(Records):
    """For each object of a scene."""

    status: Array
    iou: Array  # with its match; for a miss, its best in its class; NaN if ignored
    match: Array  # -1 for none
    counted: Array  # a bit for each size range in which it counts toward AP
    hits: Array  # the lanes in which a prediction is a true positive
    skips: Array  # the lanes in which it is neither true nor false
    place: Array  # under COCO's protocol, its place by score on its tile and in its class


def size_ranges(rules: Rules) -> int:
    return len(COCO_SIZES) if rules.protocol == "coco" else 1


def pair_ious(scene: Scene) -> Array:
    objects, pairs = scene
    truth, predicted = objects.area[pairs.truth], objects.area[pairs.prediction]
    crowd = objects.role[pairs.truth] == IGNORE
    union = np.where(crowd, predicted, truth + predicted - pairs.shared)
    return object_iou(pairs.shared, union)


def reaches_threshold(iou: Array, rules: Rules) -> Array:
    if rules.protocol == "spacenet":
        return iou > rules.iou_threshold + EQUAL
    return iou >= rules.iou_threshold - EQUAL


def is_large_enough(objects: Objects, rules: Rules) -> Array:
    return objects.area >= rules.min_area * (1 - EQUAL)


def judge(scene: Scene, rules: Rules) -> Verdicts:
    objects, all_pairs = scene
    is_prediction = objects.is_prediction
    crowd = objects.role == IGNORE
    place = np.zeros(len(objects), np.int64)
    if rules.protocol == "coco":
        place = _places_by_score(objects)
        playing = (objects.role <= IGNORE) & ~(is_prediction & (place >= COCO_DETECTIONS))
        size = np.where(np.isnan(objects.stated_area), objects.area, objects.stated_area)
        excused = [crowd | (size < low) | (size > high) for low, high in COCO_SIZES]
    else:
        playing = (objects.role == OBJECT) & (objects.area > 0) & is_large_enough(objects, rules)
        playing &= is_prediction | (objects.visible > 0)
        excused = [is_prediction & (objects.visible <= objects.whole * (0.5 + EQUAL))]

    rivals = playing[all_pairs.truth] & playing[all_pairs.prediction]
    rivals &= objects.label[all_pairs.truth] == objects.label[all_pairs.prediction]
    pairs, iou = all_pairs.take(rivals), pair_ious(scene)[rivals]
    reached = sum((iou >= threshold - EQUAL).view(np.int8) for threshold in AP_THRESHOLDS)
    passes = (1 << np.asarray(reached, np.int64)) - 1
    passes |= reaches_threshold(iou, rules) << MAIN_LANE

    counted, hits, skips = np.zeros((3, len(objects)), np.int64)
    wins = []
    for size_range, spared in enumerate(excused):
        won = contest(objects, pairs, iou, passes, spared)
        wins.append(np.where(spared[pairs.truth], 0, won))
        # A prediction wins each lane once at most, so a sum joins its bits.
        matched = np.bincount(pairs.prediction, won, len(objects)).astype(np.int64)
        hit = np.bincount(pairs.prediction, wins[-1], len(objects)).astype(np.int64)
        hits |= hit << size_range * LANES
        skips |= ((matched | EVERY_LANE * spared) & ~hit) << size_range * LANES
        counted |= (playing & (is_prediction | ~spared)) << size_range

    live = (counted & 1).astype(np.bool_) & reaches_min_score(objects, rules)
    status = np.where(is_prediction, FP, FN).astype(np.int8)
    status[~live | (skips >> MAIN_LANE & 1).astype(np.bool_)] = IGNORED
    best, match = np.zeros(len(objects)), np.full(len(objects), -1)
    contending = live[pairs.truth] & live[pairs.prediction]
    found = contending & (wins[0] >> MAIN_LANE).astype(np.bool_)
    for own, other in ((pairs.truth, pairs.prediction), (pairs.prediction, pairs.truth)):
        np.maximum.at(best, own, iou * contending)
        winners = own[found]
        status[winners], best[winners], match[winners] = TP, iou[found], other[found]
    best[status == IGNORED] = np.nan
    return Verdicts(status, best, match, counted, hits, skips, place)


def contest(objects: Objects, pairs: Pairs, iou: Array, passes: Array, last_resort: Array) -> Array:
    """The lanes that each pair wins.

    Predictions go by score, then input order, and each takes its best truth, the later of equals.
    With no scores the best pairs go first. A `last_resort` is taken only for want of another.
    """
    open_pairs = np.flatnonzero(passes)
    truth, prediction = pairs.truth[open_pairs], pairs.prediction[open_pairs]
    suitors = np.bincount(np.concatenate([truth, prediction]), minlength=len(objects))
    contested = open_pairs[(suitors[truth] > 1) | (suitors[prediction] > 1)]
    won = passes.copy()
    truth, prediction = pairs.truth[contested], pairs.prediction[contested]
    worse = -np.round(iou[contested], 12)  # noise in an exact area must not break a tie
    score = objects.score[prediction]
    turn = np.where(np.isnan(score), worse, -score)
    keys = (-objects.source[truth], worse, last_resort[truth], objects.source[prediction], turn)
    order = np.lexsort(keys)
    won[contested[order]] = take_in_order(
        truth[order], prediction[order], passes[contested[order]], objects.role == IGNORE
    )
    return won


def _places_by_score(objects: Objects) -> Array:
    cell = objects.is_prediction, objects.label, objects.tile
    order = np.lexsort((-objects.score, *cell))
    lengths = np.diff(run_starts(*(key[order] for key in cell)))
    place = np.empty(len(objects), np.int64)
    place[order] = expand(0 * lengths, lengths)[1]
    return place
