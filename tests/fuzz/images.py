"""PNG, TIFF, JPEG and VRT, held against GDAL and Pillow."""

import io
import re
import warnings
from contextlib import suppress
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import PIL.Image
import rasterio
import rasterio.shutil
import tifffile
from rasterio.transform import Affine

from iou_batch.errors import InputError
from iou_batch.inputs.rasters.dataset import strictly
from iou_batch.inputs.rasters.embedded_file import embedded_file
from iou_batch.inputs.rasters.gdal_image import GdalImage, band_numbers
from iou_batch.inputs.rasters.image import Window
from iou_batch.inputs.rasters.jpeg import read_jpeg_header
from iou_batch.inputs.rasters.opening import open_mask, read_header
from iou_batch.inputs.rasters.source import Source
from iou_batch.inputs.rasters.vrt_layout import read_layout
from tests.fuzz.files import as_file, other_reading
from tests.inputs.images import patches
from tests.inputs.reading import input_file

SIDE = 64  # of the windows that are read
PLACED = {"crs": "EPSG:32616", "transform": Affine(10, 0, 5e5, 0, -10, 4e6)}
VRT_SOURCES = ("first.tif", "second.tif")


def _values(bands=1, dtype="uint8"):
    return patches(np.random.default_rng(0), bands, 20, 37, dtype, bits=7)


def _by_pillow(mode, format, **options):
    image = PIL.Image.fromarray(np.dstack(_values(3))).convert(mode, palette=PIL.Image.ADAPTIVE)
    image.save(stream := io.BytesIO(), format, **options)
    return stream.getvalue()


def _by_gdal(values, driver="GTiff", scales=None, **options):
    bands, height, width = values.shape
    shape = {"count": bands, "height": height, "width": width, "dtype": values.dtype}
    with warnings.catch_warnings(action="ignore"), rasterio.MemoryFile() as file:
        with file.open(driver=driver, **shape, **options) as dataset:
            dataset.write(values)
            if scales:
                dataset.scales = scales
        return file.read()


def png_seeds(_):
    seeds = [_by_pillow(mode, "PNG") for mode in ("1", "L", "LA", "RGB", "RGBA")]
    seeds += [
        _by_pillow("P", "PNG", bits=4, transparency=0),
        _by_pillow("L", "PNG", transparency=1),
    ]
    return [*seeds, _by_gdal(_values(1, "uint16"), "PNG")]


def tiff_seeds(_):
    tiled = {"tiled": True, "blockxsize": 16, "blockysize": 16}
    degrees = {"crs": "EPSG:4326", "transform": Affine(0.1, 0.01, 5, 0.01, -0.1, 40)}
    seeds = [
        _by_gdal(_values(), **PLACED, nodata=255),
        _by_gdal(_values(), compress="lzw", blockysize=8, **degrees),
        _by_gdal(_values(1, "uint16"), compress="lzw", predictor=2, **tiled),
        _by_gdal(_values(3), compress="deflate", predictor=2, **tiled, **PLACED),
        _by_gdal(_values(2, "int32"), compress="deflate", interleave="band", bigtiff="yes"),
        _by_gdal(_values(1, "float32"), compress="zstd", blockysize=8, nodata=-1.5, scales=[0.5]),
        _by_gdal(_values(1, "float32"), compress="deflate", predictor=3),
        _by_gdal(_values(), compress="lerc", **PLACED | {"crs": "EPSG:2263"}),
        _by_pillow("P", "TIFF", compression="tiff_lzw"),
        _by_pillow("1", "TIFF", compression="packbits"),
    ]
    tifffile.imwrite(stream := io.BytesIO(), _values()[0], byteorder=">", compression="zlib")
    return [*seeds, stream.getvalue()]


def _windows(header):
    corner = Window(max(header.width - SIDE, 1), max(header.height - SIDE, 1), SIDE, SIDE)
    return filter(None, (each.within(header.window) for each in (Window(0, 0, SIDE, SIDE), corner)))


def _read(file):
    read_header(file)
    with open_mask(file) as image:
        return image, [image.read(window).values for window in _windows(image.header)]


