"""Lists and optionals, as PyTorch's TorchScript exporter writes them with dynamic axes."""

import pytest
import tilewright as tw
from harness import normal
from harness.sequences import assert_same_value

torch = None  # TorchScript finds it here; importing it takes seconds, so that waits for a test


def unbind(x):
    rows = x.unbind(1)
    return rows[0] * rows[-1], torch.stack(rows)


def chunk(x):
    value, gate = x.chunk(2, -1)
    return value * torch.sigmoid(gate), x.split(3, 1)


def recur(x):
    states = [x[:, 0]]
    for row in x.unbind(1):
        states.append(torch.tanh(states[-1] + row))
    return torch.stack(states, 1)


def keep_some(x):
    kept = [x[:, :1]]
    for part in x.split(2, 1):
        if bool(part.sum() > 0):
            kept.append(part)
    return torch.cat(kept, 1), kept


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")  # the exporter's own
@pytest.mark.usefixtures("cpu_compiler")
@pytest.mark.parametrize("function", [unbind, chunk, recur, keep_some])
def test_scripted_lists(tmp_path, monkeypatch, function):
    monkeypatch.setitem(globals(), "torch", pytest.importorskip("torch"))
    onnxruntime = pytest.importorskip("onnxruntime")
    path, axes = tmp_path / "model.onnx", {"x": {0: "batch", 1: "length"}}
    scripted = torch.jit._script.script(function)
    torch.onnx.export(
        scripted, (torch.ones(2, 5, 8),), path, dynamo=False, input_names=["x"], dynamic_axes=axes
    )
    ours, peer = tw.InferenceSession(path, device="cpu"), onnxruntime.InferenceSession(path)
    for feed in ({"x": normal(1, 1, 8)}, {"x": normal(3, 11, 8)}):
        for pair in zip(ours.run(None, feed), peer.run(None, feed), strict=True):
            assert_same_value(*pair, "output")
