"""Time each command on some datasets: as a whole process, and as a function in a warm one."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import report
from benchmarks.measure import Caps
from benchmarks.runner import IOU_BATCH, Runner
from benchmarks.suites import Case, Job
from benchmarks.workloads import Dataset

DATASETS = ("small", "region", "million:untiled-no-grid", "tenth-mosaic:deflate")
# It runs the demo first, so that nothing is left to import or load.
AS_A_FUNCTION = """import json, sys, time, iou_batch
name, arguments, options = json.loads(sys.argv[1])
iou_batch.run(iou_batch.Job.load("jobs/demo.toml", {"output": sys.argv[2]})).report()
if name == "run":
    arguments, options = [iou_batch.Job.load(*arguments, options)], {}
start = time.perf_counter()
getattr(iou_batch, name)(*arguments, **options)
print(time.perf_counter() - start)"""
A_TILE = "import sys, iou_batch; print(iou_batch.load(sys.argv[1]).tiles['tile_id'][-1])"


def python(code: str, *arguments: str) -> str:
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def both_ways(
    name: str, arguments: list[str], scratch: str, option: str = "", path: str = ""
) -> str:
    """Each way writes to a path of its own. A dash is for a command that refuses this job."""
    flags = [f"--{option}", path.format("cli")] if option else []
    start = time.perf_counter()
    if subprocess.run([IOU_BATCH, name, *arguments, *flags], capture_output=True).returncode:
        return "-"
    seconds = time.perf_counter() - start
    call = json.dumps([name, arguments, {option: path.format("api")} if option else {}])
    return f"{seconds:.2f}; {float(python(AS_A_FUNCTION, call, f'{scratch}/demo')):.2f}"


def times(folder: Path) -> dict[str, str]:
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix="scores-") as scratch:
        job, output, own = str(folder / "job.toml"), f"{scratch}/cli", f"{scratch}/{{}}"
        found = {"check": both_ways("check", [job], scratch)}
        found["run"] = both_ways("run", [job], scratch, "output", own)
        found["run again"] = both_ways("run", [job], scratch, "output", own)
        found["report"] = both_ways("report", [output], scratch, "to", f"{own}.html")
        tile = python(A_TILE, output)
        found["view"] = both_ways("view", [output, tile], scratch, "to", f"{own}.png")
        found["compare"] = both_ways("compare", [output, f"{scratch}/api"], scratch)
        found["export"] = both_ways("export", [output], scratch, "to", f"{own}.parquet")
    return found


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.commands", description=__doc__)
    parser.add_argument("datasets", nargs="*", default=DATASETS, metavar="WORKLOAD[:FORM]")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--data", type=Path, default=Path(__file__).parent / "data")
    options = parser.parse_args()
    data, datasets = options.data.resolve(), [Dataset(*d.split(":")) for d in options.datasets]
    Runner(data, options.scale, 1, Caps(0, 0)).generate([Case("", Job(each)) for each in datasets])
    found = {each.name: times(each.folder(data, options.scale)) for each in datasets}
    rows = [(name, *own.values()) for name, own in found.items()]
    print("Seconds as a command; as a function.\n")
    print(report.table(("dataset", *next(iter(found.values()))), rows))


if __name__ == "__main__":
    main()
