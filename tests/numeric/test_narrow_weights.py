"""Narrow weights are decoded by the kernels, so that a module is no larger than its model."""

import ml_dtypes
import numpy as np
import pytest
from harness import Graph, PeerGraph, small_integers
from onnx import TensorProto

DEPTH, COLUMNS, BLOCK = 256, 208, 32
QUANTIZED = ["int8", "uint8", "int4", "uint4", "int2", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"]


def narrow(name, *shape, seed=0):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    if "float" in name:
        return (small_integers(*shape, seed=seed) / 2).astype(dtype)
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng([seed, *shape]).integers(limits.min, limits.max + 1, shape).astype(dtype)


def scales(*shape):
    return np.float32(2.0 ** (small_integers(*shape) // 2))


def assert_stays_narrow(module, graph):
    stored = sum(len(tensor.raw_data) for tensor in graph.initializers)
    for target in module.descriptor()["targets"]:
        assert target["weight_bytes"] <= 1.1 * stored, target["name"]


def rows_of(depth):
    return [{"x": small_integers(rows, depth)} for rows in (1, 5, 29)]


@pytest.mark.parametrize("name", QUANTIZED)
def test_blocked_weights(compiler, name):
    g = Graph(25)
    parameters = [scales(DEPTH // BLOCK, COLUMNS)]
    if "int" in name:
        parameters.append(narrow(name, DEPTH // BLOCK, COLUMNS, seed=1))
    weights = g.op("DequantizeLinear", narrow(name, DEPTH, COLUMNS), *parameters, axis=0, block_size=BLOCK)
    g.output(g.op("MatMul", g.input("x", ["rows", DEPTH]), weights))
    assert_stays_narrow(compiler.check(g, *rows_of(DEPTH)), g)


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_halves_that_are_cast_to_floats(compiler, name):
    g = Graph()
    weights = g.op("Cast", narrow(name, DEPTH, COLUMNS), to=TensorProto.FLOAT)
    g.output(g.op("MatMul", g.input("x", ["rows", DEPTH]), weights))
    assert_stays_narrow(compiler.check(g, *rows_of(DEPTH)), g)


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
def test_filters_with_float_images(compiler, op_type):
    g = PeerGraph()
    filters = g.op("DequantizeLinear", narrow("int8", 32, 32, 3, 3), scales(32), axis=int(op_type != "Conv"))
    strides = {"strides": [2, 2]} if op_type != "Conv" else {}
    image = g.op("Relu", g.given(small_integers(1, 32, 20, 24)))
    g.output(g.op(op_type, image, filters, pads=[1] * 4, **strides))
    module = compiler.check(g)
    # The phases of a transposed window of 3 are padded to windows of 2.
    assert module.descriptor()["targets"][0]["weight_bytes"] < 32 * 32 * (10 if op_type == "Conv" else 18)


@pytest.mark.parametrize("name", ["int8", "uint4"])
def test_a_table_that_is_looked_up_and_multiplied_is_stored_once(compiler, name):
    g = Graph(25)
    codes, scale = narrow(name, COLUMNS, DEPTH), scales(COLUMNS, DEPTH // BLOCK)
    table = g.op("DequantizeLinear", codes, scale, axis=1, block_size=BLOCK)
    rows = g.op("Gather", table, g.given(np.array([0, 207, 17, -2, 100])))
    g.output(rows, g.op("MatMul", rows, g.op("Transpose", table)))
    assert_stays_narrow(compiler.check(g), g)


@pytest.mark.parametrize("level", [0, 4])
def test_a_chat_models_embedding_is_stored_once(compiler, level):
    g = PeerGraph()
    packed = g.constant(narrow("uint8", COLUMNS, DEPTH // BLOCK, BLOCK // 2))
    scale = g.constant(scales(COLUMNS, DEPTH // BLOCK))
    sizes = {"domain": "com.microsoft", "bits": 4, "block_size": BLOCK}
    table, ids = g.op("Reshape", packed, [COLUMNS, DEPTH // 2]), g.given(np.array([[0, 207, 17]]))
    g.output(g.op("GatherBlockQuantized", table, ids, scale, gather_axis=0, quantize_axis=1, **sizes))
    x = small_integers(3, DEPTH)
    x[:, ::BLOCK] = 127  # so that rounding a block to bytes changes nothing
    g.output(
        g.op("MatMulNBits", g.given(x), packed, scale, N=COLUMNS, K=DEPTH, accuracy_level=level, **sizes)
    )
    assert_stays_narrow(compiler.check(g), g)


def test_weights_that_two_products_read_are_stored_once(compiler):
    g = Graph()
    weights = g.op("DequantizeLinear", narrow("int8", DEPTH, COLUMNS), scales(COLUMNS), axis=1)
    g.output(*(g.op("MatMul", g.given(small_integers(rows, DEPTH)), weights) for rows in (2, 40)))
    assert_stays_narrow(compiler.check(g), g)


@pytest.mark.parametrize("name", ["int8", "uint8"])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_table_that_an_integer_product_reads_is_stored_once(cpu_compiler, name, is_transposed):
    g = Graph()
    table, zero = g.constant(narrow(name, DEPTH, DEPTH)), np.dtype(name).type(5)
    rows = g.op("Gather", table, g.given(np.array([0, 207, 17, -2, 100])))
    g.output(g.op("DequantizeLinear", rows, 0.5, zero))
    weights = g.op("Transpose", table) if is_transposed else table
    g.output(g.op("MatMulInteger", g.given(narrow("uint8", 20, DEPTH)), weights, np.uint8(3), zero))
    assert_stays_narrow(cpu_compiler.check(g), g)
