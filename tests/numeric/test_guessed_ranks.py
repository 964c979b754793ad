"""Ranks that depend on a size follow from the rest of the graph, and are checked when the module runs."""

import numpy as np
import onnx
import pytest
from harness import Graph, coordinates, normal


def declaring(g, *shapes):
    model = g.model()
    for output, shape in zip(model.graph.output, shapes, strict=True):
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, shape))
    return model


def squeezed_if_one(g, x, axis):
    """What PyTorch writes for x.squeeze(axis)."""
    is_one = g.op("Equal", g.op("Gather", g.op("Shape", x), [axis]), [1])
    squeezed = g.subgraph(lambda inner: inner.op("Squeeze", x, [axis]))
    return g.op("If", is_one, then_branch=squeezed, else_branch=g.subgraph(lambda _: x))


def test_a_dynamic_axis_stays_unless_something_says_otherwise(compiler):
    g = Graph()
    g.output(g.op("Squeeze", g.input("x", ["batch", 1, 5])))
    compiler.check(g, {"x": coordinates(3, 1, 5)}, {"x": coordinates(0, 1, 5)})
    message = compiler.compile(g).error({"x": coordinates(1, 1, 5)})
    assert "Squeeze0" in message and "assumes that batch is not 1" in message and "--dim" in message


@pytest.mark.parametrize(
    "declared, shape", [(["b", "n"], (2, 3, 1)), (["n"], (1, 3, 1)), (["b"], (2, 1, 1)), ([], (1, 1, 1))]
)
def test_the_declared_output_decides(compiler, declared, shape):
    g = Graph()
    y = g.op("Neg", g.op("Squeeze", g.input("x", ["b", "n", 1])))
    g.output(y)
    x = coordinates(*shape)
    compiler.compile(declaring(g, declared)).check({"x": x}, {y: -x.squeeze()})


def test_a_declaration_that_nothing_fits_is_ignored(compiler):
    g = Graph()
    y = g.op("Squeeze", g.input("x", ["b", 1]))
    g.output(y)
    compiler.compile(declaring(g, [1, 2, 3])).check({"x": coordinates(4, 1)}, {y: coordinates(4)})


@pytest.mark.parametrize("order, shape", [([1, 0], (2, 3, 1)), ([2, 0, 1], (2, 3, 4))])
def test_a_later_op_decides(compiler, order, shape):
    g = Graph()
    g.output(g.op("Transpose", squeezed_if_one(g, g.input("x", ["b", 3, "t"]), 2), perm=order))
    compiler.check(g, {"x": coordinates(*shape)})
    assert "assumes that" in compiler.compile(g).error({"x": coordinates(2, 3, 5 - shape[2])})


def test_many_guesses_are_each_settled_where_they_matter(compiler):
    g = Graph()
    for i in range(12):
        x = g.given(normal(2, 3, 1 + i % 2), [2, 3, f"t{i}"])
        g.output(g.op("Transpose", squeezed_if_one(g, x, 2), perm=[2, 0, 1] if i % 2 else [1, 0]))
    compiler.check(g)


@pytest.mark.parametrize("batch", [1, 3])
def test_axes_of_one_name_are_guessed_together(cpu_compiler, batch):
    g = Graph()
    inputs = [g.given(normal(batch, 5) + i, ["b", 5]) for i in range(8)]
    parts = [g.op("Squeeze", x) if batch == 1 else squeezed_if_one(g, x, 0) for x in inputs]
    g.output(g.op("Concat", *parts, normal(batch, 5).squeeze(), axis=0))
    cpu_compiler.check(g)


def test_axes_of_one_name_may_need_different_guesses(cpu_compiler):
    g = Graph()
    vector, matrix = (g.op("Squeeze", g.given(normal(rows, 5), ["b", 5])) for rows in (1, 3))
    g.output(g.op("Transpose", vector, perm=[0]), g.op("Transpose", matrix, perm=[1, 0]))
    cpu_compiler.check(g)


def test_a_squeeze_and_an_if_agree_about_a_size(cpu_compiler):
    g = Graph()
    x = g.given(normal(2, 5), ["b", 5])
    g.output(g.op("Squeeze", x), squeezed_if_one(g, x, 0))
    cpu_compiler.check(g)


def test_the_other_branch_decides(cpu_compiler):
    g = Graph()
    x = g.given(normal(1, 5), ["b", 5])
    squeezed = g.subgraph(lambda inner: inner.op("Squeeze", x))
    summed = g.subgraph(lambda inner: inner.op("ReduceSum", x, [0], keepdims=0))
    g.output(g.op("If", g.given(True), then_branch=squeezed, else_branch=summed))
    cpu_compiler.check(g)


def test_a_carried_value_decides(cpu_compiler):
    g = Graph()
    x = g.given(normal(1, 5), ["b", 5])

    def step(inner, _, goes_on, total):
        return goes_on, inner.op("Add", total, inner.op("Squeeze", x))

    body = g.subgraph(step, np.int64, bool, np.float32, scalars=2)
    g.expect(g.op("Loop", g.given(2), None, np.zeros(5, np.float32), body=body), 2 * g.feeds[x][0])
    cpu_compiler.check(g)


def test_a_guess_inside_a_branch(compiler):
    g = Graph()
    x = g.input("x", ["b", 3, "t"])
    turned = g.subgraph(lambda inner: inner.op("Transpose", squeezed_if_one(inner, x, 2), perm=[0, 2, 1]))
    g.output(g.op("If", g.input("turns", [], bool), then_branch=turned, else_branch=g.subgraph(lambda _: x)))
    compiler.check(g, *({"x": coordinates(2, 3, 4), "turns": np.array(turns)} for turns in (True, False)))


def test_a_count_from_the_data(compiler):
    g = Graph()
    g.output(g.op("Squeeze", g.op("NonZero", g.input("x", [6]))))
    compiler.check(g, {"x": np.float32([0, 1, 0, 2, 3, 0])})
    assert "--const for the input 'x'" in compiler.compile(g).error({"x": np.float32([0, 1, 0, 0, 0, 0])})


def test_no_rank_fits(compiler):
    g = Graph()
    g.output(g.op("Transpose", g.op("Squeeze", g.input("x", ["b", 3])), perm=[2, 0, 1]))
    message = compiler.error(g)
    assert "Transpose1" in message and "--dim" in message
