"""Softmax and the norms."""

import numpy as np
import pytest
from harness import Graph, normal


def softmax(x, axis):
    with np.errstate(invalid="ignore"):
        weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def standardized(x, axes):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def written_out_norm(g, x, dtype=np.float32):
    centered = g.op("Sub", x, g.op("ReduceMean", x, [-1]))
    variance = g.op("ReduceMean", g.op("Pow", centered, dtype(2)), [-1])
    return g.op("Div", centered, g.op("Sqrt", g.op("Add", variance, dtype(1e-5))))


def test_softmax_with_dynamic_sizes(compiler):
    g = Graph()
    g.output(g.op("Softmax", g.input("x", ["rows", "columns"]), name="y"))
    module = compiler.compile(g)
    for size in [(1, 1), (0, 5), (3, 7), (5, 33), (2, 128), (2, 1031)]:
        x = normal(*size) * 5
        module.check({"x": x}, {"y": softmax(x, -1)})
    module.check({"x": normal(3, 0)}, {"y": normal(3, 0)})


def test_every_remainder_of_short_rows_in_place(cpu_compiler):
    g = Graph()
    scores = g.op("MatMul", g.input("x", ["rows", 5]), normal(5, 32))
    g.output(g.op("MatMul", g.op("LayerNormalization", scores, normal(32)), normal(32, 3)))
    cpu_compiler.check(g, *({"x": normal(rows, 5)} for rows in [*range(1, 10), 1031]))


def test_softmax_along_each_axis(compiler):
    g = Graph()
    x = g.given(normal(3, 17, 9))
    for axis in (0, 1, -1):
        g.output(g.op("Softmax", x, axis=axis), g.op("LogSoftmax", x, axis=axis))
    compiler.check(g)


def test_softmax_of_extreme_values(compiler):
    g = Graph()
    x = np.float32([[1e4, 1e4, 0], [-3e38, -3e38, -3e38], [-np.inf, 0, 1], [-np.inf] * 3, [np.nan, 0, 1]])
    g.expect(g.op("Softmax", g.given(x)), softmax(x, -1))
    g.expect(g.op("LogSoftmax", g.given(np.float32([0, -1000]))), np.float32([0, -1000]))
    compiler.check(g)


@pytest.mark.parametrize("opset", [7, 11, 12])
def test_old_softmax_flattens(cpu_compiler, opset):
    g = Graph(opset)
    x = normal(2, 3, 4)
    g.expect(g.op("Softmax", g.given(x)), softmax(x, (1, 2)))
    g.expect(g.op("Softmax", g.given(x), axis=0), softmax(x, (0, 1, 2)))
    g.expect(g.op("LogSoftmax", g.given(x)), np.log(softmax(x, (1, 2))))
    g.expect(g.op("Hardmax", g.given(x)), (x == x.max((1, 2), keepdims=True)).astype(np.float32))
    cpu_compiler.check(g)


@pytest.mark.parametrize("width", [1, 31, 384])
def test_layer_normalization(compiler, width):
    g = Graph()
    x = g.input("x", ["batch", "seq", width])
    g.output(g.op("LayerNormalization", x, normal(width), normal(width, seed=1)), written_out_norm(g, x))
    compiler.check(g, *({"x": normal(batch, seq, width)} for batch, seq in [(1, 1), (2, 7)]))


def test_statistics_as_outputs(compiler):
    g = Graph()
    g.output(
        *g.op("LayerNormalization", g.given(normal(3, 5, 7)), normal(5, 7), axis=1, epsilon=0.1, outputs=3)
    )
    compiler.check(g)


def test_variance_survives_a_large_mean(compiler):
    g = Graph()
    x = np.tile(np.float32([9999, 10001]), (3, 32))
    g.expect(g.op("LayerNormalization", g.given(x), np.ones(64, np.float32)), np.float32(standardized(x, -1)))
    compiler.check(g)


def test_f16_statistics_do_not_overflow(compiler):
    g = Graph(opset=23)
    x = (normal(3, 40) * 1000).astype(np.float16)
    name, ones = g.given(x), np.ones(40, np.float16)
    g.expect(written_out_norm(g, name, np.float16), np.float16(standardized(x, -1)))
    g.expect(g.op("LayerNormalization", name, ones), np.float16(standardized(x, -1)))
    by_root_mean_square = np.float16(x / np.sqrt((np.float64(x) ** 2).mean(-1, keepdims=True)))
    g.expect(g.op("RMSNormalization", name, ones), by_root_mean_square)
    root = g.op("Sqrt", g.op("ReduceMean", g.op("Mul", name, name), [-1]))
    g.expect(g.op("Div", name, root), by_root_mean_square)
    compiler.check(g, rtol=2e-3, atol=1e-3)


