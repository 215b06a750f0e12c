"""Buckets: access, listing, failures and what is fetched."""

import json
import random
import traceback
from collections import Counter

import boto3
import pytest
import s3fs

import iou_batch
from benchmarks.proxy import Reply
from iou_batch.inputs.listing import Choice, find_files, look_up
from iou_batch.job.settings import Storage
from iou_batch.storage import s3_connection
from iou_batch.storage.files import Files, concurrently
from tests.jobs import as_options, keys_in, upload
from tests.s3_server import KEY, MINIO, SECRET, free_port
from tests.support import cli, town, write_job

ODD_NAMES = ["a b", "c+d", "e%20f", "g#h", "i?j", "k&l=m", "é日本", "[n]", "o*", "p'\"<q>"]


def error(status, code):
    """S3's errors can quote the request's credentials."""
    return Reply(status, f"<Error><Code>{code}</Code><Message>{SECRET}</Message></Error>".encode())


def through(proxy):
    return {"storage.endpoint_url": proxy.url}


@pytest.mark.parametrize("order", ["ordered", "shuffled"])
def test_threads_with_latency(request, order, bucket, proxy):
    case, proxy.latency = request.getfixturevalue(order), 0.03
    job = case.settings(f"{bucket}/out", **upload(case.job, bucket), **through(proxy))
    case.check(iou_batch.run(job))
    assert not [key for key in keys_in(f"{bucket}/out") if "/work/" in key]
    proxy.requests.clear()
    assert iou_batch.run(job).reused == 12
    assert not [r for r in proxy.requests if r.method == "PUT" and "/runs/" in r.path]


@pytest.fixture(scope="module")
def larger():
    return town(tiles=16_000)


@pytest.mark.parametrize("row_group", [1000, 30_000, 10**7])
def test_parquet_is_fetched_little_more_than_once(
    larger, row_group, tmp_path, bucket, proxy, cluster
):
    job = write_job(tmp_path, larger, row_group_size=row_group)
    settings = upload(job, bucket) | through(proxy)
    size = sum(path.stat().st_size for path in tmp_path.glob("*.parquet"))
    for name, client in {"threads": None, "workers": cluster.client}.items():
        proxy.requests.clear()
        iou_batch.run(iou_batch.Job.load(job, settings | {"output": name}), client)
        assert 0.9 < proxy.fetched(f"{bucket[4:]}/inputs/") / size <= 1.3, name


def test_unused_columns_are_not_fetched(tmp_path, bucket, proxy):
    tiles, truth, predictions = town(tiles=500)
    noise = [random.Random(row).randbytes(4000) for row in range(len(truth))]
    job = write_job(tmp_path, (tiles, truth.append_column("chip", [noise]), predictions))
    iou_batch.run(iou_batch.Job.load(job, upload(job, bucket) | through(proxy)))
    fetched = proxy.fetched(f"{bucket[4:]}/inputs/truth")
    assert 0 < fetched < 0.1 * (tmp_path / "truth.parquet").stat().st_size


def test_a_public_input_with_a_private_output(small, bucket, proxy):
    settings = upload(small.job, bucket) | through(proxy)
    name = bucket.removeprefix("s3://")
    public = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": ["s3:GetObject", "s3:ListBucket"],
        "Resource": [f"arn:aws:s3:::{name}", f"arn:aws:s3:::{name}/inputs/*"],
    }
    client = boto3.Session().client("s3")
    policy = {"Version": "2012-10-17", "Statement": [public]}
    client.put_bucket_policy(Bucket=name, Policy=json.dumps(policy))
    if not MINIO:  # moto goes by each key's own permissions
        for key in keys_in(bucket):
            client.put_object_acl(Bucket=name, Key=key.partition("/")[2], ACL="public-read")
    settings |= {f"{each}.storage.anon": True for each in ("tiles", "truth", "predictions")}
    small.check(iou_batch.run(small.settings(f"{bucket}/out", **settings)))
    seen = {("inputs" in r.path + r.query, "Authorization" in r.headers) for r in proxy.requests}
    assert seen == {(True, False), (False, True)}


def test_requester_pays(ordered, bucket, proxy):
    def charge(request):
        paid = request.headers["x-amz-request-payer"] == "requester"
        return None if paid else error(403, "AccessDenied")

    settings, proxy.intercept = upload(ordered.job, bucket) | through(proxy), charge
    with pytest.raises(iou_batch.RunError, match=r"denied.*requester_pays"):
        iou_batch.run(ordered.settings(f"{bucket}/out", **settings))
    settings["storage.requester_pays"] = True
    ordered.check(iou_batch.run(ordered.settings(f"{bucket}/out", **settings)))


