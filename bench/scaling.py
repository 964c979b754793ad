"""Compiles graphs of several shapes at two sizes, and shows how processor time and memory grow."""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

WIDTH = 16


class Graph:
    def __init__(self, rows: int | str = 4) -> None:
        self.nodes: list[NodeProto] = []
        self.weights: list[TensorProto] = []
        self.inputs: list[ValueInfoProto] = []
        self.random = np.random.default_rng(0)
        self.x = self.input(rows)

    def input(self, rows: int | str) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [rows, WIDTH]))
        return name

    def constant(self, array: np.ndarray) -> str:
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape: int) -> str:
        return self.constant(self.random.standard_normal(shape, np.float32))

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def serialize(self, outputs: Sequence[str]) -> bytes:
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "scaling", self.inputs, results, self.weights)
        return bytes(
            helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]).SerializeToString()
        )


def chain(count: int) -> bytes:
    """Elementwise ops in a row."""
    g = Graph()
    y = g.x
    while len(g.nodes) < count:
        y = g.op("Abs", g.op("Mul", g.op("Relu", g.op("Add", y, g.x)), g.x))
    return g.serialize([y])


def fan(count: int) -> bytes:
    """Branches of one input, which are all alive until one node joins them."""
    g = Graph()
    branches = [g.op("Relu", g.op("MatMul", g.x, g.weight(WIDTH, WIDTH))) for _ in range(count // 2)]
    return g.serialize([g.op("Concat", *branches, axis=0)])


def layers(count: int) -> bytes:
    """Residual layers, each with weights of its own."""
    g = Graph()
    y = g.x
    while len(g.nodes) < count:
        hidden = g.op("Relu", g.op("Add", g.op("MatMul", y, g.weight(WIDTH, WIDTH)), g.weight(WIDTH)))
        y = g.op("Add", y, g.op("Softmax", hidden))
    return g.serialize([y])


def dynamic(count: int) -> bytes:
    """Layers over a dynamic number of rows, with the shape arithmetic that exporters write."""
    g = Graph("rows")
    y = g.x
    while len(g.nodes) < count:
        rows = g.op("Shape", y, end=1)
        split = g.op("Reshape", y, g.op("Concat", rows, g.constant(np.array([4, 4])), axis=0))
        merged = g.op("Reshape", g.op("Transpose", split, perm=[0, 2, 1]), g.op("Shape", y))
        y = g.op("Add", y, g.op("Relu", g.op("MatMul", merged, g.weight(WIDTH, WIDTH))))
    return g.serialize([y])


def outputs(count: int) -> bytes:
    """Many small models side by side, each with an input and an output of its own."""
    g = Graph()
    results = []
    while len(g.nodes) < count:
        y = g.input("rows")
        for _ in range(5):
            y = g.op("Relu", g.op("MatMul", y, g.weight(WIDTH, WIDTH)))
        results.append(y)
    return g.serialize(results)


SHAPES: dict[str, Callable[[int], bytes]] = {f.__name__: f for f in (chain, fan, layers, dynamic, outputs)}


def save(shape: str, count: int, path: Path) -> None:
    path.write_bytes(SHAPES[shape](count))


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds of processor time, and the peak resident MiB. Both include the code generator."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(errors)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    build = Path(os.environ.get("TILEWRIGHT_BUILD", Path(__file__).resolve().parents[1] / "build"))
    parser.add_argument("--shapes", default=",".join(SHAPES), help="the graphs, between commas")
    parser.add_argument(
        "--nodes", type=int, default=10_000, help="the smaller size; the other is ten times it"
    )
    parser.add_argument("--target", default="cpu:native")
    options = parser.parse_args()
    sizes = options.nodes, 10 * options.nodes
    print(
        f"| Graph | {sizes[0]:,} nodes | {sizes[1]:,} nodes | Time grows | Memory grows |\n|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        model, module = Path(folder) / "model.onnx", Path(folder) / "model.twm"
        command = [str(build / "bin" / "tilewright"), "compile", str(model), "-o", str(module), "--no-cache"]
        for shape in options.shapes.split(","):
            costs = []
            for count in sizes:
                # A child starts with its parent's peak memory, so the graph is built in another process.
                with ProcessPoolExecutor(1) as builder:
                    builder.submit(save, shape, count, model).result()
                costs.append(measure([*command, "--target", options.target]))
            cells = [f"{seconds:.1f} s, {mebibytes:.0f} MiB" for seconds, mebibytes in costs]
            cells += [f"{large / small:.1f}x" for small, large in zip(*costs, strict=True)]
            print(f"| {shape} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
