import ctypes
import sys
from dataclasses import replace

import pytest
from gpu_graphs import assert_close
from harness import ROOT, Compiler, find_device

sys.path.append(str(ROOT / "tests" / "simulator"))

from cuda_simulator import LIBRARY, read_counts

TOLERANCES = {"f32": 1e-5, "tf32": 1e-3, "f16": 1e-3, "bf16": 8e-3}
CAPABILITIES = {"cuda:sm_75": "7.5", "cuda:sm_80": "8.0", "cuda:sm_89": "8.9", "cuda:sm_90a": "9.0"}
CAPABILITY_ATTRIBUTES = (75, 76)


def card_capability():
    driver, digits = ctypes.CDLL("libcuda.so.1"), (ctypes.c_int(), ctypes.c_int())
    driver.cuInit(0)
    for digit, attribute in zip(digits, CAPABILITY_ATTRIBUTES, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(digit), attribute, 0)
    return ".".join(str(digit.value) for digit in digits)


@pytest.fixture
def compiler_for(pytestconfig, tmp_path):
    """A compiler for one target. The simulator, where it is the device, is the oldest card that runs it."""

    def make(target, **environment):
        kind = target.split(":")[0]
        if kind not in pytestconfig.getoption("--devices").split(","):
            pytest.skip(f"--devices leaves out {kind}")
        device = find_device(kind)
        if device.missing:
            pytest.skip(device.missing)
        if target in CAPABILITIES:
            environment["CUDA_SIM_CAPABILITY"] = CAPABILITIES[target]
        is_simulated = device.is_simulated or "LD_LIBRARY_PATH" in environment
        if target == "cuda:sm_90a" and not is_simulated and card_capability() != "9.0":
            pytest.skip("the card's compute capability is not 9.0")
        if target == "cuda:sm_89" and not is_simulated and float(card_capability()) < 8.9:
            pytest.skip("the card's compute capability is below 8.9")
        return Compiler(
            replace(device, target=target, environment=device.environment | environment), tmp_path
        )

    return make


@pytest.fixture
def check(compiler_for):
    """Runs a graph on the target's device, compares its results, and returns its module."""

    def run(graph, target, precision="f32", flags=(), **environment):
        module = compiler_for(target, **environment).compile(graph, "--precision", precision, *flags)
        for name, result in module.run(graph.feeds).items():
            tolerance = max(TOLERANCES[precision], TOLERANCES["f16"] if result.dtype == "float16" else 0)
            assert_close(result, graph.expected[name], tolerance)
        return module

    return run


@pytest.fixture
def simulated_compiler(compiler_for):
    """For a simulated card of any capability, even where there is a real one."""
    if not LIBRARY.exists():
        pytest.skip("the simulator is not built: configure with -DTW_TESTS=ON")

    def make(capability, driver="13000"):
        settings = {"CUDA_SIM_CAPABILITY": capability, "CUDA_SIM_DRIVER_VERSION": driver}
        return compiler_for("cuda", LD_LIBRARY_PATH=str(LIBRARY.parent), **settings)

    return make


@pytest.fixture
def count(check, tmp_path):
    """The same on the simulator, even where there is a card. Returns the counts of each launch."""
    if not LIBRARY.exists():
        pytest.skip("the simulator is not built: configure with -DTW_TESTS=ON")
    counts = tmp_path / "counts.jsonl"

    def run(graph, target="cuda:sm_80", precision="f32", flags=(), **environment):
        counts.write_text("")
        environment |= {"LD_LIBRARY_PATH": str(LIBRARY.parent), "CUDA_SIM_COUNTS": str(counts)}
        check(graph, target, precision, flags, **environment)
        return read_counts(counts)

    return run
