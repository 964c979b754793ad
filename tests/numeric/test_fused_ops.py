"""The norms, activations and products that ONNX Runtime's optimizer fuses, and its quantized LSTM."""

import numpy as np
import pytest
from harness import Graph, PeerGraph, codes, contrib, normal, scales
from onnx import TensorProto


def test_norms_from_before_onnx_had_them(compiler):
    g = PeerGraph(13)
    x = g.given(normal(2, 3, 37) + 1, ["batch", "length", 37])
    g.output(
        *g.op("LayerNormalization", x, normal(37), normal(37, seed=1), outputs=3),
        g.op("LayerNormalization", x, normal(3, 37), axis=1, epsilon=0.1),
        *g.op("SimplifiedLayerNormalization", x, normal(37), stash_type=1, outputs=2),
        g.op("SimplifiedLayerNormalization", x, normal(3, 37), axis=-2, epsilon=0.1),
    )
    compiler.check(g)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 8e-3)])
def test_skip_norms(compiler, dtype, tolerance):
    g = PeerGraph()
    x = g.given(normal(2, 3, 37, dtype=dtype), ["batch", "length", 37])
    gamma, beta, bias = (normal(37, seed=seed, dtype=dtype) for seed in range(3))
    for shape in [(2, 3, 37), (1, 3, 37), (3, 37)]:
        skip = g.given(normal(*shape, seed=1, dtype=dtype))
        g.output(contrib(g, "SkipLayerNormalization", x, skip, gamma))
    g.output(*contrib(g, "SkipLayerNormalization", x, skip, gamma, beta, bias, epsilon=0.1, outputs=4))
    g.output(*contrib(g, "SkipSimplifiedLayerNormalization", x, skip, gamma, bias, outputs=4))
    g.output(contrib(g, "SkipSimplifiedLayerNormalization", skip, skip, gamma, epsilon=0.1))
    compiler.check(g, rtol=tolerance, atol=tolerance)


def test_embeddings_with_a_norm(compiler):
    g = PeerGraph()
    ids, segments, mask = (
        g.given(np.int32(rows), ["batch", "length"])
        for rows in ([[4, 0, 10], [7, 7, 1]], [[0, 1, 1], [0, 0, 1]], [[1, 1, 0], [0, 1, 0]])
    )
    words, positions, kinds, *norm = (
        normal(11, 19),
        normal(5, 19),
        normal(2, 19),
        normal(19),
        normal(19, seed=1),
    )
    g.output(
        *contrib(g, "EmbedLayerNormalization", ids, segments, words, positions, kinds, *norm, mask, outputs=3)
    )
    operands = ids, None, words, positions, None, *norm, None, g.given(np.int32([[4, 2, 2]]))
    g.output(*contrib(g, "EmbedLayerNormalization", *operands, epsilon=0.1, mask_index_type=1, outputs=2))
    tables = codes(11, 19), codes(5, 19), codes(2, 19), codes(19), codes(19, seed=1)
    parameters = *scales(5) / 4, *codes(5)
    g.output(*contrib(g, "QEmbedLayerNormalization", ids, segments, *tables, mask, *parameters, outputs=2))
    module = compiler.check(g)
    for bad in (-1, 11):
        assert "out of range" in module.error(g.feeds | {ids: np.full((2, 3), bad, np.int32)})


def test_activations(compiler):
    g = PeerGraph()
    x, bias = g.given(normal(2, 3, 37) * 3), normal(37)
    g.output(
        contrib(g, "Gelu", x),
        contrib(g, "BiasGelu", x, bias),
        contrib(g, "FastGelu", x),
        contrib(g, "FastGelu", x, bias),
        contrib(g, "QuickGelu", x),
        contrib(g, "QuickGelu", x, alpha=1.0),
    )
    compiler.check(g)


