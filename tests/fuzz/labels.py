"""Files of objects, read as a run reads them, and held against plain readings of the same text."""

import csv
import io
import json
from contextlib import suppress
from xml.dom import minidom
from xml.etree import ElementTree

import geopandas
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
import yaml
from pycocotools import mask as coco_masks
from pyproj import CRS

from iou_batch.errors import InputError
from iou_batch.geometry.encodings import BOX_FIELDS
from iou_batch.inputs.formats import delimited, family_of, parquet, reader_of_many, yolo
from iou_batch.inputs.formats.geoparquet import describe
from iou_batch.inputs.formats.parquet_bounds import row_group_boxes
from iou_batch.inputs.formats.yolo_names import class_names
from iou_batch.inputs.reader import Reader
from iou_batch.job.settings import Scoring, Source
from iou_batch.metrics.records import PREDICTION
from tests.fuzz.files import as_file, other_reading
from tests.fuzz.geometries import SHAPES, assert_same_shape, decoded, open_ring
from tests.inputs.reading import chunks_of

CORNERS = "1.5 2 30 2 30 40.25 1.5 40"


def objects_in(folder, name, content, **options):
    """Each row as a dict. A folder's files are read in bundles too, which must give the same."""
    reader = Reader(PREDICTION, Source(), Scoring(on_bad_rows="skip"), only_tile="only")
    with as_file(folder, name, content, **options) as file:
        found = _as_dicts(reader.read(file, 0))
        if file.in_folder and (many := reader_of_many(family_of(file))):
            assert repr(_as_dicts(reader.read_many(many, [file], 0))) == repr(found)
    return found


def _as_dicts(chunks):
    found = []
    for table in (each.table for each in chunks if len(each.table)):
        table.validate(full=True)
        rows = table.select(sorted(table.column_names)).to_pylist()
        shapes = decoded(table["geometry"])
        found += [row | {"geometry": shape} for row, shape in zip(rows, shapes, strict=True)]
    return found


def _pairs(ours, read, content):
    """Our sound rows, each with the other reader's, if that one takes the file."""
    theirs = other_reading(read, content)
    if theirs is None or any(row["geometry"] is None for row in ours):
        return []
    assert len(ours) == len(theirs), f"{len(ours)} rows, not {len(theirs)}"
    return zip(ours, theirs, strict=True)


def _ring(numbers):
    return [[open_ring(np.reshape(numbers, (-1, 2)).astype(float).tolist())]]


def _features():
    return [
        {"type": "Feature", "properties": {"class": "a", "score": n / 8}, "geometry": geometry}
        for n, geometry in enumerate(map(json.loads, shapely.to_geojson(SHAPES)))
    ]


def geojson_seeds(_):
    crs = {"crs": {"type": "name", "properties": {"name": "EPSG:32616"}}}
    whole = {"type": "FeatureCollection", "features": _features()}
    seeds = whole, whole | crs, *_features(), _features()[1]["geometry"]
    return [json.dumps(seed).encode() for seed in seeds]


def check_geojson(content, folder):
    def features(content):
        top = json.loads(content)
        assert top["type"] in ("FeatureCollection", "Feature")
        return [each["geometry"] for each in top.get("features", [top])]

    _compare_geojson(objects_in(folder, "{}.geojson", content, in_folder=True), features, content)


def geojson_lines_seeds(_):
    lines = [json.dumps(feature).encode() + b"\n" for feature in _features()[:3]]
    return [b"".join(lines), b"".join(b"\x1e" + line for line in lines)]


def check_geojson_lines(content, folder):
    def features(content):
        lines = [line for line in content.replace(b"\x1e", b"").split(b"\n") if line.strip()]
        return [json.loads(line)["geometry"] for line in lines]

    _compare_geojson(objects_in(folder, "{}.geojsonl", content), features, content)


def _compare_geojson(ours, features, content):
    for row, geometry in _pairs(ours, features, content):
        assert_same_shape(row["geometry"], lambda g: shapely.from_geojson(json.dumps(g)), geometry)


def coco_seeds(_):
    mask = np.asfortranarray(np.random.default_rng(0).random((40, 9)).cumsum(0) % 20 > 9, np.uint8)
    compressed = {"size": [40, 9], "counts": coco_masks.encode(mask)["counts"].decode()}
    outlines = compressed, {"size": [3, 4], "counts": [2, 5, 5]}, [[1, 1, 9, 1, 9.5, 8]], []
    common = {"image_id": 1, "category_id": 2, "bbox": [1, 1, 8, 7], "score": 0.5}
    results = [common | {"segmentation": outline} for outline in outlines]
    dataset = {
        "images": [{"id": 1, "width": 9, "height": 40, "file_name": "a.png"}],
        "categories": [{"id": 2, "name": "roof"}],
        "annotations": [each | {"id": 1, "area": 3, "iscrowd": 0} for each in results],
    }
    return [json.dumps(seed).encode() for seed in (dataset, results, results[:1])]


