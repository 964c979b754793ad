"""Corners of ONNX's specification that its own tests leave out."""

import numpy as np
import pytest
from harness import Graph, PeerGraph, normal


def test_a_remainder_of_zero_has_the_divisors_sign(compiler):
    g = Graph(28)
    x, y = np.float32([0, -0.0, 4, -4, 1, -1]), np.float32([-2, 2, -2, 2, -np.inf, -np.inf])
    g.expect(
        g.op("Reciprocal", g.op("Mod", g.given(x), g.given(y))), np.float32([-np.inf, np.inf] * 2 + [0, -1])
    )
    compiler.check(g)


@pytest.mark.parametrize("opset", [13, 29])
def test_no_axes_to_normalize_means_all(cpu_compiler, opset):
    g = Graph(opset)
    x = normal(2, 3, 4)
    y = g.op("MeanVarianceNormalization", g.given(x))
    g.nodes[-1].attribute.add(name="axes", type="INTS")
    g.expect(y, (x - x.mean()) / x.std())
    cpu_compiler.check(g)


def test_an_old_clip_has_finite_bounds_by_default(cpu_compiler):
    g = Graph(10)
    largest = np.finfo(np.float32).max
    g.expect(g.op("Clip", g.given(np.float32([-np.inf, np.inf])), min=0.0), np.float32([0, largest]))
    cpu_compiler.check(g)


def test_tails_keep_their_digits(compiler):
    g = Graph()
    x = np.float32([[0, -18, -20], [3, 3, -15], [-5, -4, -6]])
    wide = x.astype(float)
    g.expect(g.op("LogSoftmax", g.given(x)), np.float32(wide - np.logaddexp.reduce(wide, 1, keepdims=True)))
    gate = 1 / (1 + np.exp(-np.sqrt(8 / np.pi) * (wide[2] + 0.044715 * wide[2] ** 3)))
    g.expect(g.op("Gelu", g.given(x[2]), approximate="tanh"), np.float32(wide[2] * gate))
    compiler.check(g, atol=0)


def test_an_empty_auto_pad_means_none(cpu_compiler):
    models = []
    for attributes in ({"auto_pad": ""}, {}):
        g = PeerGraph()
        x, window = g.given(normal(1, 2, 5)), {"kernel_shape": [3], "pads": [1, 2], **attributes}
        g.output(*(g.op(name, x, normal(2, 2, 3), **window) for name in ("Conv", "ConvTranspose")))
        g.output(*(g.op(name, x, **window) for name in ("MaxPool", "AveragePool", "LpPool")))
        models.append(g)
    cpu_compiler.compile(models[0]).check(g.feeds, g.reference(g.feeds))


def test_an_empty_list_of_axes_squeezes_none(cpu_compiler):
    g = Graph()
    g.output(g.op("Squeeze", g.given(normal(1, 2, 1)), np.int64([])))
    cpu_compiler.check(g)


def test_a_mean_of_integers_does_not_overflow(compiler):
    g = Graph()
    x = np.int32([[2**31 - 1, 2**31 - 3], [-(2**31), -3]])
    g.expect(g.op("ReduceMean", g.given(x), [1], keepdims=0), np.int32([2**31 - 2, -(2**30) - 1]))
    compiler.check(g)


def test_the_nearest_sample_is_found_before_it_is_reflected(compiler):
    g = Graph()
    x, grid = np.float32([[[1, 2, 3, 4]]]), np.float32([1.5, 2, -1.5, -2]).reshape(1, 4, 1)
    y = g.op("GridSample", g.given(x), g.given(grid), mode="nearest", padding_mode="reflection")
    g.expect(y, np.float32([[[4, 2, 2, 2]]]))
    compiler.check(g)
