"""Files that must stop a run with a message, rather than be scored, hang or crash."""

import struct
from contextlib import suppress

import numpy as np
import pytest
import rasterio.shutil
import tifffile

from iou_batch import score
from iou_batch.errors import InputError
from iou_batch.inputs.rasters.embedded_file import embedded_file
from iou_batch.inputs.rasters.image import Window
from iou_batch.inputs.rasters.opening import open_mask, read_header
from tests.inputs.images import patches, read_whole
from tests.inputs.reading import input_file, written
from tests.inputs.test_rasters import UTM, save

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

RGB = patches(np.random.default_rng(0), 3, 40, 50)
GREY = RGB[:1]
TILED = {"tiled": True, "blockxsize": 32, "blockysize": 16}
MUTATIONS = 150


def refused(file, reason):
    with pytest.raises(InputError, match=reason) as caught, open_mask(file):
        pass
    return str(caught.value).startswith(file.path)


def with_tags(file, **values):
    with tifffile.TiffFile(file.path, mode="r+") as image:
        for name, value in values.items():
            image.pages[0].tags[name].overwrite(value, dtype="I")
    return input_file(file.path)


@pytest.mark.parametrize(
    ("values", "options", "reason"),
    [
        (GREY, {"driver": "JPEG"}, "as JPEG"),
        (RGB, {"compress": "jpeg", "photometric": "ycbcr"}, "as JPEG"),
        (RGB, {"compress": "webp"}, "lossy WEBP"),
        (np.concatenate([RGB, GREY]), {"compress": "webp"}, "lossy WEBP"),
        (GREY, {"compress": "lerc", "max_z_error": 1}, "LERC with errors of up to 1,"),
        (GREY, {"compress": "lerc_deflate", "max_z_error": 2}, "LERC"),
        (GREY / np.float32(7), {"compress": "lerc_zstd", "max_z_error": 0.01}, "LERC"),
        (GREY.astype(np.complex64), {}, "complex numbers"),
        (np.concatenate([RGB, GREY]), {"photometric": "cmyk"}, "colour space"),
        (GREY * 0, {"sparse_ok": True, **TILED}, "writer was killed"),
    ],
)
def test_files_that_serve_only_as_imagery(tmp_path, values, options, reason):
    file = save(tmp_path / "a.tif", *values, **options)
    assert refused(file, reason)
    assert read_header(file)[:2] == (50, 40)


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({"Compression": 50002}, "JXL"),
        ({"Compression": 34712}, "COMPRESS=DEFLATE"),
        ({"StripOffsets": 0}, "writer was killed"),
        ({"SamplesPerPixel": 65281}, "65,281 samples a pixel"),
        ({"ImageWidth": 2**30}, "too short"),
        ({"ImageLength": 2**30}, "blocks, but it lists 1 "),
        ({"ImageWidth": 0}, "claims 0 x 40"),
    ],
)
def test_altered_tags(tmp_path, tags, reason):
    assert refused(with_tags(save(tmp_path / "a.tif", *GREY), **tags), reason)


def test_several_pages(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB[:2], photometric="minisblack")
    assert refused(input_file(tmp_path / "a.tif"), "several pages")


def test_a_turned_image(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", GREY[0], extratags=[(274, "H", 1, 3)])
    assert refused(input_file(tmp_path / "a.tif"), "Orientation tag 3")


def test_directories_in_a_circle(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", GREY[0], subfiletype=1)
    content = bytearray((tmp_path / "a.tif").read_bytes())
    struct.pack_into("<I", content, 10 + 12 * content[8], 8)
    assert refused(written(tmp_path / "a.tif", content), "has no end")


@pytest.mark.parametrize("compress", ["none", "deflate", "lzw", "zstd", "packbits"])
def test_a_bad_block(tmp_path, compress):
    file = save(tmp_path / "a.tif", *GREY, compress=compress, **TILED)
    content = file.read()
    with tifffile.TiffFile(file.path) as image:
        offset, lengths = image.pages[0].dataoffsets[3], list(image.pages[0].databytecounts)
    spoilt = [content[: offset + 9]]
    if compress not in ("none", "packbits"):  # in those, any bytes are pixels
        spoilt.append(content[:offset] + b"\xff" * 9 + content[offset + 9 :])
    lengths[3] //= 2
    spoilt.append(with_tags(file, TileByteCounts=lengths).read())
    for each in spoilt:
        with pytest.raises(InputError, match=r"b\.tif is a damaged GTiff"):
            read_whole(written(tmp_path / "b.tif", each))


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (GREY, {"compress": "deflate", "predictor": 2, "nodata": 255, **TILED, **UTM}),
        (GREY, {"compress": "lzw", "blockysize": 7, "bigtiff": "yes", **UTM}),
        (RGB, {"compress": "zstd", "interleave": "band", **TILED}),
        (RGB.astype(np.float32), {"nodata": np.nan, **UTM}),
        (GREY, {"compress": "lerc_zstd", "valid": GREY[0] > 9}),
        (GREY % 16, {"nbits": 4, "palette": {0: (1, 2, 3)}, **UTM, "crs": "EPSG:2263"}),
        (GREY, {"driver": "COG", "blocksize": 16, **UTM}),
        (RGB, {"driver": "PNG"}),
        (RGB, {"driver": "JPEG"}),
    ],
)
def test_garbled_bytes_give_pixels_or_a_message(tmp_path, values, options):
    sound = np.frombuffer(save(tmp_path / "a.tif", *values, **options).read(), np.uint8)
    rng, read = np.random.default_rng(0), 0
    for _ in range(MUTATIONS):
        content = sound.copy()
        places = rng.integers(0, min(len(sound), rng.choice([250, 700, 10**6])), rng.integers(1, 4))
        content[places] = rng.choice([0, 1, 2, 3, 255, *rng.integers(0, 256, 5)], len(places))
        file = embedded_file(content.tobytes(), "a")
        with suppress(InputError):
            assert min(read_header(file)[:2]) > 0
        with suppress(InputError), open_mask(file) as image:
            header = image.header
            assert header.width * header.height * header.bands < 2**28
            window = Window(0, 0, 60, 60).within(header.window)
            assert image.read(window).values.shape == (header.bands, window.height, window.width)
            read += 1
    assert read < MUTATIONS


@pytest.mark.parametrize("path", ["truth/a.tif", "truth", "truth/*.tif"])
def test_a_mask_band_in_a_file_of_its_own(tmp_path, path):
    (tmp_path / "truth").mkdir()
    raster, truth = tmp_path / "truth/a.tif", tmp_path / path
    grid = {"crs": "EPSG:32616", "transform": rasterio.Affine(1, 0, 5e5, 0, -1, 4e6)}
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False),
        rasterio.open(raster, "w", "GTiff", 8, 8, 1, dtype="uint8", **grid) as file,
    ):
        file.write(np.ones((8, 8), np.uint8), 1)
        file.write_mask(np.tri(8, dtype=bool))
    with pytest.raises(InputError, match=r"a\.tif\.msk says where .* -of COG"):
        score(truth, truth)
    rasterio.shutil.copy(raster, tmp_path / "whole.tif", driver="COG")
    assert score(tmp_path / "whole.tif", tmp_path / "whole.tif").overall["truth_area"] == 36
