"""The same calls go to both packages, and must give the same answers."""

import json
import pickle
import queue
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import tilewright as tw
from harness import Graph
from onnx import TensorProto, helper, numpy_helper
from tilewright import _options, backend

FEED = {"x": [[1, -2, 3]], "ids": np.array([2, 0])}


@pytest.fixture(scope="module")
def model():
    declare = helper.make_tensor_value_info
    graph = helper.make_graph(
        [
            helper.make_node("Mul", ["x", "scale"], ["y"]),
            helper.make_node("Gather", ["y", "ids"], ["z"], axis=1),
        ],
        "picker",
        [
            declare("x", TensorProto.FLOAT, ["batch", 3]),
            declare("ids", TensorProto.INT64, [None]),
            declare("scale", TensorProto.FLOAT, [1]),
        ],
        [declare("y", TensorProto.FLOAT, ["batch", 3]), declare("z", TensorProto.FLOAT, ["batch", "picked"])],
        [numpy_helper.from_array(np.float32([2]), "scale")],
        doc_string="about the graph",
    )
    details = {"producer_name": "me", "domain": "org.example", "model_version": 7, "doc_string": "about"}
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10, **details)
    helper.set_model_props(model, {"labels": "a,b"})
    return model.SerializeToString()


def open_session(package, model):
    options = package.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = package.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = package.ExecutionMode.ORT_SEQUENTIAL
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return package.InferenceSession(model, sess_options=options, providers=[("CPUExecutionProvider", {})])


def describe(arguments):
    return [(each.name, each.type, each.shape) for each in arguments]


def run(session, *arguments, **keywords):
    return [(type(each), each.dtype, each.tolist()) for each in session.run(*arguments, **keywords)]


def test_common_calls(model):
    def answers(package):
        session = open_session(package, model)
        meta = session.get_modelmeta()
        return [
            describe(session.get_inputs()),
            describe(session.get_outputs()),
            describe(session.get_overridable_initializers()),
            session.get_providers(),
            session.get_provider_options(),
            session.get_session_options().intra_op_num_threads,
            "CPUExecutionProvider" in package.get_available_providers(),
            [getattr(meta, name) for name in tw.ModelMetadata.__annotations__],
            run(session, None, FEED),
            run(session, [], FEED, package.RunOptions()),
            run(session, output_names=["z", "y"], input_feed=FEED),
            run(session, ["z"], FEED | {"scale": np.float32([10])}),
            run(session, ["z"], FEED),
        ]

    assert answers(tw) == answers(ort)


def test_a_free_dimension_override(model):
    def shapes(package):
        options = package.SessionOptions()
        options.log_severity_level = 3
        options.add_free_dimension_override_by_name("batch", 4)
        options.add_free_dimension_override_by_name("absent", 4)
        return describe(package.InferenceSession(model, options, ["CPUExecutionProvider"]).get_inputs())

    assert shapes(tw) == shapes(ort)


@pytest.mark.parametrize(
    ("provider", "warning"),
    [("CoreMLExecutionProvider", "no provider"), (("CUDAExecutionProvider", {"device_id": 999}), "cuda:999")],
)
def test_a_missing_provider_warns_and_leaves_the_cpu(model, provider, warning):
    with pytest.warns(UserWarning, match=warning):
        assert tw.InferenceSession(model, providers=[provider]).get_providers() == ["CPUExecutionProvider"]


@pytest.fixture(params=[tw, ort], ids=lambda package: package.__name__)
def package(request):
    return request.param


def options_of(package, **fields):
    options = package.SessionOptions()
    for name, value in {"log_severity_level": 4, **fields}.items():
        setattr(options, name, value)
    return options


def test_each_failure_has_its_class(package, model, tmp_path):
    kinds, session = package.capi.onnxruntime_pybind11_state, open_session(package, model)
    cancelled = package.RunOptions()
    cancelled.terminate = True
    broken = onnx.load_from_string(model)
    broken.graph.node[1].input[1] = "x"
    failures = [
        (kinds.NoSuchFile, lambda: open_session(package, tmp_path / "absent.onnx")),
        (kinds.InvalidProtobuf, lambda: open_session(package, b"garbage")),
        (kinds.InvalidProtobuf, lambda: open_session(package, model[:40])),
        (kinds.InvalidGraph, lambda: open_session(package, broken.SerializeToString())),
        (kinds.InvalidArgument, lambda: session.run(["w"], FEED)),
        (kinds.InvalidArgument, lambda: session.run(None, FEED | {"w": np.ones(1)})),
        (kinds.InvalidArgument, lambda: session.run(None, FEED | {"x": np.ones((1, 3))})),
        (kinds.InvalidArgument, lambda: session.run(None, FEED | {"x": np.ones(3, np.float32)})),
        (kinds.InvalidArgument, lambda: session.run(None, FEED | {"ids": np.array([3])})),
        (kinds.Fail, lambda: session.run(None, FEED, cancelled)),
        (ValueError, lambda: session.run(None, {"x": FEED["x"]})),
        (ValueError, lambda: session.set_providers(["CPUExecutionProvider"], [{}, {}])),
        (RuntimeError, lambda: cancelled.get_run_config_entry("absent")),
        (RuntimeError, lambda: package.SessionOptions().get_session_config_entry("absent")),
        (RuntimeError, lambda: package.set_default_logger_severity(9)),
    ]
    for kind, fail in failures:
        with pytest.raises(kind) as caught:
            fail()
        assert package is ort or isinstance(pickle.loads(pickle.dumps(caught.value)), kind)
        assert package is ort or isinstance(caught.value, tw.Error)


