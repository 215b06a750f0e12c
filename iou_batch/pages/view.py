"""A tile or a place as a picture, with its scores above it and a legend below."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from iou_batch.engine.inspection import Inspected, inputs_of, inspect_tiles, plan_of
from iou_batch.engine.plan.records import Plan
from iou_batch.engine.workplace import on_threads
from iou_batch.errors import InputError
from iou_batch.kernels.compiler import Array
from iou_batch.outputs.run_folder import part_name
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.pages.canvas import USUAL_SIDE, Window
from iou_batch.pages.destination import Destination, is_jpeg, picture_destination
from iou_batch.pages.mosaic import Place, joined, place_at
from iou_batch.pages.painting import as_jpeg, as_png, cutouts, inks_used, marked_image
from iou_batch.pages.palette import legend
from iou_batch.pages.pictures import Framing, Picture, draw_inspected
from iou_batch.pages.plane import Plane, plane_over
from iou_batch.pages.sheet import BRIGHT, Sheet
from iou_batch.pages.tile_scores import score_tiles
from iou_batch.pages.wording import DASH
from iou_batch.phrases import counted, did_you_mean, some

LONGEST_SIDE = 2048
LONGEST_NAME = 80
MOST_NAMED = 6  # of a place's tiles


class Subject(NamedTuple):
    name: str
    inspected: Inspected
    tile_ids: list[str]
    framing: Framing
    place: Place | None = None


def write_view(
    run: StoredRun,
    tile_id: str | None,
    to: Destination | None = None,
    *,
    cutout: bool = False,
    class_: str | None = None,
    window: Window | None = None,
    crs: str | None = None,
) -> str:
    if class_ is not None and class_ not in (classes := run.summary["class"].to_pylist()):
        raise InputError(f"The run has no class {class_!r}. {did_you_mean(class_, classes)}")
    name, inspected, tile_ids, framing, place = _subject(run, tile_id, class_, window, crs)
    path = picture_destination(run, to or ".", file_name(name, cutout), inspected.plan.inputs)
    scores = score_tiles(run, class_, _rows_of(run, inspected.plan, tile_ids))
    if not (tile_ids := [each for each in tile_ids if scores.index_of(each) >= 0]):
        what = "The window" if place else f"Tile {tile_id!r}"
        raise InputError(f"{what} lies outside the run's area.")
    pictures = draw_inspected(run, inspected, tile_ids, framing)

    def panels_of(picture: Picture) -> list[Array]:
        return cutouts(picture) if cutout else [marked_image(picture)]

    title, caption = tile_ids[0], scores.caption(*tile_ids).replace(DASH, "undefined")
    notes = [note for picture in pictures for note in picture.notes]
    plane: Plane | None = pictures[0].plane
    if place:
        (panels, is_covered), plane = joined(place, pictures, panels_of), place.plane
        title = f"On {counted(len(tile_ids), 'tile')}: {some(tile_ids, MOST_NAMED)}"
        notes += [] if is_covered else ["Plain grey ground is on no tile."]
    else:
        panels = panels_of(pictures[0])
    if window:
        caption = f"The whole {'tile' if len(tile_ids) == 1 else 'tiles'}: {caption}"

    sheet = Sheet(panels, plane)
    sheet.add_text(title if class_ is None else f"{title} ({class_})", BRIGHT)
    sheet.add_text(caption)
    if cutout:
        sheet.add_names("Truth", "Predictions")
    sheet.add_panels()
    if not cutout:
        sheet.add_legend(legend({ink for each in pictures for ink in inks_used(each)}))
    sheet.add_text(" ".join(dict.fromkeys(notes)))
    run.folder.files.write(path, (as_jpeg if is_jpeg(path) else as_png)(sheet.pixels()))
    return path


def _subject(
    run: StoredRun, tile_id: str | None, class_: str | None, window: Window | None, crs: str | None
) -> Subject:
    if window is None and (tile_id is None or crs):
        raise InputError(
            "A CRS is that of a window. Give the window too."
            if crs
            else "Name a tile, or give a window in map coordinates."
        )
    if tile_id is not None:
        part = plane_over(window, crs, USUAL_SIDE) if window and crs else window
        framing = Framing(LONGEST_SIDE, part, class_)
        return Subject(tile_id, inspect_tiles(run, [tile_id]), [tile_id], framing)
    assert window
    place = place_at(_plan_of(run).tiles, window, crs)
    name, tile_ids = "_".join(f"{each:.12g}" for each in window), list(place.tiles)
    framing = Framing(LONGEST_SIDE, place.plane, class_, at_its_scale=True)
    return Subject(name, inspect_tiles(run, tile_ids), tile_ids, framing, place)


def _plan_of(run: StoredRun) -> Plan:
    with on_threads(inputs := inputs_of(run)) as workplace:
        return plan_of(run, workplace, inputs).plan


def _rows_of(run: StoredRun, plan: Plan, tile_ids: Sequence[str]) -> pa.Table:
    """The parts of tiles/ with these tiles. Another release may have cut its batches otherwise."""
    batches = set(plan.batch_of_tile[plan.tiles.find(pa.array(tile_ids))].tolist())
    parts = [part_name("tiles", batch) for batch in sorted(batches)]
    if plan.inputs.run_id != run.run or any(part not in run.manifest.files for part in parts):
        return run.tiles
    return pa.concat_tables(map(run.part, parts))


def file_name(tile_id: str, cutout: bool) -> str:
    """The prefix keeps it from replacing a mask or an image that is named for its tile."""
    stem = re.sub(r"[^A-Za-z0-9_.-]+", "_", tile_id)[:LONGEST_NAME]
    if stem != tile_id:  # so that no two tiles share a name
        stem += "-" + hashlib.sha256(tile_id.encode(errors="replace")).hexdigest()[:8]
    return f"{'cutout' if cutout else 'view'}-{stem}.png"
