"""bench/compile_time.py, on a small model in place of its own."""

import sys

import compile_time
import onnx
import pytest
from harness import BUILD
from harness.workloads import dense_layer


def test_two_builds_are_compared(tmp_path, monkeypatch, capsys):
    graph, feeds = dense_layer()
    onnx.save(graph.model(), tmp_path / "model.onnx")
    monkeypatch.setattr(compile_time, "model_file", lambda _: tmp_path / "model.onnx")
    monkeypatch.setattr(compile_time, "inputs_of", lambda _: feeds[-1])
    flags = [
        "--models",
        "yolo",
        "--rounds",
        "1",
        "--runs",
        "1",
        "--beside",
        str(BUILD / "bin" / "tilewright"),
    ]
    monkeypatch.setattr(sys, "argv", ["compile_time.py", *flags])
    compile_time.main()
    headings, _, row, mean = (line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines())
    assert len(headings) == len(row) == 7
    assert (row[0], mean[0], mean[1:]) == ("yolo", "Geometric mean", row[1:])


def test_an_unknown_model_is_refused(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["compile_time.py", "--models", "bert,alexnet"])
    with pytest.raises(SystemExit):
        compile_time.main()
    assert "no such model: alexnet" in capsys.readouterr().err
