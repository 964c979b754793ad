"""Generates on the simulator, and prints what each step asked of the driver. See test_steps.py."""

import ctypes
import json
import sys

import numpy as np
import onnxruntime
import tilewright as tw
from harness.cache_layers import Decoder
from harness.language_model import decoder, decoder_feed

FORM, PLACE, PROMPT, STEPS = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
CALLS = {
    "captures": "cuStreamBeginCapture_v2",
    "instantiations": "cuGraphInstantiateWithFlags",
    "graphs": "cuGraphLaunch",
    "launches": "cuLaunchKernel",
    "early launches": "cuLaunchKernelEx",
    "updates": "cuGraphExecKernelNodeSetParams",
    "waits": "cuStreamSynchronize",
    "uploads": "cuMemcpyHtoDAsync_v2",
    "downloads": "cuMemcpyDtoHAsync_v2",
    "copies": "cuMemcpyDtoDAsync_v2",
    "frees": "cuMemFree_v2",
}
driver = ctypes.CDLL("libcuda.so.1")


def counts():
    named = {name: driver.cuda_sim_call_count(call.encode()) for name, call in CALLS.items()}
    return named | {"calls": driver.cuda_sim_call_count(None), "bytes": driver.cuda_sim_copied_bytes()}


def model_feeds(past, position, new):
    feeds = decoder_feed(1, position, new)
    return feeds | dict(zip([name for name in feeds if name.startswith("past")], past or (), strict=False))


def layer_feeds(past, position, new):
    return layer.feeds(past or layer.empty_past(), position, new)


if FORM == "model":
    model, feeds_of = decoder().model(), model_feeds
else:
    layer = Decoder(FORM)
    model, feeds_of = layer.graph.model(), layer_feeds
options = onnxruntime.SessionOptions()
options.log_severity_level, options.intra_op_num_threads = 3, 1
peer = onnxruntime.InferenceSession(model.SerializeToString(), options)
session = tw.InferenceSession(model, device="cuda")
place = {"output_device": "cuda"} if PLACE == "cuda" else {}
steps, past, expected = [], None, [None]
for position, new in [(0, PROMPT), *((PROMPT + i, 1) for i in range(STEPS))]:
    before = counts()
    result, *past = session.run(None, feeds_of(past, position, new), **place)
    steps.append({name: count - before[name] for name, count in counts().items()})
    expected = peer.run(None, feeds_of(expected[1:], position, new))
    np.testing.assert_allclose(np.asarray(result), expected[0], rtol=1e-3, atol=1e-4)
for actual, wanted in zip(past, expected[1:], strict=True):
    assert place or type(actual) is np.ndarray
    np.testing.assert_allclose(np.asarray(actual), wanted, rtol=1e-3, atol=1e-4)
print(json.dumps(steps))
