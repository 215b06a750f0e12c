"""Starting, reaching and checking a cluster."""

import json
import os
import shlex
import shutil
import subprocess
import time

import distributed
import psutil
import pytest

import iou_batch
from iou_batch.engine.execution.cluster import connect
from iou_batch.engine.execution.tasks import gather
from iou_batch.engine.execution.workers import MOST_BYTES_IN_EACH_TASK
from iou_batch.job.settings import Cluster as ClusterSettings
from tests.jobs import as_options, batches_done, holding, once_scoring, upload
from tests.processes import PATIENCE, Cluster, driver, wait_until
from tests.s3_server import free_port
from tests.support import cli, cli_json, town, write_job

ON_LINUX = pytest.mark.skipif(not os.path.isdir("/proc/self/cwd"), reason="needs /proc")


def test_local_workers_listen_on_loopback_only(ordered, bucket, proxy):
    settings = upload(ordered.job, bucket) | {"storage.endpoint_url": proxy.url}
    options = ["-o", f"{bucket}/out", "--workers", 2, "--json", *as_options(settings)]
    with driver(ordered.job, *options) as process:
        with holding(proxy, "summary.parquet") as reached:
            assert reached.wait(PATIENCE)
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
            sockets = [each for member in family for each in member.net_connections("inet")]
        out, log = process.communicate(timeout=PATIENCE)
    listening = [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN]
    assert len(listening) >= 3
    assert set(listening) == {"127.0.0.1"}
    assert all(" INFO " in line for line in log.splitlines()), log
    ordered.check(iou_batch.load(json.loads(out)["path"]))


def test_a_scheduler_by_its_address(ordered, cluster, tmp_path):
    printed = cli_json("run", ordered.job, "-o", tmp_path, "--scheduler", cluster.address)
    assert printed["batches"] == {"total": ordered.expected.manifest.batches, "reused": 0}
    ordered.check(iou_batch.load(printed["path"]))


def test_a_given_client_stays_open_and_is_left_nothing(shuffled, cluster, tmp_path):
    result = iou_batch.run(shuffled.settings(tmp_path), cluster.client)
    shuffled.check(result)
    assert "shuffling" in result.manifest.seconds
    assert cluster.client.submit(abs, -1).result() == 1
    wait_until(lambda: not any(cluster.client.has_what().values()))
    assert not list(tmp_path.glob("runs/*/work"))


def test_tables_in_memory_on_a_cluster(cluster, tmp_path):
    tiles, truth, predictions = town()
    result = iou_batch.score(truth, predictions, tiles, output=tmp_path, client=cluster.client)
    assert result.overall == iou_batch.score(truth, predictions, tiles).overall
    with pytest.raises(iou_batch.InputError, match="needs an output"):
        iou_batch.score(truth, predictions, tiles, client=cluster.client)


def test_two_long_tasks_go_to_two_workers(cluster):
    def where(_, __):
        time.sleep(0.3)
        return distributed.get_worker().name

    with connect(ClusterSettings(), cluster.client) as executor:
        assert sorted(gather(executor, where, None, [0, 1])) == ["a", "b"]


def test_many_tasks_with_a_large_shared_value(cluster):
    shared, items = os.urandom(2 * MOST_BYTES_IN_EACH_TASK), range(600)

    def add(shared, item):
        return len(shared) + item

    with connect(ClusterSettings(), cluster.client) as executor:
        assert gather(executor, add, shared, items) == [len(shared) + item for item in items]


def test_a_task_that_times_out_is_a_failure_and_not_a_wait(cluster):
    def time_out(_, __):
        raise TimeoutError("too slow")

    with (
        connect(ClusterSettings(), cluster.client) as executor,
        pytest.raises(iou_batch.RunError, match="too slow"),
    ):
        gather(executor, time_out, None, [0])


def test_bad_data_on_a_worker_is_reported_as_on_threads(cluster, tmp_path):
    tiles, truth, predictions = town()
    truth = truth.set_column(1, "geometry", [[b"\x01\x03"] * len(truth)])
    job = write_job(tmp_path, (tiles, truth, predictions))
    logged = cluster.log.stat().st_size
    with pytest.raises(iou_batch.InputError) as on_threads:
        iou_batch.run(job)
    with pytest.raises(iou_batch.InputError) as on_workers:
        iou_batch.run(job, cluster.client)
    assert str(on_workers.value) == str(on_threads.value)
    assert b"Compute Failed" in cluster.log.read_bytes()[logged:]  # Dask saw the error too


def certificate(folder):
    folder.mkdir()
    cert, key = folder / "cert.pem", folder / "key.pem"
    request = shlex.split("openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test")
    subprocess.run([*request, "-out", cert, "-keyout", key], check=True, capture_output=True)
    return {"tls_ca_file": str(cert), "tls_cert": str(cert), "tls_key": str(key)}


