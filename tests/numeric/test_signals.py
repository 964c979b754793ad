"""Fourier transforms against numpy's, and windows and mel filters against ONNX's reference."""

import numpy as np
import pytest
from harness import Graph, normal
from onnx import TensorProto


def as_parts(z, dtype=np.float32):
    return np.stack([z.real, z.imag], -1).astype(dtype)


def as_complex(x):
    return x.astype(float) @ np.array([1, 1j])[: x.shape[-1]]


@pytest.mark.parametrize("length", [1, 7, 12, 129, 630, 1031, 1200])
def test_each_form_of_transform(compiler, length):
    g = Graph()
    real, both = normal(2, 9, 3, 1), normal(3, length, 2)
    g.expect(g.op("DFT", g.given(both)), as_parts(np.fft.fft(as_complex(both))))
    g.expect(g.op("DFT", g.given(both), inverse=1), as_parts(np.fft.ifft(as_complex(both))))
    spectrum = np.fft.rfft(real[..., 0], length, 1)
    g.expect(g.op("DFT", g.given(real), length, -3, onesided=1), as_parts(spectrum))
    signal = np.fft.irfft(as_complex(both), length)[..., None].astype(np.float32)
    g.expect(g.op("DFT", g.given(both), length, inverse=1, onesided=1), signal)
    compiler.check(g, atol=3e-4)


@pytest.mark.parametrize(("opset", "axis"), [(17, 1), (20, 2)])
def test_the_default_axis_depends_on_the_opset(cpu_compiler, opset, axis):
    g = Graph(opset)
    for dtype in (np.float16, np.float64):
        x = normal(2, 5, 6, 2, dtype=dtype)
        g.expect(g.op("DFT", g.given(x)), as_parts(np.fft.fft(as_complex(x), axis=axis), dtype))
    cpu_compiler.check(g, rtol=1e-3)


def test_dynamic_signals(compiler):
    g = Graph()
    x, window = g.input("x", ["batch", "samples", 1]), normal(8)
    g.output(g.op("STFT", x, 3, window, name="frames"), g.op("DFT", x, name="whole"))
    module = compiler.compile(g)
    for shape in [(2, 8), (0, 9), (3, 37), (1, 67), (1, 68)]:
        x = normal(*shape)
        frames = np.lib.stride_tricks.sliding_window_view(x, 8, 1)[:, ::3] * window
        expected = {"frames": as_parts(np.fft.rfft(frames)), "whole": as_parts(np.fft.fft(x))}
        module.check({"x": x[..., None]}, expected)
    assert "a frame is longer than the signal" in module.error({"x": normal(1, 7, 1)})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_dynamic_transforms(cpu_compiler, dtype):
    """A length either splits into passes, as 68 and 4096 do, or becomes a convolution."""
    g = Graph()
    x = g.input("x", ["batch", "samples", "parts"], dtype)
    g.output(g.op("DFT", x, name="there"), g.op("DFT", x, inverse=1, name="back"))
    module = cpu_compiler.compile(g)
    for shape in [
        (2, 1, 2),
        (0, 67, 2),
        (3, 64, 1),
        (2, 65, 2),
        (2, 68, 2),
        (1, 257, 1),
        (2, 4096, 2),
        (1, 100003, 2),
    ]:
        x = normal(*shape, dtype=dtype)
        z = as_complex(x)
        actual = module.run({"x": x})
        for name, expected in [("there", np.fft.fft(z)), ("back", np.fft.ifft(z))]:
            error = np.linalg.norm(as_complex(actual[name]) - expected)
            assert error <= 10 * np.finfo(dtype).eps * np.linalg.norm(expected), (shape, name)


def test_windows_and_mel_filters(cpu_compiler):
    g = Graph()
    for op_type in ("HannWindow", "HammingWindow", "BlackmanWindow"):
        g.output(g.op(op_type, 0), g.op(op_type, np.int32(13)), g.op(op_type, 400, periodic=0))
        g.output(g.op(op_type, 8, output_datatype=TensorProto.DOUBLE))
    g.output(g.op("MelWeightMatrix", 80, 400, 16000, 0.0, 8000.0))
    g.output(g.op("MelWeightMatrix", 5, 33, 8000, 125.0, 3800.0, output_datatype=TensorProto.DOUBLE))
    cpu_compiler.check(g)
