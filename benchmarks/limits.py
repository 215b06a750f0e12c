"""Measure what would stop many threads or many workers, on a machine that has few cores.

`gil` samples a run on threads with py-spy, and gives the share of its processor time that holds the
GIL, past start-up. `chain` runs on one worker against S3, and takes from Dask's task stream the
longest chain of tasks and driver steps: the time that any number of workers would still need.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks import report
from benchmarks.measure import ROOT, Caps
from benchmarks.runner import IOU_BATCH, Runner
from benchmarks.scaling import bucket_of, paths_in
from benchmarks.suites import Case, Job
from benchmarks.workloads import WORKLOADS, Dataset
from tests import s3_server

SAMPLES_A_SECOND = 200
STARTING = ("importlib", "_compile_for_args", "compile (")


def gil(folder: Path) -> str:
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        run = [IOU_BATCH, "run", folder / "job.toml", "--output"]
        subprocess.run([*run, f"{scratch}/warm"], check=True, capture_output=True)
        seconds = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([*run, f"{scratch}/timed"], check=True, capture_output=True)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(seconds[:2])
        spy = [IOU_BATCH.with_name("py-spy"), "record", "--gil", "--nonblocking", "--format=raw"]
        spy += [f"--rate={SAMPLES_A_SECOND}", f"--output={scratch}/stacks", "--"]
        subprocess.run([*spy, *run, f"{scratch}/sampled"], check=False, capture_output=True)
        held = {True: 0.0, False: 0.0}
        for line in Path(scratch, "stacks").read_text().splitlines():
            stack, samples = line.rsplit(" ", 1)
            held[any(word in stack for word in STARTING)] += int(samples) / SAMPLES_A_SECOND
    work = seconds - held[True]
    return (
        f"Past start-up, {held[False]:.2f} of {work:.2f} s hold the GIL: {held[False] / work:.1%}."
    )


def chain(folder: Path) -> str:
    import distributed

    import iou_batch
    from iou_batch.engine.score import delivery
    from iou_batch.job.loading import parse_override

    with bucket_of(folder) as bucket:
        s3_server.confine_to(bucket.endpoint)
        settings = dict(parse_override(p.removeprefix("--set=")) for p in paths_in(bucket, folder))
        job = iou_batch.Job.load(folder / "job.toml", settings | {"output": f"{bucket.url}/scores"})
        # One worker, so that the driver and the server have a core, and slow no task.
        options = {"n_workers": 1, "threads_per_worker": 1, "memory_limit": 0}
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        # As among many workers, where a relay of batches would leave most of them idle.
        delivery.MOST_UNEVEN = 0
        with distributed.Client(**options, **loopback, preload=["iou_batch.allocator"]) as client:
            demo = iou_batch.Job.load(ROOT / "jobs/demo.toml", {"output": f"{bucket.url}/demo"})
            iou_batch.run(demo, client)  # loads the kernels
            with distributed.get_task_stream(client) as stream:
                start, processor = time.time(), time.process_time()
                iou_batch.run(job, client)
                seconds, processor = time.time() - start, time.process_time() - processor

    # The tasks of one step share a token, and all but feeds could run at once.
    steps: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    spans = defaultdict(list)
    for task in stream.data:
        if isinstance(task["key"], tuple):
            name, token = task["key"][0].rsplit("-", 1)
            steps[token][name].append(sum(e["stop"] - e["start"] for e in task["startstops"]))
            spans[token] += [each[end] for each in task["startstops"] for end in ("start", "stop")]
    between = seconds - sum(max(each) - min(each) for each in spans.values())
    rows = [("the driver, between steps", "", f"{between:.2f}", f"{between:.2f}")]
    work = longest = between
    for step in steps.values():
        for name, each in step.items():
            rows.append((name, f"{len(each):,}", f"{sum(each):.2f}", f"{max(each):.2f}"))
            work, longest = work + sum(each), longest + max(each)
    return (
        f"{report.table(('step', 'tasks', 'seconds', 'longest'), rows)}\n\n"
        f"The longest chain is {longest:.1f} of {work:.1f} s: {longest / work:.1%}. The driver and "
        f"the scheduler, which share a process, took {processor:.1f} s of a core in all."
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.limits", description=__doc__)
    parser.add_argument("limit", choices=["gil", "chain"])
    parser.add_argument("--workload", choices=WORKLOADS, metavar="NAME")
    parser.add_argument("--form", default="parquet")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--data", type=Path, default=Path(__file__).parent / "data")
    options = parser.parse_args()
    measure, workload = {"gil": (gil, "region"), "chain": (chain, "region10")}[options.limit]
    dataset, data = Dataset(options.workload or workload, options.form), options.data.resolve()
    Runner(data, options.scale, 1, Caps(0, 0)).generate([Case(options.limit, Job(dataset))])
    print(f"# {dataset.name}\n\n{measure(dataset.folder(data, options.scale))}")


if __name__ == "__main__":
    main()
