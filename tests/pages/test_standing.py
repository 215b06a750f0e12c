"""The report says of the gates what the terminal does, and keeps to its own job's history."""

from pathlib import Path

import pytest
from msgspec.structs import replace

import iou_batch
from iou_batch.pages.plots import trend
from iou_batch.pages.standing import gating_of, history_of
from iou_batch.tracking.record import Verdict
from tests.command import iou_batch as command
from tests.pages.scenes import page_of, words_of
from tests.support import box, rows, town, write_job


def run(job, date=None, **settings):
    return iou_batch.run(iou_batch.Job.load(job, settings), date=date)


def test_every_gate_and_note_of_the_terminal_is_on_the_page(tmp_path):
    classes = [f"c{n}" for n in range(28)]
    gates = "[gates]\nmax_drop = { iou = 1 }\n"
    run(write_job(tmp_path, town(tiles=31, classes=classes), gates))
    gates += "".join(f"[gates.class.{name}]\nmin = {{ iou = 1 }}\n" for name in classes)
    result = run(write_job(tmp_path, town(1, tiles=30, classes=classes), gates))
    words, checks = words_of(page_of(result)), result.gates.checks
    failed = sum(not check.passed for check in checks)
    assert failed >= 28
    assert f"{failed} gates failed" in words
    assert result.gates.notes
    for text in (*(check.message for check in checks), *result.gates.notes):
        assert text in words
    assert "passed" not in words


@pytest.mark.parametrize("verdict", ["none", "failed", "passed"])
def test_a_failed_record_never_passes(tmp_path, verdict):
    result = run(write_job(tmp_path, town(tiles=2), "[gates]\nmin = { iou = 0 }"))
    assert "1 gate passed" in words_of(page_of(result))
    gates = None if verdict == "none" else Verdict(verdict == "passed", result.gates.checks, [])
    gating = gating_of(replace(history_of(result)[1], passed=False, gates=gates), result.gates)
    assert (gating.passed, gating.title) == (False, "The gates failed")


def test_a_run_with_no_output_has_its_gates_too(tmp_path):
    sides = rows(box(0, 0, 4, 4)), rows(box(0, 0, 4, 2))
    result = iou_batch.score(*sides, tile_size=8, set={"gates.min.iou": 0.9})
    assert "1 gate failed" in words_of(Path(result.report(tmp_path)).read_text())


def test_the_trend_keeps_to_the_jobs_name(tmp_path):
    names = ["roads", "buildings", "roads", "buildings"]
    results = [run(write_job(tmp_path, town(n, tiles=2)), name=x) for n, x in enumerate(names)]
    chart = trend(results[2], history_of(results[2])[0])
    tips = [dot.tip.split(": ")[1] for dot in chart.dots if "IoU" in dot.tip]
    assert tips == [f"IoU {each.overall['iou']:.3f}" for each in results[::2]]


def test_jobs_that_share_a_run_each_get_their_own_verdict(tmp_path):
    job = write_job(tmp_path, town(tiles=2))
    strict, lax = (run(job, name=n, **{"gates.min.iou": x}) for n, x in (("strict", 1), ("lax", 0)))
    assert strict.run == lax.run
    for result, name, outcome in ((strict, "strict", "failed"), (lax, "lax", "passed")):
        words = words_of(page_of(result))
        assert f"Model report {name}" in words
        assert f"1 gate {outcome}" in words


def test_a_date_chooses_the_run_and_its_verdict(tmp_path):
    job = write_job(tmp_path, town(tiles=2))
    run(job, "2025-03-01", **{"gates.min.iou": 1})
    first = run(job, "2025-03-02", **{"gates.min.iou": 0})
    run(job, "2025-03-03", **{"scoring.stencil": "opencv"})
    for day, outcome in (("2025-03-01", "failed"), ("2025-03-02", "passed")):
        path = Path(command("report", job, "--date", day).stdout.strip())
        assert path.parent == Path(first.path)
        assert f"· {day}" in words_of(path.read_text())
        assert f"1 gate {outcome}" in words_of(path.read_text())
    command("view", job, "t00000", "--date", "2025-03-02", "--to", tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes() == Path(first.view("t00000", tmp_path)).read_bytes()
    assert "no run for" in command("report", job, "--date", "2025-03-09", status=2).stderr
