"""A small input for each fault that the fuzzer has found in a reader of inputs."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rasterio
import tifffile

from iou_batch.errors import InputError
from iou_batch.inputs.formats import delimited, parquet, voc
from iou_batch.inputs.formats.parquet_bounds import row_group_boxes
from iou_batch.inputs.formats.yolo_names import class_names
from iou_batch.inputs.rasters.opening import read_header
from tests.inputs.images import read_whole
from tests.inputs.reading import chunks_of, columns_of, input_file, written
from tests.inputs.test_vrt import listed, mosaic, saved, source, write

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

PLACED = [(33550, "d", 3, (10, 10, 0)), (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0))]
PROJECTED, AS_POINTS, UTM = (1024, 0, 1, 1), (1025, 0, 1, 2), (3072, 0, 1, 32616)


def tiff(folder, *tags, dtype="uint8", **options):
    tifffile.imwrite(stream := io.BytesIO(), np.ones((2, 2), dtype), extratags=tags, **options)
    return written(folder / "a.tif", stream.getvalue())


@pytest.mark.parametrize("name", [r"\U99999999", r"\U00110000", r"\ud800"])
def test_a_class_name_with_an_escape_that_is_no_character(tmp_path, name):
    with pytest.raises(InputError, match=r"data\.yaml"):
        class_names(written(tmp_path / "data.yaml", f'names: ["{name}"]'))


def test_a_class_name_escaped_as_in_json(tmp_path):
    file = written(tmp_path / "data.yaml", json.dumps({"names": ["\U0001f697"]}))
    assert class_names(file) == {"0": "\U0001f697"}


def test_a_voc_size_with_thousands_of_digits(tmp_path):
    text = f"<annotation><size><width>{'0' * 5000}7</width></size></annotation>"
    (chunk,) = chunks_of(voc.read, written(tmp_path / "a.xml", text, in_folder=True))
    assert chunk.tiles["width"].to_pylist() == [7]


def test_the_first_row_of_a_csv_file_is_read_like_the_rest(tmp_path):
    file = written(tmp_path / "a.csv", "a,b\n\ufeffx,1\n\ufeffx,2\n")
    assert columns_of(delimited.read, file)["a"] == ["\ufeffx"] * 2


def test_geoparquet_metadata_that_is_nested_deeply(tmp_path):
    pq.write_table(pa.table({"geometry": [b""]}, metadata={"geo": "[" * 100_000}), tmp_path / "a")
    with pytest.raises(InputError, match="broken geospatial metadata"):
        chunks_of(parquet.read, input_file(tmp_path / "a"))


def test_a_geoparquet_box_that_no_float_holds(tmp_path):
    geo = json.dumps({"columns": {"geometry": {"bbox": [0, 0, 10**400, 1]}}})
    pq.write_table(pa.table({"geometry": [b""]}, metadata={"geo": geo}), tmp_path / "a")
    assert np.isnan(row_group_boxes(pq.read_metadata(tmp_path / "a"), "geometry")).all()


@pytest.mark.parametrize(
    "keys",
    [
        (1, 1, 0, 1, *PROJECTED, *UTM),  # more than it says
        (1, 1, 0, 3, *PROJECTED, *AS_POINTS, 2054, 8, 1, 0),  # a value in a tag that is not there
        (2, 1, 0, 3, *PROJECTED, *AS_POINTS, *UTM),  # an unknown version
    ],
)
def test_irregular_geotiff_keys_mean_what_they_do_to_gdal(tmp_path, keys):
    header = read_header(file := tiff(tmp_path, *PLACED, (34735, "H", len(keys), keys)))
    with rasterio.open(file.path) as dataset:
        assert header.transform == dataset.transform[:6]
        assert (header.crs == "EPSG:32616") == (dataset.crs == "EPSG:32616")


@pytest.mark.parametrize("text", ["1e99", "-1e99", "1_0"])
def test_odd_nodata_means_what_it_does_to_gdal(tmp_path, text):
    file = tiff(tmp_path, (42113, "s", 0, text), dtype="float32")
    with rasterio.open(file.path) as dataset:
        assert read_header(file).nodata == dataset.nodata


def test_nodata_that_is_not_text(tmp_path):
    with pytest.raises(InputError, match="tag 42113 is garbled"):
        read_header(tiff(tmp_path, (42113, "H", 1, ord("7"))))


def test_a_predictor_with_two_values(tmp_path):
    content = tiff(tmp_path, compression="zlib", predictor=True).read()
    doubled = content.replace(b"\x3d\1\3\0\1", b"\x3d\1\3\0\2")
    with pytest.raises(InputError, match="tag 317 is garbled"):
        read_whole(written(tmp_path / "b.tif", doubled))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (mosaic(source("a.tif"), size=2**32 + 8), "out of range"),
        (mosaic(source("a.tif", extra="<NODATA>1_0</NODATA>")), "no number"),
        (mosaic(source("a.tif", placed=("\u0663", 0, 8, 8))), "no number"),
        (mosaic(source("a.tif", taken=(0, 0, 8, 1e-320))), "has the rectangle"),
    ],
    ids=["size", "underscore", "script", "rectangle"],
)
def test_numbers_in_a_vrt_that_gdal_reads_otherwise(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_header(written(tmp_path / "a.vrt", text))


def test_nodata_in_a_vrt_that_is_nearly_whole(tmp_path):
    write(tmp_path / "a.tif", np.eye(8, dtype="uint8")[None])
    band = "<NoDataValue>3</NoDataValue>" + source("a.tif", extra="<NODATA>1e-320</NODATA>")
    with rasterio.open(path := saved(tmp_path, mosaic(band))) as dataset:
        np.testing.assert_array_equal(read_whole(listed(path)).values, dataset.read())
