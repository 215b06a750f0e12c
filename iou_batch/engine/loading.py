"""A batch's rows, made ready to stencil: in order, in each tile's pixels, with masks decoded."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from iou_batch.engine.context import Batch, Context, SideContext
from iou_batch.engine.screening import Screened, place_of, reject, screen
from iou_batch.engine.tile_counts import places_in
from iou_batch.errors import InputError, some
from iou_batch.geometry.encodings import lengths_of
from iou_batch.geometry.georeference import move_to_pixels
from iou_batch.geometry.masks import objects_in_mask
from iou_batch.geometry.outlines import Outlines, outlines_of
from iou_batch.geometry.pixels import draw
from iou_batch.kernels import spans
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.polygons import Polygons, from_rings
from iou_batch.kernels.ragged import stable_order, starts_of
from iou_batch.kernels.runs import find_runs
from iou_batch.kernels.spans import Spans
from iou_batch.kernels.toggles import spans_from_toggles, toggles_from_runs
from iou_batch.metrics.problems import Problems
from iou_batch.metrics.records import (
    IGNORE,
    NO_CLASS,
    NODATA,
    OBJECT,
    OVERLAP,
    Annotations,
    split_source,
)
from iou_batch.storage.filesystem import concurrently, is_remote
from iou_batch.storage.input_file import InputFile
from iou_batch.storage.pieces import join_tables
from iou_batch.storage.rasters import read_mask, read_nodata


class Loaded(NamedTuple):
    rows: Annotations
    outlines: Outlines
    sizes: Array  # of each row's tile
    problems: Problems
    as_given: Outlines | None  # in the input's own coordinates, if the job keeps geometry


def load_batch(context: Context, batch: Batch, tables: list[pa.Table]) -> Loaded:
    """The tables may also hold rows of tiles that are not in the batch."""
    table = join_tables([pa.table({"source": batch.places[:0]}), *tables])
    screened = screen(context, table, _tile_of_rows(table, batch), batch.tiles.ids)
    rows, polygons, usable, problems = screened
    given = polygons._replace(xy=polygons.xy.copy()) if context.keep_geometry else polygons
    _move_to_pixels(context, batch, table, screened)

    # Objects that are pixels, and regions, come after those that are polygons.
    drawn = [*_run_lengths(context, batch, table, screened), *_masks(context, batch, screened)]
    if context.rules.skip_nodata:
        drawn.append(_nodata(batch))
    outlines = outlines_of(polygons)
    if drawn:
        outlines = outlines.with_pixels(spans.concatenate([each for _, each in drawn]))
    more = [each for each, _ in drawn]
    if len(batch.overlapped):
        more.append(_regions(batch.overlapped, OVERLAP))
        outlines = _with_overlaps(outlines, batch, exact=context.rules.stencil == "exact")
    rows = Annotations.concatenate([rows, *more])
    kept = np.flatnonzero(np.pad(usable, (0, len(rows) - len(usable)), constant_values=True))
    order = kept[np.argsort(rows.source[kept], kind="stable")]
    order = order[stable_order(rows.tile[order])]
    as_given = _as_given(outlines, given).take(order) if context.keep_geometry else None
    rows, outlines = rows.take(order), outlines.take(order)
    if np.count_nonzero(np.diff(order) != 1) > len(order) / 2:
        # Shuffled rows: gathering their vertices once is cheaper than each kernel's cache misses.
        outlines = outlines._replace(polygons=outlines.polygons.compact())
    if context.rules.shape == "box":
        outlines = outlines.as_boxes(rows.role == OBJECT)
    sizes = batch.tiles.sizes.take(rows.tile, axis=0)
    found = Problems.concatenate(problems)
    rows.tile, found.tile = batch.places[rows.tile], batch.places[found.tile]
    return Loaded(rows, outlines, sizes, found, as_given)


def _tile_of_rows(table: pa.Table, batch: Batch) -> Array:
    """A shuffled row has its tile's place in the tile list instead of an id."""
    tiles = np.full(len(table), -1)
    for name, known in (("tile_id", batch.tiles.ids), ("tile", pa.array(batch.places))):
        if name in table.column_names:
            tiles = np.maximum(tiles, places_in(table[name], known))
    return tiles


def _as_given(outlines: Outlines, given: Polygons) -> Outlines:
    xy = np.concatenate([given.xy, outlines.polygons.xy[len(given.xy) :]])
    return outlines._replace(polygons=outlines.polygons._replace(xy=xy))


def _move_to_pixels(context: Context, batch: Batch, table: pa.Table, screened: Screened) -> None:
    rows, polygons, usable, problems = screened
    if not any(side.crs_names for side in context.sides):
        return
    sides, files, _ = split_source(rows.source)
    for index, side in enumerate(context.sides):
        own = np.flatnonzero(usable & (sides == index))
        for place, crs in enumerate(side.crs_names):
            chosen = own[side.crs_of_file[files[own]] == place]
            frames = batch.tiles.frames.take(rows.tile[chosen])
            if (frames.crs < 0).any():
                where = place_of(context, rows, batch.tiles.ids, chosen[frames.crs.argmin()])
                raise InputError(f"{where} has a CRS, but its tile is not georeferenced.")
            snap = context.rules.stencil != "exact"
            if len(lost := move_to_pixels(polygons, chosen, crs, frames, snap)):
                problems.append(
                    reject(context, "not_projectable", table, rows, batch.tiles.ids, lost)
                )
                usable[lost] = False
                polygons.xy[~np.isfinite(polygons.xy)] = 0


