"""A model that is wrong, or that cannot be handled, gives one message with the node and the cause."""

import pytest
from harness import Graph, coordinates
from onnx import TensorProto


def test_every_unsupported_op_is_listed(cpu_compiler):
    g = Graph()
    x = g.op("RegexFullMatch", g.op("RegexFullMatch", g.input("x", [4]), name="first"))
    g.output(
        g.op("StringNormalizer", g.op("Tokenizer", x, domain="com.microsoft", name="words"), name="last")
    )
    message = cpu_compiler.error(g)
    assert "RegexFullMatch (2 nodes, such as 'first')" in message
    assert "com.microsoft.Tokenizer (1 node, 'words')" in message
    assert "StringNormalizer (1 node, 'last')" in message


@pytest.mark.parametrize(("opset", "cause"), [(6, "Add before opset 7"), (99, "opset 99 is newer")])
def test_opsets_out_of_range(cpu_compiler, opset, cause):
    g = Graph(opset)
    g.output(g.op("Add", g.input("x", [4]), "x"))
    assert cause in cpu_compiler.error(g)


CASES = [
    ("Relu", [], {"leak": 0.5}, "the attribute 'leak' is not supported"),
    ("Relu", [1.0], {}, "takes at most 1"),
    ("Add", [], {}, "input 1 is missing"),
    ("Add", ["nowhere"], {}, "nothing produces the tensor 'nowhere'"),
    ("Add", ["bad"], {}, "cycle"),
    ("Add", [1], {}, "input 1 is int64"),
    ("Add", [coordinates(4)], {}, "[2, 3] and [4] do not broadcast"),
    ("Not", [], {}, "does not take float32"),
    ("MatMul", [coordinates(4, 5)], {}, "3 and 4"),
    ("Softmax", [], {"axis": 2}, "axis 2 is out of range"),
    ("Softmax", [], {"axis": 0.5}, "wrong type"),
    ("Transpose", [], {"perm": [0, 0]}, "twice"),
    ("Reshape", [[4, 2]], {}, "6 and 8"),
    ("Reshape", [[-1, -1]], {}, "negative"),
    ("Reshape", [[1] * 11 + [2, 3]], {}, "limit of 12"),
    ("Expand", [[2**40, 2**40, 1, 1]], {}, "overflows"),
    ("Gather", [5], {}, "index 5 is out of range"),
    ("Slice", [[0], [1], [0], [0]], {}, "step is 0"),
    ("Pad", [[1, 1, 1, 1]], {"mode": "mirror"}, "mode = 'mirror' is not supported"),
    ("Cast", [], {"to": TensorProto.STRING}, "string is not supported"),
    ("Einsum", [], {"equation": "ij->ik"}, "no operand has"),
]


@pytest.mark.parametrize(("op_type", "operands", "attributes", "cause"), CASES, ids=[c[0] for c in CASES])
def test_a_bad_node_is_named_with_its_cause(cpu_compiler, op_type, operands, attributes, cause):
    g = Graph()
    g.output(g.op(op_type, g.input("x", [2, 3]), *operands, name="bad", **attributes))
    message = cpu_compiler.error(g)
    assert "model1.onnx: node 'bad'" in message
    assert cause in message


def test_a_newer_opset_is_named_even_where_its_op_is_unknown(cpu_compiler):
    g = Graph(30)
    g.output(g.op("Novelty", g.input("x", [4])))
    assert "opset 30 is newer than 29" in cpu_compiler.error(g)
