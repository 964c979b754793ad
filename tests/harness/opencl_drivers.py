"""OpenCL drivers other than the tests' usual one, and a view of what any driver is asked to do."""

import dataclasses
from pathlib import Path

import pytest

from .arrays import normal
from .command import Compiler, Device, tilewright
from .graph import Graph

# What Debian's pocl-opencl-icd and oclgrind install.
POCL_ENTRY = Path("/etc/OpenCL/vendors/pocl.icd")
OCLGRIND_LIBRARY = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")


def only_driver(folder, library, **environment):
    (folder / "only.icd").write_text(f"{library}\n")
    return Device("opencl", "opencl:plain", {"OCL_ICD_VENDORS": str(folder), **environment})


def debian_pocl(folder):
    if not POCL_ENTRY.exists():
        pytest.skip("pocl-opencl-icd is not installed")
    # Its own cache spares it each kernel that an earlier test had, at less cost than ours.
    return only_driver(folder, POCL_ENTRY.read_text().strip(), TILEWRIGHT_CACHE_SIZE="0")


def oclgrind(folder):
    if not OCLGRIND_LIBRARY.exists():
        pytest.skip("oclgrind is not installed")
    return only_driver(folder, OCLGRIND_LIBRARY, OCLGRIND_DATA_RACES="1", OCLGRIND_CHECK_API="0")


class Watched:
    """A device under imitation_layer.c, with a cache of its own."""

    def __init__(self, device, layer, folder):
        self.log, self.cache = folder / "calls.log", folder / "cache" / "tilewright" / "programs"
        own = {
            "OPENCL_LAYERS": str(layer),
            "IMITATE_LOG": str(self.log),
            "XDG_CACHE_HOME": str(folder / "cache"),
        }
        self.device = dataclasses.replace(device, environment=device.environment | own)
        self.compiler = Compiler(self.device, folder)

    def under(self, module, **settings):
        """The module on this device with those variables set. The log starts again."""
        self.log.write_text("")
        device = dataclasses.replace(self.device, environment=self.device.environment | settings)
        return dataclasses.replace(module, device=device)

    def check(self, module, graph, **settings):
        """Runs the module and compares its results. Returns what the command printed."""
        module = self.under(module, **settings)
        module.check(graph.feeds, graph.reference(graph.feeds))
        return module.printed

    def listing(self, **settings):
        return tilewright("devices", environment=self.device.environment | settings).stdout

    def calls(self, name):
        """The detail of each such call since the log started."""
        lines = (line.split() for line in self.log.read_text().splitlines())
        return [detail for call, detail in lines if call == name]

    def programs(self):
        """How many were made from SPIR-V, from source and from a cached binary."""
        return tuple(len(self.calls(form)) for form in ("spirv", "source", "binary"))


def two_kernels():
    g = Graph()
    g.output(g.op("Exp", g.given(normal(5))), g.op("Neg", g.given(normal(3, 7))))
    return g
