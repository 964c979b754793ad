"""Each expanded function against numpy's long double, in units in the last place."""

import math
import platform

import numpy as np
import pytest

COUNT = 8192
SPECIAL = [
    0,
    1,
    2,
    3,
    0.5,
    1.5,
    2.5,
    10,
    128,
    1024,
    1e10,
    2**24 - 1,
    np.pi,
    np.pi / 2,
    np.pi / 4,
    np.inf,
    np.nan,
]
# The last finite results of exp and the first infinite ones, its smallest, and the angles that come closest
# to a multiple of pi / 2.
SPECIAL += [88.72283, 88.72284, 709.78, 709.79, 103, 745, 16367173 * 2.0**72, 6381956970095103 * 2.0**797]

# The reference, and the largest error for f32 and for f64. Python's erf has an error of its own.
FUNCTIONS = {
    "math.exp": (np.exp, 2, 2),
    "math.exp2": (np.exp2, 2, 1.5),
    "math.expm1": (np.expm1, 2, 2.5),
    "math.log": (np.log, 1, 1),
    "math.log1p": (np.log1p, 1.5, 1.5),
    "math.erf": (np.vectorize(math.erf), 7, 2.5),
    "math.tanh": (np.tanh, 6, 3),
    "math.sin": (np.sin, 1.5, 1.5),
    "math.cos": (np.cos, 1.5, 1.5),
    "math.atan": (np.arctan, 2.5, 2.5),
    "math.floor": (np.floor, 0, 0),
    "math.ceil": (np.ceil, 0, 0),
    "math.roundeven": (np.rint, 0, 0),
    "math.powf": (np.power, 1, 1),
    "arith.remf": (np.fmod, 0, 0),
}
BINARY = {"math.powf", "arith.remf"}
TYPES = {"f32": np.float32, "f64": np.float64}


@pytest.fixture(params=["native", "baseline"])
def evaluate(request, compiler):
    """Runs lines of IR on each %x and %y. `results` gives the types of the values to return, by name."""
    is_baseline = request.param == "baseline"
    if is_baseline and (compiler.device.kind, platform.machine()) != ("cpu", "x86_64"):
        pytest.skip("only x86 has a variant without FMA, rounding and f16 conversion")

    def run(element, lines, results, x, y):
        def tensor(of):
            return f"tensor<{len(x)}x{of}>"

        outputs = ", ".join(map(tensor, results.values()))
        source = [
            f"func.func @main(%xs: {tensor(element)}, %ys: {tensor(element)}) -> ({outputs}) {{",
            *(f"%to_{name} = tensor.empty() : {tensor(of)}" for name, of in results.items()),
            f"%all:{len(results)} = tw.map outs({', '.join(f'%to_{name}' for name in results)} : {outputs})",
            f"{{extents = [{len(x)}]}} (%i) {{",
            f"%x = tensor.extract %xs[%i] : {tensor(element)}",
            f"%y = tensor.extract %ys[%i] : {tensor(element)}",
            *lines,
            *(f"tw.write %{name}, %to_{name}[%i]" for name in results),
            "}",
            f"return {', '.join(f'%all#{i}' for i in range(len(results)))} : {outputs}",
            "}",
        ]
        path = compiler.folder / "model.mlir"
        path.write_text("\n".join(source))
        module = compiler.compile(path, *(["--target", "cpu:sse2"] if is_baseline else []))
        actual = module.run({"arg0": x, "arg1": y})
        return {name: actual[f"result{i}"] for i, name in enumerate(results)}

    return run


def arguments(dtype):
    """Every pair of special values, then numbers of every size, then powers that span the whole range."""
    info, random = np.finfo(dtype), np.random.default_rng(0)
    special = np.array([*SPECIAL, info.max, info.tiny, info.tiny / 8, info.smallest_subnormal])
    special = np.concatenate([special, -special])

    def spread():
        scales = [1.5, 4, 10, 1.25 * np.log(float(info.max))]
        exponents = random.integers(info.minexp - info.nmant, info.maxexp, COUNT)
        sized = np.ldexp(random.uniform(-1, 1, COUNT), exponents)
        return random.permutation(np.concatenate([sized, *(random.uniform(-s, s, COUNT) for s in scales)]))

    bases = random.uniform(0, 3, COUNT)
    powers = random.uniform(-1, 1, COUNT) * np.log(float(info.max)) / np.log(bases)
    x = np.concatenate([np.tile(special, len(special)), spread(), bases])
    y = np.concatenate([np.repeat(special, len(special)), spread(), powers])
    return x.astype(dtype), y.astype(dtype)


