"""The table of ops agrees with its page and with the installed onnx package."""

import re
import runpy

import onnx
import pytest
from harness import ROOT

TABLE = (ROOT / "frontend" / "onnx" / "ops.def").read_text()
OPS = re.findall(r"^ONNX_OP\((\w+), (\d+), (\w+),", TABLE, re.MULTILINE)


def test_the_page_is_current():
    generator = runpy.run_path(ROOT / "scripts" / "generate_operators.py")
    page = generator["PAGE"].read_text()
    assert page == generator["render"](), "run scripts/generate_operators.py"
    assert all(f"| {name} |" in page for name, _, _ in OPS)


def test_what_is_generated_from_onnx_is_current():
    for path, render in runpy.run_path(ROOT / "scripts" / "generate_from_onnx.py")["FILES"].items():
        assert path.read_text() == render(), "run scripts/generate_from_onnx.py"


def test_each_op_covers_opset_7_or_starts_with_its_first_version():
    for name, first, _ in OPS:
        assert onnx.defs.get_schema(name, int(first)).since_version == int(first), name
        assert int(first) <= 7 or not onnx.defs.has(name, int(first) - 1), name


def test_each_op_takes_all_of_its_inputs():
    for name, _, most in OPS:
        allowed = onnx.defs.get_schema(name).max_input
        assert most == (str(allowed) if allowed < 100 else "MANY"), name


def test_each_op_of_onnx_runtime_takes_all_of_its_inputs():
    peer = pytest.importorskip("onnxruntime.capi.onnxruntime_pybind11_state")
    schemas = {s.name: s for s in peer.get_all_operator_schema() if s.domain == "com.microsoft"}
    listed = re.findall(r"^MICROSOFT_OP\((\w+), (\d+), (\w+),", TABLE, re.MULTILINE)
    assert listed
    for name, first, most in listed:
        allowed = schemas[name].max_input
        assert (int(first), most) == (schemas[name].since_version, str(allowed) if allowed < 100 else "MANY")
