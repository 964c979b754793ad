"""Steps that attend: written out as exporters do, and as ONNX's Attention op."""

import numpy as np
from onnx import helper

from .builder import SIZES, size_in
from .case import RUNS, scale_of
from .oracle import require
from .steps import NARROW_FLOATS, broadcast, is_static, least, scale_for


def any_length(b, queries):
    return b.pick([*SIZES, *[queries] * 9, (7, 34), (17, 1)][: None if b.case.is_dynamic() else -2])


def draw_visible(b, shape):
    """Random keys, some rows of them empty; or each row's first or last keys, as padding leaves them."""
    kind = b.between(0, 2)
    if kind == 0:
        return (b.random.random(shape) < 0.7) & (b.random.random([*shape[:-1], 1]) < b.pick([0.8, 1]))
    edges = b.random.integers(0, shape[-1] + 1, [*shape[:-1], 1])
    return np.arange(shape[-1]) >= edges if kind == 1 else np.arange(shape[-1]) <= edges


def mask_shape(b, shape):
    return [*broadcast(b, shape[:-1]), shape[-1]]


def visible_keys(b, scores):
    shape, kind = b.case.shape(scores), b.between(0, 5)
    if kind < 2:
        return b.fresh(mask_shape(b, shape), lambda sizes, _: draw_visible(b, sizes), 0.3)
    if kind == 2:
        return b.op(
            "Trilu", b.op("Expand", True, b.op("Shape", scores, start=-2)), b.pick([0, 0, -1, 2]), upper=0
        )
    rows, keys = (b.op("Range", 0, b.op("Gather", b.op("Shape", scores), axis), 1) for axis in (-2, -1))
    if kind == 3:
        return b.op("LessOrEqual", keys, b.op("Unsqueeze", rows, [1]))
    lengths = b.fresh(
        [*broadcast(b, shape[:-2]), 1, 1],
        lambda sizes, run: b.random.integers(0, size_in(shape[-1], run) + 1, sizes),
        0.1,
    )
    return b.op(b.pick(["Less", "GreaterOrEqual"]), keys, lengths)


def masked(b, scores, dtype):
    visible = visible_keys(b, scores)
    if b.chance(0.25):
        visible = b.op("And", visible, visible_keys(b, scores))
    huge = [np.finfo(dtype).min, -1e9] if dtype == np.float32 else []
    fill, kind = dtype.type(b.pick([-np.inf, -np.inf, -1e4, *huge])), b.between(0, 3)
    if kind == 0:
        return b.op("Where", visible, scores, fill, is_masking=True)
    # A row that sees no key keeps some bits of its scores, unless the fill swallows them all.
    if np.isfinite(fill) and not all(mask.any(-1).all() for mask in b.case.values[visible]):
        require(fill < -1e4 and max(map(scale_of, b.case.values[scores])) < 8)
    if kind == 1:
        arrays = [np.where(mask, dtype.type(0), fill) for mask in b.case.values[visible]]
        bias = b.leaf(arrays, is_constant=visible in b.case.constants)
    elif kind == 2 and np.isfinite(fill):
        hidden = b.op("Sub", dtype.type(1), b.op("Cast", visible, to=helper.np_dtype_to_tensor_dtype(dtype)))
        bias = b.op("Mul", hidden, fill, is_masking=True)
    else:
        bias = b.op("Where", visible, dtype.type(0), fill, is_masking=True)
    return b.op("Add", scores, bias, is_masking=True)


