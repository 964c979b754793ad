"""Reductions, searches and running sums."""

import numpy as np
import pytest
from harness import Graph, coordinates, normal, small_integers

REDUCERS = {"ReduceSum": np.sum, "ReduceMax": np.max, "ReduceMin": np.min, "ReduceMean": np.mean}


@pytest.mark.parametrize("op_type", REDUCERS)
def test_each_set_of_axes(compiler, op_type):
    g = Graph()
    x = small_integers(5, 17, 33) + coordinates(5, 17, 33) // 7
    name = g.given(x)
    for keep, axes in enumerate([(0,), (1,), (-1,), (0, 2), (1, 2), (0, 1, 2)]):
        g.expect(g.op(op_type, name, axes, keepdims=keep % 2), REDUCERS[op_type](x, axes, keepdims=keep % 2))
    compiler.check(g)


def test_dynamic_sizes(compiler):
    g = Graph()
    x = g.input("x", ["rows", "columns"])
    g.output(
        g.op("ReduceSum", x, [1]), g.op("ReduceSum", x, [0]), g.op("ReduceSum", x), g.op("ReduceMax", x, [1])
    )
    sizes = [(1, 1), (3, 7), (2, 31), (33, 65), (2, 1031), (257, 3)]
    compiler.check(g, *({"x": small_integers(*size)} for size in sizes), rtol=0, atol=0)


@pytest.mark.parametrize("shape", [[2, 0], [2, "n"]], ids=["static", "dynamic"])
def test_nothing_reduces_to_the_identity(compiler, shape):
    g = Graph()
    x = g.given(np.zeros((2, 0), np.float32), shape)
    identities = {
        "Sum": 0,
        "Prod": 1,
        "Max": -np.inf,
        "Min": np.inf,
        "L2": 0,
        "LogSumExp": -np.inf,
        "Mean": np.nan,
    }
    for name, identity in identities.items():
        g.expect(g.op("Reduce" + name, x, [1]), np.full((2, 1), identity, np.float32))
    g.expect(g.op("ReduceSum", x, [0]), np.zeros((1, 0), np.float32))
    compiler.check(g)


def test_composite_reductions(compiler):
    g = Graph()
    x = g.given(abs(normal(3, 19)) + 0.5)
    for name in ("L1", "L2", "LogSum", "LogSumExp", "Prod", "SumSquare"):
        g.output(g.op("Reduce" + name, x, [1], keepdims=0))
    huge = np.float32([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0]])
    g.expect(
        g.op("ReduceLogSumExp", g.given(huge), [1], keepdims=0),
        np.float32([1000 + np.log(2), -np.inf, np.inf]),
    )
    g.output(g.op("ReduceSum", x, noop_with_empty_axes=1))
    compiler.check(g)


def test_axes_are_an_attribute_in_old_opsets(cpu_compiler):
    g = Graph(opset=11)
    x = g.given(normal(3, 4, 5))
    g.output(
        g.op("ReduceSum", x, axes=[-1, 0]), g.op("ReduceMean", x, axes=[1], keepdims=0), g.op("ReduceMax", x)
    )
    cpu_compiler.check(g)


def test_nan_propagates_from_any_position(compiler):
    g = Graph()
    x = normal(38, 37)
    x[np.arange(37), np.arange(37)] = np.nan
    for op_type in ("ReduceMax", "ReduceMin"):
        for axis in (0, 1):
            g.expect(g.op(op_type, g.given(x), [axis], keepdims=0), REDUCERS[op_type](x, axis))
    compiler.check(g)


def test_integers_and_booleans(compiler):
    g = Graph()
    for dtype in (np.int8, np.uint8, np.int32, np.uint64, bool):
        x = small_integers(3, 41, dtype=dtype)
        g.expect(g.op("ReduceMax", g.given(x), [1], keepdims=0), x.max(1))
        g.expect(g.op("ReduceMin", g.given(x), [0], keepdims=0), x.min(0))
    large = np.int64([[2**53, 1, 2**60], [-(2**62), -1, 0]])
    g.expect(g.op("ReduceSum", g.given(large), [1], keepdims=0), large.sum(1))
    compiler.check(g)


def test_f16_sums_are_f32(compiler):
    g = Graph()
    x = g.given(np.full((2, 5000), 100, np.float16))
    g.expect(g.op("ReduceMean", x, [1], keepdims=0), np.float16([100, 100]))
    compiler.check(g, rtol=0)


def test_ties_go_to_the_first_unless_asked(compiler):
    g = Graph()
    x = g.given(small_integers(13, 67))
    for op_type in ("ArgMax", "ArgMin"):
        g.output(g.op(op_type, x, axis=0), g.op(op_type, x, axis=1, keepdims=0))
        g.output(g.op(op_type, x, axis=-1, select_last_index=1))
    g.output(g.op("ArgMax", g.given(np.float32([1, np.nan, 9, np.nan]))), g.op("Hardmax", x))
    compiler.check(g)


def test_running_sums(compiler):
    g = Graph()
    x = g.given(small_integers(5, 19, dtype=np.int64), [5, "n"])
    for axis, exclusive, reverse in [(1, 0, 0), (0, 1, 0), (-1, 0, 1), (1, 1, 1)]:
        g.output(g.op("CumSum", x, axis, exclusive=exclusive, reverse=reverse))
    compiler.check(g)


def test_a_gpu_cuts_a_long_reduction_of_any_length(compiler):
    g = Graph()
    x, prime = g.input("x", ["rows", "n"]), small_integers(8209)
    g.output(g.op("ReduceSum", x, keepdims=0, name="sum"), g.op("ReduceMax", x, keepdims=0, name="most"))
    g.output(g.op("ReduceSum", g.given(prime, name="prime"), keepdims=0, name="fixed"))
    module = compiler.compile(g)
    for shape in [(0, 3), (1, 1), (64, 64), (17, 241), (3, 4099)]:
        x = small_integers(*shape) - 99
        expected = {"sum": x.sum(), "most": x.max(initial=-np.inf), "fixed": prime.sum()}
        module.check({"x": x, "prime": prime}, {name: np.asarray(y) for name, y in expected.items()})
