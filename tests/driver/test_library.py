"""`compile -o libNAME.so`: the files, programs that link or load them, and the examples."""

import ctypes
import json
import os
import platform
import re
import resource
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest
from harness import BUILD, ROOT, Graph, tilewright

STRICT = "-Wall", "-Wextra", "-Werror"
FUNCTIONS = "init", "infer", "cancel", "device", "descriptor", "error", "shutdown"


def run(*command, status=0, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=120, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def save_model(path, op="Mul", constant=2.0, output="twice", name="x"):
    g = Graph()
    g.output(g.op(op, g.input(name, ["rows", 64]), constant, name=output))
    onnx.save(g.model(), path)
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds two libraries, and a program that links both."""
    folder = tmp_path_factory.mktemp("libraries")
    left, right = save_model(folder / "left.onnx"), save_model(folder / "right.onnx", "Add", 100.0, "more")
    # With an empty PATH, since no linker or other tool is needed.
    targets = "--target", "cpu,cuda,opencl"
    tilewright("compile", left, "-o", folder / "libleft.so", *targets, environment={"PATH": ""})
    tilewright("compile", right, "-o", folder / "libmodel.so")
    source = Path(__file__).with_name("library_user.c")
    links = "-L.", "-lleft", "-lmodel", "-Wl,-rpath,$ORIGIN", "-pthread", "-ldl"
    run("cc", *STRICT, "-I.", "-I", ROOT / "include", source, "-o", "user", *links, cwd=folder)
    return folder


def on(device):
    return os.environ | device.environment | {"TILEWRIGHT_DEVICE": device.kind}


ON_CPU = {"TILEWRIGHT_DEVICE": "cpu"}


def test_what_it_needs_and_exports(folder):
    dynamic = run("readelf", "-d", folder / "libleft.so")
    assert set(re.findall(r"NEEDED.*\[(.*?)\.so", dynamic)) == {"libc", "libm"}
    assert re.findall(r"(?:SONAME|PATH).*\[(.*)\]", dynamic) == ["libleft.so"]
    assert "Warning" not in run("readelf", "-a", folder / "libleft.so")
    exported = {
        line.split()[-1] for line in run("nm", "-D", "--defined-only", folder / "libleft.so").splitlines()
    }
    assert exported == {f"{prefix}_{name}" for prefix in ("left", "model") for name in FUNCTIONS}


def test_the_descriptor_is_that_of_the_module(folder, tmp_path):
    tilewright("compile", folder / "left.onnx", "-o", tmp_path / "left.twm", "--target", "cpu,cuda,opencl")
    assert (folder / "libleft.so").read_bytes().endswith((tmp_path / "left.twm").read_bytes())
    expected = json.loads(tilewright("inspect", tmp_path / "left.twm", "--json").stdout)
    assert json.loads((folder / "libleft.json").read_text()) == expected
    assert json.loads(tilewright("inspect", folder / "libleft.so", "--json").stdout) == expected
    assert "inputs[0]  x: float32 [rows, 64]" in (folder / "libleft.h").read_text()


def test_a_cache_hit_gives_the_same_files(folder, tmp_path):
    tilewright("compile", folder / "right.onnx", "-o", tmp_path / "libmodel.so")
    for name in ("libmodel.so", "libmodel.h", "libmodel.json"):
        assert (tmp_path / name).read_bytes() == (folder / name).read_bytes()


def test_two_models_from_several_threads(folder):
    run(folder / "user", env=ON_CPU)


def test_buffers_and_strides(folder, device):
    run(folder / "user", "buffers", env=on(device))


def test_unloading_a_stripped_copy_joins_its_threads(folder, tmp_path):
    tilewright("compile", folder / "left.onnx", "-o", tmp_path / "libcopy.so")
    run("strip", tmp_path / "libcopy.so")
    run(folder / "user", tmp_path / "libcopy.so", env=ON_CPU)
    tilewright("bench", tmp_path / "libcopy.so", "--device", "cpu", "--runs", "1")


def test_the_header_stands_alone(folder):
    for language, standard in [("c", "c99"), ("c++", "c++11")]:
        run(
            "cc",
            "-x",
            language,
            f"-std={standard}",
            "-pedantic",
            *STRICT,
            "-fsyntax-only",
            folder / "libleft.h",
        )


@pytest.mark.parametrize(
    ("file", "prefix"),
    [
        ("libresnet-50.v2.so", "resnet_50_v2"),
        ("3d.SO", "model_3d"),
        ("lib-a b'\"$(c);é*.so", "a_b_c"),
        (f"lib{'n' * 80}.so", "n" * 80),
    ],
    ids=["punctuation", "digit", "shell", "long"],
)
def test_names_stay_text(tmp_path, file, prefix):
    name = '*/\n#error "x" ??/\\\n/* é'
    tilewright(
        "compile", save_model(tmp_path / "m.onnx", name=name), "-o", tmp_path / file, "--target", "opencl"
    )
    shutil.copy((tmp_path / file).with_suffix(".h"), tmp_path / "copy.h")
    (tmp_path / "use.c").write_text(
        f'#include "copy.h"\nint main(void) {{ return !*{prefix}_descriptor(); }}\n'
    )
    run("cc", "-std=c11", *STRICT, "use.c", tmp_path / file, "-Wl,-rpath,$ORIGIN", "-o", "use", cwd=tmp_path)
    run(tmp_path / "use")
    describe = getattr(ctypes.CDLL(str(tmp_path / file)), f"{prefix}_descriptor")
    describe.restype = ctypes.c_char_p
    assert json.loads(describe())["inputs"][0]["name"] == name


def test_a_version_may_follow_the_extension(folder, tmp_path):
    tilewright("compile", folder / "left.onnx", "-o", tmp_path / "libleft.so.1.2", "--target", "cpu:native")
    assert {path.name for path in tmp_path.iterdir()} == {"libleft.so.1.2", "libleft.h", "libleft.json"}
    assert ctypes.CDLL(str(tmp_path / "libleft.so.1.2")).left_init(None) == 0


def test_refusals(folder, tmp_path):
    foreign = "cpu:avx2" if platform.machine() == "aarch64" else "cpu:neon"
    for file, flags, message in [
        ("lib.so", (), "NAME needs"),
        (f"lib{'n' * 81}.so", (), "NAME needs"),
        ("libtw_session.so", (), "Tilewright's own"),
        ("liba.so", ("--target", foreign), "this machine's architecture"),
    ]:
        result = tilewright("compile", folder / "left.onnx", "-o", tmp_path / file, *flags, status=1)
        assert message in result.stderr
    assert not list(tmp_path.iterdir())
    assert (
        "not a library that" in tilewright("inspect", BUILD / "lib" / "libtilewright_rt.so", status=1).stderr
    )


def test_a_failed_write_leaves_all_three_old_files(folder, tmp_path):
    names = {"liba.so", "liba.h", "liba.json"}
    for name in names:
        (tmp_path / name).write_text("old")
    command = BUILD / "bin" / "tilewright", "compile", folder / "left.onnx", "-o", tmp_path / "liba.so"
    run(*command, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000)))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(names, "old")


def test_one_caller_runs_different_models(folder, tmp_path):
    caller, digits = tmp_path / "run_any", tmp_path / "libdigits.so"
    source = ROOT / "examples" / "c" / "run_any.c"
    run("cc", *STRICT, source, "-I", ROOT / "include", "-lcjson", "-ldl", "-o", caller)
    assert (
        run(caller, folder / "libleft.so", "rows=3", env=ON_CPU) == "twice: float32 [3, 64] 2 2 2 2 2 2 ...\n"
    )
    tilewright(
        "compile", ROOT / "examples" / "digits" / "digits.onnx", "-o", digits, "--target", "cpu:native"
    )
    printed = run(caller, digits, "batch=2", env=ON_CPU)
    assert re.fullmatch(r"digits: int64 \[2\] (\d) \1\nconfidence: float32 \[2\] (0\.\d+) \2\n", printed)
    assert "no code for it" in run(caller, digits, status=1, env={"TILEWRIGHT_DEVICE": "cuda"})

    source = ROOT / "examples" / "c" / "classify.c"
    run("cc", *STRICT, source, "-I.", "-L.", "-ldigits", "-Wl,-rpath,$ORIGIN", "-o", "classify", cwd=tmp_path)
    assert "is a 3 " in run(tmp_path / "classify", env={})