def test_tls(small, tmp_path):
    ours, another = certificate(tmp_path / "ours"), certificate(tmp_path / "another")
    options = [f"--{key.replace('_', '-')}={path}" for key, path in ours.items()]
    ca, cert, key = ours.values()
    security = distributed.Security(tls_ca_file=ca, tls_client_cert=cert, tls_client_key=key)
    with Cluster(tmp_path, *options, security=security) as cluster:
        cluster.add_workers("a")

        def run(files, address=cluster.address):
            settings = {f"cluster.{k}": v for k, v in (files | {"scheduler": address}).items()}
            return iou_batch.run(small.settings(tmp_path / "out", **settings))

        with pytest.raises(iou_batch.RunError, match="Cannot reach the scheduler"):
            run(another | {"timeout": 2})
        with pytest.raises(iou_batch.InputError, match=r"\[cluster\]"):
            run({})
        with pytest.raises(iou_batch.InputError, match="encryption"):
            run(ours, cluster.address.replace("tls", "tcp"))
        small.check(run(ours, cluster.address.removeprefix("tls://")))


def test_a_bad_cluster_setting_costs_no_finished_batch(ordered, tmp_path):
    def stop():
        raise iou_batch.RunError("stopped")

    with pytest.raises(iou_batch.RunError, match="stopped"):
        iou_batch.run(ordered.settings(tmp_path), progress=once_scoring(stop))
    done = batches_done(tmp_path)
    wrong = {"cluster.scheduler": f"127.0.0.1:{free_port()}", "cluster.tls_ca_file": "missing.pem"}
    with pytest.raises(iou_batch.InputError, match=r"\[cluster\]"):
        iou_batch.run(ordered.settings(tmp_path, **wrong))
    assert iou_batch.run(ordered.settings(tmp_path)).reused == done > 0


def test_no_scheduler(small, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    options = ["-o", tmp_path, "--scheduler", address, "--set", "cluster.timeout=1"]
    log = cli("run", small.job, *options, status=1).stderr
    assert f"Cannot reach the scheduler at {address}" in log


def another_install(folder, version_file):
    (folder / "iou_batch").mkdir(parents=True)
    (folder / "iou_batch/__init__.py").touch()
    (folder / "iou_batch/version.py").write_text(version_file)
    return {"PYTHONPATH": str(folder)}


def test_no_workers_and_then_workers_without_this_version(small, tmp_path):
    with Cluster(tmp_path) as cluster:
        with pytest.raises(iou_batch.RunError, match=r"no workers for 0\.5 seconds"):
            iou_batch.run(small.settings(tmp_path, **{"cluster.timeout": 0.5}), cluster.client)
        cluster.add_workers("good")
        cluster.add_workers("old", env=another_install(tmp_path / "old", '__version__ = "0.0.1"'))
        cluster.add_workers("bare", env=another_install(tmp_path / "bare", "raise ImportError"))
        with pytest.raises(iou_batch.RunError) as refusal:
            iou_batch.run(small.settings(tmp_path), cluster.client)
        addresses, message = cluster.addresses(), str(refusal.value)
    assert f"{addresses['old']!r}: iou-batch is 0.0.1" in message
    assert f"{addresses['bare']!r}: iou-batch is not installed" in message
    assert repr(addresses["good"]) not in message


@ON_LINUX
def test_workers_that_do_not_see_an_input_or_the_output(small, cluster, tmp_path, monkeypatch):
    # This path leads each process to a folder of its own.
    private = "/proc/self/cwd"
    monkeypatch.chdir(tmp_path)
    for name in ("truth.parquet", "tiles.parquet"):
        shutil.copy(small.job.parent / name, tmp_path)
    unseen = {"truth.path": f"{private}/truth.parquet"}
    with pytest.raises(iou_batch.RunError, match=r"does not see the input .*truth") as refusal:
        iou_batch.run(small.settings(tmp_path / "out", **unseen), cluster.client)
    assert all(address in str(refusal.value) for address in cluster.addresses().values())
    with pytest.raises(iou_batch.RunError, match="does not share the output folder"):
        iou_batch.run(small.settings(f"{private}/out"), cluster.client)
    assert not list(tmp_path.glob("out/runs/*"))
    only_the_driver_reads = {"tiles.path": f"{private}/tiles.parquet"}
    small.check(
        iou_batch.run(small.settings(tmp_path / "out", **only_the_driver_reads), cluster.client)
    )


def test_check_tries_the_cluster_and_writes_nothing(small, cluster, tmp_path):
    settings = {"cluster.scheduler": cluster.address, "output": tmp_path / "out"}
    assert "12 tiles" in cli("check", small.job, *as_options(settings)).stdout
    assert not (tmp_path / "out").exists()
