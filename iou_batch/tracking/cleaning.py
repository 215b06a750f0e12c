"""Which of an output's runs may go. History is never touched."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from iou_batch.errors import InputError
from iou_batch.job import dates
from iou_batch.job.job import Job
from iou_batch.outputs.run_folder import MANIFEST, WORK, is_written_by_a_run, run_path
from iou_batch.storage.files import Entry, Files, concurrently, is_remote
from iou_batch.tracking.gates import baselines, drop_gates
from iou_batch.tracking.history import read_history, run_folder, run_ids
from iou_batch.tracking.record import PastRecord, Record
from iou_batch.tracking.record_files import RecordFiles

IN_PROGRESS = "may be in progress"
MOST_TIME_LISTING = 0.1  # the share of a deletion that goes to listing the history again


class Policy(NamedTuple):
    """With neither limit, every finished run stays; with both, those that either keeps."""

    keep: int | None = None
    keep_days: int | None = None
    abandoned_after: timedelta = timedelta(hours=24)


class Fate(NamedTuple):
    run: str
    record: Record | None  # its last
    records: int
    remove: bool
    reason: str
    files: dict[str, Entry]  # those that a run wrote, by name
    leftovers: tuple[str, ...] = ()  # of a run that stays: what killed attempts wrote long ago

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.files.values())

    @property
    def freed(self) -> int:
        return self.size if self.remove else sum(self.files[name].size for name in self.leftovers)


def plan_cleaning(files: Files, output: str, policy: Policy, job: Job | None = None) -> list[Fate]:
    """Oldest first. The policy holds for each job's runs apart. Given a `job`, no other's are
    listed, and its gates' baselines are added to those that the history tells of."""
    # A linked folder's files are somewhere else, and so not this output's to delete.
    runs = [r for r in run_ids(files, output) if not os.path.islink(run_path(output, r))]
    listings = concurrently(lambda r: _own_files(files, output, r), runs, remote=is_remote(output))
    found = {run: entries for run, entries in zip(runs, listings, strict=True) if entries}
    # After the listing, so that a run which finishes meanwhile is seen with its record.
    history = read_history(files, output)
    if not (runs or history):
        raise InputError(f"There are no runs in {output}.")
    records, of_jobs = {record.run: record for record in history}, defaultdict(list)
    for record in history:
        of_jobs[record.name].append(record)
    whole = {run for run, entries in found.items() if MANIFEST in entries}
    # Two jobs that differ only in name share their runs, and either may keep one.
    kept: dict[str, str] = {}
    for name, own in of_jobs.items():
        if job and name != job.name:
            kept = dict.fromkeys((each.run for each in own), "another job's too") | kept
        else:
            kept |= _kept(own, whole, policy, job)
    if job:
        own_runs = {each.run for each in of_jobs[job.name]}
        found = {r: e for r, e in found.items() if r in own_runs or r not in records}
    now = dates.now()

    def verdict(run: str) -> tuple[bool, str]:
        entries = found[run]
        written = max(entry.modified for entry in entries.values())
        if run in kept:
            return False, kept[run]
        settled = run in whole and run in records and not any(n.startswith(WORK) for n in entries)
        if not settled and now.timestamp() - written < policy.abandoned_after.total_seconds():
            return False, IN_PROGRESS
        if run not in whole:
            return True, "abandoned"
        return (True, "old") if run in records else (False, "finished, but not in the history")

    def leftovers(run: str) -> tuple[str, ...]:
        work = {name: entry for name, entry in found[run].items() if name.startswith(WORK)}
        idle = now.timestamp() - max((entry.modified for entry in work.values()), default=0)
        is_over = MANIFEST in found[run] and idle >= policy.abandoned_after.total_seconds()
        return tuple(work) if is_over else ()

    finished = sorted(whole & found.keys() & records.keys(), key=lambda run: records[run].order)
    counts = Counter(record.run for record in history)
    return [
        Fate(run, records.get(run), counts[run], *verdict(run), found[run], leftovers(run))
        for run in [*finished, *sorted(found.keys() - set(finished))]
    ]


def _kept(
    history: Sequence[PastRecord], whole: set[str], policy: Policy, job: Job | None
) -> dict[str, str]:
    """The runs of one job that stay, and why. A later reason takes an earlier one's place."""
    records = {record.run: record for record in history}
    finished = sorted(whole & records.keys(), key=lambda run: records[run].order)
    kept: dict[str, str] = {}
    if policy.keep is None and policy.keep_days is None:
        kept |= dict.fromkeys(finished, "finished")
    if (days := policy.keep_days) is not None:
        today = dates.resolve_date(job or Job())
        recent = (run for run in finished if (today - records[run].date).days <= days)
        kept |= dict.fromkeys(recent, f"within {days:,} days")
    if policy.keep:
        kept |= dict.fromkeys(finished[-policy.keep :], f"one of the last {policy.keep:,}")
    kept |= dict.fromkeys(_baselines(history, job), "a gate's baseline")
    return kept | dict.fromkeys([*finished[-1:], history[-1].run], "the latest")


def carry_out(files: Files, output: str, fates: Sequence[Fate]) -> list[Fate]:
    """Deleting takes time, so a run that was taken up again since the plan is spared."""
    done, counts, stale_at = [], Counter[str](), 0.0
    for fate in fates:
        if fate.remove or fate.leftovers:
            if (start := time.monotonic()) >= stale_at:
                counts = Counter(file.run for file in RecordFiles(files, output).listed())
                stale_at = start + (time.monotonic() - start) / MOST_TIME_LISTING
            if (
                counts[fate.run] != fate.records
                or _own_files(files, output, fate.run) != fate.files
            ):
                fate = fate._replace(remove=False, reason=IN_PROGRESS, leftovers=())
        run_folder(files, output, fate.run).delete(fate.files if fate.remove else fate.leftovers)
        done.append(fate)
    return done


def _own_files(files: Files, output: str, run: str) -> dict[str, Entry]:
    entries = run_folder(files, output, run).entries()
    return {name: entry for name, entry in entries.items() if is_written_by_a_run(name)}


def _baselines(history: Sequence[PastRecord], job: Job | None) -> set[str]:
    """Of the gates last in use, which a run without gates in between does not cancel."""
    runs = {each.run for each in [r for r in history if r.accepted][-1:]}
    if gated := [record for record in history if drop_gates(record.limits)]:
        for record in (gated[-1], max(gated, key=lambda each: each.started)):
            runs |= baselines(record.limits, record, history)
    if job:
        runs |= baselines(job.gates, history[-1], history)
    return runs
