"""The ways to grow a graph. Each takes a builder, a tensor with its shape and type, and returns a tensor."""

import numpy as np
from onnx import helper

from .builder import SIZES, size_in
from .oracle import require

NARROW_FLOATS = (np.float32, np.float16)
FLOATS = [np.float32] * 8 + [np.float64, np.float16]
TYPES = [*FLOATS, np.int64, np.int64, np.int32, np.int32, np.int16, np.int8, np.uint8, np.uint32, np.bool_]
UNARY = {
    "f": "Relu Relu Relu Tanh Sigmoid Neg Abs Exp Erf Sin Cos Atan Floor Ceil Round Sign Gelu Elu Selu LeakyRelu "
    "HardSigmoid HardSwish Softplus Softsign Mish Identity",
    "i": "Neg Abs Sign Relu BitwiseNot",
    "u": "Abs Sign BitwiseNot",
    "b": "Not",
}
BINARY = {
    "f": "Add Add Add Mul Mul Sub Max Min Div Sum Mean",
    "i": "Add Mul Sub Max Min BitwiseAnd BitwiseOr BitwiseXor",
    "u": "Add Mul Sub Max Min BitwiseAnd BitwiseXor",
    "b": "And Or Xor Equal",
}


def is_static(*sizes):
    return not any(isinstance(size, tuple) for size in sizes)


def least(size):
    return min(size_in(size, 0), size_in(size, 1))


def any_axis(b, shape):
    require(shape)
    return len(shape) - 1 if b.chance(0.4) else b.between(0, len(shape) - 1)


def broadcast(b, shape):
    return [1 if b.chance(0.3) else size for size in shape][b.pick([0, 0, 0, 1, 2]) :]


def scale_for(depth):
    return 2.0 ** -round(np.log2(max(size_in(depth, 0), 1)) / 2)


def indices(b, shape, size):
    require(least(size))
    dtype = b.pick([np.int64, np.int64, np.int32])
    return b.fresh(shape, lambda sizes, _: b.random.integers(-least(size), least(size), sizes, dtype))


def unary(b, x, shape, dtype):
    if b.chance(0.1):
        return b.op("Clip", x, dtype.type(b.between(0, 1)), b.pick([None, dtype.type(3)]))
    if b.chance(0.1):
        positive = b.op("Add", b.op("Abs", x), dtype.type(1))
        return b.op(b.pick(["Sqrt", "Log", "Reciprocal"]), positive)
    return b.op(b.pick(UNARY[dtype.kind].split()), x)


def binary(b, x, shape, dtype):
    if dtype.kind in "iu" and b.chance(0.2):
        divisor = np.array(b.pick([2, 3, 7, 8, -3, -4])).astype(dtype)
        return b.op(b.pick(["Div", "Mod"]), x, divisor)
    if dtype.kind == "f" and b.chance(0.05):
        return b.op("PRelu", x, b.operand(broadcast(b, shape), dtype))
    if b.chance(0.15):
        other = [b.pick(SIZES[:6]) if size == 1 else size for size in [1, *shape][b.between(0, 1) :]]
    else:
        other = broadcast(b, shape)
    operands = [x, b.operand(other, dtype)]
    return b.op(b.pick(BINARY[dtype.kind].split()), *operands[:: b.pick([1, -1])])


def select(b, x, shape, dtype):
    if dtype == np.bool_:
        kind = b.pick(TYPES)
        return b.op("Where", x, b.operand(broadcast(b, shape), kind), b.operand(broadcast(b, shape), kind))
    comparison = b.pick(["Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual"])
    condition = b.op(comparison, x, b.operand(broadcast(b, shape), dtype))
    return condition if b.chance(0.3) else b.op("Where", condition, x, b.operand(broadcast(b, shape), dtype))


def cast(b, x, shape, dtype):
    to = np.dtype(b.pick(TYPES))
    if dtype.kind == "f" and to.kind in "iu":  # a float outside the integer's range is undefined
        x = b.op("Clip", x, dtype.type(-100 * (to.kind == "i")), dtype.type(100))
    return b.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(to))


def quantize(b, x, shape, dtype):
    require(dtype == np.float32)
    zero = b.pick([np.int8(-3), np.uint8(128)])
    codes = b.op("QuantizeLinear", x, 0.125, zero)
    if len(shape) > 1 and least(shape[-1]) and b.chance(0.4):
        return b.op("MatMulInteger", codes, b.operand([shape[-1], b.pick(SIZES)], zero.dtype), zero)
    return b.op("DequantizeLinear", codes, 0.125, zero)


