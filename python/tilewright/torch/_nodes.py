"""Facts about the nodes of a functional graph of ATen ops."""

import operator
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

INTEGERS = (int, torch.SymInt)
SCALARS = (*INTEGERS, float, torch.SymFloat, torch.SymBool)


class Refusal(Exception):
    """Why a node, or with None a whole stage, is left to PyTorch."""

    def __init__(self, node: fx.Node | None, reason: str) -> None:
        super().__init__(reason)
        self.node = node


def value_of(node: fx.Node) -> Any:
    """Its fake tensor or symbolic number, or a list of those."""
    return node.meta.get("val")


def tensors_of(*nodes: fx.Node) -> list[torch.Tensor]:
    return [each for each in tree_leaves([*map(value_of, nodes)]) if isinstance(each, torch.Tensor)]


def is_scalar(node: fx.Node) -> bool:
    return isinstance(value_of(node), SCALARS)


def scalar_dtype(number: Any) -> torch.dtype:
    """As the exporter's ops expect it."""
    if isinstance(number, bool | torch.SymBool):
        return torch.bool
    return torch.int64 if isinstance(number, INTEGERS) else torch.float32


def is_item(node: fx.Node) -> bool:
    return node.target is operator.getitem


def is_view(node: fx.Node) -> bool:
    if is_item(node):
        return is_view(node.args[0])
    is_aliasing = isinstance(node.target, torch._ops.OpOverload) and node.target.is_view
    return is_aliasing or node.target is torch.ops.aten._unsafe_view.default


def argument(node: fx.Node, name: str) -> Any:
    """By its name in the op's schema. It is None if the op has no such argument."""
    for position, declared in enumerate(node.target._schema.arguments):
        if declared.name == name:
            return (
                node.args[position]
                if position < len(node.args)
                else node.kwargs.get(name, declared.default_value)
            )
    return None


def bounds(number: Any) -> tuple[int | None, int | None]:
    """What PyTorch's guards ensure of an integer. None is no bound."""
    if not isinstance(number, torch.SymInt):
        return number, number
    known = number.node.shape_env.bound_sympy(number.node.expr)
    low, high = (int(each) if each.is_Integer else None for each in (known.lower, known.upper))
    return low, high


def memory_order(tensor: torch.Tensor) -> list[int]:
    """The axes from the outermost in memory to the innermost, going by the example's strides."""
    hint = torch.fx.experimental.symbolic_shapes.optimization_hint
    strides, sizes = [*map(hint, tensor.stride())], [*map(hint, tensor.shape)]
    moving = [axis for axis in range(tensor.ndim) if sizes[axis] > 1 and strides[axis]]
    ordered = iter(sorted(moving, key=lambda axis: -strides[axis]))
    return [next(ordered) if axis in moving else axis for axis in range(tensor.ndim)]
