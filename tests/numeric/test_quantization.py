"""Quantized ops."""

import numpy as np
import pytest
from harness import Graph, coordinates, normal


def random_bytes(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)


def test_rounding_and_saturation(compiler):
    g = Graph()
    x = g.given(np.float32([-1000, -5, -3, -1, 0, 1, 3, 5, 7, 1000]))
    g.expect(g.op("QuantizeLinear", x, 2.0, np.int8(1)), np.int8([-128, -1, -1, 1, 1, 1, 3, 3, 5, 127]))
    g.expect(g.op("QuantizeLinear", x, 2.0), np.uint8([0, 0, 0, 0, 0, 0, 2, 2, 4, 255]))
    compiler.check(g)


def test_scales_per_axis_and_per_block(compiler):
    g = Graph(opset=21)
    x = g.given(normal(3, 8) * 90)
    for shape, options in [((3,), {"axis": 0}), ((8,), {}), ((3, 2), {"block_size": 4})]:
        scale, zero = 2.0 ** (coordinates(*shape) % 3), random_bytes(*shape, dtype=np.int8)
        steps = g.op("QuantizeLinear", x, scale, zero, **options)
        g.output(steps, g.op("DequantizeLinear", steps, scale, zero, **options))
    compiler.check(g)


def test_dynamic_quantization_before_a_matmul(compiler):
    g = Graph()
    x = g.input("x", ["rows", 37])
    steps, scale, zero = g.op("DynamicQuantizeLinear", x, outputs=3)
    weights, zeros = random_bytes(37, 19, dtype=np.int8), random_bytes(19, dtype=np.int8)
    g.output(scale, zero, g.op("MatMulInteger", steps, weights, zero, zeros))
    compiler.check(g, {"x": normal(5, 37)}, {"x": abs(normal(1, 37))})


def test_quantized_matmul_saturates(compiler):
    g = Graph()
    x, weights = g.given(np.int8([[101, 101], [-99, -99], [3, 2]])), np.int8([[4], [6]])
    y = g.op("QLinearMatMul", x, 0.5, np.int8(1), weights, 2.0, np.int8(2), 4.0, np.int8(-3))
    g.expect(y, np.int8([[127], [-128], [-1]]))
    compiler.check(g)


def test_integer_convolution_pads_with_the_zero_point(compiler):
    g = Graph()
    x, weights, zero = g.given(random_bytes(1, 3, 6, 5)), random_bytes(4, 3, 3, 3), np.uint8(120)
    g.output(g.op("ConvInteger", x, weights, zero, np.uint8(7), pads=[1] * 4))
    compiler.check(g)


@pytest.mark.parametrize("depth", [258, 259, 1031, 1536])
def test_sums_past_the_integers_that_a_float_holds(compiler, depth):
    """Nearly every product is 255 * 255, and the sums are odd as often as even."""
    generator = np.random.default_rng(depth)
    x, w = (255 - np.uint8(generator.random(shape) < 0.01) for shape in [(7, depth), (depth, 19)])
    g = Graph()
    g.expect(g.op("MatMulInteger", g.given(x), w), np.int32(x) @ np.int32(w))
    g.expect(
        g.op("MatMulInteger", "input0", g.given(255 - w), None, np.uint8(255)), np.int32(x) @ -np.int32(w)
    )
    compiler.check(g)


@pytest.mark.parametrize("shape", [(4, 20), (40, 2000)])
def test_a_nan_makes_the_dynamic_scale_nan(compiler, shape):
    g, x = Graph(), np.ones(shape, np.float32)
    x[1, 3] = np.nan
    g.output(g.op("DynamicQuantizeLinear", g.input("x", shape), outputs=3)[1])
    compiler.compile(g).check({"x": x}, {g.outputs[0]: np.float32(np.nan)})


@pytest.mark.parametrize("is_pooled", [False, True])
def test_bytes_that_only_change_their_scale_round_ties_as_written(compiler, is_pooled):
    g, x = Graph(), np.arange(256, dtype=np.uint8).reshape(256, 1).repeat(2, 1)
    real = g.op("DequantizeLinear", g.given(x), 0.1, np.uint8(0))
    g.output(g.op("QuantizeLinear", g.op("ReduceMax", real, [1]) if is_pooled else real, 0.2, np.uint8(1)))
    compiler.check(g, rtol=0, atol=0)


def test_the_greatest_of_no_bytes_is_the_least_byte(compiler):
    g = Graph()
    real = g.op("DequantizeLinear", g.input("x", [3, "n"], np.uint8), 0.125, np.uint8(7))
    g.output(g.op("QuantizeLinear", g.op("ReduceMax", real, [1]), 0.125, np.uint8(3)))
    compiler.compile(g).check({"x": np.zeros((3, 0), np.uint8)}, {g.outputs[0]: np.zeros((3, 1), np.uint8)})


@pytest.mark.parametrize("quantized", ["scores", "values", "both"])
def test_attention_over_dequantized_operands(compiler, quantized):
    g = Graph()

    def operand(seed, is_quantized):
        steps = random_bytes(2, 9 + seed, 16)[:, :9]
        if is_quantized:
            return g.op("DequantizeLinear", g.given(steps), 1 / 128, np.uint8(128))
        return g.given((np.float32(steps) - 128) / 128)

    query, key = operand(0, quantized != "values"), operand(1, quantized != "values")
    scores = g.op("MatMul", query, g.op("Transpose", key, perm=[0, 2, 1]))
    g.output(g.op("MatMul", g.op("Softmax", g.op("Mul", scores, 0.25)), operand(2, quantized != "scores")))
    compiler.check(g)
