"""A batch's key: a hash of its rules, its tiles and the versions of the files that it reads.

It has no index of a tile, a file or a batch, since those shift when others are added. So an equal
key in an earlier run marks the same work, whose few indices `engine/score/reuse.py` brings up to
date.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from iou_batch.inputs.extents import ANY_TILE, Extents
from iou_batch.inputs.finding import Inputs
from iou_batch.inputs.sides.loader import Description
from iou_batch.inputs.tiles.tile_list import TileList
from iou_batch.job.rules import Rules
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import group
from iou_batch.metrics.records import ROW_BITS, split_row_id
from iou_batch.outputs.memo import key_of

# These change with any one file, and no task's result depends on them.
OF_ALL_FILES = ("rows", "scenes", "space_of_file", "reading")


def rules_key(inputs: Inputs, rules: Rules, sides: Sequence[Description]) -> str:
    """Of all that decides what becomes of a row."""
    described = [
        {name: each for name, each in msgspec.structs.asdict(s).items() if name not in OF_ALL_FILES}
        for s in sides
    ]
    return key_of([inputs.reading_key, rules, described])


def tiles_content(tiles: TileList) -> Any:
    transforms, crs, names = tiles.frames
    return tiles.ids, tiles.sizes, transforms, crs, names[: crs.max(initial=-1) + 1]


def files_of_batches(extents: Extents, members: Sequence[Array], tiles: int) -> list[Array]:
    """As `Extents.files` gives them, less any files whose tiles are all mixed up."""
    own = np.flatnonzero(extents.tile != ANY_TILE)
    of_tile = group(extents.tile[own], own, tiles)
    return [extents.take(of_tile.of(each)[1]).files() for each in members]


def fingerprints(inputs: Inputs, files: Array) -> list[tuple[int, str]]:
    sides, indices, _ = split_row_id(files << ROW_BITS)
    both = zip(sides.tolist(), indices.tolist(), strict=True)
    return [(side, inputs.sides[side].files[index].fingerprint) for side, index in both]


def mixed_files_key(inputs: Inputs, extents: Extents) -> str:
    """Any batch may read these. Their indices are in its key, so they need no bringing up to
    date."""
    files = extents.take(extents.tile == ANY_TILE).files()
    return key_of([files, fingerprints(inputs, files)])
