import pytest

from tests.fixtures import cluster, ordered, proxy, shuffled, small  # noqa: F401
from tests.s3_server import bucket, confine_to, s3_endpoint  # noqa: F401
from tests.shared_data import pytest_runtest_makereport  # noqa: F401

confine_to("http://127.0.0.1:9")


@pytest.fixture
def small_batches(monkeypatch):
    """Call it with a number of polygons, to make a small job take many batches and buckets."""

    def of(polygons):
        monkeypatch.setattr("iou_batch.engine.plan.cutting.MOST_POLYGONS", polygons)
        monkeypatch.setattr("iou_batch.engine.plan.routing.FEWEST_ROWS_PER_READ", 1)
        monkeypatch.setattr("iou_batch.engine.score.batch_task.RECORDS_PER_SAMPLE", 4)
        monkeypatch.setattr("iou_batch.engine.finish.buckets.RECORDS_PER_BUCKET", polygons)
        monkeypatch.setattr("iou_batch.engine.finish.buckets.MOST_LOCAL_FILES", 3)

    return of


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "s3_endpoint" in item.fixturenames:
            item.add_marker("s3")
