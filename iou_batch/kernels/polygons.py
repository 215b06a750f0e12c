"""Ragged polygons: objects hold parts, parts hold rings, rings hold vertices.

A part's first ring is its shell. Rings are stored open: the last vertex joins the first.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from iou_batch.kernels.compiler import Array, helper, kernel
from iou_batch.kernels.ragged import expand, starts_of

OUTWARD = np.array([-1.0, -1, 1, 1])  # added to a box, it grows by one all round


class Polygons(NamedTuple):
    xy: Array  # (vertices, 2)
    ring_starts: Array  # into xy
    part_starts: Array  # into the rings
    # Objects point at their parts, so that choosing objects moves no vertex.
    first_part: Array
    end_part: Array

    def take(self, objects: Array | slice) -> Self:
        return self._replace(first_part=self.first_part[objects], end_part=self.end_part[objects])

    def parts(self) -> tuple[Array, Array]:
        """Every part in object order: its object, and its index."""
        return expand(self.first_part, self.end_part)

    def vertex_ranges(self) -> tuple[Array, Array]:
        first, end = self.part_starts[self.first_part], self.part_starts[self.end_part]
        return self.ring_starts[first], self.ring_starts[end]

    def following(self) -> Array:
        """For each vertex, the one that its edge leads to."""
        following = np.arange(1, len(self.xy) + 1)
        following[self.ring_starts[1:] - 1] = self.ring_starts[:-1]
        return following

    def boxes(self) -> Array:
        """(xmin, ymin, xmax, ymax) of each object; inside out where it has no vertex."""
        boxes = np.empty((len(self.first_part), 4))
        _bound(self.xy, *self.vertex_ranges(), boxes)
        return boxes

    def compact(self) -> "Polygons":
        """A copy that holds these objects' vertices alone, in order."""
        _, parts = self.parts()
        first_ring, end_ring = self.part_starts[parts], self.part_starts[parts + 1]
        _, rings = expand(first_ring, end_ring)
        first, end = self.ring_starts[rings], self.ring_starts[rings + 1]
        ring_starts = starts_of(end - first)
        xy = np.empty((ring_starts[-1], 2))
        _copy_rings(self.xy.ravel(), first, ring_starts, xy.ravel())
        return from_starts(
            xy,
            ring_starts,
            starts_of(end_ring - first_ring),
            starts_of(self.end_part - self.first_part),
        )

    def replace(self, objects: Array, new: "Polygons") -> "Polygons":
        """These polygons with the given objects exchanged for new ones."""
        count = len(self.first_part)
        chosen = np.arange(count)
        chosen[objects] = count + np.arange(len(objects))
        return join_polygons([self, new]).take(chosen)


def join_polygons(pieces: Sequence[Polygons]) -> Polygons:
    """The objects of each, one after the other."""
    vertices = starts_of(np.array([len(each.xy) for each in pieces]))
    rings = starts_of(np.array([len(each.ring_starts) - 1 for each in pieces]))
    parts = starts_of(np.array([len(each.part_starts) - 1 for each in pieces]))
    numbered = list(enumerate(pieces))
    return Polygons(
        np.concatenate([each.xy for each in pieces]),
        np.concatenate([*(p.ring_starts[:-1] + vertices[n] for n, p in numbered), vertices[-1:]]),
        np.concatenate([*(p.part_starts[:-1] + rings[n] for n, p in numbered), rings[-1:]]),
        np.concatenate([p.first_part + parts[n] for n, p in numbered]),
        np.concatenate([p.end_part + parts[n] for n, p in numbered]),
    )


def from_starts(xy: Array, ring_starts: Array, part_starts: Array, starts: Array) -> Polygons:
    return Polygons(xy, ring_starts, part_starts, starts[:-1], starts[1:])


def from_rings(rings: Array) -> Polygons:
    """One object for each row of an (objects, vertices, 2) array."""
    each = np.arange(len(rings) + 1)
    xy = np.ascontiguousarray(rings, dtype=np.float64).reshape(-1, 2)
    return from_starts(xy, each * rings.shape[1], each, each)


def corners_of(boxes: Array) -> Array:
    """(boxes, 4, 2), in order around each box."""
    return boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]


def from_boxes(boxes: Array) -> Polygons:
    """Rectangles. A box that is inside out gives an object with no part."""
    polygons = from_rings(corners_of(boxes))
    return polygons._replace(end_part=polygons.end_part - (boxes[:, 0] > boxes[:, 2]))


@kernel
def _copy_rings(numbers: Array, first: Array, starts: Array, out: Array) -> None:
    for ring in range(len(first)):
        source, target = numbers[2 * first[ring] :], out[2 * starts[ring] : 2 * starts[ring + 1]]
        for number in range(len(target)):
            target[number] = source[number]


@helper
def box_of(xy: Array, first: int, end: int) -> tuple[float, float, float, float]:
    """Around some vertices; inside out if there are none."""
    left = top = np.inf
    right = bottom = -np.inf
    for vertex in range(np.uint64(first), np.uint64(end)):
        x, y = xy[vertex, 0], xy[vertex, 1]
        left, right = (x if x < left else left), (x if x > right else right)
        top, bottom = (y if y < top else top), (y if y > bottom else bottom)
    return left, top, right, bottom


@kernel
def _bound(xy: Array, first: Array, end: Array, boxes: Array) -> None:
    for item in range(len(first)):
        box = box_of(xy, first[item], end[item])
        boxes[item, 0], boxes[item, 1], boxes[item, 2], boxes[item, 3] = box
