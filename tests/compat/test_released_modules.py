"""Today's build takes every released module and tuning file, for callers of the same release."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from harness import BUILD, ROOT, normal, tilewright
from onnx.reference import ReferenceEvaluator

on_released_devices = pytest.mark.parametrize("device", ["cpu", "opencl", "cuda"], indirect=True)


def each(pattern):
    """Each folder that holds such a file."""
    folders = sorted(path.parent for path in Path(__file__).parent.glob(pattern))
    return pytest.mark.parametrize("release", folders, ids=lambda folder: folder.name)


def run(*command, environment=None):
    variables = os.environ | (environment or {})
    result = subprocess.run(command, capture_output=True, text=True, env=variables, check=False)
    assert result.returncode == 0, result.stderr


def build_caller(release, library, folder):
    library = BUILD / "lib" / library
    run("cc", release / "caller.c", library, f"-Wl,-rpath,{library.parent}", "-o", folder / "caller")
    return folder / "caller"


@each("format-*/caller.c")
@on_released_devices
def test_on_each_device(release, device, tmp_path):
    caller = build_caller(release, "libtilewright_rt.so.0", tmp_path)
    run(caller, release / "model.twm", device.kind, environment=device.environment)


@pytest.mark.parametrize("device", ["opencl"], indirect=True)
def test_control_flow_as_opencl_c(device, tmp_path):
    release = Path(__file__).with_name("format-1-flow")
    caller = build_caller(release, "libtilewright_rt.so.0", tmp_path)
    environment = device.environment | {"TILEWRIGHT_OPENCL_FORM": "source"}
    run(caller, release / "model.twm", device.kind, environment=environment)


@each("format-*/caller.py")
@on_released_devices
def test_from_python(release, device, tmp_path):
    if not (BUILD / "python" / "tilewright").exists():
        pytest.skip("the Python package is not built: it needs Python's headers")
    environment = device.environment | {"PYTHONPATH": str(BUILD / "python")}
    run(sys.executable, release / "caller.py", device.kind, tmp_path, environment=environment)


@each("format-*/model.twm")
def test_the_command_describes_it(release, tmp_path):
    flags = "--extract", tmp_path / "code", "--report", tmp_path / "report.html"
    target = "cuda:sm_90a" if release.name == "format-1-gpu" else "cuda:sm_80"
    assert target in tilewright("inspect", release / "model.twm", *flags).stdout
    assert ('"node":"sign"' in (tmp_path / "report.html").read_text()) == (release.name == "format-1-flow")


@each("tuning-*/tuning.json")
def test_each_entry_of_a_tuning_file_still_applies(release, tmp_path):
    kernels = json.loads((release / "tuning.json").read_text())["kernels"]
    targets = ",".join(sorted({kernel["target"] for kernel in kernels}))
    caller = build_caller(release, "libtilewright.so.0", tmp_path)
    run(caller, release / "model.onnx", release / "tuning.json", targets, tmp_path / "ir", tmp_path / "m.twm")
    for kernel in kernels:
        (dump,) = (tmp_path / "ir").glob(f"*{kernel['target'].replace(':', '-')}-apply-tuning.mlir")
        (line,) = [line for line in dump.read_text().splitlines() if f'"{kernel["shape"]}"' in line]
        for choice, value in kernel["schedule"].items():
            assert re.search(rf"\b{choice} = {value}\b", line), (kernel, line)


@each("tuning-*/tuning.json")
def test_a_tuning_file_keeps_the_results(release, compiler):
    module = compiler.compile(release / "model.onnx", "--tuning", release / "tuning.json")
    model = onnx.load(release / "model.onnx")
    shapes = {
        x.name: [size.dim_value or 7 for size in x.type.tensor_type.shape.dim] for x in model.graph.input
    }
    feeds = {name: normal(*shape) for name, shape in shapes.items()}
    evaluator = ReferenceEvaluator(model)
    module.check(feeds, dict(zip(evaluator.output_names, evaluator.run(None, feeds), strict=True)), atol=1e-4)


@each("format-*/caller.c")
@pytest.mark.full
def test_on_emulated_arm(release, tmp_path):
    emulator, compiler = "qemu-aarch64", "aarch64-linux-gnu-gcc"
    if not (shutil.which(emulator) and shutil.which(compiler)):
        pytest.skip(f"{emulator} or {compiler} is not installed")
    settings = ["SYSTEM_NAME=Linux", f"C_COMPILER={compiler}", "BUILD_TYPE=Debug"]
    run("cmake", "-S", ROOT, "-B", tmp_path, "-DTW_COMPILER=OFF", *(f"-DCMAKE_{each}" for each in settings))
    run("cmake", "--build", tmp_path, "--target", "runtime")
    sources = release / "caller.c", *(tmp_path / layer / f"lib{layer}.a" for layer in ("runtime", "support"))
    run(compiler, "-static", "-pthread", *sources, "-ldl", "-lm", "-o", tmp_path / "caller")
    run(emulator, tmp_path / "caller", release / "model.twm", "cpu")
