"""Products of bytes, 16-bit words and bf16, on every CPU variant."""

import re

import numpy as np
import onnx
import pytest
from harness import Graph, normal, tilewright
from harness.narrow_workloads import (
    EXACT_WORKLOADS,
    FLOAT_WORKLOADS,
    attention,
    bf16_model,
    blocked_weights,
    dense_layers,
    integer_matmuls,
    quantized_network,
    whole_blocks,
)
from harness.toolchain import ALL_CPU_VARIANTS, disassemble, extract, host_variants
from harness.workloads import dense_layer
from variant_runs import check

BF16_VARIANTS = ["cpu:avx512_bf16", "cpu:neon_i8mm"]
INT16_VARIANTS = ["cpu:avx512_vnni", "cpu:avx512", "cpu:avx_vnni", "cpu:avx2", "cpu:sse2"]
ROW_ERRORS = {"bf16": 2e-2, "int16": 2e-3}


def sampled(names):
    usual = "cpu:avx512_vnni", "cpu:avx512_bf16", "cpu:avx2", "cpu:neon_i8mm"
    return [pytest.param(name, marks=() if name in usual else pytest.mark.full) for name in names]


BYTE_VARIANTS = sampled(ALL_CPU_VARIANTS[1:])


def row_errors(actual, expected):
    return np.linalg.norm(np.float64(actual) - expected, axis=-1) / np.linalg.norm(
        np.float64(expected), axis=-1
    )


@pytest.mark.parametrize("workload", EXACT_WORKLOADS)
@pytest.mark.parametrize("variant", BYTE_VARIANTS)
def test_integers_are_exact(variants, variant, workload):
    graph, runs = workload()
    check(graph, variants.best_way(graph, variant), runs, rtol=0, atol=0)


@pytest.mark.parametrize("variant", ["cpu:avx512_vnni", "cpu:neon_i8mm"])
def test_emulated_instructions_are_exact(variants, variant):
    graph, runs = integer_matmuls()
    check(graph, variants.emulated(graph, variant), runs)


@pytest.mark.parametrize("variant", BYTE_VARIANTS)
def test_inexact_scales_give_the_same_bytes_everywhere(variants, variant):
    graph, runs = quantized_network(step=2.137)
    plainest = "cpu:neon" if "cpu:neon" in host_variants() else "cpu:sse2"
    actual, expected = (variants.best_way(graph, name)(runs[1]) for name in (variant, plainest))
    for name, reference in graph.reference(runs[1]).items():
        np.testing.assert_array_equal(actual[name], expected[name])
        assert np.mean(actual[name] != reference) < 0.01


def check_rows(graph, run, runs, limit):
    for feeds in runs:
        actual = run(graph.feeds | feeds)
        for name, expected in graph.reference(graph.feeds | feeds).items():
            assert row_errors(actual[name], expected).max() < limit, name


@pytest.mark.parametrize("workload", FLOAT_WORKLOADS)
@pytest.mark.parametrize("variant", sampled(BF16_VARIANTS))
def test_bf16(variants, variant, workload):
    graph, runs = workload()
    check_rows(graph, variants.best_way(graph, variant, "--precision", "bf16"), runs, ROW_ERRORS["bf16"])


@pytest.mark.parametrize("workload", FLOAT_WORKLOADS)
@pytest.mark.parametrize("variant", sampled(INT16_VARIANTS))
def test_int16(variants, variant, workload):
    graph, runs = workload()
    check_rows(graph, variants.best_way(graph, variant, "--precision", "int16"), runs, ROW_ERRORS["int16"])


@pytest.mark.parametrize("channels", [2, 3])
def test_a_nan_reaches_only_its_own_windows(variants, channels):
    graph, image = Graph(), normal(1, channels, 66, 64)
    image[0, :, 20, 30] = np.nan
    graph.output(graph.op("Conv", graph.given(image), normal(32, channels, 3, 3)))
    actual = variants.best_way(graph, "cpu:avx512_bf16", "--precision", "bf16")(graph.feeds)[graph.outputs[0]]
    assert np.isnan(actual[..., 18:21, 28:31]).all()
    assert np.isnan(actual).sum() == 32 * 3 * 3


