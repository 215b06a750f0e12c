"""Gates that cannot pass by accident, accepting a run, and jobs that share an output."""

from datetime import timedelta
from pathlib import Path

import msgspec
import pyarrow as pa
import pytest

import iou_batch
from iou_batch.job.settings import Storage
from iou_batch.storage.files import Files
from iou_batch.tracking.history import read_history
from iou_batch.tracking.record import Record
from iou_batch.tracking.record_files import RecordFiles
from tests.support import box, rows
from tests.tracking.nightly import FILES, boxes, command, command_json
from tests.tracking.test_gates import DROP, messages


def test_half_of_both_sides_vanishes(nightly_anywhere, webhook):
    nightly = nightly_anywhere
    nightly.configure(DROP)
    nightly.score(1, 80)
    nightly.put("truth.parquet", boxes(100, 100, 100)[:4])
    nightly.deliver(2, 80)
    nightly.put("days/2025/03/02/part.parquet", boxes(80, 80, 80)[:4])
    printed = command("run", nightly.job, "--date=2025-03-02", status=3).stdout
    (said,) = [check["message"] for check in webhook.messages[0]["gates"]]
    assert "lost 50.0% of its area" in said
    assert "iou-batch accept" in said
    assert said in printed
    assert said in webhook.messages[0]["text"]
    assert "lost 50.0% of its area" in FILES.read(iou_batch.load(nightly.job).report()).decode()

    assert "2025-03-02" in command("accept", nightly.job).stdout
    assert nightly.run(2).gates.passed
    assert "FAILED, accepted" in command("history", nightly.output).stdout
    assert nightly.score(3, 79).gates.passed is False  # all four tiles are predicted again


def test_tiles_with_no_truth_vanish_from_the_list(nightly):
    nightly.configure(DROP)
    ids = ["n1", "n2", "s1", "s2", "empty"]
    nightly.put("tiles.parquet", pa.table({"tile_id": ids, "aoi": ["x"] * 5}))
    nightly.score(1, 80)
    nightly.put("tiles.parquet", pa.table({"tile_id": ids[:4], "aoi": ["x"] * 4}))
    assert "lost 20.0% of its tiles (5 to 4)" in messages(nightly.run(1))


def test_fewer_tiles_of_false_alarms_are_no_loss_of_truth(tmp_path):
    truth, gates = (
        rows(box(0, 0, 9, 9)),
        {"gates.max_drop.iou": 0.01, "scoring.allow_uncovered": True},
    )
    for tiles in (["a", "b", "c"], ["a"]):
        predictions = rows(*[box(0, 0, 9, 9)] * len(tiles), tile_id=tiles)
        result = iou_batch.score(truth, predictions, tile_size=16, output=tmp_path, set=gates)
    assert "rose by" in messages(result)
    assert result.gates.passed


@pytest.mark.parametrize(("metrics", "what"), [("pixels", "area"), ("objects", "objects")])
def test_a_gated_class_loses_its_truth_while_the_whole_does_not(tmp_path, metrics, what):
    score = "iou" if metrics == "pixels" else "f1"
    gates = {f"gates.class.pool.max_drop.{score}": 0.01}
    for pools in (2, 1):
        shapes = [box(3 * n, 0, 3 * n + 2, 2) for n in range(40 + pools)]
        side = rows(*shapes, class_=["building"] * 40 + ["pool"] * pools)
        result = iou_batch.score(
            side, side, tile_size=128, output=tmp_path, set=gates, metrics=[metrics]
        )
    assert not result.gates.passed
    assert f"the truth of class pool has lost 50.0% of its {what}" in messages(result)


def test_new_rules_fail_every_night_until_a_run_is_accepted(nightly):
    nightly.configure(DROP)
    nightly.score(1, 90)
    nightly.configure(f"[scoring]\nmin_area = 5\n{DROP}")
    assert [nightly.score(day, 45).gates.passed for day in (2, 3)] == [False, False]
    assert iou_batch.accept(nightly.output)["date"] == "2025-03-03"
    assert [nightly.score(*each).gates.passed for each in ((4, 44), (5, 40))] == [True, False]


