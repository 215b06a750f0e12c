"""Rings that cross themselves, cut at the crossings into simple loops.

GEOS's `make_valid(method="linework")` flips one area after another, each time dropping the edges
around it, until none is left. So where no edges coincide, it keeps what lies inside an odd number
of the loops. Of two loops that meet at a crossing, one holds the other just if they turn the same
way: a loop that hangs on the largest one is a hole in it, or else a part beside it.
"""

from typing import NamedTuple

import numpy as np

from iou_batch.kernels.compiler import Array, kernel
from iou_batch.kernels.polygons import Polygons, from_starts
from iou_batch.kernels.ragged import starts_of
from iou_batch.kernels.validity import crossing_edges

LEAST_STEP = 1e-6  # between crossings, as a share of their edge, for their order to be sure
SHELL, HOLE, BESIDE = range(3)


class Loops(NamedTuple):
    """Numbered ring by ring."""

    of_point: Array
    path: Array  # the points of each in turn
    owner: Array
    first: Array  # each ring's first loop, and the count
    largest: Array  # of each ring
    roles: Array


def untangle(polygons: Polygons, crossings: Array) -> tuple[Polygons, Array]:
    """Objects of one ring, with their counts from `count_crossings`. It gives an object for each,
    and flags those that are right. In those, every crossing is on the largest loop, and either
    joins a loop of its own or there are only two loops."""
    rings = polygons.compact()
    edges = crossing_edges(rings, crossings)
    starts = rings.ring_starts + 2 * starts_of(crossings)
    xy, shares = _crossing_points(rings, edges)
    order, following, done = _thread(edges.ravel(), shares.ravel(), starts)
    # A crossing is a point on each of its edges, and the two exchange what follows them.
    at_crossings = following[: edges.size].reshape(-1, 2)
    at_crossings[:] = at_crossings[:, ::-1]
    loops = _loops(xy, order, following, starts)

    owner, counts = np.repeat(np.arange(len(crossings)), crossings), np.diff(loops.first)
    on_largest = loops.of_point[: edges.size].reshape(-1, 2) == loops.largest[owner, None]
    done &= (counts == crossings + 1) | (counts == 2)
    done[owner[on_largest.sum(axis=1) != 1]] = False

    # A hole that touches its shell more than once cuts it into lobes, and each must be a part.
    cutting = (loops.roles == HOLE) & (done & (counts <= crossings))[loops.owner]
    if cutting.any():
        points, is_cut = np.flatnonzero(cutting[loops.of_point]), np.zeros_like(done)
        is_cut[loops.owner[cutting]] = True
        following[following[points]] = points
        at_crossings[is_cut[owner]] = at_crossings[is_cut[owner], ::-1]
        loops = _loops(xy, order, following, starts)
        loops.roles[is_cut[loops.owner]] = BESIDE
    return _as_polygons(xy, loops), done


def _thread(edges: Array, shares: Array, starts: Array) -> tuple[Array, Array, Array]:
    """Put the crossings among the vertices. It gives the points in ring order, the point after
    each, and whether each ring's order is sure."""
    vertices = np.arange(starts[-1] - len(edges))
    cuts = np.lexsort((shares, edges))
    order = np.insert(len(edges) + vertices, edges[cuts] + 1, cuts)
    following = np.empty_like(order)
    following[order] = np.roll(order, -1)
    following[order[starts[1:] - 1]] = order[starts[:-1]]
    edge, share = np.append(edges, vertices), np.append(shares, np.zeros(len(vertices)))
    step = np.where(edge[following] == edge, share[following], 1) - share
    return order, following, np.minimum.reduceat(step[order], starts[:-1]) > LEAST_STEP


def _loops(xy: Array, order: Array, following: Array, starts: Array) -> Loops:
    of_point, path, areas = np.full(len(xy), -1), np.empty_like(order), np.zeros(len(xy))
    areas = areas[: _trace(xy, order, following, of_point, path, areas)]
    first = np.append(of_point[order[starts[:-1]]], len(areas))
    owner = np.repeat(np.arange(len(starts) - 1), np.diff(first))
    largest = np.lexsort((-np.abs(areas), owner))[first[:-1]]
    roles = np.where((areas > 0) == (areas[largest[owner]] > 0), HOLE, BESIDE)
    roles[largest] = SHELL
    return Loops(of_point, path, owner, first, largest, roles)


def _as_polygons(xy: Array, loops: Loops) -> Polygons:
    ranked, each = np.lexsort((loops.roles, loops.owner)), np.arange(len(loops.owner) + 1)
    rings = from_starts(xy[loops.path], starts_of(np.bincount(loops.of_point)), each, each)
    rings = rings.take(ranked).compact()
    parts = np.append(np.flatnonzero(loops.roles[ranked] != HOLE), len(ranked))
    return from_starts(rings.xy, rings.ring_starts, parts, np.searchsorted(parts, loops.first))


def _crossing_points(rings: Polygons, edges: Array) -> tuple[Array, Array]:
    """Each crossing twice, followed by the vertices; and how far along its two edges each is."""
    starts = rings.xy[edges]
    along = rings.xy[rings.following()[edges]] - starts
    one, other, apart = along[:, 0], along[:, 1], starts[:, 1] - starts[:, 0]
    shares = np.stack([_cross(apart, other), _cross(apart, one)], axis=1)
    with np.errstate(all="ignore"):
        shares /= _cross(one, other)[:, None]
    points = starts[:, 0] + shares[:, :1] * one
    return np.concatenate([np.repeat(points, 2, axis=0), rings.xy]), shares


def _cross(a: Array, b: Array) -> Array:
    product: Array = a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]
    return product


@kernel
def _trace(
    xy: Array, order: Array, following: Array, loop_of: Array, path: Array, areas: Array
) -> int:
    """Number the loops, list their points, and take twice their signed areas. It gives a count."""
    loops = listed = 0
    for start in order:
        if loop_of[start] >= 0:
            continue
        point, x, y = start, xy[start, 0], xy[start, 1]
        while loop_of[point] < 0:
            loop_of[point], path[listed], to = loops, point, following[point]
            areas[loops] += (xy[point, 0] - x) * (xy[to, 1] - y)
            areas[loops] -= (xy[point, 1] - y) * (xy[to, 0] - x)
            point, listed = to, listed + 1
        loops += 1
    return loops
