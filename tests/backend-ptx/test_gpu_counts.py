"""What stands in for speed without a card: the simulator's counts, beside those of Triton's kernels."""

import re

import gpu_graphs as graphs
import numpy as np
import pytest
from cuda_simulator import Simulator, main_loop
from harness import Graph, normal

SECTOR_BYTES = 32
KERNELS = {
    "matmul": lambda: graphs.matmul(1024, 1024, 128, np.float16),
    "matmul of transposes": lambda: graphs.matmul(1024, 1024, 128, np.float16, "ab"),
    "small matmul": lambda: graphs.matmul(128, 384, 384),
    "convolution": lambda: graphs.convolutions(1, 64, 64, 28, 3, 1),
    "attention": lambda: graphs.attention(2, 128, 256, 64, np.float16),
    "attention on f32 tensors": lambda: graphs.attention(2, 128, 256, 64),
}


@pytest.mark.parametrize(
    "engine", [("cuda:sm_75", "f16"), ("cuda:sm_80", "f16"), ("cuda:sm_80", "tf32")], ids="-".join
)
@pytest.mark.parametrize("kernel", KERNELS)
def test_padding_removes_every_bank_conflict(count, kernel, engine):
    graph = KERNELS[kernel]()
    assert main_loop(count(graph, *engine)[-1])["bank_conflicts"] == 0
    assert main_loop(count(graph, *engine, ("--disable-pass", "pad-shared-memory"))[-1])["bank_conflicts"] > 0


@pytest.fixture
def triton_kernels():
    pytest.importorskip("triton")
    return pytest.importorskip("triton_kernels")


def assert_level_with(ours, tritons):
    for name in ("instructions", "shared_loads", "global_sectors"):
        ratios = [launch[name] / launch["tensor_core_instructions"] for launch in (ours, tritons)]
        print(f"{name} per Tensor Core instruction: {ratios[0]:.3f}, and Triton's {ratios[1]:.3f}")
        assert ratios[0] <= 1.1 * ratios[1], name


@pytest.mark.parametrize(("tile", "warps"), [((128, 128, 32), 4), ((128, 256, 64), 8)])
def test_matmul_is_level_with_triton(count, triton_kernels, tmp_path, tile, warps):
    graph = graphs.matmul(256, 256, 1024, np.float16)
    flags = graphs.tuned(
        tmp_path, "cuda:sm_80", "matmul f16 rows=256 columns=256 depth=1024", tile, split_k=1
    )
    (ours,) = count(graph, "cuda:sm_80", "f16", flags)
    assert ours["kernel"].endswith("_{}x{}".format(*tile))
    assert ours["bank_conflicts"] == 0
    with Simulator() as gpu:
        assert_level_with(ours, triton_kernels.matmul(gpu, *graph.feeds.values(), tile, warps)[1])


def test_attention_is_level_with_triton(count, triton_kernels):
    graph = graphs.attention(8, 1024, 1024, 64, np.float16)
    (ours,) = count(graph)
    with Simulator() as gpu:
        assert_level_with(ours, triton_kernels.attention(gpu, *graph.feeds.values(), tile=(128, 128))[1])


def test_pipeline_takes_one_barrier_a_step(count):
    (launch,) = count(graphs.matmul(1024, 1024, 128, np.float16))
    warps, steps = 4 * np.prod(launch["grid"]), 128 // 32
    assert main_loop(launch)["barriers"] == warps * steps


def test_convolution_copies_asynchronously_and_never_divides(check):
    module = check(graphs.convolutions(1, 96, 64, 15, 3, 2), "cuda:sm_80", "f16").path.read_bytes()
    assert b"cp.async" in module
    assert not re.search(rb"\s(div|rem)\.[su]", module)


@pytest.mark.parametrize(("rows", "variant"), [(1, "_row"), (2, "_32x"), (2049, "_128x128")])
def test_row_count_picks_the_variant(count, rows, variant):
    (launch,) = count(graphs.matmul(rows, 512, 96, weights=True, dynamic=True), precision="f16")
    assert variant in launch["kernel"]


def test_layer_norm_reads_each_row_once_and_needs_no_barrier(count):
    x, gain = normal(64, 384), normal(384)
    expected = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * gain
    (launch,) = count(graphs.one_op("LayerNormalization", x, expected, gain))
    assert launch["barriers"] == 0
    assert launch["global_sectors"] == 3 * x.nbytes / SECTOR_BYTES  # x, the gain for each row, and the result


def test_transpose_is_coalesced(count):
    x = normal(2, 64, 96)
    (launch,) = count(graphs.one_op("Transpose", x, x.transpose(0, 2, 1), perm=[0, 2, 1]))
    assert launch["bank_conflicts"] == 0
    assert launch["global_sectors"] == 2 * x.nbytes / SECTOR_BYTES


def serial_work(kind):
    g, places = Graph(), np.random.default_rng(0).integers(0, 2000, (1, 1, 2000))
    x = g.given(normal(1, 1, 2000))
    if kind == "ScatterND":
        g.output(g.op(kind, g.given(normal(2000)), g.given(places[..., None]), x, reduction="add"))
    elif kind == "MaxUnpool":
        g.output(g.op(kind, x, g.given(places), kernel_shape=[1]))
    elif kind == "TopK":
        g.output(*g.op(kind, x, [50], outputs=2))
    elif kind == "CumSum":
        g.output(g.op(kind, x, 2))
    else:
        g.output(g.op(kind, g.given(normal(50021), ["n"])))
    g.expected = g.reference(g.feeds)
    return g


@pytest.mark.parametrize("kind", ["ScatterND", "MaxUnpool", "TopK", "CumSum", "ReduceMax"])
def test_no_long_work_is_left_to_one_workgroup(count, kind):
    for launch in count(serial_work(kind), "cuda:sm_80", "f32"):
        assert np.prod(launch["grid"]) > 1 or launch["instructions"] < 2000, launch["kernel"]