def test_fused_matmul(compiler):
    g = PeerGraph()
    for left, right, options in [
        ((2, 5, 7), (7, 3), {"alpha": 0.25}),
        ((2, 7, 5), (2, 3, 7), {"transA": 1, "transB": 1}),
        ((7,), (3, 7), {"transA": 1, "transB": 1}),
        ((5, 2, 4, 7), (2, 4, 7, 3), {"transBatchA": 1}),
        ((7, 2, 4, 5), (3, 2, 4, 7), {"transA": 1, "transB": 1, "transBatchA": 1, "transBatchB": 1}),
    ]:
        g.output(contrib(g, "FusedMatMul", g.given(normal(*left)), normal(*right), **options))
    g.output(contrib(g, "TransposeMatMul", g.given(normal(7, 5)), normal(7, 3), transA=1, alpha=2.0))
    compiler.check(g)


def test_fused_gemm_and_conv(compiler):
    g = PeerGraph()
    operands = g.given(normal(5, 7)), normal(3, 7), normal(3)
    for name, parameters in [
        ("Relu", {}),
        ("Tanh", {}),
        ("LeakyRelu", {"alpha": 0.3}),
        ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
        ("Selu", {"alpha": 1.5, "gamma": 0.7}),
    ]:
        options = {f"activation_{key}": number for key, number in parameters.items()}
        g.output(
            contrib(g, "FusedGemm", *operands, transB=1, alpha=0.5, beta=2.0, activation=name, **options)
        )
    operands = g.given(normal(2, 4, 6, 5)), normal(6, 2, 3, 3), normal(6)
    window = {"group": 2, "pads": [1, 0, 1, 1], "strides": [2, 1]}
    g.output(contrib(g, "FusedConv", *operands, g.given(normal(2, 6, 3, 4)), activation="Relu", **window))
    g.output(contrib(g, "FusedConv", *operands[:2], activation="Sigmoid", **window))
    for name, parameters in [("Clip", [-1.0, 2.0]), ("LeakyRelu", [0.3]), ("HardSigmoid", [0.3, 0.4])]:
        g.output(contrib(g, "FusedConv", *operands, activation=name, activation_params=parameters, **window))
    compiler.check(g)


def test_quantized_images_with_channels_last(compiler):
    g = PeerGraph()
    x = g.given(codes(2, 4, 6, 4))
    operands = x, 0.25, np.uint8(120), codes(6, 4, 3, 3, dtype=np.int8, bits=7), scales(6), np.int8(0)
    for last in (0, 1):
        y = contrib(
            g,
            "QLinearConv",
            *operands,
            4.0,
            np.uint8(128),
            np.int32(normal(6) * 99),
            channels_last=last,
            pads=[1] * 4,
        )
        g.output(g.op("Cast", y, to=TensorProto.FLOAT))
    g.output(contrib(g, "NhwcMaxPool", x, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1))
    compiler.check(g, rtol=0, atol=0)


def expect_same(g, name, build):
    """For an op that ONNX Runtime has only on GPUs. `build` writes its schema's formula in plain ops."""
    plain = PeerGraph(21)
    plain.output(build(plain))
    g.expect(name, *plain.reference({}).values())


def test_ops_of_diffusion_models(compiler):
    g = Graph()
    x, bias, skip = normal(2, 5, 12), normal(12), normal(2, 5, 12, seed=1)
    left, right = np.split(x + bias, 2, -1)
    g.expect(contrib(g, "BiasAdd", g.given(x), bias, skip), x + bias + skip)
    expect_same(
        g, contrib(g, "BiasSplitGelu", g.given(x), bias), lambda p: p.op("Mul", left, p.op("Gelu", right))
    )
    weights = normal(12, 12)
    expect_same(
        g,
        contrib(g, "GemmFastGelu", g.given(x), weights, bias),
        lambda p: p.op("Gelu", x @ weights + bias, approximate="tanh"),
    )

    image, filters, last = normal(2, 4, 6, 5), normal(12, 4, 3, 2), (0, 2, 3, 1)
    given, window = g.given(image.transpose(last)), {"pads": [1, 0, 0, 1], "strides": [1, 2]}

    def convolved(p):
        return p.op("Transpose", p.op("Conv", image, filters, bias, **window), perm=last)

    expect_same(g, contrib(g, "NhwcConv", given, filters.transpose(last), bias, **window), convolved)
    residual = normal(2, 5, 3, 12)
    y = contrib(g, "NhwcFusedConv", given, filters, bias, residual, activation="Relu", **window)
    expect_same(g, y, lambda p: p.op("Relu", p.op("Add", convolved(p), residual)))
    compiler.check(g)


