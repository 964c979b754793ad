"""What a session takes and gives, and how long its results live."""

import gc
import os
import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import tilewright as tw
from harness import Graph, coordinates, normal

WEIGHTS = normal(4, 3)
X = coordinates(5, 4)


def product_model():
    g = Graph()
    x = g.input("x", ["rows", 4])
    g.output(g.op("MatMul", x, WEIGHTS, name="product"), g.op("Neg", x, name="negated"))
    return g.model()


@pytest.fixture(scope="module")
def session():
    return tw.InferenceSession(product_model(), device="cpu", threads=2)


def check(session, x):
    product, negated = session.run(None, {"x": x})
    np.testing.assert_allclose(product, np.asarray(x, np.float32) @ WEIGHTS, rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(negated, -np.asarray(x, np.float32))


def test_a_model_comes_in_every_form(tmp_path):
    model, source, module = product_model(), tmp_path / "a é.onnx", tmp_path / "a é.twm"
    source.write_bytes(model.SerializeToString())
    tw.compile(source, module, targets=["cpu:native"])
    for form in (model, model.SerializeToString(), source, str(source), module, module.read_bytes()):
        check(tw.InferenceSession(form, device="cpu"), X)


def test_an_mlir_model(tmp_path):
    (tmp_path / "add.mlir").write_text("""func.func @main(%a: tensor<2xi32>) -> tensor<2xi32> {
      %b = arith.addi %a, %a : tensor<2xi32>
      return %b : tensor<2xi32>
    }""")
    session = tw.InferenceSession(tmp_path / "add.mlir", device="cpu")
    assert session.run(["result0"], {"arg0": [3, 4]})[0].tolist() == [6, 8]


def test_keywords_reach_the_compiler(tmp_path):
    g = Graph()
    g.output(g.op("Add", g.input("x", ["rows", None]), g.input("y", [1])))
    options = {"dims": {"rows": (1, 4)}, "shapes": {"x": [None, 2]}, "consts": {"y": np.float32([5])}}
    tw.compile(g.model(), tmp_path / "m.twm", targets="cpu:native", dump_ir=tmp_path / "ir", **options)
    assert list((tmp_path / "ir").glob("*.mlir"))
    for session in (
        tw.InferenceSession(tmp_path / "m.twm", device="cpu"),
        tw.InferenceSession(g.model(), device="cpu", **options),
    ):
        assert session.get_inputs() == [tw.NodeArg("x", "tensor(float)", ["rows", 2])]
        assert session.run(None, {"x": [[1, 2]]})[0].tolist() == [[6, 7]]
        with pytest.raises(tw.Error, match="dimension 'rows'"):
            session.run(None, {"x": np.ones((5, 2), np.float32)})
    with pytest.raises(tw.Error, match=r"absent\.json"):
        tw.InferenceSession(g.model(), device="cpu", tuning=tmp_path / "absent.json")
    with pytest.raises(TypeError, match="'dim'"):
        tw.compile(g.model(), tmp_path / "m.twm", dim={"rows": 1})
    with pytest.raises(tw.Error, match="already compiled"):
        tw.InferenceSession(tmp_path / "m.twm", precision="f16")


def test_sessions_use_the_compile_cache_unless_told_not_to(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for no_cache in (True, False):
        check(tw.InferenceSession(product_model(), device="cpu", no_cache=no_cache), X)
        assert any(path.is_file() for path in tmp_path.rglob("*")) != no_cache


def test_every_device(python, device, tmp_path):
    (tmp_path / "m.onnx").write_bytes(product_model().SerializeToString())
    code = """
        import sys, numpy as np, onnx
        from tilewright import backend
        prepared = backend.prepare(onnx.load("m.onnx"), sys.argv[1].upper())
        results = [prepared.run(np.full((rows, 4), rows, np.float32))["negated"] for rows in (1, 3, 0, 2)]
        print(prepared.session.device.partition(":")[0], [int(each.sum()) for each in results])
    """
    printed = python(device.kind, code=code, environment=device.environment)
    assert printed == f"{device.kind} [-4, -36, 0, -16]\n"


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "x",
    [
        X[:0],
        X[::-2],
        np.asfortranarray(X),
        np.broadcast_to(X[0], (3, 4)),
        X.astype(">f4"),
        unaligned(X),
        np.rec.fromarrays([X, X.astype(np.int8)])["f0"],
        X.tolist(),
        pickle.loads(pickle.dumps(X)),
    ],
    ids=[
        "empty",
        "reversed",
        "fortran",
        "broadcast",
        "big-endian",
        "unaligned",
        "field",
        "list",
        "unpickled",
    ],
)
def test_arrays_in_any_layout(session, x):
    check(session, x)


def test_every_element_type_and_rank_zero():
    g = Graph()
    for dtype in [*"?bBhHiIlLefd", ml_dtypes.bfloat16]:
        g.output(g.op("Identity", g.given(np.array([0, 1, 100]).astype(dtype))))
    g.output(g.op("Identity", g.given(np.float32(2.5), name="scalar")))
    session = tw.InferenceSession(g.model(), device="cpu")
    for scalar in (2.5, np.float32(2.5)):
        for actual, expected in zip(
            session.run(None, g.feeds | {"scalar": scalar}), g.feeds.values(), strict=True
        ):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            assert actual.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {}, "no value was given for the input 'x'"),
        (None, {"x": X, "y": X}, "there is no input 'y'; the model has 'x'"),
        (["sum"], {"x": X}, "there is no output 'sum'; the model has 'product', 'negated'"),
        (None, {"x": X.astype(np.float64)}, "input 'x' has dtype float64, but the model takes float32"),
        (None, {"x": X.T}, r"input 'x' has shape \[4, 5\]"),
        (None, {"x": np.ones([1] * 20, np.float32)}, "input 'x' has rank 20"),
        (None, {"x": [[1], [2, 3]]}, "input 'x' is not a tensor"),
        (None, {"x": None}, "input 'x' is not a tensor"),
    ],
)
def test_bad_input_is_named_and_leaves_the_session_usable(session, names, feed, message):
    with pytest.raises(tw.Error, match=message):
        session.run(names, feed)
    check(session, X)


