import os
import re
import shutil
from pathlib import Path

import duckdb
import pytest

import iou_batch
from iou_batch import InputError
from iou_batch.engine import run as running
from tests.support import ROOT
from tests.tracking.nightly import command, command_json


def test_changes_are_from_the_run_before_under_the_same_rules(nightly):
    nightly.score(2, 70)
    nightly.score(1, 80)
    nightly.score(3, 90, {"scoring.stencil": "exact", "gates.min.iou": 0.95})
    table = iou_batch.history(nightly.job)
    assert table["iou_change"].to_pylist() == [None, pytest.approx(-0.1), None]
    printed = command("history", nightly.output).stdout
    for words in ("-0.1000", "FAILED", "under the minimum", 'stencil "center" -> "exact"'):
        assert words in printed
    assert [r["iou"] for r in command_json("history", nightly.output, "--last=2")["runs"]] == [
        0.7,
        0.9,
    ]


def test_an_older_run_that_finishes_last_is_not_the_latest(nightly, monkeypatch):
    finish = running.finish

    def overtaken(*arguments):
        monkeypatch.setattr(running, "finish", finish)
        nightly.run(1, {"scoring.stencil": "exact"})
        return finish(*arguments)

    monkeypatch.setattr(running, "finish", overtaken)
    slow = nightly.score(1, 80)
    assert slow.manifest.rules.stencil == "center"
    assert iou_batch.load(nightly.output).manifest.rules.stencil == "exact"


def test_inputs_that_go_back_make_the_earlier_run_the_latest(nightly):
    first = nightly.score(1, 80)
    part, saved = Path(nightly.root, "days/2025/03/01/part.parquet"), Path(nightly.root, "saved")
    part.parent.rename(saved)
    assert nightly.score(1, 70).run == iou_batch.load(nightly.output).run != first.run
    shutil.rmtree(part.parent)
    saved.rename(part.parent)
    assert nightly.run(1).run == iou_batch.load(nightly.output).run == first.run


def test_every_way_to_name_a_run(nightly, tmp_path):
    first, second = nightly.score(1, 80), nightly.score(2, 70)
    copy = shutil.copytree(first.path, tmp_path / "copy")
    assert iou_batch.load(nightly.job).run == iou_batch.load(f"{nightly.output}/").run == second.run
    assert iou_batch.load(first.path).date == first.date
    assert iou_batch.load(copy).overall == first.overall
    assert command_json("show", nightly.output, "--date=2025-03-01")["run"] == first.run
    shutil.rmtree(f"{nightly.output}/history")
    assert iou_batch.load(nightly.output).run == second.run


def test_an_older_run_never_stands_in_for_a_latest_that_is_gone(nightly):
    nightly.score(1, 80)
    shutil.rmtree(nightly.score(2, 70).path)
    with pytest.raises(InputError, match="were removed"):
        iou_batch.load(nightly.output)


@pytest.mark.parametrize("name", ["show", "history", "compare", "clean"])
@pytest.mark.parametrize("path", ["nothing", "days", "truth.parquet", "none.toml"])
def test_a_path_with_no_runs(nightly, name, path):
    nightly.deliver(1, 80)
    assert path in command(name, f"{nightly.root}/{path}", status=2).stderr


def test_other_files_are_passed_over_and_a_damaged_record_is_named(nightly):
    nightly.score(1, 80)
    (record,) = Path(nightly.output, "history").iterdir()
    record.with_name("notes.json").write_text("mine")
    assert nightly.history() == [(1, 80, True)]
    record.write_text("{")
    assert f"{record} is damaged" in command("history", nightly.output, status=2).stderr


def test_a_damaged_record_stops_no_run_that_has_no_drop_gate(nightly):
    nightly.score(1, 80)
    (record,) = Path(nightly.output).glob("history/*.json")
    record.write_text("{")
    assert nightly.score(2, 80, {"gates.min.iou": 0.5}).gates.passed


def test_the_queries_in_the_manual(nightly):
    nightly.score(2, 70, pools=60)
    nightly.score(1, 80)
    manual = (ROOT / "docs/history.md").read_text()
    overall, by_class = (
        duckdb.sql(query.replace("'scores/", f"'{nightly.output}{os.sep}")).fetchall()
        for query in re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    )
    assert [(row[0].day, row[-2]) for row in overall] == [(1, 0.8), (2, 0.65)]
    assert [(row[0].day, *row[1:3]) for row in by_class] == [
        (1, "building", 0.8),
        (1, "pool", 0.8),
        (2, "building", 0.7),
        (2, "pool", 0.6),
    ]


def test_a_record_with_a_changed_digit_is_refused(nightly):
    nightly.score(1, 80)
    (record,) = Path(nightly.output, "history").iterdir()
    assert len(record.read_text().splitlines()) == 1
    record.write_text(record.read_text().replace('"f1":1.0', '"f1":0.1', 1))
    assert "Delete that file" in command("history", nightly.output, status=2).stderr
