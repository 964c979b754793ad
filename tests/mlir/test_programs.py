"""Programs in MLIR's own ops: their results, their refusals, and what `opt` makes of them."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import Graph, tilewright

SOURCE = (Path(__file__).parent / "programs.mlir").read_text()
CASES = dict(case.split("\n", 1) for case in SOURCE.split("// case ")[1:])
MLIR_OPT = shutil.which("mlir-opt-19")
BUFFERIZE = "--one-shot-bufferize=bufferize-function-boundaries"


def arrays(text, kind, prefix):
    found = re.findall(rf"// {kind} (\w+) (.*)", text)
    return {f"{prefix}{i}": np.array(json.loads(values), dtype) for i, (dtype, values) in enumerate(found)}


def saved(folder, text):
    (folder / "program.mlir").write_text(text)
    return folder / "program.mlir"


def mlir_opt(text, *flags):
    if not MLIR_OPT:
        pytest.skip("mlir-opt-19 is not installed")
    done = subprocess.run([MLIR_OPT, *flags], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", CASES)
def test_results(compiler, tmp_path, name):
    module = compiler.compile(saved(tmp_path, CASES[name]))
    module.check(arrays(CASES[name], "input", "arg"), arrays(CASES[name], "output", "result"))
    for count in re.findall(r"// dispatches (\d+)", CASES[name]):
        assert module.dispatches() <= int(count)


@pytest.mark.parametrize("name", ["product_and_relu", "views_of_a_buffer", "nested_scalar_loops", "batches"])
def test_the_generic_form_gives_the_same(cpu_compiler, tmp_path, name):
    module = cpu_compiler.compile(saved(tmp_path, mlir_opt(CASES[name], "--mlir-print-op-generic")))
    module.check(arrays(CASES[name], "input", "arg"), arrays(CASES[name], "output", "result"))


@pytest.mark.parametrize("name", CASES)
def test_the_passes_of_opt_keep_the_results(cpu_compiler, tmp_path, name):
    flags = ["--linalg-fuse-elementwise-ops", "--one-shot-bufferize", "--convert-linalg-to-loops"]
    flags += ["--buffer-deallocation", "--affine-licm", "--canonicalize", "--cse"]
    printed = tilewright("opt", saved(tmp_path, CASES[name]), *flags).stdout
    module = cpu_compiler.compile(saved(tmp_path, printed))
    module.check(arrays(CASES[name], "input", "arg"), arrays(CASES[name], "output", "result"))


@pytest.mark.parametrize("name", CASES)
def test_mlir_reads_what_opt_prints(tmp_path, name):
    passes = [
        "--linalg-fuse-elementwise-ops",
        "--canonicalize",
        "--cse",
        "--buffer-deallocation",
        "--affine-licm",
    ]
    for flags in (
        [],
        ["--one-shot-bufferize"],
        [*passes[:1], BUFFERIZE, "--convert-linalg-to-loops", *passes[1:]],
    ):
        printed = tilewright("opt", saved(tmp_path, CASES[name]), *flags).stdout
        tilewright("opt", saved(tmp_path, printed))
        mlir_opt(printed)


@pytest.mark.parametrize("name", ["product_and_relu", "running_maximum_beside_the_old_tensor"])
def test_no_more_buffers_than_mlir(tmp_path, name):
    ours = tilewright("opt", saved(tmp_path, CASES[name]), BUFFERIZE).stdout
    theirs = mlir_opt(CASES[name], BUFFERIZE)
    assert ours.count("memref.copy") <= theirs.count("memref.copy")
    assert ours.count("memref.alloc") <= theirs.count("memref.alloc")


@pytest.mark.parametrize("name", ["slices_and_reshapes", "views_of_a_buffer"])
def test_an_index_out_of_range_fails_the_run(compiler, tmp_path, name):
    module = compiler.compile(saved(tmp_path, CASES[name]))
    for index in (2, -1, 1 << 32):
        message = module.error(arrays(CASES[name], "input", "arg") | {"arg1": np.array(index, np.int64)})
        assert re.search(r"program.mlir:\d+:\d+.*index out of range", message)


def test_sizes_that_differ_fail_the_run(cpu_compiler, tmp_path):
    text = CASES["dynamic_arithmetic"]
    feeds = arrays(text, "input", "arg") | {"arg1": np.zeros(2, np.float32)}
    assert "do not match" in cpu_compiler.compile(saved(tmp_path, text)).error(feeds)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("memref.store %v, %m[%i] : memref<4xf32>", "must not store to its argument"),
        ("affine.for %j = 0 to 4 step %i {}", "use scf.for"),
        ("%a = tosa.abs %v : (f32) -> f32", "'tosa.abs' is not supported"),
        ("%a = memref.alloc(%i) : memref<?xf32>", "a size must be"),
        ("%a = memref.cast %m : memref<4xf32> to memref<4xf32, strided<[2]>>", "strided<[2]>>, but"),
        ("%a = memref.subview %m[3] [2] [1] : memref<4xf32> to memref<2xf32>", "runs outside"),
        ("call @main(%m, %i, %v) : (memref<4xf32>, index, f32) -> ()", "recursive"),
    ],
)
def test_refusals_name_their_line(cpu_compiler, tmp_path, line, message):
    text = f"func.func @main(%m: memref<4xf32>, %i: index, %v: f32) {{\n  {line}\n  return\n}}\n"
    error = cpu_compiler.error(saved(tmp_path, text))
    assert message in error
    assert "program.mlir:2:" in error


def test_fill_matmul_and_relu_give_the_kernel_that_onnx_does(cpu_compiler, tmp_path):
    g = Graph()
    g.output(g.op("Relu", g.op("MatMul", g.input("a", ["m", 2]), g.input("b", [2, 3]))))
    code = []
    for name, model in (("onnx", g), ("mlir", saved(tmp_path, CASES["product_and_relu"]))):
        tilewright(
            "inspect",
            cpu_compiler.compile(model, "--target", "cuda:sm_80").path,
            "--extract",
            tmp_path / name,
        )
        code.append([path.read_text() for path in sorted((tmp_path / name).rglob("*.ptx"))])
    assert code[0] != []
    assert code[0] == code[1]
