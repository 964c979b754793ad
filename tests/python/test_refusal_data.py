"""A refusal says in data what its message says in words."""

import pickle

import numpy as np
import pytest
import tilewright as tw
from harness import Graph


def axis_from_an_input(g):
    return g.op("Unsqueeze", g.input("x", [3]), g.input("new axis", [1], np.int64), name="grow")


def inside_a_branch(g):
    x, axis = g.input("x", [3]), g.input("axis", [1], np.int64)
    branch = g.subgraph(lambda b: b.op("Unsqueeze", x, axis, name="grow"))
    return g.op("If", g.input("which", [], bool), then_branch=branch, else_branch=branch)


def indices_of_any_width(g):
    return g.op("GatherND", g.input("x", [2, 3]), g.input("at", [1, "width"], np.int64), name="pick")


@pytest.mark.parametrize(
    ("build", "remedy", "subject", "node", "words"),
    [
        (axis_from_an_input, tw.Remedy.BIND_INPUT, "new axis", "grow", "--const new axis=FILE"),
        (inside_a_branch, tw.Remedy.BIND_INPUT, "axis", "grow", "--const axis=FILE"),
        (lambda g: g.op("Neg", g.input("x", None)), tw.Remedy.GIVE_RANK, "x", None, "--shape x=..."),
        (indices_of_any_width, tw.Remedy.FIX_SIZES, "width", "pick", "--dim"),
        (lambda g: g.op("Add", g.input("x", [2]), g.input("y", [3]), name="sum"), None, None, "sum", "sum"),
    ],
)
def test_the_remedy_its_subject_and_the_node(tmp_path, build, remedy, subject, node, words):
    g = Graph()
    g.output(build(g))
    with pytest.raises(tw.Error) as caught:
        tw.compile(g.model(), tmp_path / "m.twm")
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert (error.remedy, error.subject, error.node) == (remedy, subject, node)
        assert words in str(error)
        assert str(error).count("<model>") == 1


def test_a_session_fixes_the_size_that_a_refusal_names():
    g = Graph()
    g.output(indices_of_any_width(g))
    session = tw.InferenceSession(g.model(), device="cpu")
    x = np.float32([[1, 2, 3], [4, 5, 6]])
    for at, expected in ([[1]], [[4, 5, 6]]), ([[1, 2]], [6]):
        assert session.run(None, {"x": x, "at": at})[0].tolist() == expected


def test_a_name_that_reads_like_a_remedy_is_none():
    g = Graph()
    g.output(g.op("Levitate", g.input("x", ["rows"]), name="with --dim or --shape"))
    with pytest.raises(tw.Error, match="Levitate"):
        tw.InferenceSession(g.model(), device="cpu")