def errors_in_ulps(actual, exact):
    """Infinite where a NaN, an infinity or the sign of a zero is wrong."""
    info, rounded = np.finfo(actual.dtype), exact.astype(actual.dtype)
    exponents = np.frexp(np.maximum(np.abs(rounded), info.tiny))[1]
    errors = np.abs(actual - exact) / np.ldexp(np.longdouble(1), exponents - 1 - info.nmant)
    is_same = (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
    errors = np.where(np.isfinite(actual) & np.isfinite(rounded), errors, np.where(is_same, 0, np.inf))
    return np.where((rounded == 0) & (np.signbit(actual) != np.signbit(rounded)), np.inf, errors)


def may_be_flushed(device, dtype, *arrays):
    """Where one of them is subnormal, on a device that says it does not keep such numbers."""
    is_tiny = [(x != 0) & (np.abs(x) < np.finfo(dtype).tiny) for x in arrays]
    return np.any(is_tiny, axis=0) & device.flushes_subnormals


@pytest.mark.parametrize("element", TYPES)
@np.errstate(all="ignore")
def test_errors_stay_within_their_bounds(evaluate, device, element):
    x, y = arguments(TYPES[element])
    lines = [f"%{op} = {op} %x{', %y' * (op in BINARY)} : {element}" for op in FUNCTIONS]
    results = evaluate(element, lines, dict.fromkeys(FUNCTIONS, element), x, y)
    failures = []
    for op, (reference, *bounds) in FUNCTIONS.items():
        exact = reference(*np.longdouble([x, y])[: 1 + (op in BINARY)])
        errors = errors_in_ulps(results[op], np.longdouble(exact))
        errors[may_be_flushed(device, x.dtype, exact, *[x, y][: 1 + (op in BINARY)])] = 0
        at = errors.argmax()
        if errors[at] > bounds[element == "f64"]:
            failures.append(f"{op}({x[at]!r}, {y[at]!r}) = {results[op][at]!r}, {errors[at]:.2f} ulp off")
    assert not failures


@pytest.mark.parametrize("element", TYPES)
def test_limits_and_whole_powers_are_exact(evaluate, element):
    """A masked score must weigh nothing, and GELU must not leak for a large negative input."""
    far = np.array([-3.4e38, -np.inf, -1e9, -1e4, -800], TYPES[element])
    bases, exponents = np.int64([2, 3, -5, 7, 10]), np.int64([20, 15, 9, 8, 7])
    lines = [f"%{name} = math.{name} %x : {element}" for name in ("exp", "erf", "tanh")]
    lines.append(f"%power = math.powf %x, %y : {element}")
    x, y = np.append(far, bases).astype(far.dtype), np.tile(exponents, 2).astype(far.dtype)
    results = evaluate(element, lines, dict.fromkeys(["exp", "erf", "tanh", "power"], element), x, y)
    assert [set(results[name][:5]) for name in ("exp", "erf", "tanh")] == [{0}, {-1}, {-1}]
    np.testing.assert_array_equal(results["power"][5:], bases**exponents)


@pytest.mark.parametrize("element", TYPES)
@pytest.mark.parametrize("device", ["vulkan"], indirect=True)
@np.errstate(all="ignore")
def test_refined_quotients_and_roots(evaluate, device, element):
    """Vulkan promises a few ulp, so a kernel corrects them. That must not spoil the ends of the range."""
    x, y = arguments(TYPES[element])
    lines = [f"%quotient = arith.divf %x, %y : {element}", f"%root = math.sqrt %x : {element}"]
    results = evaluate(element, lines, {"quotient": element, "root": element}, x, y)
    wide = np.longdouble(x)
    for name, exact in (("quotient", wide / y), ("root", np.sqrt(wide))):
        errors = errors_in_ulps(results[name], exact)
        errors[may_be_flushed(device, x.dtype, exact, x, y)] = 0
        is_tiny = np.minimum(np.abs(exact), np.abs(x)) < np.finfo(x.dtype).tiny * 4.0 ** (
            np.finfo(x.dtype).nmant + 18
        )
        assert errors[~is_tiny].max() <= 0.501
        assert errors.max() <= 2.5


@pytest.mark.parametrize("element", TYPES)
@pytest.mark.parametrize("device", ["vulkan"], indirect=True)
@np.errstate(all="ignore")
def test_quotients_at_the_edge_of_overflow(evaluate, element):
    y = np.tile(np.random.default_rng(0).uniform(0.5, 1, 512).astype(TYPES[element]), 2)
    x = np.finfo(y.dtype).max * y
    x[512:] = -np.nextafter(x[512:], y.dtype.type(np.inf))
    results = evaluate(element, [f"%quotient = arith.divf %x, %y : {element}"], {"quotient": element}, x, y)
    np.testing.assert_array_equal(results["quotient"], x / y)


def narrowed_bits(x, table):
    """Rounds to nearest even by a search of `table`, the format's positive values up to its infinity."""
    size = np.minimum(np.abs(x.astype(np.float64)), table[-1])
    below = np.minimum(np.searchsorted(table, size, side="right") - 1, len(table) - 2)
    middle = (table[below] + table[below + 1]) / 2
    return (below + ((size > middle) | ((size == middle) & (below % 2 == 1)))) | np.signbit(x) << 15


@pytest.mark.parametrize("element", TYPES)
@pytest.mark.parametrize("half", ["f16", "bf16"])
@np.errstate(all="ignore")
def test_every_tie_of_a_16_bit_float_rounds_once(evaluate, device, element, half):
    if half == "f16":
        table = np.append(np.arange(0x7C00, dtype=np.uint16).view(np.float16), np.float64(2.0**16))
    else:
        table = np.append((np.arange(0x7F80, dtype=np.uint32) << 16).view(np.float32), np.float64(2.0**128))
    ties = ((table[:-1] + table[1:]) / 2).astype(TYPES[element])
    x = np.concatenate([table, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [1e300, np.inf]])
    x = np.concatenate([x, -x, [np.nan]]).astype(ties.dtype)
    x = x[~may_be_flushed(device, np.float32, x)]
    lines = [
        f"%narrow = arith.truncf %x : {element} to {half}",
        f"%bits = arith.bitcast %narrow : {half} to i16",
        f"%back = arith.extf %narrow : {half} to {element}",
    ]
    results = evaluate(element, lines, {"bits": "i16", "back": element}, x, x)
    bits = narrowed_bits(x[:-1], table)
    np.testing.assert_array_equal(results["bits"].view(np.uint16)[:-1], bits)
    values = np.append(table[:-1], np.inf)[bits & 0x7FFF]
    np.testing.assert_array_equal(results["back"], np.append(np.copysign(values, x[:-1]), np.nan))


@np.errstate(all="ignore")
def test_the_logistic_function_in_both_directions(evaluate):
    """It is expanded as a whole. As where its exp overflows, subnormal results may be 0."""
    x, y = arguments(np.float32)
    lines = ["%one = arith.constant 1.0 : f32", "%minus = arith.negf %x : f32"]
    for name, argument in (("rising", "minus"), ("falling", "y")):
        lines += [
            f"%{name}_exp = math.exp %{argument} : f32",
            f"%{name}_sum = arith.addf %{name}_exp, %one : f32",
            f"%{name} = arith.divf %one, %{name}_sum : f32",
        ]
    results = evaluate("f32", lines, {"rising": "f32", "falling": "f32"}, x, y)
    for name, argument in (("rising", -x), ("falling", y)):
        exact = 1 / (1 + np.exp(np.longdouble(argument)))
        is_flushed = (results[name] == 0) & (exact < np.finfo(np.float32).tiny)
        assert errors_in_ulps(results[name], exact)[~is_flushed].max() <= 4
        assert not results[name][argument > 89].any()
