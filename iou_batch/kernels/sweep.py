"""True areas of unions of oriented polygons, by a sweep from top to bottom.

Between two vertices or crossings, the edges keep their order from left to right, and what lies
between neighbours is a trapezoid. Counting windings along them tells which sets hold it. A crossing
that rounding hides moves the sum only by a sliver, so nothing here is degenerate.

Groups are swept in upright strips, which keeps the edges in play few. All that matters of what
lies to the left of a strip is its winding, which changes only where a ring crosses that side. Such
a place is listed as an edge of no height.
"""

import numpy as np

from iou_batch.kernels.areas import LEVEL, ROUNDING
from iou_batch.kernels.compiler import Array, helper, kernel
from iou_batch.kernels.polygons import Polygons
from iou_batch.kernels.ragged import Groups, expand, group, slices_within, starts_of

TOP, BOTTOM, X, SLOPE, WINDING = range(5)  # an edge's fields
# The three sets' windings share one integer. An edge adds one to its set's, or takes one away.
SET_BITS = 21
HALF = 1 << SET_BITS - 1
NO_WINDINGS = HALF * (1 + (1 << SET_BITS) + (1 << 2 * SET_BITS))
EDGES_AT_ONCE = 1 << 16
STRIPS_ACROSS_AN_OBJECT = 8  # at most, since each strip goes through all of its vertices
AT_TOP, AT_BOTTOM, CROSSING = range(
    3
)  # an active edge's x in a slab, and where its left one crosses


def cover(polygons: Polygons, boxes: Array, first: Groups, second: Groups, hidden: Groups) -> Array:
    """For each group: the area of its first set, of its second, and of their intersection."""
    count = len(first.starts) - 1
    sets = (first, second, hidden)
    owner = np.concatenate([np.repeat(np.arange(count), np.diff(s.starts)) for s in sets])
    member = np.concatenate([s.members for s in sets])
    layer = np.repeat(np.arange(3), [len(s.members) for s in sets])
    present = boxes[member, 0] < boxes[member, 2]
    owner, member, layer = owner[present], member[present], layer[present]

    begin, end = polygons.vertex_ranges()
    shown = member[layer < 2]
    left, width, strips = _lay_strips(boxes[shown], (end - begin)[shown], owner[layer < 2], count)
    ends = (boxes[member][:, ::2] - left[owner, None]) / width[owner, None]
    low = np.clip(np.floor(ends[:, 0]), 0, strips[owner]).astype(np.int64)
    entry, strip = expand(low, np.clip(np.ceil(ends[:, 1]), low, strips[owner]).astype(np.int64))
    strip_owner, position = expand(np.zeros(count, np.int64), strips)
    sides = left[strip_owner, None] + (position[:, None] + [0, 1]) * width[strip_owner, None]
    inside = group(starts_of(strips)[owner[entry]] + strip, entry, len(sides))
    members, layers = member[inside.members], layer[inside.members]

    vertices = np.diff(starts_of((end - begin)[members])[inside.starts])
    areas = np.zeros((len(sides), 3))
    for some in slices_within(vertices + 1, EDGES_AT_ONCE):
        starts = inside.starts[some.start : some.stop + 1]
        edges = np.empty((2 * vertices[some].sum(), 5))
        edge_starts = np.zeros(len(starts), np.int64)
        _list_edges(*polygons, starts, members, layers, sides[some], edges, edge_starts)
        lengths = np.diff(edge_starts)
        order = np.argsort(edges[: edge_starts[-1], TOP].copy())
        by_strip = np.repeat(np.arange(len(lengths), dtype=np.uint16), lengths)[order]
        order = order[np.argsort(by_strip, kind="stable")]
        active, windings = np.empty((2, lengths.max()), np.int64)
        slab, widths = np.empty((3, len(active))), np.diff(sides[some]).ravel()
        _sweep(edges, order, edge_starts, widths, active, windings, slab, areas[some])
    covered = np.stack([np.bincount(strip_owner, area, count) for area in areas.T], axis=1)
    # Edges that coincide leave slivers as wide as a rounding error.
    box_areas = (boxes[member, 2:] - boxes[member, :2]).prod(axis=1) * (layer < 2)
    return np.where(
        covered > ROUNDING * np.bincount(owner, box_areas, count)[:, None], covered, 0.0
    )


