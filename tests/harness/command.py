"""The `tilewright` command, and the devices that it can use here."""

import functools
import json
import os
import re
import subprocess
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .arrays import assert_matches
from .graph import Graph

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TILEWRIGHT_BUILD", ROOT / "build")).resolve()
SIMULATOR = BUILD / "simulator"  # the folder of its libcuda.so.1
DEVICE_KINDS = ("cpu", "opencl", "cuda", "vulkan")
# Intel's CPU runtime otherwise spends most of a test vectorizing kernels that run once.
QUICK_OPENCL = {"CL_CONFIG_USE_VECTORIZER": os.environ.get("CL_CONFIG_USE_VECTORIZER", "False")}

# The loader passes over a layer that is not installed. This one prints what it finds, which fails a test.
VALIDATED = {
    "VK_INSTANCE_LAYERS": os.environ.get("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation"),
    "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
    "VK_KHRONOS_VALIDATION_CHECK_SHADERS_CACHING": "false",
    "VK_KHRONOS_VALIDATION_REPORT_FLAGS": "error,warn",
}


def tilewright(*arguments, environment=None, status=0):
    """Runs the command, and demands the exit status unless that is None."""
    command = [str(part) for part in (BUILD / "bin" / "tilewright", *arguments)]
    variables = os.environ | (environment or {})
    result = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=variables, check=False
    )
    assert status in (None, result.returncode), (
        f"{' '.join(command)}\nexited with {result.returncode}:\n{result.stderr}"
    )
    assert not re.search("Validation (Error|Warning)", result.stdout + result.stderr), (
        result.stdout + result.stderr
    )
    return result


def opt_beside(path, *flags):
    """What `opt` writes next to its input, where it refers to the same files of constants."""
    output = path.with_name("opt-output.txt")
    tilewright("opt", path, *flags, "-o", output)
    return output.read_text()


@functools.cache
def optional_passes():
    return re.findall(r"^--(\S+) .*\(optional\)$", tilewright("opt", "--list-passes").stdout, re.MULTILINE)


@dataclass
class Device:
    kind: str
    target: str
    environment: dict = field(default_factory=dict)
    is_simulated: bool = False
    missing: str = ""  # why it cannot be used
    flushes_subnormals: bool = False

    @property
    def name(self):
        """As --device takes it. TILEWRIGHT_TEST_DEVICE chooses among those of a kind."""
        chosen = os.environ.get("TILEWRIGHT_TEST_DEVICE", "")
        return chosen if chosen.startswith(f"{self.kind}:") else self.kind


def is_listed(kind, environment=None):
    listing = tilewright("devices", environment=environment).stdout
    return re.search(rf"^{kind}:\d+ (?!.*unavailable)", listing, re.MULTILINE)


def suited_variant(name, environment=None):
    """Of that device, or the first of that kind. The others would take as long again to compile, and never run."""
    listing = tilewright("devices", environment=environment).stdout
    return re.search(rf"^{name}\b.*--target (\w+:\w+)", listing, re.MULTILINE)[1]


def find_vulkan():
    """With the device's own variant, and under the validation layers wherever they are installed."""
    chosen = os.environ.get("TILEWRIGHT_TEST_DEVICE", "")
    name = chosen if re.fullmatch(r"vulkan:\d+", chosen) else r"vulkan:\d+"
    listing = tilewright("devices", environment=VALIDATED).stdout
    found = re.search(rf"^{name} (?!.*unavailable).*--target (vulkan:\w+).*", listing, re.MULTILINE)
    if not found:
        return Device(
            "vulkan", "vulkan", missing="no Vulkan device is listed; VK_DRIVER_FILES can name a driver"
        )
    return Device("vulkan", found[1], VALIDATED, flushes_subnormals="may flush" in found[0])


