"""Models in ONNX's test layout: any in ../shared/cases, or in the folder that TILEWRIGHT_CASES names."""

import os
from pathlib import Path

import onnx
import pytest
from harness import ROOT
from onnx import numpy_helper

EXTRA_CASES = Path(os.environ.get("TILEWRIGHT_CASES", ROOT.parent / "shared" / "cases"))


def cases_in(folder):
    return [pytest.param(path.parent, id=path.parent.name) for path in sorted(folder.glob("*/model.onnx"))]


def tensor_files(case, values, stem):
    return {value.name: case / "test_data_set_0" / f"{stem}_{i}.pb" for i, value in enumerate(values)}


def read_tensors(files):
    return {name: numpy_helper.to_array(onnx.load_tensor(path)) for name, path in files.items()}


@pytest.mark.parametrize("case", cases_in(EXTRA_CASES))
def test_extra_case(compiler, case):
    graph = onnx.load(case / "model.onnx").graph
    feeds = read_tensors(tensor_files(case, graph.input, "input"))
    expected = read_tensors(tensor_files(case, graph.output, "output"))
    compiler.compile(case / "model.onnx").check(feeds, expected, rtol=1e-3, atol=1e-4)
