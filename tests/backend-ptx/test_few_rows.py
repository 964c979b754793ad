"""Products of few rows read their matrix once, and quantized weights are decoded in registers."""

import importlib
import re

import ml_dtypes
import numpy as np
import pytest
import stream_graphs as graphs
from cuda_simulator import Simulator, main_loop
from harness import Compiler, Device, Graph, PeerGraph, normal, small_integers
from harness.graph import contrib
from harness.toolchain import assemble, extract
from stream_graphs import BF16

HOPPER, AMPERE, TURING, OPENCL = "cuda:sm_90a", "cuda:sm_80", "cuda:sm_75", "opencl"
TYPES = {"f32": np.float32, "f16": np.float16, "bf16": BF16}
FULL = pytest.mark.full
SECTOR_BYTES = 32
# 3.35 TB/s over 132 multiprocessors that each issue 4 instructions a cycle at 1.755 GHz
BYTES_PER_INSTRUCTION = 3.6


@pytest.mark.parametrize("matrix", ["constant", "columns", "depth"])
@pytest.mark.parametrize(
    ("target", "precision", "sizes"),
    [
        (HOPPER, "f16", (1, 328, 1000)),
        (HOPPER, "f16", (1, 1024, 72)),
        (AMPERE, "f16", (3, 2600, 88)),
        pytest.param(AMPERE, "f16", (7, 301, 67), marks=FULL),
        (AMPERE, "bf16", (16, 256, 130)),
        pytest.param(TURING, "f16", (9, 264, 2248), marks=FULL),
        (HOPPER, "f32", (1, 5, 3)),
        (AMPERE, "f32", (5, 1028, 100)),
        pytest.param(TURING, "f32", (16, 257, 1204), marks=FULL),
        (OPENCL, "f32", (1, 1000, 132)),
        (OPENCL, "f16", (7, 520, 72)),
    ],
    ids=str,
)
def test_results(check, target, precision, sizes, matrix):
    check(graphs.product(*sizes, TYPES[precision], matrix), target, precision)


@pytest.mark.parametrize(
    ("target", "precision", "sizes", "form"),
    [
        (HOPPER, "f16", (1, 256, 48), {}),
        (HOPPER, "f16", (5, 2400, 41), {"zeros": True}),
        (AMPERE, "f16", (16, 328, 100), {"block": 16, "zeros": True}),
        (AMPERE, "f16", (40, 384, 64), {"block": 128}),
        (AMPERE, "f16", (2, 200, 32), {"bits": 8, "zeros": True}),
        (AMPERE, "bf16", (3, 256, 48), {"zeros": True}),
        (AMPERE, "bf16", (9, 256, 48), {"bits": 8}),
        (TURING, "f16", (8, 192, 2256), {}),
        (TURING, "f16", (130, 96, 1500), {"zeros": True}),
        (AMPERE, "f16", (385, 328, 1801), {"zeros": True}),
        pytest.param(AMPERE, "f16", (385, 128, 3600), {"bits": 8}, marks=FULL),
        (AMPERE, "f32", (1, 328, 100), {"zeros": True}),
        (AMPERE, "f32", (16, 256, 48), {"bits": 8}),
        (AMPERE, "f32", (70, 200, 50), {"zeros": True}),
        (OPENCL, "f32", (2, 328, 100), {"zeros": True}),
        (OPENCL, "f16", (33, 128, 48), {"bits": 8}),
    ],
    ids=str,
)
def test_blocks_of_weights(check, target, precision, sizes, form):
    check(graphs.blocked(*sizes, TYPES[precision], **form), target, precision)


@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_scales_of_f32_need_not_fit_f16(check, size):
    check(graphs.blocked(2, 128, 32, np.float32, size=size), AMPERE, "f16")


@pytest.mark.parametrize("block", [0, 64])
@pytest.mark.parametrize("codes", [np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4])
def test_dequantized_weights_are_decoded_in_pairs(check, codes, block):
    module = check(graphs.dequantized(3, 256, 40, codes, block=block), AMPERE, "f16").path.read_bytes()
    assert b"lop3" in module
    assert b"mma.sync" in module


@pytest.mark.parametrize(
    ("target", "precision", "bits"),
    [
        pytest.param(HOPPER, "f16", 0, marks=FULL),
        (HOPPER, "f16", 4),
        pytest.param(TURING, "f32", 0, marks=FULL),
        pytest.param(AMPERE, "f32", 4, marks=FULL),
        (OPENCL, "f32", 4),
    ],
)
@pytest.mark.parametrize("rows", [1, pytest.param(3, marks=FULL)])
def test_llama_layer(check, target, precision, bits, rows):
    check(graphs.llama_layer(rows, 288, 416, 96, TYPES[precision], bits, dynamic=True), target, precision)


