"""Convolutions. Inputs are small integers, so a missing or misplaced product is off by at least 1."""

import itertools

import numpy as np
import pytest
from harness import Graph, small_integers

# Winograd's transforms round, so a result may only be near its whole number.
WHOLE = {"rtol": 0, "atol": 0.01}

# Input shape, weight shape, attributes.
CASES = {
    "plain": [
        ((1, 8, 9, 9), (16, 8, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((2, 3, 11, 7), (17, 3, 3, 2), {}),
        ((1, 33, 5, 7), (19, 33, 1, 1), {}),
        ((1, 1, 1, 1), (1, 1, 1, 1), {}),
    ],
    "strided": [
        ((1, 3, 23, 23), (16, 3, 7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
        ((2, 16, 8, 9), (32, 16, 1, 1), {"strides": [2, 2]}),
        ((1, 3, 16, 16), (24, 3, 4, 4), {"strides": [4, 4]}),
        ((1, 5, 13, 11), (7, 5, 3, 3), {"strides": [3, 1], "dilations": [2, 3]}),
    ],
    "padded": [
        ((1, 4, 6, 5), (9, 4, 3, 3), {"pads": [0, 2, 1, 0]}),
        ((1, 4, 2, 2), (9, 4, 5, 5), {"pads": [3, 3, 3, 3]}),
        ((1, 4, 7, 6), (9, 4, 2, 3), {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
        ((1, 4, 7, 6), (9, 4, 2, 3), {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
    ],
    "grouped": [
        ((2, 12, 7, 7), (18, 4, 3, 3), {"group": 3, "pads": [1, 1, 1, 1]}),
        ((1, 19, 9, 8), (19, 1, 3, 3), {"group": 19, "pads": [1, 1, 1, 1]}),
        ((2, 32, 9, 9), (32, 1, 5, 5), {"group": 32, "pads": [2, 2, 2, 2], "strides": [2, 2]}),
        ((1, 5, 6, 6), (10, 1, 3, 3), {"group": 5}),
    ],
    "other_ranks": [
        ((2, 5, 37), (11, 5, 3), {"pads": [2, 1], "dilations": [2]}),
        ((1, 3, 4, 5, 6), (7, 3, 2, 3, 3), {"pads": [1, 0, 1, 0, 1, 1], "strides": [1, 2, 1]}),
    ],
}


@pytest.mark.parametrize("kind", CASES)
def test_convolution(compiler, kind):
    g = Graph()
    for x, weights, attributes in CASES[kind]:
        bias = small_integers(weights[0])
        g.output(g.op("Conv", g.given(small_integers(*x)), small_integers(*weights), bias, **attributes))
    compiler.check(g, **WHOLE)


@pytest.mark.parametrize(("channels", "size", "stride"), [(144, 3, 1), (48, 5, 2)])
def test_depthwise_in_bands(cpu_compiler, channels, size, stride):
    """Between two products its channels come last. The last band of lines is short."""
    g = Graph()
    x = g.op("Conv", g.given(small_integers(2, 2, 33, 7)), small_integers(channels, 2, 1, 1))
    window = {"group": channels, "pads": [size // 2] * 4, "strides": [stride] * 2}
    x = g.op("Conv", g.op("Relu", x), small_integers(channels, 1, size, size, seed=1), **window)
    g.output(g.op("Conv", g.op("Relu", x), small_integers(3, channels, 1, 1, seed=2)))
    cpu_compiler.check(g, **WHOLE)


def test_weights_that_arrive_at_run_time(compiler):
    g = Graph()
    x = g.given(small_integers(2, 6, 7, 7))
    g.output(g.op("Conv", x, g.given(small_integers(17, 6, 3, 3)), g.given(small_integers(17)), pads=[1] * 4))
    g.output(g.op("Conv", x, g.given(small_integers(6, 1, 3, 3)), group=6))
    compiler.check(g, **WHOLE)


def two_layers():
    g = Graph()
    x = g.input("x", ["batch", 3, "height", "width"])
    x = g.op("Relu", g.op("Conv", x, np.sign(small_integers(16, 3, 3, 3)), pads=[1] * 4, strides=[2, 2]))
    g.output(g.op("Conv", x, small_integers(19, 16, 3, 3), pads=[1] * 4))
    return g


def test_dynamic_image_sizes(compiler):
    g = two_layers()
    runs = [{"x": small_integers(n, 3, h, w)} for n, h, w in [(1, 1, 1), (2, 7, 12), (1, 17, 5)]]
    module = compiler.check(g, *runs, **WHOLE)
    module.check({"x": small_integers(0, 3, 4, 6)}, {g.outputs[0]: np.zeros((0, 19, 2, 3), np.float32)})


@pytest.mark.parametrize("precision", ["tf32", "f16", "bf16"])
def test_lower_precision_on_small_integers(compiler, precision):
    flags = ("--precision", precision, "--shape", "x=2,3,13,10")
    compiler.check(two_layers(), {"x": small_integers(2, 3, 13, 10)}, flags=flags, **WHOLE)


def test_padding_is_zero_after_a_prologue(compiler):
    g = Graph()
    shifted = g.op("Add", g.given(small_integers(1, 8, 5, 5)), 3.0)
    g.output(g.op("Conv", shifted, small_integers(16, 8, 3, 3), pads=[1] * 4))
    compiler.check(g, **WHOLE)


def test_a_window_that_does_not_fit_is_an_error(cpu_compiler):
    g = Graph()
    g.output(g.op("Conv", g.input("x", [1, 1, "length"]), small_integers(2, 1, 5), name="wide"))
    message = cpu_compiler.compile(g).error({"x": small_integers(1, 1, 2)})
    assert "wide" in message
    assert "length" in message


def transposed_convolution(x, weights, stride, dilation, pad, extra, groups):
    """Each tap adds a strided copy of the input to the result."""
    reach = [(size - 1) * stride + 1 for size in x.shape[2:]]
    full = [r + (k - 1) * dilation + extra for r, k in zip(reach, weights.shape[2:], strict=True)]
    y = np.zeros((len(x), groups, weights.shape[1], *full), np.float32)
    x, weights = x.reshape(len(x), groups, -1, *x.shape[2:]), weights.reshape(groups, -1, *weights.shape[1:])
    for tap in itertools.product(*map(range, weights.shape[3:])):
        where = [slice(t * dilation, t * dilation + r, stride) for t, r in zip(tap, reach, strict=True)]
        y[(..., *where)] += np.einsum("ngi...,gio->ngo...", x, weights[(..., *tap)])
    return y.reshape(len(x), -1, *full)[(..., *(slice(pad, size - pad) for size in full))]


def test_transposed_convolution(compiler):
    g = Graph()
    cases = [
        ((1, 6, 5, 4), (6, 9, 2, 2), 2, 1, 0, 0, 1),
        ((2, 6, 4, 5), (6, 5, 3, 3), 2, 1, 1, 1, 2),
        ((1, 3, 11), (3, 17, 4), 3, 2, 2, 0, 1),
    ]
    for x_shape, weight_shape, stride, dilation, pad, extra, groups in cases:
        x, weights, rank = small_integers(*x_shape), small_integers(*weight_shape), len(x_shape) - 2
        y = g.op(
            "ConvTranspose",
            g.given(x),
            weights,
            strides=[stride] * rank,
            dilations=[dilation] * rank,
            pads=[pad] * 2 * rank,
            output_padding=[extra] * rank,
            group=groups,
        )
        g.expect(y, transposed_convolution(x, weights, stride, dilation, pad, extra, groups))
    compiler.check(g, **WHOLE)
