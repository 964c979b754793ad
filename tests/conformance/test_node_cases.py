"""ONNX's node tests, from the installed package, through `tilewright.backend`, at ONNX's own tolerances."""

import ctypes
import functools
import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
import tilewright
from harness import BUILD
from onnx import TensorProto, numpy_helper
from tilewright import backend

CASES = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
NAMES = sorted(path.name for path in CASES.iterdir())
BATCHES = 29
TYPES = {TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.BOOL}
TYPES |= {getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)}


def read_list(name):
    lines = Path(__file__).with_name(name).read_text().splitlines()
    return dict(line.partition(": ")[::2] for line in lines if line and not line.startswith("#"))


REFUSED, RANDOM, DISPUTED = map(read_list, ["refused.txt", "random.txt", "disputed.txt"])


def load(name):
    return onnx.load(CASES / name / "model.onnx")


def is_eligible(name):
    """In the default domain, and with tensors of supported types for all inputs and outputs."""
    graph = load(name).graph
    values = [*graph.input, *graph.output]
    is_default = all(node.domain in ("", "ai.onnx") for node in graph.node)
    return is_default and all(value.type.tensor_type.elem_type in TYPES for value in values)


@functools.cache
def eligible_names():
    return list(filter(is_eligible, NAMES))


def read_tensors(name, stem, values):
    files = (CASES / name / "test_data_set_0" / f"{stem}_{i}.pb" for i in range(len(values)))
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def assert_close(name, actual, expected):
    settings = CASES / name / "data.json"
    tolerance = {"rtol": 1e-3, "atol": 1e-7} | (json.loads(settings.read_text()) if settings.exists() else {})
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    rtol = max(tolerance["rtol"], 2**-6 if expected.dtype.name == "bfloat16" else 0)
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, tolerance["atol"])


def check_case(name, device):
    model = load(name)
    inputs = read_tensors(name, "input", model.graph.input)
    if name in REFUSED:
        with pytest.raises(tilewright.Error, match=REFUSED[name]) as refusal:
            backend.prepare(model, device, threads=1).run(inputs)
        assert refusal.value.status == tilewright.Status.UNSUPPORTED
        return
    results = backend.prepare(model, device, threads=1).run(inputs)
    expected = read_tensors(name, "output", model.graph.output)
    if name in DISPUTED:
        expected = (inverse_transform if "dft" in name else saturated_product)(*inputs, published=expected[0])
    for actual, wanted in zip(results, expected, strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        if name not in RANDOM:
            assert_close(name, actual, wanted)


def saturated_product(a, a_scale, a_zero, b, b_scale, b_zero, scale, zero, published):
    """QLinearMatMul as specified. The published data differs from it only where the result overflows."""
    sums = (a.astype(int) - a_zero) @ (b.astype(int) - b_zero)
    exact = np.rint(sums * (a_scale * b_scale / scale)).astype(int) + zero
    np.testing.assert_array_equal(exact.astype(np.int8), published)
    return [exact.clip(-128, 127).astype(np.int8)]


def inverse_transform(x, axis=1, *, published):
    signal = np.fft.ifft(x.astype(float) @ [1, 1j], axis=int(axis))
    exact = np.stack([signal.real, signal.imag], -1).astype(np.float32)
    np.testing.assert_allclose(published, exact, rtol=1e-6, atol=1e-6)
    return [exact]


@pytest.fixture
def device_name(device, monkeypatch):
    """Makes the device reachable from this process."""
    for variable, setting in device.environment.items():
        monkeypatch.setenv(variable, setting)
    if device.is_simulated:
        ctypes.CDLL(os.fspath(BUILD / "tests" / "cuda-sim" / "libcuda.so.1"))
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
    assert len(eligible) == 1448
    assert eligible >= set(listed)
    assert len(listed) <= 0.05 * len(eligible)


def test_every_other_case_is_refused():
    for name in sorted(set(NAMES) - set(eligible_names())):
        with pytest.raises(tilewright.Error) as refusal:
            backend.prepare(load(name))
        assert refusal.value.status == tilewright.Status.UNSUPPORTED, f"{name}: {refusal.value}"
