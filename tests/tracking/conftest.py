import http.server
import json
import threading
from datetime import UTC, datetime, timedelta

import pytest

from iou_batch.tracking.webhook import VARIABLE
from tests.tracking.nightly import Nightly


class Clock:
    """Each reading is a millisecond after the last, so no two attempts start together."""

    def __init__(self):
        self.set("2025-03-01T02:00")

    def set(self, text):
        self.time = datetime.fromisoformat(text).replace(tzinfo=UTC)

    def sleep(self, seconds):
        self.time += timedelta(seconds=seconds)

    def now(self):
        self.sleep(0.001)
        return self.time


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch):
    for name in (VARIABLE, "IOU_BATCH_LOG_FORMAT"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def clock(monkeypatch):
    fake = Clock()
    monkeypatch.setattr("iou_batch.job.dates.now", fake.now)
    monkeypatch.setattr("iou_batch.tracking.schedule.sleep", fake.sleep)
    return fake


@pytest.fixture
def nightly(tmp_path, clock):
    return Nightly(tmp_path, str(tmp_path))


@pytest.fixture(params=["disk", "s3"])
def nightly_anywhere(request, tmp_path, clock):
    root = request.getfixturevalue("bucket") if request.param == "s3" else str(tmp_path)
    return Nightly(tmp_path, root)


@pytest.fixture
def webhook(monkeypatch):
    """A server on loopback, with the `messages` that it got and the `status` that it answers."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            server.messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.send_header("Location", self.path)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.status = [], 200
        monkeypatch.setenv(VARIABLE, f"http://127.0.0.1:{server.server_port}/hook/s3cr3t")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
