"""95% intervals: a jackknife that leaves out one block of tiles at a time, with Student's t.

Every run loses the same block, so the interval of a change is paired. benchmarks/coverage.py
measures how often the intervals hold.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from iou_batch.job.rules import Rules
from iou_batch.kernels.compiler import Array
from iou_batch.metrics.ratios import mean_of_defined, ratio
from iou_batch.metrics.registry import GOALS, METRICS, SCORES, score_columns
from iou_batch.metrics.tally import Sums
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.tracking.blocks import blocks_of
from iou_batch.tracking.pairing import Grouped, Paired, pair_tiles, sums_of_runs

CONFIDENCE = 0.95
FEWEST_BLOCKS = 4
# Blocks are never quite independent, nor their scores normal. With this share of the risk of 5%,
# the simulated intervals hold as they should.
CAUTION = 0.6
MOST_RARE = 0.2  # of the classes in a mean, that may be in too few blocks
ROUNDING = 1e-9  # scores that differ by less are equal
SUMMED = [name for name in GOALS if SCORES[name].is_summed]
POOLED = -1  # the slot of the classes together


class Estimate(NamedTuple):
    """One run's scores. The last two axes are the slot (each class, then pooled) and SUMMED."""

    whole: Array
    without: Array  # with each block left out
    within: Array  # of each block alone
    weights: Array  # how much of the score rests on each block


def score_intervals(run: StoredRun) -> dict[str, tuple[float, float]]:
    """The low and high of each overall score that can be given an interval."""
    (estimate,) = overall_estimates(pair_tiles([run], with_groups=False))
    bounds = zip(SUMMED, *(each[POOLED].tolist() for each in interval_of(estimate)), strict=True)
    return {name: (low, high) for name, low, high in bounds if not np.isnan(low)}


def overall_estimates(paired: Paired) -> list[Estimate]:
    return estimates_of(paired, paired.ungrouped)[1]


def estimates_of(paired: Paired, group: Grouped) -> tuple[Array, list[Estimate]]:
    """The labels that these cells have, which are the slots; and each run's estimate."""
    sample, label = np.divmod(group.cells, paired.labels)
    is_pooled: Array = label == paired.labels - 1
    tiles = group.tiles[sample[is_pooled]]
    places = None if paired.places is None else paired.places[tiles]
    blocks = blocks_of(
        paired.tile_ids.take(tiles), places, np.asarray(group.sums.any(axis=1))[is_pooled]
    )
    # A sample's pooled cell is its last.
    block = blocks[np.cumsum(is_pooled) - is_pooled]
    labels, slot = np.unique(label, return_inverse=True)
    shape = (blocks.max() + 1, len(labels))
    keys = block * len(labels) + slot
    columns = [np.bincount(keys, each, np.prod(shape)).reshape(shape) for each in group.sums.T]
    by_run = zip(sums_of_runs(np.stack(columns, axis=-1)), paired.rules, strict=True)
    return labels, [_estimate(*each) for each in by_run]


def _estimate(by_block: Sums, rules: Rules) -> Estimate:
    sums = {}
    for name, each in by_block.items():
        whole = each.sum(axis=0, keepdims=True)
        sums[name] = np.concatenate([whole, whole - each, each])
    columns = score_columns(sums, rules)
    blank = np.full(sums[name].shape, np.nan)
    for name in SUMMED:
        if (of_one := SCORES[name].class_mean_of) in columns:
            columns[name] = blank.copy()
            columns[name][:, POOLED] = mean_of_defined(columns[of_one][:, :POOLED], axis=1)
    scores = np.stack([columns.get(name, blank) for name in SUMMED], axis=-1)
    totals = {name: metric.tile_score(by_block)[2] for name, metric in METRICS.items()}
    weights = np.stack([totals[GOALS[name]] for name in SUMMED], axis=-1)
    for index, name in enumerate(SUMMED):
        if SCORES[name].class_mean_of:
            weights[:, POOLED, index] = _weights_of_a_mean(weights[:, :POOLED, index])
    without, within = np.split(scores[1:], 2)
    return Estimate(scores[0], without, within, weights)


def _weights_of_a_mean(of_classes: Array) -> Array:
    """Each class counts alike. There are none if too many classes are rare."""
    blocks = np.count_nonzero(of_classes, axis=0)
    is_sound = np.sum(blocks >= FEWEST_BLOCKS) >= (1 - MOST_RARE) * np.count_nonzero(blocks)
    weights: Array = np.nansum(ratio(of_classes, of_classes.sum(axis=0)), axis=1) * is_sound
    return weights


def interval_of(run: Estimate) -> tuple[Array, Array]:
    """Low and high, or NaN. It is made on the log of the odds, as a score near 1 is skewed."""
    with np.errstate(all="ignore"):
        whole, without = (np.log(each / (1 - each)) for each in (run.whole, run.without))
        without[np.isinf(without)] = np.nan  # all that is right, or wrong, is in one block
        evidence = [~np.isnan(run.within)]
        margin = _margin(without, run.weights, evidence, 1 - CONFIDENCE)
        return 1 / (1 + np.exp(margin - whole)), 1 / (1 + np.exp(-margin - whole))


def interval_of_change(a: Estimate, b: Estimate, pairs: int = 1) -> tuple[Array, Array]:
    """Low and high of B less A, or NaN. The intervals of this many `pairs` hold together."""
    differ = ~np.isclose(a.within, b.within, rtol=0, atol=ROUNDING, equal_nan=True)
    evidence = [differ, ~np.isnan(a.within), ~np.isnan(b.within)]
    risk = (1 - CONFIDENCE) / pairs
    margin = _margin(b.without - a.without, a.weights + b.weights, evidence, risk)
    change = b.whole - a.whole
    return np.maximum(change - margin, -1), np.minimum(change + margin, 1)


def _margin(without: Array, weights: Array, evidence: Sequence[Array], risk: float) -> Array:
    """Half an interval's width. NaN unless enough blocks give each kind of `evidence`, and vary."""
    blocks = np.count_nonzero(weights, axis=0)
    mean = ratio(np.sum(without, axis=0, where=weights > 0), blocks)
    deviations = np.where(weights > 0, without - mean, 0)
    error = np.sqrt(ratio(blocks - 1, np.maximum(blocks, 1)) * np.sum(deviations**2, axis=0))
    # Blocks of unlike weight count as fewer.
    as_equals = ratio(weights.sum(axis=0) ** 2, (weights**2).sum(axis=0))
    is_supported = np.min([each.sum(axis=0) for each in evidence], axis=0) >= FEWEST_BLOCKS
    is_supported &= error > ROUNDING
    freedoms = np.maximum(as_equals[is_supported] - 1, 1).round(1).tolist()
    margin = np.full(error.shape, np.nan)
    margin[is_supported] = error[is_supported] * [
        students_t(each, CAUTION * risk) for each in freedoms
    ]
    return margin


@cache
def students_t(freedom: float, risk: float) -> float:
    """The t that is passed, on one side or the other, with this probability.

    With t = sqrt(freedom) / tan(angle), the angle's density goes as sin(angle) ** (freedom - 1).
    """
    angles = np.linspace(0, np.pi / 2, 4097)
    tail = np.cumulative_sum(
        np.sin((angles[1:] + angles[:-1]) / 2) ** (freedom - 1), include_initial=True
    )
    return float(np.sqrt(freedom) / np.tan(np.interp(risk * tail[-1], tail, angles)))