def test_a_model_in_bf16_needs_no_permission(variants):
    graph, runs = bf16_model()
    check_rows(graph, variants.best_way(graph, "cpu:avx512_bf16"), runs, 2**-7)


@pytest.mark.parametrize("variant", BYTE_VARIANTS)
def test_blocks_of_weights_with_rounded_activations(variants, variant):
    graph, runs, weights = blocked_weights()
    run = variants.best_way(graph, variant)
    for feeds in runs:
        actual = run(feeds)
        for name, matrix in zip(graph.outputs, weights, strict=True):
            assert row_errors(actual[name], feeds["x"] @ matrix).max() < 2.5e-2, name


@pytest.mark.parametrize("form", [(96, 8, True), (37, 11, True), (601, 24, False)], ids=str)
@pytest.mark.parametrize("variant", BYTE_VARIANTS)
def test_blocks_lose_nothing_but_the_rounding_of_activations(variants, variant, form):
    graph, x, matrix = whole_blocks(*form)
    run = variants.best_way(graph, variant)
    for rows in (1, 3, 7, 39, 40, 67):
        assert row_errors(run({"x": x[:rows]})[graph.outputs[0]], x[:rows] @ matrix).max() < 1e-6


def test_scales_that_fit_16_bits_are_stored_so(cpu_compiler):
    modules = [
        cpu_compiler.compile(whole_blocks(4096, bits)[0], "--target", "cpu:avx2") for bits in (8, 11, 24)
    ]
    bf16, f16, f32 = (module.path.stat().st_size for module in modules)
    assert max(bf16, f16) < f32 - 1.5 * 4096 * 21


@pytest.mark.parametrize(("precision", "limit"), [("f32", 2e-6), *ROW_ERRORS.items()])
def test_activations_are_rounded_only_with_permission(variants, precision, limit):
    graph, runs, weights = blocked_weights(level=0)
    run = variants.best_way(graph, "cpu:avx512_bf16", "--precision", precision)
    for feeds in runs:
        actual = run(feeds)
        for name, matrix in zip(graph.outputs, weights, strict=True):
            assert row_errors(actual[name], feeds["x"] @ matrix).max() < limit, name


def test_a_node_that_is_kept_in_f32_does_not_round_its_activations(variants):
    graph, runs, weights = blocked_weights()
    actual = variants.best_way(graph, "cpu:avx2", "--keep-f32", "*")(runs[-1])
    for name, matrix in zip(graph.outputs, weights, strict=True):
        assert row_errors(actual[name], runs[-1]["x"] @ matrix).max() < 2e-6, name


@pytest.mark.parametrize("workload", [quantized_network, blocked_weights])
def test_verify_accepts_a_quantized_model(tmp_path, workload):
    graph, runs, *_ = workload()
    onnx.save(graph.model(), tmp_path / "model.onnx")
    np.savez(tmp_path / "inputs.npz", **runs[-1])
    tilewright("verify", tmp_path / "model.onnx", "--input", tmp_path / "inputs.npz", status=0)


@pytest.mark.parametrize(
    ("workload", "precision"),
    [(dense_layers, "int16"), (dense_layers, "bf16"), (blocked_weights, "f32"), (attention, "int16")],
)
def test_a_row_that_is_not_finite_stays_so_and_spoils_no_other(variants, workload, precision):
    graph, runs, *_ = workload()
    run, feeds = variants.best_way(graph, "cpu:avx512_bf16", "--precision", precision), graph.feeds | runs[-1]
    first, output = graph.inputs[0].name, graph.outputs[0]
    clean = run(feeds)[output]
    feeds[first][..., 2, -1], feeds[first][..., 4, 0], feeds[first][..., 6, :] = np.nan, np.inf, 0
    spoiled = run(feeds)[output]
    assert not np.isfinite(spoiled[..., [2, 4], :]).any()
    assert np.isfinite(spoiled[..., 6, :]).all()
    np.testing.assert_array_equal(*(np.delete(each, [2, 4, 6], -2) for each in (spoiled, clean)))


