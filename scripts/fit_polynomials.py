#!/usr/bin/env python3
"""Fits the approximations of the expand-math pass or of the special functions, and prints them as C. Needs mpmath.

python scripts/fit_polynomials.py | clang-format > midend/kernel/math/coefficients.c
python scripts/fit_polynomials.py special | clang-format > frontend/tensor/special_coefficients.h
"""

import struct
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mpmath import mp

Real = Any
Function = Callable[[Real], Real]

NODES = 80
TURN_WORDS = 40


@dataclass(frozen=True)
class Fit:
    """Approximates `function` on [low, high]. An error at x counts `weight(x)` times."""

    name: str
    function: Function
    weight: Function
    low: float
    high: float
    degree: int
    denominator_degree: int = 0


def to_f32(value: Real) -> float:
    return float(struct.unpack("f", struct.pack("f", float(value)))[0])


def least_squares(rows: list[list[Real]], targets: list[Real]) -> list[Real]:
    columns = list(zip(*rows, strict=True))
    gram = mp.matrix([[mp.fdot(a, b) for b in columns] for a in columns])
    return list(mp.lu_solve(gram, mp.matrix([mp.fdot(a, targets) for a in columns])))


def minimax(fit: Fit) -> tuple[list[Real], list[Real]]:
    """Lawson's method: least squares, with each node weighted by the errors that it had so far.

    The numerator and denominator of a rational function both start with 1.
    """
    middle, radius = (fit.high + fit.low) / 2, (fit.high - fit.low) / 2
    nodes = [middle + radius * mp.cospi(mp.mpf(2 * i + 1) / (2 * NODES)) for i in range(NODES)]
    values = [fit.function(x) for x in nodes]
    weights = [fit.weight(x) for x in nodes]
    fixed = [mp.one] if fit.denominator_degree else []
    powers = range(len(fixed), fit.degree + 1)
    emphasis = [mp.one] * NODES
    numerator, denominator = fixed, [mp.one]
    for _ in range(40 if fixed else 8):
        rows, targets = [], []
        for x, y, weight, share in zip(nodes, values, weights, emphasis, strict=True):
            scale = weight * mp.sqrt(share) / mp.polyval(denominator[::-1], x)
            terms = [x**i for i in powers] + [-y * x ** (i + 1) for i in range(fit.denominator_degree)]
            rows.append([scale * term for term in terms])
            targets.append(scale * (y - len(fixed)))
        solution = least_squares(rows, targets)
        numerator, denominator = fixed + solution[: len(powers)], [mp.one, *solution[len(powers) :]]
        for i, x in enumerate(nodes):
            fitted = mp.polyval(numerator[::-1], x) / mp.polyval(denominator[::-1], x)
            emphasis[i] *= mp.sqrt(abs(weights[i] * (fitted - values[i])))
        total = mp.fsum(emphasis)
        emphasis = [share / total for share in emphasis]
    return numerator, denominator


def of_square(function: Function) -> Function:
    return lambda z: function(mp.sqrt(z))


def common_fits(exp: int, expm1: int, log: int, power: int, sine: int, atan: int) -> list[Fit]:
    """Takes the degrees. midend/kernel/math/coefficients.h says what each polynomial stands for."""

    def exp_tail(r: Real) -> Real:
        return (mp.expm1(r) - r) / r**2

    def log_tail(s: Real) -> Real:
        return 2 * (mp.atanh(s) - s) / s**3

    return [
        Fit("exp", exp_tail, lambda r: r**2 / mp.exp(r), -0.6935, 0.6935, exp),
        Fit("expm1", exp_tail, abs, -0.347, 0.347, expm1),
        Fit("log", of_square(log_tail), abs, 0, 0.0295, log),
        Fit("power", of_square(lambda s: (log_tail(s) - mp.mpf(2) / 3) / s**2), abs, 0, 0.0295, power),
        Fit("sin", of_square(lambda x: (mp.sin(x) - x) / x**3), abs, 0, 0.617, sine),
        Fit("cos", of_square(lambda x: (mp.cos(x) - 1) / x**2), abs, 0, 0.617, sine + 1),
        Fit("atan", of_square(lambda x: (mp.atan(x) - x) / x**3), abs, 0, 0.172, atan),
    ]


