"""Sums of one value, repeated, round the same way at each step, so a single chain of additions drifts far."""

import numpy as np
import pytest
from harness import Graph, gpus_when_full

TENTH = np.float32(0.1)
TOLERANCE = {"rtol": 1e-5, "atol": 0}
sizes = pytest.mark.parametrize("is_dynamic", [False, True], ids=["fixed", "dynamic"])


def given(g, array, is_dynamic):
    return g.given(array, [f"size{size}" if is_dynamic and size > 64 else size for size in array.shape])


@sizes
@pytest.mark.parametrize(
    ("shape", "axes"), [((100003,), [0]), ((20011, 9), [0]), ((301, 2, 300), [0, 2]), ((300, 67, 8), [0, 1])]
)
def test_means(compiler, is_dynamic, shape, axes):
    g = Graph()
    x = np.full(shape, TENTH)
    g.expect(g.op("ReduceMean", given(g, x, is_dynamic), axes), x.max(tuple(axes), keepdims=True))
    compiler.check(g, **TOLERANCE)


@sizes
def test_a_long_sum_that_is_not_finite(compiler, is_dynamic):
    g = Graph()
    x = np.zeros((4, 70001), np.float32)
    x[0, 5], x[1], x[2, 9], x[3, [1, -1]] = np.inf, -1e35, np.nan, [np.inf, -np.inf]
    g.expect(
        g.op("ReduceSum", given(g, x, is_dynamic), [1]), np.float32([[np.inf], [-np.inf], [np.nan], [np.nan]])
    )
    compiler.check(g)


@sizes
@gpus_when_full
def test_group_normalization(compiler, is_dynamic):
    g = Graph(21)
    x = np.random.default_rng(0).random((1, 8, 512, 512), np.float32) + 0.5
    groups = x.astype(float).reshape(2, -1)
    exact = (groups - groups.mean(1, keepdims=True)) / np.sqrt(groups.var(1, keepdims=True) + 1e-5)
    y = g.op("GroupNormalization", given(g, x, is_dynamic), [1.0] * 8, [0.0] * 8, num_groups=2)
    g.expect(y, np.float32(exact).reshape(x.shape))
    compiler.check(g, rtol=0, atol=5e-6)


@sizes
def test_a_window_as_large_as_the_image(compiler, is_dynamic):
    g = Graph()
    x = np.full((1, 2, 200, 200), TENTH)
    g.expect(g.op("AveragePool", given(g, x, is_dynamic), kernel_shape=[200, 200]), x[..., :1, :1])
    compiler.check(g, **TOLERANCE)


@sizes
def test_deep_products_on_a_cpu(cpu_compiler, is_dynamic):
    g = Graph(23)
    depth = 1 << 16
    x, values = (given(g, np.full(shape, TENTH), is_dynamic) for shape in [(13, depth), (1, 1, depth, 16)])
    exact = np.full((1, 1, 13, 16), TENTH)
    g.expect(g.op("MatMul", x, values), exact * TENTH * depth)
    g.expect(g.op("Attention", g.given(exact), values, values), exact)
    cpu_compiler.check(g, rtol=2e-5, atol=0)


@pytest.mark.parametrize("device", ["cuda", "opencl"], indirect=True)
def test_a_very_deep_product_is_cut_even_where_it_fills_a_gpu(compiler):
    for depth, dispatches in [(1 << 14, 1), (1 << 17, 2)]:
        g = Graph()
        g.output(g.op("MatMul", g.input("x", [2048, depth]), g.input("y", [depth, 2048])))
        assert compiler.compile(g).dispatches() == dispatches
