"""The polygons of a workload, as arrays, a few tiles at a time.

A footprint is the square [-1, 1]^2 under an affine map, with two opposite corners each left whole,
bevelled or notched. A prediction walks once round the footprint's centre at a noisy distance, so it
is star-shaped and therefore valid.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.workloads import Workload

SIDES = ("truth", "predictions")
MISS_SHARE = 0.12
FALSE_ALARM_SHARE = 0.07
WRONG_CLASS_SHARE = 0.05
CHUNK_VERTICES = 1_000_000
WHOLE, BEVELLED, NOTCHED = range(3)


class Objects(NamedTuple):
    """One closed ring an object: ring i is points[offsets[i]:offsets[i + 1]]."""

    tile: np.ndarray
    points: np.ndarray
    offsets: np.ndarray
    label: np.ndarray | None
    score: np.ndarray | None


class Footprints(NamedTuple):
    tile: np.ndarray
    centre: np.ndarray  # complex, as are the two axes
    long_axis: np.ndarray
    short_axis: np.ndarray
    corners: np.ndarray  # the kinds of the corners (1, 1) and (-1, -1)
    cut: np.ndarray  # how far a bevel or notch reaches along the sides
    label: np.ndarray

    def take(self, rows: np.ndarray) -> "Footprints":
        return Footprints(*(column[rows] for column in self))


def chunks(workload: Workload, side: str) -> Iterator[Objects]:
    """Yield one side's objects in tile order. A tile is never split between chunks."""
    counts = _counts(workload)
    tile_vertices = counts.mean() * workload.copies * workload.vertices[1]
    step = max(1, int(CHUNK_VERTICES / max(tile_vertices, 1)))
    for first in range(0, workload.tiles, step):
        rng = np.random.default_rng([workload.seed, 1, first])
        some = counts[first : first + step]
        footprints = _footprints(rng, workload, first + np.repeat(np.arange(len(some)), some))
        fate = rng.random(len(footprints.tile))
        imagined = fate < FALSE_ALARM_SHARE
        if side == "truth":
            yield _truths(rng, workload, footprints.take(~imagined))
        else:
            found = np.repeat(np.flatnonzero(fate < 1 - MISS_SHARE), workload.copies)
            yield _predictions(rng, workload, footprints.take(found), imagined[found])


def _counts(workload: Workload) -> np.ndarray:
    rng = np.random.default_rng([workload.seed, 0])
    crowding = rng.gamma(4, size=workload.tiles)
    counts = np.rint(crowding / crowding.mean() * workload.objects / (1 - FALSE_ALARM_SHARE))
    counts[rng.permutation(workload.tiles)[: int(workload.tiles * workload.empty_share)]] = 0
    return counts.astype(np.int64)


def _footprints(rng: np.random.Generator, workload: Workload, tile: np.ndarray) -> Footprints:
    count = len(tile)
    margin = 0.4 * workload.object_size  # under a footprint's reach, so a few cross the edge
    x, y = rng.uniform(margin, workload.tile_size - margin, (2, count))
    axis = workload.object_size / 2 * np.exp(2j * np.pi * rng.random(count))
    return Footprints(
        tile=tile,
        centre=x + 1j * y,
        long_axis=axis * rng.uniform(0.7, 1.4, count),
        short_axis=axis * 1j * rng.uniform(0.6, 1.1, count),
        corners=rng.choice(3, (count, 2), p=(0.5, 0.2, 0.3)),
        cut=rng.uniform(0.3, 0.8, count),
        label=rng.integers(workload.classes, size=count),
    )


def _truths(rng: np.random.Generator, workload: Workload, footprints: Footprints) -> Objects:
    inset = 1 - footprints.cut
    whole = np.ones(len(inset), bool)
    slots = []  # (vertex, whether the footprint has it)
    for sign, kind in zip((1, -1), footprints.corners.T, strict=True):
        slots += [
            (sign * (1 + 1j * inset), kind != WHOLE),
            (sign * (1 + 1j) * np.where(kind == NOTCHED, inset, 1), kind != BEVELLED),
            (sign * (inset + 1j), kind != WHOLE),
            (sign * (-1 + 1j) * whole, whole),
        ]
    vertices, used = (np.stack(column, axis=1) for column in zip(*slots, strict=True))
    return _place(rng, workload, footprints, vertices[used], used.sum(axis=1), score=None)


def _predictions(
    rng: np.random.Generator, workload: Workload, footprints: Footprints, imagined: np.ndarray
) -> Objects:
    count = len(imagined)
    sizes = rng.integers(*workload.vertices, size=count, endpoint=True)
    owner = np.repeat(np.arange(count), sizes)
    position = np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner]
    angle = 2 * np.pi * (position / sizes[owner] + rng.random(count)[owner])
    cos, sin = np.cos(angle), np.sin(angle)
    error = rng.gamma(3, 0.03, count)
    radius = _reach(cos, sin, footprints.corners[owner], footprints.cut[owner])
    radius *= np.exp(error * rng.normal(size=count))[owner] * rng.uniform(0.93, 1.07, len(owner))
    shift = error * workload.object_size / 3 * (rng.normal(size=(count, 2)) @ (1, 1j))
    mistaken = rng.random(count) < WRONG_CLASS_SHARE
    footprints = footprints._replace(
        centre=footprints.centre + shift,
        label=(footprints.label + mistaken) % workload.classes,
    )
    logit = rng.normal(2.5 - 12 * error - 2 * imagined)
    score = np.round(1 / (1 + np.exp(-logit)), 6)
    return _place(rng, workload, footprints, radius * (cos + 1j * sin), sizes, score)


def _reach(cos: np.ndarray, sin: np.ndarray, corners: np.ndarray, cut: np.ndarray) -> np.ndarray:
    """The distance from the square's centre to its cut outline, in each direction."""
    kind = np.where(cos * sin > 0, np.where(cos > 0, corners[:, 0], corners[:, 1]), WHOLE)
    low, high = np.minimum(abs(cos), abs(sin)), np.maximum(abs(cos), abs(sin))
    limit = np.where(kind == NOTCHED, low / (1 - cut), (low + high) / (2 - cut))
    return 1 / np.maximum(high, limit * (kind != WHOLE))


def _place(
    rng: np.random.Generator,
    workload: Workload,
    footprints: Footprints,
    vertices: np.ndarray,
    sizes: np.ndarray,
    score: np.ndarray | None,
) -> Objects:
    """Carry outlines from the unit square to their tiles, and close them."""
    starts = np.cumsum(sizes) - sizes
    # Swapping two vertices ties a bow in the ring.
    spoiled = rng.random(len(sizes)) < workload.invalid_share
    one, other = starts[spoiled], starts[spoiled] + np.where(sizes[spoiled] > 4, 2, 1)
    vertices[one], vertices[other] = vertices[other], vertices[one]
    vertices = np.insert(vertices, starts + sizes, vertices[starts])
    owner = np.repeat(np.arange(len(sizes)), sizes + 1)
    points = footprints.centre[owner] + vertices.real * footprints.long_axis[owner]
    points += vertices.imag * footprints.short_axis[owner]
    # Few decimals keep the text formats short and equal to the binary ones.
    decimals = 2 if workload.vertices[1] < 100 else 4
    return Objects(
        tile=footprints.tile,
        points=points.view(np.float64).reshape(-1, 2).round(decimals),
        offsets=np.concatenate([[0], np.cumsum(sizes + 1)]),
        label=footprints.label if workload.classes > 1 else None,
        score=score,
    )