@pytest.mark.parametrize("target", [AMPERE, OPENCL])
def test_a_matrix_times_a_vector_is_streamed(check, target):
    w, x, g = normal(3, 70, 264), normal(3, 264, 1), Graph()
    g.expect(g.op("Relu", g.op("MatMul", g.given(w), g.given(x))), np.maximum(w.astype(float) @ x, 0))
    assert b"contract_0_row" in check(g, target).path.read_bytes()


def test_a_depth_that_may_be_empty(compiler_for):
    g = Graph()
    g.output(g.op("MatMul", g.input("x", ["m", "k"]), g.input("w", ["k", "n"])))
    feeds = [{"x": small_integers(1, k), "w": small_integers(k, 67)} for k in (0, 1, 1031)]
    compiler_for(AMPERE).check(g, *feeds)


def test_an_infinite_weight_spoils_only_its_own_column(compiler_for):
    """The threads past the end of the depth repeat its last run."""
    g, w = Graph(), np.ones((264, 80), np.float16)
    w[-1, -1] = np.inf
    g.expect(g.op("MatMul", g.given(np.ones((2, 264), np.float16)), w), np.tile(w.sum(0), (2, 1)))
    compiler_for(AMPERE).check(g)


@pytest.mark.parametrize("form", ["statistic", "residual", "reversed", "kept"])
def test_products_join_only_where_that_is_safe(count, form):
    """A lhs may apply the norm. The other forms read or write what another workgroup would still need."""
    g, x, (a, b) = Graph(23), normal(1, 256), normal(2, 256, 256) / 16
    state, gain = g.op("Tanh", g.given(x)), normal(256)
    g.output(g.op("Softmax", state))  # so that the state is in memory before the norm
    normed = g.op("RMSNormalization", state, gain)
    y = g.op("MatMul", normed, a)
    if form == "residual":
        y = g.op("MatMul", g.op("Add", y, state), b)
    if form == "reversed":
        y = g.op("Mul", g.op("Slice", y, [-1], [-257], [1], [-1]), g.op("MatMul", normed, b))
    if form == "kept":
        g.output(normed)
    g.output(y)
    g.expected = g.reference(g.feeds)
    joined = [launch for launch in count(g) if "joined" in launch["kernel"]]
    assert len(joined) == 1 if form == "statistic" else len(joined) <= 1


@pytest.mark.parametrize(("target", "depth"), [(TURING, 8192), (OPENCL, 4096)])
@pytest.mark.parametrize("is_chain", [False, True])
def test_joined_products_of_a_long_row_fit_shared_memory(check, target, depth, is_chain):
    """The row takes half of it."""
    g, x, matrices = Graph(), normal(1, depth), normal(4, depth, 64) / np.float32(depth**0.5)
    row = g.given(x)
    products = [(g.op("MatMul", row, w), x.astype(float) @ w) for w in matrices[: 2 if is_chain else 4]]
    if is_chain:
        (a, first), (b, second) = products
        products = [(g.op("Mul", a, b), first * second)]
    for product in products:
        g.expect(*product)
    assert check(g, target).dispatches() == 1


# Counts, on an H100's 132 multiprocessors


def weight_bytes(graph):
    return sum(len(each.raw_data) for each in graph.initializers) + sum(
        x.nbytes for x in graph.feeds.values()
    )


@pytest.mark.parametrize(
    ("precision", "matrix"), [("f16", "constant"), ("f16", "columns"), ("bf16", "depth"), ("f32", "columns")]
)
def test_one_launch_fills_the_card_and_reads_the_matrix_once(count, precision, matrix):
    graph = graphs.product(1, 1024, 2048, TYPES[precision], matrix)
    (launch,) = count(graph, HOPPER, precision)
    assert launch["grid"][0] >= 128
    assert launch["global_sectors"] * SECTOR_BYTES <= 1.1 * weight_bytes(graph)
    assert launch["instructions"] * BYTES_PER_INSTRUCTION <= weight_bytes(graph) / 4


def test_a_narrow_matrix_fills_the_card_too(count):
    (launch,) = count(graphs.product(1, 2048, 512, np.float16), HOPPER)
    assert launch["grid"][0] >= 128


def test_sixteen_rows_share_each_load_of_the_matrix(count):
    graph = graphs.product(16, 1024, 2048, np.float16)
    (launch,) = count(graph, HOPPER)
    rows_again = launch["grid"][0] * graph.feeds["input0"].nbytes  # from the cache
    written = 16 * 2048 * 2
    assert launch["global_sectors"] * SECTOR_BYTES <= 1.01 * weight_bytes(graph) + rows_again + written


