"""Sizes that cross the blocks of the CPU kernels. Inputs are small integers, so the results are exact."""

import numpy as np
import pytest
from harness import Graph, normal, small_integers

EXACT = {"rtol": 0, "atol": 0}


def test_every_remainder_of_rows_with_a_residual_in_place(cpu_compiler):
    """The last tile of rows overlaps the one before it, and must not add the residual twice."""
    g = Graph()
    first = g.op("MatMul", g.input("x", ["rows", 8]), small_integers(8, 40))
    other = g.op("MatMul", g.op("Relu", first), small_integers(40, 500, seed=1))
    total = g.op("Add", g.op("MatMul", g.op("Sign", other), small_integers(500, 40, seed=2)), first)
    g.output(g.op("MatMul", total, np.sign(small_integers(40, 5, seed=3))))
    runs = [{"x": small_integers(rows, 8)} for rows in [*range(1, 27), 191, 193, 401]]
    cpu_compiler.check(g, *runs, **EXACT)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_handful_of_rows_share_large_weights(cpu_compiler, dtype):
    g = Graph()
    x = g.input("x", ["rows", 2101], dtype)
    first = g.op("MatMul", x, np.sign(small_integers(2101, 83)).astype(dtype))
    g.output(g.op("Add", g.op("MatMul", x, np.sign(small_integers(2101, 83, seed=1)).astype(dtype)), first))
    runs = [{"x": np.sign(small_integers(rows, 2101)).astype(dtype)} for rows in range(1, 10)]
    cpu_compiler.check(g, *runs, **EXACT)


def test_windows_deeper_than_a_block(cpu_compiler):
    g = Graph()
    x = g.op("Conv", g.given(small_integers(1, 2, 9, 7)), np.sign(small_integers(405, 2, 1, 1)))
    g.output(g.op("Conv", x, small_integers(21, 405, 3, 2), pads=[1, 0, 1, 1], strides=[2, 1]))
    g.output(g.op("Conv", x, small_integers(21, 405, 2, 2)))
    y = g.op("Conv", g.given(small_integers(1, 2, 9, 7)), np.sign(small_integers(50, 2, 1, 1)))
    g.output(g.op("Conv", y, small_integers(33, 50, 5, 5), pads=[2] * 4))
    g.output(g.op("Conv", y, small_integers(33, 50, 5, 5)))
    cpu_compiler.check(g, **EXACT)


@pytest.mark.parametrize(
    ("size", "window", "stride"), [(14, 3, 1), (12, 5, 1), (16, 5, 2), (11, 7, 1), (90, 3, 1)]
)
def test_depthwise_windows_that_slide_together(cpu_compiler, size, window, stride):
    g = Graph()
    x = g.op("Conv", g.given(small_integers(2, 3, size - 1, size)), small_integers(35, 3, 1, 1))
    shape = {"pads": [window // 2] * 4, "strides": [stride] * 2}
    depthwise = g.op("Conv", x, small_integers(35, 1, window, window), small_integers(35), group=35, **shape)
    pooled = g.op("MaxPool", x, kernel_shape=[window] * 2, **shape)
    for y in depthwise, pooled:
        g.output(g.op("Conv", y, np.sign(small_integers(4, 35, 1, 1))))
    cpu_compiler.check(g, **EXACT)


@pytest.mark.parametrize("shape", [(1, 3, 61, 67), ["batch", 3, "height", "width"]])
def test_a_large_image_is_padded_once(cpu_compiler, shape):
    g = Graph()
    weights = small_integers(19, 3, 7, 5)
    g.output(g.op("Conv", g.input("x", shape), weights, pads=[3, 0, 1, 2], strides=[2, 1], dilations=[1, 2]))
    # The padding, the product and the transposition of its result.
    assert cpu_compiler.check(g, {"x": small_integers(1, 3, 61, 67)}, **EXACT).dispatches() == 3


@pytest.mark.parametrize("form", ["shared", "transposed copy", "different"])
def test_a_tied_embedding_is_stored_once(cpu_compiler, form):
    table = small_integers(4099, 72)
    other = table.T.copy()
    other[-1, -1] += form == "different"
    g = Graph()
    name = g.constant(table)
    hidden = g.op("Gather", name, g.given(np.array([0, 4098, 17, -1, 4096])))
    g.output(g.op("MatMul", hidden, g.op("Transpose", name) if form == "shared" else other))
    stored = cpu_compiler.check(g, **EXACT).descriptor()["targets"][0]["weight_bytes"]
    assert round(stored / table.nbytes) == (2 if form == "different" else 1)


def test_results_do_not_depend_on_the_thread_count(cpu_compiler):
    g = Graph()
    g.output(g.op("Softmax", g.op("MatMul", g.given(normal(203, 700)), normal(700, 301, seed=1))))
    module = cpu_compiler.compile(g)
    one, three = (module.run(g.feeds, "--threads", count)[g.outputs[0]] for count in ("1", "3"))
    assert one.tobytes() == three.tobytes()
