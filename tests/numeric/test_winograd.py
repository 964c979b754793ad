"""3x3 convolutions that a CPU does with Winograd's transforms, which round a little more than a plain sum."""

import numpy as np
import pytest
from harness import Graph, normal

TOLERANCE = {"rtol": 1e-4, "atol": 5e-5}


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
    assert module.dispatches() == 4


def test_dynamic_sizes(cpu_compiler):
    runs = [{"x": normal(n, 4, h, w)} for n, h, w in [(1, 1, 1), (2, 5, 3), (1, 4, 8), (1, 13, 9)]]
    g = two_convolutions(["batch", 4, "height", "width"], 64, pads=[1] * 4)
    assert cpu_compiler.check(g, *runs, **TOLERANCE).dispatches() == 4


@pytest.mark.parametrize("attributes", [{"strides": [2, 2]}, {"strides": [1, 2]}, {"dilations": [2, 1]}])
def test_other_windows_stay_direct(cpu_compiler, attributes):
    g = two_convolutions((1, 4, 20, 20), 64, **attributes)
    assert cpu_compiler.check(g, {"x": normal(1, 4, 20, 20)}, **TOLERANCE).dispatches() == 2


def test_it_can_be_disabled(cpu_compiler):
    g = two_convolutions((1, 4, 16, 16), 64, pads=[1] * 4)
    module = cpu_compiler.check(g, {"x": normal(1, 4, 16, 16)}, flags=("--disable-pass", "winograd"))
    assert module.dispatches() == 2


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
    assert module.dispatches() == 4
    for x in (normal(1, 4, 1, 1), normal(1, 4, 5, 6)):
        module.check({"x": x}, network(1).reference({"x": x.repeat(2, 2).repeat(2, 3)}), **TOLERANCE)