def check_coco(content, folder):
    def outlines(content):
        top = json.loads(content)
        return [a["segmentation"] for a in (top if isinstance(top, list) else top["annotations"])]

    for row, outline in _pairs(objects_in(folder, "{}.json", content), outlines, content):
        if row.get("rle") and isinstance(outline["counts"], str):
            height, width, *runs = row["rle"]
            mask = np.repeat(np.arange(len(runs)) % 2, runs).reshape(width, height).T
            theirs = other_reading(coco_masks.decode, outline)
            assert theirs is None or np.array_equal(mask, theirs)
        elif rings := other_reading(
            lambda o: [_ring(r)[0] for r in o if r[5] is not None], outline
        ):
            assert row["geometry"] == rings, f"{row['geometry']} is not {rings}"


def xbd_seeds(_):
    properties = {"feature_type": "building", "subtype": "destroyed", "uid": "u"}
    features = [{"wkt": shape.wkt, "properties": properties} for shape in SHAPES[:2]]
    label = {"features": {"xy": features}, "metadata": {"width": 16, "height": 16}}
    return [json.dumps(label).encode()]


def check_xbd(content, folder):
    def texts(content):
        return [feature["wkt"] for feature in json.loads(content)["features"]["xy"]]

    for row, text in _pairs(objects_in(folder, "{}.json", content, in_folder=True), texts, content):
        assert_same_shape(row["geometry"], shapely.from_wkt, text)


def _fields(content):
    """Of lines that are plain: parted by spaces, with no remarks."""
    text = content.decode("ascii").removeprefix("imagesource:GoogleEarth\ngsd:0.5\n")
    assert not set(text) & set(',;|"#:\r\x1c\x1d\x1e\x1f')
    return [line.split() for line in text.split("\n") if line.strip()]


def dota_seeds(_):
    lines = f"{CORNERS} plane 0\n{CORNERS} ship 0.75\n{CORNERS} ship\n"
    seeds = f"imagesource:GoogleEarth\ngsd:0.5\n{lines}", lines, lines.replace(" ", ",")
    return [seed.encode() for seed in (*seeds, f"P1 0.5 {CORNERS}\n" * 2, "P1 0.5 1 2 8 9\n")]


def check_dota(content, folder):
    def labels(content):
        return [(_ring(fields[:8]), fields[8]) for fields in _fields(content)]

    for task in "12":
        objects_in(folder, f"Task{task}_{{}}.txt", content)
    ours = objects_in(folder, "{}.txt", content, in_folder=True)
    for row, theirs in _pairs(ours, labels, content):
        assert (row["geometry"], row["class"]) == theirs, f"{row} is not {theirs}"


def yolo_seeds(_):
    return [b"0 0.5 0.5 0.25 0.125\n1 0.1 0.1 0.9 0.1 0.5 0.8\n", b"3 0.5 0.5 0.2 0.2 0.9\n"]


def check_yolo(content, folder):
    def labels(content):
        return [[float(field) for field in fields] for fields in _fields(content)]

    yolo.recognises(content)
    ours = objects_in(folder, "{}.txt", content, in_folder=True, format="yolo")
    for row, (label, *numbers) in _pairs(ours, labels, content):
        numbers = numbers[: len(numbers) // 2 * 2]
        if len(numbers) == 4:
            x, y, w, h = numbers
            numbers = [
                (x + a * w / 2, y + b * h / 2) for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1))
            ]
        assert (row["geometry"], int(row["class"])) == (_ring(numbers), label), row


def yolo_names_seeds(_):
    listed, numbered = {"nc": 2, "names": ["car", "no"]}, {"names": {0: "car", 1: "van"}}
    shared = {"other": listed["names"], **listed}  # written with an anchor
    seeds = [yaml.dump(seed) for seed in (listed, numbered, shared)]
    seeds.append(yaml.dump({"names": ["é", "\U0001f697"]}, default_flow_style=True))  # with escapes
    return [seed.encode() for seed in (*seeds, "a\nb\n")]


def check_yolo_names(content, folder):
    for name in "{}.yaml", "{}.names":
        with as_file(folder, name, content) as file:
            pa.array([text for pair in class_names(file).items() for text in pair], pa.string())


