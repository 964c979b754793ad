"""Models that nest as deep as the limits allow compile on a thread with a stack of 64 KB."""

SMALL_STACK = """
import threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import onnx
import tilewright as tw
from harness import Graph
from onnx import helper
from tilewright.ir import Module, PassManager

def length_prefixed(number, data):
    size, digits = len(data), b""
    while size > 127:
        size, digits = size >> 7, digits + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + digits + bytes([size]) + data

def branch(nodes, output):
    return helper.make_graph(nodes, "", [], [helper.make_empty_tensor_value_info(output)]).SerializeToString()

# Joined as bytes, since the protobuf library has a lower limit on nesting.
def nested_ifs(depth):
    inner = branch([helper.make_node("Neg", ["x"], ["y0"])], "y0")
    for level in range(1, depth + 1):
        other = branch([helper.make_node("Abs", ["x"], [f"z{level}"])], f"z{level}")
        node = helper.make_node("If", ["c"], [f"y{level}"]).SerializeToString()
        for name, graph in (("then_branch", inner), ("else_branch", other)):
            head = onnx.AttributeProto(name=name, type=onnx.AttributeProto.GRAPH).SerializeToString()
            node += length_prefixed(5, head + length_prefixed(6, graph))
        inner = length_prefixed(1, node) + branch([], f"y{level}")
    g = Graph()
    g.input("x", [3]), g.input("c", [], bool)
    opset = onnx.ModelProto(ir_version=10, opset_import=[helper.make_opsetid("", 20)]).SerializeToString()
    return opset + length_prefixed(7, inner + g.graph().SerializeToString())

def nested_regions(depth):
    return (
        "func.func @main(%c: tensor<i1>, %x: memref<3xf32>) { %t = tensor.extract %c[] : tensor<i1>"
        + " scf.if %t {" * depth + "}" * depth + " return }"
    )

def work(model, text):
    session = tw.InferenceSession(model, device="cpu", no_cache=True)
    assert session.run(None, {"x": np.ones(3, np.float32), "c": np.array(True)})[0].sum() == -3
    module = Module.parse(text)
    assert str(module).count("scf.if") == 195
    PassManager.parse("builtin.module(canonicalize,cse)").run(module)

model = nested_ifs(31)
threading.stack_size(64 << 10)
with ThreadPoolExecutor(1) as pool:
    pool.submit(work, model, nested_regions(195)).result()
"""


def test_the_deepest_nesting(python):
    python(code=SMALL_STACK)
