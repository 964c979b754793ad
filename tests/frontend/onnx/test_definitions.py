"""Ops that are inlined from ONNX's own definitions."""

import numpy as np
import pytest
from harness import Graph, normal


def test_types_flags_and_optional_inputs_choose_the_body(compiler):
    g = Graph(29)
    x, half = g.input("x", ["rows", 19]), g.given(normal(37, dtype=np.float16))
    gated = g.op("GeGLU", g.op("SwiGLU", x, g.op("SwiGLU", x, x), alpha=0.5), x, approximate="tanh")
    groups = g.input("groups", ["rows", 2], np.int32)
    g.output(g.op("GroupedMatMul", gated, normal(3, 19, 5), groups, None))
    g.output(g.op("GroupedMatMul", gated, normal(3, 5, 19), groups, normal(3, 5), transB=7))
    g.output(g.op("GeGLU", half, half))
    runs = [{"x": normal(n, 19), "groups": np.int32(np.arange(2 * n).reshape(n, 2) % 3)} for n in (0, 1, 7)]
    module = compiler.check(g, *runs, rtol=1e-3, atol=1e-4)
    assert "GroupedMatMul" in module.error(g.feeds | runs[1] | {"groups": np.int32([[0, 3]])})


@pytest.mark.parametrize(
    ("operands", "attributes", "cause"),
    [
        (["x", "x"], {"beta": 1.0}, "node 'gate' (SwiGLU): the attribute 'beta' is not supported"),
        (["x", "x"], {"alpha": 1}, "node 'gate' (SwiGLU): the attribute 'alpha' has the wrong type"),
        (["x"], {}, "node 'gate' (SwiGLU): an input is missing"),
        (["x", normal(3)], {}, "node 'gate/Mul_1'"),
    ],
)
def test_a_bad_call_is_named(cpu_compiler, operands, attributes, cause):
    g = Graph(28)
    g.input("x", [4])
    g.output(g.op("SwiGLU", *operands, name="gate", **attributes))
    assert cause in cpu_compiler.error(g)