def _compare(image, ours, path):
    header = image.header

    def by_gdal():
        with strictly(), rasterio.open(path, driver=header.format) as dataset:
            bands = band_numbers(dataset, alpha=False)
            values = [
                dataset.read(bands, window=rasterio.windows.Window(*w)) for w in _windows(header)
            ]
            return dataset.shape, values, dataset.transform[:6], dataset.crs, dataset.nodata

    if isinstance(image, GdalImage) or (found := other_reading(by_gdal)) is None:
        return
    shape, theirs, transform, crs, nodata = found
    assert (header.height, header.width) == shape
    for own, other in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(own, other, strict=True)
    if header.transform:
        np.testing.assert_allclose(header.transform, transform, rtol=1e-12)
    else:  # rasterio shows a pixel size even where no point is tied to the ground
        assert transform[2] == transform[5] == 0, transform
    if header.crs and crs and header.format == "GTiff":
        assert rasterio.CRS.from_user_input(header.crs) == crs, f"{header.crs} is not {crs}"
    if header.format == "GTiff":
        assert header.nodata == nodata or repr(header.nodata) == repr(nodata), (
            header.nodata,
            nodata,
        )


def check_mask(content, _):
    image, ours = _read(embedded_file(content, "mask"))
    with rasterio.MemoryFile(content) as file:
        _compare(image, ours, file.name)


def check_png(content, folder):
    """Also in the way that a large one is decoded, a band of rows at a time."""
    with suppress(InputError), patch("iou_batch.inputs.rasters.png.WHOLE_BYTES", 0):
        check_mask(content, folder)
    check_mask(content, folder)


def jpeg_seeds(_):
    """Less most of the pixels, which we do not read."""
    seeds = _by_pillow("L", "JPEG"), _by_pillow("RGB", "JPEG", progressive=True, comment="a")
    return [seed[: seed.index(b"\xff\xda") + 32] for seed in seeds]


def check_jpeg(content, _):
    header = read_header(file := embedded_file(content, "image"))
    theirs = other_reading(PIL.Image.open, io.BytesIO(content))
    if theirs and read_jpeg_header(Source(file)):
        ours = header.width, header.height, header.bands
        # Pillow goes by the last of several frames, which libjpeg refuses to decode.
        has_one_frame = len(re.findall(rb"\xff[\xc0-\xc3\xc5-\xc7\xc9-\xcf\xde]", content)) == 1
        assert ours == (*theirs.size, len(theirs.getbands())) or not has_one_frame


def vrt_seeds(folder):
    seeds = []
    for name, values in zip(VRT_SOURCES, (_values(), _values(2, "int16")), strict=True):
        (folder / name).write_bytes(_by_gdal(values, nodata=3, **PLACED))
        rasterio.shutil.copy(folder / name, folder / "seed.vrt", driver="VRT")
        seed = re.sub(
            rb"(<SRS.*?>).*(</SRS>)", rb"\1EPSG:32616\2", (folder / "seed.vrt").read_bytes()
        )
        scaled = b"<NODATA>5</NODATA><ScaleRatio>2</ScaleRatio></SimpleSource>"
        seeds += [seed, seed.replace(b"</SimpleSource>", scaled).replace(b"Simple", b"Complex")]
    return seeds


def check_vrt(content, folder):
    with as_file(folder, "{}.vrt", content) as file:
        header, paths, bands, _ = read_layout(file)
        # No mutated path is followed, by us or by GDAL.
        if not set(paths) <= {str(folder / name) for name in VRT_SOURCES}:
            raise InputError("another source")
        image, ours = _read(replace(file, companions=tuple(map(input_file, paths))))
        # With extreme sizes, GDAL itself gives noise or corrupts its heap.
        sides = [n for band in bands for s in band.sources for n in (*s.taken[2:], *s.placed[2:])]
        is_modest = all(0.01 < side < 2**20 for side in (*sides, header.width, header.height))
        if is_modest and not re.search(rb"(?i)vsi|://|&|overview", content):
            _compare(image, ours, file.path)
