"""A look at a part of a mask, before the job reads them all."""

import math

import numpy as np

from iou_batch.inputs.input_file import InputFile
from iou_batch.inputs.rasters.opening import open_mask
from iou_batch.job.settings import Mask

SAMPLE_PIXELS = 1 << 20


def runs_per_byte(file: InputFile, mask: Mask) -> float:
    """About how many runs of pixels the file has, for each of its bytes."""
    with open_mask(file) as image:
        header = image.header
        rows = min(max(SAMPLE_PIXELS // header.width, 1), header.height)
        values = image.read(header.window._replace(height=rows), [0]).values[0]
    if mask.values == "probability":
        values = values >= mask.threshold * np.nanmax(values, initial=0)
    changes = np.count_nonzero(values[:, 1:] != values[:, :-1])
    return changes / 2 * header.height / rows / max(file.entry.size, 1)


def roughly(density: float) -> float:
    """In coarse steps, so that a change to the sampled file does not move every batch's ends."""
    return float(2 ** (round(2 * math.log2(density)) / 2)) if density > 0 else 0.0
