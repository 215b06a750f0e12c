"""A table's geometry columns and their CRSs: by GeoParquet, Parquet's own type, or GeoArrow."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from iou_batch.errors import InputError
from iou_batch.inputs.formats.chunk import Chunk
from iou_batch.inputs.input_file import InputFile

DEFAULT_CRS = "OGC:CRS84"
LINE_ENCODINGS = ("point", "linestring", "multipoint", "multilinestring")
# Metadata that differs from file to file of one data set, and that `describe` does not use.
OTHERS_KEYS = (b"pandas", b"ARROW:schema")
ABOUT_THE_ROWS = re.compile(rb'"(?:bbox|geometry_types)": ?\[[^][]*\]')


def describe(file: InputFile, schema: pa.Schema, footer: Any) -> Chunk:
    """A chunk with no rows. `footer` is a Parquet file's metadata."""
    metadata = _metadata(schema, footer)
    empty = pa.Table.from_batches([], schema)
    found: dict[str, Chunk] = {}
    lines = []
    try:
        for name, encoding, crs, assumed, edges in _declared(schema, metadata, footer):
            if encoding.lower() in LINE_ENCODINGS:  # their lists would pass for polygons
                lines.append(name)
            elif name in schema.names:
                crs, geodesic = _crs_text(crs, metadata), edges not in (None, "planar")
                found.setdefault(name, Chunk(empty, name, crs, assumed, geodesic))
        coverings = tuple(_coverings(metadata))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{file.path} has broken geospatial metadata ({error!r}).") from None
    if lines and not found:
        raise InputError(f"{file.path} holds lines or points. Only polygons can be scored.")
    main = next(iter(found.values()), Chunk(empty))
    return replace(main, geometries=found, coverings=coverings)


def declarations(parquet: Any) -> tuple[object, ...]:
    """Quicker than `describe`, which says the same of any files for which these are equal."""
    schema, footer = parquet.schema_arrow, parquet.metadata
    metadata = {k: v for k, v in _metadata(schema, footer).items() if k not in OTHERS_KEYS}
    metadata[b"geo"] = ABOUT_THE_ROWS.sub(b"", metadata.get(b"geo", b"none"))
    return metadata, footer.schema, schema.remove_metadata().serialize()


def _metadata(schema: pa.Schema, footer: Any) -> dict[bytes, bytes]:
    # Arrow hides the footer's own keys where the file also stores an Arrow schema.
    return {**((footer and footer.metadata) or {}), **(schema.metadata or {})}


def _coverings(metadata: dict[bytes, bytes]) -> Iterator[str]:
    for column in json.loads(metadata.get(b"geo", b"{}")).get("columns", {}).values():
        yield from {path[0] for path in column.get("covering", {}).get("bbox", {}).values()}


def _declared(
    schema: pa.Schema, metadata: dict[bytes, bytes], footer: Any
) -> Iterator[tuple[str, str, Any, bool, str | None]]:
    """Name, encoding, CRS, whether that is only the default, and the kind of edges. The primary
    column comes first."""
    if b"geo" in metadata:
        geo = json.loads(metadata[b"geo"])
        for name in (geo["primary_column"], *geo["columns"]):
            column = geo["columns"][name]
            crs = column.get("crs", DEFAULT_CRS)
            yield name, column["encoding"], crs, "crs" not in column, column.get("edges")
    for column in footer.schema if footer else ():
        if str(column.logical_type).startswith(("Geometry", "Geography")):
            crs = _crs_of_type(column.logical_type)
            edges = "spherical" if str(column.logical_type).startswith("Geography") else None
            yield column.path, "WKB", crs or DEFAULT_CRS, not crs, edges
    for field in schema:
        kind, details = _extension(field)
        if kind.startswith("geoarrow."):
            stated = json.loads(details or "{}")
            yield (
                field.name,
                kind.removeprefix("geoarrow."),
                stated.get("crs"),
                False,
                stated.get("edges"),
            )


def _crs_of_type(logical_type: Any) -> Any:
    """Arrow's JSON for the type is broken where the CRS has quotes of its own, as PROJJSON does."""
    try:
        return json.loads(logical_type.to_json()).get("crs")
    except ValueError:
        stated = re.fullmatch(r"\w+\(crs=(.*?)(, algorithm=\w+)?\)", str(logical_type), re.DOTALL)
        if stated is None:
            raise
        return stated[1]


def _extension(field: pa.Field) -> tuple[str, bytes]:
    if isinstance(field.type, pa.ExtensionType):
        return field.type.extension_name, field.type.__arrow_ext_serialize__()
    metadata = field.metadata or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode()
    return name, metadata.get(b"ARROW:extension:metadata", b"")


def _crs_text(crs: Any, metadata: dict[bytes, bytes]) -> str | None:
    if not isinstance(crs, str):
        return None if crs is None else json.dumps(crs)
    scheme, _, name = crs.partition(":")
    if scheme.lower() == "srid":
        return None if name == "0" else f"EPSG:{name}"
    return metadata[name.encode()].decode() if scheme == "projjson" else crs
