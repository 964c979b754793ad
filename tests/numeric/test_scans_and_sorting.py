"""Running totals and TopK, on rows that are short, long, dynamic and empty."""

import itertools

import numpy as np
import pytest
from harness import Graph, normal, small_integers


def running_sum(x, axis, exclusive=0, reverse=0):
    x = np.flip(x, axis) if reverse else x
    totals = np.cumsum(x, axis, dtype=x.dtype) - (x if exclusive else 0)
    return np.flip(totals, axis) if reverse else totals


def test_running_sums_in_every_direction(compiler):
    g = Graph()
    cases = [((3, 5), 1), ((2, 37, 19), 1), ((19, 37), -1), ((2, 5003), 1)]
    for (shape, axis), exclusive, reverse in itertools.product(cases, (0, 1), (0, 1)):
        x = small_integers(*shape, dtype=np.int32 if exclusive else np.float32)
        y = g.op("CumSum", g.given(x), axis, exclusive=exclusive, reverse=reverse)
        g.expect(y, running_sum(x, axis, exclusive, reverse))
    compiler.check(g)


def test_running_totals_of_other_types(compiler):
    g = Graph(26)
    halves, factors = np.ones(3000, np.float16), 1 + normal(4, 21, dtype=np.float64) / 9
    factors[1, 9] = np.nan
    g.expect(g.op("CumSum", g.given(halves), 0), np.arange(1, 3001).astype(np.float16))
    g.expect(g.op("CumProd", g.given(factors), np.int32(1)), np.cumprod(factors, 1))
    g.expect(g.op("CumSum", np.arange(5000), 0), np.cumsum(np.arange(5000)))
    compiler.check(g)


def test_running_sums_of_dynamic_length(compiler):
    g = Graph()
    g.output(g.op("CumSum", g.input("x", ["rows", "n"], np.int64), 1, reverse=1, name="y"))
    module = compiler.compile(g)
    for shape in [(2, 0), (0, 3), (3, 1), (2, 511), (1, 513), (1, 30011)]:
        x = small_integers(*shape, dtype=np.int64)
        module.check({"x": x}, {"y": running_sum(x, 1, reverse=1)})


def top(x, k, axis=-1, largest=1):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    indices = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def expect_top(g, x, k, axis=-1, largest=1, operand=None):
    results = g.op("TopK", operand or g.given(x), [k], outputs=2, axis=axis, largest=largest)
    for name, expected in zip(results, top(x, k, axis, largest), strict=True):
        g.expect(name, expected)


def test_ties_go_to_the_lower_index(compiler):
    g = Graph()
    for k, axis, largest in [(0, 1, 1), (1, 1, 1), (2, 0, 0), (5, 1, 0), (37, 1, 1), (8, -1, 1)]:
        expect_top(g, small_integers(3, 37, 17), k, axis, largest)
    expect_top(g, small_integers(2, 9), 4, operand=g.constant(small_integers(2, 9)))
    compiler.check(g, rtol=0, atol=0)


def test_order_of_each_type(compiler):
    g = Graph()
    special = np.array([0.0, np.nan, -0.0, np.inf, -np.inf, 1, np.nan, -1, 0.0])
    for dtype, largest in [(np.float16, 1), (np.float32, 0), (np.float64, 1)]:
        expect_top(g, special.astype(dtype), 9, largest=largest)
    for dtype in (np.int8, np.uint8, np.uint64):
        expect_top(g, small_integers(2, 11, dtype=dtype), 6)
    compiler.check(g, rtol=0, atol=0)


def test_the_best_of_a_vocabulary(compiler):
    g = Graph()
    expect_top(g, normal(2, 50257).round(1), 50)
    compiler.check(g, rtol=0, atol=0)


