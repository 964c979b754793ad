"""What a run asks of the driver, by the log of imitation_loader.c.

Lavapipe compiles a kernel when it first runs, and may stall on a busy machine. The next run is then cut up as if for
a slow device, so these count on most runs and not on all.
"""

import numpy as np
import onnx
import pytest
from harness import Graph, normal, small_integers, tilewright
from harness.cache_layers import Decoder
from harness.graph import PeerGraph, contrib

pytestmark = pytest.mark.parametrize("device", ["vulkan"], indirect=True)
INPUTS = ("input_ids", "new"), ("attention_mask", "total")


def bench(imitation, path, words, *flags):
    tilewright(
        "bench",
        path,
        "--device",
        imitation.compiler.device.name,
        *flags,
        environment=imitation.environment(words),
    )
    return imitation.submissions()


def test_a_steady_run_is_one_submission_and_one_wait_and_records_nothing(imitation):
    g = Graph()
    x = g.given(normal(8, 16))
    for _ in range(50):
        x = g.op("MatMul", x, normal(16, 16) / 4)
    g.output(x)
    submissions = bench(imitation, imitation.compiler.compile(g).path, "", "--runs", 40)
    steady = [each for each in submissions if each == {"wait": [0], "submit": [3]}]
    assert 35 <= len(steady) <= 40


def assert_steps_are_cheap(submissions, steps):
    """Each has small uploads, which it may record, and kernels, which it does not."""
    cheap = [
        each
        for each in submissions
        if each["submit"] > [1]
        and not (each["dispatch"] or each["own"])
        and max(each["copy"], default=0) < 2048
    ]
    assert 0.8 * steps <= len(cheap) <= steps


@pytest.mark.parametrize("form", ["concat", "grouped"])
def test_python_generates_without_recording_or_moving_a_cache(imitation, form):
    script = f"""
from harness.cache_layers import Decoder
decoder, cpu = Decoder("{form}"), tilewright.InferenceSession(path, device="cpu")
ours = theirs = [None, *decoder.empty_past()]
for position, new in [(0, 20), *((each, 1) for each in range(20, 60))]:
    ours = session.run(None, decoder.feeds(ours[1:], position, new), output_device="vulkan")
    theirs = cpu.run(None, decoder.feeds(theirs[1:], position, new))
os.environ["IMITATE_LOG"] = ""
print(all(numpy.allclose(a.numpy(), b, atol=1e-4) for a, b in zip(ours, theirs)))
"""
    assert imitation.in_python(Decoder(form).graph, "card", script) == ["True"]
    assert_steps_are_cheap(imitation.submissions(), 40)


def test_bench_generates_without_recording_or_moving_a_cache(imitation):
    g = PeerGraph()
    tokens, mask = (g.input(name, ["batch", size], np.int64) for name, size in INPUTS)
    pasts = [g.input(f"past_key_values.0.{name}", ["batch", 2, "past", 16]) for name in ("key", "value")]
    x, total = g.op("Gather", normal(9, 32), tokens), g.op("ReduceSum", mask, [1], keepdims=0)
    counts = (
        g.op("Cast", each, to=6) for each in (g.op("Sub", total, 1), g.op("ReduceMax", total, keepdims=0))
    )
    g.output(
        *contrib(g, "GroupQueryAttention", x, x, x, *pasts, *counts, num_heads=2, kv_num_heads=2, outputs=3)
    )
    model = g.model()
    for position, name in ((1, "present.0.key"), (2, "present.0.value")):
        model.graph.node[-1].output[position] = model.graph.output[position].name = name
    onnx.save(model, path := imitation.compiler.folder / "decoder.onnx")
    submissions = bench(imitation, path, "card", "--tokens", "20,40", "--runs", 2)
    assert_steps_are_cheap(submissions, 2 + 2 * 40 + 2)


def test_small_tensors_share_an_allocation(imitation):
    g = Graph()
    g.output(*(g.op("Neg", g.given(small_integers(size, 3))) for size in [7] * 30 + [1, 1000]))
    imitation.check(g, "card")
    assert len(imitation.calls("own")) == 1


def test_a_grid_that_looks_long_is_cut_in_its_first_run(imitation):
    g, left, right = Graph(), small_integers(3000, 8), small_integers(8, 8000)
    g.expect(
        g.op("ReduceMax", g.op("MatMul", g.given(left), g.given(right)), [1]),
        (left @ right).max(1, keepdims=True),
    )
    imitation.check(g, "")
    assert sum(bool(each["dispatch"]) for each in imitation.submissions()) > len(imitation.calls("pipeline"))


@pytest.mark.parametrize("flags", [(), ("--profile",)], ids=["plain", "profiled"])
def test_a_grid_that_has_proved_long_is_cut_in_later_runs(imitation, flags):
    g, left = Graph(), small_integers(3001, 9, 9)
    g.output(g.op("MatMul", g.given(left), g.given(left[::-1])))
    submissions = bench(imitation, imitation.compiler.compile(g).path, "card slow", "--runs", 1, *flags)
    _trial, whole, *parts = (sum(each["dispatch"]) for each in submissions if each["dispatch"])
    assert whole == 3001
    assert max(parts) <= 1024
