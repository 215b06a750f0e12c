"""What the report says, for each sort of run."""

import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import s3fs

import iou_batch
from iou_batch.cli.summary import describe
from iou_batch.pages.gallery import worst_and_best
from iou_batch.pages.mistakes import costs_of, is_shifted, shift_in_words
from iou_batch.pages.painting import as_jpeg
from iou_batch.pages.palette import AGREED, INKS
from iou_batch.pages.places import atlas_of
from iou_batch.pages.plots import trend
from iou_batch.pages.standing import history_of
from iou_batch.pages.tile_scores import TileScores, score_tiles
from iou_batch.pages.wording import ERRORS
from iou_batch.tracking.intervals import score_intervals
from tests.command import iou_batch as command
from tests.pages.scenes import (
    UTM,
    layers,
    markings_in,
    page_of,
    scored,
    scored_town,
    two_boxes,
    words_of,
)
from tests.support import ROOT, box, cli, rows, town, write_job


def test_the_command_writes_every_section_into_the_run(demo):
    path = cli("report", Path(demo.path).parent.parent).stdout.strip()
    assert path == f"{demo.path}/report.html"
    page = Path(path).read_text(encoding="utf-8")
    words = words_of(page)
    for expected in (
        f"IoU {demo.overall['iou']:.3f}",
        *("stencil center", "IoU of at least 0.5", "By class", "By aoi", "By object size"),
        *("Precision against recall", "F1 against score", "Spread of IoU", "IoU by place"),
        *("Class confusion", "Poor outline", "Where aoi is hilltop", "Among the best"),
    ):
        assert expected in words
    assert len(markings_in(page)) == page.count("data:image/jpeg") == 8
    assert all(url.startswith(("data:", "#")) for url in re.findall('(?:src|href)="(.*?)"', page))


def test_the_embedded_markings_are_lossless(tmp_path):
    (markings,) = markings_in(page_of(two_boxes(tmp_path, metrics=["pixels"])))
    agreed = (markings[..., :3] == INKS[AGREED].rgb).all(axis=2)
    assert agreed.mean() == 60 / 64**2


def test_a_noisy_image_keeps_to_its_bytes():
    noise = np.random.default_rng(0).integers(0, 255, (600, 600, 3), np.uint8)
    assert len(as_jpeg(noise, 50_000)) <= 50_000


def test_a_cost_is_what_fixing_that_kind_gains(tmp_path):
    found, missed, invented = box(0, 0, 9, 9), box(20, 0, 29, 9), box(40, 0, 49, 9)

    def run(name, *predictions):
        return scored(tmp_path / name, rows(found, missed), rows(*predictions), tile_size=64)

    result = run("both", found, invented)
    fixed = {"missed": run("a", found, missed, invented), "nothing_there": run("b", found)}
    gains = {kind: each.overall["f1"] - result.overall["f1"] for kind, each in fixed.items()}
    assert {cost.kind: cost.gain for cost in costs_of(result)} == pytest.approx(gains)


def test_the_costs_account_for_every_error(demo):
    for name in ("fp", "fn"):
        assert sum(getattr(cost, name) for cost in costs_of(demo)) == demo.overall[name]


@pytest.mark.parametrize(
    ("dx", "dy", "words"), [(-2, 1, "2 px left and 1 px down"), (0, 0, "no median shift")]
)
def test_a_shift_is_put_in_words(tmp_path, dx, dy, words):
    def boxes(x, y):
        return rows(*(box(30 * n + x, y, 30 * n + x + 20, y + 20) for n in range(20)))

    result = scored(tmp_path, boxes(5, 5), boxes(5 + dx, 5 + dy), tile_size=640)
    assert words in shift_in_words(result)
    assert is_shifted(result) == bool(dx)


def test_the_gallery_leads_with_the_most_area_lost(tmp_path):
    result = scored_town(tmp_path, tiles=40)
    lost = {}
    for row in result.tiles.to_pylist():
        lost[row["tile_id"]] = lost.get(row["tile_id"], 0) + row["union"] - row["intersection"]
    worst, best = worst_and_best(score_tiles(result))
    assert worst == sorted(lost, key=lambda tile: -lost[tile])[:9]
    assert len(set(best) - set(worst)) == 3


