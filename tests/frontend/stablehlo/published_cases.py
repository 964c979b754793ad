"""Turns a file of StableHLO's `testdata` into a model, its inputs and what it must give.

Such a file computes from constants, which the compiler would fold. So `@inputs` becomes the arguments of `@main`, and
the operands of the checks become its results. The constants are read here, apart from the compiler's own reader.
"""

import ast
import re
from dataclasses import dataclass

import ml_dtypes
import numpy as np

DTYPES = {"i1": np.bool_, "bf16": ml_dtypes.bfloat16} | {f"f{bits}": f"float{bits}" for bits in (16, 32, 64)}
DTYPES |= {f"{u}i{bits}": f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}
CHECK = re.compile(r" *stablehlo.custom_call @check.(\w+)\((\S+), (\S+)\) .*: \((tensor<.*?>), .*\n")
# What StableHLO's own interpreter allows.
CLOSE_ULPS, ALMOST_EQUAL = 3, 1e-3


def read_constant(literal, written_type):
    *sizes, element = written_type.split("x")
    shape, dtype = tuple(map(int, sizes)), np.dtype(DTYPES[element])
    count = int(np.prod(shape))
    if literal.startswith('"'):
        data = np.frombuffer(bytes.fromhex(literal[3:-1]), np.uint8)
        is_packed = dtype.kind == "b" and len(data) != count
        flat = (np.unpackbits(data, bitorder="little")[:count] if is_packed else data).view(dtype)
    else:
        flat = np.array([read_element(word, dtype) for word in re.findall(r"[^\[\], ]+", literal)], dtype)
    return np.resize(flat, shape)


def read_element(word, dtype):
    if word.startswith("0x"):
        return np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype)
    return word == "true" if dtype.kind == "b" else ast.literal_eval(word)


def function_text(text, name):
    found = re.search(rf"^  func.func \w+ @{name}\(.*?^  }}\n", text, re.MULTILINE | re.DOTALL)
    return found[0] if found else ""


def returned_constants(function):
    """Each as its type and its value."""
    found = re.findall(r"(%\w+) = stablehlo.constant dense<(.*)> : tensor<(.*)>", function)
    constants = {name: (f"tensor<{kind}>", read_constant(literal, kind)) for name, literal, kind in found}
    return [constants[name] for name in re.findall(r"%\w+", function.rpartition("return")[2])]


@dataclass
class Case:
    text: str
    feeds: dict
    checks: list  # the name of each, and the expected value


def read_case(text):
    old_main = main = function_text(text, "main")
    inputs, expected = (returned_constants(function_text(text, name)) for name in ("inputs", "expected"))
    if call := re.search(r" *(%\w+)(:\d+)? = call @inputs.*\n", main):
        main = re.sub(
            rf"{call[1]}\b(?:#(\d+))?", lambda use: f"%input{use[1] or 0}", main.replace(call[0], "")
        )
    checks = CHECK.findall(main)
    names, types = ", ".join(check[1] for check in checks), ", ".join(check[3] for check in checks)
    arguments = ", ".join(f"%input{i}: {kind}" for i, (kind, _) in enumerate(inputs))
    body = CHECK.sub("", main).partition("\n")[2].rpartition("    return")[0]
    main = f"  func.func @main({arguments}) -> ({types}) {{\n{body}    return {names} : {types}\n  }}\n"
    wanted = [(name, expected[int(against.partition("#")[2] or 0)][1]) for name, _, against, _ in checks]
    return Case(text.replace(old_main, main), {f"arg{i}": x for i, (_, x) in enumerate(inputs)}, wanted)


def ulps_apart(a, b):
    def ordered(x):
        bits = x.view(f"i{x.itemsize}").astype(object)
        return np.where(bits < 0, -(bits + 2 ** (8 * x.itemsize - 1)), bits)

    return abs(ordered(a) - ordered(b))


def failures(check, actual, expected):
    """Where the check does not hold."""
    if expected.dtype.kind in "biu":
        return actual != expected
    with np.errstate(invalid="ignore"):
        a, b = actual.astype(np.float64), expected.astype(np.float64)
        passes = (a == b) | (np.isnan(a) & np.isnan(b))
        if check == "expect_close":
            passes |= np.isfinite(a) & np.isfinite(b) & (ulps_apart(actual, expected) <= CLOSE_ULPS)
        if check == "expect_almost_eq":
            passes |= abs(a - b) <= ALMOST_EQUAL
    return ~passes
