"""Which nodes the provider takes, and that the two sides together give ONNX Runtime's results."""

import numpy as np
import pytest
from harness import Graph, normal
from harness.provider import VERSION, assert_same, check_division, open_session, run_divided
from onnx import TensorProto, helper, shape_inference


def layer(g, x, width=24):
    return g.op("Relu", g.op("MatMul", x, normal(width, width) + len(g.nodes) / 64))


def rows(*counts, width=24):
    return [{"x": normal(count, width)} for count in counts]


def test_a_whole_model_is_one_part_for_all_sizes():
    g = Graph()
    g.output(g.op("Softmax", layer(g, layer(g, g.input("x", ["rows", 24])))))
    assert check_division(g.model(), *rows(1, 67, 0, 5)) == (1, set())


def test_a_path_through_their_node_divides_ours():
    g = Graph()
    hidden = layer(g, g.input("x", ["rows", 24]))
    text = g.op("Cast", g.op("Floor", hidden), to=TensorProto.STRING)
    g.output(text, g.op("Add", layer(g, g.op("Cast", text, to=TensorProto.FLOAT)), hidden))
    assert check_division(g.model(), *rows(3, 9)) == (2, {"Cast"})


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs_are_divided_without_cycles(seed):
    random = np.random.default_rng(seed)
    g = Graph()
    values = [g.input("x", ["rows", 24])]
    for _ in range(14):
        values.append(g.op(random.choice(["Add", "Max", "Sub"]), *map(str, random.choice(values[-5:], 2))))
    g.output(*(each for each in values if all(each not in node.input for node in g.nodes)))
    parts, theirs = check_division(g.model(), *rows(3), provider={"exclude": "Sub"})
    assert parts and theirs == {"Sub"}


def test_a_node_that_needs_a_bound_input_is_theirs():
    g = Graph()
    summed = g.op("CumSum", layer(g, g.input("x", ["rows", 24])), g.input("axis", [1], np.int64))
    g.output(layer(g, summed))
    feeds = [{"x": normal(5, 24), "axis": np.array([axis])} for axis in (0, 1)]
    model = g.model()
    for node in model.graph.node:
        node.name = "same" if node.op_type == "CumSum" else ""
    assert check_division(model, *feeds) == (2, {"CumSum"})


def test_an_input_of_any_rank_is_theirs():
    g = Graph()
    g.output(g.op("Tanh", g.input("y", None)), layer(g, g.input("x", ["rows", 24])))
    feeds = [{"x": normal(2, 24), "y": y} for y in (normal(3), normal(2, 3), np.array(1, np.float32))]
    assert check_division(g.model(), *feeds) == (1, {"Tanh"})


def test_a_rank_that_onnxruntime_loses_is_found():
    g = Graph()
    scale = {"domain": "ai.onnx.ml", "offset": [1.0], "scale": [0.5]}
    first = layer(g, g.op("Scaler", g.input("x", ["rows", 24]), **scale))
    g.output(g.op("Add", first, layer(g, g.op("Scaler", first, **scale))))
    model = g.model()
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    assert check_division(model, *rows(1, 4)) == (2, {"Scaler"})


def test_a_rank_that_would_be_guessed_is_theirs():
    g = Graph()
    g.output(g.op("Squeeze", layer(g, g.input("x", ["rows", 24]))))
    assert check_division(g.model(), *rows(1, 4)) == (1, {"Squeeze"})


def test_sizes_that_depend_on_data():
    g = Graph()
    found = g.op("NonZero", layer(g, g.input("x", ["rows", 24])))
    g.output(found, g.op("ReduceSum", found))
    assert check_division(g.model(), *rows(7, 2), {"x": np.zeros((3, 24), np.float32)}) == (1, set())


def test_a_sequence_stays_on_one_side():
    g = Graph()
    x = layer(g, g.input("x", ["rows", 24]))
    g.output(g.op("ConcatFromSequence", g.op("SequenceConstruct", x, x), axis=0))
    assert check_division(g.model(), *rows(3)) == (1, set())
    g.output(g.op("SequenceConstruct", x))
    assert check_division(g.model(), *rows(3)) == (1, {"SequenceConstruct"})


def test_a_quantized_weight_goes_with_its_reader():
    g = Graph(opset=21)
    codes = np.arange(64 * 64) % 15 - 7
    g.initializers.append(helper.make_tensor("codes", TensorProto.INT4, [64, 64], codes))
    weights = g.op("DequantizeLinear", "codes", 0.25)
    g.output(g.op("MatMul", g.op("Erf", g.input("x", ["rows", 64])), weights))
    feed = {"x": normal(3, 64)}
    [[result]], *division = run_divided(g.model(), [feed], {"exclude": "Erf"})
    assert division == [1, {"Erf"}]
    assert_same([result], list(g.reference(feed).values()))


def test_an_initializer_can_be_overridden():
    g = Graph()
    bias = g.constant(normal(24))
    g.input(bias, [24])
    g.output(g.op("Add", layer(g, g.input("x", ["rows", 24])), bias))
    assert check_division(g.model(), *rows(2), {"x": normal(2, 24), bias: np.ones(24, "f")}) == (1, set())


