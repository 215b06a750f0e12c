"""What a .vrt file says: which part of which file goes where in a mosaic.

GDAL never sees the file, since a VRT can make it read any address or run code. Whatever would
change the pixels and is not understood here is refused.
"""

import math
import os
import posixpath
import re
from functools import lru_cache
from typing import NamedTuple, NoReturn, cast
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

import numpy as np

from iou_batch.errors import InputError
from iou_batch.geometry.crs import parse_crs
from iou_batch.inputs.input_file import InputFile
from iou_batch.inputs.rasters.image import Header, Transform
from iou_batch.inputs.rasters.refusals import damaged
from iou_batch.kernels.compiler import Array
from iou_batch.storage.files import Entry, Files, is_remote

Rectangle = tuple[float, float, float, float]  # x, y, width and height, in pixels

MASK = -1  # in place of a band: the source's own mask
SOURCE_SUFFIXES = (".tif", ".tiff", ".png")
TYPES = {"byte": "uint8"} | {
    name: name
    for name in (
        "int8",
        "uint16",
        "int16",
        "uint32",
        "int32",
        "uint64",
        "int64",
        "float32",
        "float64",
    )
}
# The elements that each may hold: those that are read, and those that bear on no pixel.
CHILDREN = {
    "vrtdataset": "srs geotransform vrtrasterband maskband metadata gcplist overviewlist",
    "vrtrasterband": "simplesource complexsource nodatavalue hidenodatavalue colorinterp "
    "colortable scale offset maskband metadata description unittype categorynames histograms "
    "overview gdalrasterattributetable",
    "maskband": "vrtrasterband",
    "simplesource": "sourcefilename sourceband sourceproperties srcrect dstrect",
    "complexsource": "sourcefilename sourceband sourceproperties srcrect dstrect nodata "
    "usemaskband scaleoffset scaleratio",
}
USUAL_BLOCK = 512
LEAST_SIDE = 1e-30  # of a rectangle, so that the ratio of two is a number
WRITE_IT_OUT = "Write it out as a GeoTIFF, with gdal_translate, and score that."


class Source(NamedTuple):
    file: int  # into the layout's paths
    size: tuple[int, int] | None  # of that file, when the VRT was written
    taken: Rectangle  # of the file
    placed: Rectangle  # in the mosaic
    band: int  # from 0, or MASK
    nodata: float | None  # lets earlier sources show through
    masked: bool  # whether the file's missing pixels do so too
    scaling: tuple[float, float]


class Band(NamedTuple):
    sources: list[Source]  # later ones lie on top
    boxes: Array  # each one's `placed`
    dtype: str
    fill: float  # where there is no source
    has_nodata: bool  # whether `fill` is declared to be nodata


class Layout(NamedTuple):
    header: Header
    paths: list[str]
    bands: list[Band]
    masks: list[Band]  # alpha and mask bands, which are 0 where there is nothing


def read_layout(file: InputFile) -> Layout:
    return _read(file.entry, file.files)


@lru_cache(maxsize=32)
def _read(entry: Entry, files: Files) -> Layout:
    content = InputFile(entry, files).read()
    try:
        return _Reader(entry.path).layout(content)
    except (ParseError, ValueError, LookupError, RecursionError) as error:
        raise damaged(entry.path, "VRT", str(error)) from None