@functools.cache
def find_device(kind):
    if kind == "cpu":
        return Device(kind, "cpu:native")
    if kind == "vulkan":
        return find_vulkan()
    if is_listed(kind):
        device = Device(kind, kind)
        return Device(kind, suited_variant(device.name), QUICK_OPENCL) if kind == "opencl" else device
    if kind == "opencl":
        return Device(kind, kind, missing="no OpenCL device is listed; OCL_ICD_VENDORS can name a runtime")
    folders = [str(SIMULATOR), os.environ.get("LD_LIBRARY_PATH")]
    environment = {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}
    if is_listed(kind, environment):
        return Device(kind, suited_variant(kind, environment), environment, is_simulated=True)
    return Device(kind, kind, missing="there is no NVIDIA card, and the CUDA simulator is not built")


def save_arrays(path, arrays):
    """As numpy.savez, which cannot take every name."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, np.asarray(array))


@dataclass
class Module:
    path: Path
    device: Device
    printed: str = ""  # on stderr, by the latest run

    def descriptor(self):
        return json.loads(tilewright("inspect", self.path, "--json").stdout)

    def dispatches(self):
        return max(target["dispatches"] for target in self.descriptor()["targets"])

    def launch(self, feeds, *flags, status=0):
        if feeds:
            save_arrays(self.path.with_suffix(".in.npz"), feeds)
            flags += ("--input", self.path.with_suffix(".in.npz"))
        flags += ("--device", self.device.name, "--output", self.path.with_suffix(".out.npz"))
        return tilewright("run", self.path, *flags, environment=self.device.environment, status=status)

    def run(self, feeds, *flags):
        """The outputs by name."""
        self.printed = self.launch(feeds, *flags).stderr
        with np.load(self.path.with_suffix(".out.npz")) as outputs:
            return dict(outputs)

    def profile(self, feeds):
        """What `bench --profile` says of each dispatch."""
        inputs = self.path.with_suffix(".in.npz")
        save_arrays(inputs, feeds)
        flags = "--device", self.device.name, "--profile", "--json", "--runs", 1, "--input", inputs
        return json.loads(tilewright("bench", self.path, *flags, environment=self.device.environment).stdout)[
            "profile"
        ]

    def error(self, feeds):
        """The message of a run that must fail."""
        return self.launch(feeds, status=1).stderr

    def check(self, feeds, expected, **tolerance):
        """`expected` holds the outputs by name."""
        actual = self.run(feeds)
        assert sorted(actual) == sorted(expected)
        shapes = [np.shape(array) for array in feeds.values()][:4]
        for name, array in expected.items():
            assert_matches(actual[name], array, f"output {name}, with inputs of {shapes}", **tolerance)


class Compiler:
    """Compiles into a folder. A model is a Graph, a ModelProto, its bytes or its path."""

    def __init__(self, device, folder):
        self.device, self.folder, self.count = device, folder, 0

    def launch(self, model, *flags, status=0):
        self.count += 1
        module = Module(self.folder / f"model{self.count}.twm", self.device)
        if isinstance(model, Graph):
            model = model.model()
        if not isinstance(model, Path):
            data, model = (
                model if isinstance(model, bytes) else model.SerializeToString(),
                module.path.with_suffix(".onnx"),
            )
            model.write_bytes(data)
        if "--target" not in flags:
            flags += ("--target", self.device.target)
        return module, tilewright("compile", model, "-o", module.path, "--no-cache", *flags, status=status)

    def compile(self, model, *flags):
        return self.launch(model, *flags)[0]

    def error(self, model, *flags):
        """The message of a compilation that must fail."""
        return self.launch(model, *flags, status=1)[1].stderr

    def check(self, graph, *runs, flags=(), **tolerance):
        """Compiles once, and compares each run, or else one on the given inputs, with the reference."""
        module = self.compile(graph, *flags)
        for run in runs or [{}]:
            feeds = graph.feeds | run
            module.check(feeds, graph.reference(feeds), **tolerance)
        return module
