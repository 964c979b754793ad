"""A short way to write ONNX models."""

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator


class Graph:
    """Tensors go by their names:

    g = Graph()
    g.output(g.op("Relu", g.op("MatMul", g.input("x", ["rows", 8]), weights)))
    """

    def __init__(self, opset=20):
        self.opset, self.prefix, self.subgraph_count = opset, "", 0
        self.nodes, self.inputs, self.initializers, self.outputs = [], [], [], []
        self.feeds, self.expected = {}, {}

    def input(self, name, shape, dtype=np.float32):
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def given(self, array, shape=None, name=None):
        """An input that is fed `array`. `shape` may declare dynamic dimensions."""
        array = np.asarray(array)
        name = self.input(name or f"input{len(self.inputs)}", shape or array.shape, array.dtype)
        self.feeds[name] = array
        return name

    def constant(self, value):
        """Python's floats become float32, and its integers int64."""
        array = np.asarray(value)
        if not isinstance(value, (np.ndarray, np.generic)) and array.dtype == np.float64:
            array = array.astype(np.float32)
        name = f"{self.prefix}constant{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def op(self, op_type, *inputs, outputs=1, name=None, **attributes):
        """An input is a name, a constant, or None where it is left out. Several outputs come as a list."""
        name = name or f"{self.prefix}{op_type}{len(self.nodes)}"
        operands = ["" if x is None else x if isinstance(x, str) else self.constant(x) for x in inputs]
        results = [name if outputs == 1 else f"{name}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op_type, operands, results, name, **attributes))
        return results[0] if outputs == 1 else results

    def output(self, *names):
        self.outputs.extend(names)

    def expect(self, name, array):
        """An output whose value is stated here and not taken from the reference evaluator."""
        self.output(name)
        self.expected[name] = np.asarray(array)

    def subgraph(self, build, *dtypes, scalars=0):
        """A branch or a body. `build` takes a new graph and one input per dtype, and returns the outputs.

        Only the first `scalars` inputs have a declared shape.
        """
        self.subgraph_count += 1
        inner = Graph(self.opset)
        inner.prefix = f"{self.prefix}graph{self.subgraph_count}/"
        inputs = [
            inner.input(f"{inner.prefix}input{i}", [] if i < scalars else None, dtype)
            for i, dtype in enumerate(dtypes)
        ]
        results = build(inner, *inputs)
        inner.output(
            *(inner.op("Identity", x) for x in (results if isinstance(results, tuple) else [results]))
        )
        return inner.graph()

    def graph(self):
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        return helper.make_graph(self.nodes, "test", self.inputs, outputs, self.initializers)

    def model(self):
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(self.graph(), opset_imports=opsets, ir_version=10)

    def reference(self, feeds):
        """The outputs by name, from onnx's evaluator where none was stated."""
        if set(self.outputs) == set(self.expected):
            return self.expected
        model = self.model()
        del model.graph.node[:]
        read = {name for node in self.nodes for name in node.input}
        model.graph.node.extend(n for n in self.nodes if set(n.output) - (set(self.expected) - read))
        wanted = [name for name in self.outputs if name not in self.expected]
        with np.errstate(all="ignore"):
            evaluated = ReferenceEvaluator(model).run(wanted, feeds)
        return dict(zip(wanted, evaluated, strict=True)) | self.expected


class PeerGraph(Graph):
    """Checked against ONNX Runtime, for what onnx's evaluator leaves out."""

    def reference(self, feeds):
        onnxruntime = pytest.importorskip("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 3, 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(self.model().SerializeToString(), options)
        results = session.run(self.outputs, {name: np.asarray(array) for name, array in feeds.items()})
        return dict(zip(self.outputs, results, strict=True)) | self.expected


def contrib(g, op_type, *inputs, **attributes):
    return g.op(op_type, *inputs, domain="com.microsoft", **attributes)