@pytest.mark.parametrize("threads", [0, -1])
def test_calls_that_change_no_result(package, model, threads):
    package.disable_telemetry_events()
    package.set_default_logger_verbosity(0)
    options = options_of(
        package, intra_op_num_threads=threads, execution_order=package.ExecutionOrder.PRIORITY_BASED
    )
    session = package.InferenceSession(model, options, disabled_optimizers={"ConstantFolding", "winograd"})
    session.disable_fallback()
    session.set_providers(["CPUExecutionProvider"])
    assert (session._providers, session._provider_options) == (
        ["CPUExecutionProvider"],
        {"CPUExecutionProvider": {}},
    )
    assert (session._model_path, session._model_bytes) == (None, model)
    assert (session.end_profiling(), session.get_profiling_start_time_ns()) == ("", 0)
    assert session.run(["z", "z"], FEED)[1].tolist() == [[6, 2]]


def test_a_disabled_optimizer_may_be_a_pass(model, tmp_path):
    for disabled in ([], ["fuse-elementwise", "GeluFusion"]):
        folder = tmp_path / str(len(disabled))
        tw.InferenceSession(model, device="cpu", disabled_optimizers=disabled, dump_ir=folder)
        assert any(folder.glob("*fuse-elementwise*")) != bool(disabled)


def test_run_async(package, model):
    session, answers = (
        package.InferenceSession(model, options_of(package, intra_op_num_threads=2)),
        queue.Queue(),
    )
    for ids, expected in (([1], [[[-4]]]), ([9], [])):
        feed = {"x": np.float32(FEED["x"]), "ids": np.array(ids)}
        assert session.run_async(["z"], feed, lambda *answer: answers.put(answer), "mine") is None
        outputs, data, failure = answers.get(timeout=60)
        assert ([each.tolist() for each in outputs], data, bool(failure)) == (expected, "mine", not expected)


def test_run_async_goes_on_after_the_main_thread_and_after_a_failed_callback(python, model, tmp_path):
    (tmp_path / "m.onnx").write_bytes(model)
    code = """
        import threading, tilewright as tw
        session = tw.InferenceSession("m.onnx", device="cpu")

        def start(turn):
            session.run_async(None, {"x": [[turn] * 3], "ids": [0]}, answer, turn)

        def answer(outputs, turn, failure):
            print(outputs[1].item(), flush=True)
            if turn < 3:
                start(turn + 1)
            raise ValueError

        threading.Thread(target=lambda: (threading.main_thread().join(), start(2))).start()
    """
    assert python(code=code) == "4.0\n6.0\n"


def test_the_other_packages_run_options_are_refused(package, model):
    other = ort if package is tw else tw
    with pytest.raises(TypeError):
        open_session(package, model).run(None, FEED, other.RunOptions())


def test_no_trace_is_lost(model, tmp_path):
    options = options_of(tw, enable_profiling=True, profile_file_prefix=str(tmp_path / "later/é \n{}%s"))
    first, second = (tw.InferenceSession(model, options, device="cpu") for _ in range(2))
    vars(second._profiler).update(stem=first._profiler.stem, absolute_stem=first._profiler.absolute_stem)
    second.run(None, FEED)
    with pytest.raises(tw.Error, match=r"cannot write.*later"):
        second.end_profiling()
    (tmp_path / "later").mkdir()
    paths = [Path(each.end_profiling()) for each in (second, first)]
    assert ["model_run" in path.read_text() for path in paths] == [True, False]


def test_profiling_writes_a_trace(package, model, tmp_path):
    options = options_of(package, enable_profiling=True, profile_file_prefix=str(tmp_path / "trace"))
    session = package.InferenceSession(model, options, ["CPUExecutionProvider"])
    for _ in range(3):
        session.run(None, FEED)
    assert session.get_profiling_start_time_ns() > 0
    with open(session.end_profiling()) as file:
        events = json.load(file)
    runs = [each for each in events if each["name"] == "model_run"]
    nodes = [each for each in events if each["cat"] == "Node"]
    assert len(runs) == 3 and any("Gather" in each["name"] for each in nodes)
    for node in nodes:
        assert node["name"].endswith("_kernel_time") and node["args"]["provider"] == "CPUExecutionProvider"
        assert any(run["ts"] <= node["ts"] <= run["ts"] + run["dur"] for run in runs)
    assert session.run(None, FEED) and session.end_profiling() == ""
    options.profile_file_prefix = str(tmp_path / "unended")
    package.InferenceSession(model, options, ["CPUExecutionProvider"])
    assert len([*tmp_path.glob("unended_*.json")]) == 1


