"""A graph with the value of every tensor in it, so that any part of it is a test too."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from harness import assert_matches
from onnx import helper, numpy_helper

OPSET = 25
RUNS = range(2)  # a graph is compiled once, and run at two sets of sizes


class Rounding(NamedTuple):
    """Both are fractions of a tensor's scale."""

    noise: float  # more than one node's error
    tolerance: float


# By arithmetic in float32 or wider, by float16 tensors, and by each --precision.
ROUNDING = {"f32": Rounding(2e-6, 1e-4), "bf16": Rounding(2**-7, 0.16)}
ROUNDING |= dict.fromkeys(["float16", "f16", "tf32"], Rounding(2**-10, 0.02))


def scale_of(array):
    """Its largest finite magnitude, or 1."""
    scale = max(float(array.max(initial=1)), -float(array.min(initial=0)))
    return scale if math.isfinite(scale) else scale_of(array[np.isfinite(array)])


def declare(name, dtype, shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def make_model(nodes, inputs, outputs, initializers=()):
    graph = helper.make_graph(nodes, "random", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=11)


@dataclass
class Case:
    nodes: list = field(default_factory=list)
    values: dict = field(default_factory=dict)  # an array per run
    constants: set = field(default_factory=set)
    outputs: list = field(default_factory=list)
    roundings: dict = field(default_factory=dict)  # the keys of ROUNDING on the way to a tensor
    precision: str | None = None

    def shape(self, name):
        """A size that differs between the runs is a pair."""
        first, second = (array.shape for array in self.values[name])
        return [a if a == b else (a, b) for a, b in zip(first, second, strict=True)]

    def is_dynamic(self):
        return any(first.shape != second.shape for first, second in self.values.values())

    def dtype(self, name):
        return self.values[name][0].dtype

    def part(self, outputs, without=None):
        """What these outputs need. The results of the node `without` become inputs."""
        needed, nodes = set(outputs), []
        for node in reversed(self.nodes):
            if node is not without and needed.intersection(node.output):
                nodes.insert(0, node)
                needed.update(node.input)
        return replace(self, nodes=nodes, outputs=list(outputs))

    def leaves(self):
        made = {"", *(name for node in self.nodes for name in node.output)}
        read = [name for node in self.nodes for name in node.input] + self.outputs
        return [name for name in dict.fromkeys(read) if name not in made]

    def feeds(self, run):
        return {name: self.values[name][run] for name in self.leaves() if name not in self.constants}

    def model(self):
        def axes(name):
            return ["n{}_{}".format(*size) if isinstance(size, tuple) else size for size in self.shape(name)]

        return make_model(
            self.nodes,
            [declare(name, self.dtype(name), axes(name)) for name in self.feeds(0)],
            [declare(name, self.dtype(name)) for name in self.outputs],
            [numpy_helper.from_array(self.values[x][0], x) for x in self.leaves() if x in self.constants],
        )

    def check(self, run, actual, device, expected=None):
        """Both hold the outputs by name. A CPU makes no use of f16 or tf32, so it gets no allowance for them."""
        unused = {"f16", "tf32"} if device == "cpu" else set()
        for name in self.outputs:
            wanted = np.asarray(expected[name] if expected else self.values[name][run])
            roundings = {"f32"} | self.roundings.get(name, set()) - unused
            limit = max(ROUNDING[kind].tolerance for kind in roundings) * scale_of(wanted)
            assert_matches(np.asarray(actual[name]), wanted, f"{name} in run {run}", rtol=0, atol=limit)
