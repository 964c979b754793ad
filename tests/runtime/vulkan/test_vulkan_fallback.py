"""What a session does when a card that imitation_loader.c makes of lavapipe cannot serve it."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from harness import Graph, normal, small_integers, tilewright

pytestmark = pytest.mark.parametrize("device", ["vulkan"], indirect=True)


def lookup():
    g = Graph()
    g.output(g.op("Gather", np.arange(500_000, dtype=np.float64), g.given(np.int64([7]))))
    return g


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("plain", "cannot run .*lacks 64-bit floats"),
        ("small", "uploading .*largest allocation"),
        ("hostile", "the driver refuses kernel .*VK_ERROR_UNKNOWN"),
        ("crowded", r"the weights need 3\.8 MiB .* has 3\.0 MiB free"),
        ("unbudgeted", r"the weights need 3\.8 MiB .* has 3\.0 MiB free"),
    ],
)
def test_a_card_that_cannot_open_a_model_gives_way_to_the_next_device(imitation, words, reason):
    script = "print(session.device, *session.run(None, feed)); print(*session.skipped_devices)"
    result, skipped = imitation.in_python(lookup(), f"card {words}", script)
    assert result == "cpu [7.]"
    assert re.match(f"vulkan:0: {reason}", skipped)

    path, environment = imitation.compiler.folder / "model.onnx", imitation.environment(f"card {words}")
    command = "run", path, "--input", path.with_suffix(".npz"), "--device"
    for flags in (), ("--target", "vulkan:plain,cpu:native"):
        printed = tilewright(*command, "vulkan:gpu,cpu", *flags, environment=environment).stderr
        assert printed.startswith(f"skipped {skipped}\ndevice: cpu")
    assert skipped in tilewright(*command, "vulkan:gpu", environment=environment, status=1).stderr


def outer_product(size, declared=None):
    """Its inputs and its output are small, and its scratch memory is not."""
    g, left = Graph(), small_integers(size, 2)
    product = g.op("MatMul", x := g.given(left, declared), g.op("Transpose", x))
    g.output(g.op("ReduceMax", product, keepdims=0))
    return g, (left @ left.T).max()


def test_scratch_memory_counts_when_a_session_opens(imitation):
    g, expected = outer_product(1024)
    script = "print(session.device, *session.run(None, feed)); print(*session.skipped_devices)"
    result, skipped = imitation.in_python(g, "card crowded", script)
    assert result == f"cpu {expected}"
    assert re.match(r"vulkan:0: .* a run at least 4\.0 MiB", skipped)


FIRST_RUN = """
import warnings
small = {name: each[:2] for name, each in feed.items()}
compiled = path + ".twm"
tilewright.compile(path, compiled, targets="vulkan:plain,cpu:native")
strict, proved = (tilewright.InferenceSession(path) for _ in range(2))
strict.disable_fallback()
proved.run(None, small)
for each in session, tilewright.InferenceSession(compiled), strict, proved:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            print(each.device, *each.run(None, feed), each.device, len(caught), *each.skipped_devices)
        except tilewright.Error as error:
            print(each.device, error.status.name)
"""


def test_python_leaves_a_card_that_fails_its_first_run(imitation):
    g, expected = outer_product(1024, ["rows", 2])
    *moved, strict, proved = imitation.in_python(g, "card crowded", FIRST_RUN)
    assert len(moved) == 2
    for line in moved:
        assert line.startswith(f"vulkan:0 {expected} cpu 1 vulkan:0: reserving scratch memory")
    assert strict == proved == "vulkan:0 OUT_OF_MEMORY"


FRAMEWORKS = {
    "onnxruntime": """
from harness.provider import run_divided
(outputs,), parts, theirs = run_divided(open(path, "rb").read(), [feed], {"device": "auto"})
print(*outputs if parts == 1 and not theirs else ())
""",
    "jax": """
import tilewright.jax
print(tilewright.jax.jit(lambda x: -x, device="auto")(*feed.values()))
""",
    "torch": """
