"""Adds nodes to a case, evaluating each so that the next can be chosen to fit it.

Beside each inexact tensor go copies, in pairs with opposite rounding errors, larger than any implementation's.
A node that lets them drift apart, such as a comparison near a tie or a division by nearly 0, is not added. So
the tolerance of a tensor depends only on the narrowest type on the way to it.
"""

import itertools
import math

import numpy as np
from onnx import TensorProto, helper

from .case import ROUNDING, RUNS, Case, scale_of
from .oracle import Oracle, is_float, require

SIZES = [1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 32, 33, 48, 65]
MAX_ELEMENTS = 40_000
# These round nothing. The second kind do not either while their operands have few bits.
EXACT = set(
    """Abs Ceil Clip Compress Concat DepthToSpace Expand Flatten Floor Gather GatherElements GatherND
    GlobalMaxPool Identity Max MaxPool Min Neg OneHot Pad ReduceMax ReduceMin Relu Reshape ReverseSequence Round
    Sign Slice SpaceToDepth Split Squeeze Tile TopK Transpose Trilu Unique Unsqueeze Where""".split()  # noqa: SIM905
)
EXACT_IF_SHORT = {"Add", "Cast", "CumSum", "MatMul", "Mul", "ReduceSum", "Sub", "Sum"}
# The gaps between sorted elements that decide these results.
DECIDING_GAPS = {"ArgMax": slice(-1, None), "ArgMin": slice(1), "TopK": slice(None), "Unique": slice(None)}
# With 16 bits an error is too near the copies' for them to show every jump. These results have none.
JUMPING = {"Ceil", "Floor", "Round", "Sign", "TopK", "Unique"}
STEADY = {"IsInf", "IsNaN", "Shape"}


def is_short(array, limit):
    """Whether it holds only sixteenths, up to the limit."""
    if array.dtype.kind != "f":
        return scale_of(array) <= limit
    return scale_of(array) <= limit and np.array_equal(np.rint(array * 16), array * 16, equal_nan=True)


def agree(copy, array, limit):
    if array.dtype.kind != "f" or copy.shape != array.shape:
        return np.array_equal(copy, array)
    return np.abs(copy - array).max(initial=0) <= limit or np.allclose(copy, array, 0, limit, equal_nan=True)


def has_near_tie(op_type, axis, arrays):
    """Whether rounding could swap or merge two elements. The copies alone seldom show it, as they may move
    both alike. `arrays` holds the operand and its copies."""
    if op_type not in DECIDING_GAPS or arrays[0].dtype.kind != "f":
        return False
    arrays = np.float64([array.ravel() if axis is None else np.moveaxis(array, axis, -1) for array in arrays])
    arrays = np.take_along_axis(arrays.clip(-1e30, 1e30), np.argsort(arrays[:1]), -1)
    drifts, gaps = np.abs(arrays - arrays[0]).max(0), np.diff(arrays)
    is_near = gaps.any(0) & (gaps[0] <= drifts[..., :-1] + drifts[..., 1:])
    return is_near[..., DECIDING_GAPS[op_type]].any()


def straddles_equality(op_type, attributes, feeds):
    """Whether rounding could make two elements equal, or one zero. Its copies then lie on either side of that,
    and so agree with each other."""
    tests_zero = op_type == "NonZero" or (op_type == "Cast" and attributes["to"] == TensorProto.BOOL)
    if not (tests_zero or op_type == "Equal") or feeds[0][0].dtype.kind != "f":
        return False
    sides = [feed[0] > (0 if tests_zero else feed[1]) for feed in feeds]
    return any(not np.array_equal(side, sides[0]) for side in sides)


def size_in(size, run):
    return size[run] if isinstance(size, tuple) else size


