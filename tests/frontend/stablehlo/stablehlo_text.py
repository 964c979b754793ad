"""Writes small StableHLO programs."""

import numpy as np

NAMES = {"bool": "i1", "bfloat16": "bf16"}


def type_of(array):
    dtype = array.dtype
    element = NAMES.get(dtype.name) or {"f": "f", "i": "i", "u": "ui"}[dtype.kind] + str(8 * dtype.itemsize)
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element}>"


def program(body, inputs, results):
    """`body` reads %a, %b... and defines %r0, %r1... The inputs and the results are arrays or types."""
    inputs, results = ([x if isinstance(x, str) else type_of(x) for x in each] for each in (inputs, results))
    arguments = ", ".join(f"%{name}: {kind}" for name, kind in zip("abcdefgh", inputs, strict=False))
    names, kinds = ", ".join(f"%r{i}" for i in range(len(results))), ", ".join(results)
    return f"func.func @main({arguments}) -> ({kinds}) {{\n{body}\nreturn {names} : {kinds}\n}}\n"


def single_op(name, inputs, results, attributes=""):
    """In generic form. `attributes` may start with regions."""
    operands = ", ".join(f"%{letter}" for letter in "abcdefgh"[: len(inputs)])
    names = ", ".join(f"%r{i}" for i in range(len(results)))
    types = (", ".join(type_of(np.asarray(x)) for x in each) for each in (inputs, results))
    return program(
        f'{names} = "{name}"({operands}) {attributes} : ({next(types)}) -> ({next(types)})', inputs, results
    )
