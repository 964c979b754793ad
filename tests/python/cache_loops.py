"""The cases of test_caches.py, for one device and one form of decoder. Each run is compared with ONNX Runtime."""

import sys
import threading

import numpy as np
import onnxruntime
import pytest
import tilewright as tw
from harness.cache_layers import APPENDING, Decoder

DEVICE, FORM = sys.argv[1:]
PLACE = DEVICE.partition(":")[0]
decoder = Decoder(FORM)
options = onnxruntime.SessionOptions()
options.log_severity_level, options.intra_op_num_threads = 3, 1
peer = onnxruntime.InferenceSession(decoder.graph.model().SerializeToString(), options)
session = tw.InferenceSession(decoder.graph.model(), device=DEVICE)
held = []


def memory_of(tensor):
    return tensor.base if isinstance(tensor, np.ndarray) else tensor._block


def step(past, position, new=1, seed=0, on=session, place=PLACE):
    expected = peer.run(None, decoder.feeds([np.array(each) for each in past], position, new, seed))
    outputs = on.run(None, decoder.feeds(past, position, new, seed), output_device=place)
    for actual, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(np.asarray(actual), wanted, rtol=1e-4, atol=1e-5, strict=True)
    if on is session:
        held.extend((each, np.array(each)) for each in outputs)
    return outputs[1:]


def generate(count, **keywords):
    """The last cache, and how many times it was in new memory."""
    past, moves = step(decoder.empty_past(), 0, 3, **keywords), 0
    for position in range(3, count):
        present = step(past, position, **keywords)
        moves += memory_of(present[0]) is not memory_of(past[0])
        past = present
    return past, moves


def a_plain_loop_appends():
    assert generate(24)[1] <= 3


def a_long_prompt_leaves_room():
    past = step(step(step(decoder.empty_past(), 0, 70), 70), 71)
    assert memory_of(step(past, 72)[1]) is memory_of(past[1])


def a_cache_is_fed_twice():
    past, _ = generate(6)
    one, other = step(past, 6, seed=1), step(past, 6, seed=2)
    for position in (7, 8):
        one, other = step(one, position, seed=1), step(other, position, seed=2)
    step([one[0], one[0]], 9)
    step(other[::-1], 9)


def conversations_take_turns():
    pasts = [generate(6, seed=seed)[0] for seed in range(3)]
    for seed, past in enumerate(pasts):
        assert memory_of(step(past, 6, seed=seed)[0]) is memory_of(past[0])


def a_cache_is_cut_short_and_edited():
    past, _ = generate(9, place="cpu")
    step(step([each[:, :, :5] for each in past], 5, seed=1), 6, seed=1)
    step([each[:, :, 2:] for each in past], 7, seed=1)
    step([each[::-1] for each in past], 9, seed=1)
    check_held_tensors()
    past[0][:, :, 4] = 2
    step(past, 9)


def threads_share_a_cache():
    past, _ = generate(6)
    start, results = threading.Barrier(3), []

    def go_on(seed):
        start.wait()
        results.append(step(step(past, 6, seed=seed), 7, seed=seed))

    threads = [threading.Thread(target=go_on, args=(seed,)) for seed in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == 3


def ragged_items_do_not_overwrite():
    past, _ = generate(6)
    feeds = decoder.feeds(past, 6) | {"lasts": np.int32([6, 3])}
    expected = peer.run(None, {name: np.array(each) for name, each in feeds.items()})
    np.testing.assert_allclose(session.run(None, feeds, output_device=PLACE)[0], expected[0], atol=1e-5)


def a_failed_run_leaves_the_cache():
    past, _ = generate(6)
    with pytest.raises(tw.Error):
        session.run(None, decoder.feeds(past, 6) | {"lasts": np.int32([6, 99])}, output_device=PLACE)
    step(step(past, 6, seed=1), 7)


def a_buffer_is_overwritten_only_with_leave():
    assert generate(8)[1] == 5
    assert (
        generate(8, on=tw.InferenceSession(decoder.graph.model(), device=DEVICE, overwrite_past=True))[1] == 1
    )


def check_held_tensors():
    while held:
        tensor, copy = held.pop()
        np.testing.assert_array_equal(np.asarray(tensor), copy)


cases = [a_cache_is_fed_twice, threads_share_a_cache]
if FORM in APPENDING:
    cases += [a_plain_loop_appends, a_long_prompt_leaves_room, conversations_take_turns]
    cases += [a_cache_is_cut_short_and_edited]
else:
    cases += [a_buffer_is_overwritten_only_with_leave]
if FORM == "grouped":
    cases += [ragged_items_do_not_overwrite, a_failed_run_leaves_the_cache]
for case in cases:
    case()
    check_held_tensors()
