"""The files in jobs/nightly agree with each other, and their commands run."""

import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import kubernetes_validate
import pytest
import yaml

import iou_batch
from tests.support import ROOT
from tests.tracking.nightly import FILES, Nightly, boxes, command

EXAMPLE = ROOT / "jobs/nightly"
SCHEDULE = iou_batch.Job.load(EXAMPLE / "job.toml").schedule


@pytest.fixture
def home(tmp_path):
    """The example job on local files, with predictions for the days around today."""
    data = Nightly(tmp_path, f"{tmp_path}/holdout")
    for days in (-1, 0):
        day = datetime.now(UTC).astimezone(ZoneInfo(SCHEDULE.timezone)) + timedelta(days)
        data.put(f"../predictions/{day:%Y/%m/%d}/part.parquet", boxes(80, 80, 80))
        FILES.write(f"{tmp_path}/predictions/{day:%Y/%m/%d}/_SUCCESS", b"")
    job = (EXAMPLE / "job.toml").read_text().replace("s3://example-bucket", str(tmp_path))
    FILES.write(
        f"{tmp_path}/nightly/job.toml", job.replace("[tiles]", "[tiles]\nsize = 128").encode()
    )
    return tmp_path


def test_the_cronjob(home):
    manifest = yaml.safe_load((EXAMPLE / "cronjob.yaml").read_text())
    kubernetes_validate.validate(manifest, kubernetes_validate.utils.latest_version(), strict=True)
    spec = manifest["spec"]
    assert (spec["schedule"], spec["timeZone"]) == (SCHEDULE.cron, SCHEDULE.timezone)
    assert spec["concurrencyPolicy"] == "Forbid"
    (container,) = spec["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    mount = container["volumeMounts"][0]["mountPath"]
    command(*(each.replace(mount, f"{home}/nightly") for each in container["args"]))
    assert iou_batch.load(home / "scores/nightly").gates.passed


def test_the_crontab_line(home):
    *times, line = (EXAMPLE / "crontab").read_text().splitlines()[-1].split(maxsplit=5)
    assert " ".join(times) == SCHEDULE.cron
    assert "%" not in line  # cron would end the command there
    (home / "venv").symlink_to(Path(sys.executable).parent.parent)
    compiled = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
    environment = {"HOME": str(home), "PATH": "/usr/bin:/bin", **compiled}
    subprocess.run(["/bin/sh", "-c", line], env=environment, stdin=subprocess.DEVNULL, check=True)
    assert "Gates passed" in (home / "nightly/log").read_text()
