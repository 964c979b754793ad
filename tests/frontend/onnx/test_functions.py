"""Model-local functions are expanded where they are called."""

import numpy as np
from harness import Graph, normal
from onnx import AttributeProto, helper

X = np.float32([-4, 9])


def function(name, nodes, inputs=("a",), outputs=("b",), opset=20, overload=None, **attributes):
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    defaults = [helper.make_attribute(key, value) for key, value in attributes.items()]
    return helper.make_function(
        "local", name, inputs, outputs, nodes, imports, attribute_protos=defaults, overload=overload
    )


def node(op_type, inputs="a", outputs="b", references=None, **attributes):
    """Tensors have names of one letter."""
    made = helper.make_node(op_type, list(inputs), list(outputs), **attributes)
    for name, target in (references or {}).items():
        made.attribute.add(name=name, ref_attr_name=target, type=AttributeProto.FLOAT)
    return made


def model_of(g, *functions):
    model = g.model()
    model.functions.extend(functions)
    return model


def check(compiler, g, *functions):
    compiler.compile(model_of(g, *functions)).check(g.feeds, g.expected)


def test_an_attribute_comes_from_the_call_or_the_nearest_default(cpu_compiler):
    leak = node("LeakyRelu", references={"alpha": "slope"})
    passes_on = node("Inner", domain="local", references={"slope": "rate"})
    g = Graph()
    x = g.given(X)
    for name, attributes, slope in [
        ("Bare", {}, 0.01),
        ("Inner", {}, 0.5),
        ("Inner", {"slope": 2.0}, 2),
        ("Outer", {}, 0.5),
        ("Outer", {"rate": 0.25}, 0.25),
    ]:
        g.expect(g.op(name, x, domain="local", **attributes), np.float32([-4 * slope, 9]))
    functions = function("Outer", [passes_on]), function("Inner", [leak], slope=0.5), function("Bare", [leak])
    check(cpu_compiler, g, *functions)


def test_inputs_and_outputs_may_be_left_out_or_passed_through(cpu_compiler):
    limit = function("Limit", [node("Clip", "alh", "b")], inputs="alh", outputs="ba")
    g = Graph()
    x = g.given(X, name="b")  # the name of a tensor inside the function
    g.expect(g.op("Limit", x, domain="local"), X)
    limited, same = g.op("Limit", x, None, 3.0, domain="local", outputs=2)
    g.expect(limited, np.float32([-4, 3]))
    g.expect(same, X)
    check(cpu_compiler, g, limit)


def test_each_function_has_its_own_opset(cpu_compiler):
    g = Graph()
    x = normal(2, 3, 4)
    for name, axes in [("Old", (1, 2)), ("New", 2)]:
        g.expect(g.op(name, g.given(x), domain="local"), np.exp(x) / np.exp(x).sum(axes, keepdims=True))
    check(cpu_compiler, g, function("Old", [node("Softmax")], opset=11), function("New", [node("Softmax")]))


def test_overloads_are_told_apart(cpu_compiler):
    g = Graph()
    g.expect(g.op("F", g.given(X), domain="local"), -X)
    g.expect(g.op("F", g.given(X), domain="local", overload="size"), abs(X))
    check(cpu_compiler, g, function("F", [node("Neg")]), function("F", [node("Abs")], overload="size"))


def branches(*nodes):
    graphs = [helper.make_graph([n], "side", [], [helper.make_empty_tensor_value_info("t")]) for n in nodes]
    return node("If", "c", then_branch=graphs[0], else_branch=graphs[1])


def test_a_subgraph_sees_its_functions_attributes_and_may_call_another(cpu_compiler):
    choice = branches(node("LeakyRelu", "a", "t", {"alpha": "slope"}), node("Flip", "a", "t", domain="local"))
    g = Graph()
    for condition, expected in [(True, np.float32([-8, 9])), (False, -X)]:
        g.expect(
            g.op("Choose", g.given(X), g.given(np.array(condition)), domain="local", slope=2.0), expected
        )
    check(cpu_compiler, g, function("Choose", [choice], inputs="ac"), function("Flip", [node("Neg")]))


def test_recursion_is_refused(cpu_compiler):
    g = Graph()
    g.output(g.op("Ping", g.given(X), domain="local"))
    ping, pong = (
        function("Ping", [node("Pong", domain="local")]),
        function("Pong", [node("Ping", domain="local")]),
    )
    assert "recursive" in cpu_compiler.error(model_of(g, ping, pong))


def test_unsupported_ops_are_listed_from_functions_and_subgraphs(cpu_compiler):
    choice = branches(
        node("StringSplit", "a", "t", name="wrap"), node("Adam", "a", "t", domain="training", name="step")
    )
    g = Graph()
    y = g.op("Choose", g.given(X), np.array(True), domain="local", name="first")
    g.output(g.op("StringConcat", g.op("Choose", y, np.array(False), domain="local"), 0, name="last"))
    message = cpu_compiler.error(model_of(g, function("Choose", [choice], inputs="ac")))
    assert "StringSplit (2 nodes, such as 'first/wrap')" in message
    assert "training.Adam (2 nodes, such as 'first/step')" in message
    assert "StringConcat (1 node, 'last')" in message
