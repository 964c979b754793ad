"""Pools, against a reference that visits each window."""

import itertools

import numpy as np
import pytest
from harness import Graph, coordinates, normal, small_integers


def windows(size, kernel, stride, dilation, before, after, ceil_mode):
    """For each output position, its taps that lie in the padded axis."""
    room = size + before + after - (kernel - 1) * dilation - 1
    count = (-(-room // stride) if ceil_mode else room // stride) + 1
    starts = [i * stride - before for i in range(count) if not ceil_mode or i * stride - before < size]
    return [[t for t in range(s, s + kernel * dilation, dilation) if t < size + after] for s in starts]


def pool(op_type, x, kernel_shape, strides=None, dilations=None, pads=None, ceil_mode=0, count_include_pad=0):
    rank = len(kernel_shape)
    ones, pads = [1] * rank, pads or [0] * 2 * rank
    geometry = zip(
        x.shape[2:], kernel_shape, strides or ones, dilations or ones, pads[:rank], pads[rank:], strict=True
    )
    axes = [windows(*axis, ceil_mode) for axis in geometry]
    y = np.zeros((*x.shape[:2], *map(len, axes)), x.dtype)
    for position in np.ndindex(y.shape[2:]):
        taps = list(itertools.product(*(axis[i] for axis, i in zip(axes, position, strict=True))))
        inside = [t for t in taps if all(0 <= i < size for i, size in zip(t, x.shape[2:], strict=True))]
        values = np.stack([x[(..., *t)] for t in inside])
        divisor = len(taps if count_include_pad else inside)
        y[(..., *position)] = values.max(0) if op_type == "MaxPool" else values.sum(0) / divisor
    return y


CASES = [
    ((2, 17, 9, 8), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((1, 3, 7, 7), {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1}),
    ((1, 2, 9), {"kernel_shape": [4], "strides": [3], "pads": [1, 1], "ceil_mode": 1}),
    ((1, 2, 4), {"kernel_shape": [2], "strides": [3], "pads": [1, 1], "ceil_mode": 1}),
    ((1, 5, 8, 9), {"kernel_shape": [3, 2], "dilations": [2, 3], "pads": [2, 0, 1, 1]}),
    ((1, 2, 4, 5, 3), {"kernel_shape": [2, 3, 1], "strides": [1, 2, 2], "pads": [1, 0, 0, 0, 1, 0]}),
]


@pytest.mark.parametrize(
    ("op_type", "options"),
    [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})],
    ids=["max", "average", "average_with_padding"],
)
def test_windows(compiler, op_type, options):
    g = Graph()
    for shape, attributes in CASES:
        x = normal(*shape) - 3  # negative, so that padding with zeros would win a maximum
        g.expect(
            g.op(op_type, g.given(x), **attributes, **options), pool(op_type, x, **attributes, **options)
        )
    compiler.check(g)


def test_dynamic_sizes(compiler):
    g = Graph()
    attributes = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 0, 1, 1], "ceil_mode": 1}
    g.input("x", ["n", 3, "h", "w"])
    g.output(*(g.op(name, "x", name=name, **attributes) for name in ("MaxPool", "AveragePool")))
    module = compiler.compile(g)
    for n, h, w in [(0, 3, 3), (1, 1, 2), (2, 8, 7), (1, 5, 18)]:
        x = normal(n, 3, h, w)
        module.check({"x": x}, {name: pool(name, x, **attributes) for name in g.outputs})


def test_global_pools(compiler):
    g = Graph()
    for shape in [(2, 33, 7, 7), (1, 3, 67), (1, 2, 1, 1, 1)]:
        x, axes = normal(*shape), tuple(range(2, len(shape)))
        g.expect(g.op("GlobalAveragePool", g.given(x)), x.mean(axes, keepdims=True))
        g.expect(g.op("GlobalMaxPool", g.given(x)), x.max(axes, keepdims=True))
        g.expect(g.op("GlobalLpPool", g.given(x), p=3), (abs(x) ** 3).sum(axes, keepdims=True) ** (1 / 3))
    compiler.check(g)


def test_maximum_keeps_nan_and_integer_signs(compiler):
    g = Graph()
    attributes = {"kernel_shape": [2, 2], "pads": [1, 1, 0, 0]}
    spoiled = normal(1, 2, 4, 4)
    spoiled[0, 1, 2, 1] = np.nan
    for x in (spoiled, -coordinates(1, 2, 4, 4, dtype=np.int8), coordinates(1, 2, 4, 4, dtype=np.uint8) * 7):
        g.expect(g.op("MaxPool", g.given(x), **attributes), pool("MaxPool", x, **attributes))
    compiler.check(g)


def test_indices_of_maxima_prefer_the_first(compiler):
    g = Graph()
    x = np.float32([[[5, 5, 1, 2], [0, 3, 7, 7]]])
    _, indices = g.op("MaxPool", g.given(x), kernel_shape=[2], strides=[2], outputs=2)
    g.expect(indices, np.int64([[[0, 3], [5, 6]]]))
    compiler.check(g)


def test_explicit_padding_counts_in_the_mean(compiler):
    g = Graph()
    x = -coordinates(1, 2, 4, 5)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 2), (1, 0)])
    for op_type in ("AveragePool", "MaxPool"):
        y = g.op(op_type, g.op("Pad", g.given(x), [0, 0, 1, 1, 0, 0, 2, 0]), kernel_shape=[3, 3])
        g.expect(y, pool(op_type, padded, [3, 3]))
    compiler.check(g)


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (4, 3), (5, 5), (9, 1)])
def test_planes_of_any_size(vector_compiler, size, stride):
    g = Graph()
    settings = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
    g.input("x", ["batch", 8, "height", "width"])
    g.output(*(g.op(name, "x", name=name, **settings) for name in ("MaxPool", "AveragePool")))
    module = vector_compiler.compile(g)
    for sides in [(1, 1), (2, 15), (3, 16), (4, 17), (5, 31), (9, 33), (13, 7), (18, 67)]:
        x = small_integers(1, 8, *sides) - 5
        x[0, 3, -1, -1] = x[0, 4, 0, sides[1] // 2] = np.nan
        module.check({"x": x}, {name: pool(name, x, **settings) for name in g.outputs})


def test_large_windows_along_each_axis(compiler):
    g = Graph()
    for shape, settings in [
        ((1, 9, 13, 19), {"kernel_shape": [7, 6], "pads": [3, 1, 2, 4], "strides": [2, 1], "ceil_mode": 1}),
        ((2, 1, 11, 17), {"kernel_shape": [5, 7], "pads": [4, 2, 0, 3], "dilations": [2, 1]}),
        ((1, 2, 6, 7, 9), {"kernel_shape": [5, 5, 5], "pads": [2] * 6}),
    ]:
        x = small_integers(*shape) - 5
        for name, more in [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]:
            g.expect(g.op(name, g.given(x), **settings, **more), pool(name, x, **settings, **more))
        narrow = x.astype(np.int8)
        g.expect(g.op("MaxPool", g.given(narrow), **settings), pool("MaxPool", narrow, **settings))
    compiler.check(g)
