"""Tilewright installed and moved elsewhere, or unpacked from its .deb, and projects built against it."""

import os
import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from harness import BUILD, ROOT, Graph, coordinates, tilewright

PROJECT = """cmake_minimum_required(VERSION 3.20)
project(User C)
find_package(Tilewright 0.1 REQUIRED)
add_executable(user user.c)
target_link_libraries(user Tilewright::compiler Tilewright::runtime)
"""
USER = """#include <stdio.h>
#include <tilewright/runtime.h>
#ifndef RUNTIME_ONLY
#include <tilewright/compiler.h>
static void show(const char *text, void *stream) { fputs(text, stream); }
#endif
int main(void) {
  tw_error error;
#ifndef RUNTIME_ONLY
  tw_compile_options options = {.size = sizeof options, .explain_memory = show, .explain_data = stdout};
  if (tw_compile("m.onnx", "m.twm", &options, &error)) return fputs(error.message, stderr), 1;
#endif
  tw_module *module;
  tw_session *session;
  if (tw_module_open("m.twm", &module, &error) || tw_session_create(module, NULL, &session, &error))
    return fputs(error.message, stderr), 1;
  tw_tensor x = {.data = (float[]){1, -2, 3, -4}, .dtype = TW_FLOAT32, .rank = 1, .shape = {4}}, y = {0};
  if (tw_session_run(session, &x, 1, &y, 1)) return fputs(tw_session_error(session), stderr), 1;
  for (int i = 0; i < 4; i++) printf("%g;", ((float *)y.data)[i]);
  tw_session_close(session);
  tw_module_close(module);
}
"""
RESULT = "1;0;3;0;"


def run(*command, cwd=None, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment, check=False)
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


@pytest.fixture
def project(tmp_path):
    g = Graph()
    g.output(g.op("Relu", g.input("x", [4])))
    onnx.save(g.model(), tmp_path / "m.onnx")
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "user.c").write_text(USER)
    return tmp_path


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def check_the_command(prefix, project):
    command = prefix / "bin" / "tilewright"
    np.save(project / "x.npy", np.float32([1, -2, 3, -4]))
    for output in ("m.twm", "libm4.so"):
        assert "1 dispatch" in run(command, "compile", "m.onnx", "-o", output, "--no-cache", cwd=project)
        run(command, "run", output, "--input", "x.npy", "--output", f"{output}.npy", cwd=project)
        assert np.load(project / f"{output}.npy").tolist() == [1, 0, 3, 0]


def run_with_pkg_config(prefix, project, packages, *flags):
    need("pkg-config")
    folder = next(prefix.rglob("pkgconfig"))
    found = run("pkg-config", "--cflags", "--libs", *packages, PKG_CONFIG_LIBDIR=folder).split()
    run("cc", "user.c", "-o", "user", *flags, *found, cwd=project)
    return run(project / "user", cwd=project, LD_LIBRARY_PATH=folder.parent)


def test_the_command(prefix, project):
    check_the_command(prefix, project)


def test_a_project_with_find_package(prefix, project):
    printed = run(build(project, prefix) / "user", cwd=project)
    assert "Memory plan for cpu:" in printed
    assert printed.endswith(RESULT)


def test_pkg_config(prefix, project):
    assert run_with_pkg_config(prefix, project, ["tilewright", "tilewright-runtime"]).endswith(RESULT)


def test_the_libraries_are_versioned_and_export_what_the_headers_declare(prefix):
    headers = {path.name: path.read_text() for path in (prefix / "include" / "tilewright").iterdir()}
    assert set(headers) == set(os.listdir(ROOT / "include" / "tilewright"))
    for name, header in [("libtilewright.so.0", "compiler.h"), ("libtilewright_rt.so.0", "runtime.h")]:
        library = next(prefix.rglob(name))
        assert f"soname: [{name}]" in run("readelf", "-d", library)
        exported = {line.split()[-1] for line in run("nm", "-D", "--defined-only", library).splitlines()}
        assert exported == set(re.findall(r"TW_API [^(]*?(tw_\w+)\(", headers[header]))


def test_the_man_page_has_every_command_and_flag(prefix):
    need("groff")
    page = prefix / "share" / "man" / "man1" / "tilewright.1"
    shown = subprocess.run(
        ["groff", "-man", "-Tascii", "-ww", "-P-cbou", page], capture_output=True, text=True, check=True
    )
    assert not shown.stderr
    text, overview = " ".join(shown.stdout.split()), tilewright("--help").stdout
    commands = re.findall(r"^  ([a-z]+)  ", overview, re.MULTILINE)
    assert {"compile", "cache"} <= set(commands)
    for described in [overview, *(tilewright(command, "--help").stdout for command in commands)]:
        for line in described.splitlines():
            assert " ".join(line.removeprefix("Usage:").split()) in text


def unpack_package(built, folder, *flags):
    """Returns the package's prefix and its control fields."""
    need("cpack", "dpkg-deb", "dpkg-shlibdeps", "file")
    run("cpack", "--config", built / "CPackConfig.cmake", "-B", folder, *flags)
    [package] = folder.glob("*.deb")
    run("dpkg-deb", "-x", package, folder / "root")
    return folder / "root" / "usr", dict(
        re.findall(r"^(\S+): (.*)", run("dpkg-deb", "-f", package), re.MULTILINE)
    )


@pytest.mark.full
def test_the_debian_package_names_its_dependencies(tmp_path):
    depends = unpack_package(BUILD, tmp_path)[1]["Depends"]
    assert all(name in depends for name in ("libc6", "libcjson", "libzip"))
    assert ("libllvm" in depends) == ("libLLVM" in run("readelf", "-d", BUILD / "bin" / "tilewright-codegen"))
    assert "-dev" not in depends


def test_the_debian_package(prefix, project):
    # Finding the dependencies and compressing LLVM take long.
    quick = "-D", "CPACK_DEBIAN_PACKAGE_SHLIBDEPS=OFF", "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=zstd"
    unpacked, fields = unpack_package(BUILD, project / "package", *quick)
    assert fields["Package"] == "tilewright"
    assert {path.relative_to(unpacked) for path in unpacked.rglob("*")} == {
        path.relative_to(prefix) for path in prefix.rglob("*")
    }
    check_the_command(unpacked, project)
    assert run(build(project, unpacked) / "user", cwd=project).endswith(RESULT)


@pytest.mark.full
def test_the_runtime_alone_needs_no_llvm(project):
    built = project / "built"
    run("cmake", "-S", ROOT, "-B", built, "-DTW_COMPILER=OFF")
    assert "llvm-config" not in (built / "CMakeCache.txt").read_text()
    run("cmake", "--build", built)
    unpacked, fields = unpack_package(built, project / "package")
    assert fields["Package"] == "tilewright-runtime"
    assert re.fullmatch(r"libc6 \([^)]*\)", fields["Depends"])
    assert not (unpacked / "bin").exists()
    tilewright("compile", project / "m.onnx", "-o", project / "m.twm")
    assert run_with_pkg_config(unpacked, project, ["tilewright-runtime"], "-DRUNTIME_ONLY") == RESULT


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
