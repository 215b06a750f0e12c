"""The small tables of numpy columns that the metrics pass to each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np

from iou_batch.job.rules import Rules
from iou_batch.kernels.compiler import Array

TRUTH, PREDICTION = 0, 1
NO_CLASS = -1
EVERY_CLASS, NOTHING = -1, -2  # what a region hides, if not one class
# What an outline is for. Besides objects there are regions: the truth's ignore regions, the
# pixels with no data, and the part of a tile that an earlier tile already covers.
OBJECT, IGNORE, NODATA, OVERLAP = range(4)
# A large object's outline is cut to its tiles. Its main fragment is the one that stands for it.
UNCUT, FRAGMENT, MAIN_FRAGMENT = range(3)
ON_A_SAMPLE = -1  # the `copies` of a layer's object whose part on each tile is an object there
OUTSIDE = -1  # the zone of an object that lies mostly outside the area
ROW_BITS, SIDE_BIT = 38, 62


def row_id_of(side: Any, file: Any, row: Any) -> Array:
    """One integer that names an input row, and sorts rows in input order."""
    row_id: Array = (np.int64(side) << SIDE_BIT) | (np.int64(file) << ROW_BITS) | row
    return row_id


def split_row_id(row_id: Any) -> tuple[Any, Any, Any]:
    """The side, the file and the row, of one id or of an array of them."""
    within_side = row_id & ((1 << SIDE_BIT) - 1)
    return row_id >> SIDE_BIT, within_side >> ROW_BITS, row_id & ((1 << ROW_BITS) - 1)


def with_new_numbers(values: Array, old: Array, new: Array) -> Array:
    """Each value that is among the `old` ones, which rise, as its `new` one. The others stay."""
    if not len(old):
        return values
    at = np.minimum(np.searchsorted(old, values), len(old) - 1)
    return np.where(old[at] == values, new[at], values)


@dataclass
class Records:
    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def take(self, chosen: Array | slice) -> Self:
        return type(self)(**{name: column[chosen] for name, column in vars(self).items()})

    @classmethod
    def concatenate(cls, pieces: Sequence[Self]) -> Self:
        if len(pieces) == 1:
            return pieces[0]
        return cls(*(np.concatenate([vars(p)[f.name] for p in pieces]) for f in fields(cls)))

    def named(self, prefix: str) -> dict[str, Array]:
        return {f"{prefix}.{name}": column for name, column in vars(self).items()}

    @classmethod
    def from_named(cls, arrays: Mapping[str, Array], prefix: str) -> Self:
        return cls(*(arrays[f"{prefix}.{field.name}"] for field in fields(cls)))


@dataclass
class Annotations(Records):
    """Truths, predictions and regions, in order of tile and then row id."""

    tile: Array  # its index in the tile list
    row_id: Array
    label: Array  # its class's index in the list of classes
    score: Array  # NaN where there is none
    role: Array
    stated_area: Array  # COCO's `area`, or NaN
    copies: Array  # how many tiles a layer's object was sent to, or ON_A_SAMPLE; 0 for any other
    cut: Array  # UNCUT, or which kind of fragment its outline is
    hides: Array  # for a region: a label, EVERY_CLASS or NOTHING

    @property
    def is_prediction(self) -> Array:
        return self.row_id >= 1 << SIDE_BIT


def regions(tiles: Array, role: int | Array) -> Annotations:
    """A region on each of these tiles. It comes from no row, so its id is negative."""
    count = len(tiles)
    return Annotations(
        tile=tiles,
        row_id=np.full(count, -role, np.int64),
        label=np.full(count, NO_CLASS),
        score=np.full(count, np.nan),
        role=np.full(count, role, np.int8),
        stated_area=np.full(count, np.nan),
        copies=np.zeros(count, np.int64),
        cut=np.full(count, UNCUT, np.int8),
        hides=np.full(count, EVERY_CLASS, np.int16),
    )


def reaches_min_score(annotations: Annotations, rules: Rules) -> Array:
    least = -np.inf if rules.min_score is None else rules.min_score
    # A score of 0.7 that was stored in 32 bits lies a little below 0.7.
    return ~(annotations.score < least - abs(least) * 2.0**-24)


# The `copies` of a raster's object that may go on in other windows, however many.
OPEN_ENDED = 1 << 30
SCORE_DECIMALS = 9  # of such an object's mean probability, whose last digits depend on the cut


@dataclass
class Objects(Annotations):
    """Annotations with their areas, each less than the one before or equal to it."""

    drawn: Array  # on the tile
    whole: Array  # and not on an earlier tile
    area: Array  # and where the image has data: the area that is matched
    visible: Array  # and outside the ignore regions
    x: Array  # the middle of its box
    y: Array
    width: Array  # of its box
    height: Array
    zone: Array  # that holds most of it, or OUTSIDE; 0 if the job has no zones


def no_objects() -> Objects:
    none, measured = np.empty(0, np.int64), len(fields(Objects)) - len(fields(Annotations)) - 1
    return Objects(*vars(regions(none, OBJECT)).values(), *np.empty((measured, 0)), none)  # type: ignore[call-arg]


@dataclass
class Pairs(Records):
    """Truths and predictions that overlap, whatever their classes."""

    truth: Array
    prediction: Array
    shared: Array


def no_pairs() -> Pairs:
    return Pairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


class Candidates(NamedTuple):
    """Objects, and the pairs of them that might match."""

    objects: Objects
    pairs: Pairs

    def among(self, chosen: Array, pairs: Array) -> "Candidates":
        """The chosen objects and pairs (two masks). Each pair's objects must be among them."""
        index, kept = np.cumsum(chosen) - 1, self.pairs.take(pairs)
        renumbered = Pairs(index[kept.truth], index[kept.prediction], kept.shared)
        return Candidates(self.objects.take(chosen), renumbered)

    def only(self, chosen: Array) -> "Candidates":
        """The chosen objects (a mask), and the pairs between them."""
        if chosen.all():
            return self
        return self.among(chosen, chosen[self.pairs.truth] & chosen[self.pairs.prediction])

    def in_order(self, order: Array) -> "Candidates":
        index, pairs = np.argsort(order), self.pairs
        renumbered = Pairs(index[pairs.truth], index[pairs.prediction], pairs.shared)
        return Candidates(self.objects.take(order), renumbered)

    def named(self) -> dict[str, Array]:
        return self.objects.named("objects") | self.pairs.named("pairs")


def candidates_from_named(arrays: Mapping[str, Array]) -> Candidates:
    return Candidates(Objects.from_named(arrays, "objects"), Pairs.from_named(arrays, "pairs"))


def join_candidates(pieces: Sequence[Candidates]) -> Candidates:
    if len(pieces) == 1:
        return pieces[0]
    before = np.cumsum([0, *(len(each.objects) for each in pieces)])
    pairs = [
        Pairs(each.pairs.truth + offset, each.pairs.prediction + offset, each.pairs.shared)
        for each, offset in zip(pieces, before, strict=False)
    ]
    objects = Objects.concatenate([each.objects for each in pieces])
    return Candidates(objects, Pairs.concatenate(pairs))