def f32_fits() -> list[Fit]:
    slope = to_f32(2 / mp.sqrt(mp.pi))
    tanh = of_square(lambda x: mp.tanh(x) / x)
    erf = of_square(lambda x: mp.erf(x) / x / slope)
    return [
        *common_fits(exp=5, expm1=5, log=2, power=2, sine=2, atan=4),
        Fit("tanh", tanh, lambda z: 1 / tanh(z), 0, 81, 4, 4),
        Fit("erf", erf, lambda z: 1 / erf(z), 0, 15.4, 5, 5),
    ]


def f64_fits() -> list[Fit]:
    def argument(u: Real) -> Real:
        return 1 / (u + 0.25) - 2

    def scaled_erfc(u: Real) -> Real:
        return mp.erfc(argument(u)) * mp.exp(argument(u) ** 2)

    return [
        *common_fits(exp=11, expm1=10, log=6, power=6, sine=5, atan=10),
        Fit("erf", of_square(lambda x: mp.erf(x) / x - 1), lambda z: 1, 0, 1, 11),
        Fit("erfc", scaled_erfc, lambda u: mp.exp(-(argument(u) ** 2)), -0.125, 0.0834, 13),
    ]


def special_fits() -> list[Fit]:
    """frontend/tensor/special_functions.c says what each polynomial stands for."""

    def erfc_factor(u: Real) -> Real:
        x = 4 / (1 - u) - 2
        return (x + 2) * mp.erfc(x) * mp.exp(x**2)

    def erf_inverse_ratio(w: Real) -> Real:
        x = mp.sqrt(-mp.expm1(-w))
        return mp.erfinv(x) / x

    def relative(name: str, function: Function, low: float, high: float, degree: int) -> Fit:
        return Fit(name, function, lambda x: 1 / function(x), low, high, degree)

    return [
        relative("erfc_f32", erfc_factor, -1, 0.68, 10),
        relative("erfc_f64", erfc_factor, -1, 0.87, 25),
        relative("erf_inverse_center", lambda u: erf_inverse_ratio(u + 2.5), -2.5, 2.5, 9),
        relative("erf_inverse_tail", lambda u: erf_inverse_ratio((u + 3) ** 2), -0.765, 3.02, 15),
    ]


def print_special_tables() -> None:
    print("#ifndef FRONTEND_TENSOR_SPECIAL_COEFFICIENTS_H\n#define FRONTEND_TENSOR_SPECIAL_COEFFICIENTS_H\n")
    for fit in special_fits():
        items = ", ".join(repr(float(c)) for c in minimax(fit)[0])
        print(f"static const double {fit.name}[] = {{{items}}};\n")
    print("#endif")


def print_table(name: str, fits: list[Fit], rounded: Callable[[Real], float]) -> None:
    def print_polynomial(field: str, coefficients: list[Real]) -> None:
        items = ", ".join(repr(rounded(c)) for c in coefficients)
        print(f".{field} = {{{len(coefficients)}, {{{items}}}}},")

    print(f"\nconst approximations {name} = {{")
    for fit in fits:
        numerator, denominator = minimax(fit)
        if fit.denominator_degree:
            slope = rounded(2 / mp.sqrt(mp.pi)) if fit.name == "erf" else 1
            print_polynomial(fit.name, [slope * c for c in numerator])
            print_polynomial(f"{fit.name}_denominator", denominator)
        else:
            print_polynomial(fit.name, numerator)
    print("};")


def print_turn_words() -> None:
    with mp.workprec(32 * TURN_WORDS + 64):
        bits = int(mp.ldexp(1 / (2 * mp.pi), 32 * (TURN_WORDS - 2)))
    words = [f"0x{bits >> 32 * i & 0xFFFFFFFF:08x}" for i in reversed(range(TURN_WORDS))]
    print(f"\nconst uint32_t turns_per_radian[TURN_WORDS] = {{{', '.join(words)}}};")


def main() -> None:
    mp.dps = 80
    print("/* Written by scripts/fit_polynomials.py. */")
    if sys.argv[1:] == ["special"]:
        print_special_tables()
        return
    print('#include "midend/kernel/math/coefficients.h"')
    print_table("f32_approximations", f32_fits(), to_f32)
    print_table("f64_approximations", f64_fits(), float)
    print_turn_words()


if __name__ == "__main__":
    main()
