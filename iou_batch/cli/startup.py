"""Settings for the command's own process, which a library may not make for its host."""

import atexit
import gc
import os
import sys

# Arrow, numba and pyogrio import these when they are installed, though the job needs none of them.
UNNEEDED = frozenset({"pandas", "geopandas", "scipy", "cffi"})
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3


class _Absent:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name in UNNEEDED:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def _keep_freed_memory() -> None:
    """glibc gives each batch's arrays back to the kernel, and the next faults them in again."""
    if sys.platform == "linux":
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            for parameter, megabytes in (
                (M_TRIM_THRESHOLD, 256),
                (M_TOP_PAD, 64),
                (M_MMAP_THRESHOLD, 32),
            ):
                mallopt(parameter, megabytes << 20)


def lighten_startup() -> None:
    _keep_freed_memory()
    sys.meta_path.insert(0, _Absent)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on Dask's cores
    gc.set_threshold(200_000, 20, 20)  # imports make objects by the million, and no garbage
    atexit.register(gc.freeze)


def leave_quickly() -> None:
    """Exit with status 0, sparing the time that Python takes to unload its modules."""
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(0)
