"""The provider's options, threads, memory and errors."""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import SIMULATOR, Graph, normal
from harness.provider import assert_same, check_division, onnxruntime, open_session

WEIGHTS = normal(256, 256) / 16


def network(weights=WEIGHTS):
    g = Graph()
    g.output(g.op("Tanh", g.op("MatMul", g.input("x", ["rows", 256]), weights, name="dense")))
    return g.model()


def check_network(session, rows=300, weights=WEIGHTS):
    x = normal(rows, 256)
    assert_same(session.run(None, {"x": x}), [np.tanh(x @ weights)])


def thread_count():
    return len(os.listdir("/proc/self/task"))


def in_a_new_process(code):
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    script = f"from test_sessions import *\n{code}"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": paths}, check=True)


def test_runs_use_the_threads_of_onnxruntime():
    session = open_session(network(), intra_op_num_threads=3)
    before = thread_count()
    for rows in (300, 1, 700):
        check_network(session, rows)
    assert thread_count() == before


def test_the_option_threads_starts_threads_of_our_own():
    session = open_session(network(), {"threads": "3"})
    before = thread_count()
    check_network(session)
    assert thread_count() == before + 2
    del session
    assert thread_count() <= before


@pytest.mark.parametrize("spins", "01")
def test_concurrent_runs(spins):
    session = open_session(
        network(), entries={"session.intra_op.allow_spinning": spins}, intra_op_num_threads=2
    )
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rows: check_network(session, rows), range(1, 400, 7)))


def test_an_output_may_be_bound_to_its_input():
    session, x = open_session(network()), normal(40, 256)
    expected = np.tanh(x @ WEIGHTS)
    binding, value = session.io_binding(), onnxruntime.OrtValue.ortvalue_from_numpy(x)
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, value)
    session.run_with_iobinding(binding)
    assert_same([value.numpy()], [expected])


def test_a_cache_grows_from_run_to_run():
    g = Graph()
    g.output(g.op("Concat", g.input("past", [1, 2, "length", 16]), g.input("new", [1, 2, 1, 16]), axis=2))
    feeds = [{"past": normal(1, 2, length, 16), "new": normal(1, 2, 1, 16)} for length in (0, 1, 9)]
    assert check_division(g.model(), *feeds) == (1, set())


def test_external_data(tmp_path):
    onnx.save(network(), tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    check_network(open_session(tmp_path / "model.onnx"))


@pytest.mark.full
def test_a_model_over_two_gigabytes(tmp_path):
    rows = (2**31 + 2**20) // 1024
    with open(tmp_path / "weights", "wb") as file:
        file.seek((rows - 256) * 1024)
        file.write(WEIGHTS.tobytes())
    g = Graph()
    table = onnx.TensorProto(name="table", dims=[rows, 256], data_type=onnx.TensorProto.FLOAT)
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="weights")
    g.initializers.append(table)
    g.output(g.op("Gather", "table", g.input("ids", ["count"], np.int64)))
    (tmp_path / "model.onnx").write_bytes(g.model().SerializeToString())
    session = open_session(tmp_path / "model.onnx", {"no_cache": "1"}, {"session.disable_cpu_ep_fallback": 1})
    assert_same(session.run(None, {"ids": np.array([rows - 1, rows - 256])}), [WEIGHTS[[255, 0]]])


def test_the_cache_serves_another_process_and_tells_weights_apart(tmp_path, monkeypatch):
    def entries():
        return {each.name: each.stat().st_ino for each in (tmp_path / "tilewright" / "modules").iterdir()}

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    check_network(open_session(network(), {"no_cache": "1"}))
    assert not list(tmp_path.glob("tilewright/*/*"))
    check_network(open_session(network()))
    first = entries()
    in_a_new_process("check_network(open_session(network()))")
    assert len(first) == 1 and entries() == first
    check_network(open_session(network(-WEIGHTS)), weights=-WEIGHTS)
    assert len(entries()) == 2


def test_precision_and_keep_f32():
    x = {"x": normal(64, 256)}
    options = [{}, {"precision": "int16"}, {"precision": "int16", "keep_f32": "none,den*"}]
    exact, rounded, kept = (open_session(network(), each).run(None, x)[0] for each in options)
    assert np.abs(kept - exact).max() < 1e-5 < np.abs(rounded - exact).max() < 1e-2


def test_each_device(device, monkeypatch):
    for variable, setting in device.environment.items():
        monkeypatch.setenv(variable, setting)
    if device.is_simulated:
        ctypes.CDLL(os.fspath(SIMULATOR / "libcuda.so.1"))
    g = Graph()
    product = g.op("MatMul", g.input("x", ["rows", 24]), normal(24, 24))
    g.output(product, g.op("NonZero", g.op("Relu", product)))
    assert check_division(g.model(), {"x": normal(5, 24)}, provider={"device": device.kind}) == (1, set())


@pytest.mark.parametrize(
    "options, message",
    [
        ({"precison": "f16"}, "no provider option 'precison'.*'precision'"),
        ({"precision": "f8"}, "f8"),
        ({"threads": "many"}, "threads is 'many', and must be a number"),
        ({"no_cache": "perhaps"}, "must be 0 or 1"),
        ({"device": "abacus"}, "abacus"),
        ({"targets": "cpu:z80"}, "z80"),
        ({"targets": "opencl"}, "no code for it"),
        ({"tuning": "/nonexistent/tuning.json"}, "tuning.json: cannot open"),
    ],
)
def test_a_wrong_option_is_an_error(options, message):
    with pytest.raises(Exception, match=f"(?s)Tilewright: .*{message}"):
        open_session(network(), options, log_severity_level=4)


def test_a_failed_run_names_the_node_and_leaves_the_session_usable():
    g = Graph()
    g.output(g.op("Gather", WEIGHTS, g.input("ids", ["count"], np.int64), name="lookup"))
    session = open_session(g.model(), log_severity_level=4)
    with pytest.raises(Exception, match=r"INVALID_ARGUMENT.*Tilewright: .*'lookup'"):
        session.run(None, {"ids": np.array([256])})
    assert_same(session.run(None, {"ids": np.array([7])}), [WEIGHTS[7:8]])


def test_the_library_can_be_unregistered_and_registered_again():
    in_a_new_process(
        "from harness.provider import provider_devices\n"
        "for _ in range(2):\n"
        "    check_network(open_session(network(), {'threads': '2'}))\n"
        "    provider_devices.cache_clear()\n"
        "    onnxruntime.unregister_execution_provider_library('tilewright')"
    )


def test_a_session_outlives_the_registration():
    in_a_new_process(
        "session = open_session(network())\n"
        "onnxruntime.unregister_execution_provider_library('tilewright')\n"
        "check_network(session)\n"
        "del session"
    )
