"""ConvTranspose works a phase of its stride at a time, so kernel, stride and padding must meet in every way."""

import numpy as np
from harness import Graph, coordinates, small_integers


def spread(x, weights, strides, pads):
    """Adds each input's window into the output, and cuts the padding off."""
    rank, kernel = len(strides), weights.shape[2:]
    full = [(size - 1) * s + k for size, s, k in zip(x.shape[2:], strides, kernel, strict=True)]
    y = np.zeros((len(x), weights.shape[1], *full), x.dtype)
    for tap in np.ndindex(kernel):
        places = [slice(t, t + size * s, s) for t, size, s in zip(tap, x.shape[2:], strides, strict=True)]
        y[(..., *places)] += np.einsum("ni...,io->no...", x, weights[(..., *tap)])
    return y[(..., *(slice(pads[i], full[i] - pads[rank + i]) for i in range(rank)))]


WINDOWS = [
    ((2, 2), (2, 2), (0, 0, 0, 0)),
    ((4, 4), (2, 2), (1, 1, 1, 1)),
    ((3, 3), (2, 2), (1, 1, 0, 0)),
    ((3, 4), (2, 2), (1, 2, 0, 0)),
    ((1, 2), (2, 3), (0, 1, 0, 0)),
    ((7,), (3,), (4, 2)),
    ((2, 3, 1), (2, 2, 1), (0, 1, 0, 0, 1, 0)),
]


def test_kernels_strides_and_pads(compiler):
    g = Graph()
    for kernel, strides, pads in WINDOWS:
        x, weights = small_integers(2, 5, *(4, 7, 3)[: len(kernel)]), small_integers(5, 6, *kernel)
        x[0, 0].flat[2] = np.nan  # it must reach its own window, and no further
        y = g.op("ConvTranspose", g.given(x), weights, strides=strides, pads=pads)
        g.expect(g.op("Relu", y), np.maximum(spread(x, weights, strides, pads), 0))
    compiler.check(g)


def test_dynamic_images(compiler):
    g = Graph()
    x, bias = g.input("x", ["n", 3, "h", "w"]), coordinates(17)
    weights = [small_integers(3, 17, *kernel) for kernel, _, _ in WINDOWS[:3]]
    for w, (_, strides, pads) in zip(weights, WINDOWS, strict=False):
        g.output(g.op("ConvTranspose", x, w, bias, strides=strides, pads=pads))
    module = compiler.compile(g)
    for shape in [(1, 3, 1, 1), (0, 3, 2, 2), (2, 3, 5, 9)]:
        x = small_integers(*shape)
        results = [
            spread(x, w, *window[1:]) + bias[:, None, None]
            for w, window in zip(weights, WINDOWS, strict=False)
        ]
        module.check({"x": x}, dict(zip(g.outputs, results, strict=True)))
