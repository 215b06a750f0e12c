"""Score segmentation models on satellite data.

>>> import iou_batch
>>> iou_batch.iou((0, 0, 10, 10), (0, 0, 5, 10))
0.5
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from iou_batch.errors import InputError, IouBatchError, RunError
from iou_batch.version import __version__

if TYPE_CHECKING:
    from iou_batch.api import (
        Job,
        Meter,
        Result,
        accept,
        check,
        clean,
        compare,
        export,
        history,
        init,
        iou,
        load,
        report,
        run,
        schedule,
        score,
        show,
        view,
    )

__all__ = [
    "InputError",
    "IouBatchError",
    "Job",
    "Meter",
    "Result",
    "RunError",
    "__version__",
    "accept",
    "check",
    "clean",
    "compare",
    "export",
    "history",
    "init",
    "iou",
    "load",
    "report",
    "run",
    "schedule",
    "score",
    "show",
    "view",
]


def __getattr__(name: str) -> Any:
    # On first use, so that `iou-batch --help` loads neither numpy nor Arrow.
    if name in __all__:
        return getattr(import_module("iou_batch.api"), name)
    raise AttributeError(f"module 'iou_batch' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
