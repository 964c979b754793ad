"""A kernel starts during the one before it, on the cards and drivers that allow that."""

import re

import gpu_graphs as graphs
import numpy as np
import pytest
import stream_graphs
from cuda_simulator import read_counts


def compile_layers(compiler, *flags):
    graph = graphs.feed_forward(40, 72, 136)
    return graph, compiler.compile(graph, "--precision", "f16", *flags)


@pytest.mark.parametrize(
    ("target", "capability", "driver", "flags", "overlaps"),
    [
        ("cuda", "9.0", "13000", (), True),
        ("cuda", "10.0", "13000", (), True),
        ("cuda:sm_90a", "9.0", "13000", (), True),
        ("cuda:sm_90a", "9.0", "12020", (), False),
        ("cuda", "9.0", "11040", (), False),
        ("cuda", "8.9", "13000", (), False),
        ("cuda:sm_75", "9.0", "13000", (), False),
        ("cuda", "9.0", "13000", ("--disable-pass", "overlap-launches"), False),
    ],
)
def test_which_launches_start_early(
    simulated_compiler, tmp_path, target, capability, driver, flags, overlaps
):
    compiler = simulated_compiler(capability, driver)
    compiler.device.environment["CUDA_SIM_COUNTS"] = str(tmp_path / "counts.jsonl")
    graph, module = compile_layers(compiler, "--target", target, *flags)
    for name, result in module.run(graph.feeds).items():
        graphs.assert_close(result, graph.expected[name], 1e-3)
    assert [launch["starts_early"] for launch in read_counts(tmp_path / "counts.jsonl")] == [False, overlaps]


def test_only_weights_are_read_as_unchanging(simulated_compiler):
    """ptxas may move such a load above the wait for the kernel before."""
    x = graphs.normal(8, 1024)
    graph = graphs.one_op("Softmax", x, graphs.softmax(x))
    compiler = simulated_compiler("9.0")
    assert b"ld.global.nc" not in compiler.compile(graph, "--target", "cuda:sm_80").path.read_bytes()
    code = compile_layers(compiler, "--target", "cuda:sm_90a")[1].path.read_bytes()
    assert b"ld.global.nc" in code
    for kernel in code.split(b".entry")[1:]:
        assert re.search(rb"prefetch\.global|griddepcontrol", kernel)[0] == b"prefetch.global"


def test_a_long_stream_prefetches_each_weight_once_before_it_waits(simulated_compiler):
    """With no prefetch, ptxas moves the first loads below the wait. With many, they hold those loads up."""
    graph = stream_graphs.product(1, 2048, 3072, np.float16)
    code = simulated_compiler("9.0").compile(graph, "--target", "cuda:sm_90a").path.read_bytes()
    early = code.split(b"griddepcontrol.wait")[0]
    assert b"ld.global.nc" in early
    assert early.count(b"prefetch.global") == 2  # the matrix and the bias
