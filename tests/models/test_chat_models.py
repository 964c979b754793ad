"""Chat models as ONNX Runtime GenAI's builder and PyTorch write them, against ONNX Runtime."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from chat_models import CUT, RANDOM, Conversation, perplexity, sample_text
from fetched import chat_folder
from harness import BUILD, ROOT
from models import EXPORTERS, relative_error
from suites import QUANTIZED_MARGIN

pytestmark = pytest.mark.full

# The tokens pass the end of a sliding window of 8, and Phi-3 changes its rotary tables after 16.
PARTS = [[*range(40, 54)], [7], [300], [99], [5]]
TALK = """
import json, sys, pathlib, numpy, tilewright, chat_models
model, device, parts, keep_last, result = sys.argv[1:]
session = tilewright.InferenceSession(model, device=device, keep_last=keep_last.split())
conversation = chat_models.Conversation(session, pathlib.Path(model).parent)
numpy.save(result, numpy.concatenate([conversation.feed(part) for part in json.loads(parts)]))
"""


def peer(model):
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return Conversation(onnxruntime.InferenceSession(model, options), model.parent)


def peer_logits(model, parts=PARTS):
    conversation = peer(model)
    return np.concatenate([conversation.feed(part) for part in parts])


def own_logits(model, device, folder, keep_last="", parts=PARTS):
    """In a process of its own, which can be given the simulator."""
    if not (BUILD / "python" / "tilewright").exists():
        pytest.skip("the Python package is not built: it needs Python's headers")
    path = os.pathsep.join(map(str, [BUILD / "python", ROOT / "bench"]))
    arguments = model, device.name, json.dumps(parts), keep_last, folder / "logits.npy"
    variables = os.environ | device.environment | {"PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", TALK, *arguments], env=variables, check=True)
    return np.load(folder / "logits.npy")


def without_rounding(folder, to):
    """The same model, but with no leave to round activations to bytes, which each engine does in its own way."""
    model = onnx.load(folder / "model.onnx")
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0
    onnx.save(model, to / "exact.onnx")
    (to / "genai_config.json").write_text((folder / "genai_config.json").read_text())
    return to / "exact.onnx"


def assert_rows_match(actual, expected, limit):
    assert max(relative_error(*pair) for pair in zip(actual, expected, strict=True)) <= limit


def check_int4(folder, device, scratch, parts=PARTS):
    """Holds our error to about that of ONNX Runtime's own rounding."""
    model, exact = folder / "model.onnx", peer_logits(without_rounding(folder, scratch), parts)
    allowed = QUANTIZED_MARGIN * relative_error(peer_logits(model, parts), exact)
    assert relative_error(own_logits(model, device, scratch, parts=parts), exact) <= allowed


@pytest.mark.parametrize("name", [*RANDOM, CUT])
def test_genai_files(name, device, tmp_path):
    check_int4(chat_folder(name), device, tmp_path)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("name", [*RANDOM, CUT])
def test_last_logits_of_genai_files_without_rounding(name, device, tmp_path):
    model = without_rounding(chat_folder(name), tmp_path)
    assert_rows_match(own_logits(model, device, tmp_path, "logits"), peer_logits(model)[-len(PARTS) :], 1e-4)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_pytorch_exports(exporter, device, tmp_path):
    model = chat_folder(CUT, exporter) / "model.onnx"
    assert_rows_match(own_logits(model, device, tmp_path), peer_logits(model), 1e-4)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_the_whole_of_pytorchs_smollm2(device, tmp_path):
    model = chat_folder("smollm2-135m", "torchscript") / "model.onnx"
    assert_rows_match(own_logits(model, device, tmp_path, "logits"), peer_logits(model)[-len(PARTS) :], 1e-4)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_the_whole_of_genais_smollm2(device, tmp_path):
    folder = chat_folder("smollm2-135m")
    text = sample_text(folder, 136)  # over a few tokens, the two errors differ by chance
    check_int4(folder, device, tmp_path, [text[:128], *([token] for token in text[128:])])


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_perplexity(device):
    tilewright, folder = pytest.importorskip("tilewright"), chat_folder("smollm2-135m")
    tokens = sample_text(folder, 2048)
    own = Conversation(tilewright.InferenceSession(folder / "model.onnx", device=device.name), folder)
    ours, theirs = (perplexity(each, tokens, prompt=2016) for each in (own, peer(folder / "model.onnx")))
    assert ours == pytest.approx(theirs, rel=0.005)
