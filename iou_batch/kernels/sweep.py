"""True areas of unions of oriented polygons, by a sweep from top to bottom.

Between two vertices or crossings, the edges keep their order from left to right, and what lies
between neighbours is a trapezoid. Counting windings along them tells which sets hold it. A crossing
that rounding hides moves the sum only by a sliver, so nothing here is degenerate.

Wide groups are swept in upright strips, which keeps the edges in play few.
"""

import numpy as np

from iou_batch.kernels.areas import LEVEL
from iou_batch.kernels.compiler import Array, helper, kernel
from iou_batch.kernels.polygons import Polygons
from iou_batch.kernels.ragged import Groups, expand, group, slices_within, starts_of

# An edge's fields. Its winding is 1, 2 or 3 for its set: positive going in, negative coming out.
TOP, BOTTOM, X, SLOPE, WINDING = range(5)
EDGES_AT_ONCE = 1 << 16
OBJECTS_ACROSS_A_STRIP = 4


def cover(polygons: Polygons, boxes: Array, first: Groups, second: Groups, hidden: Groups) -> Array:
    """For each group: the area of its first set, of its second, and of their intersection."""
    count = len(first.starts) - 1
    sets = (first, second, hidden)
    owner = np.concatenate([np.repeat(np.arange(count), np.diff(s.starts)) for s in sets])
    member = np.concatenate([s.members for s in sets])
    layer = np.repeat(np.arange(3), [len(s.members) for s in sets])
    present = boxes[member, 0] < boxes[member, 2]
    owner, member, layer = owner[present], member[present], layer[present]

    left, width, strips = _lay_strips(boxes[member[layer < 2]], owner[layer < 2], count)
    ends = (boxes[member][:, ::2] - left[owner, None]) / width[owner, None]
    low = np.clip(np.floor(ends[:, 0]), 0, strips[owner]).astype(np.int64)
    entry, strip = expand(low, np.clip(np.ceil(ends[:, 1]), low, strips[owner]).astype(np.int64))
    strip_owner, place = expand(np.zeros(count, np.int64), strips)
    sides = left[strip_owner, None] + (place[:, None] + [0, 1]) * width[strip_owner, None]
    inside = group(starts_of(strips)[owner[entry]] + strip, entry, len(sides))
    members, layers = member[inside.members], layer[inside.members]

    begin, end = polygons.vertex_ranges()
    vertices = np.diff(starts_of((end - begin)[members])[inside.starts])
    areas = np.zeros((len(sides), 3))
    for some in slices_within(vertices + 1, EDGES_AT_ONCE):
        starts = inside.starts[some.start : some.stop + 1]
        edges = np.empty((3 * vertices[some].sum(), 5))
        edge_starts = np.zeros(len(starts), np.int64)
        _list_edges(*polygons, starts, members, layers, sides[some], edges, edge_starts)
        lengths = np.diff(edge_starts)
        order = np.argsort(edges[: edge_starts[-1], TOP].copy())
        by_strip = np.repeat(np.arange(len(lengths), dtype=np.uint16), lengths)[order]
        order = order[np.argsort(by_strip, kind="stable")]
        _sweep(edges, order, edge_starts, np.empty(lengths.max(), np.int64), areas[some])
    return np.stack([np.bincount(strip_owner, area, count) for area in areas.T], axis=1)


