"""Tensors of other libraries, and outputs that stay on the card."""

from pathlib import Path

import numpy as np
import pytest
import tilewright as tw
from harness import Graph, coordinates


class Foreign:
    """Shows nothing but DLPack."""

    def __init__(self, array, device=None):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = (lambda: device) if device else array.__dlpack_device__


@pytest.fixture(scope="module")
def session():
    g = Graph()
    g.output(g.op("Neg", g.input("x", ["rows", "columns"])))
    return tw.InferenceSession(g.model(), device="cpu")


def test_a_host_tensor_with_strides(session):
    x = coordinates(4, 6)
    for view in (x, x.T, x[1:, ::2], x[:0]):
        np.testing.assert_array_equal(session.run(None, {"x": Foreign(view)})[0], -view)


def test_a_read_only_tensor_and_a_producer_without_versions(session):
    x = coordinates(4, 6)
    old = Foreign(x)
    old.__dlpack__ = lambda stream=None: x.__dlpack__()
    for tensor in (Foreign(np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)), old):
        np.testing.assert_array_equal(session.run(None, {"x": tensor})[0], -x)


def test_the_wrong_type_or_device_is_named(session):
    x = coordinates(2, 2)
    with pytest.raises(tw.Error, match="input 'x' has dtype int32"):
        session.run(None, {"x": Foreign(x.astype(np.int32))})
    with pytest.raises(tw.Error, match="input 'x' is on cuda:1, but the session runs on cpu"):
        session.run(None, {"x": Foreign(x, device=(2, 1))})
    with pytest.raises(tw.Error, match="cannot be put on 'cuda'"):
        session.run(None, {"x": x}, output_device="cuda")


@pytest.mark.full
def test_pytorch_tensors(session):
    torch = pytest.importorskip("torch")
    x = torch.arange(12.0).reshape(3, 4)
    for tensor in (x, x.T, x.clone().requires_grad_(), x[0].expand(2, 4)):
        assert torch.equal(torch.from_dlpack(session.run(None, {"x": tensor})[0]), -tensor)
    g = Graph()
    g.output(g.op("Cast", g.input("x", [3, 4], "bfloat16"), to=1))
    widened = tw.InferenceSession(g.model(), device="cpu").run(None, {"x": x.bfloat16()})[0]
    np.testing.assert_array_equal(widened, x.numpy())


@pytest.mark.full
@pytest.mark.parametrize("name", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"])
def test_pytorch_floats_of_8_bits(name):
    torch = pytest.importorskip("torch")
    x = torch.tensor([0.5, 1, 4])
    g = Graph(25)
    g.output(g.op("Cast", g.input("x", [3], f"float8_{name}"), to=1))
    (widened,) = tw.InferenceSession(g.model(), device="cpu").run(
        None, {"x": x.to(getattr(torch, f"float8_{name}"))}
    )
    np.testing.assert_array_equal(widened, x.numpy())


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize(
    "case",
    [
        "cache_stays_on_the_card",
        "sizes_depend_on_data",
        "consumer_owns_an_export",
        "runs_follow_the_callers_stream",
    ],
)
def test_on_a_card(python, device, case):
    """In a process of its own, since the driver is chosen when a process starts."""
    python(Path(__file__).with_name("on_card.py"), case, environment=device.environment)
