"""Each form of cooperative kernel gives numpy's results. The simulator also finds races and bad accesses."""

import gpu_graphs as graphs
import numpy as np
import pytest
from harness import Graph, normal

ENGINES = [
    *(("cuda:sm_80", precision) for precision in ("f32", "tf32", "f16", "bf16")),
    *(("cuda:sm_75", precision) for precision in ("f32", "f16")),
    ("opencl", "f32"),
]


# These add only an element type, or a form that a quicker engine also takes.
SLOW_ENGINES = [("cuda:sm_80", "bf16"), ("opencl", "f32")]


def on_engines(engines, slow=SLOW_ENGINES):
    """An engine is a target and a precision."""
    cases = [pytest.param(e, id="-".join(e), marks=[pytest.mark.full] if e in slow else []) for e in engines]
    return pytest.mark.parametrize("engine", cases)


every_engine = on_engines(ENGINES)
every_target = on_engines([engine for engine in ENGINES if engine[1] == "f32"])
every_device = pytest.mark.parametrize("target", ["cuda:sm_80", "opencl"])


def uses_tensor_cores(module):
    return b"mma.sync" in module.path.read_bytes()


@on_engines(ENGINES, slow=[])
@pytest.mark.parametrize(
    ("sizes", "transposed"),
    [((64, 64, 64), ""), ((33, 65, 31), ""), ((72, 40, 200), "ab"), ((35, 17, 19), "ab")],
)
def test_matmul(check, engine, sizes, transposed):
    module = check(graphs.matmul(*sizes, transposed=transposed), *engine)
    assert uses_tensor_cores(module) == (engine[1] != "f32")


@every_target
@pytest.mark.parametrize(
    ("sizes", "transposed"),
    [((136, 72, 264), "a"), ((34, 66, 98), ""), ((1030, 1000, 40), ""), ((1032, 1000, 40), "ab")],
)
def test_f16_tensors_use_tensor_cores_unasked(check, engine, sizes, transposed):
    module = check(graphs.matmul(*sizes, np.float16, transposed), *engine)
    assert uses_tensor_cores(module) == (engine[0] != "opencl")


@every_engine
@pytest.mark.parametrize("sizes", [(1, 37, 70), (45, 37, 70), (5, 7, 0), (900, 1100, 9)])
def test_matmul_of_any_sizes(check, engine, sizes):
    check(graphs.matmul(*sizes, dynamic=True), *engine)


@every_engine
def test_deep_product_is_split(check, engine):
    assert check(graphs.matmul(49, 96, 2048, weights=True), *engine).dispatches() == 2


@every_engine
@pytest.mark.parametrize(
    "sizes", [(2, 64, 48, 9, 3, 1), (1, 24, 40, 15, 3, 2), (1, 128, 64, 7, 3, 1), (3, 10, 7, 6, 1, 1)]
)
def test_convolution(check, engine, sizes):
    check(graphs.convolutions(*sizes), *engine)


@every_engine
@pytest.mark.parametrize("sizes", [(2, 64, 128, 64), (3, 37, 71, 20), (1, 20, 70, 256), (60, 130, 33, 32)])
def test_attention(check, engine, sizes):
    module = check(graphs.attention(*sizes), *engine)
    assert module.dispatches() == 1
    assert uses_tensor_cores(module) == (engine[1] != "f32")


@every_target
@pytest.mark.parametrize("width", [40, 128, 256])
def test_attention_on_f16_tensors(check, engine, width):
    module = check(graphs.attention(2, 70, 150, width, np.float16), *engine)
    assert module.dispatches() == 1
    assert uses_tensor_cores(module) == (engine[0] != "opencl")


@on_engines([("cuda:sm_80", "f32"), ("cuda:sm_80", "f16"), ("cuda:sm_75", "f16"), ("opencl", "f32")])
class TestAttentionEdges:
    @pytest.mark.parametrize(
        ("masked", "zero_masked"), [(-np.inf, False), (-np.inf, True), (np.finfo(np.float32).min, False)]
    )
    def test_masked_tiles_and_rows(self, check, engine, masked, zero_masked):
        mask = np.triu(np.full((70, 150), masked, np.float32), 81)
        mask[3] = mask[40, :100] = masked
        graph = graphs.attention(2, 70, 150, 32, mask=mask, zero_masked=zero_masked)
        assert check(graph, *engine).dispatches() == 1

    @pytest.mark.parametrize(("rows", "keys"), [(1, 200), (5, 0)])
    def test_any_lengths(self, check, engine, rows, keys):
        check(graphs.attention(2, rows, keys, 32, dynamic=True), *engine)


@on_engines([("cuda:sm_80", "f16"), ("cuda:sm_80", "bf16")], slow=[])
def test_huge_constant_stays_finite(check, engine):
    x, mask, w = normal(32, 32), np.zeros(32, np.float32), np.eye(32, dtype=np.float32) / 4
    mask[5] = np.finfo(np.float32).min
    g = Graph()
    g.expect(g.op("MatMul", g.op("Add", g.given(x), mask), w), (x + mask).astype(float) @ w)
    check(g, *engine)


@every_device
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((5, 384), 1), ((3, 10007), 1), ((301, 7), 1), ((500, 33), 0), ((3, 40, 70), 1), ((5000, 2), 0)],
)
def test_softmax(check, target, shape, axis):
    x = normal(*shape)
    assert check(graphs.one_op("Softmax", x, graphs.softmax(x, axis), axis=axis), target).dispatches() == 1


@every_device
@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.float64])
@pytest.mark.parametrize("axis", [0, 1])
def test_reduction_of_other_types(check, target, dtype, axis):
    x = (normal(300, 1000) * 100).astype(dtype)
    check(graphs.one_op("ReduceMax", x, x.max(axis), [axis], keepdims=0), target)


@every_device
@pytest.mark.parametrize(("shape", "axes"), [((100000,), [0]), ((3, 112, 112), [1, 2]), ((9000, 5), [0])])
def test_long_reduction_is_split(check, target, shape, axes):
    x = normal(*shape) + 1
    graph = graphs.one_op("ReduceMean", x, x.astype(float).mean(tuple(axes)), axes, keepdims=0)
    assert check(graph, target).dispatches() == 2


@every_device
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.int64])
def test_transpose(check, target, dtype):
    x = (normal(3, 45, 70) * 30).astype(dtype)
    check(graphs.one_op("Transpose", x, x.transpose(0, 2, 1), perm=[0, 2, 1]), target)


@every_device
def test_concatenation_of_more_tensors_than_a_kernel_takes(check, target):
    parts = normal(520, 3)
    g = Graph()
    g.expect(g.op("Concat", *map(g.given, parts), axis=0), parts.ravel())
    check(g, target)


@every_device
@pytest.mark.parametrize("count", [0, 1, 1024, 4099])
def test_elementwise_of_any_length(check, target, count):
    x = normal(count)
    check(graphs.one_op("Neg", x, -x, shape=["n"]), target)


@on_engines([("cuda:sm_80", "f16"), ("cuda:sm_75", "f32")])
def test_kernels_with_64_bit_indices(check, engine):
    """Otherwise only tensors of over 2^30 elements reach them."""
    for graph in (
        graphs.matmul(45, 37, 70, dynamic=True),
        graphs.convolutions(1, 24, 40, 15, 3, 2),
        graphs.attention(2, 37, 71, 32, dynamic=True),
    ):
        check(graph, *engine, flags=("--disable-pass", "narrow-indices"))