import torch, tilewright.torch
compiled = torch.compile(lambda x: -x, backend=tilewright.torch.backend, options={"device": "auto"})
print(compiled(*map(torch.from_numpy, feed.values())).numpy())
""",
}


@pytest.mark.parametrize(
    "framework", ["onnxruntime", *(pytest.param(each, marks=pytest.mark.full) for each in ("jax", "torch"))]
)
def test_frameworks_pass_over_a_card_that_refuses_their_shaders(imitation, framework):
    pytest.importorskip(framework)
    g = Graph()
    g.output(g.op("Neg", g.given(np.float32([2]))))
    assert imitation.in_python(g, "card hostile", FRAMEWORKS[framework]) == ["[-2.]"]
    assert len(imitation.calls("cache")) == 2  # so it did try the card


def half_product(imitation):
    g = Graph()
    g.output(g.op("MatMul", g.given(small_integers(33, 64)), small_integers(64, 40)))
    module = imitation.compiler.compile(g, "--precision", "f16")
    if module.device.target == "vulkan:plain":
        pytest.skip("the device has no cooperative matrices")
    return g, module


def notes_of_run(imitation, module, words):
    return tilewright(
        "bench", module.path, "--device", "vulkan", "--runs", 1, environment=imitation.environment(words)
    ).stderr


def test_refused_matrices_give_way_to_plain_code(imitation):
    g, module = half_product(imitation)
    imitation.under(module, "inept").check(g.feeds, g.reference(g.feeds), rtol=0, atol=0)
    printed = notes_of_run(imitation, module, "inept")
    assert re.search(r"code: the driver refuses kernel .*\n.*running vulkan:plain code", printed)


def test_a_trial_loses_the_device_only_once(imitation):
    g, module = half_product(imitation)
    imitation.under(module, "fragile").check(g.feeds, g.reference(g.feeds), rtol=0, atol=0)
    assert len(imitation.calls("loss")) == 1
    printed = notes_of_run(imitation, module, "fragile")
    assert re.search(r"the trial of \S+ failed: it lost the device.*\n.*running vulkan:plain code", printed)
    assert not imitation.calls("loss")


@pytest.mark.parametrize(
    ("words", "reason"), [("doomed", "it lost the device"), ("idle", "1024 of 1024 sums are wrong")]
)
def test_plain_code_has_a_trial_too(imitation, words, reason):
    g, expected = outer_product(40)
    script = "print(session.device, *session.run(None, feed)); print(*session.skipped_devices)"
    for dispatches in 1, 0:
        result, skipped = imitation.in_python(g, f"card plain {words}", script)
        assert result == f"cpu {expected}"
        assert skipped.startswith(f"vulkan:0: the trial of multiply-adds failed: {reason}")
        assert len(imitation.calls("dispatch")) == dispatches


def test_pipelines_are_built_on_several_threads(imitation):
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    if len({Path(siblings.format(each)).read_text() for each in os.sched_getaffinity(0)}) < 2:
        pytest.skip("there is one core")
    g = Graph()
    g.output(*(g.op("Softmax", g.given(normal(3, 5 + size))) for size in range(12)))
    imitation.check(g, "slow")
    assert len(set(imitation.calls("builder"))) > 1


def test_a_forked_child_leaves_its_parents_card_alone(imitation):
    script = """
import ctypes
session.run(None, feed)
if not os.fork():
    signal.alarm(60)
    try:
        session.run(None, feed)
    except tilewright.Error as error:
        print(error)
    print(tilewright.InferenceSession(path).device, flush=True)
    del session
    ctypes.CDLL(None).puts(b"buffered")
    sys.exit(3)
print(os.waitstatus_to_exitcode(os.wait()[1]), session.device, *session.run(None, feed))
"""
    g = Graph()
    g.output(g.op("Neg", g.given(np.float32([2]))))
    refusal, *rest = imitation.in_python(g, "card clinging", script)
    assert "forked" in refusal
    assert rest == ["cpu", "buffered", "3 vulkan:0 [-2.]"]
    assert len(imitation.calls("exit")) == 1
