"""Axes that share a name are equal only where the graph needs them to be."""

import re

import numpy as np
import pytest
from harness import Graph, PeerGraph, coordinates, normal, tilewright


def pair(a, b, columns=37):
    return {"a": coordinates(a, columns), "b": normal(b, columns)}


def test_axes_that_never_meet_may_differ(compiler):
    g = Graph()
    a, b = g.input("a", ["n", 37]), g.input("b", ["n", 37])
    g.output(g.op("Concat", a, b, axis=0), *(g.op("MatMul", x, normal(37, 5)) for x in (a, b)))
    compiler.check(g, pair(2, 2), pair(1, 3), pair(4, 0))


def test_either_may_be_broadcast(compiler):
    g = Graph()
    a, b, c = (g.input(name, ["n", "m"]) for name in "abc")
    partial = g.op("Add", a, b)
    g.output(partial, g.op("Mul", partial, c))
    runs = [[(3, 67)] * 3, [(1, 67), (3, 1), (3, 67)], [(1, 1), (1, 1), (2, 35)], [(5, 1), (1, 1), (1, 0)]]
    compiler.check(
        g,
        *(
            {name: normal(*shape) + i for i, (name, shape) in enumerate(zip("abc", run, strict=True))}
            for run in runs
        ),
    )


@pytest.mark.parametrize("count", [12, 300])
def test_a_long_chain_of_broadcasts(cpu_compiler, count):
    g = Graph()
    total = g.given(normal(1 if count < 32 else 3, 5), ["n", "m"])
    for _ in range(count):
        total = g.op("Add", total, g.given(coordinates(3, 5), ["n", "m"]))
    g.output(total)
    module = cpu_compiler.check(g)
    assert ("axes named 'n'" in tilewright("inspect", module.path).stdout) == (count > 32)


def test_one_input_need_not_be_square(compiler):
    g = Graph()
    g.output(g.op("Transpose", g.input("a", ["n", "n"])))
    compiler.check(g, {"a": coordinates(3, 5)})


def attention():
    g = Graph()
    x, kinds = g.input("x", ["batch", 2, "length", 16]), g.input("kinds", ["batch", 2, "length", 16])
    mask = g.op("Unsqueeze", g.input("mask", ["batch", "length"]), [1, 2])
    hidden = g.op("Add", x, kinds)
    query, key, value = (g.op("MatMul", hidden, normal(16, 16 + i)[:, :16] / 4) for i in range(3))
    scores = g.op("Div", g.op("MatMul", query, g.op("Transpose", key, perm=[0, 1, 3, 2])), 4.0)
    g.output(g.op("MatMul", g.op("Softmax", g.op("Add", scores, mask)), value))
    return g


def test_a_mask_and_its_scores_may_differ_in_batch(compiler):
    def feed(x, kinds, mask, mask_length=19):
        return {
            "x": normal(x, 2, 19, 16),
            "kinds": normal(kinds, 2, 19, 16) / 2,
            "mask": normal(mask, mask_length),
        }

    compiler.check(attention(), feed(3, 3, 3), feed(3, 1, 1), feed(1, 3, 1), feed(1, 1, 3), feed(2, 2, 2, 1))


def merged_decoder():
    """As Optimum writes it: the first step ignores a cache whose axes have the names of real ones."""
    g = PeerGraph()
    x, encoded = g.input("x", ["batch", 1, 8]), g.input("encoded", ["batch", "frames", 8])
    cache = [g.input(f"cache{i}", ["batch", "frames", 8]) for i in range(2)]

    def attend(inner, keys, values):
        scores = inner.op("MatMul", x, inner.op("Transpose", keys, perm=[0, 2, 1]))
        return inner.op("MatMul", inner.op("Softmax", scores), values), inner.op("Concat", x, keys, axis=1)

    later = g.subgraph(lambda inner: attend(inner, *cache))
    first = g.subgraph(lambda inner: attend(inner, inner.op("Neg", encoded), encoded))
    g.output(*g.op("If", g.input("cached", [1], bool), then_branch=later, else_branch=first, outputs=2))
    return g


