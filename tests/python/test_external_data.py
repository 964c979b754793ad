"""A session runs on its own model's weights, or not at all."""

import os
import shutil

import numpy as np
import onnx
import pytest
import tilewright as tw
from harness import Graph


def save(folder, weight, shape=(4,), in_branch=False):
    g = Graph()
    weights = np.full(4, weight, np.float32)
    if in_branch:
        branch = g.subgraph(lambda inner: inner.op("Constant", value=onnx.numpy_helper.from_array(weights)))
        weights = g.op("If", np.array(True), then_branch=branch, else_branch=branch)
    g.output(g.op("Add", g.input("x", shape), weights))
    folder.mkdir()
    external = {"location": "weights", "size_threshold": 0, "convert_attribute": True}
    onnx.save(g.model(), folder / "model.onnx", save_as_external_data=True, **external)
    return folder / "model.onnx"


def weight_in(session, shape=(4,)):
    return session.run(None, {"x": np.zeros(shape, np.float32)})[0].max()


def test_bytes_take_the_folder_that_is_given_and_no_other(tmp_path, monkeypatch):
    model = save(tmp_path / "own", 1, None).read_bytes()
    monkeypatch.chdir(save(tmp_path / "other", 2).parent)
    options = tw.SessionOptions()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", "../own")
    session = tw.InferenceSession(model, options, device="cpu")
    with pytest.raises(tw.Error, match="has no folder"):
        tw.InferenceSession(model, device="cpu", shapes={"x": [4]})
    with pytest.raises(tw.Error, match="has no folder"):
        tw.compile(model, "model.twm", shapes={"x": [4]})
    tw.compile("model.onnx", "model.twm", targets="cpu:native")
    assert weight_in(tw.InferenceSession("model.twm", device="cpu")) == 2
    monkeypatch.chdir("/")
    assert weight_in(session) == 1


def copy_with_the_same_time(source, destination):
    before = destination.stat()
    shutil.copyfile(source, destination)
    os.utime(destination, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("replace", [os.replace, copy_with_the_same_time])
@pytest.mark.parametrize("in_branch", [False, True])
def test_replaced_weights_are_not_taken(tmp_path, replace, in_branch):
    old, new = (save(tmp_path / str(weight), weight, None, in_branch) for weight in (1, 2))
    used, unused = (tw.InferenceSession(old, device="cpu") for _ in range(2))
    assert weight_in(used) == weight_in(used, (2, 4)) == 1
    replace(new.with_name("weights"), old.with_name("weights"))
    for session in (used, unused):
        with pytest.raises(tw.Error, match="weights has changed since the session opened it"):
            weight_in(session, (1, 1, 4))
    assert weight_in(used) == 1


def test_a_constant_is_taken_as_it_was(tmp_path):
    g = Graph()
    g.output(g.op("Add", g.input("x", None), g.input("weights", [4])))
    weights = np.ones(4, np.float32)
    session = tw.InferenceSession(g.model(), device="cpu", consts={"weights": weights})
    weights += 1
    assert weight_in(session) == 1