def _run_lengths(
    context: Context, batch: Batch, table: pa.Table, screened: Screened
) -> list[tuple[Annotations, Spans]]:
    rows, _, usable, _ = screened
    if "rle" not in table.column_names:
        return []
    chosen = np.flatnonzero(usable & table["rle"].is_valid().to_numpy())
    usable[chosen] = False
    lists = table["rle"].take(chosen).combine_chunks()
    starts, runs = starts_of(lengths_of(lists)), lists.flatten().to_numpy().astype(np.int64)
    sizes = runs[starts[:-1, None] + [1, 0]]
    if len(wrong := np.flatnonzero((sizes != batch.tiles.sizes[rows.tile[chosen]]).any(axis=1))):
        raise InputError(
            f"{place_of(context, rows, batch.tiles.ids, chosen[wrong[0]])}: the mask is "
            f"{sizes[wrong[0]].tolist()} pixels, but its tile is "
            f"{batch.tiles.sizes[rows.tile[chosen[wrong[0]]]].tolist()}. Nothing is resized."
        )
    runs[starts[:-1, None] + [0, 1]] = 0  # the size becomes two empty runs
    heights = sizes[:, 1].copy()
    return [
        (rows.take(chosen), spans_from_toggles(*toggles_from_runs(starts, runs, heights), heights))
    ]


def _masks(context: Context, batch: Batch, screened: Screened) -> list[tuple[Annotations, Spans]]:
    rows, _, usable, _ = screened
    found: list[tuple[Annotations, Spans]] = []
    for index, side in enumerate(context.sides):
        if side.mask and len(own := np.flatnonzero(usable & (rows.is_prediction == index))):
            usable[own] = False
            found += concurrently(
                lambda row, side=side: _mask(side, rows, row, batch),  # type: ignore[misc]
                own,
                remote=is_remote(side.paths[0]),
            )
    return found


def _mask(
    side: SideContext, rows: Annotations, row: int, batch: Batch
) -> tuple[Annotations, Spans]:
    assert side.mask
    file = side.mask_files[split_source(rows.source[row])[1]]
    width, height = batch.tiles.sizes[rows.tile[row]].tolist()
    stencils, values = objects_in_mask(read_mask(file, width, height), side.mask, file.path)
    objects = rows.take(np.full(len(values), row))
    objects.source += np.arange(len(values))
    objects.role[values == side.mask.ignore] = IGNORE
    if side.mask.values == "probability":
        objects.score = values
    elif side.mask.values == "classes" and None not in side.labels:
        objects.label[:] = [side.labels.get(f"{value:.0f}", NO_CLASS) for value in values.tolist()]
        if len(unknown := values[(objects.label == NO_CLASS) & (objects.role == OBJECT)]):
            raise InputError(
                f"{file.path} has the value {unknown[0]:.0f}, which names no class; those that do "
                f"are {some(sorted(map(str, side.labels)), 8) or 'none'}. Name it under "
                f'[{side.name}]: rename_classes = {{ "{unknown[0]:.0f}" = "..." }}.'
            )
    return objects, stencils


def _regions(tiles: Array, role: int) -> Annotations:
    none, nan = np.zeros(len(tiles), np.int64), np.full(len(tiles), np.nan)
    rows = Annotations(tiles, none - role, none + NO_CLASS, nan, none, nan, none)
    return replace(rows, role=np.full(len(tiles), role, np.int8))


def _nodata(batch: Batch) -> tuple[Annotations, Spans]:
    def read(tile: tuple[InputFile, list[int]]) -> Spans:
        runs = np.concatenate(
            [find_runs(band, top) for top, band in read_nodata(tile[0], *tile[1])]
        )
        return Spans(np.array([0, len(runs)]), runs)

    images = [image for image in batch.images if image]
    tiles = zip(images, batch.tiles.sizes.tolist(), strict=True)
    found = spans.concatenate(concurrently(read, tiles, remote=is_remote(images[0].path)))
    with_gaps = np.flatnonzero(np.diff(found.starts))
    return _regions(with_gaps, NODATA), found.take(with_gaps)


def _with_overlaps(outlines: Outlines, batch: Batch, exact: bool) -> Outlines:
    earlier = from_rings(batch.overlaps)
    if exact:
        return outlines.with_polygons(earlier)
    # By pixel centres whatever the stencil, so that each pixel belongs to one tile.
    return outlines.with_pixels(draw(outlines_of(earlier), batch.tiles.sizes[batch.overlapped]))
