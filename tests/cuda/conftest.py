import sys
from dataclasses import replace

import pytest
from gpu_graphs import assert_close
from harness import ROOT, Compiler, find_device

sys.path.append(str(ROOT / "tests" / "cuda-sim"))

from cuda_simulator import LIBRARY, read_counts

TOLERANCES = {"f32": 1e-5, "tf32": 1e-3, "f16": 1e-3, "bf16": 8e-3}
CAPABILITIES = {"cuda:sm_75": "7.5", "cuda:sm_80": "8.0"}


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
def count(check, tmp_path):
    """The same on the simulator, even where there is a card. Returns the counts of each launch."""
    if not LIBRARY.exists():
        pytest.skip("the simulator is not built: configure with -DTW_TESTS=ON")
    counts = tmp_path / "counts.jsonl"

    def run(graph, target="cuda:sm_80", precision="f32", flags=()):
        counts.write_text("")
        check(
            graph, target, precision, flags, LD_LIBRARY_PATH=str(LIBRARY.parent), CUDA_SIM_COUNTS=str(counts)
        )
        return read_counts(counts)

    return run
