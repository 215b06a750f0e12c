from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt

import iou_batch
from iou_batch import InputError
from tests.pages.scenes import HOSTILE, scored, words_of
from tests.support import box, rows, town
from tests.test_docs import blocks
from tests.tracking.nightly import command, command_json


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Each lacks every nth of one set of predictions."""
    folder, (tiles, truth, full) = tmp_path_factory.mktemp("models"), town(tiles=60)
    lacking = {"half": 2, "full": 23, "near": 41}
    kept = {name: full.filter(np.arange(1, len(full) + 1) % n > 0) for name, n in lacking.items()}
    return {name: scored(folder / name, truth, p, tiles, name=name) for name, p in kept.items()}


def test_the_ranking_and_its_verdict(models):
    board = iou_batch.compare(*models.values())
    ranking = board.ranking.to_pylist()
    assert [(row["rank"], row["name"], row["standing"]) for row in ranking] == [
        (1, "full", "first"),
        (2, "near", "too close"),
        (3, "half", "worse"),
    ]
    for row in ranking:
        assert row["low"] < row["score"] == models[row["name"]].overall["iou"] < row["high"]
    assert board.verdict == (
        f"full has the highest IoU ({ranking[0]['score']:.4f}): it is better than half; "
        "it is too close to call against near."
    )
    alone = iou_batch.compare(models["half"], models["full"]).ranking.to_pylist()[1]
    assert ranking[2]["gap_low"] < alone["gap_low"] < alone["gap_high"] < ranking[2]["gap_high"]


def test_another_score_ranks(models):
    board = iou_batch.compare(*models.values(), by="ap")
    aps = sorted((run.overall["ap"] for run in models.values()), reverse=True)
    assert board.ranking["score"].to_pylist() == aps
    assert "better" not in board.verdict
    assert board.notes == ["AP has no interval, since it is not a sum over tiles."]
    for by, words in (("F1", "Did you mean 'f1'"), ("fp", "by 'fp'"), ("boundary_iou", "No run")):
        with pytest.raises(InputError, match=words):
            iou_batch.compare(*models.values(), by=by)
    with pytest.raises(InputError, match="as an argument"):
        iou_batch.compare(list(models.values()))


def test_a_run_that_lacks_the_score_goes_last(models):
    tiles, truth, full = town(tiles=60)
    other = iou_batch.score(truth, full, tiles, name="pixels", metrics=["pixels"])
    last = iou_batch.compare(other, *models.values(), by="f1").ranking.to_pylist()[-1]
    assert (last["name"], last["rank"], last["standing"]) == ("pixels", None, "no score")


def test_all_are_scored_on_the_tiles_that_all_have(models):
    tiles, truth, full = town(tiles=60)
    full = full.filter(np.arange(1, len(full) + 1) % 23 > 0)
    few = iou_batch.score(truth, full, tiles[:20], name="few", set={"tiles.subset": True})
    board = iou_batch.compare(models["half"], few, models["full"])
    assert board.ranking["score"].to_pylist()[:2] == [few.overall["iou"]] * 2
    assert board.ranking["rank"].to_pylist() == [1, 1, 3]
    assert "leave out 40 of half and 40 of full" in board.notes[0]


def test_every_form_says_the_same(models, tmp_path):
    paths, board = (
        [run.path for run in models.values()],
        iou_batch.compare(*models.values(), by="f1"),
    )
    arguments = ["compare", *paths, "--by", "f1"]
    text = command(*arguments, "--report", tmp_path / "page.html", "-o", tmp_path).stdout
    assert text.startswith(board.verdict)
    assert command_json(*arguments) == board.to_dict()
    assert command(*arguments, "--format", "markdown").stdout == board.markdown()
    assert pq.read_table(tmp_path / "ranking.parquet").equals(board.ranking)
    page = Path(board.report(tmp_path)).read_text(encoding="utf-8")
    assert page == (tmp_path / "page.html").read_text(encoding="utf-8")
    for form in (text, board.markdown(), words_of(page)):
        assert board.verdict in form
        assert form.count(str(models["full"].date)) >= 3
    assert "not both" in command(*arguments, "--json", "--format", "text", status=2).stderr


@pytest.mark.parametrize(
    "name", [HOSTILE, "a|b\n# c", "`x` *y* _z_ [a](b) ~~c~~", "@all www.x.org", "a\\|b", "res_50"]
)
def test_names_stay_text_in_markdown(name):
    runs = [
        iou_batch.score(rows(box(0, 0, 9, 9)), rows(box(0, 0, side, 9)), tile_size=16, name=each)
        for side, each in ((9, name), (5, "plain"))
    ]
    tokens = (
        MarkdownIt("commonmark")
        .enable(["table", "strikethrough"])
        .parse(iou_batch.compare(*runs).markdown())
    )
    inline = [token.children for token in tokens if token.children]
    kinds = {child.type for children in inline for child in children}
    assert kinds <= {"text", "code_inline", "strong_open", "strong_close"}
    texts = ["".join(child.content for child in children) for children in inline]
    assert name.replace("\n", " ").replace("\x1b", " ") in texts
    assert not any("@" in c.content for children in inline for c in children if c.type == "text")


def test_runs_go_by_their_records_names_and_dates(nightly):
    first, second = nightly.score(1, 80), nightly.score(2, 90)
    verdict = iou_batch.compare(first, second.path).verdict
    assert verdict.startswith("nightly of 2025-03-02 has")
    assert "leads nightly of 2025-03-01," in verdict
    assert nightly.run(2, {"name": "renamed"}).manifest.job["name"] == "nightly"
    ranking = iou_batch.compare(first, nightly.output).ranking
    assert ranking["name"].to_pylist() == ["renamed", "nightly"]


def test_one_output_stands_for_the_last_two_runs_of_one_name(nightly):
    first = nightly.score(1, 80)
    roads = nightly.score(2, 50, {"name": "roads"})
    with pytest.raises(InputError, match=r"only one run of 'roads'.*'nightly'"):
        iou_batch.compare(nightly.output)
    second, later_roads = nightly.score(3, 90), nightly.score(4, 60, {"name": "roads"})
    of_output, of_job = iou_batch.compare(nightly.output), iou_batch.compare(nightly.job)
    assert (of_output.a, of_output.b) == (roads.run, later_roads.run)
    assert (of_job.a, of_job.b) == (first.run, second.run)


def test_the_example_of_the_manual(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(blocks("docs/comparing.md", "python")[0], {})
    assert "| epoch-9 | 0.900 | first |" in capsys.readouterr().out
    assert "3 runs by IoU" in (tmp_path / "epochs.html").read_text(encoding="utf-8")


def test_score_names_a_run_and_equal_names_are_told_apart(tmp_path):
    for side in (9, 8, 7):
        pq.write_table(rows(box(0, 0, side, 9)), tmp_path / f"{side}.parquet")

    def score(side, output, *more):
        inputs = tmp_path / "9.parquet", tmp_path / f"{side}.parquet"
        return command_json("score", *inputs, "--tile-size", 16, "-o", tmp_path / output, *more)

    def names(*runs):
        printed = command_json("compare", *(run["path"] for run in runs))
        return [row["name"] for row in printed["ranking"]]

    old, new, named = score(9, "old"), score(8, "new"), score(7, "new", "--name", "epoch 3")
    assert names(old, new, named) == ["score (old)", "score (new)", "epoch 3"]
    beside = score(8, "old")
    assert names(old, beside) == [f"score ({run['run'][:8]})" for run in (old, beside)]
