"""Whole models on emulated matrix units, against ONNX Runtime. Each takes minutes, so `--chips dg2,gfx1100` must ask."""

from types import SimpleNamespace

import numpy as np
import pytest
from chat_models import Conversation, sample_text
from fetched import chat_folder, model_path
from harness.emulated_gpus import CHIPS, chip_settings
from models import example_inputs, relative_error
from suites import QUANTIZED_MARGIN
from test_chat_models import peer_logits, without_rounding

onnxruntime = pytest.importorskip("onnxruntime")

F16_ERROR = 5e-3


@pytest.fixture
def emulate(asked_chip, driver, tmp_path):
    """Compiles a model for the chip, and gives a function from its inputs to its outputs."""
    target = CHIPS[asked_chip].target

    def build(model, *flags, is_optimized=True):
        settings = chip_settings(asked_chip, tmp_path, is_optimized=is_optimized)
        module = driver.under(driver.compiler.compile(model, "--target", target, *flags), **settings)

        best = module.descriptor()["targets"][0]["name"]
        if best == "opencl":
            pytest.skip("the model has only plain code for this chip")

        def run(feeds):
            outputs = module.run(feeds)
            assert f"running {best} code" in module.printed
            return outputs

        return run

    yield build
    for path in [*tmp_path.glob("*.twm"), *tmp_path.glob("*.onnx")]:
        path.unlink()


def peer(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


@pytest.mark.parametrize(
    ("name", "shape"), [("resnet50", ()), ("minilm", (2, 65))], ids=["resnet50", "minilm"]
)
def test_f16(emulate, name, shape):
    feeds = example_inputs(name, *shape)
    actual = next(iter(emulate(model_path(name), "--precision", "f16")(feeds).values()))
    error = relative_error(actual, peer(model_path(name)).run(None, feeds)[0])
    print(f"relative error {error:.1e}")
    assert error <= F16_ERROR


@pytest.mark.parametrize(
    ("name", "form", "shape"),
    [("resnet50", "qoperator", ()), ("minilm", "dynamic", (2, 65))],
    ids=["resnet50", "minilm"],
)
def test_int8(emulate, name, form, shape):
    """Holds the distance from the f32 model to about ONNX Runtime's own."""
    feeds, model = example_inputs(name, *shape), model_path(name, form)
    exact = peer(model_path(name)).run(None, feeds)[0]
    actual = next(iter(emulate(model, is_optimized=False)(feeds).values()))
    error, peers = relative_error(actual, exact), relative_error(peer(model).run(None, feeds)[0], exact)
    print(f"relative error {error:.1e}, and ONNX Runtime's {peers:.1e}")
    assert error <= QUANTIZED_MARGIN * peers


def test_int4_chat(emulate, tmp_path):
    """SmolLM2-135M, on a prompt and three steps."""
    folder = chat_folder("smollm2-135m")
    model, text = without_rounding(folder, tmp_path), sample_text(folder, 24)
    parts = [text[:21], *([token] for token in text[21:])]
    run = emulate(model, "--precision", "f16", "--keep-last", "logits", is_optimized=False)
    session = SimpleNamespace(
        get_inputs=peer(model).get_inputs, run=lambda names, feeds: list(map(run(feeds).get, names))
    )
    conversation = Conversation(session, tmp_path)
    actual = np.concatenate([conversation.feed(part) for part in parts])
    expected = peer_logits(model, parts)[-len(parts) :]
    error = relative_error(actual, expected)
    print(f"relative error {error:.1e}")
    assert error <= F16_ERROR
    assert list(actual.argmax(1)) == list(expected.argmax(1))
