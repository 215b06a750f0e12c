"""Running the graph on `distributed`: local worker processes, or a cluster that already exists."""

import logging
import queue
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

import distributed
from distributed.scheduler import NoWorkerError

from iou_batch.engine.executor import WorkerDied
from iou_batch.errors import InputError, RunError
from iou_batch.job.settings import Cluster

log = logging.getLogger("iou_batch")
POLL_SECONDS = 1


class Distributed:
    shares_memory = False

    def __init__(self, client: distributed.Client, timeout: float) -> None:
        self.client, self.timeout = client, timeout
        self._wait_for_a_worker()
        self.threads: int = sum(client.nthreads().values())

    def run(self, graph: dict[str, Any], keys: list[str], done: Callable[[str, Any], None]) -> None:
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        pending = {future.key: future for future in self.client.get(graph, keys, sync=False)}
        killed = 0
        try:
            for future in pending.values():
                future.add_done_callback(lambda future: finished.put(future.key))
            while pending:
                try:
                    key = finished.get(timeout=POLL_SECONDS)
                    done(key, pending[key].result(timeout=self.timeout))
                except queue.Empty:
                    self._wait_for_a_worker()
                    continue
                except TimeoutError:  # its worker died with the result, which is being made again
                    finished.put(key)
                    self._wait_for_a_worker()
                    continue
                except distributed.KilledWorker:
                    killed += 1
                pending.pop(key).release()
        except (distributed.CancelledError, distributed.comm.CommClosedError, NoWorkerError):
            raise self._lost() from None
        finally:
            if pending and self.client.status == "running":
                self.client.cancel(list(pending.values()))
        if killed:
            raise WorkerDied(
                f"Workers died again and again under {killed} tasks ({keys[0].split('-')[0]}). "
                "See their logs; they may need more memory (cluster.memory_limit)."
            )

    def _wait_for_a_worker(self) -> None:
        if self.client.status != "running":
            raise self._lost()
        try:
            self.client.wait_for_workers(1, timeout=self.timeout)
        except TimeoutError:
            raise RunError(
                f"The cluster has had no workers for {self.timeout:g} seconds. Start some, or "
                "raise cluster.timeout."
            ) from None
        except OSError:
            raise self._lost() from None

    def _lost(self) -> RunError:
        return RunError("The connection to the scheduler was lost. Run the job again to resume.")


@contextmanager
def connect(settings: Cluster, client: distributed.Client | None) -> Iterator[Distributed]:
    """A client that the caller gave stays open."""
    with ExitStack() as stack:
        if client is None and settings.scheduler:
            client = stack.enter_context(_client_for(settings))
        elif client is None:
            local = stack.enter_context(_local_cluster(settings))
            client = stack.enter_context(distributed.Client(local, set_as_default=False))
            if find_spec("bokeh"):
                log.info("Dashboard: %s", local.dashboard_link)
            else:
                log.info('For the dashboard, install iou-batch with its "dashboard" extra.')
        yield Distributed(client, settings.timeout)


def _client_for(settings: Cluster) -> distributed.Client:
    address, security = str(settings.scheduler), None
    try:
        if settings.tls_ca_file or settings.tls_cert or settings.tls_key:
            security = distributed.Security(
                tls_ca_file=settings.tls_ca_file,
                tls_client_cert=settings.tls_cert,
                tls_client_key=settings.tls_key,
                require_encryption=True,
            )
            address = address if "://" in address else f"tls://{address}"
        return distributed.Client(
            address, timeout=settings.timeout, security=security, set_as_default=False
        )
    except (ValueError, TypeError, RuntimeError, FileNotFoundError) as error:
        raise InputError(f"[cluster] cannot be used to reach {address}: {error}") from None
    except OSError as error:
        raise RunError(f"Cannot reach the scheduler at {address}: {error}") from None


def _local_cluster(settings: Cluster) -> distributed.LocalCluster:
    try:
        return distributed.LocalCluster(
            n_workers=settings.workers,
            threads_per_worker=1,
            memory_limit=settings.memory_limit or "auto",
            # Each of these would otherwise listen on every interface.
            host="127.0.0.1",
            protocol="tcp",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=logging.ERROR,
        )
    except ValueError as error:
        raise InputError(f"[cluster] cannot start local workers: {error}") from None
