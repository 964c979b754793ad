"""The parts of bench/cpu.py that its conclusions rest on."""

import argparse
import dataclasses
import math
import xml.etree.ElementTree

import numpy as np
import pytest
from models import relative_error

pytest.importorskip("onnxruntime")

import cpu
import quantized
import report
import suites

ENGINES = ["tilewright", "onnxruntime", "openblas"]
NARROW_ENGINES = ["tilewright", "onnxruntime", "openvino-default"]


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
    assert "over 2 of 3 cases: **4.00x**. The least is **2.00x**" in tables
    assert "- c, Tilewright: broke" in tables
    assert "8.00x" in xml.etree.ElementTree.fromstring(report.chart(measurements)).itertext()


def test_a_quantized_model_is_measured_against_the_f32_model(tmp_path):
    case, path = suites.matmul_case("odd", (5, 64, 32), tmp_path), tmp_path / "quantized.onnx"
    quantized.quantize(case.model, path, "dynamic")
    case = dataclasses.replace(case, model=path, original=case.model, engines=ENGINES[:2])
    results = list(cpu.measure("int8", case, argparse.Namespace(threads=[1], rounds=1, seconds=0), None))
    assert [(each.failure, each.runs) for each in results] == [("", 1)] * 2
    assert 1e-3 < results[0].relative_error < 5e-2
    assert results[0].size_ratio > 0


@pytest.mark.parametrize(
    ("suite", "errors", "failure"),
    [
        ("int8", (0.12, 0.1, 9), ""),
        ("int8", (0.13, 0.1, 9), "wrong outputs"),
        ("int8", (math.inf, math.inf, 9), "not checked"),
        ("int16", (1e-3, 9, 9), ""),
        ("int16", (3e-3, 9, 9), "wrong outputs"),
    ],
)
def test_with_narrow_numbers_only_tilewright_can_be_wrong(tmp_path, suite, errors, failure):
    case = suites.Case("a", tmp_path, {}, [], tolerance=2e-3, original=tmp_path if suite == "int8" else None)
    measurements = [
        report.Measurement(suite, "a", engine, 1, 1, relative_error=error)
        for engine, error in zip(NARROW_ENGINES, errors, strict=True)
    ]
    cpu.fail_wrong_outputs(case, measurements)
    assert [each.failure.split(":")[0] for each in measurements] == [failure, "", ""]


def test_a_row_outside_the_mean_and_a_peer_that_cannot_open_the_file():
    refusal = "cannot open the model: no such op"
    measurements = [
        report.Measurement(
            "int8", case, engine, 1, 1, "" if ms else refusal, median_ms=ms, in_mean=case == "a"
        )
        for case, row in {"a": (1, 3, 2), "b": (2, 1, 0)}.items()
        for engine, ms in zip(NARROW_ENGINES, row, strict=True)
    ]
    tables = report.markdown({}, measurements)
    assert "over 1 of 1 cases: **2.00x**. The least is **2.00x**" in tables
    assert "| cannot open |" in tables
    assert "| 0.50x |" in tables
