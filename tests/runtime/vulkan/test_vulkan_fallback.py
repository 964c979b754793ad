"""What a session does when a card that imitation_loader.c makes of lavapipe cannot serve it."""

import re

import numpy as np
import pytest
from harness import Graph, tilewright

pytestmark = pytest.mark.parametrize("device", ["vulkan"], indirect=True)


@pytest.mark.parametrize(
    ("words", "reason"), [("plain", "lacks 64-bit floats"), ("small", "largest allocation")]
)
def test_a_card_that_cannot_open_a_model_gives_way_to_the_next_device(imitation, words, reason):
    g = Graph()
    g.output(g.op("Gather", np.arange(200_000, dtype=np.float64), g.given(np.int64([7]))))
    script = "print(session.device, *session.run(None, feed)); print(*session.skipped_devices)"
    result, skipped = imitation.in_python(g, f"card {words}", script)
    assert result == "cpu [7.]"
    assert re.match(f"vulkan:0: .*{reason}", skipped)

    path, environment = imitation.compiler.folder / "model.onnx", imitation.environment(f"card {words}")
    command = "run", path, "--input", path.with_suffix(".npz"), "--device"
    assert "device: cpu" in tilewright(*command, "vulkan:gpu,cpu", environment=environment).stderr
    assert reason in tilewright(*command, "vulkan:gpu", environment=environment, status=1).stderr


def test_a_forked_child_leaves_its_parents_card_alone(imitation):
    script = """
session.run(None, feed)
if not os.fork():
    signal.alarm(60)
    try:
        session.run(None, feed)
    except tilewright.Error as error:
        print(error)
    print(tilewright.InferenceSession(path).device, flush=True)
    del session
    os._exit(0)  # as multiprocessing does, since Mesa's own handler for exit may hang in a child
print(os.wait()[1], session.device, *session.run(None, feed))
"""
    g = Graph()
    g.output(g.op("Neg", g.given(np.float32([2]))))
    refusal, *rest = imitation.in_python(g, "card", script)
    assert "forked" in refusal
    assert rest == ["cpu", "0 vulkan:0 [-2.]"]
