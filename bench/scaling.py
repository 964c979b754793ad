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
from bindings import COMMAND
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

WIDTH = 16
END = 2**63 - 1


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

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values))

    def rows(self, x: str, start: int, end: int) -> str:
        return self.op("Slice", x, self.integers(start), self.integers(end))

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


def shifted_layers(count: int, shift: Callable[[Graph, str], str]) -> bytes:
    """Layers of x + Linear(shift(x)), where the shift moves a dynamic number of rows down by one."""
    g = Graph("rows")
    y = g.x
    while len(g.nodes) < count:
        y = g.op("Add", y, g.op("MatMul", shift(g, y), g.weight(WIDTH, WIDTH)))
    return g.serialize([y])


def rolls(count: int) -> bytes:
    return shifted_layers(count, lambda g, x: g.op("Concat", g.rows(x, -1, END), g.rows(x, 0, -1), axis=0))


def pads(count: int) -> bytes:
    return shifted_layers(count, lambda g, x: g.op("Pad", g.rows(x, 0, -1), g.integers(1, 0, 0, 0)))


def cats(count: int) -> bytes:
    return shifted_layers(count, lambda g, x: g.op("Concat", g.rows(x, 0, 1), g.rows(x, 0, -1), axis=0))


def crops(count: int) -> bytes:
    """As in WaveNet, each layer loses rows, and its shortcut is cropped to match."""
    g = Graph("rows")
    y = g.x
    while len(g.nodes) < count:
        hidden = g.op("MatMul", g.op("Pad", y, g.integers(-2, 0, 0, 0)), g.weight(WIDTH, WIDTH))
        start = g.op("Neg", g.op("Shape", hidden, end=1))
        y = g.op("Add", hidden, g.op("Slice", y, start, g.integers(END)))
    return g.serialize([y])


def windows(count: int) -> bytes:
    """As in Swin, each layer pads its rows to whole windows, works on those, and crops them again."""
    g = Graph("rows")
    y, window = g.x, g.integers(7)
    while len(g.nodes) < count:
        rows = g.op("Shape", y, end=1)
        missing = g.op("Mod", g.op("Sub", window, g.op("Mod", rows, window)), window)
        padded = g.op("Pad", y, g.op("Concat", g.integers(0, 0), missing, g.integers(0), axis=0))
        rolled = g.op("Concat", g.rows(padded, 3, END), g.rows(padded, 0, 3), axis=0)
        mixed = g.op("MatMul", g.weight(7, 7), g.op("Reshape", rolled, g.integers(-1, 7, WIDTH)))
        y = g.op("Add", y, g.op("Slice", g.op("Reshape", mixed, g.integers(-1, WIDTH)), g.integers(0), rows))
    return g.serialize([y])


def ragged(count: int) -> bytes:
    """Inputs that each have a number of rows of their own, in one Concat."""
    g = Graph("rows")
    return g.serialize([g.op("Concat", g.x, *(g.input(f"rows{i}") for i in range(count)), axis=0)])


def waves(count: int) -> bytes:
    """A chain of costly elementwise ops, each of whose results is read twice."""
    g = Graph()
    y = g.x
    while len(g.nodes) < count:
        y = g.op("Mul", g.op("Sin", y), g.op("Cos", y))
    return g.serialize([y])


def branches(count: int) -> bytes:
    """Ifs in a row, each of which tests what the one before it gave."""
    g = Graph()
    y, zero = g.x, g.constant(np.zeros((), np.float32))

    def branch(op_type: str) -> GraphProto:
        name = f"{op_type}{len(g.nodes)}"
        results = [helper.make_empty_tensor_value_info(name)]
        return helper.make_graph([helper.make_node(op_type, [y], [name])], name, [], results)

    while len(g.nodes) < count:
        is_positive = g.op("Greater", g.op("ReduceSum", y, keepdims=0), zero)
        y = g.op("If", is_positive, then_branch=branch("Neg"), else_branch=branch("Relu"))
    return g.serialize([y])


def unrolled(count: int) -> bytes:
    """The steps of a recurrent layer, written out, with every state kept for one Concat."""
    g = Graph("rows")
    state, states, recurrent = g.x, [], g.weight(WIDTH, WIDTH)
    steps = g.op("MatMul", g.x, g.weight(count // 5, WIDTH, WIDTH))
    for step in range(count // 5):
        given = g.op("Gather", steps, g.constant(np.array(step)))
        state = g.op("Tanh", g.op("Add", given, g.op("MatMul", state, recurrent)))
        states.append(g.op("Unsqueeze", state, g.integers(1)))
    return g.serialize([g.op("Concat", *states, axis=1)])


GRAPHS = (
    chain,
    fan,
    layers,
    dynamic,
    outputs,
    rolls,
    pads,
    cats,
    crops,
    windows,
    ragged,
    waves,
    branches,
    unrolled,
)
SHAPES: dict[str, Callable[[int], bytes]] = {f.__name__: f for f in GRAPHS}
# Each layer of these has a size of its own, and so kernels of its own, which cost far more than nodes do.
FEWER_NODES = {"crops": 20}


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
    parser.add_argument("--shapes", default=",".join(SHAPES), help="the graphs, between commas")
    parser.add_argument(
        "--nodes", type=int, default=3_000, help="the smaller size; the other is ten times it"
    )
    parser.add_argument("--target", default="cpu:native")
    options = parser.parse_args()
    print("| Graph | Nodes | Cost | With ten times as many | Time grows | Memory grows |")
    print("|---|---:|---|---|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        model, module = Path(folder) / "model.onnx", Path(folder) / "model.twm"
        command = [str(COMMAND), "compile", str(model), "-o", str(module), "--no-cache"]
        for shape in options.shapes.split(","):
            costs, nodes = [], options.nodes // FEWER_NODES.get(shape, 1)
            for count in (nodes, 10 * nodes):
                # A child starts with its parent's peak memory, so the graph is built in another process.
                with ProcessPoolExecutor(1) as builder:
                    builder.submit(save, shape, count, model).result()
                costs.append(measure([*command, "--target", options.target]))
            cells = [f"{seconds:.1f} s, {mebibytes:.0f} MiB" for seconds, mebibytes in costs]
            cells += [f"{large / small:.1f}x" for small, large in zip(*costs, strict=True)]
            print(f"| {shape} | {nodes:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
