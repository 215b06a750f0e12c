"""How often the 95% intervals hold the true score, in simulation.

    python -m benchmarks.coverage [TRIALS]

A trial draws tiles, or scenes of tiles, and two models' sums on each. From there on, the code is
that of `compare`. The true scores are those of a very large draw.
"""

import sys
from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa

import iou_batch
from iou_batch.job.rules import Rules
from iou_batch.kernels.compiler import Array
from iou_batch.metrics.registry import SUM_NAMES, with_tile_sums
from iou_batch.metrics.tally import Tally
from iou_batch.tracking.intervals import (
    POOLED,
    SUMMED,
    interval_of,
    interval_of_change,
    overall_estimates,
)
from iou_batch.tracking.pairing import Grouped, Paired

Random = np.random.Generator
Tiles = tuple[list[str], Array | None]  # their ids and places
SKILLS = (0.0, -0.2)  # of A and B, on the log of the odds of finding an object
POPULATION = 400_000


def by_order(rng: Random, scene: Array, nth: Array) -> Tiles:
    return [f"t{n}" for n in range(len(scene))], None


def by_prefix(rng: Random, scene: Array, nth: Array) -> Tiles:
    return [f"scene{s}_{n}" for s, n in zip(scene, nth, strict=True)], None


def _placed(rng: Random, corners: Array, nth: Array, width: int) -> Tiles:
    places = corners + np.stack(np.divmod(nth, width), axis=1)
    return [f"t{n}" for n in rng.permutation(len(nth))], (10, 0) + 0.002 * places


def by_place(rng: Random, scene: Array, nth: Array) -> Tiles:
    corners = rng.uniform(0, 10_000, (scene.max() + 1, 2))
    return _placed(rng, corners[scene], nth, int(np.sqrt(nth.max())) + 1)


