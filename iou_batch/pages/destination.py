"""Where a page or a picture is written. It may replace a file of its own kind, and no other."""

import os
from contextlib import suppress
from posixpath import dirname, splitext
from typing import NamedTuple

from iou_batch.errors import InputError
from iou_batch.inputs.finding import Inputs
from iou_batch.inputs.formats import FAMILIES, IMAGES, family_of
from iou_batch.job.loading import absolute
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.storage.files import is_remote

Destination = str | os.PathLike[str]


class Kind(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    start: bytes  # in lower case


PAGE = Kind("an HTML page", (".html", ".htm"), b"<!doctype html")
PNG = Kind("a PNG picture", (".png",), b"\x89png")
JPEG = Kind("a JPEG picture", (".jpg", ".jpeg"), b"\xff\xd8\xff")
OTHER_DOCUMENTS = (*PAGE.suffixes, ".pdf", ".svg", ".gif", ".bmp", ".webp", ".avif")


def page_destination(run: StoredRun, to: Destination, name: str) -> str:
    """`to`, or the file `name` in it if it is a folder."""
    path = _path_of(to, name)
    _check_kind(run, path, PAGE)
    return path


def is_jpeg(path: str) -> bool:
    return path.lower().endswith(JPEG.suffixes)


def picture_destination(run: StoredRun, to: Destination, name: str, inputs: Inputs) -> str:
    """Likewise. An input may be a picture too."""
    path = _path_of(to, name)
    exists = _check_kind(run, path, JPEG if is_jpeg(path) else PNG)
    read = [file for files in inputs.files.values() for file in files]
    images = filter(None, (inputs.tiles and inputs.tiles.images) or ())
    if exists and any(_same_file(path, other) for other in (*(f.path for f in read), *images)):
        raise InputError(f"{path} is an input of the run. Write to another path.")
    folders = {dirname(f.path) for f in read if f.in_folder and family_of(f) == IMAGES}
    if any(_same_file(dirname(path), folder) for folder in folders):
        raise InputError(
            f"{path} would be taken for one of the job's images. Write to another path."
        )
    return path


def _path_of(to: Destination, name: str) -> str:
    path = absolute(os.fspath(to))
    return f"{path}/{name}" if os.fspath(to).endswith("/") or os.path.isdir(path) else path


def _check_kind(run: StoredRun, path: str, kind: Kind) -> bool:
    """Whether there is a file to replace."""
    files, suffix = run.folder.files, splitext(path)[1].lower()
    entry = files.entry(path)
    if suffix in kind.suffixes:
        return entry is not None
    if entry and not (entry.size and files.read(path, 0, len(kind.start)).lower() == kind.start):
        raise InputError(f"{path} exists, and is not {kind.name}. Write to another path.")
    if FAMILIES.get(suffix) == IMAGES or suffix in OTHER_DOCUMENTS:
        endings = PAGE.suffixes[0] if kind is PAGE else f"{PNG.suffixes[0]} or {JPEG.suffixes[0]}"
        raise InputError(f"{path} would hold {kind.name}. End its name in {endings}.")
    if entry is None and suffix and suffix in FAMILIES:
        raise InputError(f"{path} would be taken for data, not {kind.name}. Write to another path.")
    return entry is not None


def _same_file(a: str, b: str) -> bool:
    """Under any name or link."""
    if not (is_remote(a) or is_remote(b)):
        with suppress(OSError):
            return os.path.samefile(a, b)
    return a == b
