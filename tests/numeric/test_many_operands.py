"""Ops with more tensors than a GPU kernel can have arguments."""

import numpy as np
import pytest
from harness import Graph, small_integers

COUNT = 520  # CUDA has room for 512


@pytest.mark.parametrize(("op_type", "dtype"), [("Mean", np.float16), ("Max", np.uint8), ("Min", np.int64)])
def test_other_combinations_of_hundreds(cpu_compiler, op_type, dtype):
    """The sum passes the largest float16 on its way."""
    g = Graph()
    parts = [(small_integers(7, seed=i) + 200 + i % 50).astype(dtype) for i in range(COUNT)]
    exact = {"Mean": np.mean, "Max": np.max, "Min": np.min}[op_type](np.float64(parts), 0)
    g.expect(g.op(op_type, *map(g.given, parts)), exact.astype(dtype))
    cpu_compiler.check(g)


def test_a_sum_of_hundreds(compiler):
    g = Graph()
    shapes = [(3, 5), (5,), (3, 1), ()]
    g.output(
        g.op("Sum", *(g.given(np.float32(small_integers(*shapes[i % 4], seed=i))) for i in range(COUNT)))
    )
    compiler.check(g)


@pytest.mark.parametrize("rows", [0, 3])
def test_a_concat_of_a_hundred_with_dynamic_rows(compiler, rows):
    g = Graph()
    parts = [g.given(small_integers(rows, 1 + i % 3, seed=i), ["rows", 1 + i % 3]) for i in range(100)]
    g.output(g.op("Concat", *parts, axis=1))
    compiler.check(g)


def test_a_product_with_many_operands_and_results(compiler):
    g = Graph()
    product = g.op("MatMul", g.given(small_integers(5, 7)), small_integers(7, 3))
    g.output(g.op("Sum", product, *(g.given(small_integers(5, 3, seed=i)) for i in range(70))))
    g.output(*(g.op("Add", product, float(i + 1)) for i in range(70)))
    compiler.check(g)
