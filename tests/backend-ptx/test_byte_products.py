"""Products of bytes on Tensor Cores are exact, in each form that a quantized model takes."""

import re

import numpy as np
import pytest
from cuda_simulator import Simulator, main_loop
from gpu_graphs import assert_close, tuned
from harness import Graph, PeerGraph, normal, tilewright
from harness.narrow_workloads import (
    EXACT_WORKLOADS,
    float_code_matmul,
    float_code_network,
    float_codes,
    quantized_network,
    random_bytes,
)
from harness.toolchain import assemble, extract
from ml_dtypes import float8_e4m3fn, float8_e5m2

TARGETS = ["cuda:sm_75", "cuda:sm_80", "cuda:sm_90a"]
SHAPES = {"cuda:sm_75": "m8n8k16", "cuda:sm_80": "m16n8k32", "cuda:sm_90a": r"m64n\d+k32"}
NAMES = {np.uint8: "u8", np.int8: "s8"}
FORMATS = {float8_e4m3fn: "e4m3", float8_e5m2: "e5m2"}
FLOAT_SHAPES = {"cuda:sm_89": "m16n8k32", "cuda:sm_90a": r"m64n\d+k32"}
every_target = pytest.mark.parametrize("target", TARGETS)


@pytest.fixture
def exact(compiler_for):
    """Compares every bit, and returns the module's matrix instructions, as in m16n8k32.s32.u8.s8."""

    def run(graph, target, runs=({},), flags=()):
        module = compiler_for(target, CUDA_SIM_MULTIPROCESSORS="3").compile(graph, *flags)
        for feeds in (graph.feeds | each for each in runs):
            module.check(feeds, graph.reference(feeds), rtol=0, atol=0)
        found = re.findall(rb"sync\.aligned\.(m\d+n\d+k\S+)", module.path.read_bytes())
        return {each.decode().replace(".row.col", "") for each in found}

    return run


@pytest.mark.parametrize("workload", EXACT_WORKLOADS)
@pytest.mark.parametrize(
    "target",
    [each if each == "cuda:sm_80" else pytest.param(each, marks=pytest.mark.full) for each in TARGETS],
)
def test_every_form_is_exact(exact, target, workload):
    graph, runs = workload()
    instructions = exact(graph, target, runs)
    assert instructions
    assert all(".s32." in each for each in instructions)


@pytest.mark.parametrize("target", ["cuda:sm_80", "cuda:sm_90a"])
def test_inexact_scales_give_the_bytes_that_a_processor_gives(compiler_for, cpu_compiler, target):
    graph, runs = quantized_network(np.int8, step=2.137)
    expected = cpu_compiler.compile(graph).run(runs[1])
    compiler_for(target).compile(graph).check(runs[1], expected, rtol=0, atol=0)


@pytest.mark.parametrize("target", ["cuda:sm_80", "cuda:sm_90a"])
@pytest.mark.parametrize("dtype", NAMES)
def test_quantizing_rounds_ties_to_even_and_saturates(exact, target, dtype):
    g, limits = Graph(), np.iinfo(dtype)
    x = np.float32([*np.arange(-301, 301) / 2, 1e7, -1e7, -2e7, 3e38, -3e38, np.inf, -np.inf, np.nan, 0, 1])
    for part in (x, x[1:], x[2:]):  # for vectors of 4, 1 and 2
        for zero in (0, 3, 100):
            expected = np.nan_to_num(np.clip(np.rint(part) + zero, limits.min, limits.max)).astype(dtype)
            for given in (dtype(zero), g.given(dtype(zero))):
                g.expect(g.op("QuantizeLinear", g.given(part), 1.0, given), expected)
    exact(g, target)


@pytest.mark.parametrize("target", ["cuda:sm_80", "cuda:sm_90a"])
def test_a_requantizing_layer_writes_whole_vectors(compiler_for, target):
    g, scales = Graph(), np.float32(2.0 ** -(8 + np.arange(1024) % 2))
    x = g.op("DequantizeLinear", g.given(random_bytes(1024, 64, dtype=np.uint8)), 0.5, np.uint8(3))
    y = g.op("MatMul", x, g.op("DequantizeLinear", random_bytes(64, 1024), scales))
    g.output(g.op("QuantizeLinear", g.op("Relu", y), 2.0, np.uint8(7)))
    module = compiler_for(target).compile(g)
    module.check(g.feeds, g.reference(g.feeds), rtol=0, atol=0)
    assert set(re.findall(rb"st\.global\.(\w+)\.\w32", module.path.read_bytes())) == {b"v4"}
    assert module.dispatches() == 1