def test_a_function_of_the_model_is_taken_once_it_is_inlined():
    body = [helper.make_node("Mul", ["a", "a"], ["b"]), helper.make_node("Tanh", ["b"], ["c"])]
    g = Graph()
    g.output(layer(g, g.op("Own", layer(g, g.input("x", ["rows", 24])), domain="own")))
    model = g.model()
    model.functions.append(helper.make_function("own", "Own", ["a"], ["c"], body, model.opset_import))
    model.opset_import.append(helper.make_opsetid("own", 1))
    assert check_division(model, *rows(3)) == (1, set())


def loop_model(step):
    g = Graph()
    x = layer(g, g.input("x", ["rows", 24]))
    weights = g.constant(normal(24, 24) / 8)

    def body(inner, _, going, state):
        return going, step(inner, inner.op("Add", inner.op("MatMul", state, weights), x))

    turns = g.op("Squeeze", g.input("turns", [1], np.int64))
    graph = g.subgraph(body, np.int64, np.bool_, np.float32, scalars=2)
    graph.input[2].CopyFrom(
        helper.make_tensor_value_info(graph.input[2].name, TensorProto.FLOAT, ["rows", 24])
    )
    g.output(g.op("Loop", turns, True, x, body=graph))
    return g.model(), [{"x": normal(3, 24), "turns": np.array([count])} for count in (0, 4)]


def test_a_loop_is_compiled_with_its_body():
    model, feeds = loop_model(lambda g, x: g.op("Tanh", x))
    assert check_division(model, *feeds) == (1, set())


def test_an_initializer_that_a_loop_reads_can_be_overridden():
    model, feeds = loop_model(lambda g, x: g.op("Tanh", x))
    weights = model.graph.initializer[1]
    model.graph.input.append(helper.make_tensor_value_info(weights.name, weights.data_type, weights.dims))
    check_division(model, feeds[1], feeds[1] | {weights.name: np.eye(24, dtype=np.float32)})


def test_the_body_of_their_loop_is_divided():
    model, feeds = loop_model(lambda g, x: g.op("Tanh", g.op("Erf", x)))
    parts, theirs = check_division(model, *feeds, provider={"exclude": "Erf"})
    assert (parts, theirs) == (3, {"Loop", "Erf"}) if VERSION >= (1, 25) else parts == 1


def test_a_branch_reads_what_only_it_needs():
    g = Graph()
    x = g.input("x", ["rows", 24])
    branches = {"then_branch": g.subgraph(lambda inner: layer(inner, x))}
    branches["else_branch"] = g.subgraph(lambda inner: inner.op("Neg", x))
    g.output(g.op("If", g.input("choice", [1], np.bool_), **branches))
    feeds = [{"x": normal(3, 24), "choice": np.array([choice])} for choice in (True, False)]
    parts, theirs = check_division(g.model(), *feeds)
    assert (parts, theirs) == (1, set()) if VERSION >= (1, 27) else "If" in theirs


def test_the_log_tells_why_a_node_is_theirs(capfd):
    g = Graph()
    g.output(g.op("Cast", layer(g, g.input("x", [2, 24])), to=TensorProto.STRING, name="spell"))
    open_session(g.model(), log_severity_level=1)
    log = capfd.readouterr().err
    assert "leaves 'spell' (Cast) to ONNX Runtime: 'spell' has the type string" in log
    assert "takes 2 of 3 nodes, in 1 part" in log


@pytest.mark.filterwarnings("ignore")
def test_a_scikit_learn_pipeline_is_shared():
    skl2onnx = pytest.importorskip("skl2onnx")
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    x = normal(90, 24)
    labels = np.array(["ash", "elm", "oak"])[x[:, :3].argmax(1)]
    pipeline = make_pipeline(StandardScaler(), MLPClassifier((32, 16), max_iter=30, random_state=0)).fit(
        x, labels
    )
    model = skl2onnx.to_onnx(pipeline, x[:1])
    parts, theirs = check_division(model, {"X": x}, {"X": x[:1]})
    assert parts == 1
    assert {"Scaler", "ArrayFeatureExtractor", "ZipMap"} <= theirs
    assert not theirs & {"MatMul", "Gemm", "FusedGemm", "Relu", "Softmax"}
    np.testing.assert_array_equal(open_session(model).run(None, {"X": x})[0], pipeline.predict(x))


@pytest.mark.filterwarnings("ignore")
def test_a_scikit_learn_pipeline_of_text_is_shared():
    skl2onnx = pytest.importorskip("skl2onnx")
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline

    texts = np.array(["ash elm", "oak oak ash", "yew", "elm yew oak"])
    pipeline = make_pipeline(
        TfidfVectorizer(), MLPRegressor(hidden_layer_sizes=(8,), max_iter=5, random_state=0)
    )
    types = [("X", skl2onnx.common.data_types.StringTensorType([None]))]
    options = {TfidfVectorizer: {"locale": "C"}}
    model = skl2onnx.to_onnx(pipeline.fit(texts, range(4)), initial_types=types, options=options)
    parts, theirs = check_division(model, {"X": texts}, {"X": texts[:1]})
    assert parts and "TfIdfVectorizer" in theirs
    assert not theirs & {"MatMul", "Gemm", "FusedGemm", "Relu"}


