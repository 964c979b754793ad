"""The shared libraries as files: their size, what they need, and what they export."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TILEWRIGHT_BUILD", ROOT / "build"))
RUNTIME = BUILD / "lib" / "libtilewright_rt.so"
COMPILER = BUILD / "lib" / "libtilewright.so"


def output_of(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def exported(library):
    return {line.split()[-1] for line in output_of("nm", "-D", "--defined-only", library).splitlines()}


def test_the_runtime_is_small(tmp_path):
    output_of("strip", "-o", tmp_path / "stripped.so", RUNTIME)
    assert (tmp_path / "stripped.so").stat().st_size < 300_000


def test_the_runtime_needs_only_the_c_library():
    needed = set(re.findall(r"NEEDED.*\[(.*?)\.so", output_of("readelf", "-d", RUNTIME)))
    assert {name for name in needed if not name.startswith("ld-linux")} == {"libc", "libm"}


def test_only_the_public_names_are_exported():
    modules = {f"tw_module_{name}" for name in ("open", "open_memory", "descriptor", "close")}
    sessions = {
        f"tw_session_{n}" for n in ("create", "device", "skipped_devices", "run", "cancel", "error", "close")
    }
    assert exported(RUNTIME) == modules | sessions
    assert exported(COMPILER) == {"tw_compile", "tw_compile_to_memory"}


def test_the_declarations_match_cuda_h():
    include = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"
    if not (include / "cuda.h").exists():
        pytest.skip("the CUDA toolkit's cuda.h is not installed")
    source = Path(__file__).parent / "cuda" / "declarations.c"
    output_of(
        "cc", "-std=c11", "-fsyntax-only", "-I", ROOT, "-I", ROOT / "include", "-isystem", include, source
    )


def test_the_documented_example_runs_without_gpu_drivers(tmp_path):
    graph = """<ir_version: 8, opset_import: ["" : 17]>
        model (float[rows, 3] x) => (float[rows, 3] y) { y = Relu(x) }"""
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "model.onnx")
    command = [BUILD / "bin" / "tilewright", "compile", "model.onnx", "-o", "model.twm"]
    output_of(*command, "--target", "cpu,cuda,opencl,vulkan", cwd=tmp_path)
    manual = (ROOT / "docs" / "guide" / "runtime.md").read_text()
    (tmp_path / "example.c").write_text(re.search(r"```c\n(.*?)```", manual, re.DOTALL)[1])
    flags = ["-Wall", "-Werror", "-I", ROOT / "include", "-L", RUNTIME.parent, "-ltilewright_rt"]
    output_of("cc", "example.c", "-o", "example", *flags, cwd=tmp_path)
    for driver in ("libcuda.so.1", "libOpenCL.so.1", "libvulkan.so.1"):
        (tmp_path / driver).touch()  # found before any real one, and cannot be loaded
    environment = {"LD_LIBRARY_PATH": f"{tmp_path}:{RUNTIME.parent}"}
    assert output_of(tmp_path / "example", cwd=tmp_path, env=environment) == "cpu: 1 0 3\n"


@pytest.mark.full
def test_the_runtime_alone_cross_compiles(tmp_path):
    if not shutil.which("aarch64-linux-gnu-gcc"):
        pytest.skip("aarch64-linux-gnu-gcc is not installed")
    system = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc"]
    output_of("cmake", "-S", ROOT, "-B", tmp_path, "-DTW_COMPILER=OFF", "-DTW_WARNINGS_AS_ERRORS=ON", *system)
    output_of("cmake", "--build", tmp_path)
    assert "AArch64" in output_of("readelf", "-h", tmp_path / "lib" / RUNTIME.name)
