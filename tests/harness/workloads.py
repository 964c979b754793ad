"""Small float32 models that between them use every generator. Each comes with the inputs of a few runs."""

import numpy as np
from onnx import TensorProto

from .arrays import normal
from .graph import Graph


def weights(*shape):
    return normal(*shape, seed=1) / np.float32(np.sqrt(np.prod(shape) / max(shape)))


def dense_layer(depth=67, columns=83):
    g = Graph()
    product = g.op("MatMul", g.input("x", ["rows", depth]), weights(depth, columns))
    g.output(g.op("Relu", g.op("Add", product, normal(columns))))
    return g, [{"x": normal(rows, depth)} for rows in (1, 5, 29, 64)]


def batched_matmul():
    g = Graph()
    g.output(g.op("MatMul", g.input("a", [2, "m", "k"]), g.input("b", [2, "k", "n"])))
    sizes = [(1, 1, 1), (7, 17, 15), (15, 3, 65), (31, 600, 33)]
    return g, [{"a": normal(2, m, k), "b": normal(2, k, n, seed=1) / np.float32(k**0.5)} for m, k, n in sizes]


def convolutions():
    g = Graph()
    x = g.op("Conv", g.input("x", ["batch", 3, 19, 17]), weights(40, 3, 3, 3), normal(40), pads=[1] * 4)
    x = g.op("MaxPool", g.op("Relu", x), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = g.op("Conv", x, weights(32, 40, 1, 1))
    x = g.op("Add", x, g.op("Conv", x, weights(32, 32, 3, 3), pads=[1] * 4))
    g.output(x, g.op("GlobalAveragePool", x))
    return g, [{"x": normal(batch, 3, 19, 17)} for batch in (1, 2)]


def norms():
    g = Graph()
    fixed, ragged = g.input("fixed", ["rows", 83]), g.input("ragged", ["rows", "width"])
    g.output(g.op("LayerNormalization", fixed, normal(83), normal(83, seed=1)), g.op("Softmax", ragged))
    sizes = [(1, 1), (3, 15), (2, 17), (5, 131)]
    return g, [{"fixed": normal(rows, 83), "ragged": normal(rows, width)} for rows, width in sizes]


def attention():
    g = Graph()
    query, key, value = (g.input(name, [1, 2, "length", 32]) for name in "qkv")
    scores = g.op("Mul", g.op("MatMul", query, g.op("Transpose", key, perm=[0, 1, 3, 2])), 32**-0.5)
    g.output(g.op("MatMul", g.op("Softmax", scores), value))
    return g, [
        {name: normal(1, 2, length, 32, seed=i) for i, name in enumerate("qkv")} for length in (1, 17, 67)
    ]


def elementwise():
    g = Graph()
    x = g.input("x", ["rows", "width"])
    half = g.op("Cast", g.op("Cast", x, to=TensorProto.FLOAT16), to=TensorProto.FLOAT)
    g.output(
        g.op("Erf", g.op("Exp", x)),
        g.op("Floor", x),
        g.op("Relu", g.op("Sqrt", x)),
        half,
        g.op("Transpose", x),
    )
    return g, [{"x": normal(*shape)} for shape in [(1, 1), (3, 15), (17, 33)]]


WORKLOADS = [dense_layer, batched_matmul, convolutions, norms, attention, elementwise]
