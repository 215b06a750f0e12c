import pytest

import iou_batch
from tests.pages.scenes import on_chips
from tests.shared_data import ABSENT, DATA
from tests.support import ROOT


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    output = tmp_path_factory.mktemp("demo")
    return iou_batch.run(iou_batch.Job.load(ROOT / "jobs/demo.toml", {"output": str(output)}))


@pytest.fixture(scope="session")
def chips(tmp_path_factory):
    return on_chips(tmp_path_factory.mktemp("chips"))


@pytest.fixture
def atlanta():
    folder = DATA / "atlanta"
    if not folder.is_dir():
        pytest.skip(f"../{ABSENT}")
    return folder