def test_a_profile(small, bucket, proxy, tmp_path, monkeypatch):
    settings = upload(small.job, bucket) | through(proxy)
    keys = tmp_path / "credentials"
    keys.write_text(f"[scorer]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(keys))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")

    def run(profile):
        return iou_batch.run(small.settings(tmp_path, **settings, **{"storage.profile": profile}))

    with pytest.raises(iou_batch.RunError, match="no AWS credentials"):
        run(None)
    with pytest.raises(iou_batch.InputError, match=r"storage\.profile"):
        run("nobody")
    small.check(run("scorer"))


@pytest.mark.parametrize("setting", ["truth.path", "output"])
def test_a_missing_bucket(small, bucket, tmp_path, setting):
    job = iou_batch.Job.load(small.job, {"output": str(tmp_path), setting: f"{bucket}-not/a"})
    with pytest.raises(iou_batch.RunError, match=f"{bucket}-not/a.*the bucket does not exist"):
        iou_batch.run(job)


def test_a_missing_key_and_a_bad_name(small, bucket, tmp_path):
    with pytest.raises(iou_batch.InputError, match="there is no file"):
        iou_batch.run(small.settings(tmp_path, **{"truth.path": f"{bucket}/none.parquet"}))
    with pytest.raises(iou_batch.InputError, match="no bucket's name"):
        iou_batch.run(small.settings("s3://not a bucket/out"))


@pytest.mark.parametrize("denied", ["inputs/truth", "/out/"])
def test_a_denied_key_is_not_tried_again(small, bucket, proxy, denied):
    proxy.intercept = lambda r: error(403, "AccessDenied") if denied in r.path else None
    settings = upload(small.job, bucket) | through(proxy) | {"output": f"{bucket}/out"}
    log = cli("run", small.job, *as_options(settings), status=1).stderr
    assert "access is denied" in log
    assert denied in log
    assert SECRET not in log
    tries = Counter((r.method, r.path) for r in proxy.requests if denied in r.path)
    assert set(tries.values()) == {1}


def test_a_worker_that_is_denied_names_its_batch(ordered, bucket, proxy, cluster):
    proxy.intercept = lambda r: error(403, "AccessDenied") if "part-000003" in r.path else None
    job = ordered.settings(f"{bucket}/out", **upload(ordered.job, bucket), **through(proxy))
    with pytest.raises(iou_batch.RunError, match=r"In batch 3 \(.*denied") as failure:
        iou_batch.run(job, cluster.client)
    assert (
        SECRET not in "".join(traceback.format_exception(failure.value)) + cluster.log.read_text()
    )


