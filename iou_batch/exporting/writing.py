"""The steps of an export."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from posixpath import basename, splitext

import pyarrow as pa

from iou_batch.engine.inspection import InputsChanged, inputs_of
from iou_batch.engine.progress import Listener, Stages
from iou_batch.errors import InputError
from iou_batch.exporting.destination import MARK, check_destination, written_whole
from iou_batch.exporting.formats import FORMATS, Layer
from iou_batch.exporting.kept import kept_source
from iou_batch.exporting.placement import Source, placed, target_crs
from iou_batch.exporting.rereading import reread_source
from iou_batch.exporting.selection import Selection
from iou_batch.geometry.crs import parse_crs
from iou_batch.job.loading import absolute
from iou_batch.phrases import counted, some

IN_NO_CRS = "their tiles' pixels, since the run has no CRS. In a GIS, filter by tile_id"

log = logging.getLogger("iou_batch")


def write_export(
    selection: Selection, to: str | os.PathLike[str], listener: Listener | None = None
) -> str:
    run, path = selection.run, absolute(os.fspath(to))
    stem, suffix = splitext(basename(path))
    if (kind := FORMATS.get(suffix.lower())) is None:
        raise InputError(f"The name of an export ends in one of {some(FORMATS, 9)}; {to} does not.")
    selection.check()
    check_destination(run, path)
    fields = [field for field in selection.no_rows().schema if field.name != "geometry"]
    schema = pa.schema([*fields, ("geometry", pa.large_binary())])
    written = lost = 0

    def tables() -> Iterator[pa.Table]:
        nonlocal written, lost
        for outlined in source.parts:
            geometry = placed(outlined, source, crs)
            written, lost = written + len(geometry), lost + geometry.null_count
            yield pa.table([*outlined.rows.columns, geometry], schema=schema)

    with written_whole(run.folder.files, path) as draft, _source(selection, listener) as source:
        crs = target_crs(source.crs_names, kind.needs_degrees)
        kind.write(draft, Layer(_layer_name(stem), f"{MARK} {run.run}", crs, schema, tables()))
    where = parse_crs(crs).name if crs else IN_NO_CRS
    log.info(f"Exported {counted(written, 'object')}, in {where}.")
    if lost:
        log.warning(
            f"{lost:,} of them have no geometry: their tiles are not georeferenced, or they have "
            "no place in that CRS."
        )
    return path


def _source(selection: Selection, listener: Listener | None) -> AbstractContextManager[Source]:
    manifest = selection.run.manifest
    if not manifest.job["scoring"]["keep_geometry"]:
        return reread_source(selection, inputs_of(selection.run), Stages(listener))
    if len({crs for reading in manifest.readings.values() for crs in reading.crs}) > 1:
        # What was kept is all in one of these, which may be of no use where the others are.
        with suppress(InputsChanged):
            return reread_source(selection, inputs_of(selection.run), Stages(listener))
    return nullcontext(kept_source(selection))


def _layer_name(stem: str) -> str:
    """GeoPackage keeps some names for itself."""
    return stem if re.fullmatch(r"(?i)(?!gpkg|sqlite_|rtree_)[^\W_][\w -]*", stem) else "objects"
