"""How every kernel is compiled: on first use, cached on disk, free of the GIL."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy.typing as npt
from numba.core import event
from numba.core.caching import FunctionCache

Array = npt.NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# With no runtime a kernel cannot allocate, counts no references, and compiles faster.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's own, less a step: before it loads anything it imports its whole compiler and starts
    its runtime. These kernels need neither, and that was a third of a small job's time."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full or read-only disk only costs the next process its time
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """A loop that Python calls."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """A function that only kernels call."""
    options = {"no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


class _Announcer(event.Listener):  # type: ignore[misc]
    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].__module__.startswith("iou_batch."):
            self.said = True
            logging.getLogger("iou_batch").info("Compiling kernels; later runs reuse them.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
