"""The matrix of areas under crowds, each of which hides its own class alone."""

import numpy as np
import pytest

from iou_batch import score
from tests.support import box, rows

SIDE, CLASSES = 24, "abc"


def matrix_of(truths, crowds, predictions, stencil):
    """Each is a list of (tile, class, box)."""

    def table(objects, **more):
        tiles, names, boxes = map(list, zip(*objects, strict=True))
        return rows(*(box(*each) for each in boxes), tile_id=tiles, class_=names, **more)

    truth = table(truths + crowds, iscrowd=[False] * len(truths) + [True] * len(crowds))
    result = score(truth, table(predictions), tile_size=SIDE, stencil=stencil, allow_uncovered=True)
    found = result.confusion.to_pylist()
    cells = {(row["truth_class"], row["predicted_class"]): row["area"] for row in found}
    return {cell: area for cell, area in cells.items() if area > 1e-6 and any(cell)}


def painted(objects):
    images = {name: np.zeros((12, SIDE, SIDE), bool) for name in CLASSES}
    for tile, name, (left, top, right, bottom) in objects:
        images[name][tile, top:bottom, left:right] = True
    return images


@pytest.mark.parametrize("stencil", ["center", "exact"])
def test_against_painted_pixels(stencil):
    rng = np.random.default_rng(0)

    def somewhere(tile, name, left=0, right=SIDE):
        x, y = (
            sorted(rng.choice(np.arange(*ends), 2, False)) for ends in [(left, right), (0, SIDE)]
        )
        return tile, name, (x[0], y[0], x[1], y[1])

    truths, predictions = (
        [somewhere(tile, name) for tile in range(12) for name in CLASSES * 2] for _ in "tp"
    )
    crowds = [
        somewhere(tile, name, 8 * n, 8 * n + 8)
        for tile in range(12)
        for n, name in enumerate(CLASSES)
    ]
    hidden = painted(crowds)
    truth, predicted = (
        {name: image & ~hidden[name] for name, image in painted(side).items()}
        for side in (truths, predictions)
    )
    for side in (truth, predicted):
        side[None] = ~np.any(list(side.values()), axis=0)
    expected = {(a, b): (truth[a] & predicted[b]).sum() for a in truth for b in predicted if a or b}
    assert matrix_of(truths, crowds, predictions, stencil) == pytest.approx(expected)


def test_a_truth_that_only_a_hidden_prediction_covers_is_missed():
    square = (0, 0, 10, 10)
    found = matrix_of([(0, "a", square)], [(0, "b", square)], [(0, "b", square)], "center")
    assert found == {("a", None): 100}