def encoder_layer(linear):
    """Attention with two heads of 64, and a GELU. `linear` multiplies by a matrix of signed bytes."""
    g, tokens = PeerGraph(), 64
    x = g.given(normal(2, tokens, 128))

    def heads(seed, order):
        projected = g.op("Reshape", linear(g, x, random_bytes(128, 128, seed=seed)), [2, tokens, 2, 64])
        return g.op("Transpose", projected, perm=order)

    scores = g.op("Mul", g.op("MatMul", heads(1, [0, 2, 1, 3]), heads(2, [0, 2, 3, 1])), 0.125)
    mask = g.given(np.float32(np.where(np.arange(tokens) % 7 == 3, np.finfo(np.float32).min, 0)))
    weights = g.op("Softmax", g.op("Add", scores, mask))
    y = g.op("Transpose", g.op("MatMul", weights, heads(3, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    y = linear(g, g.op("Reshape", y, [2, tokens, 128]), random_bytes(128, 256))
    g.output(linear(g, g.op("Gelu", y), random_bytes(256, 128)))
    return g


def dynamic_linear(g, x, weights):
    codes, scale, zero = g.op("DynamicQuantizeLinear", x, outputs=3)
    sums = g.op("Cast", g.op("MatMulInteger", codes, weights, zero), to=1)
    return g.op("Mul", sums, g.op("Mul", scale, 2.0**-10))


def stored_types(compiler, graph, folder, *flags):
    """The module, and the element type of each large tensor that one of its kernels writes."""
    module = compiler.compile(graph, "--dump-ir", folder / "ir", *flags)
    (path,) = (folder / "ir").rglob("*-limit-operands.mlir")
    written = re.findall(r"outs\((.*?)\)", path.read_text())
    shapes = [each.split("x") for each in re.findall(r"tensor<(.*?)>", " ".join(written))]
    return module, [shape[-1] for shape in shapes if np.prod([int(size) for size in shape[:-1]]) > 4096]


def test_a_dynamically_quantized_encoder_stores_no_f32_under_f16(compiler_for, tmp_path):
    graph = encoder_layer(dynamic_linear)
    module, types = stored_types(compiler_for("cuda:sm_90a"), graph, tmp_path, "--precision", "f16")
    assert "f32" not in types[:-1]
    assert b"f32.f16.f16" in module.path.read_bytes()  # the attention
    (name,) = graph.outputs
    assert_close(module.run(graph.feeds)[name], graph.reference(graph.feeds)[name], 2e-2)


def quantized_attention(tokens, zero, rounds_weights=True, batch=2):
    """Two heads of 64 between projections, as a static quantizer leaves them. Some keys are hidden."""
    g = Graph()

    def requantized(x, scale, zero):
        return g.op("DequantizeLinear", g.op("QuantizeLinear", x, scale, zero), scale, zero)

    def linear(x, seed):
        return g.op("MatMul", x, g.op("DequantizeLinear", random_bytes(128, 128, seed=seed), 2.0**-10))

    def heads(seed, order):
        split = g.op("Reshape", linear(x, seed), [batch, tokens, 2, 64])
        return requantized(g.op("Transpose", split, perm=order), 1 / 32, middle)

    middle = np.int8(0) if zero.dtype == np.int8 else np.uint8(121)
    x = requantized(g.given(normal(batch, tokens, 128)), 1 / 32, middle)
    scores = g.op("Mul", g.op("MatMul", heads(1, [0, 2, 1, 3]), heads(2, [0, 2, 3, 1])), 0.125)
    mask = g.given(np.float32(np.where(np.arange(tokens) % 7 == 3, np.finfo(np.float32).min, 0)))
    weights = g.op("Softmax", g.op("Add", scores, mask))
    if rounds_weights:
        weights = requantized(weights, 1 / 900, zero)  # so fine that some saturate
    y = g.op("Transpose", g.op("MatMul", weights, heads(3, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    g.output(g.op("QuantizeLinear", g.op("Reshape", y, [batch, tokens, 128]), 1 / 128, middle))
    return g


def assert_nearly_the_same_bytes(module, graph, share):
    """An exponential's last bit can move a weight across a tie."""
    (name,) = graph.outputs
    difference = np.int32(module.run(graph.feeds)[name]) - graph.reference(graph.feeds)[name]
    assert np.abs(difference).max() <= 1
    assert np.mean(difference != 0) < share


@pytest.mark.parametrize("target", ["cuda:sm_80", "cuda:sm_90a"])
@pytest.mark.parametrize(
    ("tokens", "batch", "zero", "precision"),
    [(128, 2, np.int8(0), "f32"), (77, 34, np.uint8(0), "f32"), (20, 2, np.int8(-128), "f16")],
)
def test_quantized_attention_keeps_its_scores_out_of_memory(
    compiler_for, tmp_path, target, tokens, batch, zero, precision
):
    graph = quantized_attention(tokens, zero, batch=batch)
    module, types = stored_types(compiler_for(target), graph, tmp_path, "--precision", precision)
    assert "f32" not in types
    assert module.dispatches() == 6  # a quantizer, three projections, the attention and a copy to the output
    assert_nearly_the_same_bytes(module, graph, 0.002)


def test_verify_follows_a_quantized_attention(compiler_for, tmp_path):
    graph, device = quantized_attention(40, np.int8(0)), compiler_for("cuda:sm_80").device
    (tmp_path / "model.onnx").write_bytes(graph.model().SerializeToString())
    np.savez(tmp_path / "inputs.npz", **graph.feeds)
    flags = "--input", tmp_path / "inputs.npz", "--device", "cuda", "--target", device.target, "--kernels"
    report = tilewright("verify", tmp_path / "model.onnx", *flags, environment=device.environment).stdout
    assert "attention" in report
    assert "WRONG" not in report


def test_quantized_attention_of_many_keys_is_three_kernels(compiler_for):
    graph = quantized_attention(144, np.int8(0))
    module = compiler_for("cuda:sm_90a").compile(graph)
    assert module.dispatches() == 8
    assert_nearly_the_same_bytes(module, graph, 0.002)


def test_quantized_attention_with_float_weights_takes_any_keys_under_f16(compiler_for):
    graph = quantized_attention(144, np.int8(0), rounds_weights=False)
    module = compiler_for("cuda:sm_90a").compile(graph, "--precision", "f16")
    assert b"attention" in module.path.read_bytes()
    assert_nearly_the_same_bytes(module, graph, 0.02)


def test_wide_products_of_8_bit_floats_decode_the_rows_once(compiler_for):
    graph = float_code_matmul(
        *(float_codes(256, 64, dtype=float8_e4m3fn, seed=seed) for seed in (0, 1)), weights=True
    )
    module = compiler_for("cuda:sm_80").compile(graph)
    module.check(graph.feeds, graph.expected, rtol=0, atol=0)
    assert module.dispatches() == 2


@every_target
@pytest.mark.parametrize("right", NAMES)
@pytest.mark.parametrize("left", NAMES)
def test_each_mix_of_signs(exact, target, left, right):
    g, a, b = Graph(), random_bytes(136, 272, dtype=left), random_bytes(72, 272, dtype=right)
    g.expect(g.op("MatMulInteger", g.given(a), g.op("Transpose", g.given(b))), np.int32(a) @ np.int32(b).T)
    (instruction,) = exact(g, target)
    assert re.match(rf"{SHAPES[target]}\.s32\.{NAMES[left]}\.{NAMES[right]}", instruction)


@pytest.mark.parametrize("target", FLOAT_SHAPES)
@pytest.mark.parametrize("right", FORMATS)
@pytest.mark.parametrize("left", FORMATS)
def test_each_mix_of_8_bit_floats(exact, target, left, right):
    graph = float_code_matmul(float_codes(136, 272, dtype=left), float_codes(72, 272, dtype=right))
    (instruction,) = exact(graph, target)
    assert re.match(rf"{FLOAT_SHAPES[target]}\.f32\.{FORMATS[left]}\.{FORMATS[right]}", instruction)


@pytest.mark.parametrize("target", [*TARGETS, "cuda:sm_89"])
def test_a_network_of_8_bit_floats(exact, target):
    """Where no instruction takes them they are multiplied as f16, which holds each of them."""
    graph, runs = float_code_network()
    instructions = exact(graph, target, runs)
    assert instructions
    assert all(("e4m3" in each) == (target in FLOAT_SHAPES) for each in instructions)


@pytest.mark.parametrize("target", FLOAT_SHAPES)
def test_deep_sums_of_8_bit_floats_keep_their_accuracy(compiler_for, target):
    """Terms of one sign, whose sum would lose a percent in the Tensor Core's own accumulator."""
    a, b = (np.abs(normal(64, 8192, seed=seed)).astype(float8_e4m3fn) for seed in (0, 1))
    graph = float_code_matmul(a, b, weights=True)
    module = compiler_for(target).compile(graph, "--disable-pass", "split-depth")
    module.check(graph.feeds, graph.expected, rtol=1e-3, atol=0)


def test_a_node_that_is_kept_in_f32_has_f32_sums(exact):
    codes = float_codes(64, 64, dtype=float8_e4m3fn)
    (instruction,) = exact(float_code_matmul(codes, codes), "cuda:sm_90a", flags=("--keep-f32", "*"))
    assert "f32.f16.f16" in instruction


@pytest.mark.parametrize("target", ["cuda:sm_80", "cuda:sm_90a"])
@pytest.mark.parametrize("dtype", FORMATS)
@pytest.mark.parametrize("count", [256, 255])
def test_every_code_and_every_tie_is_converted(compiler_for, target, dtype, count):
    codes = np.arange(count, dtype=np.uint8).view(dtype)
    values = np.sort(np.float32(codes)[np.isfinite(np.float32(codes))])
    ties = (values[1:] + values[:-1]) / 2
    reals = np.float32([*ties, *np.nextafter(ties, 0), *np.nextafter(ties, 2 * ties), 1e9, -np.inf, np.nan])
    g = Graph(opset=24)
    g.expect(g.op("DequantizeLinear", g.given(codes), np.float32(1)), np.float32(codes))
    rounded = g.op("QuantizeLinear", g.given(reals), np.float32(1), np.zeros((), dtype))
    saturated = np.float32(np.clip(reals, values[0], values[-1]).astype(dtype))
    g.expect(g.op("DequantizeLinear", rounded, np.float32(1)), saturated)
    with np.errstate(invalid="ignore"):  # some of the codes are signalling NaNs
        compiler_for(target).compile(g).check(g.feeds, g.expected, rtol=0, atol=0)


def test_sm_89_is_built_only_for_8_bit_floats(simulated_compiler):
    def variants(graph):
        module = simulated_compiler("8.9").compile(graph)
        module.check(graph.feeds, graph.expected)
        return re.findall(r"target cuda:(\w+)", tilewright("inspect", module.path).stdout)

    codes, g = float_codes(64, 64, dtype=float8_e4m3fn), Graph()
    g.expect(
        g.op("MatMulInteger", g.given(np.int8(codes)), np.int8(codes)), np.int32(codes) @ np.int32(codes)
    )
    assert variants(float_code_matmul(codes, codes)) == ["sm_90a", "sm_89", "sm_80", "sm_75"]
    assert variants(g) == ["sm_90a", "sm_80", "sm_75"]


@pytest.mark.parametrize(("capability", "driver"), [("8.9", "12020"), ("9.0", "12020"), ("12.0", "13000")])
def test_an_older_driver_or_a_later_card_finds_code_to_run(simulated_compiler, capability, driver):
    g, a, b = Graph(), random_bytes(64, 64, dtype=np.uint8), random_bytes(64, 64)
    g.expect(g.op("MatMulInteger", g.given(a), b), np.int32(a) @ b)
    codes = float_codes(64, 64, dtype=float8_e4m3fn)
    for graph in (g, float_code_matmul(codes, codes)):
        simulated_compiler(capability, driver).compile(graph).check(graph.feeds, graph.expected)


@pytest.mark.parametrize(
    ("target", "dtype", "tile", "warps"),
    [
        ("cuda:sm_80", np.int8, (128, 128, 64), 4),
        ("cuda:sm_89", float8_e4m3fn, (128, 128, 64), 8),
        ("cuda:sm_90a", np.int8, (128, 256, 128), 8),
        ("cuda:sm_90a", float8_e4m3fn, (128, 128, 128), 8),
    ],
)
def test_main_loops_are_level_with_triton(count, compiler_for, tmp_path, target, dtype, tile, warps):
    pytest.importorskip("triton")
    a, b = (float_codes(256, 2048, dtype=dtype, seed=seed) for seed in (0, 1))
    graph = float_code_matmul(a, b)
    shape = f"matmul {'i32' if dtype == np.int8 else 'f32'} rows=256 columns=256 depth=2048"
    flags = tuned(tmp_path, target, shape, tile, split_k=1)
    (ours,) = count(graph, target, "f16", flags)
    assert ours["kernel"].endswith("_{}x{}".format(*tile))
    with Simulator(capability=int(target[8:10]), driver_version=99000) as gpu:
        if target == "cuda:sm_90a":
            matmul, layout = (
                pytest.importorskip("triton_hopper_kernels").matmul,
                {"transposed": (False, True)},
            )
        else:
            matmul, layout = pytest.importorskip("triton_kernels").matmul, {"b_transposed": True}
        tritons = matmul(gpu, a, b.T, tile, warps, result_dtype=np.float32, **layout)[1]
    assert main_loop(ours)["bank_conflicts"] == 0
    loops = main_loop(ours), main_loop(tritons)
    for name, counts in [
        ("instructions", loops),
        ("shared_loads", loops),
        ("instructions", (ours, tritons)),
        ("global_sectors", (ours, tritons)),
    ]:
        ratios = [each[name] / ours["tensor_core_instructions"] for each in counts]
        print(
            target,
            name,
            "of the loop:" if counts is loops else "in all:",
            "{:.2f}, and Triton's {:.2f}".format(*ratios),
        )
        assert ratios[0] <= 1.1 * ratios[1], name
    for ptx in extract(compiler_for(target).compile(graph, "--precision", "f16", *flags), "ptx"):
        assert " 0 bytes spill stores" in assemble(ptx)