def transpose(b, x, shape, dtype):
    require(len(shape) > 1)
    return b.op("Transpose", x, perm=b.random.permutation(len(shape)).tolist())


def reshape(b, x, shape, dtype):
    at, kind = any_axis(b, shape), b.between(0, 5)
    if kind == 0:
        return b.op("Flatten", x, axis=at)
    if kind == 1:
        return b.op("Squeeze", x, [at]) if shape[at] == 1 else b.op("Unsqueeze", x, [at])
    if kind == 2 and len(shape) == 4 and is_static(*shape[1:]):
        return b.op(b.pick(["DepthToSpace", "SpaceToDepth"]), x, blocksize=2)
    require(all(map(least, shape)))
    after = b.op("Shape", x, start=at + 1)
    if kind < 5:
        return b.op("Reshape", x, b.op("Concat", [0] * at + [-1, b.pick([2, 3, 4, 8])], after, axis=0))
    return b.op("Reshape", x, b.op("Concat", [0] * max(at - 1, 0) + [-1], after, axis=0))


def cut(b, x, shape, dtype):
    at = any_axis(b, shape)
    size = size_in(shape[at], 0)
    if b.chance(0.25):
        require(least(shape[at]) > 3)
        parts = b.op("Split", x, axis=at, num_outputs=2, outputs=2)
        b.live.append(parts[0])
        return parts[1]
    step = b.pick([1, 1, 1, 2, 3, -1, -2])
    start = b.between(-size, size) if b.chance(0.7) else -(step < 0)
    end = b.between(-size, size) if b.chance(0.15) else 1000 * step
    return b.op("Slice", x, [start], [end], [at], [step])


def enlarge(b, x, shape, dtype):
    at, kind = any_axis(b, shape), b.between(0, 5)
    if kind < 2:
        others = [
            [*shape[:at], b.pick([0, 1, 3, 8, shape[at], shape[at]]), *shape[at + 1 :]] for _ in range(2)
        ]
        parts = [x, *(b.operand(other, dtype) for other in others[: kind + 1])]
        return b.op("Concat", *(parts[i] for i in b.random.permutation(len(parts))), axis=at)
    if kind == 2:
        return b.op("Tile", x, [b.pick([1, 1, 2, 3]) for _ in shape])
    if kind == 3:
        return b.op("Expand", x, [b.pick([1, 3]), *(b.pick(SIZES) if size == 1 else 1 for size in shape)])
    mode = b.pick(["constant", "constant", "edge", "reflect", "wrap"])
    low = -1 if mode == "constant" and b.chance(0.3) else 0
    pads = [b.between(low * (least(size) > 2), min(2, max(least(size) - 1, 0))) for size in shape * 2]
    require(mode == "constant" or all(map(least, shape)))
    return b.op("Pad", x, pads, dtype.type(b.between(0, 1)) if mode == "constant" else None, mode=mode)


def gather(b, x, shape, dtype):
    at, kind = any_axis(b, shape), b.between(0, 4)
    if kind == 0:
        return b.op("Trilu", x, b.between(-2, 2), upper=b.between(0, 1))
    if kind == 1:
        chosen = indices(b, [*shape[:at], b.pick(SIZES[:7]), *shape[at + 1 :]], shape[at])
        return b.op("GatherElements", x, chosen, axis=at)
    if kind == 2:
        chosen = b.op("Cast", indices(b, [b.pick(SIZES[:7]), at + 1], min(map(least, shape))), to=7)
        return b.op("GatherND", x, chosen)
    chosen = indices(b, [b.pick(SIZES[:7]) for _ in range(b.pick([0, 1, 1, 2]))], shape[at])
    return b.op("Gather", x, chosen, axis=at)


def scatter(b, x, shape, dtype):
    at, reduction = any_axis(b, shape), b.pick(["none", "add", "max", "min"])
    require(all(map(least, shape)) and (dtype != np.bool_ or reduction == "none"))
    if b.chance(0.5):
        sizes = [*shape[:at], b.pick([1, 2, 5, shape[at]]), *shape[at + 1 :]]
        chosen = indices(b, sizes, shape[at])
        return b.op("ScatterElements", x, chosen, b.operand(sizes, dtype), axis=at, reduction=reduction)
    count = b.pick(SIZES[:5])
    chosen = b.op("Cast", indices(b, [count, at + 1], min(map(least, shape))), to=7)
    return b.op("ScatterND", x, chosen, b.operand([count, *shape[at + 1 :]], dtype), reduction=reduction)


