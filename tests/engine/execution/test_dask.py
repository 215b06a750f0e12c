"""What Dask itself sees and does: tasks, retries, scaling, the dashboard, and who may connect."""

import os
import re
import urllib.request
from collections import Counter

import distributed
import pyarrow.parquet as pq
import pytest

import iou_batch
from iou_batch.engine.execution.cluster import connect
from iou_batch.engine.execution.tasks import gather
from iou_batch.engine.execution.workers import Workers
from iou_batch.job.settings import Cluster as ClusterSettings
from tests.jobs import as_options, holding, upload
from tests.processes import PATIENCE, driver, wait_until
from tests.support import assert_same_tables, town, write_job


def tasks_of(job, client):
    """The result, and how many tasks of each name Dask ran."""
    with distributed.get_task_stream(client) as stream:
        result = iou_batch.run(job, client)
    return result, Counter(dask_name(task["key"]) for task in stream.data)


def dask_name(key):
    return (key if isinstance(key, str) else key[0]).rpartition("-")[0]


@pytest.mark.parametrize("same_truth", [False, True], ids=["plain", "a compressible truth"])
def test_on_s3_a_task_is_a_batch(same_truth, cluster, bucket, proxy, tmp_path, monkeypatch):
    monkeypatch.setattr("iou_batch.engine.plan.cutting.MOST_POLYGONS", 10_000)
    tiles, truth, predictions = town(tiles=10_000)
    if same_truth:
        truth = truth.set_column(1, "geometry", truth["geometry"].take([0] * len(truth)))
    repeats = "[scoring]\nallow_uncovered = true"
    job = write_job(tmp_path, (tiles, truth, predictions), repeats, row_group_size=10_000)
    settings = upload(job, bucket) | {"storage.endpoint_url": proxy.url, "output": "out"}
    result, tasks = tasks_of(iou_batch.Job.load(job, settings), cluster.client)
    assert tasks["batch"] == result.manifest.batches > 20
    size = sum(path.stat().st_size for path in tmp_path.glob("*.parquet"))
    assert proxy.fetched(f"{bucket[4:]}/inputs/") <= 1.3 * size
    assert result.overall == iou_batch.run(job).overall


def test_a_row_group_too_large_to_hold_goes_through_scratch(
    ordered, cluster, tmp_path, monkeypatch
):
    monkeypatch.setattr(Workers, "most_feed_bytes", 1000)
    parts = []

    def listen(_):
        parts.extend(tmp_path.glob("runs/*/work/*/part-*.arrows"))

    ordered.check(iou_batch.run(ordered.settings(tmp_path), cluster.client, progress=listen))
    assert parts


def test_dask_tries_a_failed_task_again(cluster, tmp_path):
    def fail_once(marker, item):
        if not os.path.exists(marker):
            open(marker, "w").close()
            raise iou_batch.RunError("a passing fault")
        return item

    with connect(ClusterSettings(), cluster.client) as executor:
        assert gather(executor, fail_once, str(tmp_path / "failed"), [7]) == [7]
    assert "a passing fault" in cluster.log.read_text()


def test_an_adaptive_cluster_scales_from_zero_and_back(ordered, tmp_path):
    addresses = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=0, threads_per_worker=1, host="127.0.0.1", **addresses
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        local.adapt(minimum=0, maximum=2, interval="200ms")
        ordered.check(iou_batch.run(ordered.settings(tmp_path), client))
        wait_until(lambda: not client.nthreads())


def test_only_the_driver_can_reach_its_local_workers():
    with connect(ClusterSettings(workers=1), None) as executor:
        client = executor.client
        assert all(
            each.startswith("tls://") for each in (client.scheduler.address, *client.nthreads())
        )
        stranger = ClusterSettings(
            scheduler=client.scheduler.address.replace("tls", "tcp"), timeout=1
        )
        with pytest.raises(iou_batch.RunError, match="Cannot reach"), connect(stranger, None):
            pass
        other_keys = distributed.Security.temporary()
        with pytest.raises(OSError, match=r"(?i)certificate|tls|ssl|connect"):
            client.sync(
                distributed.comm.connect,
                client.scheduler.address,
                timeout=1,
                **other_keys.get_connection_args("client"),
            )


def test_the_commands_dashboard_link_leads_to_dasks_page(small, bucket, proxy):
    settings = upload(small.job, bucket) | {"storage.endpoint_url": proxy.url}
    options = ["-o", f"{bucket}/out", "--workers", 1, *as_options(settings)]
    with holding(proxy, "summary.parquet") as reached, driver(small.job, *options) as process:
        assert reached.wait(PATIENCE)
        (link,) = re.findall(r"Dashboard: (http://127\.0\.0\.1:\S+)", process.stderr.readline())
        assert b"Bokeh" in urllib.request.urlopen(link).read()


def test_each_worker_reads_large_row_groups_once_and_stores_none(
    ordered, cluster, tmp_path, monkeypatch
):
    tables = [
        pq.read_table(ordered.job.with_name(f"{n}.parquet"))
        for n in ("tiles", "truth", "predictions")
    ]
    job = write_job(tmp_path, tables, row_group_size=len(tables[2]) // 4 + 1)
    monkeypatch.setattr("iou_batch.inputs.surveying.PIECE_BYTES", 1)
    monkeypatch.setattr(Workers, "most_feed_bytes", 1000)
    with distributed.get_task_stream(cluster.client) as stream:
        result = iou_batch.run(job, cluster.client)
    names = [task["key"][0].rsplit("-", 1)[0] for task in stream.data]
    assert names.count("batches") == 4
    assert "read" not in names
    assert_same_tables(result, iou_batch.run(job, force=True))
