"""Pascal VOC's XML: a file an image, with a box for each object."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from posixpath import basename
from xml.etree.ElementTree import Element, ParseError, fromstring

from iou_batch.errors import InputError
from iou_batch.geometry.encodings import BOX_FIELDS
from iou_batch.inputs.formats.chunk import FAULT, Bundle, Chunk, Request
from iou_batch.inputs.formats.features import (
    NO_FEATURES,
    Features,
    Kind,
    bundles_of,
    chunks_of,
    stated_tiles,
)
from iou_batch.inputs.formats.text import blank_file, parse_each, read_utf8
from iou_batch.inputs.input_file import InputFile
from iou_batch.inputs.naming import without_image_suffix
from iou_batch.job.settings import MAX_TILE_SIDE

BOXES = Kind(None, only_boxes=True)


def read(file: InputFile, request: Request) -> Iterator[Chunk]:
    root = _root(file, read_utf8(file))
    features = _features(root)
    if file.in_folder or root is None or not (image := root.findtext("filename", "").strip()):
        return chunks_of(file, features, request)
    # A lone file's own name is no tile id, but that of its image is.
    tile = without_image_suffix(basename(image.replace("\\", "/")))
    named = features._replace(properties=[{**row, "image_id": tile} for row in features.properties])
    tiles = stated_tiles([tile], *([side] for side in features.size or (None, None)))
    first, *rest = chunks_of(file, named, request)
    return iter([replace(first, tiles=tiles), *rest])


def read_many(files: Sequence[InputFile], request: Request) -> Iterator[Bundle]:
    return bundles_of(files, parse_each(files, lambda *file: _features(_root(*file))), request)


def _root(file: InputFile, content: bytes) -> Element | None:
    if not content.strip():
        blank_file(file)
        return None
    try:
        root = fromstring(content.lstrip())
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"{file.path} is not valid XML: {error}. Write it again.") from None
    if root.tag != "annotation":
        raise InputError(
            f"{file.path} is not Pascal VOC: it starts with <{root.tag}>, not <annotation>. Export "
            "the labels as Pascal VOC or COCO."
        )
    return root


def _features(root: Element | None) -> Features:
    if root is None:
        return NO_FEATURES
    rows = []
    for number, element in enumerate(root.findall("object")):
        box = element.find("bndbox")
        values = (*element, *(() if box is None else box))
        row = {each.tag: (each.text or "").strip() or None for each in values if not len(each)}
        row["class"] = row.pop("name", None)
        if lacking := [name for name in BOX_FIELDS if not row.setdefault(name)]:
            row[FAULT] = f"object {number}: it has no <bndbox> with a <{lacking[0]}>"
        rows.append(row)
    width, height = (_side(root.findtext(f"size/{name}", "")) for name in ("width", "height"))
    return Features(BOXES, rows, rows, (width, height))


def _side(text: str) -> int | None:
    """Some tools write 0 for a size that they do not know."""
    whole = text.strip().removesuffix(".0")
    return int(float(whole)) if whole.isdecimal() and 0 < float(whole) <= MAX_TILE_SIDE else None
