"""Chains of ops whose index expressions would grow without bound if each were fused into the next."""

import numpy as np
from harness import Graph, coordinates, small_integers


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
