"""Dask's threaded scheduler: no ports and no start-up."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from iou_batch.engine.execution.streams import parcels_of
from iou_batch.engine.execution.tasks import Feed, Outcome, task_name

THREADS_PER_READER = 3  # reading is about a third of a batch's time


class Threads:
    shares_memory = True
    most_feed_bytes = math.inf

    def __init__(self, remote: bool = False) -> None:
        from dask.system import CPU_COUNT

        # A third of the threads may be waiting on the network.
        self.threads = math.ceil(1.5 * CPU_COUNT) if remote else CPU_COUNT
        self.readers = math.ceil(self.threads / THREADS_PER_READER)

    def map(
        self,
        function: Callable[..., Outcome],
        shared: Any,
        items: Sequence[Any],
        done: Callable[[int, Outcome], None],
        feeds: Sequence[Feed] = (),
    ) -> None:
        parcels = parcels_of(feeds, len(items))
        if len(items) < 2:
            for item in items:
                done(0, function(shared, item, *parcels[0]))
            return
        from dask.task_spec import Task
        from dask.threaded import get

        waiting, outcomes = deque(range(len(items))), dict[int, Outcome]()

        def run_next() -> int:
            # Dask starts tasks in an order of its own, and a stream can only move forward.
            index = waiting.popleft()
            outcomes[index] = function(shared, items[index], *parcels[index])
            return index

        def after_task(_key: Any, index: int, *_: Any) -> None:
            done(index, outcomes.pop(index))

        keys = [(task_name(function), number) for number in range(len(items))]
        pool = ThreadPoolExecutor(self.threads, "iou-batch")
        try:
            graph = {key: Task(key, run_next) for key in keys}
            get(graph, keys, pool=pool, callbacks=[(None, None, None, after_task, None)])
        except Exception:
            pool.shutdown()  # no task may still be writing when the caller tidies up
            raise
        finally:
            pool.shutdown(wait=False)
