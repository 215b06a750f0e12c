"""The small tables of numpy columns that the metrics pass to each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np

from iou_batch.kernels.compiler import Array

TRUTH, PREDICTION = 0, 1
NO_CLASS = -1
# What an outline is for. Besides objects there are regions: the truth's ignore regions, the
# pixels with no data, and the part of a tile that an earlier tile already covers.
OBJECT, IGNORE, NODATA, OVERLAP = range(4)
ROW_BITS, SIDE_BIT = 38, 62


def source_of(side: Any, file: Any, row: Any) -> Array:
    """One integer that names an input row, and sorts rows in input order."""
    source: Array = np.int64(side) << SIDE_BIT | np.int64(file) << ROW_BITS | row
    return source


def split_source(source: Any) -> tuple[Any, Any, Any]:
    """The side, the file and the row, of one source or of an array of them."""
    within_side = source & (1 << SIDE_BIT) - 1
    return source >> SIDE_BIT, within_side >> ROW_BITS, source & (1 << ROW_BITS) - 1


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
    """Truths, predictions and regions, in order of tile and then source."""

    tile: Array  # its place in the tile list
    source: Array
    label: Array  # its class's place in the list of classes
    score: Array  # NaN where there is none
    role: Array
    stated_area: Array  # COCO's `area`, or NaN
    copies: Array  # how many tiles an untiled object was sent to; 0 for a tiled one

    @property
    def is_prediction(self) -> Array:
        return self.source >= 1 << SIDE_BIT


@dataclass
class Objects(Annotations):
    """Annotations with their areas, each less than the one before or equal to it."""

    drawn: Array  # on the tile
    whole: Array  # and not on an earlier tile
    area: Array  # and where the image has data: the area that is matched
    visible: Array  # and outside the ignore regions
    x: Array  # the middle of its box
    y: Array


@dataclass
class Pairs(Records):
    """Truths and predictions that overlap, whatever their classes."""

    truth: Array
    prediction: Array
    shared: Array


@dataclass
class Cells(Records):
    """The areas of each tile and class: truth, prediction and intersection."""

    tile: Array
    label: Array
    areas: Array
    boundary_areas: Array


class Scene(NamedTuple):
    objects: Objects
    pairs: Pairs

    def among(self, chosen: Array, pairs: Array) -> "Scene":
        """The chosen objects and pairs (two masks). Each pair's objects must be among them."""
        place, kept = np.cumsum(chosen) - 1, self.pairs.take(pairs)
        renumbered = Pairs(place[kept.truth], place[kept.prediction], kept.shared)
        return Scene(self.objects.take(chosen), renumbered)

    def named(self) -> dict[str, Array]:
        return self.objects.named("objects") | self.pairs.named("pairs")


def scene_from_named(arrays: Mapping[str, Array]) -> Scene:
    return Scene(Objects.from_named(arrays, "objects"), Pairs.from_named(arrays, "pairs"))


def join_scenes(scenes: Sequence[Scene]) -> Scene:
    before = np.cumsum([0, *(len(scene.objects) for scene in scenes)])
    pairs = [
        Pairs(scene.pairs.truth + offset, scene.pairs.prediction + offset, scene.pairs.shared)
        for scene, offset in zip(scenes, before, strict=False)
    ]
    return Scene(Objects.concatenate([scene.objects for scene in scenes]), Pairs.concatenate(pairs))
