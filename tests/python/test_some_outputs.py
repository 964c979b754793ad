"""Asking for some outputs does not compute the others."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tilewright as tw
from harness import Graph, coordinates, normal
from tilewright import _model

X = coordinates(2, 3, 4)
BAD_IDS = {"x": X, "ids": np.array([99])}


def branching():
    g = Graph()
    negated = g.op("Neg", g.input("x", [2, "n", 4]), name="negated")
    g.output(negated, g.op("Gather", negated, g.input("ids", [1], "int64"), name="picked"))
    return g.model()


def test_another_output_cannot_fail_the_run():
    session = tw.InferenceSession(branching(), device="cpu", keep_last="picked")
    np.testing.assert_array_equal(session.run(["negated"], BAD_IDS), [-X])
    for names in (None, ["picked"]):
        with pytest.raises(tw.Error, match="99"):
            session.run(names, BAD_IDS)


def test_only_their_kernels_run_and_parts_are_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(_model, "MAX_PARTS", 1)
    g = Graph()
    g.output(*(g.op(op, g.input(op, [size]), name=op.lower()) for op, size in (("Exp", 3), ("Sin", 5))))
    options = tw.SessionOptions(enable_profiling=True, profile_file_prefix=str(tmp_path / "trace"))
    session = tw.InferenceSession(g.model(), options, device="cpu")
    feed = {"Exp": np.zeros(3, np.float32), "Sin": np.zeros(5, np.float32)}
    assert [session.run([name], feed)[0].tolist() for name in ("exp", "sin")] == [[1] * 3, [0] * 5]
    with open(session.end_profiling()) as file:
        kinds = [each["cat"] for each in json.load(file)]
    assert kinds == ["Session", "Node", "Session", "Node", "Node", "Session"]


@pytest.mark.parametrize(("shares_weights", "parts"), [(True, 1), (False, 2)])
def test_parts_hold_a_bounded_share_of_the_weights(monkeypatch, shares_weights, parts):
    monkeypatch.setattr(_model, "FREE_PART_BYTES", 1)
    g = Graph()
    x, weights = (
        g.input("x", [1, 64]),
        [normal(64, 64, seed=seed) for seed in (1, 1 if shares_weights else 2)],
    )
    left = g.op("MatMul", x, weights[0])
    right = left if shares_weights else g.op("MatMul", x, weights[1])
    g.output(g.op("Neg", left, name="a"), g.op("Abs", right, name="b"), g.op("Relu", left, name="c"))
    session, feed = tw.InferenceSession(g.model(), device="cpu"), {"x": normal(1, 64)}
    np.testing.assert_allclose(
        [session.run([name], feed)[0] for name in "abc"], session.run(None, feed), atol=1e-4
    )
    assert len(session._model.parts) == parts


def test_threads_compile_a_part_once(monkeypatch):
    session, compiled, barrier = tw.InferenceSession(branching(), device="cpu"), [], threading.Barrier(4)
    specializer = _model.Specializer
    monkeypatch.setattr(_model, "Specializer", lambda *given: compiled.append(1) or specializer(*given))

    def run(_):
        barrier.wait()
        return session.run(["negated"], BAD_IDS)[0]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal([*pool.map(run, range(4))], [-X] * 4)
    assert compiled == [1]


def test_outputs_that_need_every_node_compile_nothing_more():
    session = tw.InferenceSession(branching(), device="cpu")
    np.testing.assert_array_equal(session.run(["picked"], {"x": X, "ids": [1]})[0], -X[1:])
    assert not session._model.parts


def test_a_module_can_keep_some(tmp_path):
    tw.compile(branching(), tmp_path / "m.twm", targets="cpu:native", keep_outputs="negated")
    for session in (
        tw.InferenceSession(tmp_path / "m.twm", device="cpu"),
        tw.InferenceSession(branching(), device="cpu", keep_outputs="negated"),
    ):
        assert [each.name for each in session.get_outputs()] == ["negated"]
        np.testing.assert_array_equal(session.run(None, BAD_IDS), [-X])
    with pytest.raises(tw.Error, match=r"no output 'negate'.*negated"):
        tw.compile(branching(), tmp_path / "m.twm", keep_outputs="negate")
