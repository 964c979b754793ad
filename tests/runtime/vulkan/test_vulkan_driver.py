"""The runtime on the devices that imitation_loader.c makes of lavapipe."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from harness import BUILD, ROOT, Graph, find_device, normal, small_integers, tilewright
from harness.emulated_gpus import chip_settings

pytestmark = pytest.mark.parametrize("device", ["vulkan"], indirect=True)


def negation(*shape):
    g = Graph()
    x = small_integers(*shape)
    g.expect(g.op("Neg", g.given(x)), -x)
    return g


def softmax():
    g = Graph()
    g.output(g.op("Softmax", g.given(normal(5, 300))))
    return g


@pytest.mark.parametrize(
    ("words", "opencl", "chosen"),
    [
        ("", "", "cpu"),
        ("card", "", "vulkan:0"),
        ("integrated", "", "cpu"),
        ("", "gpu", "opencl:0"),
        ("card", "gpu", "vulkan:0"),
        ("card", "xmx8", "opencl:0"),
    ],
)
def test_auto_takes_a_card_by_vulkan_unless_opencl_has_matrices(imitation, layer, words, opencl, chosen):
    if opencl and find_device("opencl").missing:
        pytest.skip(find_device("opencl").missing)
    module = imitation.compiler.compile(negation(3), "--target", "cpu:native,vulkan,opencl")
    environment = imitation.environment(f"{words} gpu" if opencl else words) | {"TILEWRIGHT_DEVICE": ""}
    if opencl:
        environment |= {"OPENCL_LAYERS": str(layer)}
    if opencl == "xmx8":
        environment |= chip_settings("dg2", imitation.compiler.folder) | {"IMITATE": "card gpu"}
    assert f"device: {chosen} " in tilewright("run", module.path, environment=environment, status=1).stderr


def test_a_card_keeps_tensors_in_memory_that_the_host_cannot_map(imitation):
    g = Graph()
    g.output(g.op("MatMul", g.given(small_integers(3, 64)), small_integers(64, 32)))
    imitation.check(g, "card")
    assert len(imitation.calls("own")) == 1
    assert len(imitation.calls("hosts")) == 1


@pytest.mark.full
def test_tensors_larger_than_the_staging_buffer(imitation):
    imitation.check(negation(9_000_001), "card")
    assert max(imitation.calls("hosts")) == 32 << 20


def test_more_workgroups_than_one_axis_takes(imitation):
    g, left, right = Graph(), small_integers(33_001, 9, 9), small_integers(33_001, 9, 9)[::-1]
    g.expect(g.op("MatMul", g.given(left), g.given(right)), left @ right)
    imitation.check(g, "")
    assert imitation.calls("dispatch")[-2:] == [1 << 15, 33_001 - (1 << 15)]


def test_more_arguments_than_push_constants_hold(imitation):
    g = Graph()
    g.output(g.op("Sum", *(g.given(small_integers(7) * i, [f"size{i % 2}"]) for i in range(20))))
    imitation.check(g, "card")
    assert len(imitation.calls("hosts")) == 2


def test_only_dependent_kernels_wait_for_each_other(imitation):
    g = Graph()
    x = g.given(small_integers(24, 32))
    left, right = (g.op("MatMul", x, small_integers(32, size) + size % 3) for size in (40, 20))
    g.output(g.op("MatMul", g.op("Transpose", left), right))
    imitation.check(g, "reordering")
    assert re.fullmatch(r"d\|+dd\|d", imitation.sequence())  # after the trial


def test_memory_is_not_reused_before_its_readers_end(imitation):
    g = Graph()
    x = g.given(normal(24, 32))
    for _ in range(3):
        inner = {n: g.op("MatMul", x, normal(32, n) / 8) for n in (16, 48)}
        x = g.op("Add", *(g.op("MatMul", each, normal(n, 32) / 8) for n, each in inner.items()))
        g.output(x)
    imitation.check(g, "reordering")
    assert "dd" in imitation.sequence()


def test_the_pipeline_cache_reaches_the_next_process(imitation):
    g = negation(5)
    module = imitation.check(g, "")
    assert imitation.calls("cache") == [0]
    imitation.under(module, "").run(g.feeds)
    assert imitation.calls("cache") == [8]


@pytest.mark.parametrize(("words", "shuffles"), [("", 1), ("plain", 0), ("choosy", 0)])
def test_shuffles_give_way_to_shared_memory(imitation, words, shuffles):
    imitation.check(softmax(), words, "--target", "vulkan:plain")
    assert imitation.calls("pipeline") == [shuffles]


def test_a_device_without_matrices_takes_the_plain_variant(imitation):
    g = Graph()
    g.output(g.op("MatMul", g.given(small_integers(33, 64)), small_integers(64, 40)))
    imitation.check(g, "plain", "--precision", "f16", rtol=0, atol=0)
    assert len(imitation.calls("pipeline")) == 2  # with the plain trial, and none of matrices


def test_what_a_device_lacks_is_named(imitation):
    g = Graph()
    g.output(g.op("Neg", g.given(np.float64([1, 2]))))
    module = imitation.compiler.compile(g)
    assert "lacks 64-bit floats" in imitation.under(module, "plain").error(g.feeds)
    assert "it lacks bufferDeviceAddress" in imitation.under(module, "old").error(g.feeds)


def test_weights_are_spread_over_small_allocations(imitation):
    g = Graph()
    x = g.given(small_integers(1, 384))
    g.output(*(g.op("MatMul", x, small_integers(384, 384) * scale) for scale in (1, 2, 3)))
    imitation.check(g, "card small")
    assert max(imitation.calls("own")) <= 1 << 20
    g = negation(300_000)
    assert "largest allocation" in imitation.under(imitation.compiler.compile(g), "small").error(g.feeds)


def test_rough_division_and_roots_are_corrected(imitation):
    g, random = Graph(), np.random.default_rng(0)
    x, y = (
        np.append(np.arange(1, 2000) * n, random.lognormal(0, 8, 20000)).astype(np.float32) for n in (21, 7)
    )
    g.expect(g.op("Div", g.given(x), g.given(y)), x / y)
    g.expect(g.op("Sqrt", g.given(y * y)), np.sqrt(y * y))
    imitation.check(g, "rough", rtol=0, atol=0)


def test_a_loop_loads_nothing_after_its_last_turn(imitation):
    """The kernel walks a list of indices, and past its end lies garbage."""
    g = Graph()
    settings = {"min_gram_length": 2, "max_gram_length": 2, "max_skip_count": 0, "ngram_counts": [0, 4]}
    settings |= {"ngram_indexes": range(7), "pool_int64s": [2, 3, 5, 4, 5, 6, 7, 8, 6, 7], "mode": "TF"}
    tokens = g.given(np.int32([1, 1, 3, 3, 3, 7, 8, 6, 7, 5, 6, 8]))
    g.expect(g.op("TfIdfVectorizer", tokens, **settings), np.float32([0, 0, 0, 0, 1, 1, 1]))
    imitation.check(g, "")


def test_each_kernel_is_timed(compiler):
    g = softmax()
    (step,) = compiler.compile(g).profile(g.feeds)
    assert step["median_ms"] > 0


@pytest.mark.full
def test_every_call_may_fail(imitation):
    """CTest fails a sample of them."""
    command = [BUILD / "tests" / "runtime-vulkan_failures", "1"]
    result = subprocess.run(
        command, env=os.environ | imitation.environment(""), capture_output=True, text=True, check=True
    )
    assert "Validation" not in result.stdout


def gpu_check(imitation, *flags):
    command = [sys.executable, ROOT / "bench" / "gpu_check.py", "--output", imitation.compiler.folder, *flags]
    environment = (
        os.environ | imitation.environment("card") | {"OCL_ICD_VENDORS": str(imitation.compiler.folder)}
    )
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return (imitation.compiler.folder / "report.md").read_text()


@pytest.mark.full
def test_gpu_check_finds_a_card_and_reports_on_it(imitation):
    pytest.importorskip("torch")
    report = gpu_check(imitation, "--tiny", "--parts", "matmul")
    assert re.search(r"# Tilewright on vulkan:0 .*, a GPU", report)
    assert report.count(f"running {imitation.compiler.device.target} code") == 2
    assert "| vulkan:plain ms |" in report
    assert len(re.findall(r"\| ok \| \S+ \| \d+\.\d+ \|", report)) == 2
