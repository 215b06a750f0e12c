"""Quick proofs that a polygon is valid, or of where it crosses itself. GEOS judges the rest."""

import numpy as np

from iou_batch.kernels.compiler import Array, helper, kernel
from iou_batch.kernels.polygons import Polygons

ROUNDING = 1e-12  # far above the error of a cross product, relative to its terms
UNCLEAR = -1
MOST_CROSSINGS = 8
EDGES_A_BLOCK = 16


def count_crossings(polygons: Polygons) -> Array:
    """How often each object of one ring crosses itself, if it clearly meets itself in no other
    way. Any other object is UNCLEAR, unless it has no part. So 0 proves an object valid."""
    return _search(polygons, np.empty((MOST_CROSSINGS, 2), np.int64), keep=False)


def crossing_edges(polygons: Polygons, counts: Array) -> Array:
    """(crossings, 2): the vertices at which the two edges start. No count may be UNCLEAR."""
    pairs = np.empty((counts.sum() + MOST_CROSSINGS, 2), np.int64)
    _search(polygons, pairs, keep=True)
    return pairs[:-MOST_CROSSINGS]


def _search(polygons: Polygons, pairs: Array, *, keep: bool) -> Array:
    begin, end = polygons.vertex_ranges()
    tree = np.empty((4 * (int((end - begin).max(initial=0)) // EDGES_A_BLOCK + 1), 4))
    counts = np.empty(len(begin), np.int64)
    _count(*polygons, tree, keep, pairs, counts)
    return counts


@helper
def _turn(ax: float, ay: float, bx: float, by: float) -> int:
    """The sign of the cross product; 0 where rounding could have decided it."""
    cross, doubt = ax * by - ay * bx, ROUNDING * (abs(ax * by) + abs(ay * bx))
    return int(cross > doubt) - int(cross < -doubt)


@helper
def _is_star(xy: Array, first: int, end: int) -> bool:
    """Whether the ring goes around its mean vertex once and never turns back."""
    x = y = 0.0
    for vertex in range(np.uint64(first), np.uint64(end)):
        x, y = x + xy[vertex, 0], y + xy[vertex, 1]
    x, y = x / (end - first), y / (end - first)
    ax, ay = xy[end - 1, 0] - x, xy[end - 1, 1] - y
    turns = passes = 0
    for vertex in range(np.uint64(first), np.uint64(end)):
        bx, by = xy[vertex, 0] - x, xy[vertex, 1] - y
        turns += _turn(ax, ay, bx, by)
        passes += (ay < 0) != (by < 0)
        ax, ay = bx, by
    return abs(turns) == end - first and passes == 2


@helper
def _sides(xy: Array, a: int, b: int, c: int, d: int) -> int:
    """1 if c and d are clearly on one side of the line through a and b; -1 if on either side."""
    u = np.uint64
    x, y = xy[u(a), 0], xy[u(a), 1]
    dx, dy = xy[u(b), 0] - x, xy[u(b), 1] - y
    of_c = _turn(dx, dy, xy[u(c), 0] - x, xy[u(c), 1] - y)
    return of_c * _turn(dx, dy, xy[u(d), 0] - x, xy[u(d), 1] - y)


@helper
def _box_blocks(xy: Array, first: int, end: int, tree: Array) -> int:
    """Fill a binary tree of boxes, whose leaves are blocks of edges. It gives the first leaf."""
    leaves = 1
    while leaves * EDGES_A_BLOCK < end - first:
        leaves *= 2
    for block in range(leaves):
        start = first + block * EDGES_A_BLOCK
        for axis in range(2):
            low, high = np.inf, -np.inf
            for vertex in range(start, min(start + EDGES_A_BLOCK, end) + (start < end)):
                value = xy[np.uint64(vertex if vertex < end else first), axis]
                low, high = min(low, value), max(high, value)
            tree[leaves + block, axis], tree[leaves + block, axis + 2] = low, high
    for node in range(leaves - 1, 0, -1):
        for axis in range(2):
            tree[node, axis] = min(tree[2 * node, axis], tree[2 * node + 1, axis])
            tree[node, axis + 2] = max(tree[2 * node, axis + 2], tree[2 * node + 1, axis + 2])
    return leaves


@helper
def _pair_blocks(
    xy: Array, first: int, end: int, one: int, other: int, pairs: Array, found: int
) -> int:
    """Add the crossings of the blocks that start at these vertices to those found. Neighbours are
    not paired: an edge that doubles back meets a third edge too."""
    u = np.uint64
    for a in range(one, min(one + EDGES_A_BLOCK, end - 2)):
        b = a + 1
        left, right = min(xy[u(a), 0], xy[u(b), 0]), max(xy[u(a), 0], xy[u(b), 0])
        top, bottom = min(xy[u(a), 1], xy[u(b), 1]), max(xy[u(a), 1], xy[u(b), 1])
        for c in range(max(a + 2, other), min(other + EDGES_A_BLOCK, end - (a == first))):
            d = c + 1 if c + 1 < end else first
            cx, cy, dx, dy = xy[u(c), 0], xy[u(c), 1], xy[u(d), 0], xy[u(d), 1]
            boxes_apart = (
                ((cx < left) & (dx < left))
                | ((cx > right) & (dx > right))
                | ((cy < top) & (dy < top))
                | ((cy > bottom) & (dy > bottom))
            )
            if boxes_apart or _sides(xy, a, b, c, d) > 0 or _sides(xy, c, d, a, b) > 0:
                continue
            if _sides(xy, a, b, c, d) * _sides(xy, c, d, a, b) == 0 or found == MOST_CROSSINGS:
                return UNCLEAR
            pairs[found, 0], pairs[found, 1] = a, c
            found += 1
    return found


@helper
def _crossings(xy: Array, first: int, end: int, tree: Array, pairs: Array) -> int:
    """Each block is paired with itself, and with the later ones that its box meets."""
    leaves, found = _box_blocks(xy, first, end, tree), np.int64(0).item()
    for one in range(first, end, EDGES_A_BLOCK):
        node = own = leaves + (one - first) // EDGES_A_BLOCK
        while True:
            meets = (tree[node, 0] <= tree[own, 2]) & (tree[own, 0] <= tree[node, 2])
            meets &= (tree[node, 1] <= tree[own, 3]) & (tree[own, 1] <= tree[node, 3])
            if meets and node < leaves:
                node *= 2
                continue
            if meets:
                other = first + (node - leaves) * EDGES_A_BLOCK
                found = _pair_blocks(xy, first, end, one, other, pairs, found)
                if found == UNCLEAR:
                    return UNCLEAR
            node += 1
            while node % 2 == 0:
                node //= 2
            if node == 1:
                break
    return found


@kernel
def _count(
    xy: Array,
    ring_starts: Array,
    part_starts: Array,
    first: Array,
    end: Array,
    tree: Array,
    keep: bool,
    pairs: Array,
    counts: Array,
) -> None:
    kept = 0
    for item in range(len(counts)):
        ring = part_starts[first[item]]
        rings = part_starts[end[item]] - ring
        counts[item] = UNCLEAR if rings else 0
        if rings == 1:
            start, stop = ring_starts[ring], ring_starts[ring + 1]
            if _is_star(xy, start, stop):
                counts[item] = 0
            elif stop - start >= 4:
                counts[item] = _crossings(xy, start, stop, tree, pairs[kept:])
                kept += counts[item] * keep
