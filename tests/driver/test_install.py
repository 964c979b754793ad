"""An installed Tilewright, moved elsewhere, and projects built against it."""

import shutil
import subprocess

import numpy as np
import onnx
import pytest
from harness import BUILD, ROOT, Graph, coordinates

PROJECT = """cmake_minimum_required(VERSION 3.20)
project(User C)
find_package(Tilewright 0.1 REQUIRED)
add_executable(user user.c)
target_link_libraries(user Tilewright::compiler Tilewright::runtime)
"""
USER = """#include <stdio.h>
#include <tilewright/compiler.h>
#include <tilewright/runtime.h>
static void show(const char *text, void *stream) { fputs(text, stream); }
int main(void) {
  tw_compile_options options = {.size = sizeof options, .explain_memory = show, .explain_data = stdout};
  tw_error error;
  tw_module *module;
  if (tw_compile("m.onnx", "m.twm", &options, &error) || tw_module_open("m.twm", &module, &error))
    return fputs(error.message, stderr), 1;
  puts(tw_module_descriptor(module));
  tw_module_close(module);
}
"""


def run(*command, cwd=None):
    result = subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if not shutil.which("cmake") or not (BUILD / "cmake_install.cmake").exists():
        pytest.skip("installing needs cmake and a build folder")
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def build(source, prefix):
    run("cmake", "-S", source, "-B", source / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", source / "build")
    return source / "build"


def test_the_command_and_the_libraries(prefix, tmp_path):
    g = Graph()
    g.output(g.op("Relu", g.input("x", [4])))
    onnx.save(g.model(), tmp_path / "m.onnx")
    assert "1 dispatch" in run(
        prefix / "bin" / "tilewright", "compile", "m.onnx", "-o", "m.twm", cwd=tmp_path
    )
    assert {"libtilewright.so.0", "libtilewright_rt.so.0"} <= {path.name for path in prefix.rglob("*.so.0")}
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "user.c").write_text(USER)
    printed = run(build(tmp_path, prefix) / "user", cwd=tmp_path)
    assert "Memory plan for cpu:" in printed
    assert "format_version" in printed


def test_the_example_plugin(prefix, tmp_path):
    source = shutil.copytree(ROOT / "examples" / "plugin", tmp_path / "plugin", ignore=lambda *_: ["build"])
    command, load = (
        prefix / "bin" / "tilewright",
        ("--load-pass-plugin", build(source, prefix) / "libhoist.so"),
    )
    assert "tilewright" not in run("readelf", "-d", load[1])
    before, after = run(command, "opt", source / "loops.mlir", *load, "--hoist-affine").split(".for ", 1)
    assert (before.count("arith.mulf"), after.count("arith.mulf"), after.count("tensor.extract")) == (1, 1, 1)

    np.savez(tmp_path / "in.npz", arg0=coordinates(4, 8), arg1=np.float32(3))
    flags = ("--device", "cpu", "--input", "in.npz", "--output", "out.npy", "--dump-ir", "ir")
    run(command, "run", source / "loops.mlir", *load, *flags, cwd=tmp_path)
    assert np.load(tmp_path / "out.npy") == 9 * coordinates(4, 8).sum()
    assert "arith.mulf" in (tmp_path / "ir" / "001-hoist-affine.mlir").read_text().split(".for ")[0]
