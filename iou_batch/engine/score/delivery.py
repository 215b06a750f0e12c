"""Mapping a step over batches, with each batch's rows brought to it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from iou_batch.engine.execution.streams import parcels_of
from iou_batch.engine.execution.tasks import Executor, Feed, Outcome, Parcel
from iou_batch.engine.plan.records import Batch, Context, Plan
from iou_batch.engine.plan.routing import Located, Route, route
from iou_batch.engine.score.feeds import Part, parts_of, through_scratch, whole_piece
from iou_batch.engine.score.shuffle import shuffle
from iou_batch.engine.workplace import Workplace
from iou_batch.errors import InputError, RunError, TileTooLarge
from iou_batch.inputs.pieces import Piece, join_tables
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.ragged import run_starts
from iou_batch.outputs.run_folder import RunFolder
from iou_batch.storage.files import concurrently

MOST_FETCHED_AGAIN = 0.2  # the share of a remote input that more readers may fetch twice
MOST_UNEVEN = 1.5  # a relay, against an even share of the batches


class Shared(NamedTuple):
    context: Context
    folder: RunFolder


@dataclass
class Delivery:
    """A batch's rows. A step takes each side's once, so that they are freed when it is done."""

    _tables: dict[int, list[pa.Table]]
    seconds: float  # that reading them took

    def copy(self) -> "Delivery":
        return Delivery(dict(self._tables), self.seconds)

    def take(self, side: int) -> pa.Table:
        """It may also hold rows of tiles that are not in the batch."""
        nothing = pa.table({"row_id": pa.array([], pa.int64())})
        return join_tables([nothing, *self._tables.pop(side, [])])


class _Relay(NamedTuple):
    """Batches that one task scores in turn."""

    batches: Sequence[Batch]
    feeds: list[Feed]

    def describe(self) -> str:
        return f"{self.batches[0].describe()}, or one of the {len(self.batches) - 1:,} after it"


Step = Callable[[Shared, Batch, Delivery], Outcome]


def map_batches(
    workplace: Workplace,
    plan: Plan,
    located: Sequence[Located],
    batches: Sequence[Batch],
    step: Step[Outcome],
    started: Callable[[], None],
    done: Callable[[Batch, Outcome], None],
) -> None:
    """`started` is called once any shuffle is over, and `done` as each batch ends."""
    executor = workplace.executor
    number_of_tile = np.full(len(plan.tiles), -1)  # its batch's number among these batches
    for number, batch in enumerate(batches):
        number_of_tile[batch.indices] = number
    routes = route(located, number_of_tile)
    direct = [each for each in routes if each.reads is not None]
    to_shuffle = [each for each in routes if each.reads is None]
    shuffled = {}
    if to_shuffle:
        workplace.stages.begin("shuffling")
        shuffled = shuffle(workplace, to_shuffle, plan.tiles.id_list, number_of_tile)

    remote = any(each.piece.remote for each in direct) or (
        bool(shuffled) and workplace.folder.remote
    )
    shared = (step, Shared(plan.context, workplace.folder), remote)
    started()
    if (reader_of := _relays(executor, direct, len(batches))) is not None:
        # A worker reads a large piece once, and scores its batches as they come.
        starts = run_starts(reader_of).tolist()
        relays = [_Relay(batches[first:end], []) for first, end in pairwise(starts)]
        for feed, _ in _feeds(direct, shuffled, reader_of):
            reader = reader_of[feed.items[0]]
            relays[reader].feeds.append(
                feed._replace(items=[n - starts[reader] for n in feed.items])
            )

        def all_done(number: int, outcomes: list[Outcome]) -> None:
            for each in zip(relays[number].batches, outcomes, strict=True):
                done(*each)

        executor.map(_batches, shared, relays, all_done)
        return

    # Each reader has its own stretch of the batches, and the stretches take turns.
    readers = _readers(executor.readers, direct)
    reader_of = np.arange(len(batches)) * readers // max(len(batches), 1)
    order = np.argsort(
        np.arange(len(batches)) - np.searchsorted(reader_of, reader_of), kind="stable"
    )
    turn_of, items, feeds = np.argsort(order).tolist(), [batches[n] for n in order], []
    for (parts, numbers), size in _feeds(direct, shuffled, reader_of):
        if len(numbers) > 1 and size > executor.most_feed_bytes:
            parts = partial(through_scratch, workplace.scratch, parts)
        feeds.append(Feed(parts, [turn_of[number] for number in numbers]))
    executor.map(_batch, shared, items, lambda turn, outcome: done(items[turn], outcome), feeds)


def _feeds(
    direct: Sequence[Route], shuffled: Mapping[tuple[int, int], Sequence[Piece]], reader_of: Array
) -> Iterator[tuple[Feed, int]]:
    """Each with its piece's size. Its items are batches' numbers, and all of one reader."""
    for (side, number), pieces in shuffled.items():
        yield from ((Feed(partial(whole_piece, side, p), [number]), p.size) for p in pieces)
    for side, piece, _, reads in direct:
        for _, alike in groupby(reads or (), lambda read: reader_of[read.batch]):
            own = list(alike)
            yield Feed(partial(parts_of, side, piece, own), [r.batch for r in own]), piece.size


def _relays(executor: Executor, direct: Sequence[Route], batches: int) -> Array | None:
    """Each batch's relay: one for each piece of the larger side. None unless those are too large to
    hand on, and are enough to keep every worker busy."""
    large = [each for each in direct if each.reads and each.piece.size > executor.most_feed_bytes]
    if not large:
        return None
    side = max(large, key=lambda each: each.piece.size).side
    # The batch that ends a piece also reads the beginning of the next, which costs little.
    ends = {each.reads[-1].batch + 1 for each in large if each.reads and each.side == side}
    relay_of = np.searchsorted(sorted(ends), np.arange(batches), side="right")
    is_even = np.bincount(relay_of).max() * executor.threads <= MOST_UNEVEN * batches
    return relay_of if is_even else None


def _readers(most: int, routes: Sequence[Route]) -> int:
    """A reader that starts in a piece reads its beginning again: on average, half of it."""
    sizes = [each.piece.size for each in routes if each.piece.remote]
    if not sizes:
        return most
    return min(most, 1 + int(MOST_FETCHED_AGAIN * sum(sizes) / max(sizes)))


def _batch(common: tuple[Step[Outcome], Shared, bool], batch: Batch, *parcels: Parcel) -> Outcome:
    """The task, on threads and on workers alike."""
    step, shared, remote = common
    try:
        return step(shared, batch, _collect(parcels, remote))
    except MemoryError:
        raise RunError(f"There is not enough memory for {batch.describe()}.") from None
    except (RunError, TileTooLarge) as error:
        raise type(error)(f"In {batch.describe()}: {error}") from None
    except (InputError, FileNotFoundError):
        raise
    except Exception as error:
        raise RunError(f"Scoring {batch.describe()} failed: {error!r}") from error


def _batches(common: tuple[Step[Outcome], Shared, bool], relay: _Relay) -> list[Outcome]:
    both = zip(relay.batches, parcels_of(relay.feeds, len(relay.batches)), strict=True)
    return [_batch(common, batch, *parcels) for batch, parcels in both]


def _collect(parcels: Sequence[Parcel], remote: bool) -> Delivery:
    parts: list[Part] = concurrently(lambda parcel: parcel().opened(), parcels, remote=remote)
    tables: dict[int, list[pa.Table]] = defaultdict(list)
    for part in parts:
        tables[part.side] += part.tables
    return Delivery(tables, sum(part.seconds for part in parts))
