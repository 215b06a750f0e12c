"""Sharing feeds among items that are in one process."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from iou_batch.engine.execution.tasks import Feed, Parcel


def parcels_of(feeds: Sequence[Feed], items: int) -> list[list[Parcel]]:
    parcels: list[list[Parcel]] = [[] for _ in range(items)]
    for feed in feeds:
        stream = _Stream(feed)
        for index in feed.items:
            parcels[index].append(partial(stream.take, index))
    return parcels


class _Stream:
    """One pass over a feed. A part that comes before its item asks for it is kept for it."""

    def __init__(self, feed: Feed) -> None:
        self._open, self._ahead = feed.parts, deque(feed.items)
        self._parts: Iterator[Any] | None = None
        self._ready: dict[int, Any] = {}
        self._failure: Exception | None = None
        self._lock = threading.Lock()

    def take(self, item: int) -> Any:
        with self._lock:
            while item not in self._ready:
                if self._failure:
                    raise self._failure
                try:
                    self._parts = self._parts or self._open()
                    self._ready[self._ahead.popleft()] = next(self._parts)
                except Exception as failure:
                    self._failure = failure
            if not self._ahead:
                self._parts = None  # this closes its file
            return self._ready.pop(item)
