"""Each command is a function too."""

import posixpath
import re
import threading
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest

import iou_batch
from iou_batch import api
from iou_batch.cli import cli
from iou_batch.job.loading import parse_override
from tests.command import printed
from tests.support import box, rows, town, write_job


@pytest.fixture
def job(tmp_path):
    return write_job(tmp_path, town(), '[schedule]\ncron = "* * * * * *"')


@pytest.mark.parametrize("name", cli.commands)
def test_every_command_has_a_function_of_its_name(name):
    assert name in iou_batch.__all__
    assert not list(Path(iou_batch.__file__).parent.glob(f"{name}/__init__.py")), "it is shadowed"
    assert getattr(iou_batch, name) is getattr(api, name)


def test_from_init_to_show(job, tmp_path):
    paths = [tmp_path / f"{name}.parquet" for name in ("truth", "predictions", "tiles")]
    new = tmp_path / "new" / "mine.toml"
    assert iou_batch.init(*paths, set={"scoring.min_area": 9}, to=new) == []
    with pytest.raises(iou_batch.InputError, match="not a new local file"):
        iou_batch.init(*paths, to=new)
    trial = iou_batch.check(new)
    assert trial.is_complete
    assert trial.objects == [len(side) for side in town()[1:]]
    assert not (new.parent / "scores").exists()
    result = iou_batch.run(new, date="2025-03-01")
    assert result.manifest.rules.min_area == 9
    assert iou_batch.show(new, date="2025-03-01").overall == printed("show", new)["overall"]


def test_report_and_view(job, tmp_path):
    result = iou_batch.run(job, date="2025-03-01")
    iou_batch.run(iou_batch.Job.load(job, {"scoring.min_area": 90}), date="2025-03-02")
    assert api.report(job, date="2025-03-01") == f"{result.path}/report.html"
    picture = iou_batch.view(job, "t00001", tmp_path / "a.png", date="2025-03-01", class_="pool")
    expected = result.view("t00001", tmp_path / "b.png", class_="pool")
    assert Path(picture).read_bytes() == Path(expected).read_bytes()


def test_a_schedules_times(job):
    first, second = iou_batch.schedule(job, set={"schedule.cron": "@daily"}, next=2)
    assert (first.hour, second - first) == (0, timedelta(1))


def test_a_schedule_passes_its_settings_on(job, tmp_path, monkeypatch):
    def stop(arguments):
        raise KeyboardInterrupt(arguments)

    monkeypatch.setattr("iou_batch.api.scheduling.run_in_a_process", stop)
    settings = {"name": "12", "truth.rename_classes": {"a.b": '"c"'}, "tiles.size": [96, 96]}
    with pytest.raises(KeyboardInterrupt) as stopped:
        iou_batch.schedule(job, set=settings, output=tmp_path / "other", workers=2)
    (arguments,) = stopped.value.args
    assert dict(parse_override(a[6:]) for a in arguments if a.startswith("--set=")) == settings
    assert {f"--output={tmp_path}/other", "--workers=2"} <= set(arguments)


def test_a_schedule_can_start_a_run_from_any_thread():
    statuses = []
    thread = threading.Thread(
        target=lambda: statuses.append(api.scheduling.run_in_a_process(["--help"]))
    )
    thread.start()
    thread.join()
    assert statuses == [0]


def test_flat_has_the_tables_scores(job):
    result = iou_batch.run(iou_batch.Job.load(job, {"scoring.protocol": "coco"}))
    flat = result.flat()
    assert {k: v for k, v in flat.items() if "/" not in k} == {
        k: v for k, v in result.overall.items() if v is not None
    }
    for row in result.summary.to_pylist():
        assert flat[f"class/{row['class']}/f1"] == row["f1"]
    for row in result.group_totals.to_pylist():
        assert flat[f"group/aoi/{row['value']}/miou"] == row["miou"]
    for row in result.groups.to_pylist():
        assert flat[f"group/aoi/{row['value']}/class/{row['class']}/tp"] == row["tp"]
    assert flat["coco/AP50"] == result.manifest.figures["AP50"]
    assert all(isinstance(value, int | float) and value == value for value in flat.values())


def test_flat_keys_suit_mlflow_and_never_collide():
    names = ["a/b", "a_b", "a:b", "a%b", "..", "é", " y", "x", "none.0", "x" * 300, "x" * 301]
    count = len(names)
    sizes = {"width": [64] * count, "height": [64] * count}
    tiles = pa.table({"tile_id": list(map(str, range(count))), "aoi": [None, *names[1:]], **sizes})
    shapes = [box(0, 0, n + 1, 1) for n in range(count)]
    side = rows(*shapes, tile_id=tiles["tile_id"].to_pylist(), class_=names)
    result = iou_batch.score(side, side, tiles, set={"tiles.group_by": "aoi"})
    flat = result.flat()
    for key in flat:  # MLflow's rules
        assert re.fullmatch(r"[/\w.\- ]{1,250}", key)
        assert posixpath.normpath(key) == key and not key.startswith(("/", ".."))
    for pattern in (r"class/[^/]+", r"group/aoi/[^/]+"):
        areas = [v for k, v in flat.items() if re.fullmatch(f"{pattern}/truth_area", k)]
        assert sorted(areas) == list(range(1, count + 1))
