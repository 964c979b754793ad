"""Ops with more tensors than a GPU kernel can have arguments."""

import numpy as np
import pytest
from harness import Graph, small_integers

COUNT = 520  # CUDA has room for 512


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
