"""Reads at positions that a tensor gives."""

import numpy as np
import pytest
from harness import Graph, coordinates, small_integers


def test_negative_indices_count_from_the_end(compiler):
    g = Graph()
    data = coordinates(5, 7, 19)
    x = g.given(data, [5, "n", 19])
    for axis, indices in [
        (0, np.int64([-1, 0, -5, 4])),
        (1, np.int32([[-7, 6], [2, -2]])),
        (-1, np.int64(-3)),
    ]:
        for given in (indices, g.given(indices)):
            g.expect(g.op("Gather", x, given, axis=axis), np.take(data, indices, axis))
    compiler.check(g)


def test_embeddings(compiler):
    g = Graph()
    ids = g.input("ids", ["batch", "seq"], np.int64)
    g.output(
        g.op("Add", g.op("Gather", coordinates(5, 33), ids), 1.0), g.op("OneHot", ids, 5, [2.0, 3.0], axis=1)
    )
    compiler.check(g, *({"ids": small_integers(*size, dtype=np.int64)} for size in [(1, 1), (3, 17)]))


def test_elements_and_tuples(compiler):
    g = Graph()
    data, indices = coordinates(5, 6, 9), small_integers(5, 3, 9, dtype=np.int64)
    x = g.given(data)
    g.expect(g.op("GatherElements", x, g.given(indices), axis=1), np.take_along_axis(data, indices, 1))
    pairs = small_integers(7, 2, dtype=np.int64)
    g.expect(g.op("GatherND", x, g.given(pairs)), data[pairs[:, 0], pairs[:, 1]])
    rows = small_integers(5, 1, dtype=np.int64)
    g.expect(g.op("GatherND", x, g.given(rows), batch_dims=1), data[np.arange(5), rows[:, 0]])
    compiler.check(g)


@pytest.mark.parametrize("op_type", ["Gather", "GatherElements", "GatherND"])
def test_an_index_out_of_range_names_the_node(compiler, op_type):
    g = Graph()
    looked_up = g.op(op_type, g.input("x", ["n", 1]), g.input("i", ["m", 1], np.int64), name="the/lookup")
    g.output(g.op("Relu", looked_up))
    module = compiler.compile(g)
    for size, index in [(10, 10), (10, -11), (10, 2**32), (10, -(2**63)), (0, 0)]:
        message = module.error({"x": coordinates(size, 1), "i": np.int64([[0], [index]])})
        assert "the/lookup" in message
        assert (f"{index} is outside [-10, 9]" if size else "empty") in message
    assert module.run({"x": coordinates(0, 1), "i": np.zeros((0, 1), np.int64)})[g.outputs[0]].size == 0


def test_a_bad_index_is_reported_with_the_bounds_of_its_own_axis(compiler):
    """Whichever lane holds it, and however many other threads fail on the other axis."""
    g = Graph()
    g.output(g.op("GatherND", g.given(coordinates(3, 50)), g.input("i", [40003, 2], np.int64)))
    module, indices = compiler.compile(g), np.zeros((40003, 2), np.int64)
    indices[21, 1] = -51
    assert "-51 is outside [-50, 49]" in module.error(g.feeds | {"i": indices})
    indices[::2, 0], indices[1::2, 1] = 7, -51
    message = module.error(g.feeds | {"i": indices})
    assert "-51 is outside [-50, 49]" in message or " 7 is outside [-3, 2]" in message


def test_the_check_survives_fusion_into_a_matmul(compiler):
    g = Graph()
    rows = g.op("Gather", coordinates(1, 16), g.input("i", [3], np.int64), name="the/lookup")
    g.output(g.op("MatMul", rows, small_integers(16, 24)))
    module = compiler.check(g, {"i": np.int64([0, -1, 0])})
    assert "the/lookup" in module.error({"i": np.int64([0, 0, 1])})


def test_losses_and_reversed_sequences(compiler):
    g = Graph()
    scores, targets = g.given(small_integers(3, 5, 2)), g.given(np.int64([[0, 4], [-100, 2], [1, 1]]))
    for op_type, reduction in [("NegativeLogLikelihoodLoss", "none"), ("SoftmaxCrossEntropyLoss", "mean")]:
        g.output(g.op(op_type, scores, targets, coordinates(5), ignore_index=-100, reduction=reduction))
    reversed_rows = g.op(
        "ReverseSequence", g.given(coordinates(2, 3)), g.given(np.int64([2, 3])), batch_axis=0, time_axis=1
    )
    g.expect(reversed_rows, np.float32([[2, 1, 3], [6, 5, 4]]))
    compiler.check(g)


@pytest.mark.parametrize("reader", ["Slice", "Gather", "Pad"])
def test_a_bad_index_fails_the_run_though_its_element_is_not_used(compiler, reader):
    g = Graph()
    picked = g.op("Gather", g.given(coordinates(4, 5)), g.given([0, 1, 99]), name="lookup")
    operands = {"Slice": ([0], [2]), "Gather": (g.given([0, 1, 1, 0]),), "Pad": ([3, 0, -1, 0],)}
    g.output(g.op(reader, picked, *operands[reader]))
    assert "'lookup'" in compiler.compile(g).error(g.feeds)


def test_a_bad_index_along_a_broadcast_axis_fails_the_run(compiler):
    g = Graph()
    rows = g.op("Expand", g.given(coordinates(1, 6)), [4, 6])
    g.output(g.op("Gather", rows, g.given([0, 3]), name="lookup"))
    assert "'lookup'" in compiler.check(g).error(g.feeds | {"input1": np.array([0, 4])})


def test_indices_that_no_output_depends_on_are_not_checked(cpu_compiler):
    g = Graph()
    x, bad = g.given(np.float32([1, 2])), g.given(np.array([7]))
    g.op("Gather", x, bad)
    g.expect(g.op("Shape", g.op("Gather", x, bad)), [1])
    g.expect(g.op("Neg", x), np.float32([-1, -2]))
    cpu_compiler.check(g)
