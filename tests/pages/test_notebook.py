import iou_batch
from tests.pages.scenes import HOSTILE, hostile, words_of
from tests.support import box, rows, town


def test_repr_has_the_headline_and_the_place(demo):
    assert repr(demo) == (
        f"<Result 'demo': 8 tiles, IoU {demo.overall['iou']:.3f}, F1 {demo.overall['f1']:.3f}, "
        f"AP {demo.overall['ap']:.3f}, at '{demo.path}'>"
    )
    result = iou_batch.score(rows(box(0, 0, 4, 4)), rows(box(0, 0, 4, 2)), tile_size=8)
    assert repr(result) == "<Result 'score': 1 tile, IoU 0.500, F1 1.000, in memory>"


def test_the_notebook_view_is_a_short_table():
    tiles, truth, predictions = town(tiles=30, classes=[f"c{n}" for n in range(25)])
    result = iou_batch.score(truth, predictions, tiles)
    words = words_of(result._repr_html_())
    assert f"All {result.overall['iou']:.3f} {result.overall['f1']:.3f}" in words
    assert "5 more are in" in words


def test_names_stay_text(tmp_path):
    result = hostile(tmp_path)
    assert "<img" not in result._repr_html_()
    assert HOSTILE in words_of(result._repr_html_())
    assert repr(result).isprintable()
