"""Time a rerun after one of a hundred prediction files changed, or came, against a full run.

Bytes are those fetched from S3, which is served as in benchmarks.scaling.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import fsspec
import psutil

from benchmarks import report
from benchmarks.measure import Caps, Sample
from benchmarks.runner import Runner
from benchmarks.scaling import MOST_SECONDS, bucket_of, paths_in, run_once
from benchmarks.suites import Case, Job
from benchmarks.workloads import Dataset

# In a process of its own, since a child's peak memory starts at its parent's.
DROP_ROWS = """import sys, pyarrow.parquet as pq
table = pq.read_table(sys.argv[1])
pq.write_table(table.take([n for n in range(len(table)) if n % 10]), sys.argv[2])"""


def nights(store: fsspec.AbstractFileSystem, inputs: str, folder: Path, seed: int) -> Iterator[str]:
    """Before each run, edit the inputs, and give the night's name."""
    parts = sorted((folder / "predictions").iterdir())
    changed, late = parts[(37 * seed + 11) % (len(parts) - 1)], parts[-1]
    store.rm(f"{inputs}/predictions/{late.name}")
    yield "full"
    store.put_file(str(late), f"{inputs}/predictions/{late.name}")
    yield "a file added"
    with tempfile.NamedTemporaryFile() as fewer:
        subprocess.run([sys.executable, "-c", DROP_ROWS, changed, fewer.name], check=True)
        store.put_file(fewer.name, f"{inputs}/predictions/{changed.name}")
    yield "a file changed"


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.nights", description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--data", type=Path, default=Path(__file__).parent / "data")
    options = parser.parse_args()
    dataset, data = Dataset("region", "parts"), options.data.resolve()
    caps = Caps(MOST_SECONDS, 0.7 * psutil.virtual_memory().available)
    runner = Runner(data, options.scale, options.repeats, caps)
    runner.generate([Case("nights", Job(dataset))])
    folder = dataset.folder(data, options.scale)
    runs: dict[tuple[str, str], list[tuple[Sample, int]]] = defaultdict(list)
    agree = True
    for seed in range(options.repeats):
        with tempfile.TemporaryDirectory(dir=data, prefix="nights-") as temporary:
            copy = Path(shutil.copytree(folder, f"{temporary}/inputs"))
            for night in nights(fsspec.filesystem("file"), str(copy), folder, seed):
                sample = run_once(copy, 0, f"{temporary}/scores", (), caps)
                runs["disk", night].append((sample, 0))
            forced = run_once(copy, 0, f"{temporary}/forced", (), caps)
            agree &= forced.answer["overall"] == sample.answer["overall"]
    with bucket_of(folder) as bucket:
        for seed in range(options.repeats):
            for night in nights(bucket.store, f"{bucket.url}/inputs", folder, seed):
                bucket.proxy.requests, output = [], f"{bucket.url}/scores-{seed}"
                sample = run_once(folder, 0, output, paths_in(bucket, folder), caps)
                runs["S3", night].append((sample, bucket.proxy.fetched("/scaling/inputs/")))

    def middle(storage: str, night: str) -> tuple[float, float]:
        own = runs[storage, night]
        return statistics.median(s.seconds for s, _ in own), statistics.median(n for _, n in own)

    rows = []
    for (storage, night), own in runs.items():
        (seconds, size), (full_seconds, full_size) = middle(storage, night), middle(storage, "full")
        batches = ", ".join("{reused} of {total}".format_map(s.answer["batches"]) for s, _ in own)
        fetched = f"{size / 1e6:,.0f} MB ({size / full_size:.1%})" if size else ""
        rows.append(
            (storage, night, f"{seconds:.2f} ({seconds / full_seconds:.0%})", fetched, batches)
        )
    print(f"# Nights: {dataset.name}\n\n{report.setting(runner)}\n")
    print(report.table(("storage", "night", "seconds", "input fetched", "batches reused"), rows))
    if not agree:
        print("\n**A rerun's scores are not a full run's.**")
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
