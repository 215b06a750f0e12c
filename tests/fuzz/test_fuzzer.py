"""The fuzzer runs, and notices each kind of fault."""

import os
import socket
import subprocess
import sys
import time

from iou_batch.errors import InputError
from tests.fuzz.campaign import Target, fuzz
from tests.fuzz.mutations import of_bytes
from tests.fuzz.sandbox import ACCEPTED, CRASH, HANG, Sandbox
from tests.support import ROOT


def misbehave(content, _):
    match content:
        case b"refuse":
            raise InputError("no")
        case b"crash":
            os._exit(3)
        case b"hang":
            time.sleep(600)
        case b"allocate":
            bytearray(1 << 32)
        case b"look up":
            socket.getaddrinfo("127.0.0.1", 0, flags=socket.AI_NUMERICHOST)
        case _ if b"\xff" in content:
            raise IndexError


def test_the_command():
    command = [sys.executable, "-m", "tests.fuzz", "--target", "jpeg", "--seconds", "0.2"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    name, tried, *_ = done.stdout.split()
    assert name == "jpeg:" and int(tried.replace(",", "")) > 2
    assert done.stdout.endswith(" 0 faults\n")


def test_each_kind_of_fault_is_noticed_and_survived(tmp_path):
    with Sandbox(tmp_path, patience=2) as sandbox:
        assert not sandbox.run(misbehave, b"refuse").is_fault
        assert sandbox.run(misbehave, b"crash").kind == CRASH
        assert sandbox.run(misbehave, b"hang").kind == HANG
        assert sandbox.run(misbehave, b"allocate").kind.startswith("MemoryError")
        assert "no network" in sandbox.run(misbehave, b"look up").detail
        assert sandbox.run(misbehave, b"fine") == ACCEPTED

        target = Target(lambda _: [b"a long input \xff with one bad byte"], of_bytes, misbehave)
        ((fault, smallest),) = fuzz("planted", target, sandbox, seed=0, seconds=0).faults.values()
        assert (fault.kind.split()[0], smallest) == ("IndexError", b"\xff")
