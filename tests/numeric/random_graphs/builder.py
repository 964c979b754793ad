"""Adds nodes to a case, evaluating each with ONNX Runtime so that the next can be chosen to fit it.

Beside each tensor go two copies with opposite rounding errors, larger than any implementation's. A node that
lets them drift apart, such as a comparison near a tie or a division by nearly 0, is not added. So every
tensor of a case can be held to one tolerance.
"""

import numpy as np
import onnxruntime
from onnx import helper

from .case import RUNS, TOLERANCE, Case, declare, make_model, scale_of

SIZES = [1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 32, 33, 48, 65]
MAX_ELEMENTS = 40_000
NOISE = 2e-6
# These round nothing. The second kind do not either while their operands have few bits.
EXACT = set(
    """Abs Ceil Clip Compress Concat DepthToSpace Expand Flatten Floor Gather GatherElements GatherND
    GlobalMaxPool Identity Max MaxPool Min Neg OneHot Pad ReduceMax ReduceMin Relu Reshape ReverseSequence Round
    Sign Slice SpaceToDepth Split Squeeze Tile TopK Transpose Trilu Unique Unsqueeze Where""".split()  # noqa: SIM905
)
EXACT_IF_SHORT = {"Add", "Cast", "CumSum", "MatMul", "Mul", "ReduceSum", "Sub", "Sum"}
# The gaps between sorted elements that decide these results.
DECIDING_GAPS = {"ArgMax": slice(-1, None), "ArgMin": slice(1), "TopK": slice(None), "Unique": slice(None)}


class Unfit(Exception):
    """The node is invalid, too large or ill-conditioned, or ONNX Runtime lacks it."""


def peer_session(node, dtypes):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    inputs = [declare(name, dtype) for name, dtype in dtypes.items()]
    model = make_model([node], inputs, [helper.make_empty_tensor_value_info(name) for name in node.output])
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def is_short(array):
    wide = array.astype(np.float64)
    return np.array_equal(np.round(wide * 16), wide * 16) and scale_of(wide) <= 64


def agree(copy, array):
    if array.dtype.kind != "f" or copy.shape != array.shape:
        return np.array_equal(copy, array)
    return np.allclose(copy, array, rtol=0, atol=TOLERANCE / 2 * scale_of(array))


def has_near_tie(node, arrays):
    """Whether rounding could swap or merge two elements. The copies alone seldom show it, as they may move
    both alike. `arrays` holds the operand and its copies."""
    axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), None)
    if node.op_type not in DECIDING_GAPS or arrays[0].dtype.kind != "f":
        return False
    arrays = np.float64([array.ravel() if axis is None else np.moveaxis(array, axis, -1) for array in arrays])
    arrays = np.take_along_axis(arrays, np.argsort(arrays[:1]), -1)
    drifts, gaps = np.abs(arrays - arrays[0]).max(0), np.diff(arrays)
    is_near = gaps.any(0) & (gaps[0] <= drifts[..., :-1] + drifts[..., 1:])
    return is_near[..., DECIDING_GAPS[node.op_type]].any()


def size_in(size, run):
    return size[run] if isinstance(size, tuple) else size