def voc_seeds(_):
    box = "".join(
        f"<{name}>{n}</{name}>" for name, n in zip(BOX_FIELDS, (1, 2, 8, 9.5), strict=True)
    )
    one = f"<object><name>car</name><difficult>0</difficult><bndbox>{box}</bndbox></object>"
    size = "<size><width>16</width><height>16</height></size>"
    root = ElementTree.XML(f"<annotation><filename>a.jpg</filename>{size}{one * 2}</annotation>")
    ElementTree.indent(root)
    return [ElementTree.tostring(root, "utf-8", xml_declaration=each) for each in (True, False)]


def check_voc(content, folder):
    def boxes(content):
        def side(node, name):
            (element,) = node.getElementsByTagName(name)
            (text,) = element.childNodes
            return float(text.data)

        nodes = minidom.parseString(content).documentElement.childNodes
        objects = [node for node in nodes if node.nodeName == "object"]
        return [tuple(side(node, name) for name in BOX_FIELDS) for node in objects]

    objects_in(folder, "{}.xml", content)
    for row, box in _pairs(objects_in(folder, "{}.xml", content, in_folder=True), boxes, content):
        points = np.array(row["geometry"][0][0])
        assert (*points.min(0), *points.max(0)) == box, f"{row} is not {box}"


def delimited_seeds(_):
    shapes = [("tile_id", "geometry", "score"), *(("007", shape.wkt, 0.5) for shape in SHAPES[:3])]
    boxes = [
        ("tile_id", *BOX_FIELDS, "class"),
        ("a", 1, 2, 8, 9.5, 'a "b"\nc'),
        ("b", 0, 0, 1, 1, ""),
    ]
    hexadecimal = [("tile_id", "geom"), ("a", SHAPES[1].wkb_hex)]
    seeds = []
    for rows in shapes, boxes, hexadecimal:
        for delimiter in ",;\t":
            csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
            seeds.append(text.getvalue().encode())
    return seeds


def check_delimited(content, folder):
    def cells(names, delimiter):
        text = io.StringIO(content.decode("utf-8-sig"), newline="")
        rows = [
            [c.strip() for c in row] for row in csv.reader(text, delimiter=delimiter, strict=True)
        ]
        assert rows[0] == names
        return [[cell or None for cell in row] for row in rows[1:] if any(row)]

    objects_in(folder, "{}.csv", content)
    with as_file(folder, "{}.csv", content) as file:
        table = pa.concat_tables(chunk.table for chunk in chunks_of(delimited.read, file))
    ours = [list(row.values()) for row in table.to_pylist()]
    for delimiter in ",;\t" if table.num_columns > 1 else "":
        if (theirs := other_reading(cells, table.column_names, delimiter)) is not None:
            full = [row for row in theirs if any(c and c.strip(delimited.BLANK) for c in row)]
            assert ours in (theirs, full) or len(full) < len(ours) < len(theirs), (ours, theirs)


def geoparquet_seeds(folder):
    """Metadata that serves as GeoParquet's and as GeoArrow's. The table is left in the folder."""
    path, seeds = folder / "geo.parquet", []
    frame = geopandas.GeoDataFrame({"tile_id": ["a", "b"]}, geometry=SHAPES[:2], crs=32616)
    frame.to_parquet(path, write_covering_bbox=True)
    geo = json.loads(pq.read_schema(path).metadata[b"geo"])
    for crs in {}, {"crs": "EPSG:4326", "edges": "spherical"}, {"crs": None}, {"crs": "srid:3857"}:
        seeds.append(geo | crs | {"columns": {"geometry": geo["columns"]["geometry"] | crs}})
    return [json.dumps(seed).encode() for seed in seeds]


def check_geoparquet(content, folder):
    table = pq.ParquetFile(folder / "geo.parquet").read(use_threads=False)
    extension = {"ARROW:extension:name": "geoarrow.wkb", "ARROW:extension:metadata": content}
    with suppress(InputError), as_file(folder, "{}.parquet", b"") as file:
        describe(file, pa.schema([pa.field("geometry", pa.binary(), metadata=extension)]), None)
    pq.write_table(table.replace_schema_metadata({b"geo": content}), stream := io.BytesIO())
    objects_in(folder, "{}.parquet", stream.getvalue())
    with as_file(folder, "{}.parquet", stream.getvalue()) as file:
        footer = parquet.footer(file)
    assert row_group_boxes(footer.metadata, "geometry").shape == (1, 4)
    ours = other_reading(CRS, footer.empty.crs)
    if ours and (theirs := other_reading(lambda: geopandas.read_parquet(stream).crs)):
        assert ours == theirs, f"{ours} is not {theirs}"
