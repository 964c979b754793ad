"""ONNX's node tests, from the installed package, through `tilewright.backend`, at ONNX's own tolerances."""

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
TYPES = {TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.BOOL}
TYPES |= {getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)}
TYPES |= set(range(TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT6E3M2 + 1))
NEWER_OPS = {"GeGLU", "GroupedMatMul", "SwiGLU"}


def read_list(name):
    lines = Path(__file__).with_name(name).read_text().splitlines()
    return dict(line.partition(": ")[::2] for line in lines if line and not line.startswith("#"))


REFUSED, RANDOM, DISPUTED = map(read_list, ["refused.txt", "random.txt", "disputed.txt"])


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


def is_eligible(name):
    """In the default domain, without NEWER_OPS, and with tensors of these types for inputs and outputs."""
    graph = load(name).graph
    values = [*graph.input, *graph.output]
    has_known_ops = all(
        node.domain in ("", "ai.onnx", "ai.onnx.preview") and node.op_type not in NEWER_OPS
        for node in graph.node
    )
    return has_known_ops and all(element_type(value.type) in TYPES for value in values)


@functools.cache
def eligible_names():
    return list(filter(is_eligible, sorted(cases())))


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


def check_case(name, device):
    model = load(name)
    inputs, expected = read_tensors(name)
    if name in REFUSED:
        with pytest.raises(tilewright.Error, match=REFUSED[name]) as refusal:
            backend.prepare(model, device, threads=1).run(inputs)
        assert refusal.value.status == tilewright.Status.UNSUPPORTED
        return
    results = backend.prepare(model, device, threads=1).run(inputs)
    if name in DISPUTED:
        expected = [SPECIFIED[name.split("_")[1]](model, *inputs).astype(expected[0].dtype)]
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
def test_cases(device_name, batch):
    """A batch takes cases from all over the list, so the first is a fair sample."""
    failures = []
    for name in eligible_names()[batch::BATCHES]:
        try:
            check_case(name, device_name)
        except (AssertionError, tilewright.Error, pytest.fail.Exception) as failure:
            failures.append(f"{name}: {' '.join(str(failure).split())}")
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)


def test_the_lists_keep_the_count_honest():
    eligible = set(eligible_names())
    listed = [*REFUSED, *RANDOM, *DISPUTED]
    assert len(eligible) == 2164
    assert eligible >= set(listed)
    assert len(listed) <= 0.05 * len(eligible)


def test_every_other_case_is_refused():
    for name in sorted(set(cases()) - set(eligible_names())):
        with pytest.raises(tilewright.Error) as refusal:
            backend.prepare(load(name))
        assert refusal.value.status == tilewright.Status.UNSUPPORTED, f"{name}: {refusal.value}"