class _Reader(TreeBuilder):
    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = path
        self._numbers: dict[str, int] = {}  # of the sources' paths

    def doctype(self, *_: object) -> None:
        """The XML parser calls this before it reads any entity."""
        self._refuse("has a DOCTYPE, which can define XML entities", "Remove it.")

    def layout(self, content: bytes) -> Layout:
        parser = XMLParser(target=self)
        parser.feed(content)
        root = parser.close()
        self._check(root)
        if root.tag != "vrtdataset":
            self._refuse("is not a raster VRT", "Name the file that it points to instead.")
        size = _whole(_attribute(root, "rasterXSize")), _whole(_attribute(root, "rasterYSize"))
        every = root.findall("vrtrasterband")
        if not every or min(size) < 1:
            raise ValueError("it has no pixels")
        if any(_whole(each.get("band", str(n))) != n for n, each in enumerate(every, 1)):
            raise ValueError("its bands are out of order")
        alphas = [e for e in every[1:] if e.findtext("colorinterp", "").lower() == "alpha"]
        plain = [each for each in every if each not in alphas]
        bands = [self._band(each, size) for each in plain]
        if len({band.dtype for band in bands}) > 1:
            self._refuse("has bands of several types")
        masking = alphas + root.findall(".//maskband/vrtrasterband")
        masks = [self._band(each, size) for each in masking]
        return Layout(_header(root, size, plain, bands), list(self._numbers), bands, masks)

    def _refuse(self, cause: str, mend: str = WRITE_IT_OUT) -> NoReturn:
        raise InputError(f"{self._path} {cause}. {mend}")

    def _check(self, element: Element) -> None:
        """Also puts names in lower case, since GDAL takes them in any."""
        element.tag = element.tag.lower()
        element.attrib = {name.lower(): value for name, value in element.items()}
        kind = element.get("subclass", "VRTSourcedRasterBand")
        if kind != "VRTSourcedRasterBand":
            self._refuse(f"is not a plain mosaic: it has a {kind}")
        method = element.get("resampling", "nearest")
        if not method.lower().startswith("near"):
            self._refuse(f"resamples by {method}", "Build it again with gdalbuildvrt -r nearest.")
        for child in element:
            if element.tag in CHILDREN and child.tag.lower() not in CHILDREN[element.tag].split():
                self._refuse(f"is not a plain mosaic: it has a <{child.tag}>")
            self._check(child)

    def _band(self, element: Element, size: tuple[int, int]) -> Band:
        kind = element.get("datatype", "Byte")
        if kind.lower() not in TYPES:
            self._refuse(f"holds values of type {kind}", "Masks are integers, Float32 or Float64.")
        sources = [self._source(each, size) for each in element if each.tag.endswith("source")]
        boxes = np.array([source.placed for source in sources]).reshape(-1, 4)
        nodata = _number(element, "nodatavalue")
        declared = nodata is not None and not _is_true(element.findtext("hidenodatavalue"))
        return Band(sources, boxes, TYPES[kind.lower()], nodata or 0, declared)

    def _source(self, element: Element, size: tuple[int, int]) -> Source:
        name = element.find("sourcefilename")
        if name is None or not name.text:
            raise ValueError("a source has no SourceFilename")
        path = self._resolve(name.text.strip(), _is_true(name.get("relativetovrt")))
        band = element.findtext("sourceband", "1").strip()
        if not band.startswith("mask") and _whole(band) < 1:
            raise ValueError(f"a SourceBand is {band}")
        taken, placed = _rectangle(element.find("srcrect")), _rectangle(element.find("dstrect"))
        if (taken is None) != (placed is None):
            raise ValueError("a source has only one of SrcRect and DstRect")
        facts, own_size = element.find("sourceproperties"), None
        if facts is not None and facts.get("rasterxsize"):
            own_size = (
                _whole(_attribute(facts, "RasterXSize")),
                _whole(_attribute(facts, "RasterYSize")),
            )
        return Source(
            self._numbers.setdefault(path, len(self._numbers)),
            own_size,
            taken or (0, 0, *size),
            placed or (0, 0, *size),
            MASK if band.startswith("mask") else _whole(band) - 1,
            _number(element, "nodata"),
            _is_true(element.findtext("usemaskband")),
            _scaling(element, "scaleratio", "scaleoffset"),
        )

    def _resolve(self, name: str, relative: bool) -> str:
        """A source's path, as a job would give it."""
        name = re.sub("^/vsis3/", "s3://", name)
        # Only the start is shown: the rest of an address may hold a password or a signature.
        if route := re.match(r"/vsi\w+|(?!s3://)\w+:(//)?|s3://(?=[^/]*@)", name):
            self._refuse(
                f"has a source that starts with {route[0]}",
                "Sources are local paths, or s3:// or /vsis3/ with no credentials: copy it to one.",
            )
        if not name.lower().endswith(SOURCE_SUFFIXES):
            self._refuse(
                f"has the source {name}, which is not a GeoTIFF or a PNG",
                "Build one VRT straight from .tif or .png files.",
            )
        if is_remote(name):
            return name
        if not (relative or name.startswith("/")):
            self._refuse(
                f"has the source {name}, which depends on the current folder",
                'Give it relativeToVRT="1", or a full path.',
            )
        if not is_remote(self._path):
            # As for GDAL, a relative path starts beside the file that a link leads to.
            real = os.path.islink(self._path) or ".." in name
            folder = os.path.dirname(os.path.realpath(self._path) if real else self._path)
            return os.path.normpath(os.path.join(folder, name))
        bucket, _, own_key = self._path.removeprefix("s3://").partition("/")
        key = posixpath.normpath(posixpath.join(posixpath.dirname(own_key), name))
        if key.startswith(("/", "../")):
            self._refuse(
                f"is on S3, but has the source {name}, which is not",
                "Upload the sources, and name them relative to the VRT or with /vsis3/.",
            )
        return f"s3://{bucket}/{key}"


