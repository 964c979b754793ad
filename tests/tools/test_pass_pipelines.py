"""opt's --pass-pipeline, pass options and --mlir-timing."""

import re

import pytest
from harness import tilewright


@pytest.fixture
def opt(tmp_path):
    (tmp_path / "m.mlir").write_text("func.func @main() {\n  %0 = arith.constant 1 : i32\n  return\n}\n")
    return lambda *flags, status=0: tilewright("opt", tmp_path / "m.mlir", *flags, status=status)


@pytest.mark.parametrize(
    "flags",
    [
        ["--pass-pipeline=builtin.module(func.func(cse,canonicalize),dce)"],
        ["--pass-pipeline", "builtin.module( any( cse{} ) , func.func(),\n canonicalize, dce )"],
        ["--cse", "--pass-pipeline", "canonicalize", "--dce"],
    ],
)
def test_passes_run_and_are_timed_in_order(opt, flags):
    result = opt(*flags, "--mlir-timing")
    assert re.findall(r"%\)  (\S+)", result.stderr) == [
        "Parser",
        "cse",
        "canonicalize",
        "dce",
        "Output",
        "Total",
    ]
    assert "arith.constant" not in result.stdout


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--pass-pipeline=builtin.module(cse", "expected ',' or ')'"),
        ("--pass-pipeline=cse)", "expected ',' or the end\n  cse)\n     ^"),
        ("--pass-pipeline=cse,,dce", "expected the name of a pass"),
        ("--pass-pipeline=cse{a", "expected '}'"),
        ("--pass-pipeline=tosa.graph(cse)", "expected builtin.module"),
        ("--pass-pipeline=any(canonicalise)", "'canonicalize'"),
        ("--pass-pipeline=cse{deep=1}", "the pass 'cse' has no option 'deep=1'"),
        ("--pass-pipeline=func.func(func.func(cse))", "func.func holds no func.func"),
        ("--cse=deep", "the pass 'cse' has no option 'deep'"),
    ],
)
def test_a_bad_pipeline_is_bad_usage(opt, flag, message):
    assert message in opt(flag, status=2).stderr


def test_a_nested_pass_keeps_to_its_kind_of_function(opt, tmp_path):
    (tmp_path / "m.mlir").write_text(
        "gpu.func @k() kernel {\n  %0 = arith.constant 1 : i32\n  gpu.return\n}\n"
        "func.func @f() {\n  tw.dispatch {variants = [@k]}\n  %0 = arith.constant 2 : i32\n  return\n}\n"
    )
    for pipeline, left in (("func.func(dce)", ["1"]), ("gpu.module(gpu.func(dce))", ["2"]), ("any(dce)", [])):
        printed = opt(f"--pass-pipeline=builtin.module({pipeline})").stdout
        assert re.findall(r"constant (\d)", printed) == left


def test_an_option_is_on_or_off(opt, tmp_path):
    (tmp_path / "m.mlir").write_text(
        "func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {\n  return %x : tensor<4xf32>\n}"
    )
    name = "bufferize-function-boundaries"
    for flag in (f"--one-shot-bufferize={name}", f"--pass-pipeline=any(one-shot-bufferize{{{name}=true}})"):
        assert "@f(%arg0: memref" in opt(flag).stdout
    assert "@f(%arg0: tensor" in opt(f"--one-shot-bufferize={name}=0").stdout
    assert "true or false" in opt(f"--one-shot-bufferize={name}=maybe", status=2).stderr
