"""The score columns, derived from sums. Every table and every comparison divides here."""

from collections.abc import Mapping

import numpy as np

from iou_batch.job.rules import Rules
from iou_batch.kernels.compiler import Array

AREA_SUMS = ("truth_area", "predicted_area", "intersection")
BOUNDARY_SUMS = ("boundary_truth_area", "boundary_predicted_area", "boundary_intersection")
OBJECT_SUMS = ("tp", "fp", "fn", "matched_iou")
# The truths that count toward AP, in each of COCO's size ranges.
TRUTH_SUMS = ("truths", "small_truths", "medium_truths", "large_truths")
SUMS = (*AREA_SUMS, *BOUNDARY_SUMS, *OBJECT_SUMS, *TRUTH_SUMS, "tile_iou", "tiles_with_iou")
RANKED_SCORES = ("ap", "ap50", "ap75", "best_f1", "best_score")
COUNTS = ("tp", "fp", "fn")


def ratio(numerator: Array, denominator: Array) -> Array:
    """0/0 is NaN, which is stored as null."""
    with np.errstate(invalid="ignore", divide="ignore"):
        quotient: Array = numerator / denominator
    return quotient


def object_iou(shared: Array, union: Array) -> Array:
    """Equal shapes score 1, though their exact areas may differ in the last digit."""
    iou = shared / np.maximum(union, 1e-300)
    return np.where(iou > 1 - 1e-13, 1.0, iou)


def pixel_scores(truth: Array, predicted: Array, intersection: Array) -> dict[str, Array]:
    union = truth + predicted - intersection
    return {
        "truth_area": truth,
        "predicted_area": predicted,
        "intersection": intersection,
        "union": union,
        "iou": ratio(intersection, union),
        "dice": ratio(2 * intersection, truth + predicted),
        "pixel_precision": ratio(intersection, predicted),
        "pixel_recall": ratio(intersection, truth),
    }


def object_scores(tp: Array, fp: Array, fn: Array, matched_iou: Array) -> dict[str, Array]:
    """`matched_iou` is the sum of the matched pairs' IoUs."""
    return {
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "precision": ratio(tp, tp + fp),
        "recall": ratio(tp, tp + fn),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "mean_matched_iou": ratio(matched_iou, tp),
        "pq": ratio(matched_iou, tp + fp / 2 + fn / 2),
    }


def score_columns(sums: Mapping[str, Array], rules: Rules) -> dict[str, Array]:
    """The columns of a metric that is off are NaN."""
    pixels = pixel_scores(*(sums[name] for name in AREA_SUMS))
    pixels["mean_tile_iou"] = ratio(sums["tile_iou"], sums["tiles_with_iou"])
    objects = object_scores(*(sums[name] for name in OBJECT_SUMS))
    columns: dict[str, Array] = {}
    for metric, scores in (("pixels", pixels), ("objects", objects)):
        on = metric in rules.metrics
        columns |= {name: column if on else column * np.nan for name, column in scores.items()}
    if rules.boundary_width:
        boundary = pixel_scores(*(sums[name] for name in BOUNDARY_SUMS))
        columns |= {f"boundary_{name}": boundary[name] for name in ("intersection", "union", "iou")}
    return columns


def mean_of_defined(values: Array, axis: int | None = None) -> Array:
    return ratio(np.nansum(values, axis=axis), np.sum(~np.isnan(values), axis=axis))
