"""A page or a picture replaces only a file of its own kind, and never an input."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import iou_batch
from tests.command import iou_batch as command


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masks")
    (folder / "masks").mkdir()
    for number in range(120):
        cv2.imwrite(str(folder / f"masks/{number:03d}.png"), np.eye(8, dtype=np.uint8))
    (folder / "link").symlink_to("masks")
    sides = '[truth]\npath = "masks"\n[predictions]\npath = "masks"\n'
    (folder / "job.toml").write_text(f'output = "scores"\n{sides}')
    iou_batch.run(folder / "job.toml")
    return folder / "job.toml"


@pytest.mark.parametrize(
    "target",
    [
        "masks/119.png",
        "link/119.png",
        "job.toml",
        "scores/runs/*/manifest.json",
        "scores/runs/*/tiles/*.parquet",
        "scores/history/*.json",
    ],
)
def test_other_files_are_not_overwritten(job, target):
    (path,) = job.parent.glob(target)
    before = path.read_bytes()
    for arguments in (["view", job, "000", "--to"], ["report", job, "--to"]):
        assert "Write to another path" in command(*arguments, path, status=2).stderr
    command("compare", job, job, "--report", path, status=2)
    assert path.read_bytes() == before


@pytest.mark.parametrize("target", ["masks/", "link/new.png", "scores/new.parquet"])
def test_no_file_is_made_that_a_job_would_take_for_data(job, target):
    before = set(job.parent.rglob("*"))
    assert (
        "would be taken for"
        in command("view", job, "000", "--to", f"{job.parent}/{target}", status=2).stderr
    )
    assert set(job.parent.rglob("*")) == before


@pytest.mark.parametrize(("picture", "page"), [("a.png", "a.html"), ("picture", "page")])
def test_an_earlier_picture_or_page_is_replaced(job, picture, page, tmp_path):
    result = iou_batch.load(job)
    first = Path(result.view("000", tmp_path / picture)).read_bytes()
    assert Path(result.view("001", tmp_path / picture)).read_bytes() != first
    assert result.report(tmp_path / page) == result.report(tmp_path / page)
