"""Models of one int64 scalar, `arg0`. Each gives 0 for 0, and runs for hours or more on FOREVER."""

import numpy as np

from .graph import Graph

FOREVER = 1 << 47

SCALAR_LOOP = """
func.func @main(%given: tensor<i64>) -> tensor<i64> {
  %start = tensor.extract %given[] : tensor<i64>
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %end = scf.while (%left = %start) : (i64) -> i64 {
    %goes_on = arith.cmpi sgt, %left, %zero : i64
    scf.condition(%goes_on) %left : i64
  } do {
  ^bb0(%left: i64):
    %next = arith.subi %left, %one : i64
    scf.yield %next : i64
  }
  %result = tensor.insert %end into %given[] : tensor<i64>
  return %result : tensor<i64>
}
"""


def counted_loop(g, n):
    body = g.subgraph(
        lambda b, i, goes_on, x: (goes_on, b.op("Max", x, b.op("Add", i, 1))),
        np.int64,
        bool,
        np.int64,
        scalars=3,
    )
    return g.op("Loop", n, None, 0, body=body)


def while_loop(g, n):
    def count_down(b, _, __, x):
        return b.op("Greater", x, 1), b.op("Sub", x, 1)

    return g.op(
        "Loop",
        None,
        g.op("Greater", n, 0),
        n,
        body=g.subgraph(count_down, np.int64, bool, np.int64, scalars=3),
    )


def long_sum(g, n):
    return g.op("ReduceSum", g.op("Range", 0, n, 1), keepdims=0)


LOOPS = {"counted loop": counted_loop, "while loop": while_loop}
KERNELS = {"long sum": long_sum, "scalar loop": None}


def save_endless(folder, kind):
    build = (LOOPS | KERNELS)[kind]
    if not build:
        (folder / "endless.mlir").write_text(SCALAR_LOOP)
        return folder / "endless.mlir"
    g = Graph()
    g.output(build(g, g.input("arg0", [], np.int64)))
    (folder / "endless.onnx").write_bytes(g.model().SerializeToString())
    return folder / "endless.onnx"