def _lay_strips(boxes: Array, owner: Array, count: int) -> tuple[Array, Array, Array]:
    """Each group's left side, and the width and number of its strips."""
    left, right = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(left, owner, boxes[:, 0])
    np.maximum.at(right, owner, boxes[:, 2])
    objects = np.bincount(owner, minlength=count)
    left[objects == 0], right[objects == 0] = 0, 1
    widths = np.bincount(owner, boxes[:, 2] - boxes[:, 0], count)
    fitting = (right - left) * objects / np.maximum(OBJECTS_ACROSS_A_STRIP * widths, 1e-300)
    strips = np.ceil(np.minimum(fitting, np.sqrt(objects) / 4)).astype(np.int64)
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
    """Each strip's edges. What lies outside the strip is pressed flat against its side."""
    out = 0
    for strip in range(len(sides)):
        left, width = sides[strip, 0], sides[strip, 1] - sides[strip, 0]
        for entry in range(starts[strip], starts[strip + 1]):
            item = members[entry]
            for ring in range(part_starts[first_part[item]], part_starts[end_part[item]]):
                previous = ring_starts[ring + 1] - 1
                for vertex in range(ring_starts[ring], ring_starts[ring + 1]):
                    down = xy[previous, 1] < xy[vertex, 1]
                    upper, lower = (previous, vertex) if down else (vertex, previous)
                    previous = vertex
                    x0, y0 = xy[upper, 0] - left, xy[upper, 1]
                    x1, y1 = xy[lower, 0] - left, xy[lower, 1]
                    start_x, end_x = min(max(x0, 0.0), width), min(max(x1, 0.0), width)
                    enters, leaves = y0, y1
                    if start_x != end_x:
                        enters = min(y0 + (start_x - x0) / (x1 - x0) * (y1 - y0), y1)
                        leaves = max(y1 - (x1 - end_x) / (x1 - x0) * (y1 - y0), enters)
                    for top, bottom, x, to_x in (
                        (y0, enters, start_x, start_x),
                        (enters, leaves, start_x, end_x),
                        (leaves, y1, end_x, end_x),
                    ):
                        if bottom - top > LEVEL:
                            edges[out, TOP], edges[out, BOTTOM], edges[out, X] = top, bottom, x
                            edges[out, SLOPE] = (to_x - x) / (bottom - top)
                            edges[out, WINDING] = (layers[entry] + 1) * (-1 if down else 1)
                            out += 1
        edge_starts[strip + 1] = out


@helper
def _x_at(edges: Array, edge: int, y: float) -> float:
    at = np.uint64(edge)
    return float(edges[at, X] + (y - edges[at, TOP]) * edges[at, SLOPE])


@helper
def _first_crossing(
    edges: Array, active: Array, count: int, top: float, bottom: float
) -> tuple[float, int]:
    """Where neighbours first change places in a slab, and the right one's place; 0 if none do."""
    level, place = bottom, 0
    left_end = _x_at(edges, active[0], bottom)
    for right in range(1, count):
        right_end = _x_at(edges, active[right], bottom)
        if right_end < left_end:
            gap = max(_x_at(edges, active[right], top) - _x_at(edges, active[right - 1], top), 0.0)
            y = min(top + (bottom - top) * gap / (gap + (left_end - right_end)), bottom)
            if place == 0 or y < level:
                level, place = y, right
        left_end = right_end
    return level, place


@helper
def _covered_widths(
    edges: Array, active: Array, count: int, y: float
) -> tuple[float, float, float]:
    in_a = in_b = in_hidden = 0
    a = b = both = left = 0.0
    for place in range(count):
        x = _x_at(edges, active[place], y)
        width = x - left if in_hidden <= 0 else 0.0
        a, b = a + (width if in_a > 0 else 0.0), b + (width if in_b > 0 else 0.0)
        both += width if (in_a > 0) & (in_b > 0) else 0.0
        winding = edges[np.uint64(active[place]), WINDING]
        in_a += int(winding == 1) - int(winding == -1)
        in_b += int(winding == 2) - int(winding == -2)
        in_hidden += int(winding == 3) - int(winding == -3)
        left = x
    return a, b, both


@kernel
def _sweep(edges: Array, order: Array, starts: Array, active: Array, areas: Array) -> None:
    for strip in range(len(areas)):
        coming, end = starts[strip], starts[strip + 1]
        count, y = np.int64(0).item(), 0.0
        while coming < end or count:
            if count == 0:
                y = edges[order[coming], TOP]
            while coming < end and edges[order[coming], TOP] <= y:
                edge, place = order[coming], count
                while place:
                    gap = edges[edge, X] - _x_at(edges, active[place - 1], y)
                    if gap > 0 or (
                        gap == 0 and edges[edge, SLOPE] >= edges[active[place - 1], SLOPE]
                    ):
                        break
                    active[place] = active[place - 1]
                    place -= 1
                active[place] = edge
                coming, count = coming + 1, count + 1

            top, bottom = y, edges[order[coming], TOP] if coming < end else np.inf
            for place in range(count):
                bottom = min(bottom, edges[np.uint64(active[place]), BOTTOM])
            while True:
                level, place = _first_crossing(edges, active, count, top, bottom)
                if level > y:
                    a, b, both = _covered_widths(edges, active, count, (y + level) / 2)
                    areas[strip, 0] += a * (level - y)
                    areas[strip, 1] += b * (level - y)
                    areas[strip, 2] += both * (level - y)
                    y = level
                if place == 0:
                    break
                active[place - 1], active[place] = active[place], active[place - 1]

            before, count = count, 0
            for place in range(before):
                edge = active[np.uint64(count)] = active[place]
                count += edges[np.uint64(edge), BOTTOM] > y
