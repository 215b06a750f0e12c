"""Time one workload on threads and on workers, from disk and from S3, and print a Markdown table.

S3 is a server on this machine, reached directly or by a proxy that counts bytes and adds latency.
Both take their share of the cores. The server is MinIO if IOU_BATCH_TEST_MINIO names its program,
otherwise moto.
"""

import argparse
import json
import sys
import tempfile
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import NamedTuple

import fsspec
import psutil

from benchmarks import report
from benchmarks.measure import GB, Caps, Sample, measure
from benchmarks.proxy import Proxy, proxy_to
from benchmarks.runner import IOU_BATCH, Runner
from benchmarks.suites import Case, Job
from benchmarks.workloads import WORKLOADS, Dataset
from tests import s3_server

LATENCIES = {"disk": None, "s3": None, "s3-counted": 0.0, "s3+30ms": 0.03}  # with one, by the proxy
STAGES = ("listing", "planning", "shuffling", "measuring", "scoring", "ranking", "writing")
MOST_SECONDS = 3600


class Timing(NamedTuple):
    sample: Sample
    stages: dict[str, float]
    fetched: int = 0  # bytes of the inputs
    requests: int = 0


class Bucket(NamedTuple):
    url: str
    store: fsspec.AbstractFileSystem  # straight to the server
    proxy: Proxy
    endpoint: str  # the server's own


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.scaling", description=__doc__)
    add = parser.add_argument
    add("--workload", choices=WORKLOADS, default="region", metavar="NAME", help="default: region")
    add("--form", default="parquet", help="such as shuffled or small-files (default: parquet)")
    add("--workers", nargs="+", type=int, default=[0, 1, 2], help="0 is threads (default: 0 1 2)")
    add("--storage", nargs="+", choices=LATENCIES, default=list(LATENCIES))
    add("--repeats", type=int, default=3, help="timed runs of each row (default: 3)")
    add("--scale", type=float, default=1.0, help="shrink the workload, as in 0.01")
    add("--data", type=Path, default=Path(__file__).parent / "data", help="where the data is kept")
    return parser


def _inputs(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*.*") if path.is_file() and path.name != "job.toml"]


@contextmanager
def bucket_of(folder: Path) -> Iterator[Bucket]:
    with (
        tempfile.TemporaryDirectory(dir=folder.parent, prefix="s3-") as data,
        s3_server.serve(data) as endpoint,
        proxy_to(endpoint) as proxy,
    ):
        s3_server.confine_to(proxy.url)
        store = fsspec.filesystem("s3", endpoint_url=endpoint, use_listings_cache=False)
        store.mkdir("scaling")
        for path in _inputs(folder):
            # Small parts, since a child's peak memory starts at its parent's.
            key = f"scaling/inputs/{path.relative_to(folder)}"
            store.put_file(str(path), key, chunksize=5 << 20, max_concurrency=1)
        yield Bucket("s3://scaling", store, proxy, endpoint)


def run_once(folder: Path, workers: int, output: str, options: Sequence[str], caps: Caps) -> Sample:
    command = [str(IOU_BATCH), "run", f"{folder}/job.toml", "--json", "--output", output, *options]
    sample = measure(command + ["--workers", str(workers)] * bool(workers), caps)
    if sample.answer is None:
        sys.exit(f"The run failed: {sample.error or sample.capped}")
    return sample


def _stages(manifest: bytes) -> dict[str, float]:
    return json.loads(manifest)["seconds"]


def on_disk(folder: Path, workers: int, caps: Caps, options: Sequence[str] = ()) -> Timing:
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix="scores-") as output:
        sample = run_once(folder, workers, output, options, caps)
        return Timing(sample, _stages(Path(sample.answer["path"], "manifest.json").read_bytes()))


def paths_in(bucket: Bucket, folder: Path) -> list[str]:
    """The options that point a dataset's job at its copy in the bucket."""
    job = tomllib.loads((folder / "job.toml").read_text())
    return [
        f"--set={name}.path={bucket.url}/inputs/{section['path']}"
        for name, section in job.items()
        if isinstance(section, dict)
    ]


def on_s3(
    folder: Path,
    workers: int,
    caps: Caps,
    bucket: Bucket,
    latency: float | None,
    options: Sequence[str] = (),
) -> Timing:
    proxy, output = bucket.proxy, f"{bucket.url}/scores"
    proxy.latency, proxy.requests = latency or 0, []
    s3_server.confine_to(bucket.endpoint if latency is None else proxy.url)
    sample = run_once(folder, workers, output, [*paths_in(bucket, folder), *options], caps)
    stages = _stages(bucket.store.cat_file(f"{sample.answer['path']}/manifest.json"))
    bucket.store.rm(output, recursive=True)
    return Timing(sample, stages, proxy.fetched("/scaling/inputs/"), len(proxy.requests))


def _table(timings: dict[tuple[str, int], list[Timing]], size: int) -> str:
    stages = [s for s in STAGES if any(s in runs[0].stages for runs in timings.values())]
    rows = []
    for (storage, workers), runs in timings.items():
        middle = sorted(runs, key=lambda run: run.sample.seconds)[(len(runs) - 1) // 2]
        fetched = f"{middle.fetched / 1e6:,.0f} MB ({middle.fetched / size:.2f}x)"
        rows.append(
            (
                storage,
                str(workers or "threads"),
                f"{middle.sample.seconds:.2f}",
                *(f"{middle.stages.get(stage, 0):.2f}" for stage in stages),
                *((fetched, f"{middle.requests:,}") if middle.requests else ("", "")),
                f"{max(run.sample.largest_process for run in runs) / GB:.2f} GB",
            )
        )
    last = ("input fetched", "requests", "largest process")
    return report.table(("storage", "workers", "seconds", *stages, *last), rows)


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    if options.repeats < 1 or options.scale <= 0 or min(options.workers) < 0:
        parser.error("--repeats and --scale must be positive, and --workers not negative")
    dataset, data = Dataset(options.workload, options.form), options.data.resolve()
    caps = Caps(MOST_SECONDS, 0.7 * psutil.virtual_memory().available)
    runner = Runner(data, options.scale, options.repeats, caps)
    runner.generate([Case("scaling", Job(dataset))])
    folder = dataset.folder(data, options.scale)
    timings = {row: [] for row in product(options.storage, options.workers)}
    with ExitStack() as stack:
        if options.storage != ["disk"]:
            bucket = stack.enter_context(bucket_of(folder))
        on_disk(folder, 0, caps)  # compiles the kernels, and warms the disk's cache
        for _, (storage, workers) in product(range(options.repeats), timings):
            if storage == "disk":
                timing = on_disk(folder, workers, caps)
            else:
                timing = on_s3(folder, workers, caps, bucket, LATENCIES[storage])
            timings[storage, workers].append(timing)
            print(f"{storage}, {workers} workers: {timing.sample.seconds:.2f} s", file=sys.stderr)
    server = "MinIO" if s3_server.MINIO else "moto"
    print(f"# Scaling: {dataset.name}\n\n{report.setting(runner)}\n\nS3 is {server}.\n")
    print(_table(timings, sum(path.stat().st_size for path in _inputs(folder))))
    answers = [run.sample.answer["overall"] for runs in timings.values() for run in runs]
    if any(answer != answers[0] for answer in answers):
        print("\n**The runs' scores differ.**")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
