"""A chain of slices, rolls and pads along one axis, each of whose sizes is an expression of the one before."""

import numpy as np

from .builder import size_in
from .oracle import require
from .steps import any_axis, is_static, least, scale_for

END = np.iinfo(np.int64).max


def length_of(b, x, at):
    return b.op("Shape", x, start=at, end=at + 1)


def rolled(b, x, at, count):
    count *= b.pick([1, -1])
    return b.op(
        "Concat", b.op("Slice", x, [count], [END], [at]), b.op("Slice", x, [0], [count], [at]), axis=at
    )


def delayed(b, x, at, count):
    kept = b.op("Slice", x, [0], [-count], [at])
    if b.chance(0.6):
        return b.op("Pad", kept, [count, 0], None, [at])
    return b.op("Concat", b.op("Slice", x, [0], [count], [at]), kept, axis=at)


def cropped(b, x, at, count):
    return b.op("Slice", x, *b.pick([([count], [END]), ([0], [-count]), ([1], [-1])]), [at])


def windowed(b, x, at, count):
    """Pads to a whole number of windows, rolls, and cuts the padding off again."""
    length, window = length_of(b, x, at), [b.pick([2, 4, 7])]
    missing = b.op("Mod", b.op("Sub", window, b.op("Mod", length, window)), window)
    padded = b.op("Pad", x, b.op("Concat", [0], missing, axis=0), None, [at])
    return b.op("Slice", rolled(b, padded, at, count), [0], length, [at])


def halved(b, x, at, count):
    return b.op("Slice", b.op("Pad", x, [count, count], None, [at]), [0], [END], [at], [2])


def shifts(b, x, shape, dtype):
    dynamic = [axis for axis, size in enumerate(shape) if not is_static(size)]
    at = b.pick(dynamic) if dynamic else any_axis(b, shape)
    require(all(least(size) for axis, size in enumerate(shape) if axis != at) and size_in(shape[at], 0) > 2)
    kinds = [b.pick([rolled, rolled, delayed, delayed, cropped, windowed, halved]) for _ in range(2)]
    for _ in range(b.between(2, 9)):
        moved = b.pick(kinds)(b, x, at, b.pick([1, 1, 2, 3]))
        if dtype.kind == "f" and at < len(shape) - 1 and is_static(shape[-1]) and b.chance(0.1):
            moved = b.op("MatMul", moved, b.operand(shape[-1:] * 2, dtype, scale_for(shape[-1])))
        if b.case.shape(moved) != b.case.shape(x):  # the shortcut is cropped to fit
            x = b.op("Slice", x, b.op("Neg", length_of(b, moved, at)), [END], [at])
        fits = b.case.shape(moved) == b.case.shape(x) and b.chance(0.8)
        x = b.op("Xor" if dtype == np.bool_ else b.pick(["Add", "Sub"]), x, moved) if fits else moved
    return x