@pytest.mark.parametrize(
    ("metrics", "present", "absent"),
    [
        (["pixels"], "Spread of IoU", "What went wrong"),
        (["objects"], "Spread of F1", "By area"),
        (["boundary"], "Spread of Boundary IoU", "Class confusion"),
    ],
)
def test_only_what_was_measured_is_shown(tmp_path, metrics, present, absent):
    page = page_of(scored_town(tmp_path, {"metrics": metrics}, tiles=3))
    assert present in words_of(page)
    assert absent not in words_of(page)
    assert markings_in(page)


def test_without_scores_there_are_no_curves(tmp_path):
    words = words_of(page_of(two_boxes(tmp_path)))
    assert "they need predictions with scores" in words
    assert "AP50" not in words


@pytest.mark.parametrize(("truths", "predictions"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_empty_and_perfect_runs_show_no_undefined_numbers(tmp_path, truths, predictions):
    truth = rows(box(1, 1, 9, 9))[:truths]
    predicted = rows(box(1, 1, 9, 9), score=0.5)[:predictions]
    result = scored(tmp_path, truth, predicted, pa.table({"tile_id": ["a"]}), tile_size=16)
    page = page_of(result)
    assert not re.search(r"\b(nan|None|inf)\b", re.sub(r'"data:[^"]*"', "", page))
    assert len(markings_in(page)) == max(truths, predictions)
    assert Path(result.view("a", tmp_path)).exists()


def test_a_protocol_shows_its_rules_and_figures(tmp_path):
    result = scored_town(tmp_path, {"protocol": "coco"}, tiles=2)
    words = words_of(page_of(result))
    assert "The coco protocol applies" in words
    assert f"ARl {result.manifest.figures['AP']:.3f}" in words


def test_many_classes_and_groups_are_cut_short_and_say_so(tmp_path):
    tiles, truth, predictions = town(tiles=700, objects=3, classes=[f"c{n}" for n in range(200)])
    tiles = tiles.append_column("block", tiles["tile_id"])
    page = page_of(scored(tmp_path, truth, predictions, tiles, set={"tiles.group_by": "block"}))
    words = words_of(page)
    assert "500 lowest-scoring rows of 700" in words
    assert "10 most confused classes of 200" in words
    assert "6 commonest classes of 200" in words
    assert len(page) < 2_000_000


def test_a_problem_points_at_its_row(tmp_path):
    truth = rows(box(1, 1, 9, 9), box(12, 12, 13, 13))
    result = scored(tmp_path, truth, truth[:1], tile_size=16, min_area=4)
    assert "smaller than min_area 1 tile a, truth.parquet, row 1" in words_of(page_of(result))


def test_changed_inputs_leave_the_scores_and_no_pictures(tmp_path):
    result = two_boxes(tmp_path)
    pq.write_table(rows(box(0, 0, 5, 5), box(9, 9, 20, 20)), tmp_path / "predictions.parquet")
    page = page_of(result)
    assert "The inputs have changed since this run" in words_of(page)
    assert "IoU 0.429" in words_of(page)
    assert not markings_in(page)


def test_a_run_in_memory_reports_into_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = iou_batch.score(rows(box(0, 0, 4, 4)), rows(box(0, 0, 4, 2)), tile_size=8)
    assert "scored tables in memory" in words_of(page_of(result))
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_the_trend_joins_only_runs_under_the_same_rules(tmp_path):
    job = write_job(tmp_path, town(tiles=2))
    iou_batch.run(iou_batch.Job.load(job, {"scoring.stencil": "opencv"}))
    first = iou_batch.run(job)
    assert trend(first, history_of(first)[0]) is None
    second = iou_batch.run(write_job(tmp_path, town(1, tiles=2), "[gates]\nmin = { iou = 1 }"))
    chart = trend(second, history_of(second)[0])
    tips = [dot.tip.split(": ")[1] for dot in chart.dots if "IoU" in dot.tip]
    assert tips == [f"IoU {each.overall['iou']:.3f}" for each in (first, second)]
    assert "1 run under other rules" in chart.note
    assert len(chart.bars) == 1
    assert "1 gate failed" in words_of(page_of(second))


def atlas_at(lon, lat, right):
    tiles = pa.table({"tile_id": [str(n) for n in range(len(lon))], "lon": lon, "lat": lat})
    return atlas_of(TileScores("iou", tiles, np.array(right), np.ones(len(lon)), {}), [])


def test_the_map_has_north_up_and_crosses_the_antimeridian():
    (area,) = atlas_at([179.995, -179.995, 179.995], [0.01, 0.01, 0.0], [0.1, 0.5, 0.9]).maps
    west, east, south = sorted(area.squares, key=lambda square: square.score)
    assert east.x - west.x == pytest.approx(area.side, abs=0.2)
    assert south.y - west.y == pytest.approx(area.side, abs=0.2)


@pytest.mark.parametrize("layout", ["scattered", "two dates", "overlapping", "one place"])
def test_no_square_of_a_map_covers_another(layout):
    grid = np.mgrid[:5, :4].reshape(2, -1) / 100
    lon, lat = {
        "scattered": np.random.default_rng(0).random((2, 40)) / 10,
        "two dates": np.tile(grid, 2),
        "overlapping": np.append(grid, [[0.046], [0.0]], axis=1),
        "one place": np.ones((2, 4)),
    }[layout]
    (area,) = atlas_at(lon, lat, np.arange(len(lon)) >= len(lon) / 2).maps
    for a, b in combinations(area.squares, 2):
        assert max(abs(a.x - b.x), abs(a.y - b.y)) >= area.side - 0.2
    assert sum(int(s.name.split()[0]) if " " in s.name else 1 for s in area.squares) == len(lon)
    if layout == "two dates":
        assert [square.score for square in area.squares] == [0.5] * 20


def test_a_cards_kinds_of_error_add_up_to_its_counts(chips):
    cards = [words_of(card) for card in page_of(chips).split('<figure class="card')[1:]]
    assert any("counted on another tile" in card for card in cards)
    for card in cards:
        card = card.partition("--window")[0]
        counts = re.search(r"(\d+) missed, (\d+) false", card).groups()
        kinds = re.findall(f"(?:{'|'.join(title for title, _ in ERRORS.values())}) (\\d+)", card)
        assert sum(map(int, kinds)) == sum(map(int, counts))


def test_the_worst_tiles_show_what_they_are_ranked_by(chips):
    words = words_of(page_of(chips))
    lost = {r["tile_id"]: r["union"] - r["intersection"] for r in chips.tiles.to_pylist()}
    ranked = [(tile, f"{lost[tile]:,.0f}") for tile in sorted(lost, key=lambda t: -lost[t])]
    assert re.findall(r"(chip\d) Area lost: (\S+) px²", words)[:5] == ranked[:5]
    assert re.findall(r"(chip\d) ([\d,]+) 0\.", words) == ranked


@pytest.mark.parametrize("metrics", [["pixels"], ["pixels", "objects"]])
def test_a_sliver_is_not_among_the_best(tmp_path, metrics):
    x, y = 512_000, 4_096_000  # a corner of the grid's squares
    across = box(x - 40, y + 10, x + 0.5, y + 50)
    truth, guess = (box(x - 200, y + 10, x - 160, y + top) for top in (50, 45))
    far = [box(x - 2000, y + 10, x - 1960, y + top) for top in (50, 35)]
    result = layers(tmp_path, [across, truth, far[0]], [across, guess, far[1]], metrics=metrics)
    assert result.tiles.filter(pc.field("iou") == 1)["tile_id"].to_pylist() == ["500_4000"]
    assert "500_4000" not in worst_and_best(score_tiles(result))[1]


def test_names_are_shown_in_natural_order(tmp_path):
    names = ["-2", "-1", "2", "10", "apple", "Zone 2", "zone 10"]
    shapes = [box(1, 1, 9, 9)] * len(names)
    truth = rows(*shapes, tile_id=names, class_=names)
    tiles = pa.table({"tile_id": names, "aoi": names})
    result = scored(tmp_path, truth, truth, tiles, tile_size=16, set={"tiles.group_by": "aoi"})
    assert result.summary["class"].to_pylist() != names
    printed, page = describe(result), page_of(result)
    assert re.findall(r"^(\S+(?: \d+)?)  +1\.0", printed, re.M) == [*names, "all"]
    assert re.findall(r"^aoi = (.+?)  ", printed, re.M) == names
    for title in ("By class", "By aoi", "By objects"):
        body = page.partition(f"<h3>{title}</h3>")[2].partition("</thead>")[2]
        firsts = re.findall(r"<tr>\s*<t[dh].*?</t[dh]>", body)[: len(names)]
        assert list(map(words_of, firsts)) == names


def test_far_cities_get_a_map_each_and_many_tiles_are_pooled():
    lon, lat = (each.ravel() / 500 for each in np.mgrid[:100, :100])
    atlas = atlas_at(np.append(lon, lon[:4] + 30), np.append(lat, lat[:4]), [0.5] * 10_004)
    assert [area.note.partition(".")[0] for area in atlas.maps] == [
        "10,000 tiles, pooled into squares",
        "4 tiles",
    ]
    assert {square.score for square in atlas.maps[0].squares} == {0.5}
    assert len(atlas.maps[0].squares) < 2000


def test_inputs_images_and_output_may_be_on_s3(bucket, demo):
    s3 = s3fs.S3FileSystem()
    s3.put(f"{ROOT}/jobs/demo/", f"{bucket}/demo/", recursive=True)
    paths = (f"{bucket}/demo/{name}.parquet" for name in ("truth", "predictions", "tiles"))
    result = iou_batch.score(*paths, output=f"{bucket}/scores")
    page = s3.cat_file(result.report()).decode()
    pictures = re.compile('"data:image/[^"]+"')
    assert pictures.findall(page) == pictures.findall(page_of(demo))
    assert s3.cat_file(result.view("hilltop_0_0", f"{bucket}/views/")).startswith(b"\x89PNG")


def test_the_commands_draw_layers_on_s3_as_they_do_on_disk(bucket, chips, tmp_path):
    s3, folder = s3fs.S3FileSystem(), Path(chips.path).parents[2]
    names = ("truth", "predictions", "tiles")
    for name in names:
        s3.put_file(str(folder / f"{name}.parquet"), f"{bucket}/{name}.parquet")
    paths, settings = (f"{bucket}/{n}.parquet" for n in names), {"gates.min.iou": 0.99}
    settings |= {"truth.crs": UTM, "predictions.crs": UTM}
    result = iou_batch.score(*paths, output=f"{bucket}/out", tile_size=(192, 128), set=settings)
    path = command("report", f"{bucket}/out", "--date", result.date).stdout.strip()
    assert path == f"{result.path}/report.html"
    page, pictures = s3.cat_file(path).decode(), re.compile('"data:image/[^"]+"')
    assert pictures.findall(page) == pictures.findall(page_of(chips)) != []
    assert "1 gate failed" in words_of(page)
    for what in (["chip4"], ["--window", 500_050, 4_400_050, 500_150, 4_400_100]):
        command("view", f"{bucket}/out", *what, "--to", f"{bucket}/a.jpg")
        command("view", chips.path, *what, "--to", tmp_path / "a.jpg")
        assert s3.cat_file(f"{bucket}/a.jpg") == (tmp_path / "a.jpg").read_bytes()


def test_the_headline_has_the_runs_intervals(tmp_path):
    tiles, truth, predictions = town(tiles=40)
    result = iou_batch.score(truth, predictions, tiles)
    low, high = score_intervals(result)["iou"]
    assert low < result.overall["iou"] < high
    assert f"95%: {low:.3f} to {high:.3f}" in Path(result.report(tmp_path / "a.html")).read_text()
