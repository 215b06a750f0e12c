"""What the command's own process can leave out. A small job is mostly start-up."""

import atexit
import gc
import os
import sys

# Arrow, numba and pyogrio import these when they are installed, though the job needs none of them.
UNNEEDED = frozenset({"pandas", "geopandas", "scipy", "cffi"})


class _Absent:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name in UNNEEDED:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def lighten_startup() -> None:
    sys.meta_path.insert(0, _Absent)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on Dask's cores
    gc.set_threshold(200_000, 20, 20)  # imports make objects by the million, and no garbage
    atexit.register(gc.freeze)
