"""Grows the graph of a seed, step by step."""

import numpy as np

from .attention import attention, attention_op
from .builder import MAX_ELEMENTS, SIZES, Builder
from .oracle import Unfit
from .shifts import shifts
from .steps import (
    FLOATS,
    TYPES,
    beyond_finite,
    binary,
    cast,
    convolve,
    cut,
    enlarge,
    from_data,
    from_sizes,
    gather,
    normalize,
    order,
    pool,
    product,
    quantize,
    reduce,
    reshape,
    resize,
    scatter,
    select,
    transpose,
    unary,
)

STEPS = [unary, binary] * 5 + [product, convolve] * 4 + [reduce, normalize, transpose, reshape, enlarge] * 3
STEPS += [cut, gather, select, cast, pool, order, scatter] * 2
STEPS += [quantize, attention, attention_op, resize, from_sizes, from_data]
# Steps, ranks and types to start from. The later two meet the fusions and layouts far more often.
THEMES = [
    (STEPS, [1, 2, 2, 3, 3, 4, 4, 4, 5], FLOATS + TYPES),
    (STEPS + [convolve, convolve, unary, binary, pool] * 20, [3, 4, 4, 4, 4], [np.float32]),
    (
        STEPS + [product, unary, binary, normalize, attention, reduce, transpose] * 12 + [attention_op] * 8,
        [2, 3, 4],
        [np.float32],
    ),
]


def first_shape(b, rank, is_dynamic):
    shape = [b.pick(SIZES) for _ in range(rank)]
    while np.prod(shape) > MAX_ELEMENTS / 4:
        shape[np.argmax(shape)] //= 2
    if b.chance(0.15):  # large enough for several tiles, Winograd or a split sum
        shape = list(
            b.pick([[1, 64, 14, 15], [2, 32, 17, 16], [130, 100], [3, 2049], [2, 2, 70, 64], [4099]])
        )
    for axis, size in enumerate(shape):
        other = b.pick([1, size + 1, size + 2, max(size // 2, 1), 0 if b.chance(0.5) else 3])
        if is_dynamic and other != size and b.chance(0.4):
            shape[axis] = (size, other)
    return shape


def generate(seed, precision=None):
    """Odd seeds have dynamic sizes. A precision takes the place of the one that a few seeds draw."""
    b = Builder(seed)
    steps, ranks, dtypes = b.pick([THEMES[0], *THEMES])
    steps = steps + [b.pick(STEPS), b.pick(STEPS)] * 15  # so that rare steps also meet each other
    b.draws_non_finite = b.chance(0.25)
    steps += [beyond_finite] * (len(steps) // 12) * b.draws_non_finite
    steps += [shifts] * (len(steps) // 40 if seed % 2 else 1)
    if b.chance(0.12):
        b.rounds_halves, dtypes = True, [np.float16] * 4 + [np.float32]
    elif b.chance(0.1):
        b.case.precision, dtypes = b.pick(["f16", "f16", "bf16", "tf32"]), [np.float32]
    b.case.precision = precision or b.case.precision
    b.live.append(b.operand(first_shape(b, b.pick(ranks), seed % 2), b.pick(dtypes), constant_chance=0))
    wanted = b.between(5, 16)
    for _ in range(200):
        x = b.live[-1] if b.chance(0.75) else b.pick(b.live)
        try:
            with np.errstate(all="ignore"):
                y = b.pick(steps)(b, x, b.case.shape(x), b.case.dtype(x))
        except Unfit:
            continue
        if len(b.case.shape(y)) <= 6 and (b.case.values[y][0].size > 1 or b.chance(0.2)):
            b.live.append(y)
        if len(b.live) > wanted:
            break
    read = {name for node in b.case.part(b.live).nodes for name in node.input}
    return b.case.part(
        [name for name in b.live if b.chance(0.1 if name in read else 0.7) or name == b.live[-1]]
    )