@pytest.mark.skipif(not MINIO, reason="moto takes any secret")
def test_a_wrong_secret(small, bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    log = cli("run", small.job, "-o", f"{bucket}/out", status=1).stderr
    assert "access is denied (SignatureDoesNotMatch)" in log


def test_an_endpoint_that_is_closed_or_no_url(small, bucket):
    for url, kind, message in [
        (f"http://127.0.0.1:{free_port()}", iou_batch.RunError, "does not answer"),
        ("127.0.0.1:9", iou_batch.InputError, "not an http"),
    ]:
        with pytest.raises(kind, match=message):
            iou_batch.run(small.settings(f"{bucket}/out", **{"storage.endpoint_url": url}))


@pytest.mark.parametrize("status", [200, 400, 404])
@pytest.mark.parametrize("setting", ["truth.path", "output"])
def test_an_endpoint_that_is_not_s3(small, bucket, proxy, tmp_path, status, setting):
    proxy.intercept = lambda request: Reply(status, b"<html><body>Hello</body></html>")
    settings = {"output": str(tmp_path), setting: f"{bucket}/a", **through(proxy)}
    with pytest.raises(iou_batch.RunError, match=r"Check storage\.endpoint_url"):
        iou_batch.run(iou_batch.Job.load(small.job, settings))


def test_transient_failures_are_retried(ordered, bucket, proxy):
    tries, rng = Counter(), random.Random(0)

    def fail_now_and_then(request):
        tries[key := (request.method, request.path, request.query, request.headers["Range"])] += 1
        if tries[key] == 1 and rng.random() < 0.15:
            cut = [Reply(206, b"PAR", cut_short=True)] * bool(request.headers["Range"])
            return rng.choice([error(500, "InternalError"), error(503, "SlowDown"), *cut])
        return None

    proxy.intercept = fail_now_and_then
    settings = upload(ordered.job, bucket) | through(proxy)
    ordered.check(iou_batch.run(ordered.settings(f"{bucket}/out", **settings)))
    assert max(tries.values()) > 1


def test_every_kind_of_request_is_repeated(ordered, bucket, proxy, monkeypatch):
    monkeypatch.setattr(s3_connection, "PAUSES", [0.001] * 3)
    tries = Counter()

    def fail_twice(request):
        tries[key := (request.method, request.path, request.query, request.headers["Range"])] += 1
        return error(500, "InternalError") if tries[key] <= 2 else None

    settings, proxy.intercept = upload(ordered.job, bucket) | through(proxy), fail_twice
    ordered.check(iou_batch.run(ordered.settings(f"{bucket}/out", **settings)))
    assert {method for method, *_ in tries} == {"GET", "HEAD", "PUT", "DELETE"}


@pytest.mark.parametrize("failing", ["tiles/part-000005", "inputs/predictions", "manifest.json"])
def test_lasting_failures_leave_no_manifest(ordered, bucket, proxy, monkeypatch, failing):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    settings = upload(ordered.job, bucket) | through(proxy)
    job = ordered.settings(f"{bucket}/out", **settings)

    def listen(progress):
        if progress.stage == "scoring":
            proxy.intercept = lambda r: error(500, "InternalError") if failing in r.path else None

    with pytest.raises(iou_batch.RunError, match=f"{failing}.*keeps answering 500"):
        iou_batch.run(job, progress=listen)
    assert not [key for key in keys_in(bucket) if key.endswith("manifest.json")]
    proxy.intercept = lambda request: None
    result = iou_batch.run(job)
    ordered.check(result)
    assert result.reused or failing.startswith("inputs")


def test_replies_that_keep_breaking_off_are_not_blamed_on_the_file(
    ordered, bucket, proxy, monkeypatch
):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    settings = upload(ordered.job, bucket) | through(proxy)
    proxy.intercept = lambda r: (
        Reply(206, b"PAR", cut_short=True) if r.method == "GET" and "truth" in r.path else None
    )
    with pytest.raises(iou_batch.RunError, match=r"truth\.parquet: the S3 endpoint"):
        iou_batch.run(ordered.settings(f"{bucket}/out", **settings))


@pytest.mark.parametrize("stage", ["planning", "scoring", "writing"])
@pytest.mark.parametrize("change", ["replaced", "deleted"])
def test_an_input_that_changes_in_mid_run(ordered, shuffled, bucket, stage, change):
    job = ordered.settings(f"{bucket}/out", **upload(ordered.job, bucket))
    key, store = f"{bucket}/inputs/predictions.parquet", s3fs.S3FileSystem()

    def listen(progress):
        if (progress.stage, progress.tiles_done) == (stage, 0):
            if change == "deleted":
                store.rm_file(key)
            else:
                store.pipe_file(key, (shuffled.job.parent / "predictions.parquet").read_bytes())

    with pytest.raises(iou_batch.RunError, match="changed while the job"):
        iou_batch.run(job, progress=listen)
    assert not [key for key in keys_in(bucket) if key.endswith("manifest.json")]


def test_more_keys_than_a_page_holds(bucket):
    files = Files(Storage())
    paths = [f"{bucket}/many/{number:04d}.csv" for number in range(1010)]
    others = [f"{bucket}/many-more/0.csv", f"{bucket}/many.csv"]
    concurrently(lambda path: files.write(path, b"x"), paths + others, remote=True)
    assert [
        file.path for file in find_files([f"{bucket}/many"], files, "path", Choice()).files
    ] == paths
    found = look_up([*paths, f"{bucket}/many/none.csv"], files)
    assert [file and file.path for file in found] == [*paths, None]


def test_an_empty_page_is_not_the_end(bucket, proxy):
    def page(more, contents=""):
        token = "<NextContinuationToken>next</NextContinuationToken>" * more
        body = f"<IsTruncated>{str(more).lower()}</IsTruncated>{token}{contents}"
        return Reply(200, f"<ListBucketResult>{body}</ListBucketResult>".encode())

    key = "<Key>a/b</Key><Size>1</Size><ETag>e</ETag><LastModified>2020-01-01</LastModified>"
    last = page(False, f"<Contents>{key}</Contents>")
    proxy.intercept = lambda request: last if "continuation-token" in request.query else page(True)
    listed = Files(Storage(endpoint_url=proxy.url)).list_files(f"{bucket}/a")
    assert [entry.path for entry in listed] == [f"{bucket}/a/b"]


def test_keys_with_odd_characters(small, bucket):
    files = Files(Storage())
    paths = sorted(f"{bucket}/odd/{name}/{name}.csv" for name in ODD_NAMES)
    for path in paths:
        files.write(path, path.encode())
    boto3.Session().client("s3").put_object(Bucket=bucket[5:], Key="odd/marker/")
    assert [
        file.read().decode()
        for file in find_files([f"{bucket}/odd"], files, "path", Choice()).files
    ] == paths
    assert [file.read().decode() for file in look_up(paths, files)] == paths
    assert files.list_folders(f"{bucket}/odd") == sorted([*ODD_NAMES, "marker"])
    files.delete([starred := f"{bucket}/odd/o*/o*.csv"])
    assert {entry.path for entry in files.list_files(bucket)} == set(paths) - {starred}
    small.check(iou_batch.run(small.settings(f"{bucket}/{''.join(ODD_NAMES)}")))
