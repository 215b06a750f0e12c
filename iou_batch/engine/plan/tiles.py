"""The tiles that the job or its annotations give, each with its size and where it lies."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.engine.execution.tasks import gather
from iou_batch.engine.plan.recalling import recalled_or_found
from iou_batch.engine.workplace import Workplace
from iou_batch.errors import InputError
from iou_batch.geometry.georeference import Frames
from iou_batch.inputs.facts import Facts
from iou_batch.inputs.finding import Inputs, needs_header
from iou_batch.inputs.input_file import ONE_AT_A_TIME, InputFile
from iou_batch.inputs.pieces import join_tables
from iou_batch.inputs.rasters.image import Header
from iou_batch.inputs.rasters.opening import read_header
from iou_batch.inputs.tiles.counts import NO_ID
from iou_batch.inputs.tiles.tile_list import TileList, bare_tiles, tiles_from_table
from iou_batch.job.rules import Rules
from iou_batch.job.settings import MAX_TILE_SIDE, SIDES
from iou_batch.metrics.records import split_row_id
from iou_batch.phrases import some
from iou_batch.storage.files import concurrently, is_remote
from iou_batch.version import __version__

HEADERS_PER_TASK = 256


class GivenTiles(NamedTuple):
    tiles: TileList
    named: Sequence[pa.Array] | None  # with no tile list: the ids that each side names


def given_tiles(inputs: Inputs, facts: Sequence[Facts]) -> GivenTiles | None:
    """The job's tile list, or a COCO truth's, or the tiles that the sides name, if they do."""
    if listed := inputs.tiles or _listed_in_the_truth(inputs, facts[0]):
        if inputs.job.tiles.from_ != "both":
            raise InputError(
                "tiles.from is for jobs with no tile list, and this one has one. Remove it."
            )
        return GivenTiles(listed, None)
    named = list(map(_named_ids, facts))
    return GivenTiles(_named_tiles(inputs, named), named) if any(map(len, named)) else None


def needs_frames(inputs: Inputs, facts: Sequence[Facts], tiles: TileList) -> bool:
    """Whether the tiles are no more than names for sets of polygons that have a CRS."""
    is_told = inputs.job.tiles.size or tiles.images or tiles.sizes.any() or tiles.frames.names
    if is_told or any(own.stated_tiles or own.is_placed or own.scenes for own in facts):
        return False
    files = [np.unique(split_row_id(own.counts.first)[1]) for own in facts]
    have_crs = (
        set(used.tolist()) <= own.spaces.keys() for used, own in zip(files, facts, strict=True)
    )
    return any(own.spaces for own in facts) and all(have_crs)


def refuse_groups(inputs: Inputs) -> None:
    if inputs.job.tiles.group_columns:
        raise InputError(
            "tiles.group_by names columns of the tile list, so it needs tiles.path. To break the "
            "scores down by place, use [zones]."
        )


def completed(
    workplace: Workplace, inputs: Inputs, facts: Sequence[Facts], tiles: TileList, rules: Rules
) -> TileList:
    """With what the list leaves out: from images, the annotations, tiles.size, then masks."""
    grid = inputs.job.tiles.grid
    has_crs = bool(grid or inputs.area or inputs.zones) or any(
        each.spaces or each.scenes for each in facts
    )
    if inputs.images is not None:
        tiles = _with_headers(workplace, tiles, inputs.images, has_crs)
    for own in facts:
        if own.stated_tiles:
            tiles = _with_stated_sizes(tiles, join_tables(own.stated_tiles))
    if size := inputs.job.tiles.width_and_height:
        tiles = replace(tiles, sizes=np.where(tiles.sizes, tiles.sizes, size))
    for side in sorted(inputs.sides, key=lambda side: side.name != grid):
        if needs_header(tiles, has_crs).any() and (masks := side.images_of(tiles)):
            tiles = _with_headers(workplace, tiles, masks, has_crs)
    _check_georeferenced(inputs, facts, tiles)
    check_sizes(inputs, tiles, rules)
    # True areas need no canvas, and half a size is none.
    return replace(tiles, sizes=np.where(tiles.sizes.all(axis=1, keepdims=True), tiles.sizes, 0))


def _listed_in_the_truth(inputs: Inputs, truth: Facts) -> TileList | None:
    if truth.file_tiles or not truth.stated_tiles:
        return None
    return tiles_from_table(join_tables(truth.stated_tiles), inputs.job.tiles, inputs.paths[0][0])


def _named_ids(facts: Facts) -> pa.Array:
    """The tiles that a side has rows for, or a file."""
    ids = pc.unique(pa.concat_arrays([facts.counts.ids, pa.array(facts.file_tiles, pa.string())]))
    return ids.filter(pc.not_equal(ids, NO_ID))


def _in_order(ids: pa.Array) -> pa.Array:
    """By number if every id is one, and otherwise as text."""
    lengths = pc.binary_length(ids) if pc.all(pc.ascii_is_decimal(ids)).as_py() else ids
    keys = pa.table({"length": lengths, "id": ids})
    return ids.take(pc.sort_indices(keys, [("length", "ascending"), ("id", "ascending")]))


def _named_tiles(inputs: Inputs, named: Sequence[pa.Array]) -> TileList:
    if all(map(len, named)) and not pc.any(pc.is_in(*named)).as_py():
        truth, predicted = (some(_in_order(ids)[:3].to_pylist()) for ids in named)
        raise InputError(
            f"The truth's tile ids ({truth}) and the predictions' ({predicted}) have nothing in "
            "common. Make them agree, or name other columns with columns.tile_id; an empty name "
            "puts all of a file's rows on one tile."
        )
    chosen = inputs.job.tiles.from_
    wanted = [ids for ids, side in zip(named, SIDES, strict=True) if chosen in (side, "both")]
    if not len(ids := pc.unique(pa.concat_arrays(wanted))):
        raise InputError(
            f"There is nothing to score: tiles.from is {chosen!r}, which names no tile."
        )
    return bare_tiles(_in_order(ids))


def _with_stated_sizes(tiles: TileList, stated: pa.Table) -> TileList:
    tile = tiles.find(stated["tile_id"].cast(pa.string()))
    given = np.stack([stated[name].fill_null(0).to_numpy() for name in ("width", "height")], axis=1)
    new = (tile >= 0) & (tiles.sizes[tile, 0] == 0)
    sizes = tiles.sizes.copy()
    sizes[tile[new]] = given[new]
    return replace(tiles, sizes=sizes)


def _with_headers(
    workplace: Workplace, tiles: TileList, images: Sequence[InputFile | None], has_crs: bool
) -> TileList:
    needed = np.flatnonzero(needs_header(tiles, has_crs)).tolist()
    found = {tile: image for tile in needed if (image := images[tile])}

    def read(files: list[InputFile]) -> list[Header]:
        work = [files[n : n + HEADERS_PER_TASK] for n in range(0, len(files), HEADERS_PER_TASK)]
        shares = gather(workplace.executor, _read_headers, None, work)
        return [Header(*header[:4]) for each in shares for header in each]

    headers = recalled_or_found(
        workplace.memo, Header, list(found.values()), lambda f: __version__ + f.fingerprint, read
    )
    sizes, transforms, crs = (a.copy() for a in (tiles.sizes, *tiles.frames[:2]))
    names = {name: index for index, name in enumerate(tiles.frames.names)}
    for tile, header in zip(found, headers, strict=True):
        sizes[tile] = size = np.where(sizes[tile], sizes[tile], header[:2])
        if crs[tile] < 0 and header.transform and header.crs:
            if tuple(size) != header[:2]:
                raise InputError(
                    f"{found[tile].path} is {header.width} x {header.height} pixels, but its tile "
                    f"is said to be {size[0]} x {size[1]}. Correct the tile list or tiles.size."
                )
            transforms[tile], crs[tile] = header.transform, names.setdefault(header.crs, len(names))
    return replace(tiles, sizes=sizes, frames=Frames(transforms, crs, tuple(names)))


def _read_headers(_: None, files: list[InputFile]) -> list[Header]:
    if is_remote(files[0].path):
        return concurrently(read_header, files, remote=True)
    with ONE_AT_A_TIME:
        return list(map(read_header, files))


def _check_georeferenced(inputs: Inputs, facts: Sequence[Facts], tiles: TileList) -> None:
    for side, own in zip(inputs.sides, facts, strict=True):
        bare = tiles.frames.crs < 0
        if own.spaces and bare.any() and "tile_id" in own.columns:
            has_crs = np.isin(split_row_id(own.counts.first)[1], list(own.spaces))
            bare &= np.isin(np.arange(len(tiles)), tiles.find(own.counts.ids)[has_crs])
        if own.scenes and bare.any():
            raise InputError(
                f"{side.paths[0]} is a layer, but tile {tiles.ids[int(bare.argmax())].as_py()!r} "
                "is not georeferenced. Give the tile list transform and crs columns or GeoTIFF "
                f'images; or, if each file is one tile, set {side.name}.layout = "tiles".'
            )
        if own.spaces and bare.any():
            raise InputError(
                f"{side.paths[min(own.spaces)]} has coordinates with a CRS, but tile "
                f"{tiles.ids[int(bare.argmax())].as_py()!r} is not georeferenced. If they are "
                f'pixels, set {side.name}.crs = "pixels". Otherwise give the tile list transform '
                "and crs columns or GeoTIFF images; or, to score whole layers by position, set "
                'layout = "layer" under [truth] and [predictions].'
            )


def check_sizes(inputs: Inputs, tiles: TileList, rules: Rules) -> None:
    beyond = ((tiles.sizes > MAX_TILE_SIDE) | (tiles.sizes < 0)).any(axis=1)
    if beyond.any():
        tile = int(beyond.argmax())
        raise InputError(
            f"Tile {tiles.ids[tile].as_py()!r} is {tiles.sizes[tile].tolist()} pixels. "
            f"The limit of a side is {MAX_TILE_SIDE:,}."
        )
    lacking = (tiles.sizes == 0).any(axis=1)
    if rules.skip_nodata and inputs.images and None in inputs.images:
        lacking[:] = [image is None for image in inputs.images]
    elif rules.stencil == "exact" and not tiles.images:
        return
    if lacking.any():
        tile = int(lacking.argmax())
        name = tiles.ids[tile].as_py()
        if image := tiles.images and tiles.images[tile]:
            raise InputError(f"The image {image} of tile {name!r} does not exist.")
        raise InputError(
            f"Tile {name!r} has no {'image' if tiles.sizes[tile].all() else 'size'}. Set "
            "tiles.size (--tile-size), or give the tile list width and height, or images."
        )
