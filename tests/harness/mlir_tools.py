"""MLIR's own optimizer, as the reference for what `opt` prints."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest

MLIR_OPT = shutil.which("mlir-opt-19")
BUFFERIZE = "--one-shot-bufferize=bufferize-function-boundaries"


def seeds(quick, full):
    return pytest.mark.parametrize(
        "seed", [pytest.param(i, marks=[pytest.mark.full] * (i >= quick)) for i in range(full)]
    )


def saved(folder, text):
    (folder / "program.mlir").write_text(text)
    return folder / "program.mlir"


def mlir_opt(text, *flags, may_fail=False):
    if not MLIR_OPT:
        pytest.skip("mlir-opt-19 is not installed")
    done = subprocess.run([MLIR_OPT, *flags], input=text, capture_output=True, text=True)
    assert may_fail or done.returncode == 0, done.stderr
    return done.stdout


def count_buffers(text):
    """Allocations, and copies."""
    return text.count("memref.alloc"), text.count("memref.copy")


def arrays(text, kind, prefix):
    """By name, from a program's comments such as `// input float32 [1, 2]`."""
    found = re.findall(rf"// {kind} (\w+) (.*)", text)
    return {f"{prefix}{i}": np.array(json.loads(values), dtype) for i, (dtype, values) in enumerate(found)}
