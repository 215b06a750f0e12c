"""The tables do not depend on how the rows are stored, ordered or cut into batches."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import iou_batch
from iou_batch.api.checking import check
from iou_batch.inputs.tiles.ids import IdList
from iou_batch.outputs.run_folder import PART_TABLES, WHOLE_TABLES, RunFolder
from tests.support import town, write_job

PLACES = ("file", "row", "match", "match_file")


def assert_close(a, b, ignore=()):
    for name in (*WHOLE_TABLES, *PART_TABLES):
        frames = [
            each.table(name).to_pandas().drop(columns=list(ignore), errors="ignore")
            for each in (a, b)
        ]
        if ignore and name in PART_TABLES:
            frames = [f.sort_values(list(f.columns), ignore_index=True) for f in frames]
        pd.testing.assert_frame_equal(*frames, rtol=1e-12, atol=0, obj=name)


@pytest.fixture(scope="module")
def tables():
    tiles, truth, predictions = town(5, tiles=60)
    scores = np.random.default_rng(0).random(
        len(predictions)
    )  # no ties, so row order cannot matter
    return tiles, truth, predictions.set_column(3, "score", pa.array(scores))


@pytest.fixture
def streamed(monkeypatch):
    """Treat small files as large ones are: read in place, in many pieces, with scratch on disk."""
    monkeypatch.setattr("iou_batch.inputs.formats.parquet.SMALL_FILE_BYTES", 0)
    monkeypatch.setattr("iou_batch.inputs.formats.parquet.CHUNK_BYTES", 5000)
    monkeypatch.setattr("iou_batch.inputs.tiles.ids.LONG_LIST", 1)
    monkeypatch.setattr("iou_batch.inputs.surveying.PIECE_BYTES", 10_000)
    monkeypatch.setattr("iou_batch.inputs.surveying.TASK_BYTES", 30_000)
    monkeypatch.setattr("iou_batch.engine.score.shuffle.BUNDLE_BYTES", 20_000)
    monkeypatch.setattr("iou_batch.engine.score.shuffle.MOST_DESTINATIONS", 4)
    monkeypatch.setattr("iou_batch.engine.workplace.MOST_BYTES_IN_MEMORY", 0)


@pytest.mark.parametrize("polygons", [1, 77, 500])
@pytest.mark.parametrize("row_group", [13, 100_000])
@pytest.mark.parametrize("stencil", ["center", "exact"])
def test_any_batching(stencil, polygons, row_group, tmp_path, small_batches, streamed):
    job = write_job(
        tmp_path, town(5, tiles=40), f'[scoring]\nstencil = "{stencil}"', row_group_size=row_group
    )
    whole = iou_batch.run(job)
    small_batches(polygons)
    cut = iou_batch.run(iou_batch.Job.load(job, {"output": "cut"}))
    assert whole.manifest.batches == 1 < cut.manifest.batches
    assert_close(whole, cut)


@pytest.mark.parametrize("order", ["random", "reversed", "by class"])
def test_any_order_of_rows(order, tables, tmp_path, small_batches, streamed):
    small_batches(90)
    ordered = iou_batch.run(write_job(tmp_path / "ordered", tables))

    def reorder(table):
        if order == "by class":
            return table.sort_by("class")
        every = np.arange(len(table))
        return table.take(
            every[::-1] if order == "reversed" else np.random.default_rng(0).permutation(every)
        )

    job = write_job(tmp_path / "other", [tables[0], *map(reorder, tables[1:])], row_group_size=300)
    assert bool(check(iou_batch.Job.load(job)).shuffled_bytes) == (order != "reversed")
    assert_close(ordered, iou_batch.run(job), ignore=PLACES)


@pytest.mark.parametrize("partitions", [["tile_id"], ["class"], ["class", "tile_id"]])
def test_hive_partitions_folders_globs_and_lists(partitions, tables, tmp_path, small_batches):
    small_batches(300)
    job = write_job(tmp_path, tables)
    pq.write_to_dataset(tables[2], tmp_path / "parts", partition_cols=partitions)
    (tmp_path / "parts/_SUCCESS").touch()
    folders = sorted(str(path) for path in (tmp_path / "parts").glob("*=*"))
    for path in ("parts", "parts/**/*.parquet", "parts/*=*", folders):
        result = iou_batch.run(iou_batch.Job.load(job, {"predictions.path": path}))
        assert_close(iou_batch.run(job), result, ignore=PLACES)


def test_one_table_with_a_row_a_tile(tables, tmp_path, small_batches, streamed):
    tiles, truth, predictions = tables
    for prefix, side in (("true", truth), ("predicted", predictions)):
        frame = side.to_pandas().groupby("tile_id").agg(list).reindex(tiles["tile_id"].to_pylist())
        for name in frame.columns:
            tiles = tiles.append_column(f"{prefix}_{name}", pa.array(frame[name], from_pandas=True))
    pq.write_table(tiles, tmp_path / "all.parquet", row_group_size=7)
    small_batches(200)
    result = iou_batch.run(
        {
            "tiles": {"path": tmp_path / "all.parquet", "group_by": ["aoi"]},
            "truth": {"columns": {n: f"true_{n}" for n in ("geometry", "class")}},
            "predictions": {
                "columns": {n: f"predicted_{n}" for n in ("geometry", "class", "score")}
            },
        }
    )
    assert_close(iou_batch.run(write_job(tmp_path, tables)), result, ignore=PLACES)


def test_pandas_and_duckdb_read_every_table(tables, tmp_path, small_batches):
    small_batches(500)
    result = iou_batch.run(write_job(tmp_path, tables, "[scoring]\nmin_area = 120"))
    for name in (*WHOLE_TABLES, *PART_TABLES):
        path = f"{result.path}/{name}" + ("" if name in PART_TABLES else ".parquet")
        pattern = f"{path}/*.parquet" if name in PART_TABLES else path
        assert len(result.table(name)) > 0 or name == "thresholds"
        pd.testing.assert_frame_equal(pd.read_parquet(path), result.table(name).to_pandas())
        assert duckdb.sql(f"select count(*) from '{pattern}'").fetchall() == [
            (len(result.table(name)),)
        ]
    [(found,)] = duckdb.sql(f"select sum(tp) from '{result.path}/tiles/*.parquet'").fetchall()
    assert found == result.overall["tp"]


def test_ids_are_found_in_a_long_list_as_arrow_finds_them():
    rng = np.random.default_rng(0)
    listed = pa.array(rng.permutation(70_000)).cast(pa.string())
    mixed = pa.array(rng.integers(0, 90_000, 5000)).cast(pa.string())
    ids = pa.chunked_array([listed[100:9000], mixed, listed[-50:], ["", "é"], listed[::3]])
    assert IdList(listed).find(ids).tolist() == pc.index_in(ids, listed).fill_null(-1).to_pylist()


def test_ranking_reads_in_proportion_to_the_predictions(tmp_path, small_batches, monkeypatch):
    small_batches(60)
    monkeypatch.setattr("iou_batch.engine.finish.buckets.MOST_RECORDS_IN_MEMORY", 0)
    reads, real = [], RunFolder.read_range
    monkeypatch.setattr(RunFolder, "read_range", lambda *a: reads.append(a[1]) or real(*a))
    counts = []
    for tiles in (50, 400):
        reads.clear()
        tables = town(tiles=tiles)
        result = iou_batch.score(*tables[1:], tables[0], output=tmp_path)
        counts.append(len(reads))
    assert counts[1] < 20 * counts[0]  # as buckets x batches, it would be 64 times as many
    small_batches(10**6)
    assert result.curves == iou_batch.score(*tables[1:], tables[0]).curves
