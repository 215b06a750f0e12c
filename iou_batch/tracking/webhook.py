"""A small JSON message when a run fails.

The URL is a secret. It comes from the environment, and no message quotes it, or an error that may.
"""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any

import msgspec

from iou_batch.errors import IouBatchError
from iou_batch.tracking.record import Record

log = logging.getLogger("iou_batch")
VARIABLE = "IOU_BATCH_WEBHOOK_URL"
SECONDS = 10
GATE_FAILED = 3  # the exit status


def report_failure(job: str, day: date | None, status: int, reason: str, **more: Any) -> None:
    """Never raises: the run's own status matters more."""
    if not (url := os.environ.get(VARIABLE, "").strip()):
        return
    text = f"iou-batch: {job}{f' ({day})' if day else ''} failed. {reason}"
    message = {"text": text, "job": job, "date": day, "status": status, **more}
    if fault := _post(url, json.dumps(msgspec.to_builtins(message)).encode()):
        log.warning(f"The webhook in {VARIABLE} was not told of the failure: {fault}.")


def report_gates(record: Record, path: str | None) -> None:
    if record.gates and (failed := [check for check in record.gates.checks if not check.passed]):
        reason = " ".join([*(check.message for check in failed), *record.gates.notes])
        more = {"run": record.run, "path": path, "gates": failed, "notes": record.gates.notes}
        report_failure(record.name, record.date, GATE_FAILED, reason, **more)


@contextmanager
def reporting_errors(job: str, day: date | None = None) -> Iterator[None]:
    try:
        yield
    except IouBatchError as error:
        report_failure(job, day, error.exit_status, str(error))
        raise
    except Exception as error:
        report_failure(job, day, 1, f"An unexpected {type(error).__name__}; see the log.")
        raise


def _post(url: str, body: bytes) -> str | None:
    """What went wrong, if anything."""
    from urllib import error, request

    if not url.lower().startswith(("http://", "https://")):
        return "it is not an http:// or https:// URL"
    # No handler for redirects: urllib would follow one with a GET, and lose the message.
    opener = request.OpenerDirector()
    for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler()):
        opener.add_handler(handler)
    try:
        message = request.Request(url, body, {"Content-Type": "application/json"})
        with opener.open(message, timeout=SECONDS) as reply:
            return None if 200 <= reply.status < 300 else f"it answered {reply.status}"
    except Exception as failure:
        cause = failure.reason if isinstance(failure, error.URLError) else failure
        return type(cause if isinstance(cause, Exception) else failure).__name__
