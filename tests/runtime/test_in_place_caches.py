"""The option in_place_caches, and what a module says of its caches."""

import json

import numpy as np
import onnx
import pytest
from harness import Graph, normal, tilewright
from harness.cache_layers import APPENDING, OVERWRITING, Decoder
from harness.devices import gpus_when_full
from harness.graph import PeerGraph, contrib


@gpus_when_full
@pytest.mark.parametrize("form", ["concat", *OVERWRITING])
def test_a_session_and_a_library_continue_the_cache(run_c_caller, tmp_path, form):
    onnx.save(Decoder(form).graph.model(), tmp_path / "decoder.onnx")
    run_c_caller("cache_user.c", tmp_path / "decoder.onnx", "decoder", form)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_one_graph_serves_a_session_on_a_card(run_c_caller, tmp_path):
    onnx.save(Decoder("grouped").graph.model(), tmp_path / "decoder.onnx")
    run_c_caller("cache_user.c", tmp_path / "decoder.onnx", "decoder", "grouped")


def pasts_of(module):
    return [output.get("past") for output in module.descriptor()["outputs"]]


@pytest.mark.parametrize("form", APPENDING + OVERWRITING)
def test_the_descriptor_names_each_past(cpu_compiler, form):
    module = cpu_compiler.compile(Decoder(form).graph, "--target", "cuda:sm_80", "--precision", "f16")
    assert pasts_of(module) == [None, "past_k", "past_v"]


def test_a_past_that_something_else_reads_is_not_tied(cpu_compiler):
    g = Graph()
    past = g.given(normal(2, 5, 3), ["batch", "past", 3])
    g.output(g.op("Concat", past, g.given(normal(2, 1, 3), ["batch", 1, 3]), axis=1), g.op("Neg", past))
    assert pasts_of(cpu_compiler.compile(g)) == [None, None]
    cpu_compiler.check(g)


def appended_in_branch(g, other_side):
    past, x = g.input("past", [2, "rows", "width"]), g.input("x", [2, "new", "wide"])
    joined = g.subgraph(lambda inner: inner.op("Concat", past, x, axis=1))
    return g.op("If", g.input("has_past", [], bool), then_branch=joined, else_branch=g.subgraph(other_side))


def test_a_cache_that_is_read_after_its_branch_stays_dense(cpu_compiler):
    g = Graph()
    present = appended_in_branch(g, lambda inner: inner.op("Abs", "x"))
    g.output(present, g.op("Neg", present))
    assert pasts_of(cpu_compiler.compile(g)) == [None, None]


def test_an_output_continues_only_one_past(cpu_compiler, tmp_path):
    g = Graph()
    other = g.input("other", [2, "length", "columns"])
    g.output(appended_in_branch(g, lambda inner: inner.op("Concat", other, "x", axis=2)))
    cpu_compiler.compile(g, "--dump-ir", tmp_path / "ir")
    assert next((tmp_path / "ir").rglob("*grow-caches*")).read_text().count("tw.grow") == 1


def test_multi_head_attention_has_caches(cpu_compiler):
    g = PeerGraph()
    x = g.given(normal(2, 1, 32), ["batch", "new", 32])
    pasts = [
        g.given(normal(2, 2, 5, 16, seed=i), ["batch", 2, "past", 16], name) for i, name in enumerate("kv")
    ]
    g.output(*contrib(g, "MultiHeadAttention", x, x, x, None, None, None, *pasts, num_heads=2, outputs=3))
    module = cpu_compiler.compile(g)
    assert pasts_of(module) == [None, "k", "v"]
    module.check(g.feeds, g.reference(g.feeds))


def test_one_side_of_a_branch_updates_a_cache_of_fixed_size(compiler):
    g = PeerGraph(opset=24)
    past, x = g.given(normal(2, 2, 6, 4), name="past"), g.given(normal(2, 2, 1, 4))
    updated = g.subgraph(lambda inner: inner.op("TensorScatter", past, x, np.int64([4, 1])))
    filled = g.subgraph(lambda inner: inner.op("Expand", x, [2, 2, 6, 4]))
    g.output(g.op("If", g.input("has_past", [], bool), then_branch=updated, else_branch=filled))
    module = compiler.compile(g)
    assert pasts_of(module) == ["past"]
    for has_past in (True, False):
        feeds = g.feeds | {"has_past": np.array(has_past)}
        module.check(feeds, g.reference(feeds))


def test_nothing_is_copied_out_of_a_merged_decoder(cpu_compiler):
    decoder = Decoder("merged")
    module = cpu_compiler.compile(decoder.graph)
    for position in (0, 5):
        feeds = decoder.feeds(normal(2, 2, 2, position, 16), position)
        module.check(feeds, decoder.graph.reference(feeds))
        inputs = module.path.with_suffix(".in.npz")
        timed = tilewright("bench", module.path, "--input", inputs, "--runs", "1", "--profile", "--json")
        assert "copy" not in [each["kernel"] for each in json.loads(timed.stdout)["profile"]]
