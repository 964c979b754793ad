"""StableHLO's own test data, from ../shared/stablehlo or the archive that TILEWRIGHT_STABLEHLO names.

Each file is held to its own check: equality, 3 ulp, or a difference of 0.001.
"""

import functools
import os
import random
import re
import tarfile
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT
from harness.mlir_tools import saved
from published_cases import failures, read_case

ARCHIVE = Path(os.environ.get("TILEWRIGHT_STABLEHLO", ROOT.parent / "shared/stablehlo/testdata.tar.xz"))
# The files that fail their own check, and the error, relative to the largest result, that they have instead.
# docs/reference/stablehlo.md explains each.
INEXACT = {
    "conv_general_dilated_float32_2_3_9_float32_12_1_3": 1e-6,
    "cumlogsumexp_float16_8_9": 1e-3,
    "cumsum_bfloat16_8_9": 1e-2,
    "sinh_float32_20_20_chlo": 1e-6,
    "sinh_float64_20_20_chlo": 1e-15,
    "tanh_float32_20_20": 1e-6,
    "triangular_solve_float32_2_8_8_float32_2_10_8": 1e-5,
}
SAMPLES = {"cpu": 60, "cuda": 12, "opencl": 6, "vulkan": 6}
FULL_SAMPLES = {"cpu": None, "cuda": 240, "opencl": 240, "vulkan": 80}
PARTS = 8


@functools.cache
def files():
    if not ARCHIVE.exists():
        pytest.skip(f"{ARCHIVE} is missing")
    with tarfile.open(ARCHIVE) as archive:
        members = (member for member in archive if member.name.endswith(".mlir"))
        return {Path(member.name).stem: archive.extractfile(member).read().decode() for member in members}


def shuffled_names():
    """Half of the files are scatters, so each op gives one file before any gives a second."""
    names, turns, seen = sorted(files()), {}, {}
    random.Random(0).shuffle(names)
    for name in names:
        op = re.split(r"_(?:b?float|u?int|bool)", name)[0]
        turns[name] = seen[op] = seen.get(op, 0) + 1
    return sorted(names, key=turns.get)


def check_file(compiler, name):
    case = read_case(files()[name])
    outputs = compiler.compile(saved(compiler.folder, case.text)).run(case.feeds)
    assert len(outputs) == len(case.checks) > 0
    for position, (check, expected) in enumerate(case.checks):
        actual = outputs[f"result{position}"]
        actual = actual.view(expected.dtype) if actual.dtype.kind == "V" else actual
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if name in INEXACT:
            wide = expected.astype(np.float64)
            np.testing.assert_allclose(actual.astype(np.float64), wide, 0, INEXACT[name] * abs(wide).max())
        else:
            wrong = failures(check, actual, expected)
            assert not wrong.any(), f"{check}: {actual[wrong][:4]} for {expected[wrong][:4]}"


def check_files(compiler, names):
    problems = []
    for name in names:
        try:
            check_file(compiler, name)
        except AssertionError as error:
            problems.append(f"{name}: {error}")
    assert not problems, "\n".join(problems)


def test_a_sample(compiler):
    check_files(compiler, shuffled_names()[: SAMPLES[compiler.device.kind]])


@pytest.mark.full
@pytest.mark.parametrize("part", range(PARTS))
def test_all_on_the_cpu_and_more_elsewhere(compiler, part):
    check_files(compiler, shuffled_names()[part : FULL_SAMPLES[compiler.device.kind] : PARTS])


def test_the_inexact_files_are_few():
    assert INEXACT.keys() <= files().keys()
    assert len(INEXACT) <= 0.02 * len(files())