class Builder:
    def __init__(self, seed):
        self.random, self.case = np.random.default_rng(seed), Case()
        self.copies = {}  # by name and run; there are none of an exact tensor
        self.leaves, self.live = set(), []
        self.draws_non_finite = self.rounds_halves = False

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def leaf(self, arrays, is_constant):
        name = f"{'constant' if is_constant else 'input'}{len(self.case.values)}"
        self.case.values[name] = arrays
        self.copies[name] = [[] for _ in arrays]
        self.leaves.add(name)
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
        require(max(map(math.prod, shapes)) <= 4 * MAX_ELEMENTS)
        if shapes[0] == shapes[1] and self.chance(constant_chance):
            return self.constant(np.asarray(fill(shapes[0], 0)))
        return self.leaf([np.asarray(fill(shapes[run], run)) for run in RUNS], False)

    def numbers(self, shape, dtype, scale=1.0):
        if dtype == np.bool_:
            return self.random.random(shape) < 0.5
        if np.dtype(dtype).kind != "f":
            return self.random.integers(-9 * (np.dtype(dtype).kind == "i"), 10, shape).astype(dtype)
        array = np.asarray(np.rint(self.random.standard_normal(shape, np.float32) * 16) * (scale / 16), dtype)
        if self.draws_non_finite and array.size > 1 and self.chance(0.25 if self.live else 0.9):
            for _ in range(self.between(1, min(4, array.size // 2))):
                array.flat[self.random.integers(array.size)] = self.pick([np.nan, np.inf, -np.inf])
        return array

    def operand(self, shape, dtype, scale=1.0, constant_chance=0.6):
        """An earlier tensor where one fits, so that intermediates are shared."""
        twins = [x for x in self.live if (self.case.shape(x), self.case.dtype(x)) == (list(shape), dtype)]
        if twins and scale == 1 and self.chance(0.6):
            return self.pick(twins)
        return self.fresh(shape, lambda sizes, _: self.numbers(sizes, dtype, scale), constant_chance)

    def copy_count(self):
        """Errors can cancel in one pair by chance, which matters where they are near the tolerance."""
        return 8 if self.rounds_halves or self.case.precision else 2

    def rounding_in(self, op_type, dtype, arrays):
        """The key in ROUNDING for the node's own errors, or None. `arrays` are its operands and results."""
        if dtype.kind != "f" or op_type in EXACT:
            return None
        limit = 16 if self.case.precision == "bf16" else 64
        if op_type in EXACT_IF_SHORT and all(is_short(x, limit) for x in arrays if x is not None):
            return None
        if dtype == np.float16:
            require(self.rounds_halves)
            return "float16"
        return self.case.precision or "f32"

    def with_noise(self, copies, size):
        noisy = []
        for first, second in zip(copies[::2], copies[1::2], strict=True):
            noise = self.random.random(first.shape, np.float32) - 0.5
            noise = (noise + np.copysign(np.float32(0.5), noise)) * size
            noisy += [np.asarray(first + noise, first.dtype), np.asarray(second - noise, first.dtype)]
        return noisy

    def evaluate(self, oracle, names, run):
        """The operands and then their copies, and the same for each output."""
        feeds = [[self.case.values[x][run] if x else None for x in names]]
        if any(x and self.copies[x][run] for x in names) and oracle.op_type != "Shape":
            for i in range(self.copy_count()):
                pairs = zip(names, feeds[0], strict=True)
                feeds.append(
                    [self.copies[x][run][i] if x and self.copies[x][run] else own for x, own in pairs]
                )
        return feeds, list(zip(*map(oracle.evaluate, feeds), strict=True))

    def settle(self, oracle, names, feeds, results, is_masking):
        """Checks one output in one run. Returns its copies, and the roundings on the way to it."""
        op_type, (array, *copies) = oracle.op_type, results
        roundings = set().union(*(self.case.roundings.get(x, ()) for x in names))
        if op_type in JUMPING or not (is_float(array) or op_type in STEADY):
            require(roundings <= {"f32"})
        require(array.size <= MAX_ELEMENTS)
        if not is_float(array):
            require(scale_of(array) < 1e6 and all(agree(copy, array, 0) for copy in copies))
            return [], set()
        if is_masking:
            return copies, roundings
        scale = scale_of(array)
        require(scale < (1e4 if array.dtype == np.float16 or self.case.precision else 1e6))
        require(
            array.size < 8 or 2 * np.count_nonzero(np.isfinite(array)) >= array.size
        )  # or it tests little
        own = self.rounding_in(op_type, array.dtype, itertools.chain(results, *feeds))
        roundings |= {own} - {None}
        limit = max(ROUNDING[kind].tolerance for kind in roundings | {"f32"}) / 2 * scale
        require(all(agree(copy, array, limit) for copy in copies))
        if own:
            copies = self.with_noise(copies or [array] * self.copy_count(), ROUNDING[own].noise * scale)
        return copies, roundings

    def op(self, op_type, *inputs, outputs=1, is_masking=False, **attributes):
        """An input is a name, a constant, or None where it is left out. A masking node may give huge numbers,
        and its caller sees to it that their rounding does not matter."""
        names = ["" if x is None else x if isinstance(x, str) else self.constant(x) for x in inputs]
        oracle = Oracle(op_type, attributes, [self.case.values[x][0] if x else None for x in names], outputs)
        if op_type == "Div" and names[1] not in self.leaves:  # the sign of a computed 0 is open
            require(all(array.all() for array in self.case.values[names[1]]))
        values, settled = [], []
        for run in RUNS:
            feeds, results = self.evaluate(oracle, names, run)
            require(not has_near_tie(op_type, attributes.get("axis"), [feed[0] for feed in feeds]))
            require(not straddles_equality(op_type, attributes, feeds))
            values.append([each[0] for each in results])
            settled.append([self.settle(oracle, names, feeds, each, is_masking) for each in results])
        require(all(a.ndim == b.ndim for a, b in zip(*values, strict=True)))
        made = [f"{op_type}{len(self.case.values) + i}" for i in range(outputs)]
        for i, name in enumerate(made):
            self.case.values[name] = [values[run][i] for run in RUNS]
            self.copies[name], roundings = zip(*(settled[run][i] for run in RUNS), strict=True)
            self.case.roundings[name] = set().union(*roundings)
        self.case.nodes.append(helper.make_node(op_type, names, made, made[0], **attributes))
        return made[0] if outputs == 1 else made