def test_errors_have_a_status_that_survives_pickling(tmp_path):
    (tmp_path / "page.onnx").write_text("<html></html>")
    cases = [
        (tmp_path / "absent.onnx", "cpu", tw.Status.IO_ERROR, "absent.onnx"),
        (tmp_path / "page.onnx", "cpu", tw.Status.BAD_INPUT, "page.onnx"),
        (b"", "cpu", tw.Status.BAD_INPUT, "<model>"),
        (product_model(), "tpu", tw.Status.BAD_INPUT, "unknown device 'tpu'"),
        (product_model(), "cuda:999", tw.Status.NO_DEVICE, "cuda:999"),
    ]
    for model, device, status, message in cases:
        with pytest.raises(tw.Error, match=message) as caught:
            tw.InferenceSession(model, device=device)
        assert pickle.loads(pickle.dumps(caught.value)).status == status


def test_skipped_devices_are_reported():
    session = tw.InferenceSession(product_model(), device=["cuda:999", "cpu"])
    assert session.device == "cpu"
    assert [line.split()[0] for line in session.skipped_devices] == ["cuda:999:"]


def test_results_outlive_later_runs_and_the_session():
    session = tw.InferenceSession(product_model(), device="cpu")
    inputs = [np.full((rows, 4), rows, np.float32) for rows in (1, 1, 70_000, 3, 0, 70_001, 2, 2)]
    views = [session.run(["negated"], {"x": x})[0][:, 1:] for x in inputs]
    del session
    gc.collect()
    for view, x in zip(views, inputs, strict=True):
        np.testing.assert_array_equal(view, -x[:, 1:])
        view += 1


def test_outputs_whose_sizes_depend_on_data():
    g = Graph()
    x = g.input("x", ["n"])
    g.output(g.op("NonZero", x), x, g.op("Neg", x))
    session = tw.InferenceSession(g.model(), device="cpu")
    inputs = [(np.arange(100_000) < count).astype(np.float32) for count in (3, 0, 90_000, 5, 100_000, 1)]
    for _ in range(2):
        results = [session.run(None, {"x": x}) for x in inputs]
        for (indices, same, negated), x in zip(results, inputs, strict=True):
            np.testing.assert_array_equal(indices, np.array(x.nonzero()), strict=True)
            np.testing.assert_array_equal([same, negated], [x, -x])
        del results


def test_a_loop_that_feeds_its_output_back_settles_on_two_buffers(session):
    x, addresses = X, []
    for _ in range(10):
        (x,) = session.run(["negated"], {"x": x})
        addresses.append(x.ctypes.data)
    np.testing.assert_array_equal(x, X)
    assert len(set(addresses[4:])) == 2


