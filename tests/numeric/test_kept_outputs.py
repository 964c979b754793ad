"""--keep-output."""

import numpy as np
from harness import Graph, normal


def test_the_others_may_even_be_unsupported(cpu_compiler):
    g = Graph()
    x = g.given(normal(5), name="x")
    g.output(g.op("Neg", x, name="negated"), g.op("Unheard", x, name="other"), g.op("Abs", x, name="size"))
    assert "Unheard" in cpu_compiler.error(g)
    module = cpu_compiler.compile(g, "--keep-output", "size", "--keep-output", "negated")
    module.check(g.feeds, {"size": np.abs(g.feeds["x"]), "negated": -g.feeds["x"]})