def test_an_initializer_is_replaced(package):
    g = Graph()
    g.output(g.op("Add", g.input("x", [200]), np.zeros(200, np.float32)))
    model, options, ones = g.model(), options_of(package), np.ones(200, np.float32)
    value = package.OrtValue.ortvalue_from_numpy(ones)
    for name in (model.graph.initializer[0].name, "another model's", "x"):
        options.add_initializer(name, value)
    session = package.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    np.testing.assert_array_equal(session.run(None, {"x": ones})[0], 2 * ones)


def test_the_optimized_model_is_written_and_opens(package, model, tmp_path):
    (tmp_path / "out").mkdir()
    onnx.save(
        onnx.load_from_string(model),
        tmp_path / "m.onnx",
        save_as_external_data=package is tw,
        size_threshold=0,
    )
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        package.InferenceSession(
            tmp_path / "m.onnx", options_of(package, optimized_model_filepath=str(tmp_path / "out/o.onnx"))
        )
    assert any("as it is" in str(each.message) for each in warned) == (package is tw)
    assert run(open_session(ort, tmp_path / "out/o.onnx"), None, FEED) == run(
        open_session(ort, model), None, FEED
    )


@pytest.mark.filterwarnings("ignore:.*as it is")
def test_saving_spares_another_models_data(model, tmp_path):
    for scale in (2, 3):
        proto = onnx.load_from_string(model)
        proto.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.float32([scale]), "scale"))
        (tmp_path / str(scale)).mkdir()
        path = tmp_path / f"{scale}/m.onnx"
        onnx.save(proto, path, save_as_external_data=True, location="m.data", size_threshold=0)

    def save(name):
        options = options_of(tw, optimized_model_filepath=str(tmp_path / f"{name}.onnx"))
        tw.InferenceSession(tmp_path / f"{name}/m.onnx", options, device="cpu")

    save(2)
    save(2)
    with pytest.raises(tw.Error, match="another model's"):
        save(3)
    assert run(open_session(ort, tmp_path / "2.onnx"), None, FEED) == run(
        open_session(ort, model), None, FEED
    )


def test_the_optimized_model_may_be_a_module(model, tmp_path):
    tw.InferenceSession(model, options_of(tw, optimized_model_filepath=str(tmp_path / "o.twm")), device="cpu")
    assert run(open_session(tw, tmp_path / "o.twm"), None, FEED) == run(open_session(ort, model), None, FEED)
    with pytest.warns(UserWarning, match="not written"):
        tw.InferenceSession(
            model, options_of(tw, optimized_model_filepath=str(tmp_path / "o.ort")), device="cpu"
        )


def test_what_cannot_be_followed_says_so(model):
    options = tw.SessionOptions()
    with pytest.raises(tw.Error, match="custom ops"):
        options.register_custom_ops_library("libops.so")
    options.add_session_config_entry("ep.context_enable", "1")
    with pytest.warns(UserWarning, match="ep.context_enable"):
        tw.InferenceSession(model, options, device="cpu")
    options = tw.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with pytest.raises(tw.capi.onnxruntime_pybind11_state.EPFail):
        tw.InferenceSession(model, options, [("CUDAExecutionProvider", {"device_id": 999})])


def test_a_session_logs_when_asked(model, capsys):
    for severity in (-1, 1):
        tw.InferenceSession(model, options_of(tw, log_severity_level=severity, logid="mine"), device="cpu")
        assert ("mine] opened <model> on cpu" in capsys.readouterr().err) == (severity == 1)


def test_what_is_set_for_the_whole_process(monkeypatch):
    for name, value in vars(_options.defaults).items():
        monkeypatch.setattr(_options.defaults, name, value)  # so that it is restored
    g, messages = Graph(), []
    g.output(g.op("RandomUniformLike", g.input("x", [4])))
    tw.set_seed(5)
    tw.set_default_logger_callback(lambda *message: messages.append(message), 1)
    sessions = [tw.InferenceSession(g.model(), device="cpu", seed=seed) for seed in (None, 5, 6)]
    unseeded, same, other = (run(each, None, {"x": [0] * 4}) for each in sessions)
    assert unseeded == same != other and len(messages) == 3
    tw.set_global_thread_pool_sizes(10**6, 1)
    with pytest.raises(tw.Error, match="1000000"):
        tw.InferenceSession(g.model(), options_of(tw, use_per_session_threads=False), device="cpu")


def test_the_onnx_backend():
    g = Graph()
    g.output(g.op("Sub", g.input("a", [2]), g.input("b", [2]), name="difference"))
    a, b = np.float32([5, 7]), np.float32([1, 2])
    assert backend.supports_device("CPU") and not backend.supports_device("CUDA:999")
    prepared = backend.prepare(g.model(), "CPU", rtol=1e-3)
    assert prepared.run([a, b])[0].tolist() == prepared.run({"b": b, "a": a})["difference"].tolist() == [4, 5]
    assert backend.run_node(helper.make_node("Sub", ["a", "b"], ["c"]), [a, b])[0].tolist() == [4, 5]
    with pytest.raises(tw.Error, match="2 input"):
        backend.run_model(g.model(), [a])