@pytest.mark.parametrize(("bits", "zeros"), [(4, False), (4, True), (8, False)])
def test_decoding_keeps_up_with_memory(count, bits, zeros):
    graph = graphs.blocked(1, 512, 8192, bits=bits, zeros=zeros)
    (launch,) = count(graph, HOPPER)
    # Two blocks' zero points share a sector, which each of them then counts.
    assert launch["global_sectors"] * SECTOR_BYTES <= (1.15 if zeros else 1.1) * weight_bytes(graph)
    assert launch["instructions"] * BYTES_PER_INSTRUCTION <= weight_bytes(graph) * 0.7


def test_sixteen_rows_are_level_with_triton(count):
    pytest.importorskip("triton")
    graph = graphs.product(16, 1024, 2048, np.float16, "columns")
    (ours,) = count(graph)
    with Simulator() as gpu:
        tritons = importlib.import_module("triton_kernels").matmul(
            gpu, *list(graph.feeds.values())[:2], tile=(16, 16, 128)
        )[1]
    for name in "instructions", "global_sectors":
        print(f"{name}: {ours[name]}, and Triton's {tritons[name]}")
        assert ours[name] <= 1.1 * tritons[name]


@pytest.mark.parametrize(
    ("rows", "variant"),
    [
        (1, "_row"),
        (2, "_8_rows"),
        pytest.param(9, "_16_rows", marks=FULL),
        (17, "_32_rows"),
        pytest.param(577, "_64x128", marks=FULL),
        pytest.param(1153, "_64x256", marks=FULL),
    ],
)
def test_row_count_picks_the_variant(count, rows, variant):
    (launch,) = count(graphs.blocked(rows, 256, 1280, dynamic=True), AMPERE)
    assert variant in launch["kernel"]
    if "x" in variant:
        assert main_loop(launch)["bank_conflicts"] == 0


@pytest.mark.parametrize(("bits", "dynamic"), [(0, False), (4, False), (0, True)])
def test_a_token_takes_four_launches_beside_attention(count, bits, dynamic):
    assert len(count(graphs.llama_layer(1, 256, 384, 64, bits=bits, dynamic=dynamic), HOPPER)) == 4


@FULL
@pytest.mark.parametrize("target", [TURING, AMPERE, HOPPER])
@pytest.mark.parametrize(("precision", "bits"), [("f16", 0), ("f16", 4), ("f16", 8), ("f32", 0), ("f32", 4)])
def test_no_variant_spills_at_the_sizes_of_a_model_of_1b(tmp_path, target, precision, bits):
    graph = graphs.llama_layer(1, 2048, 8192, 512, TYPES[precision], bits, dynamic=True)
    reports = map(assemble, extract(Compiler(Device("cuda", target), tmp_path).compile(graph), "ptx"))
    pattern = r"properties for (\w+_(?:row|\d+_rows|words)\w*)\s+\d+ bytes stack frame, (\d+) bytes spill"
    spills = dict(re.findall(pattern, "".join(reports)))
    assert spills
    assert {kernel: size for kernel, size in spills.items() if size != "0"} == {}


@FULL
def test_joined_products_of_a_row_that_stays_in_global_memory_do_not_spill(tmp_path):
    g = Graph()
    row = g.given(normal(1, 14336).astype(np.float16))
    g.output(
        g.op("Mul", *(graphs.times_blocks(g, row, 14336, 1024, np.float16, seed=i)[0] for i in range(2)))
    )
    (path,) = extract(Compiler(Device("cuda", HOPPER), tmp_path).compile(g), "ptx")
    assert re.findall(r"(\d+) bytes spill stores", assemble(path)) == ["0"]


def test_both_caches_are_written_by_one_launch(count):
    g = PeerGraph()
    q, k, v = (g.given(normal(1, 1, heads * 32, seed=i)) for i, heads in enumerate((4, 2, 2)))
    pasts = [g.given(normal(1, 2, 5, 32, seed=i), [1, 2, f"past{i}", 32]) for i in range(2)]
    lengths, tables = (g.given(np.int32([5])), g.given(np.int32(6))), normal(2, 8, 16)
    sizes = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
    g.output(*contrib(g, "GroupQueryAttention", q, k, v, *pasts, *lengths, *tables, outputs=3, **sizes))
    g.expected = g.reference(g.feeds)
    joined, apart = (count(g, flags=flags) for flags in ((), ("--disable-pass", "join-products")))
    assert len(joined) == len(apart) - 3  # which also rotates the queries and the keys


def test_two_variants_may_have_one_tile(tmp_path):
    """Here a small input and a large one both take 128 x 128, in different numbers of stages."""
    g = Graph()
    x, w = g.input("x", ["rows", 2048], np.float16), g.input("w", [8192, 2048], np.float16)
    g.output(g.op("Gemm", x, w, transB=1))
    module = Compiler(Device("cuda", AMPERE), tmp_path).compile(g)
    assert re.search(rb"_128x128_\d", module.path.read_bytes())
