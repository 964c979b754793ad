"""What --buffer-deallocation prints is run by MLIR's own tools, on a heap that notices a leak or a stale use."""

import itertools
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import tilewright
from harness.mlir_tools import BUFFERIZE, mlir_opt, saved, seeds
from juggling_programs import Juggler
from random_programs import SHAPE, TensorProgram, listed

RUNNER = shutil.which("mlir-cpu-runner-19")
TO_LLVM = """--convert-linalg-to-loops
    --expand-strided-metadata --lower-affine --convert-scf-to-cf --finalize-memref-to-llvm=use-generic-functions
    --convert-arith-to-llvm --convert-func-to-llvm --reconcile-unrealized-casts""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Gives the i32 that @check returns, and the number of buffers that it leaves."""
    if not RUNNER or not shutil.which("cc"):
        pytest.skip("it needs mlir-cpu-runner-19 and a C compiler")
    heap = tmp_path_factory.mktemp("heap") / "heap.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", Path(__file__).parent / "guarded_heap.c", "-o", heap], check=True
    )

    def run(text):
        # A copy between views would call a library that Debian packs apart from the tools.
        copy = r"memref.copy (\S+), (\S+).* : (.*) to (.*)"
        text = re.sub(copy, r"linalg.copy ins(\1 : \3) outs(\2 : \4)", text)
        command = [RUNNER, "-e", "check", "-entry-point-result=i32", f"-shared-libs={heap}"]
        done = subprocess.run(command, input=mlir_opt(text, *TO_LLVM), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return tuple(map(int, done.stdout.split()))

    return run


@seeds(10, 60)
def test_each_buffer_is_freed_once_after_its_last_use(run, tmp_path, seed):
    text = Juggler(seed).write()
    result, leaks = run(text)
    printed = tilewright("opt", saved(tmp_path, text), "--buffer-deallocation").stdout
    assert leaks > 0
    assert run(printed) == (result, 0)
    again = tilewright("opt", saved(tmp_path, printed), "--buffer-deallocation").stdout
    assert again.count("memref.dealloc") == printed.count("memref.dealloc")


def with_check(text):
    """Adds a @check that calls @main twice in a loop, and sums the first elements of its results."""
    types = re.findall(r"tensor<.*?>", re.search(r"@main\(.*-> (.*)", text)[1])
    kind, results = "tensor<4x4xi32>", [f"%r{i}" for i in range(len(types))]
    lines = [
        "func.func @check() -> i32 {",
        *(f"%c{i} = arith.constant {i} : index" for i in range(3)),
        f"%empty = tensor.empty() : {kind}",
        f"%x = linalg.map outs(%empty : {kind}) () {{",
        "%column = linalg.index 1 : index",
        "%number = arith.index_cast %column : index to i32",
        "linalg.yield %number : i32 }",
        "%zero = arith.constant 0 : i32",
        "%sum = scf.for %flag = %c0 to %c2 step %c1 iter_args(%s0 = %zero) -> i32 {",
        f"{listed(results)} = func.call @main(%x, %x, %flag) : ({kind}, {kind}, index) -> ({listed(types)})",
    ]
    for i, each in enumerate(types):
        lines.append(f"%e{i} = tensor.extract %r{i}[{listed(['%c0'] * each.count('x'))}] : {each}")
        lines.append(f"%s{i + 1} = arith.addi %s{i}, %e{i} : i32")
    return text + "\n".join([*lines, f"scf.yield %s{len(types)} : i32", "}", "return %sum : i32", "}"])


@seeds(3, 15)
@pytest.mark.parametrize("flag", [BUFFERIZE, f"{BUFFERIZE} allow-return-allocs-from-loops"])
def test_bufferized_programs_leave_nothing(run, tmp_path, flag, seed):
    """MLIR cannot lower a view of one element that drops one of two dimensions."""
    programs = (TensorProgram(1000 * seed + attempt).write() for attempt in itertools.count())
    text, evaluate = next(each for each in programs if not re.search(r"\[1, 1\] \[.*tensor<1xi32>", each[0]))
    x = np.indices(SHAPE, np.int32)[1]
    expected = sum(int(array.flat[0]) for flag in range(2) for array in evaluate(x, x, flag))
    printed = tilewright("opt", saved(tmp_path, with_check(text)), flag, "--buffer-deallocation").stdout
    assert run(printed) == (expected, 0)


def test_buffers_that_cross_calls_as_tensors_are_freed(run, tmp_path):
    text = """
    func.func private @doubled(%x: tensor<2xi32>) -> tensor<2xi32> {
      %y = arith.addi %x, %x : tensor<2xi32>
      return %y : tensor<2xi32>
    }
    func.func @check() -> i32 {
      %c0 = arith.constant 0 : index
      %one = arith.constant 1 : i32
      %empty = tensor.empty() : tensor<2xi32>
      %ones = linalg.fill ins(%one : i32) outs(%empty : tensor<2xi32>) -> tensor<2xi32>
      %last = affine.for %i = 0 to 5 iter_args(%x = %ones) -> tensor<2xi32> {
        %y = func.call @doubled(%x) : (tensor<2xi32>) -> tensor<2xi32>
        affine.yield %y : tensor<2xi32>
      }
      %result = tensor.extract %last[%c0] : tensor<2xi32>
      return %result : i32
    }"""
    printed = tilewright("opt", saved(tmp_path, text), "--one-shot-bufferize", "--buffer-deallocation").stdout
    assert "bufferization.to_tensor" in printed
    # The tensors that are left only name dense buffers.
    cast = r"bufferization.to_\w+ (\S+).* : (.*)"
    printed = re.sub(cast, r"memref.cast \1 : memref<2xi32> to \2", printed.replace("tensor<", "memref<"))
    assert run(printed) == (32, 0)


def test_a_buffer_that_a_callee_frees_is_left_to_it(run, tmp_path):
    text = """
    func.func private @consume(%buffer: memref<i32>) -> i32 {
      %x = memref.load %buffer[] : memref<i32>
      memref.dealloc %buffer : memref<i32>
      return %x : i32
    }
    func.func @check() -> i32 {
      %seven = arith.constant 7 : i32
      %buffer = memref.alloc() : memref<i32>
      memref.store %seven, %buffer[] : memref<i32>
      %x = call @consume(%buffer) : (memref<i32>) -> i32
      return %x : i32
    }"""
    assert run(tilewright("opt", saved(tmp_path, text), "--buffer-deallocation").stdout) == (7, 0)
