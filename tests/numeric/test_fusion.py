"""What is fused, and that fusion and buffer reuse change no result."""

import re

import numpy as np
import pytest
from harness import Graph, coordinates, normal, small_integers


def batch_normalization(g, x, channels):
    scale, bias, mean, variance = (normal(channels, seed=seed) for seed in range(4))
    return g.op("BatchNormalization", x, scale, bias, mean, abs(variance) + 0.1)


def convolution(g, x, inputs, outputs):
    return g.op("Conv", x, normal(outputs, inputs, 3, 3) / 8, normal(outputs), pads=[1] * 4)


def test_conv_relu_batchnorm_is_one_dispatch(compiler):
    g = Graph()
    g.output(batch_normalization(g, g.op("Relu", convolution(g, g.given(normal(1, 3, 7, 5)), 3, 6)), 6))
    assert compiler.check(g).dispatches() == 1


def test_conv_batchnorm_residual_relu_is_one_dispatch(compiler):
    g = Graph()
    x = g.given(normal(2, 8, 6, 5))
    g.output(g.op("Relu", g.op("Add", batch_normalization(g, convolution(g, x, 8, 8), 8), x)))
    assert compiler.check(g).dispatches() == 1


def test_batchnorm_before_a_padded_convolution(compiler):
    g = Graph()
    g.output(convolution(g, batch_normalization(g, g.given(normal(1, 4, 5, 5)), 4), 4, 9))
    compiler.check(g)


def test_an_activation_stays_with_its_depthwise_convolution(cpu_compiler, tmp_path):
    """In the next product's operand, it would make that product copy its rows."""
    g = Graph()
    x = g.op("Conv", g.given(normal(1, 16, 9, 7)), normal(16, 1, 3, 3), group=16, pads=[1] * 4)
    g.output(g.op("Conv", g.op("Relu", x), normal(24, 16, 1, 1)))
    cpu_compiler.check(g, flags=("--dump-ir", tmp_path / "ir"))
    text = next((tmp_path / "ir").glob("*fuse-producers*")).read_text()
    before, product = text.split("tw.contract")
    assert before.count("tw.map") == 1
    assert "arith.maximumf" in before
    assert "arith.maximumf" not in product


def test_matmul_bias_gelu_transpose_is_one_dispatch(compiler):
    g = Graph()
    y = g.op("Add", g.op("MatMul", g.given(normal(9, 16), ["rows", 16]), normal(16, 24)), normal(24))
    g.output(g.op("Transpose", g.op("Reshape", g.op("Gelu", y), [-1, 3, 8]), perm=[1, 0, 2]))
    assert compiler.check(g).dispatches() == 1


def test_a_norm_and_a_softmax_are_one_dispatch_each(compiler):
    for op_type, parameters in [("LayerNormalization", [normal(40), normal(40)]), ("Softmax", [])]:
        g = Graph()
        x = g.op("Add", g.given(normal(5, 40)), g.given(normal(40)))
        g.output(g.op("Relu", g.op(op_type, x, *parameters)))
        assert compiler.check(g).dispatches() == 1, op_type


def test_a_chain_of_views_and_arithmetic_is_one_dispatch(compiler):
    g = Graph()
    x = g.op("Slice", g.op("Transpose", g.given(normal(6, 10))), [1], [9])
    g.output(g.op("Tanh", g.op("Pad", g.op("Reshape", g.op("Mul", x, 2.0), [4, 12]), [0, 1, 0, 1])))
    assert compiler.check(g).dispatches() == 1


def test_transposes_around_a_matmul(compiler):
    g = Graph()
    a, b = g.given(coordinates(3, 3, 3)), g.given(small_integers(3, 3, 3))
    for order in ([0, 1, 2], [0, 2, 1], [1, 0, 2], [2, 0, 1]):
        g.output(g.op("Add", g.op("MatMul", g.op("Transpose", a, perm=order), b), coordinates(3)))
        g.output(g.op("Transpose", g.op("MatMul", a, g.op("Transpose", b, perm=order)), perm=order))
    compiler.check(g)