def test_the_best_run_before_an_accepted_one_no_longer_counts(nightly):
    nightly.configure(DROP)
    nightly.score(1, 90)
    lower = nightly.score(2, 70)
    nightly.score(3, 50)
    command("accept", lower.path)
    assert nightly.score(4, 69).gates.checks[0].baseline_run == lower.run
    kept = [row for row in iou_batch.clean(nightly.job, keep=1) if row["action"] == "keep"]
    assert [row["date"] for row in kept] == ["2025-03-02", "2025-03-04"]


def test_a_run_with_its_inputs_set_is_no_baseline(nightly):
    nightly.configure(DROP)
    nightly.score(1, 80)
    perfect = {"predictions.path": f"{nightly.root}/truth.parquet", "predictions.ready": None}
    assert "no baseline unless accepted" in messages(nightly.run(1, perfect))
    assert nightly.score(2, 80).gates.passed
    # Neither of these changes an input.
    nightly.score(3, 90, {"tiles.size": 128, "cluster.workers": None})
    assert not nightly.score(4, 80).gates.passed


def test_a_pinned_baseline_cannot_be_accepted_away(nightly):
    nightly.configure(f'{DROP}baseline = "{nightly.score(1, 90).run}"')
    latest = nightly.score(2, 70)
    assert latest.run in command("accept", nightly.job, status=2).stderr
    assert "no run to accept" in command("accept", nightly.root, status=2).stderr


@pytest.fixture
def roads(nightly):
    """A second job in the same output. Nightly's one run is older than all of its own."""
    nightly.configure(DROP)
    nightly.score(1, 90)
    job = nightly.job.with_name("roads.toml")
    job.write_text(nightly.job.read_text().replace('name = "nightly"', 'name = "roads"'))
    for day in (2, 3, 4):
        nightly.deliver(day, 48 + day)
        result = iou_batch.run(job, date=f"2025-03-0{day}")
        assert result.gates.passed
        assert ("first run of the job 'roads'" in messages(result)) == (day == 2)
    return job


def test_each_job_sees_its_own_runs(nightly, roads):
    assert command_json("show", nightly.job)["date"] == "2025-03-01"
    assert command_json("show", nightly.output)["date"] == "2025-03-04"
    assert iou_batch.history(roads)["name"].to_pylist() == ["roads"] * 3
    assert iou_batch.history(nightly.output)["iou_change"].to_pylist()[:2] == [None, None]
    assert "roads" in command("history", nightly.output).stdout
    assert "Give the job file" in command("accept", nightly.output, status=2).stderr
    roads.write_text(roads.read_text().replace('name = "roads"', 'name = "rails"'))
    assert "it has runs of 'nightly', 'roads'" in command("show", roads, status=2).stderr


def test_cleaning_one_job_leaves_the_other(nightly, roads):
    before = nightly.stored()
    assert len(iou_batch.clean(nightly.job, keep=1)) == 1
    assert nightly.stored() == before
    fates = iou_batch.clean(nightly.output, keep=1)
    assert [row["date"] for row in fates if row["action"] == "remove"] == ["2025-03-02"]


def test_a_run_that_two_jobs_share_stays_while_either_keeps_it(nightly, roads):
    shared = iou_batch.run(roads, date="2025-03-01")
    iou_batch.clean(roads, keep=1)
    assert iou_batch.load(nightly.job).run == shared.run
    assert len(iou_batch.load(nightly.job).tiles)


def lengthen_history(nightly, count):
    (first,) = read_history(FILES, nightly.output)
    plain = msgspec.convert(msgspec.to_builtins(first), Record)
    for number in range(count):
        earlier = plain.started - timedelta(seconds=number + 1)
        record = msgspec.structs.replace(plain, run=f"{number:016x}", started=earlier)
        RecordFiles(FILES, nightly.output).write(record)


