"""Areas: on each tile and class, each side is the union of its objects."""

from collections.abc import Callable

import numpy as np

from iou_batch.job.rules import Rules
from iou_batch.kernels.compiler import Array
from iou_batch.metrics.confusion import confused_areas
from iou_batch.metrics.ground import ground_scores, tally_ground
from iou_batch.metrics.metric import GroupSums, Metric, Score, Shown
from iou_batch.metrics.ratios import area_scores, ratio
from iou_batch.metrics.stencilled import StencilledTiles
from iou_batch.metrics.tally import Sums, Tally, Totals
from iou_batch.metrics.thresholds import best_thresholds

AREAS = ("truth_area", "predicted_area", "intersection")


def _pooled(name: str, title: str, meaning: str) -> Score:
    return Score(name, title, meaning, is_summed=False, is_of_a_class=False)


class Pixels(Metric):
    sums = (*AREAS, "tile_iou", "tiles_with_iou")
    always_has_columns = True
    scores = (
        Score("iou", "IoU", "area in both, over area in either", Shown.FIRST, "IoU"),
        Score("miou", "mIoU", "the mean of the classes' IoU", Shown.HEADLINE, class_mean_of="iou"),
        Score("dice", "Dice", "F1, counted by area", Shown.TABLES, "Dice"),
        Score("pixel_precision", "Pixel precision", "predicted area that is right"),
        Score("pixel_recall", "Pixel recall", "true area that is found"),
        Score("mean_tile_iou", "Mean tile IoU", "the mean of the tiles' IoU"),
        _pooled("accuracy", "Accuracy", "pixels that are right, background included"),
        _pooled("kappa", "Kappa", "accuracy beyond what chance would give"),
        _pooled("fw_iou", "FW IoU", "the classes' IoU, weighted by their true area"),
        _pooled("coverage", "Coverage", "ground that is left after the predictions' nodata"),
        _pooled("best_iou", "Best IoU", "IoU at the best threshold"),
        _pooled("best_threshold", "Best threshold", "the one with the best IoU")._replace(
            is_goal=False
        ),
    )

    def measure(self, tiles: StencilledTiles) -> Sums:
        return dict(zip(AREAS, tiles.cover(), strict=True))

    def tally_areas(self, tiles: StencilledTiles, sums: Sums) -> Totals:
        areas = [sums[name] for name in AREAS]
        totals = {"confused_areas": confused_areas(tiles, *areas)}
        return (
            totals | {"ground": tally_ground(tiles, *areas)} if tiles.rules.has_ground else totals
        )

    def of_one_tile(self, sums: Sums, rules: Rules) -> Sums:
        iou = ratio(sums["intersection"], _union(sums))
        counts = ~np.isnan(iou) & (not rules.tiles_are_a_cut)
        return {"tile_iou": np.where(counts, iou, 0), "tiles_with_iou": counts.astype(float)}

    def columns(self, sums: Sums) -> dict[str, Array]:
        mean = ratio(sums["tile_iou"], sums["tiles_with_iou"])
        return area_scores(*(sums[name] for name in AREAS)) | {"mean_tile_iou": mean}

    def pooled_columns(self, groups: GroupSums) -> dict[str, Array]:
        indices, totals, of_slots, over_classes = groups
        truth = of_slots["truth_area"]
        classes = {name: over_classes(of_slots[name]) for name in AREAS}
        classes["product"] = over_classes(truth * of_slots["predicted_area"])
        weighted = over_classes(truth * np.nan_to_num(of_slots["iou"]))
        ground = totals.get("ground", Tally()).at(indices, ("scored", "covered", "overlapping"))
        skipped = totals.get("nodata", Tally()).at(indices, ["skipped"])["skipped"]
        scores = ground_scores(ground, skipped, classes)
        if "ground" not in totals:
            scores = {name: np.full(len(indices), np.nan) for name in scores}
        scores["fw_iou"] = ratio(weighted, classes["truth_area"])
        return scores | best_thresholds(totals.get("levels"), indices, classes["truth_area"])

    def tile_score(self, sums: Sums) -> tuple[str, Array, Array]:
        return "iou", sums["intersection"], _union(sums)

    def sums_from(self, column: Callable[[str], Array]) -> Sums:
        return {name: column(name) for name in AREAS}


def _union(sums: Sums) -> Array:
    union: Array = sums["truth_area"] + sums["predicted_area"] - sums["intersection"]
    return union


METRIC = Pixels()
