"""3x3 convolutions that a CPU does with Winograd's transforms, which round a little more than a plain sum."""

import numpy as np
import pytest
from harness import Graph, normal

TOLERANCE = {"rtol": 1e-4, "atol": 5e-5}
DIRECT, TRANSFORMED = 3, 5  # dispatches for two convolutions, with the transposition of the output


def two_convolutions(shape, channels=48, **attributes):
    """The first makes the layout channels-last. The second has a residual where its shape allows."""
    g = Graph()
    x = g.op("Conv", g.input("x", shape), normal(channels, shape[1], 1, 1) / 2)
    weights = normal(channels, channels, 3, 3, seed=1) / np.sqrt(9 * channels, dtype=np.float32)
    y = g.op("Conv", x, weights, normal(channels, seed=2), **attributes)
    g.output(g.op("Relu", g.op("Add", y, x) if attributes == {"pads": [1] * 4} else y))
    return g


@pytest.mark.parametrize(
    ("shape", "channels", "pads"),
    [
        ((1, 4, 16, 16), 64, [1, 1, 1, 1]),
        ((2, 4, 15, 19), 61, [1, 1, 1, 1]),
        ((1, 4, 18, 25), 64, [0, 0, 0, 0]),
        ((1, 4, 14, 17), 64, [2, 0, 0, 3]),
        ((1, 4, 6, 6), 128, [1, 1, 1, 1]),
    ],
)
def test_tiles_that_overhang(cpu_compiler, shape, channels, pads):
    module = cpu_compiler.check(
        two_convolutions(shape, channels, pads=pads), {"x": normal(*shape)}, **TOLERANCE
    )
    assert module.dispatches() == TRANSFORMED


def test_dynamic_sizes(cpu_compiler):
    runs = [{"x": normal(n, 4, h, w)} for n, h, w in [(1, 1, 1), (2, 5, 3), (1, 4, 8), (1, 13, 9)]]
    g = two_convolutions(["batch", 4, "height", "width"], 64, pads=[1] * 4)
    assert cpu_compiler.check(g, *runs, **TOLERANCE).dispatches() == TRANSFORMED


@pytest.mark.parametrize("attributes", [{"strides": [2, 2]}, {"strides": [1, 2]}, {"dilations": [2, 1]}])
def test_other_windows_stay_direct(cpu_compiler, attributes):
    g = two_convolutions((1, 4, 20, 20), 64, **attributes)
    assert cpu_compiler.check(g, {"x": normal(1, 4, 20, 20)}, **TOLERANCE).dispatches() == DIRECT


def test_it_can_be_disabled(cpu_compiler):
    g = two_convolutions((1, 4, 16, 16), 64, pads=[1] * 4)
    module = cpu_compiler.check(g, {"x": normal(1, 4, 16, 16)}, flags=("--disable-pass", "winograd"))
    assert module.dispatches() == DIRECT


def test_an_input_that_is_enlarged_in_passing(cpu_compiler):
    """The reference gets its input enlarged already, since its own Resize takes minutes."""

    def network(scale):
        g = Graph()
        x = g.op("Conv", g.input("x", [1, 4, "height", "width"]), normal(64, 4, 1, 1) / 2)
        settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        x = g.op("Resize", x, None, [1.0, 1.0, scale, scale], **settings) if scale > 1 else x
        g.output(g.op("Conv", x, normal(64, 64, 3, 3) / 24, pads=[1] * 4, name="y"))
        return g

    module = cpu_compiler.compile(network(2.0))
    assert module.dispatches() == TRANSFORMED
    for x in (normal(1, 4, 1, 1), normal(1, 4, 5, 6)):
        module.check({"x": x}, network(1).reference({"x": x.repeat(2, 2).repeat(2, 3)}), **TOLERANCE)


def filter_a_mask(weights):
    g = Graph()
    mask = np.float32(normal(1, 64, 16, 16) > 3)
    mask[..., :4, :4] = 1
    x = g.op("Conv", g.given(mask), np.eye(64, dtype=np.float32).reshape(64, 64, 1, 1))
    return g, g.op("Conv", x, np.float32(weights), pads=[1] * 4)


@pytest.mark.parametrize("kind", ["ones", "eighths", "large", "one filter"])
def test_sums_of_whole_numbers_stay_exact(cpu_compiler, kind):
    trained = normal(64, 64, 3, 3)
    weights = {
        "ones": np.ones_like(trained),
        "eighths": np.round(trained * 4) / 8,
        "large": np.round(trained * 3000),
        "one filter": np.concatenate([trained[1:], np.ones_like(trained[:1])]),
    }
    g, y = filter_a_mask(weights[kind])
    g.output(y)
    actual, expected = cpu_compiler.compile(g).run(g.feeds)[y], g.reference(g.feeds)[y]
    exact = slice(-1 if kind == "one filter" else 0, None)
    np.testing.assert_array_equal(actual[:, exact], expected[:, exact])


def through_views_and_pools(g, y):
    pooled = g.op("MaxPool", g.op("Relu", y), kernel_shape=[2, 2])
    return g.op("Greater", g.op("Transpose", g.op("Concat", pooled, pooled, axis=1)), 0.0)


def through_a_branch(g, y):
    branches = {
        f"{side}_branch": g.subgraph(lambda inner, name=name: inner.op(name, y))
        for side, name in [("then", "Abs"), ("else", "Neg")]
    }
    return g.op("Equal", g.op("If", g.given(True), **branches), 0.0)


@pytest.mark.parametrize(
    "step",
    [
        through_views_and_pools,
        through_a_branch,
        lambda g, y: g.op("Ceil", g.op("Min", y, 1.0)),
        lambda g, y: g.op("Sign", y),
        lambda g, y: g.op("Cast", g.op("Min", g.op("Mul", y, 1e30), 1.0), to=6),
        lambda g, y: g.op("Where", g.op("Greater", y, 0.0), 1.0, y),
    ],
)
def test_a_window_of_zeros_is_zero_where_a_step_follows(cpu_compiler, step):
    g, y = filter_a_mask(abs(normal(64, 64, 3, 3)) + 0.1)
    g.output(step(g, g.op("Slice", y, [0], [63], [1])))
    g.feeds["input0"][..., 4:, :] = 0
    cpu_compiler.check(g, rtol=0, atol=0)


@pytest.mark.parametrize("activation", ["LeakyRelu", "Elu", "Selu", "LogSoftmax"])
def test_trained_weights_and_smooth_readers_keep_it(cpu_compiler, activation):
    """Even weights that were once 16-bit floats or have pruned filters, and with a step after the next layer."""
    weights = normal(64, 64, 3, 3, dtype=np.float16)
    weights[7:9] = 0
    weights[8, 3, 1, 1] = 0.37
    g, y = filter_a_mask(weights)
    g.output(g.op("Floor", g.op("Conv", g.op(activation, y), normal(8, 64, 1, 1))))
    direct = cpu_compiler.compile(g, "--disable-pass", "winograd")
    assert cpu_compiler.compile(g).dispatches() == direct.dispatches() + 2
