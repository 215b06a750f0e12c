"""A run takes what it can from the job's earlier runs, and is the run that --force would make."""

import os
from pathlib import Path

import numpy as np
import pytest

import iou_batch
from iou_batch.inputs.input_file import InputFile
from iou_batch.inputs.rasters import source
from iou_batch.inputs.stable_cuts import stable_slices
from tests.engine import parcels
from tests.engine.parcels import FILES, KINDS
from tests.support import assert_same_tables

EDITS = ("add", "change", "remove", "rename", "change_classes", "change_tiles", "change_rules")
SEEDS = range(int(os.environ.get("IOU_BATCH_TEST_SEEDS", "1")))


@pytest.fixture
def make(tmp_path, small_batches, monkeypatch):
    def made(kind, seed=0, root=None, places=24):
        windows = issubclass(kind, parcels.Scenes) and "scoring.metrics" in kind.settings
        small_batches(5000 if windows else 500 if issubclass(kind, parcels.Masks) else 100)
        monkeypatch.setattr("iou_batch.inputs.surveying.TASK_BYTES", 300_000)
        if seed % 2:  # these are then read where they lie
            monkeypatch.setattr("iou_batch.inputs.formats.parquet.SMALL_FILE_BYTES", 0)
        return kind(root or str(tmp_path), tmp_path / "scratch", seed, places)

    return made


@pytest.fixture
def opened(monkeypatch):
    """The input files that are read."""
    paths = set()
    for name in ("open", "read"):

        def spy(file, *arguments, real=getattr(InputFile, name), **options):  # noqa: B008
            paths.add(file.path)
            return real(file, *arguments, **options)

        monkeypatch.setattr(InputFile, name, spy)
    real_read = source._read_local
    monkeypatch.setattr(
        source, "_read_local", lambda e, *at: paths.add(e.path) or real_read(e, *at)
    )
    return paths


def assert_as_forced(world, result):
    forced = world.run("forced", force=True)
    assert forced.reused == 0
    assert_same_tables(result, forced)
    assert {n: s.checksum for n, s in result.manifest.files.items()} == {
        n: s.checksum for n, s in forced.manifest.files.items()
    }
    for name in forced.folder.names():
        if name.startswith(("reuse/scored", "reuse/ranked", "reuse/seam", "reuse/near")):
            assert result.folder.read(name) == forced.folder.read(name), name


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_after_any_edits_the_tables_are_those_of_a_forced_run(make, kind, seed):
    world = make(kind, seed + KINDS.index(kind))
    world.run()
    partly_reused = 0
    for edit in world.rng.permutation([*EDITS, "change", "add"]):
        getattr(world, edit)()
        result = world.run()
        assert_as_forced(world, result)
        partly_reused += 0 < result.reused < result.manifest.batches
    assert partly_reused


@pytest.mark.parametrize("kind", KINDS)
def test_one_changed_file_has_few_others_read(make, kind, opened):
    world = make(kind)
    first = world.run()
    everything = set(opened)
    world.change("predictions", world.places[-1])
    opened.clear()
    second = world.run()
    assert first.reused == 0
    assert second.manifest.batches > second.reused >= second.manifest.batches / 2
    assert len(opened) < len(everything) / 2


@pytest.mark.parametrize("kind", [parcels.NamedTiles, parcels.ObjectsOfMasks, parcels.Layers])
def test_files_that_come_first_shift_every_index_and_few_batches(make, kind):
    world = make(kind)
    place = world.places[0]
    for side in parcels.SIDES:
        world.remove_files(side, place)
    world.run()
    world.add(place)
    result = world.run()
    assert result.reused >= result.manifest.batches / 2
    assert_as_forced(world, result)


@pytest.mark.parametrize("kind", [parcels.ListedTiles, parcels.Masks, parcels.Layers])
def test_on_s3_and_whole_once_the_earlier_run_is_gone(make, kind, bucket):
    world = make(kind, root=bucket, places=8)
    first = world.run()
    world.change("predictions")
    second = world.run()
    assert 0 < second.reused < second.manifest.batches
    iou_batch.clean(f"{bucket}/scores", keep=1)
    assert not FILES.list_files(first.path)
    assert_same_tables(iou_batch.load(second.path), world.run("forced"))
    world.change("truth")
    assert world.run().reused


def test_on_workers(make, cluster):
    world = make(parcels.Layers)
    world.run()
    world.change("predictions")
    result = world.run(client=cluster.client)
    assert result.reused
    assert_same_tables(result, world.run("forced"))


@pytest.mark.parametrize("kind", [parcels.NamedTiles, parcels.Layers])
@pytest.mark.parametrize(
    "pattern", ["objects/*", "reuse/*.ranks", "reuse/*.checkpoint", "reuse/*.memo"]
)
def test_what_is_damaged_is_not_reused(make, kind, pattern):
    world = make(kind)
    for path in Path(world.run().path).glob(pattern):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    world.change("predictions")
    result = world.run()
    assert result.reused == 0
    assert_as_forced(world, result)


def test_force_and_other_jobs_reuse_nothing(make):
    world = make(parcels.NamedTiles)
    world.run()
    world.change()
    assert world.run(force=True).reused == 0
    world.change()
    world.rules["name"] = "another"
    assert world.run().reused == 0


def test_a_run_needs_nothing_under_reuse(make):
    world = make(parcels.NamedTiles)
    first = world.run()
    first.folder.delete(name for name in first.folder.names() if name.startswith("reuse/"))
    assert world.run().manifest.finished == first.manifest.finished


def test_an_edit_moves_few_cuts():
    rng, moved = np.random.default_rng(0), []
    for _ in range(50):
        names, weights = [f"n{n}" for n in rng.permutation(5000)], rng.integers(1, 60, 5000)
        at = int(rng.integers(4900))
        fewer = names[:at] + names[at + 50 :], np.delete(weights, range(at, at + 50))
        runs = [
            {tuple(own[some]) for some in stable_slices(each, 3000, own.__getitem__)}
            for own, each in ((names, weights), fewer)
        ]
        sums = [weights[some].sum() for some in stable_slices(weights, 3000, names.__getitem__)]
        assert sum(sums) == weights.sum()
        assert 1500 <= min(sums[:-1]) <= max(sums) <= 3000
        moved.append(len(runs[1] - runs[0]))
    assert np.mean(moved) < 3
