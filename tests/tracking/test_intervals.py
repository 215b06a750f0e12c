import re

import numpy as np
import pyarrow as pa
import pytest

import iou_batch
from benchmarks.coverage import CASES, coverage, false_verdicts
from iou_batch.tracking.blocks import blocks_of
from iou_batch.tracking.intervals import SUMMED, score_intervals, students_t
from tests.support import box, rows, town


@pytest.mark.parametrize(
    ("freedom", "risk", "tabled"),
    [(1, 0.05, 12.706), (3, 0.05, 3.182), (5, 0.01, 4.032), (9, 0.001, 4.781), (2, 0.001, 31.599)],
)
def test_students_t(freedom, risk, tabled):
    assert students_t(freedom, risk) == pytest.approx(tabled, rel=2e-4)


def partition(ids, places=None, occupied=None):
    occupied = np.ones(len(ids), bool) if occupied is None else occupied
    blocks = blocks_of(pa.array(ids), places, occupied)
    return sorted(np.flatnonzero((blocks == n) & occupied).tolist() for n in np.unique(blocks))


def runs_of(sizes):
    return [each.tolist() for each in np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])]


@pytest.mark.parametrize("form", ["{}", "t{}", "é{:04d}", "city/img_{}", "a1b{}"])
def test_ids_go_in_their_natural_order(form):
    assert partition([form.format(n) for n in range(120)]) == runs_of([20] * 6)


def test_natural_order_against_a_plain_sort():
    rng = np.random.default_rng(0)
    ids = list({"".join(rng.choice(list("ab123"), rng.integers(0, 6))) for _ in range(400)})[:120]
    parts = [re.split(r"(\d+)", each) for each in ids]
    order = sorted(range(120), key=lambda n: [int(p) if p.isdigit() else p for p in parts[n]])
    assert partition(ids) == sorted(sorted(order[n : n + 20]) for n in range(0, 120, 20))


@pytest.mark.parametrize(
    "form", ["s{}_{}", "city{}/{}", "AOI_{}_x_img{}", "all/s{}_3_{}", "s{}-{}"]
)
def test_a_scene_is_never_cut(form):
    sizes = [3, 40, 7, 1, 20]
    ids = [form.format(scene, n) for scene, size in enumerate(sizes) for n in range(size)]
    assert partition(ids) == runs_of(sizes)


def test_strays_do_not_make_one_scene_a_single_block():
    assert len(partition([f"city_{n}" for n in range(100)] + ["stray_1"])) == 6


def test_empty_tiles_fill_no_block():
    occupied = np.arange(600) < 12
    assert partition([f"t{n}" for n in range(600)], occupied=occupied) == runs_of([2] * 6)


def test_places_come_before_ids_even_across_180():
    square = 0.01 * np.stack(np.divmod(np.arange(36), 6), axis=1)
    places = np.concatenate([square + corner for corner in ((179.98, 5), (170, 9), (-170, 0))])
    places[:, 0] = (places[:, 0] + 180) % 360 - 180
    assert partition([f"s{n % 7}_{n}" for n in range(108)], places) == runs_of([36] * 3)


def test_one_area_is_cut_into_compact_blocks():
    places = 0.01 * np.stack(np.divmod(np.arange(24 * 18), 18), axis=1)
    blocks = partition([f"t{n}" for n in range(len(places))], places)
    assert [len(each) for each in blocks] == [72] * 6
    assert all(np.ptp(places[each], axis=0).max() < 0.12 for each in blocks)


def test_the_intervals_are_those_of_scoring_again_without_each_block():
    tiles, truth, first = town(tiles=24)
    second = first.filter(np.arange(len(first)) % 3 > 0)

    def scored(predictions, kept=tiles):
        return iou_batch.score(truth, predictions, kept, set={"tiles.subset": True})

    a, b = scored(first), scored(second)
    occupied = np.isin(tiles["tile_id"], truth["tile_id"])
    blocks = blocks_of(tiles["tile_id"].combine_chunks(), None, occupied)
    without = [[scored(p, tiles.filter(blocks != n)) for n in range(6)] for p in (first, second)]
    changes = {
        row["score"]: row for row in reversed(iou_batch.compare(a, b).changes[:11].to_pylist())
    }

    def in_errors(width, values):
        return width / 2 / (np.sqrt(5) * np.std(values))

    for name in ("iou", "miou", "f1", "mean_tile_iou"):
        before, after = (np.array([run.overall[name] for run in each]) for each in without)
        change, odds = changes[name], [p / (1 - p) for p in score_intervals(a)[name]]
        # Student's t at 97% is 3.00 for six equal blocks, and 3.30 for five.
        assert 3 < in_errors(change["high"] - change["low"], after - before) < 3.3
        assert 3 < in_errors(np.log(odds[1] / odds[0]), np.log(before / (1 - before))) < 3.3
        assert change["high"] + change["low"] == pytest.approx(2 * change["change"])


def widths_scored(widths, ids=None, **columns):
    ids = ids or [f"t{n}" for n in range(len(widths))]
    truth, predictions = (
        rows(*(box(0, 0, width, 10) for width in each), tile_id=ids, **columns)
        for each in ([100] * len(widths), widths)
    )
    return iou_batch.score(truth, predictions, tile_size=128)


@pytest.mark.parametrize(
    ("after", "ids", "note"),
    [
        ([60, 61, 62], None, "these runs have 3"),
        (list(range(60, 90)), [f"s{n % 3}_{n}" for n in range(30)], "these runs have 3"),
        ([60] * 12, None, "not by the same amount"),
        ([50, 51, 52] + [90] * 9, None, "differ in 4 of the 6"),
    ],
)
def test_with_too_little_to_go_on_there_is_no_verdict(after, ids, note):
    a, b = widths_scored([90] * len(after), ids), widths_scored(after, ids)
    comparison = iou_batch.compare(a, b)
    assert comparison.changes["low"].null_count == len(comparison.changes)
    assert "with no interval to say" in comparison.verdict
    assert note in comparison.notes[0]
    assert score_intervals(a) == {}


def test_a_rare_class_has_no_interval_nor_has_a_mean_that_rests_on_it():
    classes = ["rare"] * 8 + ["usual"] * 52
    a, b = (
        widths_scored([top - n % 7 * top // 30 for n in range(60)], class_=classes)
        for top in (90, 60)
    )
    changes = iou_batch.compare(a, b).changes.to_pylist()
    bounded = {(row["class"], row["score"]) for row in changes if row["low"] is not None}
    assert {(None, "iou"), ("usual", "iou")} <= bounded
    assert not {(None, "miou"), ("rare", "iou")} & bounded


@pytest.mark.parametrize(
    ("case", "least"),
    [
        ("4 independent tiles", 0.93),
        ("10 tiles of very skewed sizes", 0.93),
        ("200 independent tiles", 0.93),
        ("10 scenes of 20, by place", 0.9),
        ("10 scenes of 20, by prefix", 0.9),
        ("10 scenes of 20, by order", 0.9),
    ],
)
def test_coverage_by_simulation(case, least):
    found = coverage(CASES[case], trials=400)
    assert min(*found.change_held, *found.score_held) >= least
    assert found.change_given[SUMMED.index("iou")] > 0.9
    assert found.change_held.mean() < 0.995  # nor are they uselessly wide


def test_of_equal_models_none_is_called_better():
    assert false_verdicts(CASES["10 scenes of 20, by prefix"], runs=5, trials=200) <= 0.05
