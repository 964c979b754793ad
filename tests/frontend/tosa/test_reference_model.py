"""Every op of TOSA 1.0 on the tests that tosa-tools generates, held to its reference model.

Integers must be equal. Floats must pass tosa_verify, which has the specification's bounds on errors, and so must a
rescale with INEXACT_ROUND. Each case is also converted to linalg, which mlir-opt must accept, and which must meet
the same demands when it is compiled.
"""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from harness import tilewright
from harness.mlir_tools import mlir_opt

GENERATOR = shutil.which("tosa_verif_build_tests")
CASES_PER_OP = int(os.environ.get("TILEWRIGHT_TOSA_CASES", "8"))
OPS = """
    abs add argmax arithmetic_right_shift avg_pool2d bitwise_and bitwise_not bitwise_or bitwise_xor cast ceil clamp clz
    concat cond_if const const_shape conv2d conv3d cos depthwise_conv2d equal erf exp fft2d floor gather greater
    greater_equal identity intdiv log logical_and logical_left_shift logical_not logical_or logical_right_shift
    logical_xor matmul max_pool2d maximum minimum mul negate pad pow reciprocal reduce_all reduce_any reduce_max
    reduce_min reduce_product reduce_sum rescale reshape resize reverse rfft2d rsqrt scatter select sigmoid sin slice
    sub table tanh tile transpose transpose_conv2d while_loop
    add_shape concat_shape dim div_ceil_shape div_floor_shape max_shape min_shape mod_shape mul_shape slice_shape sub_shape
"""
EXTENSIONS = "bf16 controlflow doubleround dynamic fft fp8e4m3 fp8e5m2 inexactround int16 int4 int64 shape"

pytestmark = [pytest.mark.full, pytest.mark.skipif(not GENERATOR, reason="tosa-tools is not on the PATH")]


def installed(name):
    return next(Path(GENERATOR).resolve().parents[1].glob(f"lib/python*/site-packages/tosa_tools/*/{name}"))


def tool(*command):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, env={"OMP_NUM_THREADS": "1"})
    assert done.returncode == 0, f"{command}\n{done.stdout[-1500:]}{done.stderr[-1500:]}"


def generate(op, folder):
    flags = ["--tosa-version", "1.0.2", "--generate-lib-path", installed("libtosa_reference_generate_lib.so")]
    flags += ["--extension", *(f"tosa-ext-{name}" for name in EXTENSIONS.split())]
    flags += ["--test-selection-criteria", "default", "--maximum-tests", max(4, CASES_PER_OP // 4)]
    flags += ["--max-resize-output-dim", 60, "--tensor-dim-range", "1,11"]
    if "fft" in op:
        flags += ["--target-shape", "2,4,8", "1,16,2", "3,1,32", "1,8,1"]
    tool(GENERATOR, *flags, "--filter", f"{op}(_[0-9x]+|_const|_binary)?$", "-o", folder)
    cases = sorted(path.parent for path in folder.rglob("desc.json"))
    return random.Random(0).sample(cases, min(len(cases), CASES_PER_OP))


def run(model, case, description, dtypes=None):
    """The outputs, and the types of the inputs and outputs. Files and linalg have narrow floats only as bits."""
    import tilewright as tw

    session = tw.InferenceSession(model, device="cpu", threads=1, no_cache=True)
    feeds = {}
    for (name, dtype), file in zip(session._model.whole.program.inputs, description["ifm_file"], strict=True):
        array = np.load(case / file)
        feeds[name] = array.astype(dtype) if array.dtype.kind in "ib" else array.view(dtype)
    outputs = session.run(None, feeds)
    return [each.view(dtype) for each, dtype in zip(outputs, dtypes, strict=True)] if dtypes else outputs


def check_output(case, name, file, actual):
    expected = np.load(case / file)
    if expected.dtype.kind in "ib" and "_rmI_" not in case.name:
        np.testing.assert_array_equal(actual.astype(np.int64), expected)
        return
    np.save(case / "ours.npy", actual.view("u1") if actual.dtype == ml_dtypes.float8_e5m2 else actual)
    flags = ["--ofm_name", name, "--imp_result_file", case / "ours.npy", "--ref_result_file", case / file]
    if (case / f"bounds_{file}").exists():
        flags += ["--bnd_result_file", case / f"bounds_{file}"]
    tool(installed("tosa_verify"), "--test_desc", case / "desc.json", *flags)


def check(case):
    description = json.loads((case / "desc.json").read_text())
    reference = installed("tosa_reference_model"), "--operator_fbs", installed("tosa.fbs")
    tool(*reference, "--test_desc", case / "desc.json", "--precise_mode=1")
    tool(installed("tosa-translate"), "--deserialize", case / "test.tosa", "-o", case / "tosa.mlir")
    tilewright("opt", case / "tosa.mlir", "--convert-tosa-to-linalg", "-o", case / "linalg.mlir")
    mlir_opt((case / "linalg.mlir").read_text())
    direct = run(case / "tosa.mlir", case, description)
    for outputs in direct, run(case / "linalg.mlir", case, description, [each.dtype for each in direct]):
        for name, file, actual in zip(description["ofm_name"], description["ofm_file"], outputs, strict=True):
            check_output(case, name, file, actual)


@pytest.mark.parametrize("op", OPS.split())
def test_op(op, tmp_path, record_property):
    cases, failures = generate(op, tmp_path), []
    assert cases
    record_property("cases", len(cases))
    for case in cases:
        try:
            check(case)
        except Exception as error:
            failures.append(f"{case}: {error}")
    assert not failures, f"{len(failures)} of {len(cases)} fail:\n" + "\n".join(failures)
