import sys
from dataclasses import replace

import pytest
from gpu_graphs import assert_close
from harness import ROOT, Compiler, find_device

sys.path.append(str(ROOT / "tests" / "cuda-sim"))

from cuda_simulator import LIBRARY, read_counts  # noqa: E402

TOLERANCES = {"f32": 1e-5, "tf32": 1e-3, "f16": 1e-3, "bf16": 8e-3}
CAPABILITIES = {"cuda:sm_75": "7.5", "cuda:sm_80": "8.0"}


def check_graph(device, folder, graph, precision, flags):
    environment = device.environment | {"CUDA_SIM_CAPABILITY": CAPABILITIES.get(device.target, "8.0")}
    compiler = Compiler(replace(device, environment=environment), folder)
    module = compiler.compile(graph, "--precision", precision, *flags)
    for name, result in module.run(graph.feeds).items():
        tolerance = max(TOLERANCES[precision], TOLERANCES["f16"] if result.dtype == "float16" else 0)
        assert_close(result, graph.expected[name], tolerance)
    return module


def device_for(config, target):
    kind = target.split(":")[0]
    if kind not in config.getoption("--devices").split(","):
        pytest.skip(f"--devices leaves out {kind}")
    device = find_device(kind)
    if device.missing:
        pytest.skip(device.missing)
    return replace(device, target=target)


@pytest.fixture
def check(pytestconfig, tmp_path):
    """Runs a graph on the target's device, compares its results, and returns its module."""

    def run(graph, target, precision="f32"):
        return check_graph(device_for(pytestconfig, target), tmp_path, graph, precision, ())

    return run


@pytest.fixture
def count(pytestconfig, tmp_path):
    """The same on the simulator, even where there is a card. Returns the counts of each launch."""
    if not LIBRARY.exists():
        pytest.skip("the simulator is not built: configure with -DTW_TESTS=ON")
    counts = tmp_path / "counts.jsonl"
    environment = {"LD_LIBRARY_PATH": str(LIBRARY.parent), "CUDA_SIM_COUNTS": str(counts)}

    def run(graph, target="cuda:sm_80", precision="f32", flags=()):
        simulator = replace(device_for(pytestconfig, target), environment=environment)
        counts.write_text("")
        check_graph(simulator, tmp_path, graph, precision, flags)
        return read_counts(counts)

    return run
