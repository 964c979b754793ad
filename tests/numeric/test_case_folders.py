"""Models in ONNX's test layout: the installed package's node tests, and any in ../shared/cases."""

import os
from pathlib import Path

import onnx
import pytest
from harness import ROOT, assert_matches
from onnx import numpy_helper

NODE_TESTS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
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


def compile_with_constants(compiler, case, inputs):
    """Takes each input that the compiler asks to have fixed out of `inputs`. Skips on a refusal."""
    flags = []
    while True:
        module, result = compiler.launch(case / "model.onnx", *flags, status=None)
        if result.returncode == 0:
            return module
        assert result.returncode == 1, result.stderr
        wanted = next((name for name in inputs if f"--const {name}=" in result.stderr), None)
        if wanted is None:
            assert "not supported" in result.stderr or "unsupported op" in result.stderr, result.stderr
            pytest.skip(result.stderr.split("model.onnx: ")[-1].strip())
        flags += ["--const", f"{wanted}={inputs.pop(wanted)}"]


@pytest.mark.full
@pytest.mark.parametrize("case", cases_in(NODE_TESTS))
def test_node_test_passes_or_is_refused(cpu_compiler, case, request):
    if case.name.startswith("test_qlinearmatmul") and "_int8_" in case.name:
        request.applymarker(pytest.mark.xfail(reason="its expected values wrap, but the op must saturate"))
    graph = onnx.load(case / "model.onnx").graph
    inputs = tensor_files(case, graph.input, "input")
    module = compile_with_constants(cpu_compiler, case, inputs)
    actual = module.run(
        {}, *(part for name, path in inputs.items() for part in ("--input", f"{name}={path}"))
    )
    for name, expected in read_tensors(tensor_files(case, graph.output, "output")).items():
        result = actual[name]
        if expected.dtype.name == "bfloat16":  # numpy has no such type, so the file holds the bits
            result, expected = result.view(expected.dtype).astype("float32"), expected.astype("float32")
        # The expected values of a 16-bit case were rounded after every step.
        coarse = expected.dtype.name == "float16"
        assert_matches(result, expected, name, rtol=2e-3 if coarse else 1e-3, atol=1e-3 if coarse else 1e-5)
