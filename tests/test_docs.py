"""The manual's examples run, and its links and keys are real."""

import re
import shlex
import shutil
import tomllib
from typing import get_args

import msgspec
import pytest

from iou_batch import Job
from iou_batch.job import settings
from iou_batch.metrics.problems import PROBLEM_KINDS
from tests.support import ROOT, cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The page and heading for the keys of a section. One that is not listed goes with the section that
# holds it; or, if the job itself holds it, under the heading of job-file.md that names it.
HOMES = {
    "Settings": ("job-file.md", "The job file"),
    "Columns": ("job-file.md", "Columns"),
    "Mask": ("masks.md", "What the pixels mean"),
    "Cluster": ("cluster.md", "Where a job runs"),
    "Storage": ("storage.md", "S3"),
    "Schedule": ("operating.md", "Running on a schedule"),
    "Gates": ("gates.md", "Setting gates"),
}
FENCED = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)
QUOTED = re.compile(r'"[^"]*"')


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_commands_of_the_readme(clone):
    commands = re.findall(r"\biou-batch (.*)", "".join(blocks("README.md", "sh")))
    polygons, rasters, report, score, *_, show = (cli(*shlex.split(c)).stdout for c in commands)
    assert "377 truths, 391 predictions" in polygons
    assert "mIoU 0.7679" in rasters
    assert (clone / report.strip()).name == "report.html"
    assert score.split("\n\n")[1] in show  # they print the same table


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\]\(docs/(\S+?\.md)\)", (ROOT / "README.md").read_text()))
    assert linked == {page.name for page in (ROOT / "docs").glob("*.md")}


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/output.md", "docs/rasters.md"]
)
def test_the_python_examples(page, clone, capsys):
    (example,) = blocks(page, "python")
    exec(example, {})
    assert "iou" in capsys.readouterr().out


def test_the_job_of_the_reference(clone):
    (clone / "job.toml").write_text(blocks("docs/job-file.md", "toml")[0])
    assert "aoi = hilltop" in cli("run", "job.toml").stdout


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_job_loads_and_every_link_leads_somewhere(page):
    for block in blocks(page, "toml"):
        assert isinstance(Job.from_dict(tomllib.loads(block)), Job)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def part_of(page, heading):
    """The text under a heading that has these words, up to the next one of the top two levels."""
    text = (ROOT / "docs" / page).read_text()
    text = FENCED.sub(lambda block: block[0].replace("\n#", "\n #"), text)  # comments, not headings
    parts = re.split(r"^##? (.*)", text, flags=re.MULTILINE)[1:]
    titled = dict(zip(parts[::2], parts[1::2], strict=True))
    found = [title for title in titled if heading in title]
    assert found, f"{page} has no heading with {heading!r}"
    return titled[min(found, key=len)]


def names_in_code(text):
    """The keys of its TOML blocks, even in comments, and the words in backticks; but no values."""
    toml = "\n".join(code for language, code in FENCED.findall(text) if language == "toml")
    headers = re.findall(r"^\[(.*?)\]", toml, re.MULTILINE)
    keys = re.findall(r"(\w+) = ", QUOTED.sub("", toml))
    inline = re.findall(r"`([^`]+)`", FENCED.sub("", text))
    return set(re.findall(r"[\w-]+", QUOTED.sub("", " ".join([*headers, *keys, *inline]))))


def sections_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, settings.Section):
        return [annotation]
    return [section for inner in get_args(annotation) for section in sections_in(inner)]


def undocumented(section, home, prefix=""):
    home = HOMES.get(section.__name__, home)
    documented = names_in_code(part_of(*home))
    for field in msgspec.structs.fields(section):
        key, inner_sections = field.encode_name, sections_in(field.type)
        has_own_part = section is settings.Settings and inner_sections
        if key not in documented and not has_own_part:
            yield f"{prefix}{key} in {home}"
        inner_home = ("job-file.md", f"[{key}]") if has_own_part else home
        for inner in inner_sections:
            yield from undocumented(inner, inner_home, f"{prefix}{key}.")


def test_only_code_documents_a_key():
    text = 'prose `a`, `b = "value"`, `--option`\n```toml\n[c]\nd = { e = 1 } # remark\n```\n'
    assert names_in_code(text) == {"a", "b", "--option", "c", "d", "e"}


def test_every_key_is_documented_with_its_section():
    assert list(undocumented(settings.Settings, HOMES["Settings"])) == []


def test_every_problem_is_documented():
    assert set(PROBLEM_KINDS) - names_in_code(part_of("output.md", "problems")) == set()
