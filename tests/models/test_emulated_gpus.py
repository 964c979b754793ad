"""Whole models on emulated matrix units, against ONNX Runtime. Each takes minutes, so `--chips dg2,gfx1100` must ask."""

from types import SimpleNamespace

import numpy as np
import pytest
from chat_models import CUT, Conversation
from fetched import chat_folder, model_path
from harness.emulated_gpus import CHIPS, chip_settings
from models import example_inputs, relative_error
from test_chat_models import peer_logits, without_rounding

onnxruntime = pytest.importorskip("onnxruntime")

F16_ERROR = 5e-3


@pytest.fixture(params=CHIPS)
def emulate(request, driver, tmp_path):
    """Compiles a model for the chip, and gives a function from its inputs to its outputs."""
    if request.param not in request.config.getoption("--chips").split(","):
        pytest.skip("--chips leaves it out")
    target = CHIPS[request.param].target

    def build(model, *flags, is_optimized=True):
        settings = chip_settings(request.param, tmp_path, is_optimized=is_optimized)
        module = driver.under(driver.compiler.compile(model, "--target", target, *flags), **settings)

        def run(feeds):
            outputs = module.run(feeds)
            assert f"running {module.descriptor()['targets'][0]['name']} code" in module.printed
            return outputs

        return run

    yield build
    for path in tmp_path.glob("*.twm"):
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


def test_int4_chat(emulate, tmp_path):
    """The first layers of SmolLM2, on a prompt and two steps."""
    model, parts = without_rounding(chat_folder(CUT), tmp_path), [[*range(40, 77)], [7], [300]]
    run = emulate(model, "--precision", "f16", "--keep-last", "logits", is_optimized=False)
    session = SimpleNamespace(
        get_inputs=peer(model).get_inputs, run=lambda names, feeds: list(map(run(feeds).get, names))
    )
    conversation = Conversation(session, tmp_path)
    actual = np.concatenate([conversation.feed(part) for part in parts])
    error = relative_error(actual, peer_logits(model, parts)[-len(parts) :])
    print(f"relative error {error:.1e}")
    assert error <= F16_ERROR
