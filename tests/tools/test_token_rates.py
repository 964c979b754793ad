"""`bench` on decoders, and the example that generates from C."""

import json
import re
import subprocess

import numpy as np
import onnx
import pytest
from harness import ROOT, Graph, normal, tilewright
from harness.language_model import MAX_POSITIONS, decoder, decoder_feed


def bench(module, *flags, status=0):
    flags += ("--device", module.device.name, "--runs", 1)
    return tilewright("bench", module.path, *flags, environment=module.device.environment, status=status)


def strict_decoder(positions=None, has_branch=False):
    """Looks up a table of one row, and so fails, unless the mask, the positions and the caches all agree."""
    g = Graph()
    tokens = g.input("input_ids", ["batch", "fresh"], np.int32)
    mask = g.input("attention_mask", ["batch", "total"], np.int64)
    fresh = g.op("Cast", g.op("Unsqueeze", tokens, [1, 3]), to=onnx.TensorProto.FLOAT)
    pasts = [g.input(f"past_key_values.{i}.key", ["batch", i + 1, "past", f"width{i}"]) for i in range(2)]
    presents = [
        g.op("Concat", g.op("Expand", fresh, [1, i + 1, 1, 3]), past, axis=2, name=f"present.{i}.key")
        for i, past in enumerate(pasts)
    ]
    past, total = (g.op("Shape", x, start=2, end=3) for x in (pasts[0], presents[1]))
    errors = [g.op("Sub", g.op("ReduceSum", mask, keepdims=0), total)]
    if positions:
        given = g.input(positions, ["batch", "fresh"] if positions == "position_ids" else ["fresh"], np.int64)
        errors.append(g.op("Sub", g.op("ReduceMax", given, keepdims=0), g.op("Sub", total, 1)))
    if has_branch:
        branch = g.op("Cast", g.input("use_cache_branch", [1], bool), to=onnx.TensorProto.INT64)
        errors.append(g.op("Sub", branch, g.op("Min", past, 1)))
    error = g.op("Abs", g.op("Concat", *errors, axis=0))
    g.output(g.op("Gather", normal(1, 4), error, name="logits"), *reversed(presents))
    return g


@pytest.mark.parametrize(
    "inputs", [{}, {"positions": "cache_position"}, {"positions": "position_ids", "has_branch": True}]
)
def test_each_exporters_inputs_are_fed(compiler, inputs):
    result = json.loads(bench(compiler.compile(strict_decoder(**inputs)), "--tokens", "5,3", "--json").stdout)
    assert [result[phase]["tokens"] for phase in ("prompt", "generation")] == [5, 3]
    assert min(result[phase]["tokens_per_second"] for phase in ("prompt", "generation")) > 0


def test_a_decoder_gets_rates_unless_one_run_is_asked_about(cpu_compiler):
    module = cpu_compiler.compile(decoder())
    rates = (
        r"median .*\nprompt: [\d.]+ tokens/s, over 512 tokens\ngeneration: [\d.]+ tokens/s, over 64 tokens\n$"
    )
    assert re.search(rates, bench(module).stdout)
    assert "tokens/s" not in bench(module, "--dim", "fresh=3").stdout
    assert "cannot time a prompt" in bench(module, "--tokens", f"{MAX_POSITIONS},1", status=1).stderr
    assert "takes no --profile" in bench(module, "--tokens", "1,1", "--profile", status=2).stderr
    for counts in "5", "0,1", "1,0", "1,2,3", "1,99999999999":
        assert "two counts" in bench(module, "--tokens", counts, status=2).stderr


def test_a_decoder_with_a_short_context_is_still_timed(cpu_compiler):
    result = bench(cpu_compiler.compile(strict_decoder(), "--dim", "fresh=1..200"))
    assert "median" in result.stdout
    assert "--tokens sets other counts" in result.stderr


def test_another_model_has_no_tokens(cpu_compiler):
    g = Graph()
    g.output(g.op("Neg", g.input("input_ids", [1, "length"], np.int64)))
    module = cpu_compiler.compile(g)
    assert "tokens/s" not in bench(module).stdout
    assert "needs a decoder" in bench(module, "--tokens", "4,4", status=1).stderr


@pytest.mark.parametrize("flags", [(), ("--keep-last", "logits")])
def test_the_example_generates_from_c(tmp_path, flags):
    g, prompt, count = decoder(), 5, 12
    onnx.save(g.model(), tmp_path / "model.onnx")
    tilewright(
        "compile", tmp_path / "model.onnx", "-o", tmp_path / "libchat.so", "--target", "cpu:native", *flags
    )
    linking = "-I.", "-L.", "-lchat", "-lcjson", "-Wl,-rpath,$ORIGIN", "-o", "generate"
    source = ROOT / "examples" / "c" / "generate.c"
    subprocess.run(
        ["cc", "-std=c11", "-Wall", "-Wextra", "-Werror", source, *linking], cwd=tmp_path, check=True
    )
    tokens = decoder_feed(1, 0, prompt)["input_ids"][0].tolist()
    printed = subprocess.check_output([tmp_path / "generate", *map(str, [count, *tokens])], text=True)

    for _ in range(count):  # the reference reads the whole text again, with an empty cache
        logits = g.reference(decoder_feed(1, 0, len(tokens)) | {"input_ids": np.array([tokens])})["logits"]
        tokens.append(int(logits[0, -1].argmax()))
    assert printed.split() == list(map(str, tokens[prompt:]))
    assert len(set(tokens[prompt:])) > 1
