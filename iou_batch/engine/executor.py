"""The one Dask graph: a function mapped over items, all sharing one value. Threads run it here."""

import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from iou_batch.errors import RunError
from iou_batch.version import __version__

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class WorkerDied(RunError):
    """Some tasks were running each time that a worker died. All the others have finished."""


class Executor(Protocol):
    threads: int
    shares_memory: bool

    def run(self, graph: dict[str, Any], keys: list[str], done: Callable[[str, Any], None]) -> None:
        """Compute the keys, calling `done` on this thread as each one finishes."""


def map_tasks(
    executor: Executor,
    function: Callable[[Shared, Item], Outcome],
    shared: Shared,
    items: Sequence[Item],
    done: Callable[[int, Outcome], None],
) -> None:
    """`done` gets each item's place and outcome. Nothing else keeps the outcome."""
    if executor.shares_memory and len(items) < 2:
        for item in items:
            done(0, function(shared, item))
        return
    from dask.task_spec import DataNode, Task, TaskRef

    token = uuid.uuid4().hex
    common = f"shared-{token}"
    places = {f"{function.__name__}-{token}-{place:07d}": place for place in range(len(items))}
    graph: dict[str, Any] = {common: DataNode(common, _Box(shared))}
    for key, item in zip(places, items, strict=True):
        graph[key] = Task(key, _call, __version__, function, TaskRef(common), _Box(item))
    executor.run(graph, list(places), lambda key, box: done(places[key], box.take()))


def gather(
    executor: Executor,
    function: Callable[[Shared, Item], Outcome],
    shared: Shared,
    items: Sequence[Item],
) -> list[Outcome]:
    outcomes: dict[int, Outcome] = {}
    map_tasks(executor, function, shared, items, outcomes.__setitem__)
    return [outcomes[place] for place in range(len(items))]


class _Box:
    """Keeps Dask from looking inside a value, and from holding it once it has been taken."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def take(self) -> Any:
        value, self.value = self.value, None
        return value


def _call(version: str, function: Callable[[Any, Any], Any], shared: _Box, item: _Box) -> _Box:
    if version != __version__:  # a worker that joined after the cluster was checked
        raise RunError(f"A worker has iou-batch {__version__}; the driver has {version}.")
    return _Box(function(shared.value, item.value))


class Threads:
    """Dask's threaded scheduler: no ports and no start-up."""

    shares_memory = True

    def __init__(self, remote: bool = False) -> None:
        from dask.system import CPU_COUNT

        # Half of the threads may be waiting on the network.
        self.threads = CPU_COUNT * 2 if remote else CPU_COUNT

    def run(self, graph: dict[str, Any], keys: list[str], done: Callable[[str, Any], None]) -> None:
        from dask.threaded import get

        def after_task(key: str, result: Any, *_: Any) -> None:
            done(key, result)

        pool = ThreadPoolExecutor(self.threads, "iou-batch")
        try:
            get(graph, keys, pool=pool, callbacks=[(None, None, None, after_task, None)])
        except Exception:
            pool.shutdown()  # no task may still be writing when the caller tidies up
            raise
        finally:
            pool.shutdown(wait=False)
