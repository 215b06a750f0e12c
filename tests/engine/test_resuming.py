"""However a run ends and whatever happens to its files, a plain rerun gives the right tables."""

import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

import iou_batch
from iou_batch.engine.plan import cutting
from iou_batch.engine.score import delivery
from iou_batch.inputs.input_file import InputFile
from tests.engine import kinds
from tests.jobs import once_scoring
from tests.processes import wait_until
from tests.support import assert_same_tables, blobs, cli

BATCH = 250  # polygons
# A driver that is killed at one of its progress events, or just after it has finished.
DOOMED = f"""
import os, sys
import iou_batch
from iou_batch.engine.plan import cutting

cutting.MOST_POLYGONS = {BATCH}
job, output, scheduler, events = sys.argv[1:]
countdown = iter(range(int(events)))

def listen(_):
    if next(countdown, None) is None:
        os.kill(os.getpid(), 9)

settings = {{"output": output, "cluster.scheduler": scheduler or None}}
iou_batch.run(iou_batch.Job.load(job, settings), progress=listen)
os.kill(os.getpid(), 9)
"""


def flip_a_bit(path, rng, _):
    content = bytearray(path.read_bytes() or b"\0")
    content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
    path.write_bytes(content)


def put_another_in_its_place(path, rng, files):
    alike = [each for each in files if each.suffix == path.suffix and each.exists()]
    path.write_bytes(rng.choice(alike).read_bytes())


DAMAGE = {
    "removed": lambda path, *_: path.unlink(),
    "emptied": lambda path, *_: path.write_bytes(b""),
    "zeroed": lambda path, *_: path.write_bytes(bytes(path.stat().st_size)),
    "cut": lambda path, *_: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "flipped": flip_a_bit,
    "swapped": put_another_in_its_place,
}


@pytest.fixture(autouse=True)
def many_batches(monkeypatch):
    monkeypatch.setattr(cutting, "MOST_POLYGONS", BATCH)


def stop():
    raise iou_batch.RunError("stopped")


def stopped(job, client=None, stage="scoring", tiles=1):
    def listen(progress):
        if progress.stage == stage and (progress.tiles_done >= tiles or not progress.tiles):
            stop()

    with pytest.raises(iou_batch.RunError, match="stopped"):
        iou_batch.run(job, client, progress=listen)
    (folder,) = Path(job.output).glob("runs/*")
    return folder


def until_idle(cluster):
    def busy(dask_worker):
        return dask_worker.state.executing_count

    wait_until(lambda: not any(cluster.client.processing().values()))
    wait_until(lambda: not any(cluster.client.run(busy).values()))


@pytest.mark.parametrize("write", kinds.KINDS)
def test_killed_damaged_and_resumed_on_another_executor(write, cluster, tmp_path):
    job, rng = write(tmp_path), random.Random(write.__name__)
    events = []
    expected = iou_batch.run(job, progress=events.append)
    assert expected.manifest.batches > 4
    reused = 0
    for attempt, began_on_workers in enumerate([False, True, False]):
        output = tmp_path / f"attempt-{attempt}"
        moment = rng.randint(len(events) // 2, len(events))
        arguments = job, output, cluster.address if began_on_workers else "", moment
        killed = subprocess.run([sys.executable, "-c", DOOMED, *map(str, arguments)], check=False)
        assert killed.returncode == -signal.SIGKILL
        until_idle(cluster)
        files = sorted(path for path in output.glob("runs/**/*") if path.is_file())
        for path in rng.sample(files, rng.randint(1, 5)):
            rng.choice(list(DAMAGE.values()))(path, rng, files)
        client = None if began_on_workers else cluster.client
        result = iou_batch.run(iou_batch.Job.load(job, {"output": str(output)}), client)
        assert_same_tables(result, expected)
        assert not list(output.glob("runs/*/work"))
        reused += result.reused
    assert reused


@pytest.mark.parametrize("write", kinds.KINDS)
def test_a_plan_is_the_same_on_any_executor(write, cluster, tmp_path):
    job = write(tmp_path)
    runs = [
        iou_batch.run(iou_batch.Job.load(job, {"output": name}), client)
        for name, client in (("threads", None), ("workers", cluster.client))
    ]
    assert runs[0].manifest.files == runs[1].manifest.files


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "name",
    ["reuse/ranked-000002.ranks", "reuse/scored-000002.checkpoint", "tiles/part-000002.parquet"],
)
def test_only_a_damaged_batch_is_scored_again(name, damage, tmp_path):
    job = iou_batch.Job.load(kinds.csv(tmp_path), {"output": "damaged"})
    folder = stopped(job, stage="ranking")
    others = list(folder.rglob("*000003*"))
    DAMAGE[damage](folder / name, random.Random(0), others)
    result = iou_batch.run(job)
    assert result.reused == result.manifest.batches - 1
    assert_same_tables(result, iou_batch.run(tmp_path / "job.toml"))


@pytest.mark.parametrize("damage", ["emptied", "zeroed", "flipped"])
@pytest.mark.parametrize(
    "name", ["manifest.json", "summary.parquet", "objects/part-000001.parquet"]
)
def test_a_damaged_finished_run_is_refused_and_then_mended(name, damage, tmp_path):
    job = kinds.csv(tmp_path)
    expected = iou_batch.run(iou_batch.Job.load(job, {"output": "expected"}))
    DAMAGE[damage](Path(iou_batch.run(job).path, name), random.Random(0), [])
    with pytest.raises(iou_batch.InputError, match=r"damaged.*Run the job again"):
        stored = iou_batch.load(job)
        stored.table("summary"), stored.table("objects")
    iou_batch.run(job)
    assert_same_tables(iou_batch.load(job), expected)