def _lay_strips(
    boxes: Array, lengths: Array, owner: Array, count: int
) -> tuple[Array, Array, Array]:
    """Each group's left side, and the width and number of its strips."""
    left, right = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(left, owner, boxes[:, 0])
    np.maximum.at(right, owner, boxes[:, 2])
    objects = np.bincount(owner, minlength=count)
    left[objects == 0], right[objects == 0] = 0, 1
    vertices = np.bincount(owner, lengths, count)
    widths = np.bincount(owner, (boxes[:, 2] - boxes[:, 0]) * lengths, count)
    fitting = STRIPS_ACROSS_AN_OBJECT * (right - left) * vertices / np.maximum(widths, 1e-300)
    strips = np.ceil(np.minimum(fitting, np.sqrt(vertices) / 2)).astype(np.int64)
    # A power of two adds no rounding to the strips' sides.
    width = 2.0 ** np.ceil(np.log2((right - left) / np.maximum(strips, 1)))
    return left, width, np.ceil((right - left) / width).astype(np.int64) * (objects > 0)


@kernel
def _list_edges(
    xy: Array,
    ring_starts: Array,
    part_starts: Array,
    first_part: Array,
    end_part: Array,
    starts: Array,
    members: Array,
    layers: Array,
    sides: Array,
    edges: Array,
    edge_starts: Array,
) -> None:
    """Each strip's edges, cut to its sides."""
    out, u = 0, np.uint64
    for strip in range(len(sides)):
        left, right = sides[strip, 0], sides[strip, 1]
        for entry in range(starts[strip], starts[strip + 1]):
            item, turn = members[entry], 1 << SET_BITS * layers[entry]
            for ring in range(part_starts[first_part[item]], part_starts[end_part[item]]):
                bx, by = xy[ring_starts[ring + 1] - 1, 0], xy[ring_starts[ring + 1] - 1, 1]
                for vertex in range(u(ring_starts[ring]), u(ring_starts[ring + 1])):
                    ax, ay, bx, by = bx, by, xy[vertex, 0], xy[vertex, 1]
                    if ((ax <= left) & (bx <= left)) | ((ax >= right) & (bx >= right)):
                        continue
                    down = ay < by
                    x0, y0, x1, y1 = (ax, ay, bx, by) if down else (bx, by, ax, ay)
                    x, to_x = min(max(x0, left), right), min(max(x1, left), right)
                    top, bottom = y0, y1
                    if (x != x0) | (to_x != x1):
                        top = min(y0 + (x - x0) / (x1 - x0) * (y1 - y0), y1)
                        bottom = max(y1 - (x1 - to_x) / (x1 - x0) * (y1 - y0), top)
                    if min(ax, bx) <= left:
                        edges[out, TOP] = edges[out, BOTTOM] = top if x == left else bottom
                        edges[out, WINDING] = turn if ax <= left else -turn
                        out += 1
                    if bottom - top > LEVEL:
                        edges[out, TOP], edges[out, BOTTOM], edges[out, X] = top, bottom, x - left
                        edges[out, SLOPE] = (to_x - x) / (bottom - top)
                        edges[out, WINDING] = -turn if down else turn
                        out += 1
        edge_starts[strip + 1] = out


@helper
def _x_at(edges: Array, edge: int, y: float) -> float:
    at = np.uint64(edge)
    return float(edges[at, X] + (y - edges[at, TOP]) * edges[at, SLOPE])


@helper
def _held_by(windings: int) -> tuple[float, float, float]:
    """Whether a point with these windings counts for the first set, the second, and both."""
    counts = windings + NO_WINDINGS
    shown = (counts >> 2 * SET_BITS) <= HALF
    a = shown & ((counts & 2 * HALF - 1) > HALF)
    b = shown & ((counts >> SET_BITS & 2 * HALF - 1) > HALF)
    return 1.0 * a, 1.0 * b, 1.0 * (a & b)


@helper
def _crossing(slab: Array, position: int) -> float:
    """How far down a slab, as a share, neighbours change places; infinite if they do not."""
    left, right = np.uint64(position - 1), np.uint64(position)
    past = slab[AT_BOTTOM, left] - slab[AT_BOTTOM, right]
    gap = slab[AT_TOP, right] - slab[AT_TOP, left]
    gap = gap if gap > 0 else 0.0
    share = gap / (gap + past)
    return share if past > 0 else np.inf


