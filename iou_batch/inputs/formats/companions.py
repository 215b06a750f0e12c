"""The files that belong with another. Those that are read count towards its version."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from posixpath import dirname, splitext

from iou_batch.errors import InputError, IouBatchError, RunError
from iou_batch.inputs.formats.geopackage import LOG_ENDING, keeps_a_log
from iou_batch.inputs.input_file import InputFile
from iou_batch.storage.files import Entry, Files

SHAPEFILE_COMPANIONS = (".dbf", ".shx", ".prj", ".cpg")
MASKED, MASK_ENDING = (".tif", ".tiff", ".png"), ".msk"


def find_companions(
    chosen: Sequence[Entry], listed: Sequence[Entry] | None, files: Files
) -> dict[str, list[Entry]]:
    """By the path of each chosen file that may have any. `listed` is the listing that they were
    chosen from, or None for a file that the job names itself."""
    vectors = [entry for entry in chosen if entry.path.lower().endswith((".shp", ".gpkg"))]
    if not vectors:
        return {}
    shapefiles = [entry.path for entry in vectors if entry.path.lower().endswith(".shp")]
    if shapefiles and listed is None:
        listed = files.list_files(dirname(shapefiles[0]), deep=False)
    by_stem = defaultdict(list)
    for entry in listed or ():
        stem, suffix = splitext(entry.path)
        if suffix.lower() in SHAPEFILE_COMPANIONS:
            by_stem[stem].append(entry)
    found = {path: by_stem[splitext(path)[0]] for path in shapefiles}
    by_path = None if listed is None else {entry.path: entry for entry in listed}
    for entry in vectors:
        if entry.path not in found and (log := _log_of(entry, by_path, files)) and log.size:
            found[entry.path] = [log]
    return found


def refuse_mask_files(
    chosen: Sequence[Entry], listed: Sequence[Entry] | None, files: Files
) -> None:
    """GDAL may keep a raster's mask band in a file beside it. Unread, no data would be scored."""
    rasters = {each.path for each in chosen if each.path.lower().endswith(MASKED)}
    if not rasters:
        return
    if listed is None:
        with suppress(IouBatchError):  # a key that is missing may be reported as denied
            listed = list(filter(None, (files.entry(path + MASK_ENDING) for path in rasters)))
    for entry in listed or ():
        if entry.path.endswith(MASK_ENDING) and entry.path.removesuffix(MASK_ENDING) in rasters:
            raise InputError(
                f"{entry.path} says where the raster beside it has no data, and such a file is not "
                "read. Write the two as one with `gdal_translate -of COG`. If every pixel should "
                f"be scored, remove the {MASK_ENDING} files."
            )


def _log_of(geopackage: Entry, listed: dict[str, Entry] | None, files: Files) -> Entry | None:
    if os.path.islink(geopackage.path):  # SQLite keeps the log beside the link's target
        return files.entry(os.path.realpath(geopackage.path) + LOG_ENDING)
    if listed is not None:
        return listed.get(geopackage.path + LOG_ENDING)
    try:
        return files.entry(geopackage.path + LOG_ENDING)
    except RunError:
        # A bucket that cannot be listed does not say whether a key is missing or denied.
        if keeps_a_log(InputFile(geopackage, files)):
            raise
        return None
