"""What can be told of the container without building it."""

import subprocess
import sys

import yaml

from tests.support import ROOT

# In a process of its own, since any other test loads kernels too.
LIST_KERNELS = """
import gc, importlib, pkgutil
from numba.core.dispatcher import Dispatcher
from iou_batch import kernels
from iou_batch.precompile import precompile

precompile()
for module in pkgutil.iter_modules(kernels.__path__):
    importlib.import_module(f"iou_batch.kernels.{module.name}")
for each in gc.get_objects():
    if issubclass(type(each), Dispatcher) and each.__module__.startswith("iou_batch."):
        if not each.targetoptions.get("no_cpython_wrapper"):
            print(each.__module__, each.__name__, "reached" if each.signatures else "missed")
"""


def test_precompiling_reaches_every_kernel():
    lines = subprocess.check_output([sys.executable, "-c", LIST_KERNELS], text=True).splitlines()
    assert any(line.endswith("reached") for line in lines)
    assert [line for line in lines if line.endswith("missed")] == []


def test_compose_publishes_ports_on_loopback_only():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert ports
    assert all(port.startswith("127.0.0.1:") for port in ports)
