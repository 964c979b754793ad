"""Chains of ops whose index expressions, kernels or number of kernels would grow without bound."""

import re

import numpy as np
import pytest
from harness import Graph, coordinates, small_integers, tilewright


def shuffled(g, x, step):
    return g.op("Transpose", g.op("Reshape", x, [-1, (3, 5, 4, 2)[step % 4]]))


def test_reshapes_and_transposes(compiler):
    g = Graph()
    x = g.given(coordinates(7, 60), ["rows", 60])
    for step in range(40):
        x = shuffled(g, x, step)
    g.output(x)
    compiler.check(g)


def test_reshapes_and_transposes_in_an_epilogue(compiler):
    g = Graph()
    x = g.op("MatMul", g.given(small_integers(7, 16)), small_integers(16, 60))
    for step in range(30):
        x = g.op("Neg", shuffled(g, x, step))
    g.output(x)
    compiler.check(g)


def test_reflecting_pads(compiler):
    g = Graph()
    x = g.given(coordinates(3), ["length"])
    for _ in range(16):
        x = g.op("Pad", x, [1, 1], mode="reflect")
    g.output(x)
    compiler.check(g)


def test_slices(compiler):
    g = Graph()
    x = g.given(coordinates(405), ["length"])
    for _ in range(200):
        x = g.op("Slice", x, [1], [-1])
    g.output(x)
    compiler.check(g, {}, {"input0": coordinates(399)})


def test_gathers(compiler):
    g = Graph()
    x, order = g.given(coordinates(7), ["length"]), g.given(np.roll(np.arange(7), 1), ["length"])
    for _ in range(100):
        x = g.op("Gather", x, order)
    g.output(x)
    compiler.check(g)


def kernel_counts(module):
    """Of the distinct kernels, and of their dispatches."""
    return tuple(
        map(int, re.search(r"(\d+) kernels? in (\d+)", tilewright("inspect", module.path).stdout).groups())
    )


def unrolled_layer(steps, take, rows="rows"):
    g = Graph()
    x, states = g.given(small_integers(3, steps, 8), [rows, steps, 8]), []
    state, weights = take(g, x, 0), np.roll(np.eye(8, dtype=np.float32), 1, 0)
    for step in range(1, steps):
        state = g.op("Sub", take(g, x, step), g.op("Relu", g.op("MatMul", state, weights)))
        states.append(state)
    g.output(g.op("Concat", *states, axis=1))
    return g


STEP_READERS = {
    "gather": lambda g, x, step: g.op("Gather", x, step, axis=1),
    "backwards": lambda g, x, step: g.op("Gather", x, -1 - step, axis=1),
    "slice": lambda g, x, step: g.op("Slice", g.op("Flatten", x), [8 * step], [8 * step + 8], [1]),
}


@pytest.mark.parametrize("rows", ["rows", 3])
@pytest.mark.parametrize("reader", STEP_READERS)
def test_the_steps_of_an_unrolled_layer_share_a_kernel(compiler, reader, rows):
    few, many = (compiler.check(unrolled_layer(steps, STEP_READERS[reader], rows)) for steps in (12, 30))
    assert kernel_counts(few)[0] == kernel_counts(many)[0]
    assert kernel_counts(many)[1] >= 29


def test_a_chain_of_math_functions_is_cut_into_equal_kernels(cpu_compiler):
    g = Graph()
    x = g.given(coordinates(5, 7) / 8)
    for _ in range(300):
        x = g.op("Mul", g.op("Sin", x), g.op("Cos", x))
    g.output(x)
    kernels, dispatches = kernel_counts(cpu_compiler.check(g))
    assert kernels <= 4
    assert dispatches >= 15
