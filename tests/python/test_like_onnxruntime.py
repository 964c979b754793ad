"""The same calls go to both packages, and must give the same answers."""

import numpy as np
import onnxruntime as ort
import pytest
import tilewright as tw
from harness import Graph
from onnx import TensorProto, helper, numpy_helper
from tilewright import backend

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