def order(b, x, shape, dtype):
    at, kind, flag = any_axis(b, shape), b.between(0, 2), b.between(0, 1)
    if kind == 0:
        return b.op("CumSum", x, at, exclusive=flag, reverse=b.between(0, 1))
    require(all(map(least, shape)))
    if kind == 1:
        return b.op(
            b.pick(["ArgMax", "ArgMin"]), x, axis=at, keepdims=b.between(0, 1), select_last_index=flag
        )
    values, positions = b.op("TopK", x, [b.between(1, least(shape[at]))], axis=at, largest=flag, outputs=2)
    b.live.append(positions)
    return values


def reduce(b, x, shape, dtype):
    axes = sorted({any_axis(b, shape) for _ in range(b.pick([1, 1, 2, 3]))})
    kinds = ["Sum", "Sum", "Max", "Min"] + ["Mean", "Mean", "L1", "L2", "SumSquare", "LogSumExp"] * (
        dtype.kind == "f"
    )
    kind, keeps = b.pick(kinds), b.chance(0.7)
    require(kind == "Sum" or all(map(least, shape)))
    reduced = b.op(f"Reduce{kind}", x, axes, keepdims=int(keeps))
    return b.op(b.pick(["Sub", "Mul"]), x, reduced) if keeps and b.chance(0.6) else reduced


def normalize(b, x, shape, dtype):
    at, kind = any_axis(b, shape), b.between(0, 5)
    require(dtype.kind == "f" and least(shape[at]))
    if kind < 2:
        return b.op(b.pick(["Softmax", "Softmax", "LogSoftmax"]), x, axis=at)
    require(all(map(least, shape[min(at, 1) :])))
    if kind == 2:
        weights = [b.operand(shape[at:], dtype) for _ in range(b.between(1, 2))]
        return b.op("LayerNormalization", x, *weights, axis=at, epsilon=0.1)
    if kind == 3:
        return b.op("RMSNormalization", x, b.operand(shape[at:], dtype), axis=at, epsilon=0.1)
    require(len(shape) > 2)
    weights = [b.operand([shape[1]], dtype, constant_chance=0.9) for _ in range(4)]
    if kind == 4:
        return b.op("InstanceNormalization", x, *weights[:2], epsilon=0.1)
    return b.op("BatchNormalization", x, *weights[:3], b.op("Exp", weights[3]))


def product(b, x, shape, dtype):
    require(shape and dtype != np.bool_)
    batch = broadcast(b, shape[:-2]) if b.chance(0.4) else []
    size, scale = b.pick(SIZES), scale_for(shape[-1])
    if len(shape) > 1 and b.chance(0.2):
        return b.op("MatMul", b.operand([*batch, size, shape[-2]], dtype, scale_for(shape[-2])), x)
    if len(shape) == 2 and least(shape[-1]) and b.chance(0.4):
        weights, bias = (
            b.operand([size, shape[-1]], dtype, scale),
            b.operand(broadcast(b, [shape[0], size]), dtype),
        )
        return b.op("Gemm", x, weights, bias, transB=1, alpha=b.pick([1.0, 0.5]), beta=b.pick([1.0, 2.0]))
    if len(shape) == 3 and all(map(least, shape)) and b.chance(0.3):
        other = b.pick(["abd", "dc", "ac", "cb", "dbc"])
        sizes = dict(zip("abcd", [*shape, size], strict=True))
        kept = [
            axis for axis in b.random.permutation(list("abcd")) if axis in "abc" + other and b.chance(0.7)
        ]
        weights = b.operand([sizes[axis] for axis in other], dtype, scale)
        return b.op("Einsum", x, weights, equation=f"abc,{other}->{''.join(kept)}")
    return b.op(
        "MatMul", x, b.operand([*batch, shape[-1], size][: 1 if b.chance(0.05) else None], dtype, scale)
    )


