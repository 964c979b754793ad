"""The variants for Intel's and AMD's matrix units, on a CPU that emulates each chip's instructions."""

import os
import re
import subprocess
import sys

import gpu_graphs
import numpy as np
import pytest
import stream_graphs
from gpu_graphs import assert_close
from harness import BUILD, ROOT, Graph, normal, small_integers
from harness.emulated_gpus import CHIPS, chip_settings
from harness.narrow_workloads import EXACT_WORKLOADS, random_bytes
from kernel_kinds import product

MATRIX_CHIPS = ["dg2", "pvc", "gfx1100", "gfx1201", "gfx90a"]
F16_CHIPS = [*MATRIX_CHIPS, "gfx1030"]
TOLERANCES = {"f32": 1e-3, "f16": 1e-3, "bf16": 8e-3}  # under f32, the tensors here are of f16


class Emulated:
    def __init__(self, driver, chip, folder):
        self.driver, self.target, self.settings = driver, CHIPS[chip].target, chip_settings(chip, folder)

    def compile(self, graph, *flags):
        return self.driver.under(
            self.driver.compiler.compile(graph, "--target", self.target, *flags), **self.settings
        )

    def check_exactly(self, graph, runs=({},), flags=()):
        if not flags and self.target == "opencl:half":  # it adds nothing for bytes
            self.target = "opencl:dot"
        module = self.compile(graph, *flags)
        for run in runs:
            module.check(graph.feeds | run, graph.reference(graph.feeds | run), rtol=0, atol=0)
            assert f"running {self.target} code" in module.printed

    def check(self, graph, precision="f16", flags=(), margin=1):
        module = self.compile(graph, "--precision", precision, *flags)
        for name, result in module.run(graph.feeds).items():
            assert_close(result, graph.expected[name], margin * TOLERANCES[precision])
        assert f"running {self.target} code" in module.printed

    def trials(self):
        """Only an instruction that some kernel uses is tried."""
        return sum(name.startswith("trial") for name in self.driver.calls("launch"))


@pytest.fixture
def gpu(intel_driver, chip, tmp_path):
    return Emulated(intel_driver, chip, tmp_path)


def on(chips, by_default=()):
    marked = [chip if chip in by_default else pytest.param(chip, marks=pytest.mark.full) for chip in chips]
    return pytest.mark.parametrize("chip", marked)


@on(F16_CHIPS, F16_CHIPS)
def test_a_ragged_product_is_exact(gpu):
    gpu.check_exactly(product(33, 37, 41), flags=("--precision", "f16"))
    assert gpu.trials() == 1


@on([*MATRIX_CHIPS, "gfx942", "gfx1030", "tgllp", "mali"], ["dg2", "gfx1201", "gfx90a", "tgllp"])
def test_bytes_of_each_sign(gpu):
    g = Graph()
    for left in np.uint8, np.int8:
        for right in np.uint8, np.int8:
            operands = random_bytes(19, 72, dtype=left), random_bytes(72, 21, dtype=right)
            g.output(g.op("MatMulInteger", *map(g.given, operands)))
    gpu.check_exactly(g)
    assert gpu.trials() == (1 if gpu.target in ("opencl:cdna", "opencl:dot") else 4)


@on(MATRIX_CHIPS, ["pvc", "gfx1100", "gfx90a"])
def test_attention(gpu):
    g = gpu_graphs.attention(2, 37, 70, 32)
    gpu.check(g)
    assert gpu.trials() == 1


def causal(rows, keys):
    return np.where(np.tri(rows, keys, keys - rows, bool), 0, -np.inf).astype(np.float32)


FLOAT_CASES = {
    "transposed": lambda: (gpu_graphs.matmul(72, 40, 56, transposed="ab"), "bf16"),
    "odd-transposed": lambda: (gpu_graphs.matmul(35, 33, 19, np.float16, transposed="a"), "f32"),
    "dynamic": lambda: (gpu_graphs.matmul(67, 50, 33, dynamic=True), "f16"),
    "convolutions": lambda: (gpu_graphs.convolutions(1, 32, 40, 9, 3, 2), "f16"),
    "masked": lambda: (gpu_graphs.attention(1, 21, 45, 80, mask=causal(21, 45), dynamic=True), "bf16"),
    "wide-heads": lambda: (
        gpu_graphs.attention(1, 18, 35, 128, np.float16, causal(18, 35).astype("f2")),
        "f32",
    ),
    "int4": lambda: (stream_graphs.blocked(40, 96, 48, zeros=True), "f32"),
    "layer": lambda: (stream_graphs.llama_layer(1, 256, 256, 64, bits=4, dynamic=True), "f16"),
}


@on(F16_CHIPS)
@pytest.mark.parametrize("case", FLOAT_CASES)
def test_floats(gpu, case):
    if gpu.target == "opencl:half" and case in ("transposed", "masked", "wide-heads"):
        pytest.skip("its dot products serve neither bf16 nor attention")
    gpu.check(*FLOAT_CASES[case](), margin=2 if case == "layer" else 1)
    assert gpu.trials() == 1


