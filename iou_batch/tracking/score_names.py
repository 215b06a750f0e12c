"""The scores that gates and comparisons follow. Each is from 0 to 1, and higher is better."""

from iou_batch.job.settings import Metric

RANKED = ("ap", "ap50", "ap75", "best_f1", "map")  # they need every prediction's score at once
OVER_CLASSES = ("miou", "map")
BY_METRIC: dict[Metric, tuple[str, ...]] = {
    "pixels": ("iou", "miou", "dice", "pixel_precision", "pixel_recall", "mean_tile_iou"),
    "boundary": ("boundary_iou",),
    "objects": ("precision", "recall", "f1", "mean_matched_iou", "pq", *RANKED),
}
METRIC_OF = {name: metric for metric, names in BY_METRIC.items() for name in names}
