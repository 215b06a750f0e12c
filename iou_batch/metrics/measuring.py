"""All that is asked of the stencils: the areas of objects, of pairs and of each tile's unions."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from iou_batch.geometry.outlines import Outlines
from iou_batch.geometry.stencils import Stencils, cut_stencils
from iou_batch.job.rules import Rules
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import Groups, group, run_starts, starts_of
from iou_batch.kernels.touching import touching
from iou_batch.metrics.records import (
    IGNORE,
    NODATA,
    OBJECT,
    OVERLAP,
    Annotations,
    Cells,
    Objects,
    Pairs,
    Scene,
    join_scenes,
)
from iou_batch.metrics.tally import Tally, distinct, merge, tally

NOISE = 1e-9  # of an exact area, relative to the whole object


class Measurements(NamedTuple):
    scene: Scene
    cells: Cells
    confused_areas: Tally  # by `confusion_key`
    repaired: Array


def confusion_key(truth: Array | int, predicted: Array | int, classes: int) -> Array:
    """A label of `classes` stands for the background."""
    return np.asarray(truth, np.int64) * (classes + 1) + predicted


def reaches_min_score(annotations: Annotations, rules: Rules) -> Array:
    least = -np.inf if rules.min_score is None else rules.min_score
    # A score of 0.7 that was stored in 32 bits lies a little below 0.7.
    return ~(annotations.score < least - abs(least) * 2.0**-24)


def measure(
    annotations: Annotations,
    outlines: Outlines,
    sizes: Array,
    rules: Rules,
    classes: int,
    uncut: bool,
) -> Measurements:
    tile_starts = run_starts(annotations.tile) if len(annotations) else np.zeros(2, np.int64)
    pieces = []
    for some, stencils in cut_stencils(outlines, sizes, tile_starts, rules.stencil, uncut):
        piece = _Tiles(annotations.take(some), stencils, rules, classes).measure()
        pieces.append(piece._replace(repaired=piece.repaired + some.start))
    scenes, cells, confused, repaired = zip(*pieces, strict=True)
    return Measurements(
        join_scenes(scenes), Cells.concatenate(cells), merge(confused), np.concatenate(repaired)
    )


class _Tiles:
    """A few whole tiles and their stencils."""

    def __init__(self, rows: Annotations, stencils: Stencils, rules: Rules, classes: int) -> None:
        self.rows, self.stencils, self.rules, self.classes = rows, stencils, rules, classes
        starts = run_starts(rows.tile)
        self.tiles = rows.tile[starts[:-1]]
        self.tile = np.repeat(np.arange(len(self.tiles)), np.diff(starts))
        self.is_object = rows.role == OBJECT
        self.is_prediction = rows.is_prediction
        self.in_union = self.is_object & reaches_min_score(rows, rules)

    def measure(self) -> Measurements:
        keys, places = distinct((self.tile * self.classes + self.rows.label)[self.is_object])
        cell = np.zeros(len(self.tile), np.int64)
        cell[self.is_object] = places
        tile, label = np.divmod(keys, self.classes)
        areas = boundary_areas = np.zeros((len(keys), 3))
        if self.rules.metrics != ("objects",):
            sides = (self.in_union & ~self.is_prediction, self.in_union & self.is_prediction)
            truths, predictions = (group(cell[s], np.flatnonzero(s), len(keys)) for s in sides)
            unions = truths, predictions, self._regions_of(tile)
            if "pixels" in self.rules.metrics:
                areas = self.stencils.cover(*unions)
            if self.rules.boundary_width:
                boundary_areas = self.stencils.cover(*unions, self.rules.boundary_width)
        cells = Cells(self.tiles[tile], label, areas, boundary_areas)
        objects = self._objects()
        scene = Scene(objects, self._pairs(objects))
        return Measurements(scene, cells, self._confused(cell, cells), self.stencils.repaired)

    def _by_tile(self, chosen: Array) -> Groups:
        members = np.flatnonzero(chosen)
        return Groups(np.searchsorted(self.tile[members], np.arange(len(self.tiles) + 1)), members)

    def _regions_of(self, tiles: Array) -> Groups:
        return group(*self._by_tile(~self.is_object).of(tiles), len(tiles))

    @cached_property
    def _near(self) -> tuple[Array, Array]:
        """The truths and predictions whose boxes overlap."""
        matchable = self.is_object
        if self.rules.protocol == "coco":
            matchable = matchable | (self.rows.role == IGNORE)
        sides = (matchable & ~self.is_prediction, matchable & self.is_prediction)
        return touching(self.stencils.boxes, *map(self._by_tile, sides))

    def _regions_near(self, first_role: int) -> Groups:
        """For each object, the nearby regions of this role and the later ones."""
        regions, objects = self.rows.role >= first_role, self.rows.role < first_role
        found = touching(self.stencils.boxes, self._by_tile(regions), self._by_tile(objects))
        return group(found[1], found[0], len(self.tile))

    def _outside(self, regions: Groups, first: Array, second: Array) -> Array:
        """What each of these pairs shares outside the regions near its first object."""
        each = np.arange(len(first) + 1)
        hidden = group(*regions.of(first), len(first))
        return self.stencils.cover(Groups(each, first), Groups(each, second), hidden)[:, 2]

    def _objects(self) -> Objects:
        stencils = self.stencils
        areas = [stencils.areas]
        for role in (OVERLAP, NODATA, IGNORE):
            areas.append(areas[-1])
            if (self.rows.role == role).any():
                regions = self._regions_near(role)
                near = np.flatnonzero(np.diff(regions.starts))
                lost = np.zeros(len(self.tile))
                lost[near] = stencils.areas_on_tile[near] - self._outside(regions, near, near)
                left = stencils.areas - lost
                areas[-1] = np.where(left > NOISE * stencils.areas, left, 0)
        with np.errstate(invalid="ignore"):
            x, y = ((stencils.boxes[:, axis] + stencils.boxes[:, axis + 2]) / 2 for axis in (0, 1))
        measured = [stencils.areas_on_tile, *areas[1:], x, y]
        return Objects(*vars(self.rows).values(), *measured)

    def _pairs(self, objects: Objects) -> Pairs:
        if "objects" not in self.rules.metrics:
            return Pairs(self.tile[:0], self.tile[:0], objects.area[:0])
        truth, prediction = self._near
        shared = self.stencils.overlap(truth, prediction)
        if objects.area is not self.stencils.areas:
            trimmed = objects.area < self.stencils.areas
            cut = np.flatnonzero(trimmed[truth] & trimmed[prediction] & (shared > 0))
            shared[cut] = self._outside(self._regions_near(NODATA), truth[cut], prediction[cut])
        return Pairs(truth, prediction, shared).take(shared > 0)

    def _confused(self, cell: Array, cells: Cells) -> Tally:
        """The area that each true class shares with each predicted class, or with none."""
        keys = [confusion_key(cells.label, cells.label, self.classes)]
        areas = [cells.areas[:, 2]]
        met = [cells.areas[:, 2].copy(), cells.areas[:, 2].copy()]  # by any class of the other side
        if self.classes > 1 and "pixels" in self.rules.metrics:
            ends = np.stack(self._near)
            ends = ends[:, self.in_union[ends].all(axis=0)]
            labels = self.rows.label[ends]
            crossed = labels[0] != labels[1]
            crossing = cell[ends[0]] * self.classes + labels[1]
            found, shared = self._shared_by(crossing[crossed], ends[:, crossed])
            truth_cell, predicted = np.divmod(found, self.classes)
            keys.append(confusion_key(cells.label[truth_cell], predicted, self.classes))
            areas.append(shared)
            for side, own_cells in enumerate(cell[ends]):
                mixed = np.isin(own_cells, own_cells[crossed])
                found, shared = self._shared_by(own_cells[mixed], ends[:, mixed])
                met[side][found] = shared
        keys.append(confusion_key(cells.label, self.classes, self.classes))
        keys.append(confusion_key(self.classes, cells.label, self.classes))
        areas += [cells.areas[:, side] - met[side] for side in (0, 1)]
        return tally(np.concatenate(keys), [np.concatenate(areas)])

    def _shared_by(self, keys: Array, ends: Array) -> tuple[Array, Array]:
        """For each key, the area that its pairs' truths, united, share with their predictions."""
        found, places = distinct(keys)
        unions = []
        for members in ends:
            owner, member = np.divmod(
                distinct(places * len(self.tile) + members)[0], len(self.tile)
            )
            unions.append(Groups(starts_of(np.bincount(owner, minlength=len(found))), member))
        hidden = self._regions_of(self.tile[unions[0].members[unions[0].starts[:-1]]])
        return found, self.stencils.cover(unions[0], unions[1], hidden)[:, 2]