@on(F16_CHIPS)
@pytest.mark.parametrize("tile", [(128, 128), (16, 64)], ids=str)
def test_tiles(gpu, tile, tmp_path):
    g = Graph()
    g.output(g.op("MatMul", g.given(small_integers(129, 72)), small_integers(72, 136)))
    tuning = gpu_graphs.tuned(tmp_path, gpu.target, "linear f32 rows=129 columns=136 depth=72", tile)
    gpu.check_exactly(g, flags=("--precision", "f16", *tuning))
    assert f"_{tile[0]}x" in gpu.driver.calls("launch")[-1]


@on(["pvc", "gfx1100", "gfx90a", "tgllp"])
@pytest.mark.parametrize("workload", EXACT_WORKLOADS[:3])
def test_quantized_models_are_exact(gpu, workload):
    g, runs = workload()
    gpu.check_exactly(g, runs[-1:])


GENERATE = """
import numpy as np, tilewright
from harness.cache_layers import Decoder

decoder = Decoder("grouped", batch=1)
session = tilewright.InferenceSession(decoder.graph.model(), device="opencl", precision="f16")
past, position, blocks = decoder.empty_past(), 0, []
for new in 70, 1, 18, 1:
    expected = decoder.graph.reference(decoder.feeds([np.array(each) for each in past], position, new))
    outputs = session.run(None, decoder.feeds(past, position, new), output_device="opencl")
    for actual, wanted in zip(outputs, expected.values()):
        assert np.linalg.norm(np.asarray(actual) - wanted) <= 2e-3 * np.linalg.norm(wanted)
    past, position = outputs[1:], position + new
    blocks.append(past[0]._block)
assert blocks[-1] is blocks[-2] is blocks[-3]
"""


@on(["pvc", "gfx1100"])
def test_a_cache_grows_in_place(gpu):
    """A Python session also finds the variant by itself."""
    pytest.importorskip("onnxruntime")
    if not (BUILD / "python" / "tilewright").exists():
        pytest.skip("the Python package is not built")
    path = {"PYTHONPATH": os.pathsep.join(map(str, [BUILD / "python", ROOT / "tests"]))}
    variables = os.environ | gpu.driver.device.environment | gpu.settings | path
    subprocess.run([sys.executable, "-c", GENERATE], env=variables, check=True)
    assert gpu.trials() == 1


@on(CHIPS, ["gfx1030", "mali"])
@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_sums_have_32_bits(gpu, precision):
    """In f16, the products of the first rows would overflow, and those of the last would vanish."""
    g = Graph()
    x = np.float16(np.repeat([[256.0], [2.0**-13]], 10, 0) * np.ones(2048))
    w = np.float16(np.tile([[512.0, 2.0**-13], [-512.0, 2.0**-13]], (1024, 12)))
    g.expect(g.op("MatMul", g.given(x), w), np.float16(np.float64(x) @ w))
    module = gpu.driver.compiler.compile(g, "--target", "opencl", "--precision", precision)
    gpu.driver.under(module, **gpu.settings).check(g.feeds, g.expected, rtol=0, atol=0)


def targets_of(module):
    return [each["name"].removeprefix("opencl:") for each in module.descriptor()["targets"]]


def test_a_module_holds_only_the_variants_that_gain(driver):
    def variants(graph, *flags):
        return targets_of(driver.compiler.compile(graph, "--target", "opencl", *flags))

    units, integers = ["xmx8", "xmx16", "rdna3", "rdna4", "cdna"], Graph()
    integers.output(integers.op("MatMulInteger", integers.given(random_bytes(20, 32)), random_bytes(32, 20)))
    assert variants(product(20, 20, 20)) == ["opencl"]
    assert variants(stream_graphs.blocked(20, 64, 32, np.float32)) == ["opencl"]
    assert variants(gpu_graphs.matmul(20, 20, 20, np.float16)) == [*units, "half", "opencl"]
    assert variants(product(20, 20, 20), "--precision", "f16") == [*units, "half", "opencl"]
    assert variants(integers) == [*units, "dot", "opencl"]


def test_the_variants_share_their_weights(driver):
    g = Graph()
    g.output(g.op("MatMul", g.given(normal(64, 1024)), normal(1024, 1024)))
    module = driver.compiler.compile(g, "--target", "opencl", "--precision", "f16")
    assert module.path.stat().st_size < 1.5 * 2 * 1024 * 1024


def suited_target(driver, **settings):
    return re.search(r"--target (opencl\S*)\)", driver.listing(**settings))[1]


