"""Floating-point functions, their special values, and broadcasting."""

import math

import numpy as np
import pytest
from harness import Graph, coordinates, normal
from onnx import TensorProto

SPECIAL = [0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 1e-20, 1e-4, 20, -20, 88, -87, 200, -200, 3e38, -3e38]
SAMPLES = np.float32([*SPECIAL, np.inf, -np.inf, np.nan, *normal(45) * 3, *np.linspace(-1, 1, 34)])

FUNCTIONS = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Erf": np.vectorize(math.erf),
    "Exp": np.exp,
    "Floor": np.floor,
    "Log": np.log,
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: np.maximum(x, 0),
    "Round": np.round,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Sqrt": np.sqrt,
    "Tan": np.tan,
    "Tanh": np.tanh,
}


@pytest.mark.parametrize(
    ("dtype", "rtol", "atol"),
    [(np.float32, 2e-6, 2e-38), (np.float16, 1e-3, 1e-7), (np.float64, 1e-13, 0)],
    ids=["f32", "f16", "f64"],
)
def test_functions_of_one_number(compiler, dtype, rtol, atol):
    g = Graph()
    with np.errstate(all="ignore"):
        x = SAMPLES.astype(dtype)
        name = g.given(x)
        for op_type, function in FUNCTIONS.items():
            g.expect(g.op(op_type, name), function(x.astype(np.float64)).astype(dtype))
    compiler.check(g, rtol=rtol, atol=atol)


def test_activations(compiler):
    g = Graph()
    x = g.given(np.append(normal(67) * 4, np.float32([0, -30, 30, np.nan])))
    for op_type in (
        "Celu",
        "Elu",
        "Gelu",
        "HardSigmoid",
        "HardSwish",
        "LeakyRelu",
        "Mish",
        "Selu",
        "Softsign",
    ):
        g.output(g.op(op_type, x))
    g.output(g.op("Gelu", x, approximate="tanh"), g.op("Celu", x, alpha=2.0), g.op("PRelu", x, [0.25]))
    compiler.check(g)


def test_nan_propagates(compiler):
    g = Graph()
    x = np.tile(np.float32([np.nan, -1, 7, 2]), 9)
    name, other = g.given(x), g.given(np.roll(x, 1))
    g.expect(g.op("Clip", g.op("Relu", name), 0.0, 6.0), np.clip(x, 0, 6))
    g.expect(g.op("Clip", name, None, g.given(np.float32(3))), np.minimum(x, 3))
    g.expect(g.op("Clip", name, 5.0, 1.0), np.minimum(np.maximum(x, 5), 1))
    for op_type, function in [("Min", np.minimum), ("Max", np.maximum)]:
        g.expect(g.op(op_type, name, other), function(x, np.roll(x, 1)))
        g.expect(g.op(op_type, 0.0, name), function(0, x))
    g.expect(g.op("Mul", name, 0.0), x * 0)
    g.expect(g.op("Sub", name, name), x - x)
    g.expect(g.op("Equal", name, name), ~np.isnan(x))
    compiler.check(g)


def test_pairs_of_special_values(compiler):
    g = Graph()
    x = np.float32([0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 7.25, 1e30, np.inf, -np.inf, np.nan])
    rows, columns = g.given(x[:, None]), g.given(x)
    functions = {"Div": np.divide, "Pow": np.power, "Less": np.less, "GreaterOrEqual": np.greater_equal}
    with np.errstate(all="ignore"):
        for op_type, function in functions.items():
            g.expect(g.op(op_type, rows, columns), function(x[:, None], x))
        g.expect(g.op("Mod", rows, columns, fmod=1), np.fmod(x[:, None], x))
    g.output(g.op("IsNaN", columns), g.op("IsInf", columns), g.op("IsInf", columns, detect_positive=0))
    compiler.check(g, rtol=1e-5, atol=0)


def test_constant_powers(compiler):
    g = Graph()
    x = g.given(normal(37))
    g.output(*(g.op("Pow", x, power) for power in (2.0, 3.0, 0.5, 1.0, -1.0, 0.0, 4.0, -1.5, np.int64(5))))
    compiler.check(g)