@pytest.mark.parametrize(
    "op_type, shape, attributes",
    [
        ("ArrayFeatureExtractor", [4], {}),
        ("ArrayFeatureExtractor", [2, 3, 4], {}),
        ("FeatureVectorizer", [3, 4], {"inputdimensions": [4]}),
        ("Imputer", [4], {"imputed_value_floats": [1.0]}),
        (
            "LinearClassifier",
            [3, 2],
            {
                "coefficients": [1.0, 2, 3, -4],
                "intercepts": [0.0, 1],
                "classlabels_ints": [0, 1],
                "outputs": 2,
            },
        ),
        ("LinearRegressor", [2], {"coefficients": [1.0, 2], "intercepts": [0.0]}),
        ("Normalizer", [3, 4], {"norm": "L2"}),
        ("OneHotEncoder", [3, 4], {"cats_int64s": [0, 1]}),
    ],
)
def test_the_rank_after_their_op_is_right(op_type, shape, attributes):
    g = Graph()
    x = g.op("Scaler", g.input("x", shape), domain="ai.onnx.ml", offset=[0.0], scale=[1.0])
    more = [np.array([0, 2])] if op_type == "ArrayFeatureExtractor" else []
    results = g.op(op_type, x, *more, domain="ai.onnx.ml", **attributes)
    g.output(*(g.op("Neg", each) for each in ([results] if isinstance(results, str) else results)))
    model = g.model()
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    assert check_division(model, {"x": normal(*shape)}) == (1, {"Scaler", op_type})


def test_a_node_that_is_refused_after_its_import_is_theirs(tmp_path, capfd):
    """No CUDA kernel takes that many sizes, which shows only when its code is generated."""
    g = Graph()
    sizes = [g.op("Size", g.input(f"x{i}", [f"{axis}{i}" for axis in "abcdefghijkl"])) for i in range(43)]
    joined = g.op("Concat", *(g.op("Unsqueeze", size, [0]) for size in sizes), axis=0)
    g.output(g.op("Cast", joined, to=TensorProto.FLOAT))
    g.output(layer(g, g.op("Erf", g.op("Neg", g.input("x", ["rows", 24])))))
    compiled = tmp_path / "compiled.onnx"
    entries = {"ep.context_enable": 1, "ep.context_file_path": compiled}
    open_session(
        g.model(), {"targets": "cuda:sm_80,cpu:native", "exclude": "Erf"}, entries, log_severity_level=2
    )
    assert "over CUDA's limit of 512" in capfd.readouterr().err
    feed = {f"x{i}": np.ones([1] * 11 + [i + 1], np.float32) for i in range(43)} | rows(3)[0]
    [results], parts, theirs = run_divided(compiled, [feed])
    assert_same(results, open_session(g.model(), False).run(None, feed))
    assert "Cast" in theirs and "MatMul" not in theirs
    assert len(list(tmp_path.glob("*.twm"))) == parts


@pytest.mark.parametrize("declared", [[1, 5, 24], ["batch", 5, 24]])
@pytest.mark.parametrize("first", ["Erf", "Tanh"])
def test_sizes_that_are_declared_for_an_input_that_was_made_dynamic(declared, first):
    g = Graph()
    hidden = layer(g, g.op(first, g.input("x", declared)))
    g.output(g.op("Add", layer(g, g.op("Erf", g.op("Erf", hidden))), hidden))
    model = shape_inference.infer_shapes(g.model())
    for dim, name in zip(model.graph.input[0].type.tensor_type.shape.dim, ["batch", "length"], strict=False):
        dim.dim_param = name
    feeds = [{"x": normal(*shape, 24)} for shape in [(1, 5), (3, 7)]]
    assert check_division(model, *feeds, provider={"exclude": "Erf"}) == (2, {"Erf"})


@pytest.mark.skipif(VERSION < (1, 25), reason="this ONNX Runtime may present a body as a main graph")
def test_what_their_loop_carries_may_outgrow_its_declaration():
    g = Graph()

    def step(inner, _, going, state):
        return going, inner.op("Erf", inner.op("Concat", state, inner.op("Tanh", state), axis=0))

    body = g.subgraph(step, np.int64, np.bool_, np.float32, scalars=2)
    body.input[2].CopyFrom(helper.make_tensor_value_info(body.input[2].name, TensorProto.FLOAT, [1, 24]))
    g.output(g.op("Loop", 3, True, g.input("x", [1, 24]), body=body))
    assert check_division(g.model(), *rows(1), provider={"exclude": "Erf"})[1] >= {"Loop", "Erf"}
