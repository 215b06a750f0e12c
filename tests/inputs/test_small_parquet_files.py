"""Small Parquet files that are read together give what each gives by itself."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from iou_batch.errors import InputError
from iou_batch.inputs.formats.parquet import read_many
from iou_batch.inputs.reader import Reader
from iou_batch.job.settings import Scoring, Source
from iou_batch.metrics.records import PREDICTION
from tests.inputs.reading import input_file

SQUARE = shapely.box(1, 2, 3, 4)


def table(ids=("a", "a"), geometry=SQUARE.wkb, kind=None, **more):
    shapes = pa.array([geometry] * len(ids), kind or pa.binary())
    return pa.table({"tile_id": pa.array(ids), "geometry": shapes, **more})


def geo(crs, left=0):
    column = {"encoding": "WKB", "bbox": [left, 2, 3, 4], "crs": crs}
    stated = {"primary_column": "geometry", "columns": {"geometry": column}}
    return table().replace_schema_metadata({"geo": json.dumps(stated)})


def geoarrow(crs):
    details = {"name": "geoarrow.wkb", "metadata": json.dumps({"crs": crs})}
    metadata = {f"ARROW:extension:{key}": value for key, value in details.items()}
    return table().cast(table().schema.set(1, pa.field("geometry", pa.binary(), metadata=metadata)))


def with_srid(srid, **options):
    return shapely.to_wkb(shapely.set_srid(SQUARE, srid), include_srid=True, **options)


def categories(prefix):
    words = pa.array([f"{prefix}{n}" for n in range(100)])
    return table(words.cast(pa.dictionary(pa.int8(), pa.string())))


def boxes(xmax):
    return pa.table({"tile_id": ["a"], "xmin": ["0"], "ymin": ["0"], "xmax": [xmax], "ymax": ["9"]})


def written(folder, tables, **options):
    paths = [folder / f"{number}.parquet" for number in range(len(tables))]
    for each, path in zip(tables, paths, strict=True):
        pq.write_table(each, path)
    return [input_file(path, in_folder=True, **options) for path in paths]


def reader():
    return Reader(PREDICTION, Source(path="folder"), Scoring())


def rows_with_spaces(found):
    return [
        row | {"space": reader().space_of(rows.files[0], rows.chunk)}
        for rows in found
        for row in rows.table.to_pylist()
    ]


# The files' tables, and in how many chunks they come.
FOLDERS = {
    "alike": ([table(), table()[:0], table(("b", "c", "d"))], 1),
    "other columns": ([table(), table(score=[0.5, 1]), table(score=[1, 2]), table()], 4),
    "other bounds": ([geo("EPSG:32616", left) for left in range(3)], 1),
    "other CRSs": ([geo("EPSG:32616"), geo("EPSG:32617"), geo("EPSG:32617"), table()], 3),
    "GeoArrow's CRSs": ([geoarrow("EPSG:32616"), geoarrow("EPSG:32617")], 2),
    "one SRID": ([table(geometry=with_srid(32616))] * 2, 1),
    "other SRIDs": ([table(), *(table(geometry=with_srid(n)) for n in (32616, 32617))], 3),
    "text and hex": (
        [table(geometry=g, kind=pa.string()) for g in (SQUARE.wkt, SQUARE.wkb_hex)],
        2,
    ),
    "whole and fractional ids": ([table([1e15]), table([0.5])], 2),
    "commas": ([boxes("1,234"), boxes("1,5")], 2),
    "too many categories": ([categories("a"), categories("b")], None),
}


@pytest.mark.parametrize("name", FOLDERS)
def test_together_as_alone(tmp_path, name):
    tables, chunks = FOLDERS[name]
    files = written(tmp_path, tables)
    together = list(reader().read_many(read_many, files, 5))
    alone = [rows for n, file in enumerate(files, 5) for rows in reader().read(file, n)]
    assert rows_with_spaces(together) == rows_with_spaces(alone)
    assert chunks in (None, len(together))


def test_files_that_are_each_one_tile_go_together(tmp_path):
    files = written(tmp_path, [table(("a", None, "a")), table(("b", "b"))], tile="t")
    assert [len(rows.table) for rows in reader().read_many(read_many, files, 0)] == [5]


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        (table().drop_columns("geometry"), "no geometry column"),
        (table(("a", "b")), "name several"),
        (table(score=[[1], [2]]), "should be text or numbers"),
        (table().replace_schema_metadata({"geo": "{"}), "broken geospatial metadata"),
        (None, "not a whole Parquet file"),
    ],
)
def test_an_error_names_its_file(tmp_path, bad, said):
    files = written(tmp_path, [table(), table(), bad or table(), table()], tile="t")
    if bad is None:
        (tmp_path / "2.parquet").write_bytes(b"PAR1")
        files[2] = input_file(tmp_path / "2.parquet", in_folder=True, tile="t")
    with pytest.raises(InputError, match=rf"/2\.parquet.*{said}"):
        list(reader().read_many(read_many, files, 0))
