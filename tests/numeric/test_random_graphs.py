"""Seeded graphs that mix views, broadcasts, reductions and contractions, with shared intermediates and
dynamic sizes, to reach the combinations of fusions that no written case has."""

import numpy as np
import pytest
from harness import Graph, assert_matches
from onnx import helper
from onnx.reference import ReferenceEvaluator

SIZES = [1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 32, 33]
MAX_ELEMENTS = 40_000


class RandomGraph:
    """Evaluates each node as it is added, so the next one can be chosen to fit its shape."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.graph, self.values, self.live = Graph(), {}, []
        self.symbols = {size for size in SIZES if self.chance(0.25)} if seed % 2 else set()
        self.live.append(self.input([self.pick(SIZES) for _ in range(self.pick([2, 3, 4, 4]))], limit=True))

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def normal(self, shape, scale=1.0):
        return np.asarray(self.random.standard_normal(shape) * scale, np.float32)

    def input(self, shape, scale=1.0, limit=False):
        while limit and np.prod(shape) > MAX_ELEMENTS / 4:
            shape[np.argmax(shape)] //= 2
        array = self.normal(shape, scale)
        name = self.graph.given(array, [f"n{size}" if size in self.symbols else int(size) for size in shape])
        self.values[name] = array
        return name

    def operand(self, shape, scale=1.0):
        twins = [name for name in self.live if self.values[name].shape == tuple(shape)]
        if twins and scale == 1 and self.chance(0.6):
            return self.pick(twins)
        return self.normal(shape, scale) if self.chance(0.6) else self.input(list(shape), scale)

    def op(self, op_type, *operands, **attributes):
        feeds = {
            f"x{i}": self.values[x] if isinstance(x, str) else np.asarray(x) for i, x in enumerate(operands)
        }
        node = helper.make_node(op_type, list(feeds), ["y"], **attributes)
        name = self.graph.op(op_type, *operands, **attributes)
        self.values[name] = ReferenceEvaluator(node, opsets={"": self.graph.opset}).run(None, feeds)[0]
        return name

    def axis(self, shape):
        return len(shape) - 1 if self.chance(0.5) else int(self.random.integers(len(shape)))

    def elementwise(self, x, shape):
        if self.chance(0.4):
            return self.op(self.pick(["Relu", "Tanh", "Sigmoid", "Neg", "Abs"]), x)
        other = [1 if self.chance(0.3) else size for size in shape][self.pick([0, 0, 1]) :]
        return self.op(self.pick(["Add", "Mul", "Sub", "Max"]), x, self.operand(other))

    def transpose(self, x, shape):
        return self.op("Transpose", x, perm=self.random.permutation(len(shape)).tolist())

    def reshape(self, x, shape):
        at = self.axis(shape)
        factors = [factor for factor in (2, 3, 4, 8) if shape[at] % factor == 0]
        if factors and len(shape) < 5 and self.chance(0.6):
            return self.op("Reshape", x, [0] * at + [-1, self.pick(factors), *shape[at + 1 :]])
        at = max(at - 1, 0)
        return self.op("Reshape", x, [0] * at + [-1, *shape[at + 2 :]]) if len(shape) > 2 else None

    def move(self, x, shape):
        at = self.axis(shape)
        kind = self.pick(["Slice", "Pad", "Concat", "Gather"])
        if kind == "Slice":
            start, step = int(self.random.integers(shape[at])), self.pick([1, 1, 2, -1])
            return self.op("Slice", x, [start], [1000 * step], [at], [step])
        if kind == "Pad":
            return self.op("Pad", x, self.random.integers(0, 2, 2 * len(shape)))
        if kind == "Gather":
            return self.op(
                "Gather", x, self.random.integers(-shape[at], shape[at], self.pick(SIZES[:7])), axis=at
            )
        return self.op("Concat", x, self.operand(shape), axis=at)

    def reduce(self, x, shape):
        at = self.axis(shape)
        if self.chance(0.3):
            return self.op("Softmax", x, axis=at)
        axes = sorted({at, self.axis(shape)})
        reduced = self.op(self.pick(["ReduceMean", "ReduceMax"]), x, axes)
        return self.op("Sub", x, reduced) if self.chance(0.7) else reduced

    def matmul(self, x, shape):
        batch = [1 if self.chance(0.3) else size for size in shape[:-2]] if self.chance(0.4) else []
        if self.chance(0.2):
            return self.op(
                "MatMul", self.operand([*batch, self.pick(SIZES), shape[-2]], shape[-2] ** -0.5), x
            )
        y = self.op("MatMul", x, self.operand([*batch, shape[-1], self.pick(SIZES)], shape[-1] ** -0.5))
        if self.chance(0.3):
            values = self.operand([*batch, self.values[y].shape[-1], self.pick(SIZES)])
            return self.op("MatMul", self.op("Softmax", self.elementwise(y, self.values[y].shape)), values)
        return y

    def window(self, x, shape):
        if len(shape) != 4:
            return None
        size = self.pick([1, 3, 3, 5])
        window = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "strides": [self.pick([1, 1, 2])] * 2}
        if self.chance(0.2):
            return self.op("AveragePool", x, **window)
        groups = self.pick([1, 1, *[count for count in (2, shape[1]) if shape[1] % count == 0]])
        columns, depth = self.pick(SIZES if groups <= 2 else [1, 1, 2]), shape[1] // groups
        weights = self.normal([groups * columns, depth, size, size], depth**-0.5 / size)
        return self.op("Conv", x, weights, group=groups, **window)

    def grow(self, steps):
        kinds = [self.elementwise] * 3 + [self.matmul, self.window] * 2
        kinds += [self.transpose, self.reshape, self.move, self.reduce]
        for _ in range(steps):
            x = self.live[-1] if self.chance(0.8) else self.pick(self.live)
            y = self.pick(kinds)(x, self.values[x].shape)
            if y and self.values[y].size <= MAX_ELEMENTS:
                self.live.append(y)
        return {self.live[-1], *(name for name in self.live[1:] if self.chance(0.15))}


def check_seed(compiler, seed):
    made = RandomGraph(seed)
    outputs = sorted(made.grow(14))
    made.graph.output(*outputs)
    actual = compiler.compile(made.graph).run(made.graph.feeds)
    for name in outputs:
        scale = max(1.0, np.abs(made.values[name]).max())
        assert_matches(actual[name], made.values[name].astype(np.float32), name, rtol=1e-4, atol=1e-4 * scale)


@pytest.mark.parametrize("seed", range(12))
def test_random_graph(compiler, seed):
    check_seed(compiler, seed)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(12, 60))
def test_more_random_graphs(compiler, seed):
    check_seed(compiler, seed)
