import re

import pytest
from harness import tilewright

COMMANDS = ["compile", "run", "bench", "inspect", "devices", "opt"]


def test_help_and_version():
    overview = tilewright("--help").stdout
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        assert f"Usage: tilewright {command}" in tilewright(command, "--help").stdout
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
