"""Seeded programs of views, loops, branches, calls and reads of old values, against numpy and mlir-opt."""

import itertools
import re

import numpy as np
import pytest
from harness import tilewright
from harness.mlir_tools import BUFFERIZE, count_buffers, mlir_opt, saved, seeds
from random_programs import SHAPE, MemrefProgram, TensorProgram

LOWERING = ["--convert-linalg-to-loops", "--canonicalize", "--cse", "--affine-licm", "--buffer-deallocation"]


def check(compiler, folder, text, run):
    module, result = compiler.launch(saved(folder, text), "--explain-memory")
    found = re.findall(r"\[(\d+), (\d+)\) +(\d+) +(\d+) +global", result.stdout.split("Memory plan")[1])
    buffers = [(range(a, b), range(at, at + size)) for a, b, at, size in (map(int, row) for row in found)]
    for first, second in itertools.combinations(buffers, 2):
        assert any(a.stop <= b.start or b.stop <= a.start for a, b in zip(first, second, strict=True))
    for flag, (x, y) in enumerate(np.random.default_rng(0).integers(0, 1000, (2, 2, *SHAPE), np.int32)):
        expected = {f"result{i}": array for i, array in enumerate(run(x, y, flag))}
        module.check({"arg0": x, "arg1": y, "arg2": np.array(flag, np.int64)}, expected)


@seeds(3, 20)
@pytest.mark.parametrize("kind", [TensorProgram, MemrefProgram])
def test_compiled_programs_match_numpy(compiler, tmp_path, kind, seed):
    check(compiler, tmp_path, *kind(seed).write())


@seeds(6, 60)
def test_in_place_matches_value_semantics(cpu_compiler, tmp_path, seed):
    text, run = TensorProgram(seed).write()
    flags = [BUFFERIZE if seed % 3 else "--one-shot-bufferize", *LOWERING[: seed % 2 * len(LOWERING)]]
    check(cpu_compiler, tmp_path, tilewright("opt", saved(tmp_path, text), *flags).stdout, run)


@seeds(2, 30)
def test_loops_that_carry_new_buffers_match_value_semantics(cpu_compiler, tmp_path, seed):
    text, run = TensorProgram(seed).write()
    flags = (f"{BUFFERIZE} allow-return-allocs-from-loops", "--buffer-deallocation")
    printed = tilewright("opt", saved(tmp_path, text), *flags).stdout
    mlir_opt(printed)
    check(cpu_compiler, tmp_path, printed, run)


@seeds(10, 100)
def test_mlir_reads_the_buffers(tmp_path, seed):
    ours = tilewright("opt", saved(tmp_path, TensorProgram(seed).write()[0]), BUFFERIZE).stdout
    mlir_opt(ours)
    mlir_opt(tilewright("opt", saved(tmp_path, ours), *LOWERING).stdout)


@seeds(10, 100)
@pytest.mark.parametrize("flag", [BUFFERIZE, "--one-shot-bufferize"])
def test_no_more_buffers_than_mlir(tmp_path, flag, seed):
    """MLIR refuses many of these programs, as when a loop yields a tensor in another buffer."""
    for attempt in itertools.count():
        text, _ = TensorProgram(1000 * seed + attempt).write()
        if theirs := mlir_opt(text, flag, may_fail=True):
            break
    ours = tilewright("opt", saved(tmp_path, text), flag).stdout
    assert all(np.array(count_buffers(ours)) <= count_buffers(theirs))