@pytest.mark.parametrize(
    ("variant", "workload", "precision", "instruction"),
    [
        ("cpu:avx512_vnni", quantized_network, "f32", r"vpdpbusd.*zmm"),
        ("cpu:avx512_vnni", blocked_weights, "f32", r"vpdpbusd.*zmm"),
        ("cpu:avx_vnni", quantized_network, "f32", r"\{vex\}\s+vpdpbusd.*ymm"),
        ("cpu:avx2", quantized_network, "f32", "vpsignb"),
        ("cpu:neon_dotprod", quantized_network, "f32", "sdot"),
        ("cpu:neon_i8mm", quantized_network, "f32", "smmla"),
        ("cpu:avx512_bf16", dense_layers, "bf16", "vdpbf16ps"),
        ("cpu:avx512_bf16", attention, "bf16", "vdpbf16ps"),
        ("cpu:avx512_bf16", bf16_model, "f32", "vdpbf16ps"),
        ("cpu:neon_i8mm", dense_layers, "bf16", "bfmmla"),
        ("cpu:avx512_vnni", dense_layers, "int16", "vpdpwssd"),
        ("cpu:avx512_vnni", attention, "int16", "vpdpwssd"),
        ("cpu:avx2", dense_layers, "int16", "vpmaddwd"),
    ],
)
def test_the_instruction_is_used(cpu_compiler, variant, workload, precision, instruction):
    module = cpu_compiler.compile(workload()[0], "--target", variant, "--precision", precision)
    code = [text for path in extract(module, "o") for body in disassemble(path).values() for _, text in body]
    assert sum(bool(re.match(instruction, text)) for text in code) >= 16


def variant_names(module):
    return [target["name"] for target in module.descriptor()["targets"]]


def test_a_family_holds_only_the_variants_that_a_model_gains_by(cpu_compiler):
    if "cpu:sse2" not in host_variants():
        pytest.skip("the family is x86-64's")
    plain, vnni = ["cpu:avx512", "cpu:avx2", "cpu:sse2"], list(ALL_CPU_VARIANTS[1:6])
    graph = dense_layer()[0]
    assert variant_names(cpu_compiler.compile(graph, "--target", "cpu")) == plain
    module = cpu_compiler.compile(graph, "--target", "cpu", "--precision", "bf16")
    assert variant_names(module) == ["cpu:avx512_bf16", *plain]
    module = cpu_compiler.compile(graph, "--target", "cpu", "--precision", "int16,bf16")
    assert [target["precision"] for target in module.descriptor()["targets"]] == ["bf16"] + ["int16"] * 5
    assert (
        variant_names(cpu_compiler.compile(dense_layer(8)[0], "--target", "cpu", "--precision", "int16"))
        == plain
    )
    graph, runs = quantized_network()
    module = cpu_compiler.compile(graph, "--target", "cpu")
    assert variant_names(module) == vnni
    module.check(runs[0], graph.reference(runs[0]))
    assert f"running {host_variants(tuple(vnni))[0]} code" in module.printed


@pytest.mark.parametrize(
    ("variant", "precision", "depth", "note"),
    [
        ("cpu:avx2", "bf16", 64, "bf16 went unused: the target has no faster instructions for it"),
        ("cpu:avx512_bf16", "bf16,int16", 64, "int16 went unused: bf16 is at least as fast there"),
        ("cpu:avx2", "int16", 8, "int16 went unused: no product in the model can take it"),
        ("cpu:avx2", "int16", 64, None),
    ],
)
def test_compiling_says_why_a_precision_went_unused(cpu_compiler, variant, precision, depth, note):
    printed = cpu_compiler.launch(dense_layer(depth)[0], "--target", variant, "--precision", precision)[
        1
    ].stdout
    assert re.findall(r"\w+ went unused.*", printed) == [note] * bool(note)


@pytest.mark.parametrize(("depth", "tolerance"), [(8, "0.0002"), (64, "0.01")])
def test_verify_allows_only_for_a_precision_that_was_used(tmp_path, depth, tolerance):
    if "cpu:sse2" not in host_variants():
        pytest.skip("int16 is for x86-64")
    onnx.save(dense_layer(depth)[0].model(), tmp_path / "model.onnx")
    assert (
        f"tolerance of {tolerance}:"
        in tilewright("verify", tmp_path / "model.onnx", "--precision", "int16").stdout
    )


def test_the_processor_is_named_by_its_best_variant():
    assert f"(--target {host_variants(('cpu:zen5', *ALL_CPU_VARIANTS))[0]})" in tilewright("devices").stdout
