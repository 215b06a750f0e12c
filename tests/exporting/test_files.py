"""The three formats, the choice of objects, places on the Earth, and where a file may go."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import geopandas
import pyarrow as pa
import pyogrio
import pytest
import s3fs
import shapely

import iou_batch
from iou_batch import InputError
from iou_batch.exporting import writing
from iou_batch.inputs.identity import short_hash
from iou_batch.outputs.seals import sealed_json
from iou_batch.storage.local import version_of
from tests.command import iou_batch as command
from tests.engine import kinds
from tests.exporting.reading import EVERY_STATUS, SUFFIXES, assert_same_shapes, read
from tests.outputs.make_stored_run import STORED
from tests.support import box, rows, town, write_job

MISSED, FALSE = box(10, 10, 30, 20), box(40, 40, 50, 60)
CHICAGO, SYDNEY = ("EPSG:32616", 447_000, 4_636_000), ("EPSG:32756", 334_000, 6_252_000)
FIJI = ("EPSG:32760", 819_440, 8_118_000)  # 180 degrees runs through its missed box


def on_tiles(folder, places, extra=""):
    """A miss and a false alarm in the pixels of each tile. A place of None is a plain tile."""
    ids, count = [f"t{n}" for n in range(len(places))], len(places)
    tiles = {
        "tile_id": ids,
        "width": [64] * count,
        "height": [64] * count,
        "aoi": ids,
        "crs": [each and each[0] for each in places],
        "transform": [each and json.dumps([0.5, 0, each[1], 0, -0.5, each[2]]) for each in places],
    }
    names = [f'"Zoë" {n}' for n in ids]
    truth = rows(*[MISSED] * count, tile_id=ids, fid=7, ID=names, id=2**53 + 1)
    predictions = rows(*[FALSE] * count, tile_id=ids, score=0.5)
    return write_job(folder, (pa.table(tiles), truth, predictions), extra)


def on_the_ground(places, crs):
    return [
        geopandas.GeoSeries([shape], crs=own)
        .affine_transform([0.5, 0, 0, -0.5, x, y])
        .to_crs(crs)[0]
        for own, x, y in places
        for shape in (MISSED, FALSE)
    ]


@pytest.fixture
def job(tmp_path):
    return write_job(tmp_path, town())


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("places", [[CHICAGO], [CHICAGO, SYDNEY]], ids=["one CRS", "two"])
@pytest.mark.parametrize("keeps", [False, True], ids=["reread", "kept"])
def test_pixels_of_georeferenced_tiles_land_on_the_ground(suffix, places, keeps, tmp_path):
    job = on_tiles(tmp_path, places, f"[scoring]\nkeep_geometry = {str(keeps).lower()}")
    iou_batch.run(job)
    if keeps:
        (tmp_path / "tiles.parquet").unlink()
    frame = read(iou_batch.export(job, tmp_path / f"errors{suffix}"))
    crs = 4326 if suffix == ".geojson" or len(places) > 1 else 32616
    assert frame.crs.equals(crs, ignore_axis_order=True)
    assert list(frame["status"]) == ["fn", "fp"] * len(places)
    assert_same_shapes(frame.geometry, on_the_ground(places, crs))


@pytest.mark.parametrize("keeps", [False, True], ids=["reread", "kept"])
def test_files_in_far_apart_crss(keeps, tmp_path):
    places = [("EPSG:32631", 500_000, 100_000), ("EPSG:32646", 500_000, 100_000)]
    for number, place in enumerate(places):
        for side, shape in zip(kinds.SIDES, on_the_ground([place], place[0]), strict=True):
            (tmp_path / side).mkdir(exist_ok=True)
            geopandas.GeoSeries([shape], crs=place[0]).to_file(tmp_path / side / f"t{number}.gpkg")
    scoring = f"[scoring]\nkeep_geometry = {str(keeps).lower()}"
    result = iou_batch.run(kinds.job_file(tmp_path, kinds.paths("{}") + scoring))
    frame = read(result.export(tmp_path / "errors.gpkg"))
    assert_same_shapes(frame.geometry, on_the_ground(places, 4326))


def test_geojson_follows_rfc_7946(tmp_path):
    path = iou_batch.run(on_tiles(tmp_path, [FIJI])).export(tmp_path / "errors.geojson")
    with open(path) as file:
        collection = json.load(file)
    assert "crs" not in collection
    missed, false = (shapely.geometry.shape(each["geometry"]) for each in collection["features"])
    west, east = sorted(missed.geoms, key=lambda part: part.bounds)
    assert (west.bounds[0], east.bounds[2]) == (-180, 180)
    assert all(each.exterior.is_ccw for each in (west, east, false))
    back = geopandas.GeoSeries([missed], crs=4326).to_crs(FIJI[0])
    assert back.area[0] == pytest.approx(MISSED.area / 4, 1e-4)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_plain_tile_among_georeferenced_ones_is_put_nowhere(suffix, tmp_path):
    iou_batch.run(job := on_tiles(tmp_path, [CHICAGO, None]))
    done = command("export", job, "--to", tmp_path / f"errors{suffix}")
    assert "2 of them have no geometry" in done.stderr
    assert list(read(done.stdout.strip()).geometry.isna()) == [False, False, True, True]


def test_source_ids_are_kept_whatever_their_names(tmp_path):
    job = iou_batch.Job.load(
        on_tiles(tmp_path, [CHICAGO, CHICAGO]), {"truth.keep_columns": ["fid", "ID", "id"]}
    )
    result, expected = iou_batch.run(job), (7, '"Zoë" t1', 2**53 + 1)
    with closing(sqlite3.connect(result.export(tmp_path / "gpkg errors.gpkg"))) as database:
        assert database.execute("select fid, ID, id_ from objects").fetchall()[2] == expected
    with open(result.export(tmp_path / "errors.geojson"), encoding="utf-8") as file:
        values = json.load(file)["features"][2]["properties"]
    assert (values["fid"], values["ID"], values["id"]) == expected


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_choosing_by_status_and_class(suffix, job, tmp_path):
    objects, to = iou_batch.run(job).objects.to_pandas(), tmp_path / f"errors{suffix}"

    def chosen(*options):
        command("export", job, "--to", to, *options)
        frame = read(to)
        return list(zip(frame["side"], frame["row"], strict=True)) if len(frame) else []

    def where(query):
        return list(objects.query(query)[["side", "row"]].itertuples(index=False, name=None))

    objects["name"] = objects["class"]
    assert chosen() == where("status in ('fp', 'fn')")
    assert chosen("--status=tp", "--class=pool") == where("status == 'tp' and name == 'pool'")
    assert chosen("--status=FP", "--status=tp", "--class=pool", "--class=building") == where(
        "status in ('fp', 'tp')"
    )
    assert chosen("--status=ignored") == []


def test_choosing_by_date(tmp_path):
    for day, seed in (("2025-03-01", 1), ("2025-03-02", 2)):
        write_job(tmp_path / day, town(seed))
    job = kinds.job_file(tmp_path, "[tiles]\nsize = 96\n" + kinds.paths("{{date}}/{}*.parquet"))
    for day in ("2025-03-01", "2025-03-02"):
        iou_batch.run(job, date=day)
    command("export", job, "--date=2025-03-01", "--to", tmp_path / "errors.gpkg")
    assert read(tmp_path / "errors.gpkg")["file"].str.contains("2025-03-01").all()
    to = tmp_path / "2025-03-01/truth-errors.parquet"  # among another day's inputs
    assert "truth.path" in command("export", job, "--to", to, status=2).stderr


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--to=a.shp"], "ends in one of '.gpkg'"),
        (["--to=a.gpkg", "--status=fp,missed"], "no status 'missed'"),
        (["--to=a.gpkg", "--status="], "no status ''"),
        (["--to=a.gpkg", "--class=pools"], "Did you mean 'pool'"),
        (["--to=a.gpkg", "--date=2001-01-01"], "no run for 2001-01-01"),
    ],
)
def test_bad_options(options, complaint, job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    iou_batch.run(job)
    assert complaint in command("export", job, *options, status=2).stderr
    assert not list(tmp_path.glob("a.*"))


def test_runs_that_cannot_be_exported(job, tmp_path):
    to = tmp_path / "errors.gpkg"
    with pytest.raises(InputError, match="no objects to export"):
        iou_batch.run(iou_batch.Job.load(job, {"scoring.metrics": ["pixels"]})).export(to)
    result = iou_batch.run(job)
    write_job(tmp_path, town(seed=1))
    with pytest.raises(InputError, match="inputs have changed"):
        result.export(to)
    with pytest.raises(InputError, match="keep_geometry"):
        iou_batch.score(rows(MISSED), rows(FALSE), tile_size=64).export(to)
    assert not to.exists()


def test_tables_in_memory_on_georeferenced_tiles(tmp_path):
    tiles = pa.parquet.read_table(on_tiles(tmp_path, [CHICAGO]).parent / "tiles.parquet")
    sides = rows(MISSED, tile_id="t0"), rows(FALSE, tile_id="t0")
    path = iou_batch.score(*sides, tiles, keep_geometry=True).export(tmp_path / "errors.gpkg")
    assert_same_shapes(read(path).geometry, on_the_ground([CHICAGO], CHICAGO[0]))


def test_tables_in_memory_with_kept_geometry(tmp_path):
    result = iou_batch.score(rows(MISSED), rows(FALSE), tile_size=64, keep_geometry=True)
    assert_same_shapes(read(result.export(tmp_path / "errors.gpkg")).geometry, [MISSED, FALSE])


@pytest.mark.parametrize(("version", "has_ctimes"), [(1, False), (1, True), (2, True)])
def test_a_stored_run_of_an_earlier_release(version, has_ctimes, tmp_path):
    """Its inputs are written again, and its manifest is told where they now are."""
    output = shutil.copytree(STORED / f"version-{version}", tmp_path / "scores")
    shapes = [box(0, 0, 10, 10), box(0, 0, 8, 10), box(0, 0, 10, 10), box(20, 20, 30, 30)]
    sizes = {"width": [32] * 2, "height": [32] * 2}
    tiles = pa.table({"tile_id": ["a", "b"], "aoi": ["n", "s"], **sizes})
    truth = rows(*shapes[::2], tile_id=["a", "b"])
    write_job(tmp_path, (tiles, truth, rows(*shapes[1::2], tile_id=["a", "b"], score=[0.9, 0.4])))
    (path,) = output.glob("runs/*/manifest.json")
    manifest = json.loads(path.read_text().replace("/data/example", str(tmp_path)))
    stamps = {}
    for name in manifest["inputs"]:
        status = os.stat(file := str(tmp_path / f"{name}.parquet"))
        stamp = version_of(status) if has_ctimes else str(status.st_mtime_ns)
        stamps[name] = [(file, status.st_size, stamp)]
    (part,) = path.parent.glob("objects/*")
    objects = pa.parquet.read_table(part)
    files = pa.compute.replace_substring(objects["file"], "/data/example", str(tmp_path))
    pa.parquet.write_table(objects.set_column(2, "file", files), part)
    manifest.get("files", {}).pop(f"objects/{part.name}", None)
    manifest.pop("checksum", None)
    manifest["inputs_digest"] = short_hash(stamps)
    path.write_bytes(sealed_json(manifest) if version > 1 else json.dumps(manifest).encode())
    to = iou_batch.export(output, tmp_path / "all.gpkg", status=EVERY_STATUS)
    assert_same_shapes(read(to).geometry, shapes)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_run_on_s3_to_s3(suffix, bucket, job, tmp_path):
    s3, names = s3fs.S3FileSystem(), ("tiles", *kinds.SIDES)
    for name in names:
        s3.put(str(tmp_path / f"{name}.parquet"), f"{bucket}/{name}/0.parquet")
    settings = {f"{name}.path": f"{bucket}/{name}" for name in names}
    iou_batch.run(iou_batch.Job.load(job, settings | {"output": f"{bucket}/scores"}))
    for _ in range(2):
        command("export", f"{bucket}/scores", "--to", f"{bucket}/gis/errors{suffix}")
    s3.get(f"{bucket}/gis/errors{suffix}", str(copy := tmp_path / f"copy{suffix}"))
    expected = read(iou_batch.run(job).export(tmp_path / "local.parquet"))
    assert_same_shapes(read(copy).geometry, expected.geometry)
    s3.pipe(f"{bucket}/other{suffix}", b"mine")
    for to, complaint in (("truth/new", "truth.path"), ("other", "not an earlier export")):
        with pytest.raises(InputError, match=complaint):
            iou_batch.export(f"{bucket}/scores", f"{bucket}/{to}{suffix}")


@pytest.mark.parametrize(
    ("path", "to", "is_refused"),
    [
        ("in/truth.parquet", "in/truth.parquet", True),
        ("in/truth.parquet", "link/truth.parquet", True),
        ("in/truth.parquet", "in/errors.parquet", False),
        ("in", "in/errors.gpkg", True),
        ("in", "in/deeper/errors.parquet", True),
        ("in", "link/errors.parquet", True),
        ("link", "in/errors.parquet", True),
        ("in", "inside.parquet", False),
        ("in/*.parquet", "in/errors.parquet", True),
        ("link/*.parquet", "in/errors.parquet", True),
        ("in/*.parquet", "in/errors.gpkg", False),
        ("in", "scores/errors.gpkg", False),
        ("in", "scores/history/errors.geojson", True),
        ("in", "scores/runs/errors.parquet", True),
    ],
)
def test_it_never_writes_where_the_job_reads(path, to, is_refused, job, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "link").symlink_to("in")
    (tmp_path / "truth.parquet").rename(tmp_path / "in/truth.parquet")
    job = iou_batch.Job.load(job, {"truth.path": path})
    result = iou_batch.run(job)
    if is_refused:
        with pytest.raises(InputError, match="Write to another path"):
            result.export(tmp_path / to)
    else:
        result.export(tmp_path / to)
    assert iou_batch.run(job).run == result.run


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_it_replaces_only_an_export(suffix, job, tmp_path):
    result, to = iou_batch.run(job), tmp_path / f"mine{suffix}"
    mine = geopandas.GeoDataFrame(geometry=[MISSED], crs=4326)
    mine.to_parquet(to) if suffix == ".parquet" else mine.to_file(to)
    before = to.read_bytes()
    with pytest.raises(InputError, match="not an earlier export"):
        result.export(to)
    assert to.read_bytes() == before


def test_a_geopackage_that_is_open_or_was_added_to_is_left_alone(job, tmp_path):
    result = iou_batch.run(job)
    to = result.export(tmp_path / "errors.gpkg")
    with closing(sqlite3.connect(to)) as database:
        database.execute("pragma journal_mode = wal")
        database.execute("select count(*) from errors")
        with pytest.raises(InputError, match="open in another program"):
            result.export(to)
    geopandas.GeoDataFrame(geometry=[MISSED], crs=4326).to_file(to, layer="notes")
    with pytest.raises(InputError, match="other layers"):
        result.export(to)
    assert len(pyogrio.list_layers(to)) == 2


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("failure", [iou_batch.RunError, KeyboardInterrupt])
def test_a_failure_leaves_things_as_they_were(
    suffix, failure, job, tmp_path, small_batches, monkeypatch
):
    small_batches(60)
    result, to, placed = iou_batch.run(job), tmp_path / f"errors{suffix}", writing.placed
    result.export(to, status="tp")
    before, calls = (to.read_bytes(), sorted(tmp_path.iterdir())), []

    def every_other_fails(*arguments):
        calls.append(None)
        if len(calls) % 2 == 0:
            raise failure
        return placed(*arguments)

    monkeypatch.setattr(writing, "placed", every_other_fails)
    for path in (to, tmp_path / "new" / to.name):
        with pytest.raises(failure):
            result.export(path)
    assert (to.read_bytes(), sorted(tmp_path.iterdir())) == before
