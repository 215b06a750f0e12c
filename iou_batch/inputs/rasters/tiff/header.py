"""A TIFF's header, from its tags."""

import math
import re
from functools import lru_cache

import numpy as np

from iou_batch.inputs.rasters.image import Header
from iou_batch.inputs.rasters.tiff import tags as tag
from iou_batch.inputs.rasters.tiff.georeferencing import georeferencing
from iou_batch.inputs.rasters.tiff.layout import Layout
from iou_batch.inputs.rasters.tiff.tags import Tags

WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE, YCBCR = 0, 1, 2, 3, 6
UNSIGNED, SIGNED, FLOAT = 1, 2, 3
ALPHAS = (1, 2)  # of the kinds of extra sample
DTYPES = {(UNSIGNED, bits): "uint8" for bits in range(1, 8)}
DTYPES |= {(UNSIGNED, bits): f"uint{bits}" for bits in (8, 16, 32, 64)}
DTYPES |= {(SIGNED, bits): f"int{bits}" for bits in (8, 16, 32, 64)}
DTYPES |= {(FLOAT, bits): f"float{bits}" for bits in (32, 64)}

# GDAL's own tag is XML, with items for the bands' scales, offsets and meanings.
SCALING_ITEM = re.compile(rb'sample="(\d{1,5})" role="(scale|offset)">([-+.\deE]{1,40})</Item>')
UNUSUAL_ITEM = re.compile(rb'role="colorinterp">alpha|NODATA_VALUES', re.IGNORECASE)
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def header_from_tags(layout: Layout) -> Header | None:
    """None for an unusual file, which is left to GDAL."""
    tags = layout.tags
    dtype = DTYPES.get((tags.integer(tag.SAMPLE_FORMAT, UNSIGNED), layout.bits))
    photometric = tags.integer(tag.PHOTOMETRIC, BLACK_IS_ZERO)
    if not dtype or (photometric > PALETTE and photometric != YCBCR):
        return None
    bands, nodata, scaling = layout.samples, None, None
    if bands > 1:
        extras = tags.integers(tag.EXTRA_SAMPLES)
        if len(extras) >= bands or len(set(tags.integers(tag.BITS))) > 1:
            return None
        bands -= sum(kind in ALPHAS for kind in extras)
    try:
        if tag.GDAL_NODATA in tags.entries:
            nodata = _nodata(tags.text(tag.GDAL_NODATA), dtype)
        if tag.GDAL_METADATA in tags.entries:
            scaling = _scaling(tags.text(tag.GDAL_METADATA), bands)
    except ValueError:
        return None
    return Header(
        layout.width,
        layout.height,
        *georeferencing(tags),
        "GTiff",
        dtype,
        layout.bits,
        bands,
        nodata,
        scaling or (),
        _palette(tags),
        photometric == WHITE_IS_ZERO,
        (layout.block_width, layout.block_height),
    )


def _palette(tags: Tags) -> bytes | None:
    """Whatever the photometric tag says: GDAL leaves that as grey if a palette is added late."""
    if not (content := tags.content(tag.COLOUR_MAP)):
        return None
    if len(content) % 6:
        raise tags.damaged("its palette is garbled")
    levels = np.frombuffer(content, f"{tags.order}u2").reshape(3, -1)
    shift = 8 if levels.max() > 255 else 0  # some writers store 8 bits where 16 are due
    return bytes((levels >> shift).astype(np.uint8).T.tobytes())


@lru_cache(maxsize=16)
def _nodata(text: bytes, dtype: str) -> float | None:
    """None if no pixel could have the value."""
    if b"_" in text:  # Python reads 1_0 as 10, and GDAL as 1
        raise ValueError(text)
    value = float(text.partition(b"\0")[0])
    if "int" in dtype:
        return value if np.iinfo(dtype).min <= value <= np.iinfo(dtype).max else None
    if dtype == "float64" or not math.isfinite(value):
        return value
    if math.isclose(abs(value), LARGEST_FLOAT32, rel_tol=1e-10):  # written with too few digits
        return math.copysign(LARGEST_FLOAT32, value)
    with np.errstate(over="ignore"):
        return float(np.float32(value))


def _scaling(metadata: bytes, bands: int) -> tuple[tuple[float, float], ...]:
    """It raises ValueError for metadata that takes GDAL to understand."""
    items = SCALING_ITEM.findall(metadata)
    named = metadata.count(b'role="scale"') + metadata.count(b'role="offset"')
    if len(items) != named or UNUSUAL_ITEM.search(metadata):
        raise ValueError(metadata)
    found = {(int(band), role): float(value) for band, role, value in items}
    scaling = [
        (found.get((n, b"scale"), 1.0), found.get((n, b"offset"), 0.0)) for n in range(bands)
    ]
    return tuple(scaling) if set(scaling) != {(1, 0)} else ()
