"""Following a job's [schedule]."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime
from time import sleep

from cronsim import CronSim, CronSimError

from iou_batch.errors import InputError
from iou_batch.job import dates
from iou_batch.job.job import Job

log = logging.getLogger("iou_batch")
LONGEST_SLEEP = 30  # seconds; the clock may be set, or the machine suspended, meanwhile
SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def next_time(job: Job, after: datetime) -> datetime:
    """The schedule's first time after this moment, in the job's timezone."""
    cron, zone = job.schedule.cron, dates.timezone_of(job)
    example = 'For 02:30 every day, write cron = "30 2 * * *" under [schedule].'
    if cron is None:
        raise InputError(f"The job has no schedule. {example}")
    try:
        # When the clocks go back, cronsim can offer a time in the hour's first pass, now gone.
        for time in CronSim(SHORTHANDS.get(cron, cron), after.astimezone(zone)):
            if time.astimezone(UTC) > after:
                return time
    except (CronSimError, ValueError) as error:
        raise InputError(f"schedule.cron = {cron!r}: {str(error).lower()}. {example}") from None
    raise InputError(f"schedule.cron = {cron!r} never comes round. {example}")


def coming_times(job: Job) -> Iterator[datetime]:
    time = dates.now()
    while True:
        yield (time := next_time(job, time))


def when_due(job: Job) -> Iterator[datetime]:
    """Wait for each time, then yield it. Times that pass while the caller is busy are skipped."""
    due = next_time(job, dates.now())
    while True:
        log.info(f"The next run is at {due.isoformat()}.")
        while (seconds := (due - dates.now()).total_seconds()) > 0:
            sleep(min(seconds, LONGEST_SLEEP))
        yield due
        due, now = next_time(job, due), dates.now()
        if due < now:
            log.warning(f"Skipped the times from {due.isoformat()} until now: they have passed.")
            due = next_time(job, now)
