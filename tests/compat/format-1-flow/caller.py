"""A program written against the Python package of release 0.1.0.

python caller.py DEVICE SCRATCH_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import tilewright as tw

HERE = Path(__file__).parent
device, scratch = sys.argv[1], Path(sys.argv[2])
x = np.array([1, -2, 30], np.int32)
feeds = {"x": x, "turns": np.array(4), "negates": np.array(False)}


def check(session):
    described = [(each.name, each.type, each.shape) for each in session.get_inputs()]
    assert described == [
        ("x", "tensor(int32)", ["n"]),
        ("turns", "tensor(int64)", []),
        ("negates", "tensor(bool)", []),
    ]
    assert [each.name for each in session.get_outputs()] == ["last", "steps"]
    last, steps = session.run(None, feeds)
    np.testing.assert_array_equal(last, 5 * x, strict=True)
    np.testing.assert_array_equal(steps, np.outer([2, 3, 4, 5], x))
    np.testing.assert_array_equal(
        session.run(["last"], feeds | {"x": [1], "negates": np.array(True)})[0], [-3]
    )


def status_of(call):
    try:
        call()
    except tw.Error as error:
        return error.status
    return None


released = tw.InferenceSession(HERE / "model.twm", device=device, threads=2)
assert released.device.startswith(device)
check(released)
assert status_of(lambda: released.run(None, feeds | {"x": x.reshape(1, 3)})) == tw.Status.BAD_INPUT

options = tw.SessionOptions()
options.intra_op_num_threads = 1
like_a_peer = tw.InferenceSession(
    (HERE / "model.twm").read_bytes(), options, providers=["CPUExecutionProvider"]
)
assert like_a_peer.get_providers() == ["CPUExecutionProvider"]
check(like_a_peer)

target = "cpu:native" if device == "cpu" else device
tw.compile(HERE / "model.onnx", scratch / "again.twm", targets=[target], dims={"n": (1, 8)}, precision="f32")
again = tw.InferenceSession(str(scratch / "again.twm"), device=device)
check(again)
assert status_of(lambda: again.run(None, feeds | {"x": np.zeros(9, np.int32)})) == tw.Status.BAD_INPUT
