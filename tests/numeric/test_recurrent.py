"""RNN, GRU and LSTM."""

import numpy as np
import pytest
from harness import Graph, PeerGraph, gpus_when_full, normal

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
LAYERS = [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})]
each_layer = pytest.mark.parametrize(("kind", "options"), LAYERS, ids=["RNN", "GRU", "GRU-linear", "LSTM"])


def add_layer(g, kind, x, *more, hidden=19, width=5, dtype=np.float32, has_bias=True, **options):
    count, rows = 1 + (options.get("direction") == "bidirectional"), GATES[kind] * hidden
    weights = [normal(count, rows, size, dtype=dtype) / 4 for size in (width, hidden)]
    bias = normal(count, 2 * rows, dtype=dtype) / 4 if has_bias else None
    results = g.op(
        kind, x, *weights, bias, *more, hidden_size=hidden, outputs=2 + (kind == "LSTM"), **options
    )
    g.output(*results)
    return results


@each_layer
@gpus_when_full
def test_every_input_in_both_directions(compiler, kind, options):
    g = PeerGraph()
    x, lengths = g.input("x", ["steps", "batch", 5]), g.input("lengths", ["batch"], np.int32)
    more = [g.input("h", [2, "batch", 19])]
    if kind == "LSTM":
        more += [g.op("Neg", "h"), normal(2, 3 * 19)]
    add_layer(g, kind, x, lengths, *more, direction="bidirectional", clip=1.5, name="layer", **options)

    def feeds(steps, lengths):
        return {
            "x": normal(steps, len(lengths), 5),
            "lengths": np.int32(lengths),
            "h": normal(2, len(lengths), 19),
        }

    module = compiler.check(g, feeds(7, [7, 0, 3, 1, 6]), feeds(1, [1]))
    assert "'layer'" in module.error(feeds(2, [3]))
    assert "'layer'" in module.error(feeds(2, [-1]))


def test_a_plain_lstm(compiler):
    g = PeerGraph()
    add_layer(g, "LSTM", g.given(normal(6, 3, 5), ["steps", 3, 5]))
    compiler.check(g)


@each_layer
def test_the_fewest_inputs(cpu_compiler, kind, options):
    g = PeerGraph()
    x = g.input("x", ["steps", "batch", 5])
    forward = add_layer(g, kind, x, has_bias=False, **options)
    add_layer(g, kind, x, direction="reverse", hidden=1, **options)
    module = cpu_compiler.check(g, {"x": normal(9, 1, 5)}, {"x": normal(2, 13, 5)})
    no_steps, no_batch = module.run({"x": normal(0, 2, 5)}), module.run({"x": normal(3, 0, 5)})
    assert no_steps[forward[0]].shape == (0, 1, 2, 19)
    np.testing.assert_array_equal(no_steps[forward[1]], np.zeros((1, 2, 19)))
    assert no_batch[forward[0]].shape == (3, 1, 0, 19)


@each_layer
def test_the_batch_first_layout_is_a_transpose(cpu_compiler, kind, options):
    x, h = normal(4, 3, 5), normal(2, 3, 19)
    steps_first, batch_first = PeerGraph(), Graph()
    names = add_layer(steps_first, kind, steps_first.given(x), None, h, direction="bidirectional", **options)
    y, *states = (steps_first.reference(steps_first.feeds)[name] for name in names)
    given = batch_first.given(x.swapaxes(0, 1))
    add_layer(
        batch_first, kind, given, None, h.swapaxes(0, 1), direction="bidirectional", layout=1, **options
    )
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    batch_first.expected = dict(zip(batch_first.outputs, expected, strict=True))
    cpu_compiler.check(batch_first)


def test_activations_use_up_their_parameters_in_order(cpu_compiler):
    g = PeerGraph()
    x, both = g.given(normal(3, 2, 5)), {"direction": "bidirectional"}
    names = ["HardSigmoid", "Softsign", "ScaledTanh", "Sigmoid", "LeakyRelu", "Affine"]
    parameters = {"activation_alpha": [0.3, 0.9, 0.1, 0.7], "activation_beta": [0.4, 1.2, 0.2]}
    add_layer(g, "LSTM", x, activations=names, input_forget=1, **parameters, **both)
    names = ["Sigmoid", "Elu", "Sigmoid", "ThresholdedRelu"]
    add_layer(g, "GRU", x, activations=names, activation_alpha=[0.5, 0.25], **both)
    add_layer(g, "RNN", x, activations=["Relu", "Softplus"], **both)
    cpu_compiler.check(g)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_float_types(cpu_compiler, dtype):
    g = Graph()
    g.outputs = add_layer(g, "LSTM", g.given(normal(3, 2, 5, dtype=dtype)), dtype=dtype)[:2]
    cpu_compiler.check(g, atol=2e-3 if dtype == np.float16 else 1e-12, rtol=0)


@each_layer
def test_weights_as_inputs_and_only_the_last_state(cpu_compiler, kind, options):
    g = PeerGraph()
    shapes = (4, 2, 3), (1, GATES[kind] * 6, 3), (1, GATES[kind] * 6, 6)
    _, last = g.op(kind, *(g.given(normal(*shape)) for shape in shapes), hidden_size=6, outputs=2, **options)
    g.nodes[-1].output[0] = ""
    g.output(last)
    module = cpu_compiler.check(g)
    assert module.dispatches() <= 6
