"""What one `run` costs from Python when the model does next to nothing, beside ONNX Runtime.

PYTHONPATH=build/python python bench/call_overhead.py
"""

import functools
import timeit

import numpy as np
import onnxruntime
import tilewright
from onnx import TensorProto, helper

CALLS = 10_000


def negations(count: int) -> bytes:
    inputs, outputs = (
        [helper.make_tensor_value_info(f"{side}{i}", TensorProto.FLOAT, ["rows", 4]) for i in range(count)]
        for side in "xy"
    )
    nodes = [helper.make_node("Neg", [f"x{i}"], [f"y{i}"]) for i in range(count)]
    graph = helper.make_graph(nodes, "negations", inputs, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    return bytes(model.SerializeToString())


def main() -> None:
    for count in (1, 12):
        feed = {f"x{i}": np.ones((2, 4), np.float32) for i in range(count)}
        for package in (tilewright, onnxruntime):
            options = package.SessionOptions()
            options.intra_op_num_threads = 1
            session = package.InferenceSession(negations(count), options, ["CPUExecutionProvider"])
            seconds = min(timeit.repeat(functools.partial(session.run, None, feed), number=CALLS))
            print(f"{count:2} inputs and outputs  {package.__name__:12} {seconds / CALLS * 1e6:5.1f} us")


if __name__ == "__main__":
    main()
