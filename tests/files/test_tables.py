"""Tables and published building files, as their writers leave them."""

import gzip
import json
import struct
import uuid

import geopandas
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from rasterio.features import shapes as polygonise

import iou_batch
from iou_batch.inputs.formats import text
from tests.files.scenes import BOXES, PERFECT, SHAPES, TABLE, scored, stops, write
from tests.places.ground import UTM, in_utm, squares
from tests.support import box, cli, counts, rows

LAYER = in_utm(SHAPES)
DEGREES = LAYER.to_crs(4326).geometry


@pytest.mark.parametrize("header", [True, False])
def test_open_buildings(tmp_path, header):
    lines = ["latitude,longitude,area_in_meters,confidence,geometry,full_plus_code"] * header
    lines += [f'34.3,-87.0,400.5,0.8,"{each.wkt}",866M8222+2222' for each in DEGREES]
    path = write(tmp_path / "9_buildings.csv.gz", gzip.compress("\n".join(lines).encode()))
    result = scored(LAYER, path)
    assert (counts(result), result.overall["ap"]) == (PERFECT, 1)
    write(path, path.read_bytes()[:-20])
    stops("not a whole gzip file", LAYER, path)


@pytest.mark.parametrize("name", ["a.geojsonl", "a.geojson", "a.csv.gz", "a.geojsons", "a.jsonl"])
@pytest.mark.parametrize("confidence", [-1.0, 0.9])
def test_a_feature_a_line(tmp_path, monkeypatch, name, confidence):
    monkeypatch.setattr(text, "BLOCK_BYTES", 700)
    start = "\x1e" * name.endswith("s")
    features = (
        {"type": "Feature", "properties": {"confidence": each}, "geometry": shape.__geo_interface__}
        for shape, each in zip(DEGREES, [-1, -1, -1, confidence], strict=True)
    )
    content = ("\ufeff" + "".join(f"{start}{json.dumps(f)}\r\n\r\n" for f in features)).encode()
    pack = gzip.compress if name.endswith("gz") else bytes
    for path in (write(tmp_path / name, pack(content)), tmp_path):
        result = scored(LAYER, path)
        assert (counts(result), result.overall["ap"]) == (PERFECT, None if confidence < 0 else 1)
    write(tmp_path / name, pack(content[:-30]))
    stops("line 7: .*no GeoJSON feature", LAYER, tmp_path / name)
    assert counts(scored(LAYER, tmp_path / name, on_bad_rows="skip")) == (3, 0, 1)


def test_lines_of_another_table_are_no_features(tmp_path):
    lines = (json.dumps({"tile_id": "a", "geometry": each.wkt}) for each in SHAPES)
    stops("line 1: .*no GeoJSON feature", TABLE, write(tmp_path / "p.ndjson", "\n".join(lines)))


def test_features_as_python_writes_them(tmp_path):
    features = [
        each | {"properties": {"height": np.nan}} for each in DEGREES.__geo_interface__["features"]
    ]
    for name, content in (
        ("a.json", features),
        ("a.geojsonl", "\n".join(map(json.dumps, features))),
    ):
        assert counts(scored(LAYER, write(tmp_path / name, content))) == PERFECT


def test_gzipped_geojson_a_tile(tmp_path):
    for side in "tp":
        for tile in "ab":
            write(tmp_path / f"{side}/{tile}.geojson.gz", gzip.compress(LAYER.to_json().encode()))
    result = scored(tmp_path / "t", tmp_path / "p", tile_size=None)
    assert (counts(result), result.tiles["tile_id"].to_pylist()) == ((8, 0, 0), ["a", "b"])


def box_table(ids, name="image_path", separator=",", boxes=BOXES, **more):
    header = [name, "xmin", "ymin", "xmax", "ymax", *more]
    lines = [
        header,
        *([tile, *each, *more.values()] for tile, each in zip(ids, boxes, strict=True)),
    ]
    return "\n".join(separator.join(map(str, line)) for line in lines)


@pytest.mark.parametrize("name", ["image_path", "Image Name", "filename", "tile_id"])
@pytest.mark.parametrize("form", ["{}", "{}.tif", "/data/val/{}.TIF", "C:\\data\\{}.png"])
def test_images_named_by_path(tmp_path, name, form):
    path = write(tmp_path / "p.csv", box_table(map(form.format, "aabb"), name))
    assert counts(scored(TABLE, path)) == PERFECT
    assert counts(scored(path, TABLE, {"tile_id": ["a", "b"]})) == PERFECT
    assert scored(path, path).tiles["tile_id"].to_pylist() == [form.format(n) for n in "ab"]


