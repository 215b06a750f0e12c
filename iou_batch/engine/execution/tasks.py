"""The one shape of work: a function mapped over items, all sharing one value.

Some items need parts of one stream, such as the rows of a row group, which should be read once.
Such a stream is a feed. Threads take turns at it; on workers it is a task that the others need.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

Parcel = Callable[[], Any]  # gives one item's part of a feed


class Feed(NamedTuple):
    parts: Callable[[], Iterator[Any]]  # gives a part for each of `items`, in that order
    items: Sequence[int]


class Executor(Protocol):
    shares_memory: bool  # with the driver
    readers: int  # how many streams should be open on one input, to keep all its threads busy
    most_feed_bytes: float  # the largest feed that may be handed on in memory

    @property
    def threads(self) -> int:
        """How many tasks it can run at once, just now."""

    def map(
        self,
        function: Callable[..., Outcome],
        shared: Any,
        items: Sequence[Any],
        done: Callable[[int, Outcome], None],
        feeds: Sequence[Feed] = (),
    ) -> None:
        """Call `function(shared, item, *parcels)` for each item, starting in their order.

        As each ends, `done` is called on this thread with the item's index and the outcome, which
        nothing else keeps. If a task or `done` raises, no more tasks start.
        """


def gather(
    executor: Executor,
    function: Callable[[Shared, Item], Outcome],
    shared: Shared,
    items: Sequence[Item],
) -> list[Outcome]:
    outcomes: dict[int, Outcome] = {}
    executor.map(function, shared, items, outcomes.__setitem__)
    return [outcomes[index] for index in range(len(items))]


def task_name(function: Callable[..., Any]) -> str:
    """As the dashboard shows it."""
    return function.__name__.strip("_")
