"""Seeded graphs of nested branches and loops, whose values are shared, swapped, updated and grown."""

import random

import numpy as np
import pytest
from harness import PeerGraph, normal
from onnx import TensorProto, helper

F32, I64, BOOL = np.float32, np.int64, np.bool_
WIDTH = 4


class Generator:
    """Every value is a matrix of WIDTH columns and at least one row."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def fitted(self, g, x, like):
        """`x` with as many rows as `like`."""
        return g.op("Expand", g.op("ReduceMean", x, [0]), g.op("Shape", like))

    def condition(self, g, values, counters):
        x, kind = self.random.choice(values), self.random.randrange(3)
        if kind == 0:
            return g.op("Greater", g.op("ReduceSum", x, keepdims=0), 0.123)
        number = self.random.choice([g.op("Gather", g.op("Shape", x), 0), *counters * kind])
        return g.op("Equal", g.op("Mod", number, 2), self.random.randrange(2))

    def plain(self, g, values, counters):
        x, y = self.random.choice(values), self.random.choice(values[-4:])
        weights = normal(WIDTH, WIDTH, seed=self.random.randrange(3)) / 2
        step = g.op("Cast", self.random.choice([1, *counters]), to=TensorProto.FLOAT)
        chosen = g.op("Greater", g.op("ReduceMax", y, [1], keepdims=0), 0.321)
        return self.random.choice(
            [
                lambda: g.op("Tanh", g.op("MatMul", y, weights)),
                lambda: g.op("MatMul", y, weights),
                lambda: g.op("Sin", g.op("Add", y, step)),
                lambda: g.op("Sub", y, self.fitted(g, x, y)),
                lambda: g.op("Sub", g.op("Softmax", y, axis=0), y),
                lambda: g.op("Slice", g.op("Concat", y, x, axis=0), [-9], [99]),
                lambda: g.op("Slice", y, [-1], [-99], [0], [-2]),
                lambda: g.op("ScatterND", y, [[0]], g.op("ReduceMin", x, [0])),
                lambda: g.op("Concat", g.op("Compress", y, chosen, axis=0), weights[:1], axis=0),
                lambda: g.op("MatMul", g.op("Softmax", g.op("MatMul", y, g.op("Transpose", x))), x),
                lambda: weights,
            ]
        )()

    def branch(self, g, values, counters, depth):
        def side(b):
            return self.results(self.block(b, values, counters, depth), 2)

        condition = self.condition(g, values, counters)
        return g.op("If", condition, then_branch=g.subgraph(side), else_branch=g.subgraph(side), outputs=2)

    def loop(self, g, values, counters, depth):
        def body(b, i, go, first, second):
            inner = self.block(b, [*values, first, second], [*counters, i], depth)
            go = self.condition(b, inner, [i]) if self.random.random() < 0.3 else go
            return go, *self.results(inner, 2), b.op("ReduceMax", self.random.choice(inner), [0], keepdims=0)

        count = self.random.choice([2, 3, g.op("Add", "count", 1)])
        graph = g.subgraph(body, I64, BOOL, F32, F32, scalars=2)
        return g.op("Loop", count, BOOL(True), *self.results(values, 2), body=graph, outputs=3)

    def scan(self, g, values, counters, depth):
        def body(b, state, row):
            inner = self.block(b, [*values, state, b.op("Unsqueeze", row, [0])], counters, depth)
            following, output = self.results(inner, 2)
            return self.fitted(b, following, state), b.op("ReduceMax", output, [0], keepdims=0)

        options = {"body": g.subgraph(body, F32, F32), "scan_input_directions": [self.random.randrange(2)]}
        for output, shape in zip(options["body"].output, [[None, WIDTH], [WIDTH]], strict=True):
            output.type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, shape))  # ONNX Runtime asks
        return g.op("Scan", *self.results(values, 2), num_scan_inputs=1, outputs=2, **options)

    def results(self, values, count):
        return tuple(self.random.choice(values[-4:]) for _ in range(count))

    def block(self, g, values, counters, depth):
        values = list(values)
        for _ in range(self.random.randrange(4) + 2 * (depth == 0)):
            if self.random.random() < (0.6, 0.3, 0)[depth]:
                flow = self.random.choice([self.branch, self.loop, self.loop, self.scan])
                values += flow(g, values, counters, depth + 1)
            else:
                values.append(g.op("Identity", self.plain(g, values, counters)))
        return values


def check(compiler, seed):
    g = PeerGraph()
    g.input("count", [], I64)
    values = Generator(seed).block(g, [g.input("x", ["n", WIDTH]), g.input("y", [3, WIDTH])], [], 0)
    g.output(*values[2:][-4:])
    runs = [
        {"x": normal(n, WIDTH), "y": normal(3, WIDTH), "count": I64(count)} for n, count in [(1, 3), (6, 0)]
    ]
    compiler.check(g, *runs, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_a_few_graphs(cpu_compiler, seed):
    check(cpu_compiler, seed)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(6, 18))
def test_more_graphs_on_each_device(compiler, seed):
    check(compiler, seed)
