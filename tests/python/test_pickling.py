"""A pickled session opens its model again."""

import copy
import pickle

import numpy as np
import pytest
import tilewright as tw
from harness import Graph
from tilewright import _source


def adding():
    g = Graph()
    g.output(g.op("Add", g.input("x", ["n"]), g.input("y", [1])))
    return g.model().SerializeToString()


class Labelled(tw.InferenceSession):
    label = ""


class ByPath(tw.InferenceSession):
    """As libraries make ONNX Runtime's sessions fit for pickling."""

    def __getstate__(self):
        return {"path": self._model_path}

    def __setstate__(self, state):
        self.__init__(state["path"], device="cpu")


def test_another_process_gets_the_model_and_the_options(python, tmp_path):
    (tmp_path / "m.onnx").write_bytes(adding())
    options = tw.SessionOptions(intra_op_num_threads=1)
    options.add_free_dimension_override_by_name("n", 2)
    session = tw.InferenceSession(tmp_path / "m.onnx", options, device="cpu", consts={"y": np.float32([5])})
    (tmp_path / "m.onnx").unlink()
    (tmp_path / "session").write_bytes(pickle.dumps(session))
    code = """
        import pickle
        session = pickle.load(open("session", "rb"))
        print(session.get_inputs()[0].shape, session.get_session_options().intra_op_num_threads, *session.run(None, {"x": [1, 2]}))
    """
    assert python(code=code) == "[2] 1 [6. 7.]\n"


def test_modules_large_files_and_subclasses(tmp_path, monkeypatch):
    monkeypatch.setattr(_source, "LARGEST_COPY", 10)
    source, module = tmp_path / "m.onnx", tmp_path / "m.twm"
    source.write_bytes(adding())
    tw.compile(source, module, targets="cpu:native")
    for model in (source, module, module.read_bytes()):
        session = Labelled(model, device="cpu")
        session.label = "mine"
        for again in (pickle.loads(pickle.dumps(session)), copy.copy(session), copy.deepcopy(session)):
            assert again.label == "mine" and again.run(None, {"x": [1], "y": [2]})[0] == 3
    session = ByPath(module, device="cpu")
    assert pickle.loads(pickle.dumps(session)).run(None, {"x": [1], "y": [2]})[0] == 3


def test_a_large_file_that_has_changed_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(_source, "LARGEST_COPY", 10)
    source = tmp_path / "m.onnx"
    source.write_bytes(adding())
    pickled = pickle.dumps(tw.InferenceSession(source, device="cpu"))
    source.write_bytes(adding().replace(b"Add", b"Sub"))
    with pytest.raises(tw.Error, match="has changed"):
        pickle.loads(pickled)
