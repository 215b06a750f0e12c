"""docs/developing.md's three additions work, each as one file and one line."""

import json
import os
import re
import shutil

import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from tests.support import ROOT, cli, cli_json, town, write_job

ADDITION = re.compile(
    r"`(?P<file>\S+\.py)`:\n\n```python\n(?P<code>.*?)```\n\n"
    r"In `(?P<table>\w+)`, in `(?P<home>\S+)`: `(?P<line>.*?)`",
    re.DOTALL,
)


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """Options that make a command use a copy of the package with the additions."""
    folder = tmp_path_factory.mktemp("extended")
    package = shutil.copytree(ROOT / "iou_batch", folder / "iou_batch")
    additions = list(ADDITION.finditer((ROOT / "docs/developing.md").read_text()))
    assert len(additions) == 3
    for each in additions:
        (package / each["file"]).write_text(each["code"])
        home, opening = package / each["home"], rf"(?m)^{each['table']}\b.* = \w*[\[{{]"
        home.write_text(re.sub(opening, rf"\g<0>{each['line']}", home.read_text(), count=1))
    return {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(folder)}}


@pytest.fixture
def job(tmp_path):
    return write_job(tmp_path, town(radius=7))


def test_a_format(extended, job):
    pyarrow.feather.write_feather(
        pq.read_table(job.parent / "truth.parquet"), job.parent / "t.arrow"
    )
    added = cli_json("run", job, "--set=truth.path=t.arrow", **extended)
    assert added["overall"] == cli_json("run", job)["overall"]


def test_a_metric(extended, job):
    settings = ['--set=scoring.metrics=["pixels", "spill"]', "--set=gates.min.neatness=0.99"]
    overall = cli_json("run", job, *settings, status=3, **extended)["overall"]
    assert overall["neatness"] == pytest.approx(overall["pixel_precision"])
    assert re.search(r"class +neat ", cli("show", job, **extended).stdout)
    changes = json.loads(cli("compare", job, job, "--json", **extended).stdout)["changes"]
    assert changes[0]["score"] == "neatness"
    assert changes[0]["a"] == pytest.approx(overall["neatness"])
    cli("report", job, "--to", page := job.parent / "page.html", **extended)
    assert "area that does not spill" in page.read_text()


def test_a_protocol(extended, job):
    plain = cli_json("run", job)
    added = cli_json("run", job, "--set=scoring.protocol=lenient", **extended)
    assert added["lenient"]["worst_ap50"] == min(row["ap50"] for row in added["classes"])
    assert added["overall"]["fp"] < plain["overall"]["fp"]
    assert "worst_ap50" in cli("show", job, **extended).stdout
