"""--keep-last, and the pass that moves such slices back through a model."""

import re

import numpy as np
import pytest
from harness import Graph, assert_matches, gpus_when_full, normal
from harness.language_model import HEADS, LAYERS, VOCABULARY, WIDTH, decoder, decoder_feed


def work(module, feeds):
    """The operations of each dispatch, by the nodes in it."""
    profile = module.profile(feeds)
    return [(each["nodes"].split(", "), round(each["gflops"] * each["median_ms"] * 1e6)) for each in profile]


def work_of(node, dispatches):
    return max(flops for nodes, flops in dispatches if node in nodes)


@gpus_when_full
@pytest.mark.parametrize("flattens", [False, True])
def test_a_decoder_gives_its_last_logits_and_its_whole_cache(compiler, flattens):
    g = decoder(flattens)
    module = compiler.compile(g, "--keep-last", "logits")
    for batch, past, fresh in (2, 0, 19), (1, 5, 1):
        feeds = decoder_feed(batch, past, fresh)
        expected = g.reference(feeds)
        module.check(feeds, expected | {"logits": expected["logits"][:, -1:]})
    assert "no last position" in module.error(decoder_feed(1, 3, 0))


@pytest.mark.parametrize("flattens", [False, True])
def test_only_keys_and_values_of_the_last_layer_are_computed_everywhere(cpu_compiler, flattens):
    length = 64
    module = cpu_compiler.compile(decoder(flattens), "--keep-last", "logits")
    dispatches = work(module, decoder_feed(2, 0, length))
    last, before = LAYERS - 1, LAYERS - 2
    assert work_of("head", dispatches) < 2 * (2 * 2 * HEADS * WIDTH * VOCABULARY)
    for node in "query", "softmax", "out", "up", "down":
        assert work_of(f"{node}{last}", dispatches) * length / 2 < work_of(f"{node}{before}", dispatches)
    assert work_of(f"key{last}", dispatches) == work_of(f"key{before}", dispatches)


@pytest.mark.parametrize(("choice", "axis"), [("y=1", 1), ("y=1=0", 0), ("y=1=-1", 2)])
def test_any_axis_of_any_output(cpu_compiler, choice, axis):
    g = Graph()
    x = g.given(normal(3, 5, 7), ["a", "b", "c"])
    g.output(g.op("Softmax", g.op("CumSum", g.op("Tanh", x), 1), name="y=1"), g.op("Neg", x, name="z"))
    expected = g.reference(g.feeds)
    expected["y=1"] = np.take(expected["y=1"], [-1], axis)
    cpu_compiler.compile(g, "--keep-last", choice).check(g.feeds, expected)


def test_what_another_output_needs_stays_whole(cpu_compiler):
    g = Graph()
    hidden = g.op("MatMul", g.given(normal(2, 9, 8), ["batch", "seq", 8]), normal(8, 8), name="hidden")
    g.output(hidden, g.op("MatMul", hidden, normal(8, 5), name="y"))
    outputs, expected = cpu_compiler.compile(g, "--keep-last", "y").run(g.feeds), g.reference(g.feeds)
    assert_matches(outputs["hidden"], expected["hidden"], "hidden")
    assert_matches(outputs["y"], expected["y"][:, -1:], "y")


@pytest.mark.parametrize("position", [0, 2, -1])
def test_a_slice_in_the_model_is_moved_back_too(cpu_compiler, position):
    g = Graph()
    product = g.op("MatMul", g.given(normal(2, 40, 16)), normal(16, 24), name="product")
    g.output(g.op("Gather", g.op("Relu", product), position, axis=1))
    assert work_of("product", work(cpu_compiler.check(g), g.feeds)) < 2 * (2 * 2 * 16 * 24)


def test_a_position_that_may_not_exist_is_not_computed(cpu_compiler):
    g = Graph()
    product = g.op("MatMul", g.input("x", [2, "seq", 16]), normal(16, 24))
    g.output(g.op("Slice", g.op("Relu", product), [3], [4], [1]))
    cpu_compiler.check(g, *({"x": normal(2, length, 16)} for length in (0, 3, 4, 9)))


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("logit", "no output 'logit'.*logits"),
        ("logits=3", "no axis '3'"),
        ("logits=", "no axis ''"),
        ("logits=1x", "no axis '1x'"),
        ("matrix", "name its axis"),
        ("empty=0", "no last position"),
        ("list", "not a plain tensor"),
    ],
)
def test_bad_choices(cpu_compiler, choice, message):
    g = Graph()
    for name, shape in {"logits": (1, 2, 3), "matrix": (2, 3), "empty": (0,)}.items():
        g.output(g.op("Neg", g.given(normal(*shape)), name=name))
    g.output(g.op("SequenceConstruct", "logits", name="list"))
    assert re.search(message, cpu_compiler.error(g, "--keep-last", choice))
