"""Undoing PNG's row filters, each of which stores a byte as its difference from a guess."""

import numpy as np

from iou_batch.kernels.compiler import Array, kernel

NONE, LEFT, ABOVE, AVERAGE, PAETH = range(5)


@kernel
def unfilter(filtered: Array, rows: Array) -> None:
    """One byte a pixel. A filtered row starts with its filter; `rows`, with a row of zeros."""
    for y in range(len(filtered)):
        kind, stored, above, row = filtered[y, 0], filtered[y, 1:], rows[y], rows[y + 1]
        left = corner = 0
        if kind == LEFT:
            for x in range(len(row)):
                left += stored[x]
                row[x] = left
        elif kind <= ABOVE:
            for x in range(len(row)):
                row[x] = stored[x] + (above[x] if kind == ABOVE else 0)
        else:
            for x in range(len(row)):
                up = np.int64(above[x]).item()
                guess = (left + up) >> 1
                if kind == PAETH:
                    a, b, c = abs(up - corner), abs(left - corner), abs(left + up - 2 * corner)
                    guess = left if a <= b and a <= c else up if b <= c else corner
                left, corner = (stored[x] + guess) & 255, up
                row[x] = left