def _header(
    root: Element, size: tuple[int, int], elements: list[Element], bands: list[Band]
) -> Header:
    transform = _transform(root.findtext("geotransform"))
    srs = root.findtext("srs", "").strip()
    scaling = tuple(_scaling(each, "scale", "offset") for each in elements)
    entries = elements[0].findall("colortable/entry")
    bits = elements[0].findtext("metadata[@domain='IMAGE_STRUCTURE']/mdi[@key='NBITS']")
    facts = elements[0].find("*/sourceproperties")
    block = {} if facts is None else facts.attrib
    return Header(
        *size,
        transform=transform,
        crs=_crs_name(srs) if transform and srs else None,
        format="VRT",
        dtype=bands[0].dtype,
        bits=_whole(bits) if bits else np.dtype(bands[0].dtype).itemsize * 8,
        bands=len(bands),
        nodata=bands[0].fill if bands[0].has_nodata else None,
        scaling=scaling if set(scaling) != {(1, 0)} else (),
        colours=bytes(_whole(each.get(c, "0")) for each in entries for c in ("c1", "c2", "c3"))
        or None,
        block=(
            _whole(block.get("blockxsize", str(USUAL_BLOCK))),
            _whole(block.get("blockysize", str(USUAL_BLOCK))),
        ),
    )


@lru_cache
def _crs_name(text: str) -> str:
    try:
        authority = parse_crs(text).to_authority(min_confidence=100)
    except InputError:
        raise ValueError("its SRS is no known CRS") from None
    return ":".join(authority) if authority else text


def _transform(text: str | None) -> Transform | None:
    if text is None:
        return None
    terms = [_real(each) for each in text.split(",")]
    if len(terms) != 6 or not all(map(math.isfinite, terms)):
        raise ValueError("its GeoTransform is not six numbers")
    c, a, b, f, d, e = terms
    if a * e == b * d:
        raise ValueError("its pixels have no area")
    return None if terms == [0, 1, 0, 0, 0, 1] else (a, b, c, d, e, f)


def _rectangle(element: Element | None) -> Rectangle | None:
    if element is None:
        return None
    terms = [_real(_attribute(element, name)) for name in ("xOff", "yOff", "xSize", "ySize")]
    if not all(abs(term) < 2**31 for term in terms) or min(terms[2:]) < LEAST_SIDE:
        raise ValueError(f"a source has the rectangle {terms}")
    return cast(Rectangle, tuple(terms))


def _scaling(element: Element, scale: str, offset: str) -> tuple[float, float]:
    return _real(element.findtext(scale, "1")), _real(element.findtext(offset, "0"))


def _attribute(element: Element, name: str) -> str:
    if (value := element.get(name.lower())) is None:
        raise ValueError(f"it lacks a {name}")
    return value


def _number(element: Element, tag: str) -> float | None:
    text = element.findtext(tag)
    return None if text is None else _real(text)


def _whole(text: str) -> int:
    """GDAL keeps these in 32 bits, and none that is read here can be negative."""
    if not 0 <= (number := int(_as_in_c(text))) < 2**31:
        raise ValueError(f"the number {text[:30]} is out of range")
    return number


def _real(text: str) -> float:
    return float(_as_in_c(text))


def _as_in_c(number: str) -> str:
    """Python reads 1_0 as 10, and knows every script's digits and spaces. GDAL stops at those."""
    if "_" in number or not number.isascii():
        raise ValueError(f"{number[:30]!r} is no number")
    return number


def _is_true(text: str | None) -> bool:
    return text is not None and text.strip().lower() in ("1", "true", "yes", "on")
