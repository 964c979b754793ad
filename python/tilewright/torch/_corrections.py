"""Adds ops around those whose ONNX forms differ from PyTorch's at the edges, so that they can still be compiled."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher

from ._nodes import argument, value_of

aten = torch.ops.aten
HALF = torch.finfo(torch.float16)

Emit = Callable[..., fx.Node]


def attention(emit: Emit, node: fx.Node) -> fx.Node | None:
    """A query that may see no key gives zeros."""
    if (mask := argument(node, "attn_mask")) is None:
        return None
    if value_of(mask).dtype != torch.bool:
        mask = emit(aten.ne.Scalar, mask, -torch.inf)
    is_blind = emit(aten.logical_not.default, emit(aten.any.dim, mask, -1, True))
    return emit(aten.masked_fill.Scalar, emit(node.target, *node.args, **node.kwargs), is_blind, 0.0)


def lookup(emit: Emit, node: fx.Node) -> fx.Node | None:
    """A negative index is an error, where ONNX counts from the end."""
    position = 1 if node.target is aten.embedding.default else 2
    arguments, index = list(node.args), node.args[position]
    past_any_end = torch.iinfo(value_of(index).dtype).max
    arguments[position] = emit(aten.masked_fill.Scalar, index, emit(aten.lt.Scalar, index, 0), past_any_end)
    return emit(node.target, *arguments, **node.kwargs)


def is_tensor(operand: Any) -> bool:
    return isinstance(operand, fx.Node) and isinstance(value_of(operand), torch.Tensor)


def may_not_fit_half(operand: Any) -> bool:
    if isinstance(operand, fx.Node):
        return not is_tensor(operand) or (value_of(operand).ndim == 0 and value_of(operand).itemsize > 2)
    return bool(operand and not HALF.tiny <= abs(operand) <= HALF.max)


def scaling(emit: Emit, node: fx.Node) -> fx.Node | None:
    """PyTorch scales a float16 tensor in float32, where the exporter would make the factor 0 or infinite."""
    x, factor = node.args
    if value_of(node).dtype != torch.float16 or not is_tensor(x) or not may_not_fit_half(factor):
        return None
    wide = emit(aten._to_copy.default, x, dtype=torch.float32)
    return emit(aten._to_copy.default, emit(node.target, wide, factor), dtype=torch.float16)


CORRECTIONS: dict[Any, Callable[[Emit, fx.Node], fx.Node | None]] = {
    aten.scaled_dot_product_attention.default: attention,
    **dict.fromkeys((aten.embedding.default, aten.index_select.default, aten.gather.default), lookup),
    **dict.fromkeys((aten.mul.Tensor, aten.mul.Scalar, aten.div.Tensor, aten.div.Scalar), scaling),
}


def correct(module: fx.GraphModule) -> None:
    graph = module.graph

    def emit(target: Any, *arguments: Any, **keywords: Any) -> fx.Node:
        node = graph.call_function(target, arguments, keywords)
        positional, named = fx.map_arg((arguments, keywords), value_of)
        node.meta["val"] = target(*positional, **named)
        return node

    with torch._guards.TracingContext.get().fake_mode, enable_python_dispatcher():
        for node in [
            node for node in graph.nodes if node.op == "call_function" and node.target in CORRECTIONS
        ]:
            with graph.inserting_before(node):
                replacement = CORRECTIONS[node.target](emit, node)
            if replacement:
                replacement.meta["val"] = value_of(node)  # with the strides that PyTorch expects
                node.replace_all_uses_with(replacement)
                graph.erase_node(node)
