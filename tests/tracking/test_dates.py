import json
from datetime import date

import pytest

import iou_batch
from iou_batch import InputError, Job
from iou_batch.job.dates import on_date, resolve_date
from tests.tracking.nightly import Nightly, command, command_json


def test_each_input_takes_the_date():
    job = Job.from_dict(
        {
            "tiles": {"path": "/t/{date}.csv"},
            "truth": {"path": ["/{a}/{date:%Y}/{date:%j}", "/{}/{dates}"]},
            "predictions": {"path": "s3://b/day={date:%Y%m%d}", "ready": "{date}.done"},
        }
    )
    job = on_date(job, date(2025, 2, 3))
    assert job.tiles.path == "/t/2025-02-03.csv"
    assert job.truth.path == ["/{a}/2025/034", "/{}/{dates}"]
    assert (job.predictions.path, job.predictions.ready) == (
        "s3://b/day=20250203",
        "2025-02-03.done",
    )


def test_a_folder_with_other_braces(tmp_path, clock):
    folder = tmp_path / "{model} {0} }{"
    nightly = Nightly(folder, str(folder))
    assert nightly.score(1, 80).overall["iou"] == 0.8


@pytest.mark.parametrize(
    ("zone", "given", "day"),
    [("UTC", None, 10), ("America/Los_Angeles", None, 9), ("America/Los_Angeles", "yesterday", 8)],
)
def test_today_is_the_jobs(clock, zone, given, day):
    clock.set("2025-03-10T02:00")
    job = Job.from_dict({"schedule": {"timezone": zone}})
    assert resolve_date(job, given) == date(2025, 3, day)


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--date=2025-02-30", "is not a date"),
        ("--date=2025-03-02..", "is not a date"),
        ("--date=2025-03-02..2025-03-01", "run backward"),
        ("--output=scores/{date}", "output cannot hold {date}"),
    ],
)
def test_bad_dates(nightly, option, words):
    assert words in command("run", nightly.job, option, status=2).stderr


def test_a_range_needs_a_dated_path(nightly):
    nightly.configure(predictions="days/2025/03/01")
    done = command("run", nightly.job, "--date=2025-03-01..2025-03-02", status=2)
    assert "needs {date}" in done.stderr


def test_a_backfill_goes_on_past_a_failure(nightly):
    nightly.configure("[gates]\nmin = { iou = 0.7 }")
    for day, width in ((1, 80), (3, 60), (4, 75)):
        nightly.deliver(day, width)
    told = command_json("run", nightly.job, "--date=2025-03-01..2025-03-04", status=2)
    assert [(each["date"][-1], each["status"]) for each in told["runs"]] == [
        ("1", 0),
        ("2", 2),
        ("3", 3),
        ("4", 0),
    ]
    assert nightly.history() == [(1, 80, True), (3, 60, False), (4, 75, True)]
    done = command("run", nightly.job, "--date=2025-03-03..2025-03-04", status=3)
    assert "1 of 2 dates" in done.stdout


def test_check_takes_a_date_and_writes_nothing(nightly):
    nightly.deliver(7, 80)
    assert "2025/03/07" in command("check", nightly.job, "--date=2025-03-07").stdout
    assert "2025/03/01" in command("check", nightly.job, status=2).stderr
    assert not nightly.stored()


def test_the_api_raises_for_a_missing_day(nightly):
    with pytest.raises(InputError, match="2025/03/09"):
        iou_batch.run(nightly.job, date=date(2025, 3, 9))


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (["--set=gates.min.iou=0.9"], 3),
        (["--date=2025-03-02"], 2),
        (["--set=nonsense"], 2),
        (["--workers=0"], 2),
    ],
)
def test_json_logs_hold_the_errors(nightly, options, status):
    nightly.deliver(1, 80)
    done = command("run", nightly.job, *options, "--log-format=json", status=status)
    last = [json.loads(line) for line in done.stderr.splitlines()][-1]
    assert (last["level"], last["status"]) == ("error", status)