def test_runs_leak_no_references(session):
    x = X.copy()
    check(session, x)
    before = sys.getrefcount(x), sys.getallocatedblocks()
    for _ in range(2000):
        session.run(None, {"x": x})
        with pytest.raises(tw.Error):
            session.run(None, {"x": x[0]})
    gc.collect()
    assert sys.getrefcount(x) == before[0]
    assert sys.getallocatedblocks() < before[1] + 500


def test_threads_share_a_session(session):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: check(session, np.full((n % 50 * 100, 4), n, np.float32)), range(200)))


def lets_another_thread_run(call):
    """With so long a switch interval, the other thread runs only if `call` releases the GIL."""
    may_start, has_run = threading.Event(), []
    other = threading.Thread(target=lambda: has_run.append(may_start.wait()))
    interval = sys.getswitchinterval()
    other.start()
    sys.setswitchinterval(1000)
    try:
        may_start.set()
        for _ in range(5000):
            call()
            if has_run:
                return True
        return False
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_run_and_a_compilation_release_the_gil(session, tmp_path):
    x, model = np.ones((50_000, 4), np.float32), product_model().SerializeToString()
    assert lets_another_thread_run(lambda: session.run(None, {"x": x}))
    assert lets_another_thread_run(lambda: tw.compile(model, tmp_path / "m.twm", targets="cpu:native"))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_run_can_run(session):
    x, stop = np.ones((100_000, 4), np.float32), threading.Event()

    def keep_running():
        while not stop.is_set():
            session.run(None, {"x": x})

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_running)
        statuses = []
        for _ in range(3):
            session.run(None, {"x": x})
            child = os.fork()
            if child == 0:
                is_right = False
                try:
                    signal.alarm(120)
                    is_right = (session.run(["negated"], {"x": x})[0] == -1).all()
                finally:
                    os._exit(0 if is_right else 1)
            statuses.append(os.waitpid(child, 0)[1])
        stop.set()
        busy.result()
    assert statuses == [0, 0, 0]


def test_one_name_or_path_stands_for_a_list_of_one(session, tmp_path):
    np.testing.assert_array_equal(session.run("negated", {"x": X}), [-X])
    assert tw.InferenceSession(product_model(), providers="CPUExecutionProvider").device == "cpu"
    for plugin in tmp_path / "absent.so", str(tmp_path / "absent.so"):
        with pytest.raises(tw.Error, match=r"absent\.so: cannot open"):
            tw.InferenceSession(product_model(), device="cpu", plugins=plugin)


def test_a_keyword_of_none_is_left_out(tmp_path):
    defaults = dict.fromkeys(tw.CompileOptions.__annotations__)
    tw.compile(product_model(), tmp_path / "m.twm", targets="cpu:native", **defaults)
    check(tw.InferenceSession(tmp_path / "m.twm", device="cpu", **defaults), X)


def test_a_later_compilation_finds_files_from_another_folder(tmp_path, monkeypatch):
    g = Graph()
    g.output(g.op("Neg", g.input("x", None)))
    (tmp_path / "tuning.json").write_text('{"format_version": 1, "kernels": []}')
    monkeypatch.chdir(tmp_path)
    session = tw.InferenceSession(g.model(), device="cpu", tuning="tuning.json")
    monkeypatch.chdir(tmp_path.parent)
    np.testing.assert_array_equal(session.run(None, {"x": X}), [-X])


def test_what_a_session_cannot_do_is_explained(session, tmp_path):
    tw.compile(product_model(), tmp_path / "libm.so", targets="cpu:native")
    for attempt, kind, words in [
        (lambda: session.run(None, [X]), TypeError, "map names to tensors"),
        (lambda: tw.InferenceSession(product_model(), object()), TypeError, "tilewright.SessionOptions"),
        (lambda: tw.InferenceSession(tmp_path / "libm.so"), tw.Error, "shared library"),
    ]:
        with pytest.raises(kind, match=words):
            attempt()


def test_only_a_model_that_needs_ml_dtypes_imports_it(python, tmp_path):
    """It is slow to import."""
    for name, number in (("wide", 11), ("narrow", 16)):
        g = Graph()
        g.output(g.op("Cast", g.input("x", [1]), to=number))
        (tmp_path / f"{name}.onnx").write_bytes(g.model().SerializeToString())
    code = """
        import sys, tilewright as tw
        tw.replace_onnxruntime()
        for name in ("wide", "narrow"):
            (y,) = tw.InferenceSession(f"{name}.onnx", device="cpu").run(None, {"x": [2]})
            print(y.dtype, "ml_dtypes" in sys.modules)
    """
    assert python(code=code) == "float64 False\nbfloat16 True\n"
