"""Chains of layers, each of whose sizes is computed from the one before it, along a dynamic axis."""

import numpy as np
import pytest
from harness import Graph, coordinates, gpus_when_full, small_integers, tilewright

END = 2**63 - 1


def rows(g, x, start, end, step=1):
    return g.op("Slice", x, [start], [end], [0], [step])


def lengths(*counts):
    return [{"input0": small_integers(count, 4)} for count in counts]


def start(count=9):
    g = Graph()
    return g, g.given(small_integers(count, 4), ["rows", 4])


def permuted(g, x):
    """A product that keeps the numbers small."""
    return g.op("MatMul", x, np.roll(np.eye(4, dtype=np.float32), 1, 0))


SHIFTS = {
    "roll": lambda g, x, by: g.op("Concat", rows(g, x, -by, END), rows(g, x, 0, -by), axis=0),
    "roll back": lambda g, x, by: g.op("Concat", rows(g, x, by, END), rows(g, x, 0, by), axis=0),
    "pad": lambda g, x, by: g.op("Pad", rows(g, x, 0, -by), [by, 0, 0, 0]),
    "cat": lambda g, x, by: g.op("Concat", rows(g, x, 0, by), rows(g, x, 0, -by), axis=0),
}


def shifted_layers(shift, by, layers):
    g, x = start()
    for _ in range(layers):
        x = g.op("Add", x, permuted(g, SHIFTS[shift](g, x, by)))
    g.output(x)
    return g


@pytest.mark.parametrize("by", [1, 3])
@pytest.mark.parametrize("shift", SHIFTS)
def test_shifted_layers(compiler, shift, by):
    """Padding makes one row into `by` rows, to which that row is then broadcast."""
    compiler.check(shifted_layers(shift, by, 12), *lengths(1, 3, 4, 37), *lengths(0) * (by == 1))


@pytest.mark.parametrize("shift", SHIFTS)
def test_a_shift_gives_the_axis_back(cpu_compiler, shift):
    assert cpu_compiler.compile(shifted_layers(shift, 1, 3)).descriptor()["outputs"][0]["shape"] == [
        "rows",
        4,
    ]


def test_layers_that_crop_their_shortcut(compiler):
    g, x = start(50)
    for layer in range(20):
        hidden = g.op("Pad", x, [-1 - layer % 2, 0, 0, 0])
        shortcut = g.op("Slice", x, g.op("Neg", g.op("Shape", hidden, end=1)), [END])
        x = g.op("Add", permuted(g, hidden), shortcut)
    g.output(x)
    module = compiler.compile(g)
    for count in (31, 32, 50):
        expected = given = small_integers(count, 4)
        for layer in range(20):
            hidden = expected[1 + layer % 2 :]
            expected = np.roll(hidden, -1, 1) + hidden
        module.check({"input0": given}, {x: expected})
    assert "does not broadcast" in module.error({"input0": small_integers(30, 4)})


def test_layers_that_pad_to_whole_windows(compiler):
    g, x = start()
    for layer in range(12):
        count = g.op("Shape", x, end=1)
        missing = g.op("Mod", g.op("Sub", [7], g.op("Mod", count, [7])), [7])
        padded = g.op("Pad", x, g.op("Concat", [0, 0], missing, [0], axis=0))
        windows = g.op("Reshape", SHIFTS["roll back"](g, padded, 3), [-1, 7, 4])
        mixed = g.op("MatMul", np.eye(7, dtype=np.float32)[::-1], windows)
        x = g.op("Add", x, g.op("Slice", g.op("Reshape", mixed, [-1, 4]), [0], count))
        if layer % 4 == 3:
            odd = g.op("Mod", g.op("Shape", x, end=1), [2])
            x = g.op("Pad", x, g.op("Concat", [0, 0], odd, [0], axis=0))
            x = g.op("Sub", rows(g, x, 0, END, 2), rows(g, x, 1, END, 2))
    g.output(x)
    compiler.check(g, *lengths(1, 6, 7, 29, 56))