def test_casts_between_floats_round(compiler):
    g = Graph()
    x = np.float32([1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 1 + 3 * 2**-8, 65520, 1e-7, -0.1, np.inf, np.nan])
    with np.errstate(over="ignore"):
        half = x.astype(np.float16)
    bits = x.view(np.uint32)
    brain = ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
    for to, rounded in [(TensorProto.FLOAT16, np.float32(half)), (TensorProto.BFLOAT16, brain)]:
        g.expect(g.op("Cast", g.op("Cast", g.given(x), to=to), to=TensorProto.FLOAT), rounded)
    wide = np.float64([1 + 2**-11 + 2**-40, 0.1])
    g.expect(g.op("Cast", g.given(wide), to=TensorProto.FLOAT16), wide.astype(np.float16))
    g.expect(
        g.op("Cast", g.given(np.float32([0, -0.0, 0.1, np.nan])), to=TensorProto.BOOL),
        [False, False, True, True],
    )
    compiler.check(g, rtol=0, atol=0)


def test_lengths_around_the_vectors(compiler):
    g = Graph()
    x = g.input("x", ["n"])
    g.output(g.op("Add", g.op("Mul", x, 2.0), x))
    compiler.check(g, *({"x": coordinates(n)} for n in (0, 1, 7, 8, 9, 33, 255, 257, 4099)), rtol=0, atol=0)


def test_static_broadcasts(compiler):
    g = Graph()
    for a, b in [
        ((), ()),
        ((3, 1), (17,)),
        ((2, 1, 9), (5, 1)),
        ((1,), (4, 3)),
        ((0, 3), (1,)),
        ((2, 1, 3, 1, 2), (4, 1, 5, 1)),
    ]:
        g.output(g.op("Sub", g.given(coordinates(*a) * 100), g.given(coordinates(*b))))
    g.output(
        g.op("Where", g.given(normal(3, 1, 1) > 0), g.given(coordinates(4, 1)), g.given(-coordinates(9)))
    )
    g.output(g.op("Sum", g.given(coordinates(2, 1)), coordinates(3), g.given(coordinates(4, 1, 1))))
    compiler.check(g)


def test_dynamic_sizes_of_one_broadcast(compiler):
    g = Graph()
    a, b = g.input("a", ["m", "n"]), g.input("b", ["p", "q"])
    difference = g.op("Sub", a, b)
    g.output(g.op("Mul", difference, a), g.op("Shape", difference), g.op("Expand", a, g.op("Shape", b)))
    pairs = [
        ((3, 9), (3, 9)),
        ((1, 9), (3, 1)),
        ((3, 1), (1, 1)),
        ((1, 1), (2, 17)),
        ((0, 4), (1, 4)),
        ((1, 1), (2, 0)),
    ]
    module = compiler.check(g, *({"a": coordinates(*x) * 100, "b": coordinates(*y)} for x, y in pairs))
    assert "Sub" in module.error({"a": coordinates(2, 4), "b": coordinates(3, 4)})


def test_a_dynamic_size_against_a_fixed_one(compiler):
    g = Graph()
    g.output(g.op("Min", g.input("x", ["n", 4]), coordinates(2, 4)[::-1]))
    module = compiler.check(g, {"x": coordinates(1, 4) * 2}, {"x": coordinates(2, 4)})
    assert "broadcast" in module.error({"x": coordinates(3, 4)})


def test_a_quotient_of_padding_is_left_out(compiler):
    """Lanes that a mask turns off hold 0 / 0."""
    g = Graph()
    for length, stride in (8, 3), (5, 2), (11, 3):
        quotient = g.op("Div", g.given(normal(3, 1, length)), g.given(coordinates(3, 1, length) + 1))
        window = {"kernel_shape": [3], "pads": [1, 1], "strides": [stride], "count_include_pad": 1}
        g.output(g.op("AveragePool", quotient, **window))
    compiler.check(g)
