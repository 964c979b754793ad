"""A session that has the model's source compiles it again where a run calls for that."""

import numpy as np
import onnx
import pytest
import tilewright as tw
from harness import Graph
from tilewright import _source, _specializer


@pytest.fixture
def compilations(monkeypatch):
    """Grows by one for each attempt to compile."""
    calls, real = [], _specializer.invoke_compiler
    monkeypatch.setattr(_specializer, "invoke_compiler", lambda *given: calls.append(given) or real(*given))
    return calls


def joined(operator="Concat", **attributes):
    g = Graph()
    g.output(g.op(operator, g.input("a", ["n", 2]), g.input("b", ["n", 2]), **attributes))
    return g.model()


def ones(**rows):
    return {name: np.ones((count, 2), np.float32) for name, count in rows.items()}


def test_a_wrongly_shared_name_needs_no_second_compilation(compilations):
    session = tw.InferenceSession(joined(axis=0), device="cpu", dims={"n": (1, 9)})
    for a, b in [(2, 2), (1, 3), (4, 2), (3, 3)]:
        assert session.run(None, ones(a=a, b=b))[0].shape == (a + b, 2)
    assert len(compilations) == 1
    with pytest.raises(tw.Error, match=r"1\.\.9"):
        session.run(None, ones(a=1, b=10))


def test_sizes_that_must_agree_are_still_an_error(compilations):
    session = tw.InferenceSession(joined("Add"), device="cpu")
    with pytest.raises(tw.Error, match="Add0"):
        session.run(None, ones(a=2, b=3))
    assert session.run(None, ones(a=2, b=2))[0].tolist() == [[2, 2], [2, 2]]


def test_a_module_keeps_the_names_and_takes_any_sizes(tmp_path):
    tw.compile(joined("Add"), tmp_path / "m.twm", targets="cpu:native")
    session = tw.InferenceSession(tmp_path / "m.twm", device="cpu")
    assert [each.shape for each in session.get_inputs() + session.get_outputs()] == [["n", 2]] * 3
    assert session.run(None, ones(a=1, b=3))[0].shape == (3, 2)


def test_names_that_the_user_gives_are_equal(tmp_path):
    tw.compile(joined(axis=0), tmp_path / "m.twm", targets="cpu:native", shapes={"*": ["rows", 2]})
    with pytest.raises(tw.Error, match="needs both to be 'rows'"):
        tw.InferenceSession(tmp_path / "m.twm", device="cpu").run(None, ones(a=1, b=3))


def test_a_run_that_breaks_an_assumed_rank_gets_its_own_program(compilations):
    g = Graph()
    g.output(g.op("Squeeze", g.input("a", ["n", 2])))
    session = tw.InferenceSession(g.model(), device="cpu")
    for rows, shape, count in [(3, (3, 2), 1), (1, (2,), 2), (4, (4, 2), 2), (1, (2,), 2)]:
        assert session.run(None, ones(a=rows))[0].shape == shape
        assert len(compilations) == count


def test_so_does_one_whose_values_break_it():
    g = Graph()
    g.output(g.op("Squeeze", g.op("NonZero", g.input("x", [3]))))
    session = tw.InferenceSession(g.model(), device="cpu")
    for x, expected in [([1, 0, 1], [0, 2]), ([0, 1, 0], 1), ([0, 0, 0], [])]:
        assert session.run(None, {"x": np.float32(x)})[0].tolist() == expected


def summed():
    g = Graph()
    total = g.op("ReduceSum", g.input("x", ["rows", 3]), g.input("axes", [1], np.int64), keepdims=0)
    g.output(g.op("Unsqueeze", total, g.input("new", [1], np.int64)))
    return g.model()


def check_sum(session, rows, axis, new):
    x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
    (actual,) = session.run(None, {"x": x, "axes": [axis], "new": np.array([new])})
    np.testing.assert_array_equal(actual, np.expand_dims(x.sum(axis), new), strict=True)


def test_each_value_of_an_axis_is_compiled_once(compilations):
    session = tw.InferenceSession(summed(), device="cpu")
    assert [each.name for each in session.get_inputs()] == ["x", "axes", "new"]
    check_sum(session, 2, 0, 0)
    check_sum(session, 2, 1, 1)
    count = len(compilations)
    check_sum(session, 5, 0, 0)
    with pytest.raises(tw.Error, match="ReduceSum0"):
        check_sum(session, 2, 7, 0)
    check_sum(session, 7, 1, 1)
    assert len(compilations) == count + 1


def test_the_least_recently_used_program_is_dropped(compilations, monkeypatch):
    monkeypatch.setattr(_specializer, "MAX_PROGRAMS", 2)
    session = tw.InferenceSession(summed(), device="cpu")
    check_sum(session, 2, 0, 0)
    compilations.clear()
    for axis, new, expected_count in [(1, 0, 1), (0, 0, 1), (1, 1, 2), (0, 0, 2), (1, 0, 3)]:
        check_sum(session, 2, axis, new)
        assert len(compilations) == expected_count


def test_an_input_without_a_rank_is_compiled_once_per_rank(compilations):
    g = Graph()
    g.output(g.op("Neg", g.input("x", None)))
    session = tw.InferenceSession(g.model(), device="cpu")
    compilations.clear()
    for shape in [(2,), (), (2, 3), (5,), (1, 1)]:
        x = np.ones(shape, np.float32)
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], -x, strict=True)
    assert len(compilations) == 3


def test_sizes_that_decide_a_rank():
    g = Graph()
    g.output(g.op("Reshape", g.input("x", [6]), g.input("shape", ["rank"], np.int64)))
    session = tw.InferenceSession(g.model(), device="cpu")
    for shape in [(2, 3), (1, 6, 1), (3, 2)]:
        assert session.run(None, {"x": np.ones(6, np.float32), "shape": shape})[0].shape == shape


def test_an_unsupported_operator_fails_at_once():
    g = Graph()
    g.output(g.op("NoSuchOperator", g.input("x", [2])))
    with pytest.raises(tw.Error, match="NoSuchOperator") as caught:
        tw.InferenceSession(g.model(), device="cpu")
    assert caught.value.status == tw.Status.UNSUPPORTED


@pytest.mark.parametrize("largest_copy", [0, 1 << 20])
def test_the_file_may_be_deleted(tmp_path, monkeypatch, largest_copy):
    monkeypatch.setattr(_source, "LARGEST_COPY", largest_copy)
    onnx.save(summed(), tmp_path / "m.onnx")
    session = tw.InferenceSession(tmp_path / "m.onnx", device="cpu")
    (tmp_path / "m.onnx").unlink()
    check_sum(session, 2, 0, 0)


def test_a_large_file_that_was_overwritten_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(_source, "LARGEST_COPY", 0)
    onnx.save(summed(), tmp_path / "m.onnx")
    session = tw.InferenceSession(tmp_path / "m.onnx", device="cpu")
    onnx.save(joined(axis=0), tmp_path / "m.onnx")
    with pytest.raises(tw.Error, match="has changed"):
        check_sum(session, 2, 0, 0)