def attention(b, x, shape, dtype):
    require(len(shape) > 1 and dtype in NARROW_FLOATS and least(shape[-1]))
    batch, length = broadcast(b, shape[:-2]) if b.chance(0.3) else shape[:-2], any_length(b, shape[-2])
    keys = b.operand([*batch, length, shape[-1]], dtype, constant_chance=0.1)
    swapped = [*range(len(batch)), len(batch) + 1, len(batch)]
    scores = b.op("MatMul", x, b.op("Transpose", keys, perm=swapped))
    scores = b.op("Mul", scores, dtype.type(scale_for(shape[-1]) / 2))
    if b.chance(0.2):
        scores = b.op("Add", scores, b.operand(broadcast(b, b.case.shape(scores)), dtype))
    is_masked = b.chance(0.6)
    weights = b.op("Softmax", masked(b, scores, dtype) if is_masked else scores)
    if is_masked and b.chance(0.5):
        weights = b.op("Where", b.op("IsNaN", weights), dtype.type(0), weights)
    values = b.operand([*batch, length, b.pick([shape[-1], b.pick(SIZES)])], dtype, constant_chance=0.1)
    # A kernel may skip the keys that a mask hides, where a product of 0 and infinity would give NaN.
    require(not is_masked or all(np.isfinite(array).all() for array in b.case.values[values]))
    return b.op("MatMul", weights, values)


def any_divisor(b, size):
    return b.pick([count for count in (1, 2, 3, 4, size) if size % count == 0]) if is_static(size) else size


def op_mask(b, shape, dtype, is_causal):
    sizes = [*broadcast(b, shape[:2]), shape[2] if is_causal or b.chance(0.6) else 1, shape[3]]
    if b.chance(0.5):
        return b.fresh(sizes, lambda sizes, _: draw_visible(b, sizes), 0.3)

    def biases(sizes, _):
        return np.where(draw_visible(b, sizes), b.random.integers(-8, 9, sizes) / 4, -np.inf).astype(dtype)

    return b.fresh(sizes, biases, 0.3)


def attention_op(b, x, shape, dtype):
    require(
        len(shape) in (3, 4) and dtype in NARROW_FLOATS and all(map(least, shape)) and is_static(shape[-1])
    )
    is_flat, batch, queries = len(shape) == 3, shape[0], shape[-2]
    heads = any_divisor(b, shape[-1]) if is_flat else shape[1]
    shared, depth, length = (
        any_divisor(b, heads),
        shape[-1] // (heads if is_flat else 1),
        any_length(b, queries),
    )
    depths = [depth, b.pick([depth, b.pick(SIZES)])]
    shapes = [[batch, length, shared * size] if is_flat else [batch, shared, length, size] for size in depths]
    keys, values = (b.operand(each, dtype, constant_chance=0.1) for each in shapes)
    attributes = {"is_causal": b.between(0, 1)} | (
        {"q_num_heads": heads, "kv_num_heads": shared} if is_flat else {}
    )
    options = {"softcap": b.pick([1.0, 5.0]), "scale": scale_for(depth) / 2}
    options |= {"left_window_size": b.pick([0, 2, 9]), "right_window_size": b.pick([0, 3])}
    attributes |= {name: value for name, value in options.items() if b.chance(0.2)}
    cache, kind = [], b.between(0, 3)
    if kind == 0:
        past = any_length(b, queries)
        cache = [b.operand([batch, shared, past, size], dtype, constant_chance=0) for size in depths]
        length = tuple(size_in(past, run) + size_in(length, run) for run in RUNS)
    elif kind == 1:
        valid = b.fresh(
            [batch], lambda sizes, run: b.random.integers(0, size_in(length, run) + 1, sizes), 0.1
        )
        cache = [None, None, valid]
    mask = (
        op_mask(b, [batch, heads, queries, length], dtype, attributes["is_causal"]) if b.chance(0.6) else None
    )
    is_bounded = kind == 1 or attributes["is_causal"] or any("window" in name for name in attributes)
    for each in [values, *cache[1:2]] if is_bounded else []:  # keys out of bounds may be skipped
        require(each is None or all(np.isfinite(array).all() for array in b.case.values[each]))
    if kind:
        return b.op("Attention", x, keys, values, mask, *cache, **attributes)
    result, *present = b.op("Attention", x, keys, values, mask, *cache, outputs=3, **attributes)
    b.live.append(b.pick(present))
    return result