@helper
def _widths(
    edges: Array,
    active: Array,
    windings: Array,
    slab: Array,
    top: float,
    bottom: float,
    winding: int,
    width: float,
) -> tuple[float, float, float]:
    """The sets' mean widths between two levels, given the winding at the strip's left side. It
    leaves the active edges in their order at the lower level."""
    u = np.uint64
    a = b = both = left = 0.0
    left_end, crossed = -np.inf, False
    for position in range(u(len(active))):
        start, end = _x_at(edges, active[position], top), _x_at(edges, active[position], bottom)
        slab[AT_TOP, position], slab[AT_BOTTOM, position], middle = start, end, (start + end) / 2
        in_a, in_b, in_both = _held_by(winding)
        gap = middle - left
        a, b, both = a + in_a * gap, b + in_b * gap, both + in_both * gap
        windings[position] = winding  # on the edge's left
        winding += int(edges[u(active[position]), WINDING])
        left, left_end, crossed = middle, end, crossed | (end < left_end)
    in_a, in_b, in_both = _held_by(winding)
    gap = width - left
    a, b, both = a + in_a * gap, b + in_b * gap, both + in_both * gap
    if not crossed:
        return a, b, both

    # That took the order as fixed. Each crossing, from the top, corrects the wedge below it.
    for other in range(1, len(active)):
        slab[CROSSING, u(other)] = _crossing(slab, other)
    share = 0.0
    while True:
        found, least = np.int64(0).item(), np.inf
        for other in range(1, len(active)):
            own = slab[CROSSING, u(other)]
            found ^= (found ^ other) & -int(own < least)  # a branch would be mispredicted
            least = own if own < least else least
        if found == 0:
            return a, b, both
        share, first, second = max(share, least), u(found - 1), u(found)
        above = slab[AT_TOP, first] - slab[AT_TOP, second]
        below = slab[AT_BOTTOM, first] - slab[AT_BOTTOM, second]
        wedge = (above + (below - above) * (1 + share) / 2) * (1 - share)
        outside, turn = windings[first], int(edges[u(active[second]), WINDING])
        was, now = _held_by(windings[second]), _held_by(outside + turn)
        before, after = _held_by(outside), _held_by(windings[second] + turn)
        a += wedge * (was[0] + now[0] - before[0] - after[0])
        b += wedge * (was[1] + now[1] - before[1] - after[1])
        both += wedge * (was[2] + now[2] - before[2] - after[2])
        active[first], active[second], windings[second] = (
            active[second],
            active[first],
            outside + turn,
        )
        for row in (AT_TOP, AT_BOTTOM):
            slab[row, first], slab[row, second] = slab[row, second], slab[row, first]
        for other in range(max(found - 1, 1), min(found + 2, len(active))):
            slab[CROSSING, u(other)] = _crossing(slab, other)


@kernel
def _sweep(
    edges: Array,
    order: Array,
    starts: Array,
    widths: Array,
    active: Array,
    windings: Array,
    slab: Array,
    areas: Array,
) -> None:
    for strip in range(len(areas)):
        coming, end = starts[strip], starts[strip + 1]
        count = winding = np.int64(0).item()
        y, first_end = edges[order[coming], TOP] if coming < end else 0.0, np.inf
        while coming < end or count:
            while coming < end and edges[order[coming], TOP] <= y:
                edge, position, coming = order[coming], count, coming + 1
                if edges[edge, BOTTOM] == y:
                    winding += int(edges[edge, WINDING])
                    continue
                while position:
                    left = active[position - 1]
                    gap = edges[edge, X] - _x_at(edges, left, y)
                    if gap > 0 or (gap == 0 and edges[edge, SLOPE] >= edges[left, SLOPE]):
                        break
                    active[position] = left
                    position -= 1
                active[position], first_end = edge, min(first_end, edges[edge, BOTTOM])
                count += 1
            if coming == end and count == 0:
                break

            top, y = y, min(first_end, edges[order[coming], TOP] if coming < end else np.inf)
            found = _widths(edges, active[:count], windings, slab, top, y, winding, widths[strip])
            for column in range(3):
                areas[strip, column] += found[column] * (y - top)

            before, count, first_end = count, 0, np.inf
            for position in range(np.uint64(before)):
                edge = active[np.uint64(count)] = active[position]
                bottom = edges[np.uint64(edge), BOTTOM]
                count += bottom > y
                first_end = bottom if y < bottom < first_end else first_end
