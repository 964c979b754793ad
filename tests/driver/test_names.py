"""Names from a model are data wherever they go, and paths need no quoting."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import BUILD, Graph, coordinates, tilewright

MARK = "zqzq"
NAMES = [
    f"*/ {MARK} /*",
    f'"; }} {MARK} //\n#include <{MARK}>\n.entry {MARK}\r',
    f"../../{MARK}",
    f"$(touch {MARK}) `touch {MARK}` -Wl,{MARK}",
    f"%s%n%1$s \\u0000 \\ {MARK} \x01\x7f",
    f' loc("{MARK}") </script> \u2028 é 🙂',
    MARK * 5000,
]


def model_with(names):
    """Each name is that of an input, a dimension, a weight, a node and an output."""
    g = Graph()
    for i, name in enumerate(names):
        x = g.given(coordinates(3, 4), [f"d{name}", 4], name=f"x{name}")
        weight = g.constant(coordinates(4, 2 + i))
        g.initializers[-1].name = weight = f"w{name}"
        g.output(g.op("Gather", g.op("MatMul", x, weight, name=f"m{name}"), [1], name=name))
    return g


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_code_and_file_names_hold_nothing_of_a_name(cpu_compiler, tmp_path, monkeypatch):
    work = tmp_path / "a" / "b"
    work.mkdir(parents=True)
    monkeypatch.chdir(work)
    module = cpu_compiler.compile(
        model_with(NAMES), "--target", "cpu:native,cuda:sm_80,opencl", "--dump-ir", "ir"
    )
    tilewright("inspect", module.path, "--extract", "code")
    code = files_in(work / "code")
    assert {path.suffix for path in code} == {".o", ".ptx", ".spv", ".cl"}
    assert [path for path in code if MARK.encode() in path.read_bytes()] == []
    assert [path for path in tmp_path.rglob("*") if MARK in path.name] == []
    assert [entry["name"] for entry in module.descriptor()["outputs"]] == NAMES
    resumed = cpu_compiler.compile(min((work / "ir").glob("*.mlir")))
    assert resumed.descriptor()["dims"] == module.descriptor()["dims"]


def test_each_device_runs_them_and_reports_them(compiler):
    g = model_with(NAMES[:6])
    module = compiler.check(g)
    shown = NAMES[4].replace("\x01\x7f", r"\x01\x7f")
    assert shown in module.error(g.feeds | {f"x{NAMES[4]}": coordinates(1, 4)})


def test_no_command_prints_a_control_character_of_a_name(tmp_path):
    g, model = model_with([f"{MARK}\x1b[2J\a\r\x7f\n\x9b"]), tmp_path / "m.onnx"
    model.write_bytes(g.model().SerializeToString())
    np.save(tmp_path / "x.npy", coordinates(3, 4, dtype=np.float64))
    given = "--device", "cpu", "--input", tmp_path / "x.npy"
    for command, *flags in [
        ("compile", "-o", tmp_path / "m.twm", "--target", "cpu:native"),
        ("run", *given),
        ("bench", *given, "--runs", "1", "--profile"),
        ("verify", *given, "--kernels"),
    ]:
        result = tilewright(command, model, *flags)
        assert MARK + r"\x1b[2J\x07\x0d\x7f\x0a\x9b" in result.stdout
        assert not re.search("[\x1b\a\x7f\x9b]", result.stdout + result.stderr)
    assert MARK + r"\x1b[2J\x07\x0d\x7f" in tilewright("run", model, "--device", "cpu", status=1).stderr


@pytest.mark.parametrize(
    "stray", [b"\xe9xyz", b"\xc0\x80yz", b"\xed\xa0\x80z", b"\xf4\x90\x80\x80", b"xyz\xe2"]
)
def test_json_is_valid_where_a_name_is_not_utf8(cpu_compiler, tmp_path, stray):
    g = model_with([MARK])
    module = cpu_compiler.compile(g.model().SerializeToString().replace(MARK.encode(), stray))
    name = stray.decode("latin-1")
    assert module.descriptor()["outputs"][0]["name"] == name
    assert list(module.descriptor()["dims"]) == [f"d{name}"]
    module.check({f"x{name}": coordinates(3, 4)}, {name: g.reference(g.feeds)[MARK]})
    flags = "--device", "cpu", "--runs", "1", "--profile", "--json", "--trace", tmp_path / "trace.json"
    printed = tilewright("bench", module.path, "--dim", f"d{name}=2", *flags).stdout
    assert name in json.loads(printed)["profile"][0]["nodes"]
    assert json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]


def test_no_shell_or_linker_is_started(tmp_path):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    (tmp_path / "m.onnx").write_bytes(model_with(NAMES[:4]).model().SerializeToString())
    log = tmp_path / "calls"
    command = BUILD / "bin" / "tilewright", "compile", tmp_path / "m.onnx", "-o", tmp_path / "libm.so"
    tracer = "strace", "-f", "-qq", "-e", "trace=execve", "-s", "999", "-o", log
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    result = subprocess.run(
        [*tracer, *command, "--no-cache"], capture_output=True, env=environment, check=False
    )
    if b"ptrace" in result.stderr.lower():
        pytest.skip("processes cannot be traced here")
    assert result.returncode == 0, result.stderr
    started = {Path(path).name for path in re.findall(r'execve\("([^"]*)"', log.read_text())}
    assert started == {"tilewright", "tilewright-codegen"}
    assert MARK not in log.read_text()


def test_awkward_paths_and_upper_case_extensions(tmp_path):
    folder = tmp_path / 'it\'s a "földer" $HOME; *'
    folder.mkdir()
    g = Graph()
    g.output(g.op("MatMul", g.given(coordinates(3, 4), name="x"), coordinates(4, 300), name="y"))
    model, module, tuning = folder / "é m.ONNX", folder / "é m.TWM", folder / "é t.JSON"
    onnx.save(
        g.model(), model, "protobuf", save_as_external_data=True, location="wé 'ights", size_threshold=0
    )
    tuning.write_bytes(b'\xef\xbb\xbf{\r\n"format_version": 1,\r\n"kernels": []\r\n}\r\n')
    flags = "--target", "cpu:native", "--tuning", tuning, "--dump-ir", folder / "i r"
    tilewright("compile", model, "-o", module, *flags, environment={"XDG_CACHE_HOME": str(folder)})
    dump = min((folder / "i r").glob("*.mlir"))
    text = dump.with_name("é d.MLIR")
    text.write_bytes(b"\xef\xbb\xbf" + dump.read_bytes().replace(b"\n", b"\r\n"))
    (folder / "x x.PB").write_bytes(onnx.numpy_helper.from_array(g.feeds["x"], "x").SerializeToString())
    for source, output in (model, "y.NPY"), (module, "y y.NPY"), (text, "y'.NPY"):
        tilewright(
            "run", source, "--device", "cpu", "--input", folder / "x x.PB", "--output", folder / output
        )
        np.testing.assert_array_equal(np.load(folder / output), g.reference(g.feeds)["y"], strict=True)
    tilewright("compile", model, "-o", folder / "libé m.SO", "--target", "cpu:native")
    assert json.loads((folder / "libé m.json").read_text())["inputs"][0]["name"] == "x"