def side_by_side(rng: Random, scene: Array, nth: Array) -> Tiles:
    """Scenes that touch, in two rows."""
    width = int(np.sqrt(nth.max())) + 1
    corners = np.stack(np.divmod(scene, 2), axis=1) * (nth.max() // width + 1, width)
    return _placed(rng, corners, nth, width)


class Case(NamedTuple):
    scenes: int
    tiles: int = 1  # in a scene; with one, the tiles are independent
    naming: Callable[[Random, Array, Array], Tiles] = by_order
    unequal: float = 0  # the spread of the log of a scene's count of tiles
    skew: float = 0.8  # and that of a tile's count of objects
    shares: tuple[float, ...] = (1, 0.5)  # of the tiles, that each class is on
    ease: float = 1.4  # the log of the odds of finding an object
    changed: float = 1  # the share of tiles on which the models differ


class Coverage(NamedTuple):
    """Each has a value for each of SUMMED. A share that held is of the intervals given."""

    change_held: Array
    change_given: Array
    score_held: Array
    score_given: Array


CASES = {
    **{f"{n} independent tiles": Case(n) for n in (4, 5, 6, 10, 30, 200)},
    **{f"{n} tiles of very skewed sizes": Case(n, skew=1.5) for n in (4, 10, 30, 200)},
    "200 tiles, a class on 3% of them": Case(200, shares=(1, 0.03)),
    "200 tiles, a class on 1% of them": Case(200, shares=(1, 0.01)),
    "200 tiles, one of 5 classes on 1%": Case(200, shares=(1, 0.5, 0.5, 0.2, 0.01)),
    "200 tiles, of which 5% changed": Case(200, changed=0.05),
    "30 tiles, recall near 0.99": Case(30, ease=5),
    "10 scenes of 20, by place": Case(10, 20, by_place),
    "10 scenes of 20, by place, touching": Case(10, 20, side_by_side),
    "10 scenes of 20, by prefix": Case(10, 20, by_prefix),
    "10 scenes of 20, by order": Case(10, 20),
    "10 unequal scenes, by place": Case(10, 20, by_place, 0.7),
    "10 unequal scenes, by prefix": Case(10, 20, by_prefix, 0.7),
    "10 unequal scenes, by order": Case(10, 20, by_order, 0.7),
    "10 scenes of 300, by place": Case(10, 300, by_place),
    "10 scenes of 300, by order": Case(10, 300),
    "30 scenes of 20, by prefix": Case(30, 20, by_prefix),
    "5 scenes of 20, by place": Case(5, 20, by_place),
    "5 scenes of 20, by prefix": Case(5, 20, by_prefix),
    "5 scenes of 20, by order": Case(5, 20),
    "3 scenes of 20, by place": Case(3, 20, by_place),
    "3 scenes of 20, by prefix": Case(3, 20, by_prefix),
    "3 scenes of 20, by order": Case(3, 20),
}


@cache
def _rules() -> Rules:
    square = {"tile_id": ["a"], "geometry": [[(0, 0), (4, 0), (4, 4), (0, 4)]]}
    metrics = ["pixels", "objects", "boundary"]
    return iou_batch.score(square, square, tile_size=8, metrics=metrics).manifest.rules


def draw_sums(rng: Random, case: Case, scene: Array, skills: tuple[float, ...]) -> Array:
    """(tiles, classes and then pooled, each model's SUM_NAMES)."""
    shape = (len(scene), len(case.shares))

    def effect(of_tiles: float, of_scenes: float) -> Array:
        shared = rng.normal(0, of_scenes * (case.tiles > 1), scene.max() + 1)[scene]
        return (shared + rng.normal(0, of_tiles, len(scene)))[:, None]

    density = 8 * np.exp(effect(case.skew, 0.3)) * (rng.random(shape) < case.shares)
    objects, area = rng.poisson(density), rng.lognormal(6, 0.4, shape)
    ease, models = case.ease + effect(0.6, 0.5), []
    for skill in skills:
        odds = np.exp(ease + skill + effect(0.2, 0.5))
        tp = rng.binomial(objects, odds / (1 + odds))
        fp = rng.poisson((0.3 * (density > 0) + 0.4 * objects) / odds)
        fit = 1 / (1 + np.exp(-1.7 - skill - effect(0.3, 0.2)))
        sums = {
            "truth_area": objects * area,
            "predicted_area": (tp + fp) * area,
            "intersection": fit * tp * area,
            "tp": tp,
            "fp": fp,
            "fn": objects - tp,
            "matched_iou": tp * fit / (2 - fit),
            "boundary_intersection": fit**3 * tp * np.sqrt(area),
            "boundary_union": (objects + tp + fp - fit**3 * tp) * np.sqrt(area),
        }
        sums = {name: np.c_[each, each.sum(axis=1)] for name, each in sums.items()}
        sums = with_tile_sums(Tally(scene, sums), _rules()).sums
        models.append(np.stack([sums[name] for name in SUM_NAMES], axis=-1))
    changed = (rng.random(len(scene)) < case.changed)[:, None, None]
    return np.concatenate([np.where(changed, each, models[0]) for each in models], axis=-1)


def _paired(sums: Array, ids: list[str], places: Array | None) -> Paired:
    tiles, labels, columns = sums.shape
    runs, classes = columns // len(SUM_NAMES), [str(n) for n in range(labels - 1)]
    cells = Grouped(np.arange(tiles), np.arange(tiles * labels), sums.reshape(-1, columns))
    return Paired(pa.array(ids), places, [0] * runs, classes, cells, [_rules()] * runs, {}, [])


def draw_runs(rng: Random, case: Case, skills: tuple[float, ...] = SKILLS) -> Paired:
    sizes = np.ceil(case.tiles * rng.lognormal(0, case.unequal, case.scenes)).astype(int)
    scene = np.repeat(np.arange(case.scenes), sizes)
    nth = np.arange(len(scene)) - (np.cumsum(sizes) - sizes)[scene]
    return _paired(draw_sums(rng, case, scene, skills), *case.naming(rng, scene, nth))


def coverage(case: Case, trials: int) -> Coverage:
    rng = np.random.default_rng(0)
    everything = draw_sums(rng, case, np.arange(POPULATION), SKILLS).sum(axis=0, keepdims=True)
    before, after = (e.whole[POOLED] for e in overall_estimates(_paired(everything, ["t"], None)))
    true, bounds = np.stack([after - before, before]), []
    for _ in range(trials):
        a, b = overall_estimates(draw_runs(rng, case))
        bounds.append(np.array([interval_of_change(a, b), interval_of(a)])[:, :, POOLED])
    low, high = np.moveaxis(np.array(bounds), 2, 0)
    given, held = (~np.isnan(low)).mean(axis=0), ((low <= true) & (true <= high)).mean(axis=0)
    of_given = np.divide(held, given, out=np.full(held.shape, np.nan), where=given > 0)
    return Coverage(of_given[0], given[0], of_given[1], given[1])


def false_verdicts(case: Case, runs: int, trials: int) -> float:
    """How often, of equally good models, any is found to differ from any other in IoU."""
    rng, wrong, iou = np.random.default_rng(0), 0, (POOLED, SUMMED.index("iou"))
    for _ in range(trials):
        pairs = list(combinations(overall_estimates(draw_runs(rng, case, (0,) * runs)), 2))
        bounds = (interval_of_change(a, b, len(pairs)) for a, b in pairs)
        wrong += any(low[iou] > 0 or high[iou] < 0 for low, high in bounds)
    return wrong / trials


def main(trials: int = 2000) -> None:
    iou, f1 = SUMMED.index("iou"), SUMMED.index("f1")

    def row(held: Array, given: Array) -> str:
        if given[iou] < 0.01:
            return "- | - | - | 0"
        lowest = np.nanargmin(held)
        figures = (f"{100 * held[each]:.1f}" for each in (iou, f1, lowest))
        return f"{' | '.join(figures)} ({SUMMED[lowest]}) | {100 * given[iou]:.0f}"

    print("| case | change: IoU | F1 | lowest | given | score: IoU | F1 | lowest | given |")
    for name, case in CASES.items():
        found = coverage(case, trials)
        print(f"| {name} | {row(*found[:2])} | {row(*found[2:4])} |", flush=True)
    for name in ("30 independent tiles", "10 scenes of 20, by prefix", "10 scenes of 20, by order"):
        for runs in (2, 5):
            share = false_verdicts(CASES[name], runs, trials)
            print(f"{name}, {runs} equal models: {share:.1%} of verdicts are false", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
