"""--dump-ir and --disable-pass."""

import re

import pytest
from harness import Graph, normal, opt_beside, tilewright


def layer():
    g = Graph()
    x = g.given(normal(3, 24), ["rows", 24])
    hidden = g.op("Relu", g.op("Add", g.op("MatMul", x, normal(24, 20), name='say "é"\n'), normal(20)))
    g.output(g.op("Softmax", hidden))
    return g


def passes():
    return re.findall(
        r"^--(\S+) .*?(\(optional\))?$", tilewright("opt", "--list-passes").stdout, re.MULTILINE
    )


@pytest.mark.parametrize("target", ["cpu:native", "cuda:sm_80", "opencl"])
def test_every_dump_parses_and_prints_back_the_same(cpu_compiler, tmp_path, target):
    cpu_compiler.compile(layer(), "--target", target, "--precision", "f16", "--dump-ir", tmp_path / "ir")
    dumps = sorted((tmp_path / "ir").glob("*.mlir"))
    assert [int(dump.name[:3]) for dump in dumps] == list(range(len(dumps)))
    unused = [name for name, _ in passes() if not any(dump.stem.endswith(name) for dump in dumps)]
    assert [name for name in unused if "linalg" not in name] == [
        "affine-licm",
        "lower-affine",
        "buffer-deallocation",
    ]
    assert "dense_resource<" in dumps[0].read_text()
    for dump in dumps:
        assert opt_beside(dump) == dump.read_text(), dump.name


def test_the_first_dump_compiles_to_the_same_module(cpu_compiler, tmp_path):
    original = cpu_compiler.compile(layer(), "--dump-ir", tmp_path / "ir")
    again = cpu_compiler.compile(tmp_path / "ir" / "000-import.mlir")
    assert again.path.read_bytes() == original.path.read_bytes()


def test_a_disabled_pass_does_not_run(cpu_compiler, tmp_path):
    disabled = [name for name, is_optional in passes() if is_optional]
    flags = [part for name in disabled for part in ("--disable-pass", name)]
    plain = cpu_compiler.check(layer(), flags=(*flags, "--dump-ir", tmp_path / "ir"))
    assert [dump for dump in (tmp_path / "ir").iterdir() if dump.stem.endswith(tuple(disabled))] == []
    assert plain.dispatches() > cpu_compiler.check(layer()).dispatches()


def test_a_required_pass_cannot_be_disabled(cpu_compiler):
    assert "required" in cpu_compiler.error(layer(), "--disable-pass", "place-buffers")


def test_opt_shows_the_ir_after_each_pass(tmp_path):
    (tmp_path / "m.mlir").write_text("func.func @main() {\n  %0 = arith.constant 1 : i32\n  return\n}\n")
    result = tilewright("opt", tmp_path / "m.mlir", "--cse", "--dce", "--mlir-print-ir-after-all")
    assert re.findall(r"IR Dump After (\S+)", result.stderr) == ["cse", "dce"]
    assert (result.stderr.count("arith.constant"), result.stdout.count("arith.constant")) == (1, 0)
