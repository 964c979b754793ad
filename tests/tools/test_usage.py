import os
import pty
import re
import subprocess

import pytest
from harness import BUILD, Graph, normal, tilewright

COMMANDS = ["compile", "run", "bench", "verify", "tune", "inspect", "devices", "cache", "opt"]


def test_help_and_version():
    overview = tilewright("--help").stdout
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        text = tilewright(command, "--help").stdout
        assert f"Usage: tilewright {command}" in text
        assert command == "devices" or f"Examples:\n  tilewright {command} " in text
    assert tilewright(status=2).stderr == overview
    assert re.fullmatch(r"tilewright \d+\.\d+\.\d+\n", tilewright("--version").stdout)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("complie m.onnx", "did you mean 'compile'?"),
        ("compile m.onnx -o m.twm --traget cpu", "did you mean '--target'?"),
        ("opt m.mlir --canonicalise", "did you mean '--canonicalize'?"),
        ("compile m.onnx", "needs -o"),
        ("compile -o m.twm", "needs a MODEL"),
        ("compile m.onnx n.onnx -o m.twm", "unexpected argument 'n.onnx'"),
        ("compile m.onnx -o m.twm --target", "--target needs a value"),
        ("compile m.onnx -o m.twm --target cpu --target=cuda", "--target is given twice"),
        ("compile m.onnx -o m.twm --dim batch", "--dim needs NAME=N"),
        ("compile m.onnx -o m.twm --dim batch=8..2", "a range such as"),
        ("run m.twm --threads 0", "--threads needs a number"),
        ("run m.twm --precision f16", "already compiled"),
        ("bench m.twm --json=yes", "--json takes no value"),
    ],
)
def test_bad_usage(line, words):
    result = tilewright(*line.split(), status=2)
    assert words in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(("command", "flag"), [("compile", "-o"), ("run", "--output")])
def test_the_model_is_never_the_output(tmp_path, command, flag):
    model = tmp_path / "m.onnx"
    model.write_bytes(b"precious")
    assert "overwrite" in tilewright(command, model, flag, f"{tmp_path}/./m.onnx", status=2).stderr
    assert model.read_bytes() == b"precious"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("usage")
    g = Graph()
    g.output(g.op("Relu", g.given(normal(2, 3), ["batch", 3], name="pixels")))
    (folder / "m.onnx").write_bytes(g.model().SerializeToString())
    tilewright("compile", folder / "m.onnx", "-o", folder / "m.twm", "--target", "cpu:native")
    return folder


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("compile m.onnx -o x.twm --target cdua", "cuda"),
        ("compile m.onnx -o x.twm --target cpu,opncl", "opencl"),
        ("compile m.onnx -o x.twm --precision fp16", "f16"),
        ("compile m.onnx -o x.twm --disable-pass vectorise", "vectorize"),
        ("compile m.onnx -o x.twm --dim bacth=2", "batch"),
        ("compile m.onnx -o x.twm --shape pixles=2,3", "pixels"),
        ("run m.twm --device cpu --input pixel=x.npy", "pixels"),
        ("bench m.twm --device cpu --dim bach=2", "batch"),
        ("bench m.twm --device cdua:1,cpu", "cuda"),
        ("verify m.onnx --device cuda:0,opencl:gup", "opencl:gpu"),
        ("tune m.onnx -o t.json --device CPU", "cpu"),
        ("run m.twm --device gpu", "cuda"),
        ("bench m.twm --device cpu --shape Pixels=2,3", "pixels"),
    ],
)
def test_a_mistyped_name_gets_the_nearest(folder, monkeypatch, line, meant):
    monkeypatch.chdir(folder)
    assert f"did you mean '{meant}'?" in tilewright(*line.split(), status=1).stderr


def test_compile_shows_progress_only_on_a_terminal(folder):
    arguments = ["compile", folder / "m.onnx", "-o", folder / "x.twm", "--target", "cpu:native", "--no-cache"]
    assert tilewright(*arguments).stderr == ""
    screen, terminal = pty.openpty()
    command = [BUILD / "bin" / "tilewright", *arguments]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment):
        shown = b""
        while b"of weights" not in shown and b"error" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    *frames, summary = shown.decode().split("\r\x1b[K")
    percents = [int(found) for frame in frames for found in re.findall(r"(\d+)%", frame)]
    assert percents == sorted(percents)
    assert percents[0] < percents[-1]
    assert any("codegen" in frame for frame in frames)
    assert summary.startswith(f"{folder}/x.twm: ")