def step(cached, encoded, keys, values):
    arrays = {"x": (2, 1), "encoded": encoded, "cache0": keys, "cache1": values}
    return {name: normal(*shape, 8) for name, shape in arrays.items()} | {"cached": np.array([cached])}


def test_a_branch_ties_axes_only_when_it_runs(compiler):
    first, later = step(False, (2, 7), (1, 0), (3, 1)), step(True, (1, 0), (2, 7), (2, 7))
    compiler.check(merged_decoder(), first, later)


@pytest.mark.parametrize("keys, values", [((2, 7), (2, 6)), ((3, 7), (2, 7))])
def test_sizes_that_the_branch_needs_equal_are_checked(compiler, keys, values):
    module = compiler.compile(merged_decoder())
    assert "must be equal" in module.error(step(True, (2, 7), keys, values))


def decoder(layers):
    """Each layer has a cache of its own, and all share one mask."""
    g = Graph()
    hidden = g.op("Add", *(g.input(name, ["batch", "length", 16]) for name in ("x", "positions")))
    mask = g.op("Unsqueeze", g.input("mask", ["batch", "total"]), [1])
    for layer in range(layers):
        keys, values = (
            g.op("Concat", g.input(f"{part}{layer}", ["batch", "past", 16]), hidden, axis=1) for part in "kv"
        )
        scores = g.op("Add", g.op("MatMul", hidden, g.op("Transpose", keys, perm=[0, 2, 1])), mask)
        mixed = g.op("MatMul", g.op("Softmax", scores), values)
        rows = g.op("Concat", g.op("Shape", "x", end=1), [-1, 16], axis=0)
        hidden = g.op("Add", hidden, g.op("Reshape", mixed, rows))
        g.output(keys, values)
    g.output(hidden)
    return g


def test_names_that_are_only_hints_cost_no_dispatch(cpu_compiler):
    g = decoder(12)
    promises = [f"--shape={name}" for name in ("x=b,l,16", "positions=b,l,16", "mask=b,t", "[kv]*=b,p,16")]
    module = cpu_compiler.compile(g)
    assert module.dispatches() == cpu_compiler.compile(g, *promises).dispatches()
    feeds = {f"{part}{layer}": normal(2, 5, 16) / 4 for layer in range(12) for part in "kv"}
    feeds |= {"x": normal(2, 3, 16) / 9, "positions": normal(1, 3, 16) / 9, "mask": normal(2, 8)}
    module.check(feeds, g.reference(feeds), rtol=1e-3)


def test_a_shared_kernel_does_not_look_into_a_computed_size(compiler):
    """The number of rows depends on whether the columns, which are also broadcast, number more than 1."""
    g = Graph()
    for rows in (3, 5):
        x = g.given(coordinates(2, rows, 37), [2, "rows", "columns"])
        is_wide = g.op("Cast", g.op("Greater", g.op("Shape", x, start=2), [1]), to=7)
        more = g.op("Mul", is_wide, g.op("Sub", g.op("Shape", x, start=1, end=2), [1]))
        sums = g.op("CumSum", g.op("Expand", x, g.op("Concat", g.op("Add", more, [1]), [1], axis=0)), 0)
        bias = g.given(normal(2, 37), [2, "columns"])
        g.output(sums, g.op("Add", g.op("Transpose", sums, perm=[1, 0, 2]), bias))
    compiler.check(g)


def test_layers_with_unrelated_sizes_share_their_kernels(cpu_compiler):
    g = Graph()
    for i in range(6):
        g.output(g.op("Softmax", g.op("MatMul", g.given(normal(i + 1, 8), ["n", 8]), normal(8, 5))))
    module = cpu_compiler.check(g)
    kernels, dispatches = map(
        int, re.search(r"(\d+) kernels in (\d+)", tilewright("inspect", module.path).stdout).groups()
    )
    assert kernels < 6 <= dispatches
