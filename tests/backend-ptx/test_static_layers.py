"""Layers as a static quantizer leaves them, with every step rounded to a byte, keep a float layer's kernels."""

import numpy as np
import pytest
from harness import Graph, normal
from harness.narrow_workloads import random_bytes

BUILDS = [("cuda:sm_80", "f32"), ("cuda:sm_90a", "f32"), ("cuda:sm_90a", "f16")]
every_build = pytest.mark.parametrize(("target", "precision"), BUILDS)


def rounded(g, x, scale, zero=121, dtype=np.uint8):
    zero = dtype(zero - 128 if dtype == np.int8 else zero)
    return g.op("DequantizeLinear", g.op("QuantizeLinear", x, scale, zero), scale, zero)


def linear(g, x, depth, columns, dtype=np.uint8):
    weights = g.op("DequantizeLinear", random_bytes(depth, columns), 0.00113)
    product = rounded(g, g.op("MatMul", rounded(g, x, 0.0313, dtype=dtype), weights), 0.0231, 126, dtype)
    return rounded(g, g.op("Add", product, normal(columns) / 4), 0.0247, 123, dtype)


def run(compiler, graph, precision, most_steps=1, share=0.002):
    """Returns the number of kernels. A last bit can move a value across a tie, so a few bytes may differ."""
    module = compiler.compile(graph, "--precision", precision)
    (name,) = graph.outputs
    expected = graph.reference(graph.feeds)[name]
    assert len(np.unique(expected)) > 50
    difference = np.int32(module.run(graph.feeds)[name]) - expected
    assert np.abs(difference).max() <= most_steps
    assert np.mean(difference != 0) < share
    return module.dispatches()


@pytest.mark.parametrize(("target", "precision"), [*BUILDS, ("opencl", "f32"), ("vulkan", "f32")])
@pytest.mark.parametrize(("dtype", "columns"), [(np.uint8, 128), (np.int8, 75)])
def test_a_gelu_of_bytes_is_a_table_in_the_epilogue(compiler_for, target, precision, dtype, columns):
    g = Graph()
    x = linear(g, g.given(normal(70, 128)), 128, columns, dtype)
    y = rounded(g, g.op("Erf", g.op("Div", x, 2**0.5)), 0.00783, 127, dtype)
    y = rounded(g, g.op("Add", y, 1.0), 0.00781, 0, dtype)
    y = rounded(g, g.op("Mul", y, 0.5), 0.00393, 0, dtype)
    g.output(g.op("QuantizeLinear", g.op("Mul", x, y), 0.0307, np.uint8(13)))
    assert run(compiler_for(target), g, precision) == 2  # with the input's quantizer


@every_build
@pytest.mark.parametrize("activation", ["Relu", "Clip", "Identity"])
def test_a_residual_is_added_between_roundings(compiler_for, target, precision, activation):
    g = Graph()
    x = g.given(normal(70, 128))
    y = g.op("Sub", linear(g, x, 128, 128), rounded(g, x, 0.0313))
    limits = (-1.3, 2.1) if activation == "Clip" else ()
    y = rounded(g, g.op(activation, y, *limits), 0.0271, 101)
    y = g.op(activation, g.op("Add", y, rounded(g, x, 0.0313)), *limits)
    g.output(g.op("QuantizeLinear", y, 0.0337, np.int8(-17)))
    assert run(compiler_for(target), g, precision) == 2


@every_build
@pytest.mark.parametrize(("batch", "tokens", "factor"), [(34, 128, 0.353), (2, 45, 0.353), (2, 45, None)])
def test_attention_with_rounded_scores_is_one_kernel(compiler_for, target, precision, batch, tokens, factor):
    """One projection gives all three operands, and the queries and keys may be rescaled after it."""
    g = Graph()
    parts = g.op(
        "Split", linear(g, g.given(normal(batch, tokens, 128)), 128, 384), [128] * 3, axis=2, outputs=3
    )
    query, key, value = (
        g.op("Transpose", g.op("Reshape", part, [batch, tokens, 2, 64]), perm=order)
        for part, order in zip(parts, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
    )
    if factor:
        query = rounded(g, g.op("Mul", query, factor), 0.00807, 130)
        key = rounded(g, g.op("Mul", key, factor), 0.00913, -9 + 128, np.int8)
    scores = rounded(g, g.op("MatMul", query, key), 0.0213, 124)  # so fine that some saturate
    y = g.op("MatMul", rounded(g, g.op("Softmax", scores), 1 / 255, 0), value)
    y = g.op("Reshape", g.op("Transpose", y, perm=[0, 2, 1, 3]), [batch, tokens, 128])
    g.output(g.op("QuantizeLinear", y, 0.0117, np.uint8(119)))
    assert run(compiler_for(target), g, precision, most_steps=2, share=0.01) <= 4