def test_top_of_dynamic_length(compiler):
    g = Graph()
    x = g.input("x", ["rows", "n"])
    k = g.op("Min", g.op("Shape", x, start=1), [20])
    g.output(*g.op("TopK", x, k, outputs=2, name="y"))
    module = compiler.compile(g)
    for shape in [(2, 0), (0, 3), (3, 1), (2, 19), (2, 21), (1, 7919)]:
        x = normal(*shape).round(1)
        module.check({"x": x}, dict(zip(["y_0", "y_1"], top(x, min(shape[1], 20)), strict=True)))


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_whole_sorts_and_sifted_rows_of_any_length(compiler, dtype):
    g = Graph()
    x = g.input("x", ["rows", "n"], dtype)
    g.output(*g.op("TopK", x, g.op("Shape", x, start=1), outputs=2, name="all", largest=0))
    g.output(*g.op("TopK", x, g.op("Min", g.op("Shape", x, start=1), [3]), outputs=2, name="few"))
    module = compiler.compile(g)
    for shape in [
        (2, 0),
        (0, 3),
        (3, 1),
        (2, 15),
        (1, 17),
        (2, 63),
        (1, 64),
        (3, 129),
        (1, 511),
        (1, 513),
        (2, 1543),
    ]:
        x = (normal(*shape) * 9).round().astype(dtype)
        expected = *top(x, shape[1], largest=0), *top(x, min(shape[1], 3))
        module.check({"x": x}, dict(zip(g.outputs, expected, strict=True)))


def test_long_rows_of_each_type_along_a_middle_axis(cpu_compiler):
    g = Graph()
    special = np.resize([0.0, np.nan, -0.0, np.inf, -np.inf, 1, -np.nan, -1, 1e-42], (2, 601, 3))
    for dtype, k, largest in [(np.float16, 601, 1), (np.float32, 2, 0), (np.float64, 300, 0)]:
        expect_top(g, special.astype(dtype), k, 1, largest)
    for dtype, k in [(np.int8, 601), (np.uint32, 4), (np.uint64, 1)]:
        expect_top(g, small_integers(2, 601, 3, dtype=np.int64).astype(dtype), k, 1)
    cpu_compiler.check(g, rtol=0, atol=0)


def test_k_was_an_attribute_and_must_fit_the_axis(cpu_compiler):
    g = Graph(9)
    values, _ = g.op("TopK", g.given(normal(2, 5), ["rows", "n"], "x"), outputs=2, k=3, name="top")
    g.expect(values, top(normal(2, 5), 3)[0])
    assert "k is larger than the axis" in cpu_compiler.check(g).error({"x": normal(2, 2)})


def test_running_sums_down_columns_that_only_some_runs_cut(compiler):
    g = Graph()
    g.output(g.op("CumSum", g.input("x", ["n", "columns"]), 0, exclusive=1, name="y"))
    module = compiler.compile(g)
    for shape in [(0, 3), (3, 0), (5, 127), (3, 273), (4096, 2), (4097, 3), (4608, 1), (4609, 17)]:
        x = small_integers(*shape)
        module.check({"x": x}, {"y": running_sum(x, 0, exclusive=1)})


def test_wide_keys_that_tie_in_a_deep_heap(compiler):
    g = Graph()
    x, few = g.input("x", ["rows", "n"], np.int64), small_integers(2, 90, dtype=np.int64)
    g.output(*g.op("TopK", x, [20], outputs=2, name="y"))
    g.output(*g.op("TopK", g.given(few, name="few"), [20], outputs=2, name="z", largest=0))
    module = compiler.compile(g)
    for shape in [(2, 20), (3, 77), (1, 9001)]:
        x = (normal(*shape) * 3).round().astype(np.int64) << 40
        expected = *top(x, 20), *top(few, 20, largest=0)
        module.check({"x": x, "few": few}, dict(zip(g.outputs, expected, strict=True)))


def test_running_sums_around_short_pieces(compiler):
    """As a GPU cuts the last axis."""
    g = Graph()
    x = g.input("x", ["rows", "n"], np.float16)
    g.output(g.op("CumSum", x, 1, exclusive=1, name="y"), g.op("CumSum", x, 1, reverse=1, name="z"))
    module = compiler.compile(g)
    for length in (31, 32, 33, 1024, 1025, 1057):
        x = small_integers(2, length)
        expected = {"y": running_sum(x, 1, exclusive=1), "z": running_sum(x, 1, reverse=1)}
        module.check(
            {"x": x.astype(np.float16)}, {name: y.astype(np.float16) for name, y in expected.items()}
        )


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.int64, marks=pytest.mark.full)])
def test_a_row_too_long_for_a_gpu_to_count(compiler, dtype):
    g = Graph()
    expect_top(g, (normal(8209) * 99).round().astype(dtype), 700)
    compiler.check(g, rtol=0, atol=0)