def test_a_gate_fetches_few_records_however_many_there_are(nightly_anywhere, monkeypatch):
    nightly = nightly_anywhere
    nightly.configure(DROP)
    nightly.score(1, 80)
    lengthen_history(nightly, 40)
    nightly.score(2, 90)
    read, real = [], Files.read
    monkeypatch.setattr(Files, "read", lambda *a: read.append(a[1]) or real(*a))
    assert not nightly.score(3, 80).gates.passed
    assert len([path for path in read if "/history/" in path]) <= 4
    # The copies do not outlive a record that was struck out, nor hide a damaged one.
    listed = RecordFiles(FILES, nightly.output).listed()
    FILES.delete(file.entry.path for file in listed if file.date == "2025-03-02")
    assert nightly.score(4, 80).gates.passed
    FILES.write(listed[0].entry.path, b"{}")
    assert "is damaged" in command("history", nightly.output, status=2).stderr


def test_cleaning_does_not_list_the_history_for_each_run(nightly, monkeypatch):
    path = Path(nightly.score(1, 80).path)
    lengthen_history(nightly, 300)
    for number in range(300):
        Files(Storage()).write(f"{path.parent}/{number:016x}/manifest.json", b"{}")
    listings, real = [], RecordFiles.listed
    monkeypatch.setattr(RecordFiles, "listed", lambda self: listings.append(1) or real(self))
    monkeypatch.setattr("iou_batch.tracking.cleaning.time.monotonic", iter(range(10**6)).__next__)
    assert sum(row["action"] == "remove" for row in iou_batch.clean(nightly.output, keep=5)) == 296
    assert len(listings) < 50
    assert len(list(path.parent.iterdir())) == 5


def test_the_webhook_has_every_failed_gate_and_the_notes(nightly, webhook):
    nightly.deliver(1, 80)
    gates = {f"gates.class.c{number}.min.iou": 0.5 for number in range(28)}
    nightly.run(1, gates | {"gates.max_drop.iou": 0.1, "tiles.size": 130})
    (message,) = webhook.messages
    assert len(message["gates"]) == 28
    assert message["notes"][0] in message["text"]


@pytest.mark.parametrize(
    ("gate", "words"),
    [("class.pools", "Did you mean 'pool'?"), ("group.aoi.suoth", "Did you mean 'south'?")],
)
def test_check_catches_a_misspelt_class_or_group(nightly, gate, words):
    nightly.deliver(1, 80)
    assert (
        words in command("check", nightly.job, f"--set=gates.{gate}.min.iou=0.5", status=2).stderr
    )


def test_a_run_dated_before_all_the_others_is_held_against_them(nightly):
    nightly.configure(DROP)
    nightly.score(10, 90)
    assert not nightly.score(5, 10).gates.passed


def score_boxes(output, truths, found, gate, classes="building"):
    truth = rows(*(box(3 * n, 0, 3 * n + 2, 2) for n in range(truths)), class_=classes)
    settings = {f"gates.max_drop.{gate}": 0.02}
    return iou_batch.score(truth, truth[:found], tile_size=512, output=output, set=settings)


def test_a_truth_that_shrinks_a_little_every_night(tmp_path):
    passes = [score_boxes(tmp_path, count, 20, "f1").gates.passed for count in range(40, 35, -1)]
    assert passes == [True, True, True, False, False]


def test_a_mean_over_other_classes_is_not_compared(tmp_path):
    score_boxes(tmp_path, 100, 99, "miou", ["building"] * 99 + ["pool"])
    assert "the truth has lost 'pool'" in messages(score_boxes(tmp_path, 99, 60, "miou"))


@pytest.mark.parametrize("setting", [{"scoring.stencil": "exact"}, {"tiles.size": 130}])
def test_the_only_baseline_passes_again_after_an_experiment(nightly, setting):
    nightly.configure(DROP)
    nightly.score(1, 90)
    nightly.run(1, setting)
    assert nightly.run(1).gates.passed


def test_a_run_under_loosened_gates_is_no_baseline_and_is_not_accepted_unseen(nightly):
    nightly.configure(f'{DROP}baseline = "last"')
    nightly.score(1, 90)
    loose = nightly.score(2, 50, {"gates.max_drop.iou": 0.9})
    assert loose.gates.passed
    assert loose.path in command("accept", nightly.job, status=2).stderr
    assert not nightly.score(3, 50).gates.passed
    assert "iou 0.5000" in command("accept", nightly.job).stdout
    assert "was accepted" in command("show", nightly.job).stdout
