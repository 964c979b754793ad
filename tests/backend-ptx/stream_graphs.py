"""Products of few rows, quantized ones, and a layer of a Llama-shaped model, with numpy's results in float64."""

import ml_dtypes
import numpy as np
from harness import Graph, normal
from harness.graph import contrib
from onnx import TensorProto

BF16 = ml_dtypes.bfloat16


def expect(g, name, dtype, result):
    """A file of results has no type for bf16."""
    g.expect(g.op("Cast", name, to=TensorProto.FLOAT) if dtype == BF16 else name, result)


def product(rows, depth, columns, dtype=np.float32, matrix="constant", dynamic=False):
    """x @ w + bias + residual. The matrix is a "constant", or is given by "columns" or by "depth"."""
    sizes = (rows, depth), (depth, columns), (columns,), (rows, columns)
    x, w, bias, residual = (normal(*each, seed=i).astype(dtype) for i, each in enumerate(sizes))
    g = Graph()
    left = g.given(x, ["rows", depth] if dynamic else None)
    right = w if matrix == "constant" else g.given(w.T.copy() if matrix == "depth" else w)
    y = g.op("Gemm", left, right, bias, transB=int(matrix == "depth"))
    y = g.op("Add", y, g.given(residual, ["rows", columns] if dynamic else None))
    expect(g, y, dtype, x.astype(float) @ w.astype(float) + bias.astype(float) + residual.astype(float))
    return g


def pack_fields(codes, bits):
    per_byte = 8 // bits
    codes = np.pad(codes, [(0, 0), (0, -codes.shape[1] % per_byte)])
    return sum(codes[:, i::per_byte] << i * bits for i in range(per_byte)).astype(np.uint8)


def times_blocks(g, x, depth, columns, dtype, bits=4, block=32, zeros=False, seed=0, size=1.0):
    """Adds a MatMulNBits. Returns its result's name and its weights."""
    random, blocks = np.random.default_rng(seed), -(-depth // block)
    codes = random.integers(0, 1 << bits, (columns, blocks * block))
    scales = (random.uniform(-size, size, (columns, blocks)) * 8 / (1 << bits) / depth**0.5).astype(dtype)
    zero = random.integers(0, 1 << bits, scales.shape) if zeros else np.full(scales.shape, 1 << bits - 1)
    weights = (codes - zero.repeat(block, 1)) * scales.astype(float).repeat(block, 1)
    inputs = [pack_fields(codes, bits).reshape(columns, blocks, -1), scales] + [
        pack_fields(zero, bits)
    ] * zeros
    y = contrib(g, "MatMulNBits", x, *inputs, K=depth, N=columns, bits=bits, block_size=block)
    return y, weights[:, :depth].T


def blocked(rows, depth, columns, dtype=np.float16, dynamic=False, **form):
    g, x = Graph(), normal(rows, depth).astype(dtype)
    y, weights = times_blocks(
        g, g.given(x, ["rows", depth] if dynamic else None), depth, columns, dtype, **form
    )
    expect(g, y, dtype, x.astype(float) @ weights)
    return g


def dequantized(rows, depth, columns, codes, dtype=np.float16, block=0):
    """DequantizeLinear of a [depth, columns] matrix, by columns or in blocks of the depth."""
    random, limits = np.random.default_rng(0), ml_dtypes.iinfo(codes)
    shape = (depth // block, columns) if block else (columns,)
    q, zero = (random.integers(limits.min, limits.max + 1, each) for each in ((depth, columns), shape))
    scales, x = random.uniform(0.001, 0.01, shape).astype(dtype), normal(rows, depth).astype(dtype)
    g = Graph(21)
    axis = {"axis": 0, "block_size": block} if block else {"axis": 1}
    w = g.op("DequantizeLinear", q.astype(codes), scales, zero.astype(codes), **axis)
    zero, scales = (each.astype(float).repeat(block or 1, 0) for each in (zero, scales))
    g.expect(g.op("MatMul", g.given(x), w), x.astype(float) @ ((q - zero) * scales))
    return g


def llama_layer(rows, width, hidden, shared, dtype=np.float16, bits=0, dynamic=False):
    """Its products, norms and residual sums. In place of attention, the queries are the mixed values."""
    g, x = Graph(23), normal(rows, width).astype(dtype)

    def dense(operand, depth, columns):
        name, value = operand
        if bits:
            name, w = times_blocks(g, name, depth, columns, dtype, bits, seed=len(g.nodes), size=0.5)
        else:
            w = (normal(depth, columns, seed=len(g.nodes)) / depth**0.5).astype(dtype)
            name = g.op("MatMul", name, w)
        return name, value @ w.astype(float)

    def norm(operand):
        (name, value), gain = operand, (1 + normal(width, seed=len(g.nodes)) / 8).astype(dtype)
        scaled = value / np.sqrt((value**2).mean(1, keepdims=True) + 1e-5) * gain.astype(float)
        return g.op("RMSNormalization", name, gain), scaled

    def add(a, b):
        return g.op("Add", a[0], b[0]), a[1] + b[1]

    state = g.given(x, ["rows", width] if dynamic else None), x.astype(float)
    normed = norm(state)
    queries, keys, values = (dense(normed, width, columns) for columns in (width, shared, shared))
    state = add(state, dense(queries, width, width))
    normed = norm(state)
    gate, up = dense(normed, width, hidden), dense(normed, width, hidden)
    mixed = g.op("Mul", g.op("Mul", gate[0], g.op("Sigmoid", gate[0])), up[0])
    state = add(state, dense((mixed, gate[1] / (1 + np.exp(-gate[1])) * up[1]), hidden, width))
    for output in state, keys, values:
        g.expect(*output)
    return g
