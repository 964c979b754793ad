"""The models of bench/zoo.py against ONNX Runtime: one module and one session serve every shape."""

import numpy as np
import pytest
from engines import open_tilewright
from fetched import model_path
from models import EXPORTERS, relative_error
from zoo import ZOO, zoo_inputs

onnxruntime = pytest.importorskip("onnxruntime")

pytestmark = pytest.mark.parametrize("device", ["cpu", "opencl"], indirect=True)
PROMPT = [464, 3139, 286, 4881, 318]  # "The capital of France is"
NEW_TOKENS = 32


@pytest.fixture
def open_both(compiler, monkeypatch):
    """Gives Tilewright and ONNX Runtime, each as a function from inputs to outputs."""
    for variable, value in compiler.device.environment.items():
        monkeypatch.setenv(variable, value)

    def open_model(name):
        module = compiler.compile(model_path(name))
        bind = open_tilewright(module.path, 0, {}, compiler.device.kind)
        module.path.unlink()
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        peer = onnxruntime.InferenceSession(model_path(name), options, providers=["CPUExecutionProvider"])
        return lambda feeds: [array.copy() for array in bind(feeds)()], lambda feeds: peer.run(None, feeds)

    return open_model


def case(name):
    needs_pytorch = ZOO[name].exporter in EXPORTERS
    return pytest.param(name, marks=[pytest.mark.full] if needs_pytorch else [])


@pytest.mark.parametrize("name", [case(name) for name in ZOO])
def test_matches_at_each_shape(open_both, name):
    ours, peer = open_both(name)
    for sizes in ZOO[name].checked:
        feeds = zoo_inputs(name, sizes)
        for index, (actual, expected) in enumerate(zip(ours(feeds), peer(feeds), strict=True)):
            assert relative_error(actual, expected) <= ZOO[name].tolerance, (sizes, index)


def decode_greedily(run):
    feeds = zoo_inputs("distilgpt2", (1, len(PROMPT), 0)) | {"input_ids": np.array([PROMPT])}
    cache, tokens = [key for key in feeds if key.startswith("past_key_values")], []
    for total in range(len(PROMPT), len(PROMPT) + NEW_TOKENS):
        logits, *present = run(feeds)
        tokens.append(int(logits[0, -1].argmax()))
        feeds = dict(zip(cache, present, strict=True)) | {
            "input_ids": np.array([tokens[-1:]]),
            "attention_mask": np.ones((1, total + 1), np.int64),
            "position_ids": np.array([[total]]),
        }
    return tokens


@pytest.mark.full
def test_greedy_decoding_from_an_empty_cache(open_both):
    ours, peer = map(decode_greedily, open_both("distilgpt2"))
    assert ours == peer
    assert len(set(ours)) > NEW_TOKENS // 4  # or a stuck decoder could agree by chance
