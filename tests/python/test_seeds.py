"""A session's runs draw afresh, and a seed repeats the sequence of them."""

import os

import numpy as np
import pytest
import tilewright as tw
from harness import Graph, tilewright


@pytest.fixture
def model(tmp_path):
    """It has no declared rank, so each rank is a program of its own."""
    g = Graph()
    g.output(g.op("RandomUniformLike", g.input("x", None)))
    (tmp_path / "model.onnx").write_bytes(g.model().SerializeToString())
    return tmp_path / "model.onnx"


def draws(session, shapes=((8,), (8,), (2, 4), (8,))):
    return [session.run(None, {"x": np.zeros(shape, np.float32)})[0].tobytes() for shape in shapes]


def test_a_seed_repeats_the_sequence(model):
    options = tw.SessionOptions()
    options.seed = 0
    first = draws(tw.InferenceSession(model, device="cpu", seed=0))
    assert draws(tw.InferenceSession(model, options, device="cpu")) == first
    others = [draws(tw.InferenceSession(model, device="cpu", seed=seed)) for seed in (1, None, None)]
    assert len({each for run in (first, *others) for each in run}) == 16
    with pytest.raises(tw.Error, match="the seed is -1"):
        tw.InferenceSession(model, seed=-1)


def test_the_command_draws_what_a_first_run_does(model, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(8, np.float32))
    files = ["--input", tmp_path / "x.npy", "--output", tmp_path / "y.npy"]
    tilewright("run", model, "--shape", "x=8", "--device", "cpu", "--seed", 0, *files)
    assert np.load(tmp_path / "y.npy").tobytes() == draws(tw.InferenceSession(model, device="cpu", seed=0))[0]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_draws_its_own(model):
    session = tw.InferenceSession(model, device="cpu")
    draws(session)
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os._exit(os.write(writer, draws(session)[0]))
    os.waitpid(child, 0)
    assert os.read(reader, 32) != draws(session)[0]
    os.close(reader)
    os.close(writer)


def test_each_device_draws_the_same_sequence(python, device, model):
    """From its second run on, a card replays a graph."""
    code = """
        import sys
        import numpy as np
        import tilewright as tw
        session = tw.InferenceSession(sys.argv[1], device=sys.argv[2], seed=9)
        for _ in range(4):
            print(session.run(None, {"x": np.zeros(8, np.float32)})[0].tobytes().hex())
    """
    expected = draws(tw.InferenceSession(model, device="cpu", seed=9), [(8,)] * 4)
    printed = python(model, device.name, code=code, environment=device.environment)
    assert [bytes.fromhex(line) for line in printed.split()] == expected
