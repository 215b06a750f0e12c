import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import shapely

import iou_batch
from iou_batch import InputError
from tests.support import box, rows, town
from tests.tracking.nightly import command, command_json

SETTINGS = {"tiles.group_by": ["aoi"], "scoring.metrics": ["pixels", "objects", "boundary"]}


@pytest.fixture(scope="module")
def scene():
    """A town, and a second model that lacks a third of the first one's predictions."""
    tiles, truth, predictions = town(tiles=40)
    aoi = pa.array([None, 1, 2, 2] * 10)
    worse = predictions.filter(np.arange(len(predictions)) % 3 > 0)
    return tiles.set_column(3, "aoi", aoi), truth, predictions, worse


@pytest.fixture(scope="module")
def runs(scene):
    tiles, truth, *models = scene
    return [iou_batch.score(truth, model, tiles, set=SETTINGS) for model in models]


def overall(comparison):
    whole = (r for r in comparison.changes.to_pylist() if not (r["group_by"] or r["class"]))
    return {row["score"]: row for row in whole}


def test_every_figure_is_the_runs_own(runs):
    changes = iou_batch.compare(*runs).changes.to_pylist()
    for side, run in zip("ab", runs, strict=True):
        tables = (run.summary, run.groups, run.group_totals)
        own = [run.overall, *(row for table in tables for row in table.to_pylist())]
        by_key = {(r.get("group_by"), r.get("value"), r.get("class")): r for r in own}
        assert {(r["group_by"], r["value"], r["class"]) for r in changes} == set(by_key)
        for row in changes:
            expected = by_key[row["group_by"], row["value"], row["class"]][row["score"]]
            assert row[side] == pytest.approx(expected, abs=1e-12), row


def test_intervals(runs):
    comparison = iou_batch.compare(*runs)
    scores = overall(comparison)
    for name in ("iou", "miou", "boundary_iou", "recall", "f1"):
        assert scores[name]["low"] < scores[name]["change"] < scores[name]["high"] < 0
    assert scores["ap"]["change"] < 0
    assert scores["ap"]["low"] is None
    assert any("no interval" in note for note in comparison.notes)
    assert comparison.changes.equals(iou_batch.compare(*runs).changes)


def test_a_run_against_itself_has_no_interval(runs):
    comparison = iou_batch.compare(runs[0], runs[0])
    assert set(comparison.changes["change"].to_pylist()) == {0}
    assert comparison.changes["low"].null_count == len(comparison.changes)
    assert comparison.verdict.endswith("it equals score (2).")


def test_runs_over_different_tiles(scene, runs):
    tiles, truth, predictions, worse = scene
    subset = SETTINGS | {"tiles.subset": True}
    a, b = (iou_batch.score(truth, each, tiles[:30], set=subset) for each in (predictions, worse))
    comparison = iou_batch.compare(runs[0], b)
    assert (
        "over the 30 that they share, without AP, and leave out 10 of score (1)."
        in comparison.notes[0]
    )
    assert overall(comparison)["iou"]["a"] == a.overall["iou"]
    assert "ap" not in overall(comparison)
    with pytest.raises(InputError, match=r"by ap\. It is no sum over tiles, and the runs cover"):
        iou_batch.compare(runs[0], b, by="ap")
    with pytest.raises(InputError, match="no tile in common"):
        iou_batch.compare(a, iou_batch.score(truth, worse, tiles[30:], set=subset))


def test_with_no_tile_list_a_false_alarm_on_a_new_tile_counts():
    truth = rows(box(0, 0, 10, 10))
    noisy = rows(box(0, 0, 10, 10), box(0, 0, 10, 10), tile_id=["a", "b"])
    comparison = iou_batch.compare(
        *(iou_batch.score(truth, p, tile_size=16) for p in (truth, noisy))
    )
    assert overall(comparison)["iou"]["change"] == -0.5
    assert overall(comparison)["iou"]["low"] is None
    assert comparison.tiles["fp_b"].to_pylist() == [1, 0]
    assert comparison.extremes(5)[0].select(["tile_id", "lost"]).to_pylist() == [
        {"tile_id": "b", "lost": 100}
    ]


