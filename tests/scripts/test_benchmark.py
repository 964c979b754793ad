"""The parts of bench/cpu.py that its conclusions rest on."""

import argparse
import math
import xml.etree.ElementTree

import numpy as np
import pytest
from models import relative_error

pytest.importorskip("onnxruntime")

import cpu
import report
import suites

ENGINES = ["tilewright", "onnxruntime", "openblas"]


def measure(folder):
    case = suites.matmul_case("odd", (5, 7, 3), folder)
    case.engines[:] = ENGINES
    options = argparse.Namespace(threads=[1], rounds=2, seconds=0)
    return list(cpu.measure("matmul", case, options, cpu.build_peak_program(folder)))


def test_every_engine_is_checked_and_timed(tmp_path):
    results = [(each.engine, each.failure, each.runs, each.gflop) for each in measure(tmp_path)]
    assert results == [(engine, "", 2, 2 * 5 * 7 * 3 / 1e9) for engine in ENGINES]


def test_an_engine_with_wrong_outputs_is_not_timed(tmp_path, monkeypatch):
    monkeypatch.setattr(cpu, "reference", lambda case: ([np.ones((5, 3), np.float32)], 1))
    assert [(each.failure[:13], each.runs) for each in measure(tmp_path)] == [("wrong outputs", 0)] * 3


@pytest.mark.parametrize("actual", [[1, math.nan], [[1, 1]]])
def test_a_nan_or_another_shape_is_never_close(actual):
    assert relative_error(np.array(actual), np.ones(2)) == math.inf


def test_the_mean_is_against_the_faster_peer_and_counts_what_failed():
    times = {"a": (1, 2, 3), "b": (1, 9, 8), "c": (0, 1, 1)}
    measurements = [
        report.Measurement("models", case, engine, 1, 1, "" if ms else "broke", median_ms=ms, peak_gflops=1)
        for case, row in times.items()
        for engine, ms in zip(["tilewright", "onnxruntime", "openvino"], row, strict=True)
    ]
    tables = report.markdown({}, measurements)
    assert "over 2 of 3 cases: **4.00x**" in tables
    assert "- c, Tilewright: broke" in tables
    assert "8.00x" in xml.etree.ElementTree.fromstring(report.chart(measurements)).itertext()
