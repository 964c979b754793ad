"""Small models for the GPU kernels, each with its inputs and with numpy's result in float64."""

import json

import numpy as np
from harness import Graph, normal


def assert_close(actual, expected, tolerance):
    """NaNs must agree, and the rest have at most this relative L2 error."""
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
    actual, expected = np.nan_to_num(actual.astype(float)), np.nan_to_num(expected.astype(float))
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)


def tuned(folder, target, shape, tile=None, **schedule):
    """The flags that give kernels of that shape, in f16, this tile and these other choices."""
    if tile:
        schedule |= {"tile_rows": tile[0], "tile_columns": tile[1]}
    entry = {"target": target, "precision": "f16", "shape": shape, "schedule": schedule}
    (folder / "tuning.json").write_text(json.dumps({"format_version": 1, "kernels": [entry]}))
    return "--tuning", folder / "tuning.json"


def one_op(op_type, x, expected, *constants, shape=None, **attributes):
    g = Graph()
    g.expect(g.op(op_type, g.given(x, shape), *constants, **attributes), expected)
    return g


def matmul(rows, columns, depth, dtype=np.float32, transposed="", weights=False, dynamic=False):
    """a @ b, with the operands named in `transposed` stored that way. `weights` makes b a constant."""
    a, b = normal(rows, depth, dtype=dtype), normal(depth, columns, dtype=dtype, seed=1)
    g = Graph()
    left, right = (x.T.copy() if name in transposed else x for name, x in zip("ab", (a, b), strict=True))
    left = g.given(left, ["m", depth if weights else "k"] if dynamic else None)
    if not weights:
        right = g.given(right, ["k", "n"] if dynamic else None)
    flags = {"transA": int("a" in transposed), "transB": int("b" in transposed)}
    g.expect(g.op("Gemm", left, right, **flags), a.astype(float) @ b)
    return g


def feed_forward(rows, width, hidden):
    """Two linear layers, with biases, a relu and a residual sum."""
    x, up, down = normal(rows, width), normal(width, hidden) / 8, normal(hidden, width) / 16
    biases = normal(hidden), normal(width)
    g = Graph()
    given = g.given(x)
    inner = g.op("Relu", g.op("Gemm", given, up, biases[0]))
    expected = np.maximum(x.astype(float) @ up + biases[0], 0) @ down + biases[1] + x
    g.expect(g.op("Add", g.op("Gemm", inner, down, biases[1]), given), expected)
    return g


def residual_layer(rows, columns, depth):
    sizes = (rows, depth), (depth, columns), (columns,), (rows, columns)
    x, w, bias, residual = (normal(*each, dtype=np.float16) for each in sizes)
    g = Graph()
    g.expect(
        g.op("Add", g.op("Gemm", g.given(x), w, bias), g.given(residual)),
        x.astype(float) @ w + bias + residual,
    )
    return g


def repeated_product(rows, width, times):
    """A loop that multiplies by an orthogonal matrix, and asks the device each time whether to go on."""
    x = normal(rows, width, dtype=np.float16)
    w = np.linalg.qr(normal(width, width, seed=1))[0].astype(np.float16)

    def body(b, _, goes_on, carried):
        product = b.op("MatMul", carried, w)
        return b.op("Greater", b.op("ReduceMax", product, keepdims=0), np.float16(0)), product

    g = Graph()
    step = g.subgraph(body, np.int64, bool, np.float16, scalars=2)
    y = g.op("Loop", np.int64(times), np.True_, g.given(x), body=step)
    g.expect(y, x @ np.linalg.matrix_power(w.astype(float), times))
    return g


def convolve(x, w, stride):
    pad = w.shape[2] // 2
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    return np.einsum("nchwij,fcij->nfhw", windows, w, optimize=True)


def convolutions(batch, channels, filters, side, window, stride):
    """Two layers, so that the second reads a tensor whose layout and type the compiler chose."""
    x, bias = normal(batch, 3, side, side), normal(filters)
    first, second = normal(channels, 3, 3, 3), normal(filters, channels, window, window)
    g = Graph()
    hidden = g.op("Relu", g.op("Conv", g.given(x), first, pads=[1] * 4))
    y = g.op("Conv", hidden, second, bias, pads=[window // 2] * 4, strides=[stride] * 2)
    g.expect(y, convolve(np.maximum(convolve(x, first, 1), 0), second, stride) + bias[:, None, None])
    return g


def softmax(x, axis=-1):
    with np.errstate(invalid="ignore"):
        weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
        return weights / weights.sum(axis, keepdims=True)


def attention(heads, rows, keys, width, dtype=np.float32, mask=None, zero_masked=False, dynamic=False):
    q = normal(heads, rows, width, dtype=dtype)
    k, v = normal(2, heads, keys, width, dtype=dtype)
    scale = dtype(width**-0.5)
    g = Graph()

    def given(array, *shape):
        return g.given(array, shape if dynamic else None)

    sums = g.op(
        "MatMul", given(q, "h", "m", width), g.op("Transpose", given(k, "h", "n", width), perm=[0, 2, 1])
    )
    scores, expected = g.op("Mul", sums, scale), q.astype(float) @ k.transpose(0, 2, 1) * scale
    values = given(v, "h", "n", width)
    if mask is not None:
        scores, expected = g.op("Add", scores, given(mask, "m", "n")), expected + mask
    weights, expected = g.op("Softmax", scores), softmax(expected)
    if zero_masked:
        weights, expected = g.op("Where", g.op("IsNaN", weights), dtype(0), weights), np.nan_to_num(expected)
    g.expect(g.op("MatMul", weights, values), expected @ v)
    return g
