"""A process that tries inputs, and is replaced when one crashes it, hangs it or fills it."""

import faulthandler
import logging
import multiprocessing
import os
import resource
import sys
import traceback
import warnings
from pathlib import Path
from typing import NamedTuple

from iou_batch.errors import InputError, RunError

MOST_DATA_BYTES = 2 << 30  # an allocation beyond it fails
MOST_GROWTH_BYTES = 400 << 20  # of resident memory, by one input
SLOW_START_SECONDS = 600  # for imports, and for compiling a kernel
CRASH, HANG, MEMORY = FATAL = "crash", "hang", "runaway memory"
TRYING, COMPILING = "trying", "compiling"
NETWORK_EVENTS = {
    f"socket.{name}"
    for name in ("connect", "sendto", "sendmsg", "getaddrinfo", "gethostbyname", "gethostbyaddr")
}


class Outcome(NamedTuple):
    kind: str  # for an exception, its type and place
    detail: str = ""

    @property
    def is_fault(self):
        return self.kind not in ("accepted", "refused")


ACCEPTED = Outcome("accepted")


class Sandbox:
    def __init__(self, folder, patience=20):
        self.folder, self._patience = folder, patience
        self._process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop()

    def run(self, check, content):
        if self._process is None:
            self._start()
        self._pipe.send((check, content))
        outcome = self._outcome()
        if outcome.kind in FATAL:
            self._stop()
        return outcome

    def _outcome(self):
        seconds = SLOW_START_SECONDS
        while self._pipe.poll(seconds):
            try:
                message = self._pipe.recv()
            except (EOFError, ConnectionError):
                self._process.join()
                return Outcome(CRASH, f"the process ended with status {self._process.exitcode}")
            if isinstance(message, Outcome):
                return message
            seconds = self._patience if message == TRYING else SLOW_START_SECONDS
        return Outcome(HANG, f"no answer in {seconds} seconds")

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, self.folder), daemon=True)
        self._process.start()
        theirs.close()

    def _stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None


def _serve(pipe, folder):
    _confine()
    _announce_compiling(pipe)
    while True:
        check, content = pipe.recv()
        pipe.send(TRYING)
        before = _peak_bytes()
        outcome = _try(check, content, folder)
        if (growth := _peak_bytes() - before) > MOST_GROWTH_BYTES:
            outcome = Outcome(MEMORY, f"it took {growth >> 20} MB")
        pipe.send(outcome)


def _confine():
    def refuse_network(event, _):
        if event in NETWORK_EVENTS:
            raise PermissionError("The fuzzer has no network.")

    sys.addaudithook(refuse_network)
    # The hook sees only Python's sockets, so no target gives C libraries a mutated address.
    os.environ["PROJ_NETWORK"] = "OFF"
    # Arrow's own allocator reserves a gigabyte at a time, which would count against the limit.
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_DATA_BYTES, MOST_DATA_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    logging.disable()
    sys.excepthook = sys.unraisablehook = lambda *_: None  # rasterio's log fails on garbled text
    warnings.simplefilter("ignore")


def _announce_compiling(pipe):
    from numba.core import event

    class Announcer(event.Listener):
        def on_start(self, _):
            pipe.send(COMPILING)

        def on_end(self, _):
            pass

    event.register("numba:compile", Announcer())


def _peak_bytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _try(check, content, folder):
    try:
        check(content, folder)
    except (InputError, RunError) as error:
        return Outcome("refused", str(error))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        ours = [frame for frame in frames if Path(frame.filename).parent.match("*/tests/fuzz")]
        ours += [frame for frame in frames if "iou_batch" in Path(frame.filename).parts[-5:-1]]
        where = f"{Path((ours or frames)[-1].filename).name}:{(ours or frames)[-1].lineno}"
        return Outcome(f"{type(error).__name__} at {where}", ascii(str(error)[:300]))
    return ACCEPTED
