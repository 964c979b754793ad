"""Integer arithmetic is exact, wraps, and never traps."""

import numpy as np
import pytest
from harness import Graph
from onnx import TensorProto, helper

DTYPES = [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64]


def edges(dtype):
    limits = np.iinfo(dtype)
    values = {
        0,
        1,
        2,
        3,
        7,
        -1,
        -2,
        -7,
        limits.min,
        limits.min + 1,
        limits.max,
        limits.max - 1,
        limits.max // 3,
    }
    return sorted(v for v in values if limits.min <= v <= limits.max)


def table(function, dtype):
    """`function` on every pair of edge values, in Python's integers, and then wrapped."""
    wrapped = [[function(a, b) % 2**64 for b in edges(dtype)] for a in edges(dtype)]
    return np.array(wrapped, np.uint64).astype(dtype)


def quotient(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("dtype", DTYPES)
def test_arithmetic_on_edge_values(compiler, dtype):
    g = Graph()
    x = np.array(edges(dtype), dtype)
    rows, columns = g.given(x[:, None]), g.given(x)
    functions = {
        "Add": lambda a, b: a + b,
        "Sub": lambda a, b: a - b,
        "Mul": lambda a, b: a * b,
        "Div": quotient,
        "Mod": lambda a, b: a % b if b else 0,
        "Min": min,
        "Max": max,
        "BitwiseXor": lambda a, b: a ^ b,
    }
    for op_type, function in functions.items():
        g.expect(g.op(op_type, rows, columns), table(function, dtype))
    g.expect(
        g.op("Mod", rows, columns, fmod=1), table(lambda a, b: a - b * quotient(a, b) if b else 0, dtype)
    )
    g.expect(g.op("Less", rows, columns), x[:, None] < x)
    g.expect(g.op("Abs", columns), np.abs(x))
    g.expect(g.op("Sign", columns), np.sign(x))
    compiler.check(g)


def test_folded_division_agrees_with_run_time_division(compiler):
    g = Graph()
    x = np.int64([7, -7, 2**62 + 1, -(2**63)])
    for divisor in (2, -2, 3, -1, 0):
        expected = np.array([quotient(int(a), divisor) % 2**64 for a in x], np.uint64).astype(np.int64)
        g.expect(g.op("Div", x, divisor), expected)
        g.expect(g.op("Div", g.given(x), divisor), expected)
    compiler.check(g)


def test_floats_saturate(compiler):
    g = Graph()
    x = np.float32([0, 0.9, -0.9, 2.5, -2.5, 200, -200, 7e4, 3e9, -3e9, 1e19, 1e30, np.inf, -np.inf, np.nan])
    name = g.given(x)
    for dtype in DTYPES:
        limits = np.iinfo(dtype)
        expected = [0 if np.isnan(v) else int(min(max(float(v), limits.min), limits.max)) for v in x]
        g.expect(
            g.op("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))), np.array(expected, dtype)
        )
    compiler.check(g)


def test_casts_follow_the_sign_of_their_source(compiler):
    g = Graph()
    for dtype in (np.int8, np.uint8, np.uint32, np.int64, np.uint64):
        x = np.array(edges(dtype), dtype)
        for to in (TensorProto.INT16, TensorProto.INT64, TensorProto.FLOAT, TensorProto.BOOL):
            g.output(g.op("Cast", g.given(x), to=to), g.op("Cast", x, to=to))
    g.output(*(g.op("Cast", g.given([True, False]), to=to) for to in (TensorProto.INT8, TensorProto.FLOAT16)))
    compiler.check(g, rtol=0, atol=0)


def test_shifts_powers_and_logic(compiler):
    g = Graph()
    x, by = g.given(np.uint8([1, 255, 129, 77, 3])), g.given(np.uint8([7, 1, 0, 8, 200]))
    g.expect(g.op("BitShift", x, by, direction="LEFT"), np.uint8([128, 254, 129, 0, 0]))
    g.expect(g.op("BitShift", x, by, direction="RIGHT"), np.uint8([0, 127, 129, 0, 0]))
    powers = g.op("Pow", g.given(np.int64([3, -2, 0, 5, -1])), g.given(np.int64([39, 5, 0, -1, -3])))
    g.expect(powers, np.int64([3**39, -32, 1, 0, -1]))
    p, q = g.given(np.arange(37) % 2 == 0), g.given(np.arange(37) % 3 == 0)
    g.output(g.op("And", p, q), g.op("Or", p, q), g.op("Xor", p, q), g.op("Not", p), g.op("Equal", p, q))
    compiler.check(g)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32])
def test_division_is_exact_beside_every_multiple(cpu_compiler, dtype):
    limits, random = np.iinfo(dtype), np.random.default_rng(0)
    edges = np.array([limits.min, limits.min + 1, -1, 0, 1, 2, 3, limits.max - 1, limits.max])
    y = random.integers(limits.min, limits.max, 1009) >> random.integers(0, limits.bits, 1009)
    x = random.integers(limits.min, limits.max, 1009) // np.where(y, y, 1) * y + random.integers(-1, 2, 1009)
    x, y = np.r_[np.repeat(edges, 9), x].astype(dtype), np.r_[np.tile(edges, 9), y].astype(dtype)
    a, b = x.astype(np.int64), np.where(y, y, 1).astype(np.int64)
    g = Graph()
    operands = g.given(x, ["n"]), g.given(y, ["n"])
    g.expect(g.op("Div", *operands), np.where(y, (a - np.fmod(a, b)) // b, 0).astype(dtype))
    g.expect(g.op("Mod", *operands), (a % b).astype(dtype))
    cpu_compiler.check(g)
