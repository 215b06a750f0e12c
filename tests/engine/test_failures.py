"""Whatever dies, a finished run's tables are an undisturbed run's."""

import json
import os
import re
import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import iou_batch
from iou_batch.job.settings import Storage
from iou_batch.storage.files import Files
from tests.jobs import as_options, holding, keys_in, upload
from tests.processes import PATIENCE, Cluster, driver, is_alive, wait_until
from tests.support import cli, cli_json

# For a worker's --preload: it dies on one tile, as it would for lack of memory.
DIE_ON_A_TILE = """
import os
from iou_batch.engine.score import batch_task

def dying(context, batch, *more, load=batch_task.load_batch):
    if "t03000" in batch.tiles.ids.to_pylist() and {condition}:
        os.kill(os.getpid(), 9)
    return load(context, batch, *more)

batch_task.load_batch = dying
"""


def workers_that_die(folder, monkeypatch, condition):
    (folder / "die.py").write_text(DIE_ON_A_TILE.format(condition=condition))
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__PRELOAD", json.dumps([f"{folder}/die.py"]))
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")


def test_a_batch_that_keeps_killing_workers_is_named(ordered, tmp_path, monkeypatch):
    workers_that_die(tmp_path, monkeypatch, "True")
    log = cli("run", ordered.job, "-o", tmp_path, "--workers", 2, status=1).stderr
    first, last = re.search(r"keep dying on batch \d+ \(\d+ tiles, '(.*)' to '(.*)'", log).groups()
    assert first <= "t03000" <= last
    assert not list(tmp_path.glob("runs/*/manifest.json"))
    result = iou_batch.run(ordered.settings(tmp_path))
    ordered.check(result)
    assert result.reused > 0


def test_a_batch_that_was_only_unlucky_is_scored(ordered, tmp_path, monkeypatch):
    died = str(tmp_path / "died")
    workers_that_die(tmp_path, monkeypatch, f"not os.path.exists({died!r}) and open({died!r}, 'w')")
    printed = cli_json("run", ordered.job, "-o", tmp_path, "--workers", 1)
    assert os.path.exists(died)
    ordered.check(iou_batch.load(printed["path"]))


@pytest.mark.parametrize(
    ("victim", "message"), [("worker", "no workers for 2 seconds"), ("scheduler", "was lost")]
)
def test_losing_the_last_worker_or_the_scheduler(ordered, bucket, proxy, tmp_path, victim, message):
    settings = upload(ordered.job, bucket) | {"storage.endpoint_url": proxy.url}
    with Cluster(tmp_path) as cluster:
        cluster.add_workers("a")
        (worker,) = cluster.client.run(os.getpid).values()
        cluster.client.close()
        options = ["-o", f"{bucket}/out", "--scheduler", cluster.address, "--set=cluster.timeout=2"]
        with (
            holding(proxy, "scored-000004") as reached,
            driver(ordered.job, *options, *as_options(settings)) as process,
        ):
            assert reached.wait(PATIENCE)
            os.kill(worker if victim == "worker" else cluster.scheduler.pid, signal.SIGKILL)
            _, log = process.communicate(timeout=PATIENCE)
    assert process.returncode == 1
    assert message in log
    assert "Traceback" not in log, log
    result = iou_batch.run(ordered.settings(f"{bucket}/out", **settings))
    ordered.check(result)
    assert result.reused > 0


@pytest.mark.parametrize("workers", [[], ["--workers=2"]], ids=["threads", "workers"])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=repr)
def test_a_stopped_driver_leaves_no_process_and_resumes(ordered, bucket, proxy, workers, stop):
    settings = upload(ordered.job, bucket) | {"storage.endpoint_url": proxy.url}
    with (
        holding(proxy, "tiles/part-000005") as reached,
        driver(ordered.job, "-o", f"{bucket}/out", *workers, *as_options(settings)) as process,
    ):
        assert reached.wait(PATIENCE)
        wait_until(lambda: any("/scored-" in key for key in keys_in(f"{bucket}/out")))
        children = psutil.Process(process.pid).children(recursive=True)
        # A terminal sends Ctrl-C to every process of the command.
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        _, log = process.communicate(timeout=PATIENCE)
        wait_until(lambda: not any(map(is_alive, children)))
    assert len(children) >= 2 * len(workers)
    if stop != signal.SIGKILL:
        assert process.returncode == 128 + stop
        assert "again to resume" in log
        assert "Traceback" not in log, log
    result = iou_batch.run(ordered.settings(f"{bucket}/out", **settings))
    ordered.check(result)
    assert result.reused > 0