@pytest.mark.parametrize("suffix", [".geojson", ".geojsonl", ".gpkg", ".fgb"])
def test_images_named_by_path_in_a_large_file(tmp_path, suffix):
    path, names = tmp_path / f"p{suffix}", [f"val/{name}.tif" for name in "aabb"]
    columns = {"image_path": names, "remark": "x" * 300_000}
    geopandas.GeoDataFrame(columns, geometry=SHAPES, crs=4326).to_file(path)
    assert path.stat().st_size > 2**20
    assert counts(scored(TABLE, path, settings={"predictions.crs": "pixels"})) == PERFECT
    assert counts(scored(path, TABLE, settings={"truth.crs": "pixels"})) == PERFECT


def test_namesakes_in_two_folders_stay_apart(tmp_path):
    path = write(tmp_path / "p.csv", box_table(["x/a.tif", "x/a.tif", "y/a.tif", "y/a.tif"]))
    stops("nothing in common", TABLE, path)


def test_a_layer_with_an_image_column_stays_a_layer():
    result = scored(in_utm(SHAPES, image=list("aabb")), in_utm(SHAPES, image=list("abab")))
    assert counts(result) == PERFECT


def test_rows_of_zeros_are_empty_images(tmp_path):
    table = box_table([*"aabb", *"cdefghijklmn"], boxes=[*BOXES, *[(0, 0, 0, 0)] * 12])
    result = scored(write(tmp_path / "t.csv", table), TABLE)
    assert (counts(result), result.manifest.tiles, result.manifest.truths) == (PERFECT, 14, 4)


def test_the_summary_says_what_was_understood(tmp_path):
    truth = write(tmp_path / "t.csv", box_table("aabb", "ImageId"))
    found = write(tmp_path / "p.csv", box_table("aabb", pred_prob=0.5, species="oak"))
    printed = cli("score", truth, found, "--tile-size", 100).stdout
    assert (
        "(.csv) as tiles, in pixels; geometry = 'xmin, ymin, xmax, ymax', tile_id = 'ImageId'"
        in printed
    )
    assert "'pred_prob'. If it is the score, set predictions.columns.score" in printed
    assert "'species'. If it is the class" in printed
    result = scored(
        truth, found, settings={"predictions.columns.score": "pred_prob"}, by_class=False
    )
    assert (result.overall["ap"], result.to_dict()["inputs"]["predictions"]["unused"]) == (1, [])
    assert scored(LAYER, LAYER).manifest.readings["truth"].crs == ["WGS 84 / UTM zone 16N"]


def test_decimal_commas_and_cells_that_are_no_numbers(tmp_path):
    halves = [[f"{each},500" for each in corners] for corners in BOXES]
    path = write(tmp_path / "p.csv", box_table("aabb", separator=";", boxes=halves))
    assert scored(TABLE, path, stencil="exact").overall["predicted_area"] == 1476
    write(path, box_table("aabb", separator="\t", boxes=halves))
    stops("'xmin' holds '10,500'", TABLE, path)
    write(path, box_table("aabb", boxes=[*BOXES[:3], (1, "n/a", 3, 4)]))
    stops(r"p\.csv, row 3.*'ymin' holds 'n/a'", TABLE, path)
    assert counts(scored(TABLE, path, on_bad_rows="skip")) == (3, 0, 1)
    stops("'conf' holds 'high'", TABLE, write(path, box_table("aabb", conf="high")))


def test_a_column_of_wkt_alone(tmp_path):
    for name in ("a.tsv", "a.csv"):
        path = write(tmp_path / name, "\n".join(["wkt", *(each.wkt for each in SHAPES)]))
        assert counts(scored(path, path)) == PERFECT


def multisurface(shape):
    ring = shapely.LineString(shape.exterior.coords).wkb
    return struct.pack("<BII", 1, 12, 1) + struct.pack("<BII", 1, 10, 1) + ring


