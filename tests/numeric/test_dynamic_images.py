"""Kernels that treat a line of an image specially, at every width around their edges, from one module."""

import numpy as np
import pytest
from harness import Graph, coordinates, small_integers

WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 12, 13, 14, 29]


def channels_last(g, channels):
    return g.op("Transpose", g.input("x", ["batch", "height", "width", channels]), perm=[0, 3, 1, 2])


def images(channels, widths=WIDTHS):
    return [{"x": small_integers(1 + width % 2, 3, width, channels)} for width in widths]


@pytest.mark.parametrize(("size", "stride", "channels"), [(3, 1, 16), (3, 2, 21), (7, 1, 8)])
def test_depthwise_windows(cpu_compiler, size, stride, channels):
    g = Graph()
    settings = {"group": channels, "pads": [size // 2] * 4, "strides": [stride] * 2}
    y = g.op("Conv", channels_last(g, channels), small_integers(channels, 1, size, size), **settings)
    g.output(g.op("Transpose", y, perm=[0, 2, 3, 1]))
    cpu_compiler.check(g, *images(channels))


def test_padding_around_an_image_without_rows(cpu_compiler):
    g = Graph()
    y = g.op("Conv", channels_last(g, 16), small_integers(16, 1, 3, 3), group=16, pads=[2, 1, 2, 1])
    name = g.op("Transpose", y, perm=[0, 2, 3, 1])
    g.expect(name, np.zeros((1, 2, 17, 16), np.float32))
    cpu_compiler.check(g, {"x": np.zeros((1, 0, 17, 16), np.float32)})


@pytest.mark.parametrize(
    ("channels", "filters", "size", "stride"), [(3, 24, 3, 2), (16, 8, 3, 1), (8, 2, 1, 1)]
)
def test_shallow_convolutions(cpu_compiler, channels, filters, size, stride):
    g = Graph()
    weights = small_integers(filters, channels, size, size)
    g.output(g.op("Conv", channels_last(g, channels), weights, pads=[size // 2] * 4, strides=[stride] * 2))
    cpu_compiler.check(g, *images(channels, [1, 5, 6, 11, 12, 13, 25, 70]))


@pytest.mark.parametrize("half", [4, 29, 58])
def test_shuffled_channels(compiler, half):
    g = Graph()
    x = g.input("x", ["rows", 2 * half])
    shuffled = g.op("Reshape", g.op("Transpose", g.op("Reshape", x, [0, 2, half]), perm=[0, 2, 1]), [0, -1])
    odd = g.op("Slice", x, [1], [2 * half], [1], [2])
    g.output(shuffled, odd, g.op("Concat", odd, g.op("Neg", x), shuffled, axis=1))
    g.output(g.op("MatMul", shuffled, small_integers(2 * half, 17)))
    compiler.check(g, *({"x": coordinates(rows, 2 * half)} for rows in (1, 7)))
