import os

import pytest

from iou_batch.tracking.webhook import VARIABLE
from tests.s3_server import free_port
from tests.tracking.nightly import FILES, command


def test_only_failures_are_told_and_each_once(nightly, webhook):
    nightly.score(1, 80)
    assert not webhook.messages
    result = nightly.run(1, {"gates.min.iou": 0.9})
    command("run", nightly.job, "--date=2025-03-02", status=2)
    command("run", nightly.job, "--set=nonsense=1", status=2)
    gate, missing, broken = webhook.messages
    assert (gate["job"], gate["date"], gate["status"]) == ("nightly", "2025-03-01", 3)
    assert (gate["run"], gate["gates"][0]["value"]) == (result.run, 0.8)
    assert "0.1000 under" in gate["text"]
    assert (missing["status"], missing["date"]) == (2, "2025-03-02")
    assert "unknown key nonsense" in broken["text"]


@pytest.mark.parametrize("fault", [500, 302, "closed", "space", "scheme", "brackets"])
def test_a_broken_webhook_hides_no_status_and_shows_no_url(nightly, webhook, monkeypatch, fault):
    urls = {
        "closed": f"http://127.0.0.1:{free_port()}/s3cr3t",
        "space": f"{os.environ[VARIABLE]} s3cr3t",
        "scheme": "s3cr3t",
        "brackets": "http://[s3cr3t",
    }
    if fault in urls:
        monkeypatch.setenv(VARIABLE, urls[fault])
    else:
        webhook.status = fault
    nightly.deliver(1, 80)
    done = command("run", nightly.job, "--set=gates.min.iou=0.9", status=3)
    assert "was not told of the failure" in done.stderr
    assert "s3cr3t" not in done.output
    assert not any(b"s3cr3t" in FILES.read(path) for path in nightly.stored())
