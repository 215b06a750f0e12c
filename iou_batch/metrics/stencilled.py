"""A few whole tiles and their stencils: all that a metric may ask about areas."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from iou_batch.geometry.stencils import Stencils
from iou_batch.job.rules import Rules
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import Groups, group, run_starts, starts_of
from iou_batch.kernels.touching import touching
from iou_batch.metrics.records import (
    EVERY_CLASS,
    IGNORE,
    NODATA,
    OBJECT,
    OVERLAP,
    Annotations,
    Objects,
    Pairs,
    reaches_min_score,
)
from iou_batch.metrics.referees import referee_of
from iou_batch.metrics.tally import distinct

NOISE = 1e-9  # of an exact area, relative to the whole object


class StencilledTiles:
    """A cell is a tile and a class that has an object on it. Its key is tile x classes + label.
    Within zones, each sector is given as a tile of its own."""

    def __init__(self, rows: Annotations, stencils: Stencils, rules: Rules, classes: int) -> None:
        self.rows, self.stencils, self.rules, self.classes = rows, stencils, rules, classes
        starts = run_starts(rows.tile)
        self.indices = rows.tile[starts[:-1]]  # in the tile list
        self._tile = np.repeat(np.arange(len(self.indices)), np.diff(starts))  # among these few
        self._is_object, self._is_prediction = rows.role == OBJECT, rows.is_prediction
        is_only_class = (rows.hides >= 0) & (classes == 1)
        self._hides_all = ~self._is_object & ((rows.hides == EVERY_CLASS) | is_only_class)
        self.in_union = self._is_object & reaches_min_score(rows, rules)
        keys, cells = distinct((self._tile * classes + rows.label)[self._is_object])
        self.cell = np.zeros(len(rows), np.int64)  # of each object
        self.cell[self._is_object] = cells
        self._cell_tile, self.cell_label = np.divmod(keys, classes)
        self.cell_keys = self.indices[self._cell_tile] * classes + self.cell_label

    def cover(self, band: int = 0) -> tuple[Array, Array, Array]:
        """Each cell's true, predicted and shared area; with `band`, of the outlines so wide."""
        truth, predicted, shared = self.stencils.cover(*self._unions, band).T
        return truth, predicted, shared

    def cover_with_classes_pooled(self, truth: Array, predicted: Array, shared: Array) -> Array:
        """(3, tiles): as `cover`, from its sums by tile. With one class on a tile, those are it."""
        areas = np.stack([truth, predicted, shared])
        mixed = np.flatnonzero(np.bincount(self._cell_tile, minlength=len(self.indices)) > 1)
        if len(mixed):
            sides = (self.in_union & ~self._is_prediction, self.in_union & self._is_prediction)
            truths, predictions = (group(*self._by_tile(s).of(mixed), len(mixed)) for s in sides)
            areas[:, mixed] = self.stencils.cover(truths, predictions, self._regions_of(mixed)).T
        return areas

    def hidden_areas(self) -> Array:
        """What each tile's regions cover together."""
        return self._areas_of(self._hides_all)

    def crowded_areas(self) -> Array:
        """The same of those that hide only one class of several."""
        return self._areas_of((self.rows.hides >= 0) & ~self._hides_all)

    def _areas_of(self, chosen: Array) -> Array:
        regions = self._by_tile(chosen)
        if not len(regions.members):
            return np.zeros(len(self.indices))
        nothing = Groups(np.zeros_like(regions.starts), regions.members[:0])
        return self.stencils.cover(regions, nothing, nothing)[:, 0]

    @cached_property
    def near(self) -> tuple[Array, Array]:
        """The truths and predictions whose boxes overlap."""
        matchable = self.rows.role <= referee_of(self.rules.terms).last_matched_role
        sides = (matchable & ~self._is_prediction, matchable & self._is_prediction)
        return touching(self.stencils.boxes, *map(self._by_tile, sides))

    def objects(self) -> Objects:
        stencils = self.stencils
        areas = [stencils.areas]
        for role in (OVERLAP, NODATA, IGNORE):  # each hides what the ones before it do
            areas.append(areas[-1])
            if (self.rows.role == role).any():
                regions = self._regions_near(role)
                near = np.flatnonzero(np.diff(regions.starts))
                lost = np.zeros(len(self.rows))
                lost[near] = stencils.areas_on_tile[near] - self._outside(regions, near, near)
                rest = stencils.areas - lost
                areas[-1] = np.where(rest > NOISE * stencils.areas, rest, 0)
        with np.errstate(invalid="ignore"):
            left, top, right, bottom = stencils.boxes.T
            box = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
        measured = [stencils.areas_on_tile, *areas[1:], *box, np.zeros(len(self.rows), np.int64)]
        return Objects(*vars(self.rows).values(), *measured)

    def pairs(self, objects: Objects) -> Pairs:
        truth, prediction = self.near
        shared = self.stencils.overlap(truth, prediction)
        if objects.area is not self.stencils.areas:
            trimmed = objects.area < self.stencils.areas
            cut = np.flatnonzero(trimmed[truth] & trimmed[prediction] & (shared > 0))
            shared[cut] = self._outside(self._regions_near(NODATA), truth[cut], prediction[cut])
        return Pairs(truth, prediction, shared).take(shared > 0)

    def shared_by(self, keys: Array, ends: Array, sides: Sequence[int]) -> tuple[Array, Array]:
        """The distinct keys of some (2, pairs), and for each the area that its truths, united,
        share with its predictions. It lies outside the crowds of these `sides'` classes."""
        found, indices = distinct(keys)
        unions = [self._united(indices, members, len(found)) for members in ends]
        firsts = [each.members[each.starts[:-1]] for each in unions]
        hidden = self._regions_of(
            self._tile[firsts[0]], *(self.rows.label[firsts[n]] for n in sides)
        )
        return found, self.stencils.cover(unions[0], unions[1], hidden)[:, 2]

    def met_only_under_crowds(self, ends: Array, side: int) -> tuple[Array, Array]:
        """Cells, and areas of this side's objects there that meet just one class of the other
        side, under a crowd that hides that class. `ends` has all the (2, pairs) of its cells."""
        own, other, label = ends[side], ends[1 - side], self.rows.label
        crowds = np.flatnonzero((self.rows.hides >= 0) & ~self._hides_all)
        crowded = self._tile[crowds] * self.classes + self.rows.hides[crowds]
        chosen = np.isin(self._tile[other] * self.classes + label[other], crowded)
        chosen &= label[own] != label[other]
        if not chosen.any():
            return own[:0], np.zeros(0)
        keys, indices = distinct((self.cell[own] * self.classes + label[other])[chosen])
        cells, labels = np.divmod(keys, self.classes)
        first, second = (self._united(indices, each[chosen], len(keys)) for each in (own, other))
        owner, rival = self._united(self.cell[own], other, len(self.cell_keys)).of(cells)
        rivals = np.stack([owner, rival])[:, label[rival] != labels[owner]]

        def shared_outside(*hidden_labels: Array) -> Array:
            regions = self._regions_of(self._cell_tile[cells], *hidden_labels)
            owners, hiding = np.hstack([regions.of(np.arange(len(keys))), rivals])
            return self.stencils.cover(first, second, group(owners, hiding, len(keys)))[:, 2]

        own_labels = self.cell_label[cells]
        return cells, shared_outside(own_labels) - shared_outside(own_labels, labels)

    def _united(self, owners: Array, members: Array, count: int) -> Groups:
        """Each owner's distinct members."""
        owner, member = np.divmod(distinct(owners * len(self.rows) + members)[0], len(self.rows))
        return Groups(starts_of(np.bincount(owner, minlength=count)), member)

    @cached_property
    def _unions(self) -> tuple[Groups, Groups, Groups]:
        """Each cell's truths, predictions and regions."""
        sides = (self.in_union & ~self._is_prediction, self.in_union & self._is_prediction)
        cells = len(self.cell_keys)
        truths, predictions = (group(self.cell[s], np.flatnonzero(s), cells) for s in sides)
        return truths, predictions, self._regions_of(self._cell_tile, self.cell_label)

    def _by_tile(self, chosen: Array) -> Groups:
        members = np.flatnonzero(chosen)
        starts = np.searchsorted(self._tile[members], np.arange(len(self.indices) + 1))
        return Groups(starts, members)

    def _regions_of(self, tiles: Array, *labels: Array) -> Groups:
        """Those that hide every class, or one of the labels that are given for each tile."""
        owner, region = self._by_tile(~self._is_object).of(tiles)
        hiding = self._hides(region, *(each[owner] for each in labels))
        return group(owner[hiding], region[hiding], len(tiles))

    def _hides(self, regions: Array, *labels: Array) -> Array:
        of_labels = (self.rows.hides[regions] == each for each in labels)
        hiding: Array = np.any([self._hides_all[regions], *of_labels], axis=0)
        return hiding

    def _regions_near(self, first_role: int) -> Groups:
        """For each object, the nearby regions of this role and the later ones."""
        regions, objects = self.rows.role >= first_role, self.rows.role < first_role
        region, near = touching(self.stencils.boxes, self._by_tile(regions), self._by_tile(objects))
        hiding = self._hides(region, self.rows.label[near])
        return group(near[hiding], region[hiding], len(self.rows))

    def _outside(self, regions: Groups, first: Array, second: Array) -> Array:
        """What each of these pairs shares outside the regions near its first object."""
        each = np.arange(len(first) + 1)
        hidden = group(*regions.of(first), len(first))
        return self.stencils.cover(Groups(each, first), Groups(each, second), hidden)[:, 2]
