"""Ops for which the exporter's formula loses most of the digits, or overflows, for some operands."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
Formula = Callable[..., Any]


def for_floats(formula: Formula) -> Formula:
    """Computes in at least float32, and leaves ops on other numbers as they are."""

    @functools.wraps(formula)
    def widened(*operands: Any) -> Any:
        dtype = torch.result_type(operands[0], operands[-1])
        if not dtype.is_floating_point:
            return NotImplemented
        wide = torch.promote_types(dtype, torch.float32)
        return formula(*(each.to(wide) if isinstance(each, Tensor) else each for each in operands)).to(dtype)

    return widened


@for_floats
def log1p(x: Tensor) -> Tensor:
    """Kahan's: the quotient undoes the rounding of the sum."""
    total = x + 1
    return torch.where((total == 1) | (x == torch.inf), x, total.log() * (x / (total - 1)))


@for_floats
def expm1(x: Tensor) -> Tensor:
    half = (x * 0.5).tanh()
    return torch.where(x.abs() < 0.5, half * 2 / (1 - half), x.exp() - 1)


@for_floats
def log_sigmoid(x: Tensor) -> Tensor:
    return x.clamp(max=0) - log1p((-x.abs()).exp())


@for_floats
def logaddexp(x: Tensor, y: Tensor) -> Tensor:
    distance = torch.where(x == y, 0, (x - y).abs())  # equal infinities are 0 apart
    return torch.maximum(x, y) + log1p((-distance).exp())


@for_floats
def sign(x: Tensor) -> Tensor:
    """That of NaN is 0."""
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@for_floats
def remainder(x: Tensor, y: Any) -> Tensor:
    rest = x.fmod(y)
    return torch.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


@for_floats
def floor_quotient(x: Tensor, y: Any) -> Tensor:
    """Flooring the rounded quotient would be off by one where that is whole, as for 1 // 0.1."""
    y = torch.full_like(x, y) if not isinstance(y, Tensor) else y
    rest = x.fmod(y)
    whole = ((x - rest) / y).round() - ((rest != 0) & ((rest < 0) != (y < 0))).to(x.dtype)
    return torch.where(y == 0, x / y, whole)


def rounded_quotient(x: Tensor, y: Any, *, rounding_mode: str | None) -> Any:
    """The exporter would divide integers as floats."""
    if rounding_mode is None:
        return x / y
    if rounding_mode == "floor":
        return torch.floor_divide(x, y)
    return (
        NotImplemented if torch.result_type(x, y).is_floating_point else torch.floor_divide(x - x.fmod(y), y)
    )


FORMULAS: dict[Any, Formula] = {
    aten.log1p.default: log1p,
    aten.expm1.default: expm1,
    aten.special_expm1.default: expm1,
    aten.special_log1p.default: log1p,
    aten.special_erfc.default: torch.erfc,
    aten.log_sigmoid.default: log_sigmoid,
    aten.logaddexp.default: logaddexp,
    aten.sign.default: sign,
    aten.remainder.Tensor: remainder,
    aten.remainder.Scalar: remainder,
    aten.floor_divide.default: floor_quotient,
    aten.floor_divide.Scalar: floor_quotient,
    aten.div.Tensor_mode: rounded_quotient,
    aten.div.Scalar_mode: rounded_quotient,
}
