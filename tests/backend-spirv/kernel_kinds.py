"""Small models that between them reach every kind of kernel, each at sizes that leave ragged edges."""

import numpy as np
from harness import Graph, normal, small_integers


def product(rows, columns, depth, shape=None, **flags):
    g = Graph()
    a = small_integers(*((depth, rows) if flags.get("transA") else (rows, depth)))
    b = small_integers(*((columns, depth) if flags.get("transB") else (depth, columns)))
    g.output(g.op("Relu", g.op("Gemm", g.given(a, shape), g.given(b), **flags)))
    return g


def convolutions():
    g = Graph()
    x = g.op(
        "Relu", g.op("Conv", g.given(small_integers(1, 3, 9, 7)), small_integers(8, 3, 3, 3), pads=[1] * 4)
    )
    x = g.op("Conv", x, small_integers(8, 1, 3, 3), group=8, pads=[1] * 4)
    g.output(
        g.op("MaxPool", g.op("Conv", x, small_integers(12, 8, 3, 3), strides=[2, 2]), kernel_shape=[2, 2])
    )
    return g


def attention():
    g = Graph()
    q, (k, v) = g.given(normal(2, 19, 16)), (g.given(x, [2, "keys", 16]) for x in normal(2, 2, 71, 16))
    scores = g.op(
        "Add", g.op("MatMul", q, g.op("Transpose", k, perm=[0, 2, 1])), g.given(normal(71), ["keys"])
    )
    g.output(g.op("MatMul", g.op("Softmax", scores), v))
    return g


def one_op(op_type, x, *constants, **attributes):
    g = Graph()
    result = g.op(op_type, g.given(x), *constants, **attributes)
    g.output(*([result] if isinstance(result, str) else result))
    return g


def lookups():
    g = Graph()
    table, places = g.given(small_integers(11, 6)), g.given(np.int64([[10], [0], [3], [3]]))
    g.output(g.op("Gather", table, places))
    g.output(g.op("ScatterND", table, places, g.given(small_integers(4, 6)), reduction="add"))
    return g


# By the kernel that each is there for. Flags follow the model.
KINDS = {
    "product": (r"contract_\d+_\d+x\d+", lambda: product(33, 37, 41)),
    "product-transposed": (r"contract_\d+_\d+x\d+", lambda: product(36, 20, 44, transA=1, transB=1)),
    "product-f16": (r"contract_\d+_\d+x\d+", lambda: product(20, 36, 40), "--precision", "f16"),
    "product-largest-tile": (r"contract_\d+_64x128", lambda: product(250, 1020, 64)),
    "product-split": (r"map_\d+_", lambda: product(8, 8, 4096)),
    "product-one-row": (r"contract_\d+_row", lambda: product(1, 37, 300, ["rows", 300], transB=1)),
    "convolutions": (r"contract_\d+_\d+x\d+", convolutions),
    "attention": (r"attention_\d+_\d+x\d+", attention),
    "points": (r"map_\d+_points", lambda: one_op("Erf", normal(1027, dtype=np.float16))),
    "rows": (r"map_\d+_rows", lambda: one_op("Softmax", normal(5, 301))),
    "rows-side-by-side": (r"map_\d+_rows", lambda: one_op("Softmax", normal(70, 11), axis=0)),
    "rows-of-norm": (r"map_\d+_rows", lambda: one_op("LayerNormalization", normal(3, 768), normal(768))),
    "rows-of-integers": (r"map_\d+_rows", lambda: one_op("ArgMax", normal(3, 500), axis=1)),
    "rows-split": (r"map_\d+_rows", lambda: one_op("ReduceSum", small_integers(70001))),
    "transposed": (r"map_\d+_transposed", lambda: one_op("Transpose", normal(37, 45))),
    "lookups": (r"map_\d+_", lookups),
    "scan": (r"map_\d+_", lambda: one_op("CumSum", small_integers(3, 1100), np.int64(1))),
    "sort": (r"map_\d+_", lambda: one_op("TopK", normal(3, 70), [5], outputs=2)),
    "non-zero": (r"map_\d+_", lambda: one_op("NonZero", small_integers(7, 9))),
}