def test_runs_that_start_together(shuffled, cluster, tmp_path):
    job = shuffled.settings(tmp_path)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(iou_batch.run, [job] * 3, [None, None, cluster.client]))
    for result in results:
        shuffled.check(result)


@pytest.mark.parametrize("stage", ["planning", "shuffling", "scoring", "ranking", "writing"])
def test_a_run_that_is_overtaken(shuffled, cluster, tmp_path, stage):
    job, others = shuffled.settings(tmp_path), []

    def overtake(progress):
        if progress.stage == stage and not others:
            others.append(iou_batch.run(job))

    shuffled.check(iou_batch.run(job, cluster.client, progress=overtake))
    shuffled.check(others[0])
    assert not list(tmp_path.glob("runs/*/work"))


def test_writing_survives_another_runs_tidying(tmp_path, monkeypatch):
    files, make = Files(Storage()), os.makedirs

    def make_and_lose(folder):
        make(folder)
        monkeypatch.undo()
        files.prune(folder)

    monkeypatch.setattr(os, "makedirs", make_and_lose)
    files.write(f"{tmp_path}/new/part", b"whole")
    assert (tmp_path / "new/part").read_bytes() == b"whole"


def test_a_report_outlasts_a_rerun_but_not_a_forced_one(small, tmp_path):
    report = Path(iou_batch.run(small.settings(tmp_path)).path, "report.html")
    report.touch()
    iou_batch.run(small.settings(tmp_path))
    assert report.exists()
    iou_batch.run(small.settings(tmp_path), force=True)
    assert not report.exists()


def test_a_disk_that_fills(ordered, tmp_path):
    def fill_after_the_plan():
        plan = Path(ordered.expected.path, "reuse/findings.memo").stat().st_size
        resource.setrlimit(resource.RLIMIT_FSIZE, (plan + 1000, plan + 1000))

    log = cli("run", ordered.job, "-o", tmp_path, status=1, preexec_fn=fill_after_the_plan).stderr
    assert re.search(r"In batch \d+ \(.*Cannot write", log)
    assert not [*tmp_path.rglob("manifest.json"), *tmp_path.rglob("*.partial")]
    ordered.check(iou_batch.run(ordered.settings(tmp_path)))


def test_a_part_that_is_lost_is_made_again(ordered, tmp_path):
    def lose_a_part(progress):
        if progress.stage == "writing":
            next(tmp_path.glob("runs/*/objects/part-000003.parquet")).unlink()

    with pytest.raises(iou_batch.RunError, match="are gone"):
        iou_batch.run(ordered.settings(tmp_path), progress=lose_a_part)
    assert not list(tmp_path.rglob("manifest.json"))
    assert iou_batch.run(ordered.settings(tmp_path)).reused == ordered.expected.manifest.batches - 1
    next(tmp_path.glob("runs/*/tiles/part-000001.parquet")).unlink()
    ordered.check(iou_batch.run(ordered.settings(tmp_path)))


@pytest.mark.parametrize("on_workers", [False, True], ids=["threads", "workers"])
@pytest.mark.parametrize("stage", ["planning", "scoring", "writing"])
def test_an_input_replaced_in_mid_run(ordered, shuffled, cluster, tmp_path, stage, on_workers):
    path = shutil.copy(ordered.job.parent / "truth.parquet", tmp_path)
    job = ordered.settings(tmp_path / "out", **{"truth.path": path})

    def replace(progress):
        if (progress.stage, progress.tiles_done) == (stage, 0):
            shutil.copy(shuffled.job.parent / "truth.parquet", path)

    with pytest.raises(iou_batch.RunError, match=r"truth\.parquet.* changed while the job"):
        iou_batch.run(job, cluster.client if on_workers else None, progress=replace)
    assert not list(tmp_path.rglob("manifest.json"))
    assert iou_batch.run(job).reused == 0
