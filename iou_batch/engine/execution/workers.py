"""Running tasks on `distributed`, which queues them, and tries again those that fail."""

import pickle
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from operator import getitem
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import distributed
import pyarrow as pa
from dask.task_spec import DataNode, Task, TaskRef
from distributed.client import ClosedClientError
from distributed.scheduler import NoWorkerError

from iou_batch.engine.execution.tasks import Feed, Outcome, task_name
from iou_batch.errors import IouBatchError, RunError
from iou_batch.version import __version__

RETRIES = 1  # storage has its own patience, so this is for the faults of one worker
WATCH_SECONDS = 0.5
# Dask sends a task to a worker that holds what it depends on, even while others are idle. So a
# small shared value travels in each task, and only a large one is a dependency.
MOST_BYTES_IN_EACH_TASK = 1 << 16
LOST = "The connection to the scheduler was lost. Run the job again to resume."


class _Killed(Exception):
    """An item's task was on each of several workers as it died."""

    def __init__(self, index: int) -> None:
        self.index = index


class Workers:
    shares_memory = False
    readers = 1
    most_feed_bytes: float = 1 << 27  # a worker holds a few whole feeds

    def __init__(self, client: distributed.Client, timeout: float) -> None:
        self.client, self.timeout = client, timeout

    @property
    def threads(self) -> int:
        with connected():
            return sum(self.client.nthreads().values())

    def map(
        self,
        function: Callable[..., Outcome],
        shared: Any,
        items: Sequence[Any],
        done: Callable[[int, Outcome], None],
        feeds: Sequence[Feed] = (),
    ) -> None:
        remaining = dict(enumerate(items))

        def finished(index: int, outcome: Outcome) -> None:
            del remaining[index]
            done(index, outcome)

        while remaining:
            try:
                self._compute(*_graph(function, shared, remaining, feeds), finished)
            except _Killed as killed:
                # A task that kills its worker takes its neighbours along. Alone, only it fails.
                suspect = items[killed.index]
                try:
                    self._compute(
                        *_graph(function, shared, {killed.index: suspect}, feeds), finished
                    )
                except _Killed:
                    describe = getattr(
                        suspect, "describe", lambda: f"a task of {task_name(function)}"
                    )
                    raise RunError(
                        f"Workers keep dying on {describe()}. See their logs; they may need more "
                        "memory (cluster.memory_limit, or --memory-limit of `dask worker`)."
                    ) from None

    def wake(self) -> None:
        """Wait for a worker. An adaptive cluster starts one only when a task is waiting."""
        key = f"wake-{uuid.uuid4().hex}"
        # A builtin, which even a worker without this package can run.
        self._compute({key: Task(key, abs, 0)}, {key: 0}, lambda *_: None)

    def _compute(
        self, graph: dict[Any, Any], indices: dict[Any, int], done: Callable[[int, Any], None]
    ) -> None:
        with connected(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = self.client.get(graph, list(indices), sync=False, retries=RETRIES)
        graph.clear()
        results = distributed.as_completed(
            futures, loop=self.client.loop, with_results=True, raise_errors=False
        )
        try:
            with self._watched(futures) as given_up:
                for future, result in results:
                    if isinstance(result, distributed.CancelledError):
                        raise RunError(given_up[0] if given_up else LOST)
                    if future.status == "error" and isinstance(result, tuple):
                        raise _explained(result[1], indices[future.key], future.key)
                    future.release()
                    done(indices[future.key], result)
        finally:
            for future in futures:
                future.release()

    @contextmanager
    def _watched(self, futures: list[Any]) -> Iterator[list[str]]:
        """Dask would wait for workers for ever. This cancels the futures, and gives the reason."""
        ended, reasons = threading.Event(), list[str]()

        def watch() -> None:
            last_seen = time.monotonic()
            while not ended.wait(WATCH_SECONDS):
                try:
                    self.client.wait_for_workers(1, timeout=WATCH_SECONDS)
                    last_seen = time.monotonic()
                except TimeoutError:
                    if time.monotonic() - last_seen >= self.timeout:
                        reasons.append(
                            f"The cluster has had no workers for {self.timeout:g} seconds, or only "
                            "ones that are paused for lack of memory. Start some, or raise "
                            "cluster.timeout."
                        )
                        self.client.cancel(futures)
                        return
                except Exception:  # the scheduler is lost, so the client cancels them itself
                    return

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield reasons
        finally:
            ended.set()


@contextmanager
def connected() -> Iterator[None]:
    """Around requests to the scheduler."""
    try:
        yield
    except (distributed.CancelledError, ClosedClientError, OSError):
        raise RunError(LOST) from None


def _explained(error: BaseException, index: int, key: Any) -> BaseException:
    if isinstance(error, distributed.KilledWorker):
        return _Killed(index)
    if isinstance(error, NoWorkerError):  # the scheduler's own no-workers-timeout
        return RunError("The cluster has no workers. Start some, and run the job again.")
    if isinstance(error, IouBatchError | FileNotFoundError):
        return error
    failure = RunError(f"The task {key} failed: {error!r}")
    failure.__cause__ = error
    return failure


def _graph(
    function: Callable[..., Any], shared: Any, items: Mapping[int, Any], feeds: Sequence[Feed]
) -> tuple[dict[Any, Any], dict[Any, int]]:
    """The tasks for these items, and each item's index by its task's key."""
    token, graph = uuid.uuid4().hex, dict[Any, Any]()

    def add(name: str, number: int, *call: Any) -> TaskRef:
        key = (f"{name}-{token}", number)
        graph[key] = Task(key, *call)
        return TaskRef(key)

    common: Any = _Packed((function, shared))
    if common.size > MOST_BYTES_IN_EACH_TASK:
        key = f"shared-{token}"
        graph[key], common = DataNode(key, common), TaskRef(key)
    parcels: dict[int, list[Any]] = {index: [] for index in items}
    for number, feed in enumerate(feeds):
        wanted = [(part, index) for part, index in enumerate(feed.items) if index in items]
        if len(wanted) > 1:
            parts = add("read", number, _read, __version__, _Packed(feed.parts))
            for part, index in wanted:
                parcels[index].append(add("deal", len(graph), getitem, parts, part))
        elif wanted:
            ((part, index),) = wanted
            parcels[index].append(partial(_one_part, feed.parts, part))
    indices = {}
    for index, item in items.items():
        # Parcels that no other task needs are read by this one, and travel with its item.
        own = [each for each in parcels[index] if not isinstance(each, TaskRef)]
        dealt = [each for each in parcels[index] if isinstance(each, TaskRef)]
        call = (_run, __version__, common, _Packed((item, own)), *dealt)
        indices[add(task_name(function), index, *call).key] = index
    return graph, indices


class _Packed:
    """A value as compressed bytes, which the scheduler passes on without looking inside."""

    def __init__(self, value: Any) -> None:
        pickled = cloudpickle.dumps(value)
        self._content, self._length = pa.compress(pickled, "zstd", asbytes=True), len(pickled)
        self.size = len(self._content)

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in vars(self).items() if name != "value"}

    @cached_property
    def value(self) -> Any:
        return pickle.loads(pa.decompress(self._content, self._length, "zstd"))


def _on_a_worker(version: str, work: Callable[[], Outcome]) -> Outcome:
    if version != __version__:  # it joined after the cluster was checked
        raise RunError(f"A worker has iou-batch {__version__}; the driver has {version}.")
    try:
        return work()
    except (IouBatchError, FileNotFoundError) as error:
        # Only the message travels: the errors behind it may hold sockets, or S3's own words.
        plain = type(error)(str(error))
    raise plain


def _run(version: str, common: _Packed, packed: _Packed, *dealt: Any) -> Any:
    def work() -> Any:
        (function, shared), (item, own) = common.value, packed.value
        del packed.value  # the worker keeps its tasks for a while
        return function(shared, item, *own, *(partial(_itself, part) for part in dealt))

    return _on_a_worker(version, work)


def _read(version: str, parts: _Packed) -> list[Any]:
    return _on_a_worker(version, lambda: list(parts.value()))


def _itself(part: Any) -> Any:
    return part


def _one_part(parts: Callable[[], Iterator[Any]], wanted: int) -> Any:
    return next(part for number, part in enumerate(parts()) if number == wanted)
