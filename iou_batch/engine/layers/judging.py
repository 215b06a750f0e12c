"""The tasks that follow measuring: the exchange of what lies on seams, its rounds, and judging."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from iou_batch.engine.layers import rounds, seams
from iou_batch.engine.layers.fragments import file_name
from iou_batch.engine.layers.joins import Joins, join, joins_name
from iou_batch.engine.layers.rounds import Messages
from iou_batch.engine.plan.records import Batch, Context
from iou_batch.engine.score.batch_task import Results, write_batch
from iou_batch.engine.score.checkpoints import Checkpoint, pack, unpack
from iou_batch.engine.score.delivery import Shared
from iou_batch.geometry import world
from iou_batch.geometry.antimeridian import short_way
from iou_batch.inputs.pieces import table_from
from iou_batch.inputs.sides.loader import Borders
from iou_batch.kernels.compiler import Array
from iou_batch.metrics.judging import judge
from iou_batch.metrics.problems import Problems, problems_of
from iou_batch.metrics.records import (
    ROW_BITS,
    Annotations,
    Objects,
    candidates_from_named,
    split_row_id,
)
from iou_batch.metrics.registry import matches_objects
from iou_batch.metrics.tally import Tally, totals_from_named
from iou_batch.metrics.verdicts import Judged
from iou_batch.metrics.zoning import Shares
from iou_batch.outputs.memo import key_of
from iou_batch.outputs.parts import Paths
from iou_batch.outputs.seals import Seals
from iou_batch.storage.files import concurrently

SEAMS_KEY = "seams key"  # in a checkpoint: a hash of all that its batch heard from the others


class ToJudge(NamedTuple):
    batch: Batch
    files: Seals
    heard: Messages
    seams_key: Array

    def describe(self) -> str:
        return self.batch.describe()


class Exchanged(NamedTuple):
    """One batch's share of the exchange."""

    answer: Seals
    shared_pairs: Array
    key: str  # of the answer


def _read(shared: Shared, files: Seals) -> list[dict[str, Array]]:
    folder = shared.folder
    return concurrently(
        lambda each: unpack(folder.read(*each)), files.items(), remote=folder.remote
    )


def exchange(common: tuple[Shared, Paths], work: tuple[list[int], Seals]) -> list[Exchanged]:
    (shared, paths), (indices, on_seams) = common, work
    context = shared.context
    arrays = _read(shared, on_seams)
    sent = list(map(candidates_from_named, arrays))
    joins = join(Borders.concatenate([Borders.from_named(each, "borders") for each in arrays]))
    joined = [each._replace(objects=joins.applied_to(each.objects)) for each in sent]
    shares = [Shares.from_named(each, "shares") for each in arrays]
    answers = seams.exchange(joined, shares, context.zones.total, context.rules, context.turn)
    contents, found = {}, []
    for index, own, (answer, shared_pairs) in zip(indices, sent, answers, strict=True):
        named = answer.named() | joins.of(own.objects).named("joins")
        contents[file_name("answer", index)] = pack(named)
        lasting = _without_indices(answer.candidates.objects, context, paths)
        found.append((shared_pairs, key_of(named | lasting)))
    seals = shared.folder.write_all(contents).items()
    return [Exchanged(dict([seal]), *each) for seal, each in zip(seals, found, strict=True)]


def _without_indices(objects: Objects, context: Context, paths: Paths) -> dict[str, Any]:
    """In place of the columns that other files and tiles could shift. An object's tile is that of
    the row that it was sent as, and a guest's bears on nothing."""
    side, _, row = split_row_id(objects.row_id)
    has_files = np.array([loader.description.is_placed for loader in context.loaders])[side]
    files, which = np.unique(
        np.where(has_files, objects.row_id >> ROW_BITS, -1), return_inverse=True
    )
    named = map(split_row_id, (files[files >= 0] << ROW_BITS).tolist())
    names = [(own_side, paths[own_side][file]) for own_side, file, _ in named]
    rows = np.where(has_files, row, objects.row_id)
    return {"objects.tile": None, "objects.row_id": (names, which, rows)}


def tell(shared: Shared, work: tuple[Seals, Messages]) -> Messages:
    near, answer = _read(shared, work[0])
    whole = seams.with_answer(candidates_from_named(near), seams.Answer.from_named(answer))
    judge(whole.candidates, shared.context.rules, neighbours := rounds.Neighbours(whole, work[1]))
    return neighbours.told


def judge_batch(common: tuple[Shared, Paths], work: ToJudge) -> Checkpoint:
    (shared, paths), batch, started = common, work.batch, time.perf_counter()
    rules = shared.context.rules
    own, answer = _read(shared, work.files)
    whole = seams.with_answer(candidates_from_named(own), seams.Answer.from_named(answer))
    here, joins = slice(len(whole.rows)), Joins.from_named(answer, "joins")
    objects, judged, columns = whole.candidates.objects.take(here), None, None
    if matches_objects(rules):
        judged = judge(whole.candidates, rules, rounds.Neighbours(whole, work.heard)).take(here)
        judged = _with_shifts_on_the_ground(judged, shared.context)
    if "carried" in own:
        columns = table_from(own["carried"]).take(whole.rows)
    repairs = _repairs(Annotations.from_named(own, "repaired"), objects)
    results = Results(
        objects,
        judged,
        own["sectors"],
        Tally.from_named(own, "cells"),
        totals_from_named(own),
        Problems.concatenate([Problems.from_named(own, "problems"), *repairs]),
        columns,
        # Pictures need these, to find the object that a fragment is of.
        {joins_name(batch.index): pa.table(vars(joins))} if len(joins) else {},
        {SEAMS_KEY: work.seams_key},
    )
    return write_batch(shared, batch, results, paths, started)


def _repairs(repaired: Annotations, objects: Objects) -> list[Problems]:
    """Every copy of an invalid polygon was repaired, but it is one problem, on its home tile."""
    copied = np.isin(objects.row_id, repaired.row_id) & (objects.copies > 0)
    return [
        problems_of("repaired", repaired, repaired.copies == 0),
        problems_of("repaired", objects, copied),
    ]


def _with_shifts_on_the_ground(judged: Judged, context: Context) -> Judged:
    if not context.turn:
        return judged
    shift, found = judged.findings.shift.copy(), judged.found
    east, south = shift[found].T
    scale = world.scale_at(-judged.objects.y[found] - south / 2)
    metres = np.stack([short_way(east, context.turn) * scale, south / scale], axis=1)
    shift[found] = metres / (context.rules.resolution or 1)
    return replace(judged, findings=replace(judged.findings, shift=shift))