ENCODINGS = {
    "hex": lambda shape: shape.wkb_hex,
    "bytea": lambda shape: "\\x" + shape.wkb_hex.lower(),
    "multisurface": lambda shape: struct.pack("<BII", 1, 12, 1) + shape.wkb,
    "straight curves": multisurface,
    "multisurface text": lambda shape: f"MULTISURFACE ({shape.wkt[8:]})",
    "straight curves text": lambda shape: f"MULTISURFACE (CURVE{shape.wkt})",
    "xyzm": lambda shape: [[[*xy, 5, 6] for xy in shape.exterior.coords]],
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_other_encodings(encoding):
    table = TABLE.set_column(1, "geometry", [list(map(ENCODINGS[encoding], SHAPES))])
    assert scored(TABLE, table).overall["iou"] == 1


def test_true_curves_are_still_refused():
    arc = "CURVEPOLYGON (CIRCULARSTRING (0 0, 4 0, 4 4, 0 4, 0 0))"
    stops("CURVEPOLYGON", TABLE, {"tile_id": ["a"], "geometry": [arc]})


def test_polars(tmp_path):
    frame = polars.from_arrow(TABLE).with_columns(
        polars.col("tile_id").cast(polars.Categorical), label=polars.lit("x", polars.Enum(["x"]))
    )
    frame.write_parquet(tmp_path / "p.parquet")
    assert counts(scored(frame, tmp_path / "p.parquet")) == PERFECT
    LAYER.to_parquet(tmp_path / "t.parquet")
    geo = pq.read_metadata(tmp_path / "t.parquet").metadata[b"geo"].decode()
    plain = polars.DataFrame({"geometry": list(LAYER.geometry.to_wkb())})
    plain.write_parquet(tmp_path / "p.parquet", metadata={"geo": geo})
    assert counts(scored(tmp_path / "t.parquet", tmp_path / "p.parquet")) == PERFECT


class Wkb(pa.ExtensionType):
    """Arrow writes a column of this name as Parquet's own GEOMETRY."""

    def __init__(self, crs):
        self.crs = crs
        super().__init__(pa.binary(), "geoarrow.wkb")

    def __arrow_ext_serialize__(self):
        return json.dumps({"crs": self.crs}).encode()

    @classmethod
    def __arrow_ext_deserialize__(cls, _, serialized):
        return cls(json.loads(serialized)["crs"])


@pytest.mark.parametrize(
    "crs", [UTM, LAYER.crs.to_json_dict(), LAYER.crs.to_wkt(), "SRID:32616", "SRID:0"], ids=range(5)
)
def test_parquets_own_geometry_type(tmp_path, crs):
    truth = TABLE if crs == "SRID:0" else LAYER
    table = TABLE if truth is TABLE else pa.table({"geometry": list(LAYER.geometry.to_wkb())})
    shapes = pa.ExtensionArray.from_storage(Wkb(crs), table["geometry"].combine_chunks())
    table = table.drop_columns("geometry").append_column("geometry", shapes)
    pq.write_table(table, path := tmp_path / "p.parquet", store_schema=False)
    assert "Geometry" in str(pq.ParquetFile(path).schema)
    assert counts(scored(truth, path)) == PERFECT


def test_a_covering_in_a_file_a_tile(tmp_path):
    for tile, own in (("a", SHAPES[:2]), ("b", SHAPES[2:])):
        geopandas.GeoDataFrame(geometry=own).to_parquet(
            tmp_path / f"{tile}.parquet", write_covering_bbox=True
        )
    assert counts(scored(TABLE, tmp_path)) == PERFECT


def test_uuids(tmp_path):
    ids = [uuid.UUID(int=n // 2 + 2**127) for n in range(4)]
    typed = pa.array([each.bytes for each in ids], pa.binary(16)).cast(pa.uuid())
    pq.write_table(TABLE.set_column(0, "tile_id", typed), tmp_path / "p.parquet")
    assert (
        counts(scored(rows(*SHAPES, tile_id=list(map(str, ids))), tmp_path / "p.parquet"))
        == PERFECT
    )


def test_a_truth_of_points_with_one_stray_polygon():
    points = shapely.points(np.arange(40), 5)
    stops("lines or points", rows(*points, SHAPES[0]), TABLE)
    assert counts(scored(rows(*points[:20], *SHAPES[:2]), TABLE[:2])) == (2, 0, 0)


def test_y_pointing_up():
    upright = squares(5, 4, 15, 10)
    flipped = rows(*shapely.transform(upright, lambda xy: xy * [1, -1]), SHAPES[0])
    options = {"tile_size": None, "stencil": "exact"}
    stops("20 of the 21 .*negative y", flipped, rows(*upright), **options)
    assert counts(scored(flipped, flipped, **options)) == (21, 0, 0)


@pytest.mark.parametrize("placed", [False, True])
def test_a_polygonised_mask_that_keeps_its_background(placed):
    mask = np.zeros((100, 100), np.uint8)
    for x, y, right, bottom in BOXES:
        mask[y:bottom, x:right] = 1
    outlines, values = zip(*polygonise(mask), strict=True)
    found = list(map(shapely.geometry.shape, outlines))
    if placed:
        sides = LAYER, in_utm(found, value=values)
    else:
        stray = rows(box(0, 0, 9, 9), tile_id="b", value=0.0)
        sides = rows(*SHAPES), pa.concat_tables([rows(*found, value=list(values)), stray])
    stops("background.*predictions.where", *sides, tile_size=None if placed else 100)
    assert counts(scored(*sides, settings={"predictions.where": {"value": 1}})) == PERFECT


def test_fields_that_fill_their_tile_are_no_background():
    fields = rows(*squares(4, 4, 25, 25))
    assert counts(scored(fields, fields)) == (16, 0, 0)


def test_one_pair_in_shares():
    pair = (0.1, 0.1, 0.6, 0.6), (0.3, 0.3, 0.9, 0.9)
    with pytest.raises(iou_batch.InputError, match='stencil="exact"'):
        iou_batch.iou(*pair)
    assert iou_batch.iou(*pair, stencil="exact") == pytest.approx(0.09 / 0.52)
    assert iou_batch.iou((0, 0, 1, 1), (0, 0, 1, 1)) == 1