def any_window(b, sizes):
    kernel = [b.pick([1, 2, 3, 3, 5]) for _ in sizes] if b.chance(0.4) else [b.pick([1, 3, 3])] * len(sizes)
    pads = [size // 2 if b.chance(0.8) else b.between(0, size - 1) for size in kernel * 2]
    window = {"kernel_shape": kernel, "pads": pads, "strides": [b.pick([1, 1, 1, 2, 3]) for _ in sizes]}
    window["dilations"] = [2 if least(size) > 8 and b.chance(0.15) else 1 for size in sizes]
    require(all(least(size) + pads[i] + pads[i + len(sizes)] >= kernel[i] for i, size in enumerate(sizes)))
    return window


def convolve(b, x, shape, dtype):
    require(3 <= len(shape) <= 5 and dtype in NARROW_FLOATS)
    require(is_static(shape[1]) and all(map(least, shape[1:])))
    window = any_window(b, shape[2:])
    groups = b.pick([1, 1, *[count for count in (2, shape[1]) if shape[1] % count == 0]])
    columns, depth = b.pick(SIZES if groups <= 2 else [1, 1, 2]), shape[1] // groups
    op_type = "ConvTranspose" if least(shape[0]) and b.chance(0.2) else "Conv"
    sizes = [groups * columns, depth] if op_type == "Conv" else [shape[1], columns]
    scale = scale_for(depth * int(np.prod(window["kernel_shape"])))
    weights = b.operand(sizes + window["kernel_shape"], dtype, scale, constant_chance=0.85)
    bias = [b.operand([groups * columns], dtype)] * b.between(0, 1)
    return b.op(op_type, x, weights, *bias, group=groups, **window)


def pool(b, x, shape, dtype):
    require(3 <= len(shape) <= 5 and all(map(least, shape[1:])))
    if b.chance(0.2):
        return b.op(b.pick(["GlobalAveragePool", "GlobalMaxPool"]), x)
    window = any_window(b, shape[2:])
    if b.chance(0.5):
        return b.op("MaxPool", x, **window, ceil_mode=int(b.chance(0.2)))
    return b.op("AveragePool", x, **window, count_include_pad=b.between(0, 1))


def resize(b, x, shape, dtype):
    require(len(shape) in (2, 4) and all(map(least, shape)) and dtype in NARROW_FLOATS)
    scales = [1.0] * (len(shape) - 2) + [
        b.pick([0.5, 2.0] if least(size) > 3 else [2.0, 4.0]) for size in shape[-2:]
    ]
    mode, coordinates = b.pick(["nearest", "linear", "cubic"]), b.pick(["half_pixel", "asymmetric"])
    return b.op("Resize", x, None, scales, mode=mode, coordinate_transformation_mode=coordinates)


def from_sizes(b, x, shape, dtype):
    at, kind = any_axis(b, shape), b.between(0, 2)
    size = b.op("Gather", b.op("Shape", x), at)
    if kind == 0:
        end = b.op("Unsqueeze", b.op("Div", b.op("Add", size, b.between(0, 2)), 2), [0])
        return b.op("Slice", x, *b.pick([([0], end), (end, [1000])]), [at])
    if kind == 1:
        return b.op("Expand", b.operand(broadcast(b, shape), dtype), b.op("Shape", x))
    counted = b.op("Cast", b.op("Range", 0, size, 1), to=helper.np_dtype_to_tensor_dtype(dtype))
    return b.op("Add", x, b.op("Reshape", counted, [-1] + [1] * (len(shape) - 1 - at)))


def from_data(b, x, shape, dtype):
    at, kind = any_axis(b, shape), b.between(0, 4)
    if kind == 0:
        return b.op("NonZero", x)
    if kind == 1:
        return b.op("Unique", x)
    if kind == 2:
        start = b.fresh([1], lambda sizes, run: np.array([b.between(0, size_in(shape[at], run) // 2)]), 0)
        return b.op("Slice", x, start, [1000], [at])
    return b.op("Compress", x, b.operand([shape[at]], np.bool_), axis=at)


def beyond_finite(b, x, shape, dtype):
    """Makes NaNs and infinities, finds them, or replaces them."""
    require(dtype.kind == "f")
    kind = b.between(0, 3)
    if kind == 0:
        return b.op(b.pick(["Log", "Sqrt"]), b.op("Add", x, dtype.type(b.between(1, 2))))
    if kind == 1:
        return b.op(
            "Where", b.op("Less", x, dtype.type(-1)), dtype.type(b.pick([np.nan, np.inf, -np.inf])), x
        )
    signs = b.pick([{}, {}, {"detect_negative": 0}, {"detect_positive": 0}])
    found = b.pick([("IsNaN", {}), ("IsInf", signs)])
    found = b.op(found[0], x, **found[1])
    return found if b.chance(0.2) else b.op("Where", found, b.operand(broadcast(b, shape), dtype), x)