def test_norms_over_channels(compiler):
    g = Graph(opset=21)
    x, scale, bias = normal(2, 6, 5, 7), normal(6), normal(6, seed=1)
    name = g.given(x, ["n", 6, "h", 7])
    g.output(g.op("InstanceNormalization", name, scale, bias))
    g.output(g.op("BatchNormalization", name, scale, bias, normal(6, seed=2), abs(normal(6, seed=3))))
    g.output(g.op("LpNormalization", name, axis=1))
    grouped = standardized(x.reshape(2, 3, -1), -1).reshape(x.shape)
    g.output(g.op("GroupNormalization", name, scale, bias, num_groups=3, name="grouped"))
    g.expected["grouped"] = np.float32(grouped * scale[:, None, None] + bias[:, None, None])
    energy = np.stack([(x[:, max(c - 1, 0) : c + 3] ** 2).sum(1) for c in range(6)], 1)
    g.expect(g.op("LRN", name, size=4, alpha=2.0), x / (1 + energy / 2) ** 0.75)
    compiler.check(g)


def test_a_scale_that_widens_the_result(compiler):
    g = Graph()
    normalized = written_out_norm(g, g.given(normal(1, 5)))
    g.output(g.op("Mul", normalized, normal(3, 4, 5)))
    g.output(g.op("Add", g.op("Softmax", g.given(normal(4, 1, 9))), g.given(normal(3, 1))))
    compiler.check(g)


def test_a_vector_is_a_batch_with_one_channel(cpu_compiler):
    g = Graph()
    x = normal(5)
    y = g.op("BatchNormalization", g.given(x), [3.0], [1.0], [0.5], [4.0], epsilon=0.0)
    g.expect(y, (x - 0.5) * 1.5 + 1)
    cpu_compiler.check(g)


def test_a_16_bit_variance_keeps_its_range_beside_run_time_scalars(compiler):
    g = Graph()
    x = g.given(np.float16([[300, -300, 300, -300]]), ["rows", "width"])
    width = g.op("Cast", g.op("Shape", x, start=1), to=10)
    variance = g.op("Div", g.op("ReduceSum", g.op("Mul", x, x), [1]), width)
    padded = g.op("Add", variance, g.given(np.float16(1e-3)))
    g.expect(padded, np.float16([[np.inf]]))
    g.expect(g.op("Div", x, g.op("Sqrt", padded)), np.float16([[1, -1, 1, -1]]))
    compiler.check(g)


def test_softmax_keeps_each_normal_weight_of_widely_spread_scores(compiler):
    g = Graph()
    g.output(g.op("Softmax", g.input("x", ["rows", "n"]), name="y"))
    module = compiler.compile(g)
    for shape in [(0, 5), (3, 1), (5, 15), (4, 17), (9, 33), (2, 1009), (5, 9001)]:
        x = -abs(normal(*shape) * 240).round() / 4
        weights = np.exp(x - x.max(1, keepdims=True), dtype=np.float64)
        expected = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
        module.check({"x": x}, {"y": expected}, rtol=1e-5, atol=np.finfo(np.float32).tiny)


@pytest.mark.parametrize("length", [1, 15, 17, 67])
def test_softmax_between_views_and_arithmetic(cpu_compiler, length):
    """The result holds the exponentials for a while, which must not disturb what is fused around them."""
    g = Graph()
    x, bias = normal(5, length), normal(length, seed=1)

    def weights():
        return g.op("Softmax", g.op("Add", g.op("Mul", g.given(x), np.float32(3)), g.given(bias)))

    expected = softmax(x * 3 + bias, 1)
    g.expect(weights(), expected)
    g.expect(g.op("Transpose", weights()), expected.T)
    g.expect(g.op("Slice", weights(), [-1], [-(2**31)], [1], [-1]), expected[:, ::-1])
    g.expect(g.op("Softmax", g.op("Softmax", weights())), softmax(softmax(expected, 1), 1))
    square = normal(length, length)
    inner = g.op("Softmax", g.op("MatMul", g.given(x), square))
    g.expect(g.op("MatMul", inner, square), softmax(x @ square, 1) @ square)
    cpu_compiler.check(g)


def test_log_softmax_of_short_rows_that_go_together(cpu_compiler):
    g = Graph()
    g.output(g.op("LogSoftmax", g.input("x", ["rows", "columns"]), name="y"))
    g.output(g.op("LogSoftmax", g.input("z", ["rows", 16]), name="w"))
    module = cpu_compiler.compile(g)
    for rows, columns in [(1, 3), (2, 1), (7, 5), (9, 17), (1031, 4)]:
        x, z = normal(rows, columns) * 5, normal(rows, 16) * 5
        y, w = (np.log(softmax(each.astype(np.float64), -1)).astype(np.float32) for each in (x, z))
        module.check({"x": x, "z": z}, {"y": y, "w": w})
