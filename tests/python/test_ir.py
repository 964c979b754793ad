"""tilewright.ir gives what `tilewright opt` gives."""

import gc

import numpy as np
import pytest
import tilewright as tw
from harness import Graph, normal, tilewright
from tilewright.ir import Module, PassManager

SOURCE = """func.func @main(%x: tensor<4xf32>, %v: f32, %i: index) -> tensor<4xf32> {
  %a = arith.addf %v, %v : f32
  %b = arith.addf %v, %v : f32
  %c = arith.mulf %a, %b : f32
  %y = tensor.insert %c into %x[%i] : tensor<4xf32>
  return %y : tensor<4xf32>
}"""
PIPELINE = "builtin.module(func.func(cse),one-shot-bufferize{bufferize-function-boundaries})"


def test_each_snapshot_is_the_ir_after_its_pass(tmp_path):
    (tmp_path / "in.mlir").write_text(SOURCE)
    module = Module.load(tmp_path / "in.mlir")
    assert str(module).count("arith.addf") == 2
    first, second = PassManager.parse(PIPELINE).run(module, dump_ir=tmp_path / "ir")
    assert str(module) == tilewright("opt", tmp_path / "in.mlir", "--pass-pipeline", PIPELINE).stdout
    del module
    gc.collect()
    assert (first.pass_name, second.pass_name) == ("cse", "one-shot-bufferize")
    assert str(first.module) == tilewright("opt", tmp_path / "in.mlir", "--cse").stdout
    assert "memref.store" in str(second.module)
    saved = {path.name: path.read_text() for path in (tmp_path / "ir").glob("*.mlir")}
    assert saved == {"01-cse.mlir": str(first.module), "02-one-shot-bufferize.mlir": str(second.module)}


def test_a_model_with_weights_goes_through_passes_and_compiles_onward(tmp_path):
    g, x, weights = Graph(), normal(3, 64), normal(64, 64)
    g.output(g.op("MatMul", g.given(x), weights))
    tw.compile(g.model(), tmp_path / "m.twm", targets="cpu:native", dump_ir=tmp_path / "ir")
    module = Module.load(min((tmp_path / "ir").glob("*.mlir")))
    PassManager.parse("cse,dce").run(module)
    module.save(tmp_path / "edited.mlir")
    (actual,) = tw.InferenceSession(tmp_path / "edited.mlir", device="cpu").run(None, g.feeds)
    np.testing.assert_allclose(actual, x @ weights, atol=1e-4)


def test_mistakes_are_located(tmp_path):
    with pytest.raises(tw.Error, match=r"<string>:4:\d+"):
        Module.parse(SOURCE.replace("%a, %b", "%a, %nothing"))
    with pytest.raises(tw.Error, match=r"absent\.mlir"):
        Module.load(tmp_path / "absent.mlir")
    with pytest.raises(tw.Error, match="did you mean 'cse'"):
        PassManager.parse("builtin.module(cze)")
    module = Module.parse(SOURCE)
    before = str(module)
    with pytest.raises(tw.Error, match="tpu"):
        PassManager.parse("cse", target="tpu").run(module)
    assert str(module) == before
