"""The Python interface. The command line is a thin layer on it."""

from iou_batch.api.checking import check, init
from iou_batch.api.comparing import compare
from iou_batch.api.looking import export, report, show, view
from iou_batch.api.meter import Meter
from iou_batch.api.one_pair import iou
from iou_batch.api.over_time import history
from iou_batch.api.result import Result
from iou_batch.api.runs import load, run
from iou_batch.api.scheduling import schedule
from iou_batch.api.scoring import score
from iou_batch.api.upkeep import accept, clean
from iou_batch.job.job import Job

__all__ = [
    "Job",
    "Meter",
    "Result",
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
