"""Spans from an image: its runs of equal, non-zero pixels, and how they join into objects."""

import numpy as np
from numba import int32, int64, uint64

from iou_batch.kernels.compiler import Array, helper, kernel, kernel_for
from iou_batch.kernels.spans import END, ROW, START
from iou_batch.kernels.vectors import BYTE_ROWS, LANES, byte_rows, changes, line_of, lowest_bit


def find_runs(image: Array, first_row: int = 0) -> Array:
    """The (row, start, end) of every run, in order."""
    rows, size = byte_rows(image), image.itemsize
    value_bits = np.uint64(2 ** (8 * size - (image.dtype.kind == "f")) - 1)  # -0.0 is zero too
    capacity = 4 * len(image) + image.size // 64
    while True:
        spans = np.empty((capacity + 1, 3), np.int32)
        count = _find_runs(rows, size, value_bits, first_row, spans)
        if count <= capacity:
            return spans[:count]
        capacity = count


def sum_runs(image: Array, first_row: int, spans: Array) -> Array:
    sums = np.zeros(len(spans))
    _sum_runs(image, first_row, spans, sums)
    return sums


@helper
def _add_run(spans: Array, out: int, row: int, start: int, end: int) -> None:
    """Runs that find no room are written over the last one."""
    at = np.uint64(min(out, len(spans) - 1))
    spans[at, ROW], spans[at, START], spans[at, END] = row, start, end


@helper
def _runs_in_line(line: Array, value_bits: np.uint64, row: int, spans: Array, out: int) -> int:
    start = 0
    for x in range(0, len(line), LANES):
        word = changes(line, x)
        while word:
            end = x + lowest_bit(word)
            _add_run(spans, out, row, start, end)
            out += line[np.uint64(start)] & value_bits != 0
            start, word = end, word & (word - np.uint64(1))
    _add_run(spans, out, row, start, len(line))
    return out + (1 if line[np.uint64(start)] & value_bits else 0)


@kernel_for(BYTE_ROWS, int64, uint64, int64, int32[:, ::1])
def _find_runs(rows: Array, size: int, value_bits: np.uint64, first_row: int, spans: Array) -> int:
    """Counts all the runs, even those that find no room."""
    out, width = 0, rows.shape[1] // size
    for y in range(len(rows) if width else 0):
        row = first_row + y
        if size == 1:
            out = _runs_in_line(line_of(rows, y, 0, width, np.uint8), value_bits, row, spans, out)
        elif size == 2:
            out = _runs_in_line(line_of(rows, y, 0, width, np.uint16), value_bits, row, spans, out)
        elif size == 4:
            out = _runs_in_line(line_of(rows, y, 0, width, np.uint32), value_bits, row, spans, out)
        else:
            out = _runs_in_line(line_of(rows, y, 0, width, np.uint64), value_bits, row, spans, out)
    return out


@kernel
def _sum_runs(image: Array, first_row: int, spans: Array, sums: Array) -> None:
    for span in range(len(spans)):
        for x in range(spans[span, START], spans[span, END]):
            sums[span] += image[spans[span, ROW] - first_row, x]
