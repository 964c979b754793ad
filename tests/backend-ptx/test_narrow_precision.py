"""The rewrites that 16-bit operands allow keep a model's results, at the edges of its range too."""

import math

import gpu_graphs as graphs
import numpy as np
import pytest
from harness import Graph, normal

pytestmark = pytest.mark.parametrize("target", ["cuda:sm_80", "cuda:sm_90a"])
ONE = np.float32(1)
ACTIVATIONS = {
    "erf": (lambda g, x: g.op("Add", g.op("Erf", x), ONE), np.vectorize(lambda x: math.erfc(-x))),
    "tanh": (lambda g, x: g.op("Add", ONE, g.op("Tanh", x)), lambda x: 1 + np.tanh(x)),
    "sigmoid": (lambda g, x: g.op("Sigmoid", x), lambda x: (1 + np.tanh(x / 2)) / 2),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_err_by_a_millionth(compiler_for, target, name):
    """The product is zero, so the activation sees its bias exactly."""
    build, reference = ACTIVATIONS[name]
    edges = [0, 1e-30, 100, 1e20, 3e38, np.inf, np.nan]
    points = np.concatenate([np.linspace(-20, 20, 4082), edges, np.negative(edges)]).astype(np.float32)
    points = points.reshape(64, 64)
    g = Graph()
    product = g.op("MatMul", g.given(np.zeros((64, 64), np.float32)), normal(64, 64))
    g.expect(build(g, g.op("Add", product, g.given(points))), points)
    module = compiler_for(target).compile(g, "--precision", "f16")
    (result,) = module.run(g.feeds).values()
    assert b"div.rn" not in module.path.read_bytes()
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(result, reference(points.astype(float)), rtol=0, atol=1e-6)


@pytest.mark.parametrize("size", [1, 8, 2000])
def test_attention_with_large_scores(check, target, size):
    """Whole numbers make the scores exact. Each row has its own level, of either sign."""
    random = np.random.default_rng(0)
    q, k = (random.integers(-1, 2, (2, 200, 64)).astype(np.float16) for _ in range(2))
    q[..., 0], k[..., 0] = size * random.integers(-4, 5, (2, 200)), 512
    v = normal(2, 200, 64, dtype=np.float16)
    g = Graph()
    scores = g.op("MatMul", g.given(q), g.op("Transpose", g.given(k), perm=[0, 2, 1]))
    expected = graphs.softmax(q.astype(float) @ k.transpose(0, 2, 1)) @ v
    g.expect(g.op("MatMul", g.op("Softmax", scores), g.given(v)), expected)
    assert check(g, target, "f16").dispatches() == 1


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_scaled_queries_and_keys(check, target, dtype):
    q, k, v = normal(3, 2, 70, 64, dtype=dtype)
    g = Graph()
    query, key = (g.op("Mul", g.given(each), dtype(0.375)) for each in (q, k))
    weights = g.op("Softmax", g.op("MatMul", query, g.op("Transpose", key, perm=[0, 2, 1])))
    expected = graphs.softmax(q.astype(float) @ k.transpose(0, 2, 1) * 0.375**2) @ v
    g.expect(g.op("MatMul", weights, g.given(v)), expected)
    code = check(g, target, "f16").path.read_bytes()
    assert (b"st.shared" in code) == (dtype == np.float32)


@pytest.mark.parametrize("batch", [2, "n"])
@pytest.mark.parametrize(("channels", "window", "stride"), [(3, 7, 2), (3, 3, 1), (1, 5, 3), (4, 3, 2)])
def test_short_windows_are_staged(check, target, channels, window, stride, batch):
    x, w = normal(2, channels, 47 * stride, 45 * stride), normal(40, channels, window, window)
    x[1, 0, 20, 20] = np.nan  # it must reach only the windows that hold it
    attributes = {"pads": [window // 2] * 4, "strides": [stride] * 2}
    g = graphs.one_op("Conv", x, graphs.convolve(x, w, stride), w, shape=[batch, *x.shape[1:]], **attributes)
    module = check(g, target, "f16")
    assert module.dispatches() == 2
    assert b"cp.async" in module.path.read_bytes()


def test_a_shortcut_is_stored_narrow_unless_it_is_normalized(check, target):
    x, (first, second, third) = normal(512, 64), normal(3, 64, 64) / 8
    arenas = {}
    for ending in "Relu", "Softmax":
        g = Graph()
        given = g.given(x)
        total = g.op("Add", g.op("MatMul", given, first), g.op("MatMul", given, second))
        exact = x.astype(float) @ (first + second.astype(float))
        exact = np.maximum(exact, 0) if ending == "Relu" else graphs.softmax(exact)
        g.expect(g.op("MatMul", g.op(ending, total), third), exact @ third)
        module = check(
            g, target, "f16", ("--disable-pass", "plan-memory", "--disable-pass", "fuse-attention")
        )
        arenas[ending] = module.descriptor()["targets"][0]["arena_bytes"] / x.size
    assert arenas["Relu"] <= 2 + 2
    assert arenas["Softmax"] >= 4 + 2


@pytest.mark.parametrize("columns", [71, 96, 200])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_epilogue_loads_at_ragged_edges(check, target, columns, dtype):
    x, w = normal(150, 72, dtype=dtype), normal(72, columns, dtype=dtype)
    residual, scale = normal(150, columns, dtype=dtype, seed=1), normal(150, 1, dtype=dtype)
    bias = normal(columns, dtype=dtype)
    g = Graph()
    scaled = g.op("Mul", g.op("Gemm", g.given(x), w, bias), g.given(scale))
    g.expect(g.op("Add", scaled, g.given(residual)), (x.astype(float) @ w + bias) * scale + residual)
    assert check(g, target, "f16").dispatches() == 1


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("ending", ["Cast", "Floor"])
def test_a_quotient_that_is_rounded_down_stays_exact(compiler_for, target, ending, precision):
    x, w = np.zeros((2, 64, 64), np.float16)
    x[:, 0], w[0] = 41, np.arange(1, 65)
    g = Graph()
    product = g.op("MatMul", *(g.op("Cast", g.given(each), to=1) for each in (x, w)))
    quotient = g.op("Div", product, np.float32(41))
    g.expect(g.op("Cast", quotient, to=7) if ending == "Cast" else g.op("Floor", quotient), w[:1])
    (result,) = compiler_for(target).compile(g, "--precision", precision).run(g.feeds).values()
    assert (result == w[0]).all()


def test_logits_are_not_rounded_on_their_way_to_a_product(check, target):
    x, (first, second) = np.sign(normal(64, 64)), np.sign(normal(2, 64, 64, seed=1)) / 8
    g = Graph()
    logits = g.op("Gemm", g.given(x), first, np.full(64, 300, np.float32))
    weights = g.op("Exp", g.op("Sub", logits, g.op("ReduceMax", logits, [-1])))
    exact = x.astype(float) @ first
    g.expect(g.op("MatMul", weights, second), np.exp(exact - exact.max(-1, keepdims=True)) @ second)
    check(g, target, "bf16")


def test_a_result_that_is_scaled_down_keeps_its_range(check, target):
    x, (first, second, third) = np.sign(normal(64, 64)), np.sign(normal(3, 64, 64, seed=1))
    for order in 1, -1:
        g = Graph()
        given = g.given(x)
        large, small = [g.op("MatMul", given, each) for each in (first * 8192, second)[::order]][::order]
        scaled = g.op("Mul", g.op("Sub", large, small), np.float32(1e-3))
        g.expect(g.op("MatMul", scaled, third), x.astype(float) @ (first * 8192 - second) * 1e-3 @ third)
        check(g, target, "f16")