class Builder:
    def __init__(self, seed):
        self.random, self.case = np.random.default_rng(seed), Case()
        self.copies = {}  # by name, run and sign of the error
        self.live = []

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def leaf(self, arrays, is_constant):
        name = f"{'constant' if is_constant else 'input'}{len(self.case.values)}"
        self.case.values[name] = arrays
        self.copies[name] = [[array, array] for array in arrays]
        if is_constant:
            self.case.constants.add(name)
        return name

    def constant(self, value):
        array = np.asarray(value)
        is_plain_float = array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic)
        return self.leaf([array.astype(np.float32) if is_plain_float else array] * 2, True)

    def fresh(self, shape, fill, constant_chance=0.5):
        """An input or a constant. `fill` takes a shape and a run."""
        shapes = [[size_in(size, run) for size in shape] for run in RUNS]
        if max(np.prod(each) for each in shapes) > 4 * MAX_ELEMENTS:
            raise Unfit
        if shapes[0] == shapes[1] and self.chance(constant_chance):
            return self.constant(np.asarray(fill(shapes[0], 0)))
        return self.leaf([np.asarray(fill(shapes[run], run)) for run in RUNS], False)

    def numbers(self, shape, dtype, scale=1.0):
        if dtype == np.bool_:
            return self.random.random(shape) < 0.5
        if np.dtype(dtype).kind != "f":
            return self.random.integers(-9 * (np.dtype(dtype).kind == "i"), 10, shape).astype(dtype)
        return np.asarray(np.round(self.random.standard_normal(shape) * 16) / 16 * scale).astype(dtype)

    def operand(self, shape, dtype, scale=1.0, constant_chance=0.6):
        """An earlier tensor where one fits, so that intermediates are shared."""
        twins = [x for x in self.live if (self.case.shape(x), self.case.dtype(x)) == (list(shape), dtype)]
        if twins and scale == 1 and self.chance(0.6):
            return self.pick(twins)
        return self.fresh(shape, lambda sizes, _: self.numbers(sizes, dtype, scale), constant_chance)

    def with_noise(self, node, operands, results):
        """`results` holds one output: as it is, and from each of the two copies of the operands."""
        array, *copies = results
        if array.size > MAX_ELEMENTS or not scale_of(array.astype(np.float64)) < 1e6:
            raise Unfit
        if not all(agree(copy, array) for copy in copies) or not np.isfinite(array).all():
            raise Unfit
        if array.dtype.kind != "f" or node.op_type in EXACT:
            return copies
        if node.op_type in EXACT_IF_SHORT and all(map(is_short, [*operands, *results])):
            return copies
        if array.dtype == np.float16:
            raise Unfit
        noise = self.random.choice([-NOISE, NOISE], array.shape) * self.random.uniform(0.5, 1, array.shape)
        noise *= scale_of(array)
        return [np.asarray(copies[0] + noise, array.dtype), np.asarray(copies[1] - noise, array.dtype)]

    def op(self, op_type, *inputs, outputs=1, **attributes):
        """An input is a name, a constant, or None where it is left out."""
        names = ["" if x is None else x if isinstance(x, str) else self.constant(x) for x in inputs]
        results = [f"{op_type}{len(self.case.values) + i}" for i in range(outputs)]
        node = helper.make_node(op_type, names, results, results[0], **attributes)
        read = [name for name in dict.fromkeys(names) if name]
        values, copies = [], []
        for run, (feeds, evaluated) in zip(RUNS, self.evaluate(node, read), strict=True):
            if has_near_tie(node, [feed[read[0]] for feed in feeds]):
                raise Unfit
            values.append(evaluated[0])
            operands = [array for feed in feeds for array in feed.values()]
            copies.append([self.with_noise(node, operands, each) for each in zip(*evaluated, strict=True)])
            if any(a.ndim != b.ndim for a, b in zip(values[0], values[run], strict=True)):
                raise Unfit
        for i, name in enumerate(results):
            self.case.values[name] = [values[run][i] for run in RUNS]
            self.copies[name] = [copies[run][i] for run in RUNS]
        self.case.nodes.append(node)
        return results[0] if outputs == 1 else results

    def evaluate(self, node, read):
        runs = [
            [{x: self.case.values[x][run] for x in read}]
            + [{x: self.copies[x][run][sign] for x in read} for sign in range(2)]
            for run in RUNS
        ]
        try:
            session = peer_session(node, {name: self.case.dtype(name) for name in read})
            return [(feeds, [session.run(None, feed) for feed in feeds]) for feeds in runs]
        except Exception as error:  # its exceptions have no common base
            raise Unfit from error
