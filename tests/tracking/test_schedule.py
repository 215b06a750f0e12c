import json
import signal
import subprocess
import sys

import pytest

import iou_batch
from tests.support import COMMAND
from tests.tracking.nightly import command


@pytest.mark.parametrize(
    ("cron", "now", "times"),
    [
        # 02:30 does not come on 30 March, and comes twice on 26 October.
        ("30 2 * * *", "03-29T12:00", ["03-30T03:00:00+02:00", "03-31T02:30:00+02:00"]),
        ("30 2 * * *", "10-25T12:00", ["10-26T02:30:00+02:00", "10-27T02:30:00+01:00"]),
        ("30 2 * * *", "10-26T01:10", ["10-27T02:30:00+01:00", "10-28T02:30:00+01:00"]),
        ("@hourly", "10-25T23:30", ["10-26T02:00:00+02:00", "10-26T02:00:00+01:00"]),
        ("@hourly", "03-29T23:30", ["03-30T01:00:00+01:00", "03-30T03:00:00+02:00"]),
    ],
)
def test_next_times_across_daylight_saving(nightly, clock, cron, now, times):
    nightly.configure(f'[schedule]\ncron = "{cron}"\ntimezone = "Europe/Berlin"')
    clock.set(f"2025-{now}")
    lines = command("schedule", nightly.job, "--next=2").stdout.splitlines()
    assert [line.split()[0] for line in lines] == [f"2025-{time}" for time in times]


def test_a_job_with_no_schedule(nightly):
    assert "[schedule]" in command("schedule", nightly.job, status=2).stderr


def test_it_outlives_failures_and_never_overlaps(nightly, clock, webhook, monkeypatch):
    nightly.configure('[schedule]\ncron = "30 2 * * *"\ntimezone = "Europe/Berlin"')
    clock.set("2025-10-24T12:00")
    script, started = [(2, 1), (-9, 0), (0, 30), (3, 1)], []  # (status, hours taken)

    def run(arguments):
        if not script:
            raise KeyboardInterrupt
        started.append((f"{clock.time:%d %H:%M}", arguments[-1]))
        status, hours = script.pop(0)
        clock.sleep(3600 * hours)
        return status

    monkeypatch.setattr("iou_batch.api.scheduling.run_in_a_process", run)
    done = command("schedule", nightly.job, "--date=yesterday")
    assert started == [
        ("25 00:30", "--date=2025-10-24"),
        ("26 00:30", "--date=2025-10-25"),
        ("27 01:30", "--date=2025-10-26"),
        ("29 01:30", "--date=2025-10-28"),
    ]
    assert "Skipped the times from 2025-10-28T02:30" in done.stderr
    assert ["signal 9" in message["text"] for message in webhook.messages] == [True]


def test_the_real_process_fires_and_stops(nightly):
    nightly.configure('[schedule]\ncron = "* * * * * *"', predictions="days/2025/03/01")
    nightly.deliver(1, 80)
    arguments = ["schedule", nightly.job, "--set=gates.min.iou=0.9", "--log-format=json"]
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, *arguments], **streams) as process:
        try:
            starts, lines = 0, []
            while starts < 2:
                lines.append(json.loads(process.stderr.readline())["message"])
                starts += lines[-1].startswith("Starting")
            process.terminate()
            # The end of the pipe shows that the run's process has gone too.
            rest = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 0
    assert any(line.endswith("ended with status 3.") for line in lines)
    assert json.loads(rest.splitlines()[-1])["message"] == "Stopped."
    assert nightly.history()[0][1:] == (80, False)


def test_sigterm_leaves_a_run_that_resumes(nightly):
    nightly.deliver(1, 80)
    script = (
        "import signal, iou_batch.cli, iou_batch.engine.run as running\n"
        "running.finish = lambda *_: signal.raise_signal(signal.SIGTERM)\n"
        "iou_batch.cli.main()"
    )
    arguments = [sys.executable, "-c", script, "run", nightly.job, "--date=2025-03-01"]
    assert subprocess.run(arguments, capture_output=True).returncode == 128 + signal.SIGTERM
    with pytest.raises(iou_batch.InputError, match="no finished run"):
        iou_batch.load(nightly.output)
    result = nightly.run(1)
    assert (result.reused, result.overall["iou"]) == (1, 0.8)
