"""Code that is right by the specification, and that some driver has been seen to get wrong."""

import pytest
from harness import Graph, normal


@pytest.mark.parametrize("device", ["opencl"], indirect=True)
def test_a_negated_value_lives_across_a_barrier(compiler):
    g = Graph()
    for axis in 0, 1:
        for negate in (
            lambda x: g.op("Neg", x),
            lambda x: g.op("Mul", x, -1.0),
            lambda x: g.op("Sub", -0.0, x),
        ):
            g.output(g.op("Softmax", negate(g.op("Add", g.given(normal(32, 64)), 1.0)), axis=axis))
    compiler.check(g)


@pytest.mark.parametrize("device", ["opencl"], indirect=True)
def test_threads_that_store_nothing_still_shuffle(compiler):
    g = Graph()
    for length in 4, 16, 32:
        g.output(g.op("ReduceSumSquare", g.given(normal(length))))
    g.output(g.op("MatMul", g.op("Softmax", g.given(normal(1, 8))), g.given(normal(8, 7))))
    g.output(g.op("CumSum", g.given(normal(2, 4, 1), ["m", "n", 1]), 2, exclusive=1))
    compiler.check(g)