@pytest.mark.parametrize("last", [0, 1])
def test_group_norms(compiler, last):
    x, (gamma, beta, bias) = normal(2, 3, 5, 6), normal(3, 6)

    def laid_out(image):
        return image if last or image.ndim != 4 else image.transpose(0, 3, 1, 2)

    def normalized(image):
        groups = image.reshape(2, 15, 2, 3)
        centered = groups - groups.mean((1, 3), keepdims=True)
        return laid_out(
            (centered / np.sqrt(groups.var((1, 3), keepdims=True) + 0.1)).reshape(x.shape) * gamma + beta
        )

    g = Graph()
    operands, options = (
        (g.given(laid_out(x)), gamma, beta),
        {"groups": 2, "epsilon": 0.1, "channels_last": last},
    )
    g.expect(
        contrib(g, "GroupNorm", *operands, activation=1, **options),
        normalized(x) / (1 + np.exp(-normalized(x))),
    )
    for skip in (normal(2, 3, 5, 6, seed=1), normal(2, 1, 1, 6), normal(2, 6)):
        y, total = contrib(
            g, "SkipGroupNorm", *operands, laid_out(skip), bias, activation=0, outputs=2, **options
        )
        expected = x + (skip if skip.ndim == 4 else skip[:, None, None]) + bias
        g.expect(y, normalized(expected))
        g.expect(total, laid_out(expected))
    compiler.check(g)


@pytest.mark.parametrize(("direction", "by_column"), [("forward", False), ("bidirectional", True)])
def test_quantized_lstm(compiler, direction, by_column):
    count = 1 + (direction == "bidirectional")
    shape = (count, 20) if by_column else (count,)
    g = PeerGraph()
    weights = (codes(count, depth, 20, dtype=np.int8, bits=7) for depth in (7, 5))
    states = (g.given(normal(count, 2, 5, seed=seed)) for seed in (0, 1))
    operands = (
        g.given(normal(4, 2, 7), ["steps", 2, 7]),
        *weights,
        normal(count, 40),
        None,
        *states,
        normal(count, 15),
    )
    parameters = scales(*shape) / 5, np.zeros(shape, np.int8), scales(*shape) / 7, np.zeros(shape, np.int8)
    g.output(
        *contrib(
            g, "DynamicQuantizeLSTM", *operands, *parameters, hidden_size=5, direction=direction, outputs=3
        )
    )
    unsigned = codes(count, 7, 20), codes(count, 5, 20), *[None] * 5
    parameters = (
        scales(count) / 9,
        np.full(count, 125, np.uint8),
        scales(count) / 11,
        np.full(count, 131, np.uint8),
    )
    options = {"hidden_size": 5, "direction": direction, "clip": 2.0, "input_forget": 1}
    g.output(contrib(g, "DynamicQuantizeLSTM", operands[0], *unsigned, *parameters, **options))
    compiler.check(g, atol=1e-4)


def test_what_is_not_honoured_is_refused(cpu_compiler):
    x, image = normal(4, 4), normal(1, 4, 4, 4)
    for op, operands, options, cause in [
        ("FusedGemm", (x, x), {"activation": "Relu", "activation_alpha": 1.0}, "'activation_alpha'"),
        ("FusedGemm", (x, x), {"activation": "Cube"}, "the activation 'Cube'"),
        ("FusedConv", (image, image), {"activation": "Clip"}, "Clip needs 2 activation_params"),
        ("BiasGelu", (x, normal(3)), {}, "the size of the bias"),
        ("GroupNorm", (image, x[0], x[0]), {"groups": 3, "activation": 0}, "the channels"),
        ("SkipLayerNormalization", (x, x, x), {}, "its rank must be 1"),
    ]:
        g = Graph()
        g.output(contrib(g, op, *operands, **options))
        assert cause in cpu_compiler.error(g)
