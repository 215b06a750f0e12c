"""Feeds mutated files to the parsers, with bounds checks on. The status is 1 if any is at fault."""

import argparse
import os
import sys
import tempfile
from pathlib import Path


def main():
    os.environ["NUMBA_BOUNDSCHECK"] = "1"  # before anything imports numba
    from tests.fuzz.campaign import fuzz
    from tests.fuzz.sandbox import Sandbox
    from tests.fuzz.targets import TARGETS

    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="for each target (default: 30)")
    parser.add_argument("--target", action="append", choices=TARGETS, help="(default: all)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    kept = None
    with tempfile.TemporaryDirectory() as folder:
        for name in options.target or TARGETS:
            with Sandbox(Path(folder)) as sandbox:  # so that no damage is blamed on a later target
                report = fuzz(name, TARGETS[name], sandbox, options.seed, options.seconds)
            counts = (
                f"{report.tried:,} tried, {report.accepted:,} read, {len(report.faults)} faults"
            )
            print(f"{name}: {counts}", flush=True)
            for number, (fault, content) in enumerate(report.faults.values()):
                kept = kept or Path(tempfile.mkdtemp(prefix="fuzz-faults-"))
                (path := kept / f"{name}-{number}").write_bytes(content)
                print(f"  {fault.kind}: {fault.detail}\n    {path}: {content[:300]!r}", flush=True)
    return 1 if kept else 0


if __name__ == "__main__":
    sys.exit(main())
