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