def tangled(g, x, layers):
    """No rule keeps these sizes plain: each holds the one before it several times."""
    for layer in range(layers):
        parts = rows(g, x, 1, END, 2), rows(g, x, -7 - layer % 5, -1), rows(g, x, 2, 40, 3)
        x = permuted(g, g.op("Concat", *parts, axis=0))
    return x


def tangled_graph(layers):
    g, x = start()
    g.output(tangled(g, x, layers))
    return g


def test_sizes_that_no_rule_keeps_plain(compiler):
    compiler.check(tangled_graph(8), *lengths(0, 1, 2, 9, 200))


def test_such_sizes_cost_no_more_than_the_layers(cpu_compiler):
    small, large = (cpu_compiler.compile(tangled_graph(n)).path.stat().st_size for n in (10, 40))
    assert large < 5 * small


def test_such_sizes_from_data_and_in_a_loop(compiler):
    g, x = start()
    kept = tangled(g, g.op("Compress", x, g.op("Greater", g.op("Gather", x, 0, axis=1), -2.0), axis=0), 4)
    body = g.subgraph(lambda b, _, go, y: (go, tangled(b, y, 4)), np.int64, np.bool_, np.float32, scalars=2)
    g.output(kept, g.op("Loop", 3, True, kept, body=body))
    compiler.check(g, *lengths(9, 1, 100))


def test_such_sizes_pass_through_the_interpreter_the_dumps_and_the_cache(cpu_compiler, tmp_path):
    g, dumps = tangled_graph(6), tmp_path / "dumps"
    module = cpu_compiler.compile(g, "--dump-ir", dumps)
    model, expected = module.path.with_suffix(".onnx"), g.reference(g.feeds)
    module.check(g.feeds, expected)
    tilewright("verify", model, "--device", "cpu", "--input", module.path.with_suffix(".in.npz"))
    first = min(dumps.rglob("*.mlir"))
    assert "#tw.size<n0 = " in first.read_text()
    cpu_compiler.compile(first).check(g.feeds, expected)
    for target in (
        "cpu:sse2" if "avx" in module.descriptor()["targets"][0]["name"] else "opencl",
        "cpu:native",
    ):
        tilewright("compile", model, "-o", module.path, "--target", target)
    module.check(g.feeds, expected)


def test_sizes_that_are_multiplied(cpu_compiler):
    """Each layer would double the terms of a polynomial."""
    g, x = start(2)
    y = x
    for layer in range(12):
        other = rows(g, x, layer % 3, layer + 1)
        pairs = g.op("Add", g.op("Unsqueeze", y, [1]), g.op("Pad", other, [1, 0, 0, 0]))
        y = g.op("Concat", g.op("Reshape", pairs, [-1, 4]), other, axis=0)
    g.output(y)
    cpu_compiler.check(g, *lengths(0, 1, 2))


def test_arithmetic_on_a_size(cpu_compiler):
    g, x = start()
    size = g.op("Shape", x, end=1)
    for step in range(60):
        size = g.op("Add", g.op("Mod", g.op("Mul", size, size), [11 + step]), g.op("Div", size, [2]))
    g.output(g.op("Tile", x, g.op("Concat", size, [1], axis=0)))
    cpu_compiler.check(g, *lengths(1, 5, 9))


@gpus_when_full
def test_a_concat_of_500_dynamic_inputs(compiler):
    g = Graph()
    parts = [g.given(coordinates(i % 4, 2) + i, [f"rows{i}", 2]) for i in range(500)]
    g.output(g.op("Relu", g.op("Concat", *parts, axis=0)))
    compiler.check(g)


def test_a_sum_of_many_inputs_that_may_each_broadcast(cpu_compiler):
    g = Graph()
    total, *others = (g.given(coordinates(5 if i % 3 == 2 else 1) + i, [f"size{i}"]) for i in range(40))
    for other in others:
        total = g.op("Add", total, other)
    g.output(total)
    cpu_compiler.check(g)
