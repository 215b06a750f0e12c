"""The manual's examples run, and its links and keys are real."""

import re
import shlex
import shutil
import tomllib

import msgspec
import pytest

from iou_batch import Job
from iou_batch.job import settings
from iou_batch.metrics.problems import PROBLEM_KINDS
from tests.support import ROOT, cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_commands_of_the_readme(clone):
    printed = [
        cli(*shlex.split(line)[1:]).stdout for line in blocks("README.md", "sh")[2].splitlines()
    ]
    assert "377 truths, 391 predictions" in printed[0]
    assert printed[0].split("\n\n")[1] in printed[4]  # `score` and `show` print the same table
    assert list(clone.glob("scores/mine/runs/*/report.html"))


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/output.md"])
def test_the_python_examples(page, clone, capsys):
    (example,) = blocks(page, "python")
    exec(example, {})
    assert "iou" in capsys.readouterr().out


def test_the_job_of_the_reference(clone):
    (clone / "job.toml").write_text(blocks("docs/job-file.md", "toml")[0])
    assert "aoi = hilltop" in cli("run", "job.toml").stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_job_loads_and_every_link_leads_somewhere(page):
    for block in blocks(page, "toml"):
        assert isinstance(Job.from_dict(tomllib.loads(block)), Job)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_every_key_and_problem_is_documented():
    sections = [
        s
        for s in vars(settings).values()
        if isinstance(s, type) and issubclass(s, settings.Section)
    ]
    keys = {field.encode_name for section in sections for field in msgspec.structs.fields(section)}
    assert [word for word in (*keys, *PROBLEM_KINDS) if not re.search(rf"\b{word}\b", MANUAL)] == []
