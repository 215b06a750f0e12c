import pytest

import iou_batch
from tests.support import box, rows
from tests.tracking.nightly import command, command_json

DROP = "[gates]\nmax_drop = { iou = 0.02 }\n"


def messages(result):
    return " ".join([*(check.message for check in result.gates.checks), *result.gates.notes])


@pytest.mark.parametrize(
    ("baseline", "passes"),
    [("best", [True, True, False, False, False]), ("last", [True, True, True, False, False])],
)
def test_baselines_are_runs_that_passed(nightly, baseline, passes):
    nightly.configure(f'{DROP}baseline = "{baseline}"')
    widths = enumerate([80, 78, 76, 60, 60], 1)
    assert [nightly.score(day, width).gates.passed for day, width in widths] == passes


def test_a_pinned_baseline(nightly):
    nightly.score(1, 90)
    pinned = nightly.score(2, 80).run
    nightly.configure(f'{DROP}baseline = "{pinned}"')
    assert nightly.run(2).gates.passed
    assert nightly.score(3, 79).gates.passed
    (check,) = nightly.score(4, 77).gates.checks
    assert (check.passed, check.value, check.baseline, check.baseline_run) == (
        False,
        0.77,
        0.8,
        pinned,
    )
    other = nightly.run(3, {"scoring.stencil": "exact"})
    assert not other.gates.passed
    assert "other rules" in messages(other)


def test_a_gate_added_later_is_not_met_by_the_run_itself(nightly):
    nightly.score(1, 80)
    assert nightly.score(2, 70).gates is None
    nightly.configure(f'{DROP}baseline = "last"')
    assert not nightly.run(2).gates.passed


@pytest.mark.parametrize(
    ("widths", "failed"),
    [({}, []), ({"pools": 70}, ["class pool", "aoi = south"]), ({"south": 70}, ["aoi = south"])],
)
def test_gates_on_a_class_and_a_group(nightly, widths, failed):
    nightly.score(1, 80)
    nightly.configure(
        "[gates.class.pool]\nmax_drop = { iou = 0.02 }\n"
        "[gates.group.aoi.south]\nmin = { iou = 0.8 }"
    )
    checks = nightly.score(2, 80, **widths).gates.checks
    assert [check.scope for check in checks if not check.passed] == failed


def test_a_gated_row_is_recorded_however_many_there_are(nightly, monkeypatch):
    monkeypatch.setattr("iou_batch.tracking.recording.MOST_ROWS", 1)
    nightly.configure("[gates.class.pool]\nmax_drop = { iou = 0.02 }")
    assert nightly.score(1, 80).gates.passed
    assert "fell by 0.1000" in messages(nightly.score(2, 80, pools=70))


@pytest.mark.parametrize(
    ("gate", "words"),
    [
        ("gates.min.ap", "ap is null"),
        ("gates.max_drop.ap", "ap is null"),
        ("gates.class.pools.min.iou", "no such class. Did you mean 'pool'?"),
        ("gates.group.aoi.suoth.max_drop.iou", "no such group. Did you mean 'south'?"),
    ],
)
def test_a_null_score_fails(nightly, gate, words):
    result = nightly.score(1, 80, {gate: 0})
    assert not result.gates.passed
    assert words in messages(result)


@pytest.mark.parametrize(
    "setting",
    [{"scoring.iou_threshold": 0.75}, {"truth.where": {"class": "building"}}],
    ids=lambda setting: next(iter(setting)),
)
def test_a_run_under_other_rules_is_no_baseline(nightly, setting):
    nightly.configure(DROP)
    nightly.score(1, 90)
    result = nightly.score(2, 60, setting)
    assert not result.gates.passed
    assert "other rules" in messages(result)
    assert "iou-batch accept" in messages(result)
    assert next(iter(setting)).removeprefix("scoring.") in messages(result)
    later = nightly.score(3, 90)
    assert later.gates.passed
    assert "other rules are no baseline: 1" in messages(later)


def test_a_new_metric_or_a_models_own_settings_keep_the_baseline(nightly):
    nightly.configure(DROP)
    nightly.score(1, 90)
    settings = {"scoring.metrics": ["pixels", "boundary"], "predictions.rename_classes.1": "pool"}
    result = nightly.score(2, 60, settings)
    assert not result.gates.passed
    assert "predictions.rename_classes" in messages(result)


@pytest.mark.parametrize("name", ["run", "check"])
@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["gates.min.IoU=0.5"], "Did you mean 'iou'?"),
        (["gates.class.pool.max_drop.recal=0.1"], "Did you mean 'recall'?"),
        (["gates.class.pool.min.miou=0.1"], "use iou"),
        (["gates.group.city.x.min.iou=0.1"], "tiles.group_by"),
        (["gates.min.boundary_iou=0.1"], "scoring.metrics"),
        (["gates.max_drop.iou=2"], "0.02"),
        (["gates.baseline=bets"], "gates.baseline"),
        (["gates.max_drop.iou=0.1", "gates.baseline=0123456789abcdef"], "has no run"),
        (["schedule.cron=61 * * * *"], "bad minute"),
        (["schedule.cron=0 0 */30 2 1#3"], "never comes round"),
        (["schedule.timezone=Europe/Berln"], "Did you mean 'Europe/Berlin'?"),
    ],
)
def test_bad_settings_stop_the_job_before_any_scoring(nightly, name, settings, words):
    nightly.deliver(1, 80)
    done = command(name, nightly.job, *(f"--set={each}" for each in settings), status=2)
    assert words in done.stderr
    assert not nightly.stored()


def test_json_is_printed_when_a_gate_fails_and_show_agrees(nightly):
    nightly.deliver(1, 80)
    printed = command_json("run", nightly.job, "--set=gates.min.iou=0.9", status=3)
    assert (printed["date"], printed["gates"]["passed"]) == ("2025-03-01", False)
    assert command_json("show", nightly.output) == printed
    assert "0.1000 under the minimum" in command("show", printed["path"]).stdout
    assert "for 2025-03-01" in command("show", nightly.job).stdout


def test_score_applies_gates(nightly):
    nightly.deliver(1, 80)
    inputs = [f"{nightly.root}/truth.parquet", f"{nightly.root}/days", "--tile-size=128"]
    command("score", *inputs, "--output", nightly.output, "--set=gates.min.iou=0.9", status=3)
    assert nightly.history() == [(1, 80, False)]


def test_gates_with_no_output():
    sides = rows(box(0, 0, 10, 10)), rows(box(0, 0, 5, 10))
    assert not iou_batch.score(*sides, tile_size=16, set={"gates.min.iou": 0.6}).gates.passed
    with pytest.raises(iou_batch.InputError, match="Give an output"):
        iou_batch.score(*sides, tile_size=16, set={"gates.max_drop.iou": 0.1})
