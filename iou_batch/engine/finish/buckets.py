"""Merging the batches' ranked predictions into buckets of one order, and evaluating those as tasks.

A task merges one stretch of the order from a few sorted files. With many batches that takes a few
rounds, each of which leaves fewer files and shorter stretches. So the requests grow with the
predictions, and not as buckets times batches.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from iou_batch.engine.execution.tasks import gather
from iou_batch.engine.plan.records import Context
from iou_batch.engine.score import batch_task
from iou_batch.engine.score.results import Scored
from iou_batch.engine.workplace import Workplace
from iou_batch.job.rules import Rules
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import starts_of
from iou_batch.metrics import ranking
from iou_batch.metrics.breakdown import Breakdown
from iou_batch.metrics.ranking import Evaluated, Ranked, Truths
from iou_batch.metrics.tally import Tally
from iou_batch.outputs.run_folder import WORK, MemoryFolder, RunFolder
from iou_batch.outputs.seals import Seal
from iou_batch.storage.files import concurrently

RECORDS_PER_BUCKET = 1 << 18
MOST_RECORDS_IN_MEMORY = 1 << 22
MOST_REMOTE_FILES, MOST_LOCAL_FILES = 32, 192  # that one task merges


class Sorted(NamedTuple):
    """A file of records in order."""

    name: str
    records: int
    samples: Array  # one in every RECORDS_PER_SAMPLE
    seal: Seal | None = None
    tail: Any = None  # its counts in the slot that the next stretch begins with


class Stretch(NamedTuple):
    """Of the one order. Once it is in one merged file, it is a bucket."""

    first: Any  # its first record; None for the first stretch
    following: Any  # the next one's; None for the last
    files: Sequence[Sorted]

    @property
    def is_bucket(self) -> bool:
        return len(self.files) == 1 and self.files[0].seal is not None


class _Merge(NamedTuple):
    name: str
    first: Any
    following: Any
    reads: list[tuple[str, int, int]]  # a file, and a range of its records that holds the stretch's


class _Shared(NamedTuple):
    folder: RunFolder
    rules: Rules
    breakdown: Breakdown
    truths: Truths
    records_per_sample: int


def rank_predictions(workplace: Workplace, context: Context, scored: Scored) -> Ranked:
    rules, executor = context.rules, workplace.executor
    truths, lanes = ranking.truths_by_slot(scored.totals["scores"], rules), ranking.lanes_of(rules)
    kind = ranking.record_type(rules)
    files = [
        Sorted(batch_task.ranks_name(batch.index), count, each.arrays["samples"].view(kind))
        for batch, each in zip(scored.batches, scored.checkpoints, strict=True)
        if (count := int(each.arrays["ranked"]))
    ]
    if not files:
        nothing = Tally(sums={"ap": np.empty((0, lanes))})
        return Ranked(nothing, ranking.no_points(), ranking.no_points())
    folder = workplace.folder
    if executor.shares_memory and sum(file.records for file in files) <= MOST_RECORDS_IN_MEMORY:
        folder = _in_memory(folder, [file.name for file in files])
    shared = _Shared(folder, rules, context.breakdown, truths, batch_task.RECORDS_PER_SAMPLE)
    buckets, rounds = [Stretch(None, None, files)], 0
    while not all(each.is_bucket for each in buckets):
        buckets, rounds = (
            _one_round(workplace, shared, buckets, f"{WORK}merged-{rounds}"),
            rounds + 1,
        )
    before = [np.zeros((2, lanes), np.int64)]
    for first, following, (file,) in buckets[:-1]:
        is_one_slot = first is not None and first["slot"] == following["slot"]
        before.append(file.tail + before[-1] * is_one_slot)
    work = [(b.files[0], b.following, counts) for b, counts in zip(buckets, before, strict=True)]
    return ranking.combine(gather(executor, _evaluate, shared, work), truths, context.breakdown)


def _in_memory(folder: RunFolder, names: Sequence[str]) -> RunFolder:
    """Then each file takes one request, and nothing is written."""
    held = MemoryFolder(folder.files)
    held.write_all(
        dict(zip(names, concurrently(folder.read, names, remote=folder.remote), strict=True))
    )
    return held


def _one_round(
    workplace: Workplace, shared: _Shared, stretches: Sequence[Stretch], name: str
) -> list[Stretch]:
    planned = [
        (stretch, merges)
        for index, stretch in enumerate(stretches)
        for merges in ([[]] if stretch.is_bucket else _merges(shared, stretch, f"{name}-{index}"))
    ]
    work = [merge for _, merges in planned for merge in merges]
    merged = iter(gather(workplace.executor, _merge, shared, work))
    return [
        Stretch(own[0].first, own[0].following, [f for f in islice(merged, len(own)) if f.records])
        if own
        else stretch
        for stretch, own in planned
    ]


def _merges(shared: _Shared, stretch: Stretch, name: str) -> Iterator[list[_Merge]]:
    """For each shorter stretch that this one is cut into, a merge for each group of its files."""
    files, step = stretch.files, shared.records_per_sample
    most_files = MOST_REMOTE_FILES if shared.folder.remote else MOST_LOCAL_FILES
    groups = np.array_split(np.arange(len(files)), -(-len(files) // most_files))
    samples = np.concatenate([file.samples for file in files])
    order, per_stretch = ranking.order_of(samples), len(groups) * max(RECORDS_PER_BUCKET // step, 1)
    cuts = np.append(np.arange(0, len(samples), per_stretch), len(samples))
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order))
    ranks_of_files = np.split(rank, starts_of(np.array([len(f.samples) for f in files]))[1:-1])
    # A file's records before a cut end somewhere between two of its samples.
    earlier = np.array([np.searchsorted(own, cuts) for own in ranks_of_files]).T
    firsts = (np.maximum(earlier - 1, 0) * step).tolist()
    ends = np.minimum(earlier * step, [file.records for file in files]).tolist()
    edges = [stretch.first, *samples[order[cuts[1:-1]]], stretch.following]
    for n in range(len(cuts) - 1):
        reads = [
            (file.name, *each) for file, *each in zip(files, firsts[n], ends[n + 1], strict=True)
        ]
        shares = ([reads[at] for at in own if reads[at][2] > reads[at][1]] for own in groups)
        yield [
            _Merge(f"{name}-{n}-{number}.ranks", edges[n], edges[n + 1], share)
            for number, share in enumerate(shares)
            if share
        ]


def _merge(shared: _Shared, merge: _Merge) -> Sorted:
    kind = ranking.record_type(shared.rules)

    def read(wanted: tuple[str, int, int]) -> Array:
        name, first, end = wanted
        content = shared.folder.read_range(name, first * kind.itemsize, end * kind.itemsize)
        records = np.frombuffer(content, kind)
        start = 0 if merge.first is None else ranking.count_before(records, merge.first)
        stop = None if merge.following is None else ranking.count_before(records, merge.following)
        return records[start:stop].view(np.uint8)  # bytes join much faster than records

    records = np.concatenate(concurrently(read, merge.reads, remote=shared.folder.remote)).view(
        kind
    )
    records = records.take(ranking.order_of(records))
    seal = shared.folder.write(merge.name, records.view(np.uint8).data)
    slot = -1 if merge.following is None else merge.following["slot"]
    hits, skips = (records[name][records["slot"] == slot] for name in ("hits", "skips"))
    samples = records[:: shared.records_per_sample].copy()
    return Sorted(
        merge.name, len(records), samples, seal, ranking.count_lanes(hits, skips, shared.rules)
    )


def _evaluate(shared: _Shared, work: tuple[Sorted, Any, Array]) -> Evaluated:
    file, following, before = work
    records = np.frombuffer(
        shared.folder.read(file.name, file.seal), ranking.record_type(shared.rules)
    )
    return ranking.evaluate(
        records, before, following, shared.truths, shared.breakdown, shared.rules
    )
