"""The benchmark models, against ONNX Runtime. Each is fetched once, into a cache."""

import re
import shutil
import subprocess

import pytest
from fetched import model_path
from harness import tilewright
from models import MODELS, example_inputs, relative_error

onnxruntime = pytest.importorskip("onnxruntime")

TOLERANCE = 1e-4
GPU_MODELS = ["minilm", pytest.param("resnet50", marks=pytest.mark.full)]
on_all_but_cuda = pytest.mark.parametrize("device", ["cpu", "opencl", "vulkan"], indirect=True)


def assert_agrees(compiler, name, *runs, flags=(), tolerance=TOLERANCE):
    module = compiler.compile(model_path(name), *flags)
    session = onnxruntime.InferenceSession(model_path(name), providers=["CPUExecutionProvider"])
    for feeds in runs:
        actual = module.run(feeds)
        for output, expected in zip(session.get_outputs(), session.run(None, feeds), strict=True):
            assert relative_error(actual[output.name], expected) <= tolerance, (output.name, expected.shape)
    module.path.unlink()


@on_all_but_cuda
def test_minilm_at_several_shapes_through_one_module(compiler):
    shapes = [(1, 1), (1, 128), (3, 17), (2, 65)]
    assert_agrees(compiler, "minilm", *(example_inputs("minilm", *shape) for shape in shapes))


@pytest.mark.full
@on_all_but_cuda
def test_resnet50(compiler):
    assert_agrees(compiler, "resnet50", example_inputs("resnet50"))


@pytest.mark.full
@pytest.mark.parametrize("device", ["vulkan"], indirect=True)
@pytest.mark.parametrize("name", ["minilm", "resnet50"])
def test_f16_with_cooperative_matrices(compiler, name):
    assert_agrees(compiler, name, example_inputs(name), flags=("--precision", "f16"), tolerance=5e-3)


@pytest.mark.full
@pytest.mark.parametrize("name", ["minilm", "resnet50"])
def test_verify_finds_every_kernel_right(cpu_compiler, name):
    report = tilewright("verify", model_path(name), "--device", cpu_compiler.device.kind, "--kernels").stdout
    assert report.count(" right ") > 40
    assert "WRONG" not in report


@pytest.mark.full
@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("minilm", "resnet50")])
def test_other_model_on_the_cpu(cpu_compiler, name):
    assert_agrees(cpu_compiler, name, example_inputs(name))


@pytest.mark.full
@pytest.mark.parametrize("target", ["cpu", "cuda", "opencl"])
def test_resnet50_has_at_most_60_dispatches(cpu_compiler, target):
    splitting = "winograd", "pair-products", "split-depth", "split-small-runs"
    unsplit = [word for name in splitting for word in ("--disable-pass", name)]
    module = cpu_compiler.compile(model_path("resnet50"), "--target", target, *unsplit)
    assert module.dispatches() <= 60
    module.path.unlink()


def ptx_files(compiler, name, precision):
    module = compiler.compile(model_path(name), "--target", "cuda", "--precision", precision)
    tilewright("inspect", module.path, "--extract", compiler.folder / "code")
    module.path.unlink()
    files = sorted((compiler.folder / "code").glob("*.ptx"))
    assert files
    return files


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("ptxas"), reason="ptxas is not installed")
@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("name", GPU_MODELS)
def test_ptx_assembles(cpu_compiler, name, precision):
    for path in ptx_files(cpu_compiler, name, precision):
        architecture = re.search(r"^\.target (\w+)", path.read_text(), re.MULTILINE)[1]
        subprocess.run(["ptxas", "-arch", architecture, path, "-o", path.with_suffix(".cubin")], check=True)


@pytest.mark.parametrize("name", GPU_MODELS)
def test_f16_contractions_use_tensor_cores(cpu_compiler, name):
    kernels = [
        (f"{path.name}: {kernel}", "mma.sync" in body or "wgmma.mma_async" in body)
        for path in ptx_files(cpu_compiler, name, "f16")
        for kernel, body in re.findall(r"\.entry (\w+)(.*?)^}", path.read_text(), re.DOTALL | re.MULTILINE)
        if kernel.startswith(("contract_", "attention_")) and "row" not in kernel.split("_")
    ]
    assert kernels
    assert [kernel for kernel, uses_them in kernels if not uses_them] == []
