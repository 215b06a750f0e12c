"""A writer for each kind of file. It takes tables whose last column is `geometry`, as WKB."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from iou_batch.engine.score.kept_geometry import geoparquet_metadata
from iou_batch.errors import RunError
from iou_batch.geometry.crs import LON_LAT, parse_crs, same_crs

FEATURES_AT_ONCE = 10_000
POLYGON = b"\x01\x03"  # how its WKB starts
MULTIPOLYGON_OF_ONE = b"\x01\x06\0\0\0\x01\0\0\0"


class Layer(NamedTuple):
    name: str
    description: str
    crs: str | None
    schema: pa.Schema
    tables: Iterable[pa.Table]


class Format(NamedTuple):
    write: Callable[[str, Layer], None]
    needs_degrees: bool = False


def _geoparquet(path: str, layer: Layer) -> None:
    metadata = geoparquet_metadata(layer.crs) | {"description": layer.description}
    with pq.ParquetWriter(path, layer.schema.with_metadata(metadata)) as writer:
        for table in layer.tables:
            writer.write_table(table)


def _geojson(path: str, layer: Layer) -> None:
    import shapely

    class Feature(msgspec.Struct, tag=True, gc=False):
        properties: dict[str, object]
        geometry: msgspec.Raw

    encode, separator = msgspec.json.Encoder().encode, b"\n"
    with open(path, "wb") as file:
        description = encode(layer.description)
        file.write(b'{"type":"FeatureCollection","description":%s,"features":[' % description)
        for rows in (b for table in layer.tables for b in table.to_batches(FEATURES_AT_ONCE)):
            shapes = shapely.from_wkb(rows["geometry"].to_numpy(zero_copy_only=False))
            texts = shapely.to_geojson(shapely.orient_polygons(shapes))
            for values, text in zip(rows.drop_columns("geometry").to_pylist(), texts, strict=True):
                file.write(separator + encode(Feature(values, msgspec.Raw(text or "null"))))
                separator = b",\n"
        file.write(b"\n]}\n")


def _geopackage(path: str, layer: Layer) -> None:
    import pyogrio

    # SQLite's names ignore case, and the table needs a key besides.
    geometry, *names, key = _distinct(["geometry", *layer.schema.names[:-1], "fid"])
    schema = layer.schema.empty_table().rename_columns([*names, geometry]).schema
    failures: list[BaseException] = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for table in layer.tables:
                columns = [*table.columns[:-1], _as_multipolygons(table["geometry"])]
                yield from pa.table(columns, schema=schema).to_batches()
        except GeneratorExit:
            raise
        except BaseException as failure:  # GDAL would pass on only that there was one
            failures.append(failure)

    crs = (
        layer.crs and parse_crs("EPSG:4326" if same_crs(layer.crs, LON_LAT) else layer.crs).to_wkt()
    )
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.write_arrow(
                pa.RecordBatchReader.from_batches(schema, batches()),
                path,
                layer=layer.name,
                driver="GPKG",
                geometry_name=geometry,
                geometry_type="MultiPolygon",
                crs=crs,
                dataset_options={"VERSION": "1.2"},  # older QGIS warns of a later one
                layer_options={
                    "FID": key,
                    "GEOMETRY_NAME": geometry,
                    "DESCRIPTION": layer.description,
                },
            )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        failures.append(RunError(f"Cannot write the GeoPackage: {error}"))
    if failures:
        raise failures[0]


def _as_multipolygons(shapes: pa.ChunkedArray) -> pa.ChunkedArray:
    """A GeoPackage's layer has one type of geometry."""
    start, nothing = (pa.scalar(each, shapes.type) for each in (MULTIPOLYGON_OF_ONE, b""))
    is_single = pc.starts_with(shapes, POLYGON)
    return pc.binary_join_element_wise(pc.if_else(is_single, start, nothing), shapes, nothing)


def _distinct(names: list[str]) -> list[str]:
    """Whatever their case. A name that is taken gets an underscore."""
    chosen: dict[str, str] = {}
    for name in names:
        while name.casefold() in chosen:
            name += "_"
        chosen[name.casefold()] = name
    return list(chosen.values())


FORMATS = {
    ".gpkg": Format(_geopackage),
    ".geojson": Format(_geojson, needs_degrees=True),
    ".parquet": Format(_geoparquet),
    ".geoparquet": Format(_geoparquet),
}
