"""ONNX's node tests, from the installed package, through `tilewright.backend`, at ONNX's own tolerances."""

import collections
import ctypes
import functools
import os
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
import tilewright
from harness import SIMULATOR
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator
from tilewright import backend

BATCHES = 29
COUNTS = {"eligible": 2172, "strings": 22, "images": 9, "training": 7, "ml": 8, "random": 10}


def read_list(name):
    lines = Path(__file__).with_name(name).read_text().splitlines()
    return dict(line.partition(": ")[::2] for line in lines if line and not line.startswith("#"))


RANDOM, DISPUTED = map(read_list, ["random.txt", "disputed.txt"])


@functools.cache
def cases():
    """By name. Making them takes seconds, so that waits until a test needs one."""
    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in collect_testcases()}


def load(name):
    return onnx.ModelProto.FromString(cases()[name].model.SerializeToString())


def element_type(declared):
    """Of a tensor, or of the tensors in a sequence or an optional."""
    kind = declared.WhichOneof("value")
    is_holder = kind in ("sequence_type", "optional_type")
    return element_type(getattr(declared, kind).elem_type) if is_holder else declared.tensor_type.elem_type


def group_of(name):
    """Every case is eligible, unless it is left out for one of these five reasons."""
    graph = cases()[name].model.graph
    domains = {node.domain for node in graph.node}
    reasons = {
        "ml": "ai.onnx.ml" in domains,
        "training": "ai.onnx.preview.training" in domains,
        "strings": any(
            element_type(each.type) == TensorProto.STRING for each in [*graph.input, *graph.output]
        ),
        "images": any(node.op_type == "ImageDecoder" for node in graph.node),
        "random": name in RANDOM,
    }
    return next((reason for reason, holds in reasons.items() if holds), "eligible")


@functools.cache
def names_in(*groups):
    return [name for name in sorted(cases()) if group_of(name) in groups]


def as_array(tensor):
    if tensor is None or isinstance(tensor, list):
        return tensor and list(map(as_array, tensor))
    return numpy_helper.to_array(tensor) if isinstance(tensor, TensorProto) else np.asarray(tensor)


def read_tensors(name):
    """The inputs, and the expected outputs."""
    return [list(map(as_array, tensors)) for tensors in cases()[name].data_sets[0]]


def assert_close(name, actual, expected):
    case = cases()[name]
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    rtol = max(case.rtol, 2**-6 if expected.dtype.name == "bfloat16" else 0)
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, case.atol)


def check_value(name, actual, wanted):
    assert type(actual) is type(wanted)
    if isinstance(wanted, list):
        for pair in zip(actual, wanted, strict=True):
            check_value(name, *pair)
    elif wanted is not None:
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        if name not in RANDOM:
            assert_close(name, actual, wanted)


def specified_tensors(name):
    """The same as read_tensors, unless the case's own outputs are disputed."""
    inputs, expected = read_tensors(name)
    if name in DISPUTED:
        expected = [SPECIFIED[name.split("_")[1]](load(name), *inputs).astype(expected[0].dtype)]
    return inputs, expected


def check_case(name, device):
    inputs, expected = specified_tensors(name)
    results = backend.prepare(load(name), device, threads=1).run(inputs)
    for actual, wanted in zip(results, expected, strict=True):
        check_value(name, actual, wanted)


def inverse_transform(_, x, axis=1):
    signal = np.fft.ifft(x.astype(float) @ [1, 1j], axis=int(axis))
    return np.stack([signal.real, signal.imag], -1)


def causal_attention(_, *operands):
    query, key, value = (x.astype(float) for x in operands)
    weights = np.tril(np.exp(query @ key.swapaxes(2, 3) / np.sqrt(query.shape[3])))
    return weights / weights.sum(3, keepdims=True) @ value


def mean_of_taps_inside(_, x):
    """Five taps a side, two apart, in windows three apart."""
    windows = np.empty((1, 1, 9, 9, 9))
    for at in np.ndindex(9, 9, 9):
        windows[0, 0, *at] = x[0, 0, *(slice(3 * i, 3 * i + 9, 2) for i in at)].mean(dtype=float)
    return windows


def as_written(model, x):
    return ReferenceEvaluator(model).run(None, {"x": x})[0]


SPECIFIED = {
    "attention": causal_attention,
    "averagepool": mean_of_taps_inside,
    "dft": inverse_transform,
    "logsoftmax": as_written,
}


@pytest.fixture
def device_name(device, monkeypatch):
    """Makes the device reachable from this process."""
    for variable, setting in device.environment.items():
        monkeypatch.setenv(variable, setting)
    if device.is_simulated:
        ctypes.CDLL(os.fspath(SIMULATOR / "libcuda.so.1"))
    return device.kind.upper()


@pytest.mark.parametrize("batch", [0, *(pytest.param(i, marks=pytest.mark.full) for i in range(1, BATCHES))])
def test_cases(device_name, batch, capfd):
    """A batch takes cases from all over the list, so the first is a fair sample."""
    failures = []
    for name in names_in("eligible", "random")[batch::BATCHES]:
        try:
            check_case(name, device_name)
        except (AssertionError, tilewright.Error) as failure:
            failures.append(f"{name}: {' '.join(str(failure).split())}")
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
    assert "Validation" not in capfd.readouterr().out  # from Vulkan's layers


def test_the_lists_keep_the_count_honest():
    """A disputed case does not count as passed."""
    assert collections.Counter(map(group_of, cases())) == COUNTS
    assert set(DISPUTED) <= set(names_in("eligible"))
    assert len(DISPUTED) <= 0.01 * COUNTS["eligible"]


def test_every_other_case_is_refused():
    for name in names_in("strings", "images", "training", "ml"):
        with pytest.raises(tilewright.Error) as refusal:
            backend.prepare(load(name))
        assert refusal.value.status == tilewright.Status.UNSUPPORTED, f"{name}: {refusal.value}"
