"""Which true class was predicted as which, by area and by objects.

A key is true label x (classes + 1) + predicted label, where the label `classes` is the background.
"""

import numpy as np
import pyarrow as pa

from iou_batch.kernels.compiler import Array
from iou_batch.metrics.breakdown import Breakdown
from iou_batch.metrics.columns import as_table
from iou_batch.metrics.stencilled import StencilledTiles
from iou_batch.metrics.tally import Tally, Totals, tally
from iou_batch.metrics.verdicts import FP, IGNORED, TP, Judged


def confusion_key(truth: Array | int, predicted: Array | int, classes: int) -> Array:
    return np.asarray(truth, np.int64) * (classes + 1) + predicted


def confused_areas(tiles: StencilledTiles, truth: Array, predicted: Array, shared: Array) -> Tally:
    """From each cell's three areas: what each true class shares with each predicted, or none."""
    classes, label = tiles.classes, tiles.cell_label
    keys, areas = [confusion_key(label, label, classes)], [shared]
    met = [shared.copy(), shared.copy()]  # of each side's area, by any class of the other side
    if classes > 1:
        ends = np.stack(tiles.near)
        ends = ends[:, tiles.in_union[ends].all(axis=0)]
        labels = tiles.rows.label[ends]
        crossed = labels[0] != labels[1]
        crossing = tiles.cell[ends[0]] * classes + labels[1]
        found, area = tiles.shared_by(crossing[crossed], ends[:, crossed], (0, 1))
        truth_cell, predicted_label = np.divmod(found, classes)
        keys.append(confusion_key(label[truth_cell], predicted_label, classes))
        areas.append(area)
        for side, cells in enumerate(tiles.cell[ends]):
            mixed = np.isin(cells, cells[crossed])
            found, area = tiles.shared_by(cells[mixed], ends[:, mixed], (side,))
            met[side][found] = area
            np.subtract.at(met[side], *tiles.met_only_under_crowds(ends[:, mixed], side))
    keys += [confusion_key(label, classes, classes), confusion_key(classes, label, classes)]
    areas += [truth - met[0], predicted - met[1]]
    return tally(np.concatenate(keys), {"area": np.concatenate(areas)})


def confused_objects(judged: Judged, classes: int) -> Tally:
    """Each truth counts, and each false positive that no truth was mistaken for."""
    label, status, findings = judged.objects.label, judged.verdicts.status, judged.findings
    mistaken_for = np.where(findings.mistaken_for < 0, classes, findings.mistaken_for)
    of_truths = confusion_key(label, np.where(status == TP, label, mistaken_for), classes)
    is_prediction = judged.objects.is_prediction
    keys = np.where(is_prediction, confusion_key(classes, label, classes), of_truths)
    counts = np.where(is_prediction, (status == FP) & ~findings.is_mistake, status != IGNORED)
    return tally(keys[counts], {"objects": None})


def confusion_table(totals: Totals, labels: Array, breakdown: Breakdown) -> pa.Table:
    """`labels` are the classes that occur. A column that no metric tallied is null."""
    areas, objects = (totals.get(name, Tally()) for name in ("confused_areas", "confused_objects"))
    diagonal = confusion_key(labels, labels, breakdown.pooled)
    keys = np.unique(np.concatenate([diagonal, areas.keys, objects.keys]))
    area, count = areas.at(keys, ["area"])["area"], objects.at(keys, ["objects"])["objects"]
    no_count = np.full(len(keys), not objects.sums)
    if ground := totals.get("ground"):  # the first group is all the tiles
        keys = np.append(keys, confusion_key(breakdown.pooled, breakdown.pooled, breakdown.pooled))
        area = np.append(area, ground.sums["scored"][0] - ground.sums["covered"][0])
        count, no_count = np.append(count, 0), np.append(no_count, True)
    truth, predicted = breakdown.split(keys)
    return as_table(
        {
            "truth_class": breakdown.class_names(truth),
            "predicted_class": breakdown.class_names(predicted),
            "area": np.maximum(area, 0) if areas.sums else np.full(len(keys), np.nan),
            "objects": pa.array(count.astype(np.int64), mask=no_count),
        }
    ).filter((area > 0) | (count > 0) | (truth == predicted))
