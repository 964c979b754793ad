"""Published files that are not plain exports, which must open with no flags."""

import numpy as np
import onnx
import pytest
import tilewright as tw
from models import UnavailableError, relative_error
from published import DECODERS, decoder_inputs, fetch_published, speech_inputs

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.full
TOLERANCE = 1e-4
ROUNDED_TOLERANCE = 2e-2  # a quantized LSTM rounds its own state at each step, in units of 1/255 of its range


def published(name):
    try:
        return fetch_published(name)
    except UnavailableError as error:
        pytest.skip(str(error))


def peer_session(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


@pytest.mark.parametrize("name", DECODERS)
def test_a_merged_decoder_generates_as_a_module(cpu_compiler, name):
    """Each engine is fed its own caches, as in Optimum's loop."""
    path = published(name)
    module = cpu_compiler.compile(path)
    sessions = [tw.InferenceSession(module.path, device="cpu"), peer_session(path)]
    names = [each.name for each in sessions[1].get_outputs()]
    feeds = [decoder_inputs(name, 0, batch=2) for _ in sessions]
    for step in range(4):
        results = [
            dict(zip(names, s.run(names, feed), strict=True)) for s, feed in zip(sessions, feeds, strict=True)
        ]
        for key, expected in results[1].items():
            assert results[0][key].shape == expected.shape, key
            assert not expected.size or relative_error(results[0][key], expected) <= TOLERANCE, key
        for feed, result in zip(feeds, results, strict=True):
            feed |= {
                "input_ids": results[1]["logits"][:, -1:].argmax(2),
                "use_cache_branch": np.array([True]),
            }
            kept = (key for key in names if key.startswith("present") and (not step or "encoder" not in key))
            feed |= {key.replace("present", "past_key_values"): result[key] for key in kept}
    module.path.unlink()


def test_kokoro_speaks(cpu_compiler):
    """One rounding that falls the other way can move a phoneme's length by a frame."""
    path, feeds = published("kokoro"), speech_inputs(12)
    (actual,) = cpu_compiler.compile(path).run(feeds).values()
    assert actual.size == pytest.approx(peer_session(path).run(None, feeds)[0].size, rel=0.05)
    assert np.isfinite(actual).all()


def test_each_stage_of_kokoro_matches_onnx_runtime(cpu_compiler):
    """Roundings, the sine of a long sum and the STFT's phase magnify any difference. So the graph is cut at those
    places: what reaches a cut is compared with the peer's tensor, and that tensor goes on from there."""
    model, feeds = onnx.load(published("kokoro")), speech_inputs(12)
    graph = model.graph
    rounded = [node.output[0] for node in graph.node if node.op_type == "DynamicQuantizeLSTM"]
    cuts = {*rounded, *(node.output[0] for node in graph.node if node.op_type == "STFT")}
    cuts |= {
        node.input[0] for node in graph.node if node.op_type in ("DynamicQuantizeLinear", "Round", "Sin")
    }
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, sorted(cuts)))
    names = [output.name for output in graph.output]
    expected = dict(zip(names, peer_session(model.SerializeToString()).run(None, feeds), strict=True))
    for node in graph.node:
        node.input[:] = [f"{name}.given" if name in cuts else name for name in node.input]
    for name in sorted(cuts):
        feeds[f"{name}.given"] = given = expected[name]
        graph.input.append(
            onnx.helper.make_tensor_value_info(f"{name}.given", onnx.TensorProto.FLOAT, given.shape)
        )
    actual = cpu_compiler.compile(model, "--dim", "sequence_length=14").run(feeds)
    errors = {name: relative_error(actual[name], expected[name]) for name in names}
    assert max(errors.pop(name) for name in rounded) <= ROUNDED_TOLERANCE
    assert [(name, error) for name, error in errors.items() if error > TOLERANCE] == []
