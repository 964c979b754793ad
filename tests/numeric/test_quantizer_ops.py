"""The com.microsoft ops that ONNX Runtime's quantizers write, and the search for a tensor's range."""

import re
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import Graph, PeerGraph, codes, contrib, normal, scales, small_integers
from onnx import TensorProto, helper


def imported(compiler, g):
    compiler.compile(g, "--dump-ir", compiler.folder / "ir")
    return min((compiler.folder / "ir").glob("*.mlir")).read_text()


def nibbles(packed):
    return np.float32(np.stack([packed & 15, packed >> 4], -1).reshape(len(packed), -1))


def packed_weights(columns, depth, bits, block_size, dtype=np.float32):
    """B, its scales and its packed zero points, and the attributes."""
    blocks = -(-depth // block_size)
    tensors = codes(columns, blocks, block_size * bits // 8), scales(columns, blocks, dtype=dtype)
    attributes = {"N": columns, "K": depth, "bits": bits, "block_size": block_size}
    return *tensors, codes(columns, -(-blocks * bits // 8)), attributes


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("depth", [64, 75])
def test_packed_weights(compiler, bits, depth):
    weights, scale, zero, attributes = packed_weights(19, depth, bits, 16)
    g = PeerGraph()
    x = g.given(small_integers(2, 3, depth), ["batch", "rows", depth])
    g.output(
        contrib(g, "MatMulNBits", x, weights, scale, **attributes),
        contrib(g, "MatMulNBits", x, weights, scale, zero, None, normal(19), accuracy_level=1, **attributes),
        contrib(g, "MatMulNBits", x, g.given(weights), g.given(scale), g.given(zero), **attributes),
        contrib(
            g,
            "MatMulNBits",
            g.given(small_integers(depth)),
            weights,
            scale.ravel(),
            zero.ravel(),
            **attributes,
        ),
    )
    compiler.check(g)


def test_float_zero_points_and_shuffled_blocks(compiler):
    weights, scale, zero, attributes = packed_weights(7, 64, 4, 16)
    in_order = np.arange(64, dtype=np.int32) // 16
    shuffled = np.random.default_rng(0).permutation(in_order)
    g = PeerGraph()
    x = small_integers(5, 64)
    operands = g.given(x), weights, scale
    g.output(contrib(g, "MatMulNBits", *operands, normal(7, 4) + 8, **attributes))
    g.output(contrib(g, "MatMulNBits", *operands, None, g.given(shuffled), **attributes))
    # Given g_idx, ONNX Runtime 1.32 ignores packed zero points.
    for blocks in (shuffled, in_order):
        dense = (nibbles(weights) - nibbles(zero)[:, blocks]) * scale[:, blocks]
        g.expect(contrib(g, "MatMulNBits", *operands, zero, blocks, **attributes), x @ dense.T)
    compiler.check(g, atol=1e-4)


def test_packed_weights_in_16_bits(compiler):
    weights, scale, zero, attributes = packed_weights(17, 96, 4, 32, np.float16)
    g = PeerGraph()
    x, bias = g.given(small_integers(5, 96, dtype=np.float16)), small_integers(17, dtype=np.float16)
    g.output(contrib(g, "MatMulNBits", x, weights, scale, zero, None, bias, **attributes))
    g.output(contrib(g, "MatMulNBits", x, weights[:0], scale, None, None, bias, **attributes))
    compiler.check(g, rtol=2e-3, atol=2e-2)


@pytest.mark.parametrize("level", range(5))
def test_only_accuracy_level_4_permits_int8(cpu_compiler, level):
    weights, scale, _, attributes = packed_weights(16, 64, 4, 32)
    x = normal(3, 64)
    dense = (nibbles(weights) - 8) * scale.repeat(32, 1)
    g = Graph()
    y = contrib(g, "MatMulNBits", g.given(x), weights, scale, accuracy_level=level, **attributes)
    g.expect(y, x @ dense.T)
    assert ('precision = "int8"' in imported(cpu_compiler, g)) == (level == 4)
    # Rounding moves an activation by at most half a step of its row's range.
    cpu_compiler.check(g, atol=abs(x).max() / 254 * abs(dense).sum(1).max() if level == 4 else 1e-5)


@pytest.mark.parametrize("kind", [0, 1], ids=["fp4", "nf4"])
def test_weights_of_bitsandbytes(compiler, kind):
    g = PeerGraph()
    for columns, depth in [(7, 37), (256, 512)]:
        count = columns * depth
        operands = g.given(normal(2, 3, depth)), codes(-(-count // 2)), scales(-(-count // 32))
        g.output(contrib(g, "MatMulBnb4", *operands, N=columns, K=depth, block_size=32, quant_type=kind))
    assert compiler.check(g).descriptor()["targets"][0]["weight_bytes"] < 256 * 512


def test_a_tied_embedding_is_one_constant(cpu_compiler):
    weights, scale, zero, attributes = packed_weights(37, 96, 4, 32)
    g = PeerGraph()
    weights, ids = g.constant(weights), g.given(np.int64([[36, 0, 5]]))
    x = contrib(
        g, "GatherBlockQuantized", g.op("Reshape", weights, [37, 48]), ids, scale, zero, block_size=32
    )
    g.output(contrib(g, "MatMulNBits", x, weights, scale, zero, **attributes))
    assert len(re.findall(r"arith.constant .*tensor<37x96xi8>", imported(cpu_compiler, g))) == 1
    cpu_compiler.check(g)


def test_quantized_tables(compiler):
    g = PeerGraph(23)
    ids = g.given(np.int32([[4, -1], [0, 5], [-6, -5]]))
    for bits in (2, 4, 8):
        table = codes(5, 2, 48 * bits // 8)
        options = {"bits": bits, "block_size": 16, "quantize_axis": 2}
        g.output(contrib(g, "GatherBlockQuantized", table, ids, scales(5, 2, 3), **options))
        zero = codes(5, 2, -(-3 * bits // 8))
        g.output(contrib(g, "GatherBlockQuantized", g.given(table), ids, scales(5, 2, 3), zero, **options))
    for dtype in (ml_dtypes.int4, ml_dtypes.uint4):
        table, zero = codes(37, 5, bits=4).astype(dtype), codes(3, 5, bits=4).astype(dtype)
        for axis, zeros in [(0, None), (1, zero)]:
            options = {"block_size": 16, "quantize_axis": 0, "gather_axis": axis}
            g.output(
                contrib(
                    g, "GatherBlockQuantized", table, ids, scales(3, 5, dtype=np.float16), zeros, **options
                )
            )
    table = normal(5, 7).astype(ml_dtypes.float8_e4m3fn)
    g.output(contrib(g, "GatherBlockQuantized", table, ids, scales(5, 1), block_size=0))
    compiler.check(g)


def test_bad_packed_weights_are_named(cpu_compiler):
    weights, scale, _, attributes = packed_weights(4, 32, 4, 16)
    for changes, cause in [
        ({"bits": 3}, "bits = 3 is not supported"),
        ({"N": 5}, "the size of B"),
        ({"K": 30}, "the inner sizes"),
        ({"block_size": 0}, "block_size = 0 is out of range"),
        ({"weight_prepacked": 1}, "CUDA kernel's own layout"),
    ]:
        g = Graph()
        g.output(contrib(g, "MatMulNBits", g.input("x", [2, 32]), weights, scale, **attributes | changes))
        assert cause in cpu_compiler.error(g)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_ops_between_dequantizing_and_quantizing(compiler, dtype):
    """Two roundings of a float near a tie may differ by a step, so the results are compared as floats."""
    g = PeerGraph()
    middle = 128 if dtype == np.uint8 else 0
    a = g.given(codes(2, 3, 5, 6, dtype=dtype)), 0.0213, dtype(middle - 9)
    b = g.given(codes(2, 3, 5, 6, dtype=dtype, seed=1)), 0.0371, dtype(middle + 17)
    y, unit = (0.0297, dtype(middle + 3)), (1 / 256, dtype(middle - 128))
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
    results = [
        contrib(g, "QLinearAdd", *a, *b, *y),
        contrib(g, "QLinearMul", *a, codes(6, dtype=dtype), 0.0117, dtype(0), *y),
        contrib(g, "QLinearAveragePool", *a, *y, **window),
        contrib(g, "QLinearAveragePool", *a, *y, channels_last=1, count_include_pad=1, **window),
        contrib(g, "QLinearGlobalAveragePool", *a, 0.0031, y[1]),
        contrib(g, "QLinearGlobalAveragePool", *a, 0.0031, y[1], channels_last=1),
        contrib(g, "QLinearConcat", *y, *a, *b, *a, axis=1),
        contrib(g, "QLinearSigmoid", *a, *unit),
        contrib(g, "QLinearLeakyRelu", *a, *y, alpha=0.2),
        contrib(g, "QLinearSoftmax", *a, *unit, opset=13, axis=1),
        contrib(g, "QLinearSoftmax", *a, *unit, opset=11, axis=2),
        contrib(g, "QLinearSoftmax", *a, *unit, opset=11),
        contrib(g, "QLinearWhere", g.given(codes(5, 1) > 128), *a, *b, *y),
        contrib(
            g, "QuantizeLinear", contrib(g, "DequantizeLinear", *a), scales(5), codes(5, dtype=dtype), axis=2
        ),
    ]
    g.output(*(g.op("Cast", result, to=TensorProto.FLOAT) for result in results))
    compiler.check(g, rtol=0, atol=1)


def test_a_quantized_mean(compiler):
    x = codes(3, 4, 5)
    g = Graph()
    y = contrib(
        g, "QLinearReduceMean", g.given(x), 0.5, np.uint8(100), 0.5, np.uint8(100), axes=[1], keepdims=0
    )
    g.expect(y, np.uint8(np.rint(x.mean(1))))
    compiler.check(g)


@pytest.mark.parametrize("flips", [0, 1])
def test_quantized_gemm(compiler, flips):
    x, weights, zero, scale = codes(5, 37), codes(37, 19, dtype=np.int8), codes(19, dtype=np.int8), scales(19)
    bias = np.int32(normal(19) * 1000)
    real = np.float32((np.int32(x) - 7) @ (np.int32(weights) - zero) + bias) * scale / 8
    g = Graph()
    operands = (
        g.given(x.T if flips else x),
        0.25,
        np.uint8(7),
        weights.T if flips else weights,
        scale,
        zero,
        bias,
    )
    options = {"alpha": 0.5, "transA": flips, "transB": flips}
    g.expect(contrib(g, "QGemm", *operands, **options), real)
    g.expect(
        contrib(g, "QGemm", *operands, 16.0, np.int8(-3), **options),
        np.int8(np.clip(np.rint(real / 16) - 3, -128, 127)),
    )
    compiler.check(g)


def test_integer_products_with_float_results(compiler):
    """The weights have 7 bits, with which ONNX Runtime's sums do not saturate."""
    weights, zero, scale = codes(37, 19, dtype=np.int8, bits=7), codes(19, dtype=np.int8, bits=4), scales(19)
    g = PeerGraph()
    steps, x = g.given(codes(2, 5, 37)), g.given(normal(2, 5, 37))
    g.output(
        contrib(g, "MatMulIntegerToFloat", steps, weights, 0.25, scale, np.uint8(99), zero, normal(19)),
        contrib(g, "MatMulIntegerToFloat", steps, weights, 0.25, 0.125),
        contrib(g, "DynamicQuantizeMatMul", x, weights, scale, zero, normal(19)),
        contrib(g, "DynamicQuantizeMatMul", x, weights, 0.125),
    )
    compiler.check(g, atol=1e-4)


def expected_range(x):
    least, greatest = x.min(initial=0), x.max(initial=0)
    scale = (greatest - least) / np.float32(255) if greatest > least else np.float32(1)
    zero = np.rint(-least / scale)
    return {"q_0": np.uint8(np.clip(np.rint(x / scale) + zero, 0, 255)), "q_1": scale, "q_2": np.uint8(zero)}


@pytest.mark.parametrize(
    ("declared", "shapes"),
    [
        ([], [()]),
        ([0, 5], [(0, 5)]),
        ([4096], [(4096,)]),
        ([8209], [(8209,)]),
        ([2, 13, 384], [(2, 13, 384)]),
        ([1, 211, 7, 7], [(1, 211, 7, 7)]),
        (["n"], [(0,), (1,), (4097,)]),
        (["rows", 3], [(0, 3), (1, 3), (1999, 3)]),
        (["rows", "n"], [(0, 3), (3, 0), (7, 131)]),
    ],
)
def test_the_range_of_a_tensor_is_found_wherever_it_lies(compiler, declared, shapes):
    g = Graph()
    g.output(*g.op("DynamicQuantizeLinear", g.input("x", declared), outputs=3, name="q"))
    module = compiler.compile(g)
    for shape in shapes:
        for sign in (1, -1):
            x = normal(*shape)
            x.reshape(-1)[:1], x.reshape(-1)[-1:] = 9 * sign, -7 * sign
            module.check({"x": x}, expected_range(x), rtol=0, atol=0)


def test_a_network_as_the_quantizer_writes_it(cpu_compiler, tmp_path):
    quantization = pytest.importorskip("onnxruntime.quantization")
    g = Graph(17)
    x = g.op(
        "LeakyRelu", g.op("Conv", g.input("x", [2, 3, 8, 8]), normal(4, 3, 3, 3) / 5, normal(4), pads=[1] * 4)
    )
    x = g.op("Concat", g.op("Mul", x, g.op("Sigmoid", x)), g.op("Add", x, normal(4, 1, 1)), axis=1)
    x = g.op("GlobalAveragePool", g.op("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2]))
    g.output(g.op("Softmax", g.op("Gemm", g.op("Flatten", x), normal(5, 8), normal(5), transB=1), name="y"))
    model, feeds = g.model(), {"x": normal(2, 3, 8, 8)}
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [2, 5]))
    batches = iter([feeds])
    path = tmp_path / "quantized.onnx"
    quantization.quantize_static(
        model,
        path,
        SimpleNamespace(get_next=lambda: next(batches, None)),
        quantization.QuantFormat.QOperator,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QUInt8,
    )
    assert sum(node.domain == "com.microsoft" for node in onnx.load(path).graph.node) == 9
    (expected,) = pytest.importorskip("onnxruntime").InferenceSession(path).run(None, feeds)
    cpu_compiler.compile(path).check(feeds, {"y": expected}, atol=1 / 256)
