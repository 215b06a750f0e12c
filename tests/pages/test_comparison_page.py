import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import iou_batch
from iou_batch.pages.comparison import comparison_page
from tests.pages.scenes import markings_in, scored, scored_town, two_boxes, words_of
from tests.support import box, cli, rows, town


def page_of(a, b):
    return comparison_page(iou_batch.compare(a, b))


def test_the_command_shows_a_sure_gain_side_by_side(tmp_path):
    tiles, truth, predictions = town()
    perfect = truth.append_column("score", pa.repeat(0.9, len(truth)))
    a = scored(tmp_path / "a", truth, predictions, tiles, set={"tiles.group_by": "aoi"})
    b = scored(tmp_path / "b", truth, perfect, tiles, set={"tiles.group_by": "aoi"})
    cli("compare", a.path, b.path, "--report", tmp_path / "both.html")
    page = (tmp_path / "both.html").read_text(encoding="utf-8")
    words, before = words_of(page), a.overall["iou"]
    assert f"IoU +{1 - before:.3f} {before:.3f} → 1.000" in words
    assert 'class="better"' in page
    assert 'class="worse"' not in page.partition('id="scores"')[2]
    assert all(title in words for title in ("By class", "By aoi", "Errors by kind"))
    assert len(markings_in(page)) == 6


def test_a_run_against_itself_changes_nothing(tmp_path):
    result = two_boxes(tmp_path)
    page = page_of(result, result)
    assert "No tile's score changed" in words_of(page)
    assert 'class="better"' not in page


@pytest.mark.parametrize("has_list", [True, False])
def test_false_alarms_on_empty_ground_are_listed_and_drawn(tmp_path, has_list):
    full, empty = ([f"{kind}{n}" for n in range(10)] for kind in ("full", "empty"))
    truth = rows(*[box(10, 10, 40, 40)] * 10, tile_id=full)
    alarms = rows(*[box(9 * n, 0, 9 * n + 6, 6) for n in range(6)] * 10, tile_id=sorted(empty * 6))
    tiles = pa.table({"tile_id": full + empty}) if has_list else None
    a, b = (
        scored(tmp_path / name, truth, predictions, tiles, tile_size=64, name=name)
        for name, predictions in (("quiet", truth), ("noisy", pa.concat_tables([truth, alarms])))
    )
    page = page_of(a, b)
    words = words_of(page)
    assert "No tile's score changed" not in words
    assert all(f"{tile} +216" in words for tile in empty)
    assert words.count("6 false alarms") == 3
    assert len(markings_in(page)) == (6 if has_list else 3)
    assert f"A: quiet , {a.date}" in words
    assert f"B: noisy , {b.date}" in words


def test_overwritten_predictions_leave_the_newer_run_its_pictures(tmp_path):
    a, b = two_boxes(tmp_path / "a"), two_boxes(tmp_path / "b", stencil="opencv")
    pq.write_table(town()[2], tmp_path / "a/predictions.parquet")
    page = page_of(a, b)
    assert "No pictures of A. The inputs have changed" in words_of(page)
    assert "different rules" in words_of(page)
    assert len(markings_in(page)) == 1


@pytest.mark.parametrize(
    ("first", "second", "shown"),
    [
        (["objects"], ["objects"], "F1 in A"),
        (["pixels"], ["pixels", "objects"], "IoU in A"),
        (["pixels"], ["objects"], "All tiles"),
    ],
)
def test_runs_may_have_other_metrics(tmp_path, first, second, shown):
    a = scored_town(tmp_path / "a", {"metrics": first}, tiles=2)
    b = scored_town(tmp_path / "b", {"metrics": second}, tiles=3, seed=1)
    assert shown in words_of(page_of(a, b))