def test_grids_of_different_sizes_are_not_paired():
    layer = pa.table({"geometry": shapely.to_wkb([box(9, 50, 9.0002, 50.0002)])})
    crs = {"truth.crs": "EPSG:4326", "predictions.crs": "EPSG:4326"}
    a, b = (iou_batch.score(layer, layer, tile_size=size, set=crs) for size in (256, 512))
    assert overall(iou_batch.compare(a, a))["iou"]["change"] == 0
    with pytest.raises(
        InputError, match=r"\(1\) used tiles.size = 256 .*\(2\) used tiles.size = 512"
    ):
        iou_batch.compare(a, b)


def test_other_rules_and_other_truth_are_said(scene, runs):
    tiles, truth, predictions, _ = scene
    stricter = iou_batch.score(truth, predictions, tiles, iou_threshold=0.75, metrics=["objects"])
    comparison = iou_batch.compare(runs[0], stricter)
    assert "iou_threshold 0.5 -> 0.75" in comparison.notes[0]
    assert overall(comparison)["iou"]["change"] is None
    (worst,) = comparison.extremes(1)[0].to_pylist()
    assert worst["lost"] == worst["fp_b"] + worst["fn_b"] - worst["fp_a"] - worst["fn_a"]
    assert worst["lost"] == pc.max(comparison.tiles["lost"]).as_py() > 0
    relabelled = iou_batch.score(truth[1:], predictions, tiles)
    assert "truth differs on 1 of the tiles" in iou_batch.compare(runs[0], relabelled).notes[0]


def test_a_grid_that_a_job_chose_is_named_in_the_error(tmp_path):
    layer = pa.table({"geometry": shapely.to_wkb([box(9, 50, 9.0002, 50.0002)])})
    crs = {"truth.crs": "EPSG:4326", "predictions.crs": "EPSG:4326"}
    pq.write_table(layer, path := tmp_path / "layer.parquet")
    a = iou_batch.score(path, path, name="own", set=crs, output=tmp_path / "own")
    b = iou_batch.score(layer, layer, name="odd", tile_size=300, set=crs)
    with pytest.raises(InputError, match=r"own used tiles.size = \d+ .*odd used tiles.size = 300"):
        iou_batch.compare(a, b)


def test_tiles_are_ranked_by_what_they_lost():
    """A speck falls from 1 to 0, and a field only to 0.5. `swapped` has as much wrong as before."""
    ids = ["speck", "field", "swapped"]
    truth = rows(box(0, 0, 1, 1), box(0, 0, 20, 20), box(0, 0, 10, 10), tile_id=ids)
    a = rows(box(0, 0, 1, 1), box(0, 0, 20, 20), box(0, 0, 15, 10), tile_id=ids)
    b = rows(box(5, 5, 6, 6), box(0, 0, 10, 20), box(0, 0, 5, 10), tile_id=ids)
    first, second = (iou_batch.score(truth, each, tile_size=32) for each in (a, b))
    lost, gained = iou_batch.compare(first, second).extremes(5)
    assert lost["tile_id"].to_pylist() == ["field", "speck", "swapped"]
    assert (lost["lost"].to_pylist(), len(gained)) == ([200, 2, 0], 0)
    assert iou_batch.compare(second, first).extremes(5)[1]["tile_id"].equals(lost["tile_id"])


def test_the_command(nightly, tmp_path):
    a, b = nightly.score(1, 80), nightly.score(2, 90, south=60, pools=80)
    printed = command_json("compare", a.path, nightly.output, "--output", tmp_path / "out")
    assert (printed["a"], printed["b"]) == (a.run, b.run)
    assert [tile["tile_id"] for tile in printed["lost"]] == ["s1", "s2"]
    assert [tile["change"] for tile in printed["gained"]] == pytest.approx([0.05, 0.05])
    assert pq.read_table(tmp_path / "out/changes.parquet").to_pylist() == printed["changes"]
    assert pq.read_table(tmp_path / "out/tile_changes.parquet")[:2].to_pylist() == printed["lost"]
    nightly.run(2)
    assert command_json("compare", nightly.output) == printed
    text = command("compare", nightly.job, "--report", tmp_path / "changes.html").stdout
    assert all(words in text for words in ("aoi = south", "-0.1000", "lost most"))
    assert b.run in (tmp_path / "changes.html").read_text()