def test_epilogues_that_widen_or_read_elsewhere(compiler):
    g = Graph()
    x = g.given(small_integers(7, 9))

    def product(seed, columns=7):
        return g.op("MatMul", x, small_integers(9, columns, seed=seed))

    g.output(
        g.op("Mul", product(0), g.given(coordinates(3, 1, 1))), g.op("Add", product(1, 1), coordinates(5))
    )
    mirrored = product(2)
    g.output(
        g.op("Sub", mirrored, g.op("Transpose", mirrored)), g.op("Slice", product(3), [1], [6], [1], [2])
    )
    g.output(g.op("Add", product(4), product(5)), g.op("Pad", product(6), [1, 0, 0, 2]))
    compiler.check(g)


def test_a_fused_value_survives_for_its_other_readers(compiler):
    g = Graph()
    x = g.given(normal(1, 3, 6, 6))
    for producer in (g.op("MaxPool", x, kernel_shape=[2, 2]), convolution(g, x, 3, 5), g.op("Softmax", x)):
        first = g.op("Relu", producer)
        g.output(producer, g.op("Add", first, producer), g.op("ReduceSum", first, [1]))
    compiler.check(g)


def test_an_old_value_survives_an_update(compiler):
    g = Graph()
    hidden = g.op("MatMul", g.given(small_integers(4, 6)), small_integers(6, 6))
    updated = g.op("Relu", g.op("Reshape", hidden, [2, 12]))
    g.output(g.op("MatMul", updated, small_integers(12, 3)), g.op("MatMul", hidden, small_integers(6, 5)))
    absolute = g.op("Abs", g.given(np.float32([1, -2, 3])))
    g.output(g.op("Add", absolute, 10.0), g.op("ReduceSum", absolute))
    compiler.check(g)


def test_outputs_that_nothing_computes(compiler):
    g = Graph()
    x = g.given(coordinates(3))
    negated = g.op("Neg", x)
    g.output(
        x, g.given(np.float32(4)), g.constant([1, 2]), g.op("Constant", value_float=2.5), g.op("Identity", x)
    )
    g.output(negated, g.op("Identity", negated), g.op("Reshape", negated, [1, 3]))
    g.given(coordinates(2), name="unused")
    compiler.check(g)


def small_network():
    g = Graph()
    x = g.given(normal(2, 3, 8, 6), ["batch", 3, 8, 6])
    x = g.op("Relu", batch_normalization(g, convolution(g, x, 3, 8), 8))
    x = g.op(
        "Transpose", g.op("Reshape", g.op("MaxPool", x, kernel_shape=[2, 2]), [0, 8, -1]), perm=[0, 2, 1]
    )
    x = g.op("LayerNormalization", x, normal(8), normal(8))
    weights = g.op("Softmax", g.op("MatMul", x, g.op("Transpose", x, perm=[0, 2, 1])))
    g.output(g.op("Gemm", g.op("Flatten", g.op("MatMul", weights, x)), normal(5, 280) / 16, transB=1))
    return g


def optional_passes(compiler):
    listing = compiler.launch(small_network(), "--disable-pass", "no-such-pass", status=None)[1].stderr
    passes = re.search(r"these can be disabled: (.*)", listing)[1].split(", ")
    assert "fuse-epilogues" in passes
    return passes


@pytest.mark.parametrize(
    "device",
    ["cpu", pytest.param("opencl", marks=pytest.mark.full), pytest.param("cuda", marks=pytest.mark.full)],
    indirect=True,
)
def test_each_optional_pass_can_be_disabled(compiler):
    for name in optional_passes(compiler):
        compiler.check(small_network(), flags=("--disable-pass", name), atol=1e-4)


def test_all_optional_passes_can_be_disabled_at_once(compiler):
    flags = [part for name in optional_passes(compiler) for part in ("--disable-pass", name)]
    compiler.check(small_network(), flags=flags, atol=1e-4)


def test_a_scale_is_not_folded_into_weights_that_it_would_overflow(compiler):
    g = Graph()
    product = g.op("MatMul", g.given(coordinates(3, 6) * 2.0**-100), coordinates(6, 5) * 2.0**80)
    g.output(g.op("Mul", product, coordinates(5) * 2.0**80))
    compiler.check(g)


def test_a_softmax_of_two_products_whose_rows_broadcast(compiler):
    g = Graph()
    products = (g.op("MatMul", g.input(name, [name, 8]), normal(8, 5, seed=i)) for i, name in enumerate("ab"))
    g.output(g.op("Softmax", g.op("Add", *products)))
    compiler.check(g, *({"a": normal(a, 8), "b": normal(b, 8, seed=1)} for a, b in [(3, 3), (1, 4), (4, 1)]))