def test_an_edited_score_in_the_manifest_is_not_believed(tmp_path):
    result = iou_batch.run(job := kinds.csv(tmp_path))
    manifest = Path(result.path, "manifest.json")
    manifest.write_text(manifest.read_text().replace(repr(result.overall["iou"]), "0.99"))
    assert iou_batch.run(job).overall == result.overall


@pytest.mark.parametrize("plan_is_lost", [False, True])
@pytest.mark.parametrize("began_on_workers", [False, True])
def test_pieces_weigh_the_same_in_memory_and_in_scratch(
    began_on_workers, plan_is_lost, cluster, tmp_path
):
    """Outlines of this length are at the edge between weighing one polygon and two."""
    rng, tiles = np.random.default_rng(0), 400
    (tmp_path / "rows").mkdir()
    for tile in range(tiles):
        shapes = shapely.to_wkb(blobs(rng, rng.uniform(20, 80, (3, 2)), 10, vertices=41))
        table = pa.table({"tile_id": [f"{tile:04d}"] * 3, "geometry": pa.array(shapes)})
        pq.write_table(table, tmp_path / f"rows/{tile:04d}.parquet")
    rows = {"path": tmp_path / "rows"}
    settings = {"output": tmp_path / "out", "tiles": {"size": 100}}
    job = iou_batch.Job.from_dict(settings | {"truth": rows, "predictions": rows})
    first, second = (cluster.client, None) if began_on_workers else (None, cluster.client)
    folder = stopped(job, first)
    until_idle(cluster)
    if plan_is_lost:
        shutil.rmtree(folder / "plan")
    result = iou_batch.run(job, second)
    assert result.reused
    assert result.manifest.truths == result.overall["tp"] == 3 * tiles


def test_a_checkpoint_of_another_cut_is_not_used(tmp_path, monkeypatch):
    job = iou_batch.Job.load(kinds.csv(tmp_path), {"output": "recut"})
    shutil.rmtree(stopped(job, stage="ranking") / "plan")
    monkeypatch.setattr(cutting, "MOST_POLYGONS", 2 * BATCH)
    result = iou_batch.run(job)
    assert result.reused == 0
    assert_same_tables(result, iou_batch.run(tmp_path / "job.toml"))


def test_a_resumed_run_keeps_its_plan_and_reads_only_what_is_left(tmp_path, monkeypatch):
    job = iou_batch.Job.load(kinds.a_geojson_a_tile(tmp_path))
    folder = stopped(job, stage="ranking")
    planned = pq.read_table(folder / "plan/tiles.parquet").to_pandas()
    (folder / "reuse/scored-000002.checkpoint").unlink()
    monkeypatch.setattr(cutting, "MOST_POLYGONS", 2 * BATCH)
    read, read_file = set(), InputFile.read
    monkeypatch.setattr(InputFile, "read", lambda file: read.add(file.stem) or read_file(file))
    assert iou_batch.run(job).reused == planned["batch"].max()
    assert read and read <= set(planned["tile_id"][planned["batch"] == 2])


def test_a_batch_that_is_given_too_few_rows_fails_the_run(tmp_path, monkeypatch):
    take = delivery.Delivery.take
    monkeypatch.setattr(delivery.Delivery, "take", lambda *arguments: take(*arguments)[1:])
    with pytest.raises(iou_batch.RunError, match="where the plan counted"):
        iou_batch.run(kinds.csv(tmp_path))
    assert not list(tmp_path.rglob("manifest.json"))


def test_a_forced_run_that_cannot_start_costs_nothing(tmp_path):
    job = kinds.csv(tmp_path)
    before = iou_batch.run(job)
    files = {path: path.read_bytes() for path in Path(before.path).rglob("*") if path.is_file()}
    cli("run", job, "--force", "--workers=1", "--set=cluster.memory_limit=4 gigs", status=2)
    with pytest.raises(iou_batch.RunError, match="stopped"):
        iou_batch.run(job, force=True, progress=once_scoring(stop))
    cli("clean", job, "--keep=1")
    assert files == {p: p.read_bytes() for p in Path(before.path).rglob("*") if p.is_file()}


@pytest.mark.parametrize("on_s3", [False, True])
def test_a_run_stands_whole_while_it_is_forced_and_is_then_replaced(on_s3, bucket, tmp_path):
    output = f"{bucket}/out" if on_s3 else "out"
    job = iou_batch.Job.load(kinds.csv(tmp_path), {"output": output})
    before, seen = iou_batch.run(job), []

    def look(_):
        seen.append(iou_batch.run(job))
        assert_same_tables(iou_batch.load(job.output), before)

    after = iou_batch.run(job, force=True, progress=once_scoring(lambda: look(None)))
    assert [each.manifest.finished for each in seen] == [before.manifest.finished]
    assert after.reused == 0
    assert iou_batch.load(job.output).manifest.finished > before.manifest.finished
    assert {name for name in after.folder.names() if not name.startswith("reuse/")} == {
        "manifest.json",
        *after.manifest.files,
    }
    assert not after.folder.damaged(after.manifest.files)
