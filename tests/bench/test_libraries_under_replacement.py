"""Unmodified libraries give ONNX Runtime's results after replace_onnxruntime()."""

import argparse
import contextlib
import json
import math
import os

import libraries
import numpy as np
import pytest
from harness import BUILD
from harness.packages import packages_but
from library_uses import USES
from models import UnavailableError
from worker import Worker


def skip_unless_available(name, tmp_path):
    if not (BUILD / "python" / "tilewright").exists():
        pytest.skip("the Python package is not built: it needs Python's headers")
    try:
        libraries.files_for(name, libraries.environment_for(tmp_path))
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in USES),
        ("optimum-t5", {"use_io_binding": True, "beams": 2}),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(value) or "plain",
)
def test_the_results_are_the_same(name, options, tmp_path):
    skip_unless_available(name, tmp_path)
    with libraries.started(name, **options) as (_, error):
        assert error < libraries.TOLERANCE


@pytest.mark.full
def test_optimum_needs_no_real_package(tmp_path):
    skip_unless_available("optimum-embedding", tmp_path)
    environment = libraries.environment_for(tmp_path) | {"HF_HUB_OFFLINE": "1"}
    environment["PYTHONPATH"] += os.pathsep + str(packages_but("onnxruntime", tmp_path / "packages"))
    files = libraries.files_for("optimum-embedding", environment)
    job = [
        "optimum-embedding",
        "tilewright",
        str(files),
        str(tmp_path / "out.npz"),
        1,
        {"use_io_binding": True},
    ]
    with contextlib.closing(Worker(["-S", libraries.WORKER, json.dumps(job)], environment)) as worker:
        worker.reply()
    assert np.load(tmp_path / "out.npz")["arr_0"].shape[::2] == (8, 384)


@pytest.mark.full
def test_both_engines_are_timed(tmp_path):
    skip_unless_available("magika", tmp_path)
    row = libraries.measure("magika", argparse.Namespace(threads=1, rounds=1, seconds=0.01))
    assert len(row) == 8 and all(float(each.replace(",", "").rstrip("x")) > 0 for each in row[2:])


@pytest.mark.parametrize(
    ("ours", "theirs", "error"),
    [
        ([[1.0], ["a"]], [[2.0], ["a"]], 0.5),
        ([["a"]], [["b"]], math.inf),
        ([[]], [[]], math.inf),
        ([[1]], [[1], [2]], math.inf),
    ],
)
def test_what_counts_as_a_difference(ours, theirs, error, tmp_path):
    np.savez(tmp_path / "ours.npz", *ours)
    np.savez(tmp_path / "theirs.npz", *theirs)
    assert libraries.difference(tmp_path / "ours.npz", tmp_path / "theirs.npz") == error