@pytest.mark.parametrize(
    ("chip", "change", "target"),
    [
        ("dg2", {"IMITATE_UNITS": "512"}, "xmx8+units=32"),
        ("pvc", {"IMITATE_UNITS": "160"}, "xmx16+units=20"),
        ("gfx1100", {"IMITATE_UNITS": "6", "IMITATE_LOCAL": "32768"}, "rdna3+local=32+units=6"),
        ("gfx942", {"IMITATE_UNITS": "304", "IMITATE_NAME": "gfx942:sramecc+:xnack-"}, "cdna+units=304"),
        ("gfx1030", {}, "half"),
        ("gfx1030", {"IMITATE_NAME": "gfx1010"}, "plain"),
        ("tgllp", {}, "dot"),
        ("mali", {"IMITATE_ITEMS": "192", "IMITATE_LOCAL": "16384"}, "dot+threads=128+local=16"),
        ("dg2", {"IMITATE_SUBGROUPS": "32"}, "plain"),
        ("dg2", {"TILEWRIGHT_OPENCL_FORM": "spirv"}, "plain"),
    ],
)
def test_the_suited_target_follows_the_device(intel_driver, chip, change, target, tmp_path):
    assert suited_target(intel_driver, **chip_settings(chip, tmp_path) | change) == f"opencl:{target}"


def test_tiles_follow_the_limits(intel_driver):
    small = {"IMITATE_ITEMS": "64", "IMITATE_LOCAL": "16384"}
    g = product(250, 260, 16)
    g.output(g.op("Transpose", g.given(small_integers(37, 45))), g.op("Softmax", g.given(normal(2, 3000))))
    assert "and the device allows 64" in intel_driver.under(intel_driver.compiler.compile(g), **small).error(
        g.feeds
    )
    intel_driver.check(
        intel_driver.compiler.compile(g, "--target", suited_target(intel_driver, **small)), g, **small
    )

    def tile(units):
        flags = "--target", f"opencl:rdna3+units={units}", "--precision", "f16"
        code = intel_driver.compiler.compile(product(512, 512, 64), *flags).path.read_bytes()
        return re.search(rb"contract_0_(\d+x\d+)", code)[1]

    assert (tile(4), tile(64)) == (b"128x128", b"64x64")


@pytest.mark.parametrize("limits", ["+threads=96", "+local=8", "+units=0", "+units=4x", "+cores=4", "+"])
def test_bad_limits_are_refused(driver, limits):
    assert f"bad limits '{limits}'" in driver.compiler.error(product(2, 2, 2), "--target", f"opencl{limits}")


@pytest.mark.parametrize(("chip", "spilled", "rebuilds"), [("pvc", 0, 0), ("pvc", 64, 1), ("tgllp", 64, 0)])
def test_a_kernel_that_spills_gets_more_registers(intel_driver, chip, spilled, rebuilds, tmp_path):
    g = product(20, 20, 20)
    intel_driver.check(
        intel_driver.compiler.compile(g), g, IMITATE_SPILLS=str(spilled), **chip_settings(chip, tmp_path)
    )
    assert len(intel_driver.calls("registers")) == rebuilds


def test_a_failed_trial_drops_the_variant_and_is_remembered(intel_driver, tmp_path):
    g = product(20, 20, 20)
    module = intel_driver.compiler.compile(g, "--target", "opencl:rdna4", "--precision", "f16")
    for trials in 1, 0:
        printed = intel_driver.check(module, g, **chip_settings("gfx1201", tmp_path, "SWAPS_DEPTHS"))
        assert re.search(
            r"opencl:rdna4 code: the trial of rdna4.f16 failed: \d+ of 1024 sums are wrong", printed
        )
        assert "running opencl code" in printed
        assert sum(name.startswith("trial") for name in intel_driver.calls("launch")) == trials


def test_the_trial_covers_the_shuffles_that_a_model_uses(intel_driver, tmp_path):
    def printed(g):
        module = intel_driver.compiler.compile(g, "--target", "opencl:cdna", "--precision", "f16")
        module = intel_driver.under(module, **chip_settings("gfx90a", tmp_path, "REACH 32"))
        for name, result in module.run(g.feeds).items():
            assert_close(result, g.expected[name], TOLERANCES["f16"])
        return module.printed

    assert "cdna.f16 failed: a shuffle reaches the wrong thread" in printed(
        gpu_graphs.attention(1, 20, 20, 32)
    )
    assert "running opencl:cdna code" in printed(gpu_graphs.matmul(20, 20, 20))


def test_a_variant_that_does_not_build_gives_way(intel_driver, tmp_path):
    g = product(20, 20, 20)
    module = intel_driver.compiler.compile(g, "--target", "opencl:cdna", "--precision", "f16")
    settings = chip_settings("gfx90a", tmp_path)
    del settings["IMITATE_PRELUDE"]
    printed = intel_driver.check(module, g, **settings)
    assert "the trial of cdna.f16 failed" in printed
    assert "clBuildProgram" in printed
    assert "running opencl code" in printed
