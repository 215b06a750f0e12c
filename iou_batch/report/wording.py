"""The names of scores and of errors, and how numbers are written."""

import math
from collections.abc import Mapping
from typing import Any

from iou_batch.job.rules import Rules

DASH, MINUS = "\N{EN DASH}", "\N{MINUS SIGN}"
# Each score's title, and what it means.
SCORES = {
    "iou": ("IoU", "area in both, over area in either"),
    "miou": ("mIoU", "the mean of the classes' IoU"),
    "dice": ("Dice", "F1, counted by area"),
    "mean_tile_iou": ("Mean tile IoU", "the mean of the tiles' IoU"),
    "boundary_iou": ("Boundary IoU", "IoU of the bands along the outlines"),
    "f1": ("F1", "precision and recall in one"),
    "precision": ("Precision", "predictions that are right"),
    "recall": ("Recall", "truths that are found"),
    "tp": ("Found", "truths with a match (TP)"),
    "fp": ("False alarms", "predictions with no match (FP)"),
    "fn": ("Missed", "truths with no match (FN)"),
    "mean_matched_iou": ("Matched IoU", "the mean IoU of the matched pairs"),
    "pq": ("PQ", "panoptic quality: F1 times the matched pairs' mean IoU"),
    "ap": ("AP", "average precision, at IoU 0.50 to 0.95"),
    "ap50": ("AP50", "average precision at IoU 0.50"),
    "ap75": ("AP75", "average precision at IoU 0.75"),
    "map": ("mAP", "the mean of the classes' AP"),
    "best_f1": ("Best F1", "F1 at the best min_score"),
    "best_score": ("At score", "the min_score that gives the best F1"),
    "shift_x": ("Shift right", "the median offset of matched predictions"),
    "shift_y": ("Shift down", "the median offset of matched predictions"),
}
ERRORS = {
    "poor_outline": ("Poor outline", "In the right place, but overlapping too little to match."),
    "wrong_class": ("Wrong class", "A good outline with another class's name."),
    "duplicate": ("Duplicate", "A second prediction of a truth that is already matched."),
    "merged": ("Merged", "Several truths predicted as one."),
    "split": ("Split", "One truth predicted as several."),
    "nothing_there": ("Nothing there", "A prediction where there is no truth."),
    "missed": ("Missed outright", "A truth where there is no prediction."),
}
HEADLINE = ("iou", "miou", "f1", "precision", "recall", "ap", "boundary_iou", "dice", "pq")
MOST_IN_A_HEADLINE = 6
STENCILS = {
    "center": "A polygon covers the pixels whose centres are inside it",
    "opencv": "A polygon covers the pixels that OpenCV's fillPoly fills",
    "coco": "A polygon covers the pixels that COCO's tools fill",
    "exact": "A polygon covers its true area",
}


def title_of(score: str) -> str:
    return SCORES[score][0] if score in SCORES else score.replace("_", " ").capitalize()


def number(value: Any) -> str:
    """A score has three places, and a count has commas."""
    if value is None or math.isnan(value):
        return DASH
    return (f"{value:,}" if isinstance(value, int) else f"{value:,.3f}").replace("-", MINUS)


def signed(value: Any) -> str:
    return "+" * (value is not None and value > 0) + number(value)


def length_unit(rules: Rules) -> str:
    return "px" if rules.area_unit == "pixels" else "m"


def rules_in_words(rules: Rules) -> list[str]:
    unit, reaching = rules.area_unit, "above" if rules.protocol == "spacenet" else "of at least"
    sentences = (
        (rules.protocol, f"The {rules.protocol} protocol applies"),
        (True, f"{STENCILS[rules.stencil]} (stencil {rules.stencil})"),
        (True, f"Areas are in {unit}" + f" of {rules.resolution} m" * bool(rules.resolution)),
        (
            "objects" in rules.metrics,
            f"A match needs an IoU {reaching} {rules.iou_threshold:g}",
        ),
        (rules.shape == "box", "Each object is scored as its bounding box"),
        (not rules.by_class, "Classes are not told apart"),
        (rules.min_area, f"Objects under {rules.min_area:g} {unit} are ignored in matching"),
        (
            rules.min_score is not None,
            f"Predictions scored under {rules.min_score} count only toward AP and the curves",
        ),
        (rules.boundary_width, f"Boundaries are {rules.boundary_width} px wide"),
        (rules.skip_nodata, "Pixels with no data are left out"),
    )
    return [f"{sentence}." for applies, sentence in sentences if applies]


def headline(overall: Mapping[str, Any], classes: int) -> list[str]:
    """The few scores to lead with, of those that the run has."""
    names = (name for name in HEADLINE if classes > 1 or name != "miou")
    return [name for name in names if overall.get(name) is not None][:MOST_IN_A_HEADLINE]
