"""A reader for each format, chosen by the file's suffix and imported when it is needed."""

from collections.abc import Callable, Iterator, Sequence
from importlib import import_module

from iou_batch.errors import InputError
from iou_batch.inputs.formats.chunk import Bundle, Chunk, Request
from iou_batch.inputs.input_file import InputFile
from iou_batch.phrases import some

PARQUET, DELIMITED, IMAGES, JSON = "parquet", "delimited", "images", "json_files"
DOTA, YOLO, VOC, VECTOR = "dota", "yolo", "voc", "vector"
VRT = ".vrt"
GEOJSON_SUFFIXES = (".geojson", ".geojsonl", ".geojsons", ".geojsonseq")
# Each family's suffixes. A family is named after its module in this package, which has
# `read(file, request) -> Iterator[Chunk]`. One folder may mix suffixes, but not families.
SUFFIXES = {
    PARQUET: (".parquet", ".geoparquet", ".parq", ".pq", ""),
    DELIMITED: (".csv", ".tsv"),
    VECTOR: (*GEOJSON_SUFFIXES, ".gpkg", ".shp", ".fgb"),
    IMAGES: (".png", ".tif", ".tiff", ".jpg", ".jpeg", VRT),  # no module: `rasters` reads them
    JSON: (".json", ".jsonl", ".ndjson"),
    DOTA: (".txt",),  # or YOLO, which listing tells by their content
    VOC: (".xml",),
}
FAMILIES = {suffix: family for family, suffixes in SUFFIXES.items() for suffix in suffixes}
# The values of `format`: each one's family, and the suffixes that it takes from a folder.
FORMATS = {
    "parquet": (PARQUET, SUFFIXES[PARQUET]),
    "csv": (DELIMITED, SUFFIXES[DELIMITED]),
    "geojson": (JSON, GEOJSON_SUFFIXES),
    "coco": (JSON, SUFFIXES[JSON]),
    "xbd": (JSON, SUFFIXES[JSON]),
    "dota": (DOTA, SUFFIXES[DOTA]),
    "yolo": (YOLO, SUFFIXES[DOTA]),
    "voc": (VOC, SUFFIXES[VOC]),
    "xview2": (IMAGES, SUFFIXES[IMAGES]),
}

ReadMany = Callable[[Sequence[InputFile], Request], Iterator[Bundle]]


def family_of(file: InputFile) -> str:
    if file.table is not None:
        return PARQUET
    if file.format:
        return FORMATS[file.format][0]
    if file.suffix not in FAMILIES:
        raise InputError(
            f"{file.path} is of no known kind. Those are {some(filter(None, FAMILIES), 30)}. If it "
            'is one of them under another name, say which, as in format = "csv".'
        )
    return JSON if file.suffix in GEOJSON_SUFFIXES else FAMILIES[file.suffix]


def read_chunks(file: InputFile, request: Request) -> Iterator[Chunk]:
    family = family_of(file)
    if family == IMAGES:
        raise InputError(f"{file.path} is an image among tables. Keep each input to one kind.")
    chunks: Iterator[Chunk] = import_module(f"{__name__}.{family}").read(file, request)
    return chunks


def reader_of_many(family: str) -> ReadMany | None:
    """A family that often comes as a small file a tile reads many files into one chunk."""
    if family == IMAGES:
        return None
    return getattr(import_module(f"{__name__}.{family}"), "read_many", None)
