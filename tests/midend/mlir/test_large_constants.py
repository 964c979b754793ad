"""Text that has no folder beside it holds its constants, however large."""

import numpy as np
import pytest
from harness import normal, tilewright
from harness.mlir_tools import mlir_opt, saved

DTYPES = {
    "i1": np.bool_,
    "i8": np.int8,
    "i64": np.int64,
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
}


def program(element):
    array = (normal(3, 101) * 8).astype(np.int8).astype(DTYPES[element])
    kind = f"tensor<3x101x{element}>"
    constant = f"arith.constant dense<{str(array.tolist()).lower()}> : {kind}"
    return f"func.func @main() -> {kind} {{\n  %0 = {constant}\n  return %0 : {kind}\n}}\n", array


@pytest.mark.parametrize("element", DTYPES)
def test_opt_prints_every_element(cpu_compiler, tmp_path, element):
    text, array = program(element)
    done = tilewright("opt", saved(tmp_path, text), "--cse", "--mlir-print-ir-after-all")
    for printed in (done.stdout, done.stderr):
        cpu_compiler.compile(saved(tmp_path, printed)).check({}, {"result0": array})
    assert mlir_opt(done.stdout) == mlir_opt(text)


def test_opt_prints_the_constants_that_it_read_from_files(tmp_path):
    source, kept = saved(tmp_path, program("f32")[0]), tmp_path / "kept" / "program.mlir"
    kept.parent.mkdir()
    tilewright("opt", source, "-o", kept)
    assert "dense_resource<" in kept.read_text()
    expected = tilewright("opt", source).stdout
    assert tilewright("opt", kept, "-o", "-").stdout == expected
    assert tilewright("opt", kept, "-o", "/dev/stdout").stdout == expected


def test_the_text_of_a_python_module_parses_back():
    ir = pytest.importorskip("tilewright.ir")
    text, array = program("f32")
    printed = str(ir.Module.parse(text))
    assert array.tobytes().hex().upper() in printed
    assert str(ir.Module.parse(printed)) == printed


def test_text_in_memory_takes_no_constant_from_the_working_folder(tmp_path, monkeypatch):
    ir = pytest.importorskip("tilewright.ir")
    source = saved(tmp_path, program("f32")[0])
    monkeypatch.chdir(tmp_path)
    tilewright("opt", source, "-o", "kept.mlir")
    assert str(ir.Module.load("kept.mlir")) == tilewright("opt", "kept.mlir").stdout
    with pytest.raises(ir.Error, match="give the text's path"):
        ir.Module.parse((tmp_path / "kept.mlir").read_text())
