"""ONNX's node tests and the case folders, on the emulated GPUs that `--chips` names.

A chip runs those that give its variant code of its own. For the others, its module holds only the plain code.
"""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import onnx
import pytest
import test_node_cases as nodes
from harness import ROOT, assert_matches
from harness.emulated_gpus import CHIPS
from harness.variants import chip_worker, opencl_targets, run_best_variant

sys.path.append(str(ROOT / "tests" / "numeric"))

from test_case_folders import EXTRA_CASES, read_tensors, tensor_files

F16_ERROR = 5e-3  # of an output's largest element


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    feeds: dict
    expected: list
    compare: Callable  # where nothing more is rounded


def node_cases():
    for name in nodes.names_in("eligible", "random"):
        model, (inputs, expected) = nodes.load(name), nodes.specified_tensors(name)
        feeds = dict(zip((each.name for each in model.graph.input), inputs, strict=True))
        yield Case(name, model, feeds, expected, functools.partial(nodes.check_value, name))


def folder_cases():
    for path in sorted(EXTRA_CASES.glob("*/model.onnx")):
        model, compare = onnx.load(path), functools.partial(assert_matches, rtol=1e-3, atol=1e-4)
        feeds = read_tensors(tensor_files(path.parent, model.graph.input, "input"))
        expected = read_tensors(tensor_files(path.parent, model.graph.output, "output"))
        yield Case(path.parent.name, model, feeds, list(expected.values()), compare)


@functools.cache
def cases_with_variants(source, precision):
    """Each with its module's targets. A precision takes no variant away, so the search starts from f16."""
    cases = source() if precision else (case for case, _ in cases_with_variants(source, "f16"))
    found = ((case, opencl_targets(case.model, precision, case.feeds)) for case in cases)
    return [(case, targets) for case, targets in found if targets != {"opencl"}]


def compare_rounded(actual, expected):
    if expected.dtype.kind in "biu":
        return assert_matches(actual, expected)
    assert actual.dtype == expected.dtype
    wide = expected.astype(float)
    limit = 2**-6 if expected.dtype.name == "bfloat16" else F16_ERROR
    return assert_matches(
        actual.astype(float), wide, rtol=0, atol=limit * np.abs(wide[np.isfinite(wide)]).max(initial=0)
    )


def check(worker, case, precision):
    outputs = worker.call(run_best_variant, case.model, precision, case.feeds)
    assert isinstance(outputs, list), outputs or "it crashed or hung"
    for actual, expected in zip(outputs, case.expected, strict=True):
        (compare_rounded if precision else case.compare)(actual, expected)


@pytest.mark.parametrize("precision", [None, "f16"])
@pytest.mark.parametrize("source", [node_cases, folder_cases])
def test_cases(asked_chip, source, precision, tmp_path):
    found = cases_with_variants(source, precision)
    cases = [case for case, targets in found if CHIPS[asked_chip].has_code_among(targets)]
    if not cases:
        pytest.skip("none has code for this chip")
    failures = []
    with contextlib.closing(chip_worker(asked_chip, tmp_path)) as worker:
        for case in cases:
            try:
                check(worker, case, precision)
            except AssertionError as failure:
                failures.append(f"{case.name}: {' '.join(str(failure).split())[:400]}")
    print(f"{len(cases) - len(failures)} of {len(cases)} passed")
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
