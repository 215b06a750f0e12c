"""Objects from mask images: connected pixels of one value, or all the pixels of one instance."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from iou_batch.errors import InputError
from iou_batch.job.settings import Mask
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.components import components
from iou_batch.kernels.ragged import group
from iou_batch.kernels.runs import find_runs, sum_runs, touching_runs
from iou_batch.kernels.spans import END, ROW, START, Spans
from iou_batch.phrases import some


class MaskObjects(NamedTuple):
    stencils: Spans
    values: Array  # the pixel value of each object; for probabilities, their mean


def objects_in_mask(bands: Iterable[tuple[int, Array]], mask: Mask, path: str) -> MaskObjects:
    """`bands` gives the image from top to bottom, as (first row, pixels)."""
    found = [_runs(band, top, mask, path) for top, band in bands]
    spans, values = (np.concatenate(each) for each in zip(*found, strict=True))
    if mask.values != "probability":
        _check_values(values[values != mask.ignore], mask, path)
    if mask.values == "instances":
        keys = values
    else:
        a, b = touching_runs(spans)
        joined = slice(None) if mask.values == "probability" else values[a] == values[b]
        keys = components(len(spans), a[joined], b[joined])
    _, first, owners = np.unique(keys, return_index=True, return_inverse=True)
    stencils = Spans(*group(owners, spans, len(first)))
    if mask.values != "probability":
        return MaskObjects(stencils, values[first])
    areas = np.bincount(owners, spans[:, END] - spans[:, START])
    return MaskObjects(stencils, np.bincount(owners, values) / areas)


def _runs(band: Array, top: int, mask: Mask, path: str) -> tuple[Array, Array]:
    """The runs, each with its value or its sum of probabilities."""
    if mask.values != "probability":
        spans = find_runs(band, top)
        return spans, band[spans[:, ROW] - top, spans[:, START]].astype(np.float64)
    full = np.iinfo(band.dtype).max if band.dtype.kind == "u" else 1
    for extreme in (band.min(), band.max()):
        if not 0 <= extreme <= full:
            raise InputError(f"{path} holds {extreme}, which is no probability from 0 to 1.")
    spans = find_runs((band >= mask.threshold * full).view(np.uint8), top)
    return spans, sum_runs(band, top, spans) / full


def _check_values(values: Array, mask: Mask, path: str) -> None:
    distinct = np.unique(values)
    odd = distinct[~np.isfinite(distinct) | (distinct != np.rint(distinct)) | (distinct < 0)]
    if len(odd) or (mask.values == "binary" and len(distinct) > 1):
        shown = some(
            float(f"{v:g}") if len(odd) else int(v) for v in (odd if len(odd) else distinct)
        )
        raise InputError(
            f'{path} holds the values {shown}, which do not fit mask.values = "{mask.values}". '
            'Set it to what they are: "binary", "classes", "instances" or "probability".'
        )
