"""Splits a graph into stages, which Tilewright compiles, and the ops around them, which PyTorch runs.

Each op goes into the earliest stage that has its operands, so there are as few stages as possible. Views and
arithmetic on sizes cost nothing, and are repeated on whichever side needs them. So a view that leaves a stage is
made by PyTorch, and has the strides and the base that it would have had.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from ._nodes import argument, bounds, is_item, is_scalar, is_view, tensors_of, value_of

aten = torch.ops.aten
# ONNX has no strides, and the exporter's versions of these assume dense tensors.
READERS_OF_STRIDES = (aten.as_strided, aten.as_strided_copy, aten.as_strided_scatter)
# The exporter's formulas for these overflow, lose all their digits, or miss the sign of a zero.
INEXACT = (aten.atan2, aten.erfc, aten.logaddexp2, aten.logcumsumexp, aten.signbit, aten.special_erfcx)


@dataclass
class Stage:
    nodes: list[fx.Node]  # with the views and sizes that they need, in the graph's order
    inputs: list[fx.Node]
    outputs: list[fx.Node]


def is_random(node: fx.Node) -> bool:
    if torch.Tag.nondeterministic_seeded not in node.target.tags:
        return False
    return argument(node, "train") is not False and argument(node, "dropout_p") != 0


def is_mistranslated(node: fx.Node) -> bool:
    if node.target.overloadpacket in (aten._upsample_bilinear2d_aa, aten._upsample_bicubic2d_aa):
        return bool(argument(node, "scales_h") or argument(node, "scales_w"))
    return argument(node, "divisor_override") is not None or argument(node, "reduce") == "mean"


def obstacle(node: fx.Node, device: torch.device) -> str | None:
    """Why the exporter's version of an op would not do what PyTorch does."""
    tensors, operands = tensors_of(node, *node.all_input_nodes), node.all_input_nodes
    if any(each.is_complex() or each.layout != torch.strided or each.is_quantized for each in tensors):
        return "it has complex, sparse or quantized tensors"
    if any(each.is_neg() for each in tensors):
        return "it has a tensor whose memory holds the negated values"
    if not isinstance(node.target, torch._ops.OpOverload):
        return None if is_item(node) else "it is not an op of ATen"
    if any(each.device != device for each in tensors_of(node)) or device.type not in ("cpu", "cuda"):
        return f"it runs on {tensors[0].device}"
    if is_random(node):
        return "it draws from PyTorch's random generator"
    if node.target.overloadpacket in READERS_OF_STRIDES:
        return "it depends on strides"
    if node.target.overloadpacket in INEXACT:
        return "PyTorch's ONNX exporter gets it wrong for some values"
    if is_mistranslated(node):
        return "PyTorch's ONNX exporter ignores one of its arguments"
    has_float = any(isinstance(value_of(each), torch.SymFloat) for each in operands)
    if has_float and any(each.dtype == torch.float64 for each in tensors):
        return "a number that varies would be rounded to float32"
    return None


def is_size_arithmetic(node: fx.Node) -> bool:
    """Whether ONNX computes this integer as Python does. Any other number is given to a stage as an input."""
    if not isinstance(value_of(node), torch.SymInt):
        return False
    if node.target is aten.sym_size.int:
        return True
    operands = [value_of(each) if isinstance(each, fx.Node) else each for each in node.args]
    if not all(isinstance(each, int | torch.SymInt) for each in operands):
        return False
    if node.target is operator.floordiv:  # the exporter's rounds toward zero
        return all(low is not None and low >= 0 for low, _ in map(bounds, operands))
    return node.target in (
        operator.add,
        operator.sub,
        operator.mul,
        operator.mod,
        torch.sym_max,
        torch.sym_min,
    )


def needed(roots: Iterable[fx.Node], follows: Callable[[fx.Node], bool]) -> dict[fx.Node, None]:
    """The roots, and the operands of each of those that `follows`, and so on."""
    found = dict.fromkeys(roots)
    pending = list(found)
    while pending:
        node = pending.pop()
        fresh = [each for each in node.all_input_nodes if each not in found] if follows(node) else []
        found.update(dict.fromkeys(fresh))
        pending += fresh
    return found


class Split:
    def __init__(self, graph: fx.Graph, taken: Collection[fx.Node]) -> None:
        """`taken` holds the nodes that a stage can have."""
        self.graph = graph
        self.repeated = {node for node in taken if is_scalar(node) or is_view(node)}
        self.owned = {node for node in taken if node not in self.repeated}
        roots = [node for node in graph.nodes if node not in taken]
        self.outside = needed(roots, lambda node: node not in self.owned)
        self.steps = self.number_steps()
        members = defaultdict(list)
        for node in graph.nodes:
            if node in self.owned:
                members[self.steps[node]].append(node)
        self.stages: dict[int, Stage] = {}
        for step in sorted(members, reverse=True):
            if (stage := self.gather(step, members[step])).outputs:
                self.stages[step] = stage

    def number_steps(self) -> dict[fx.Node, int]:
        """Stages run at odd steps. PyTorch runs at even ones, in the graph's order if an op may have effects."""
        steps: dict[fx.Node, int] = {}
        latest = 0
        for node in self.graph.nodes:
            step = max((steps[each] for each in node.all_input_nodes), default=0)
            if node in self.owned:
                step |= 1
            elif node not in self.repeated:
                step += step % 2
                if node.op != "get_attr" and not is_scalar(node):
                    step = latest = max(step, latest)
            steps[node] = step
        return steps

    def gather(self, step: int, members: list[fx.Node]) -> Stage:
        """Later stages come first, since they decide what this one must give."""

        def is_inside(node: fx.Node) -> bool:
            return node in self.repeated or (node in self.owned and self.steps[node] == step)

        outputs = [node for node in members if node in self.outside]
        found = needed(outputs, is_inside)
        ordered = [node for node in self.graph.nodes if node in found]
        inputs = [node for node in ordered if not is_inside(node)]
        self.outside.update(dict.fromkeys(inputs))
        return Stage([node for node in ordered if is_inside(node)], inputs, outputs)

    def join(self, callers: Mapping[int, Callable[..., Any]], module: fx.GraphModule) -> Callable[..., Any]:
        """The whole graph as a function, which calls these in place of the stages."""
        joined, copies = fx.Graph(), dict[fx.Node, fx.Node]()
        work: list[tuple[int, Any]] = list(self.stages.items())
        for node in self.graph.nodes:
            if node in self.outside and node not in self.owned:
                step = self.steps[node]
                work.append((len(self.steps) * 2 if node.op == "output" else step + step % 2, node))
        for step, item in sorted(work, key=operator.itemgetter(0)):
            if isinstance(item, Stage):
                call = joined.call_function(callers[step], tuple(copies[each] for each in item.inputs))
                for index, output in enumerate(item.outputs):
                    copies[output] = joined.call_function(operator.getitem, (call, index))
            else:
                copies[item] = joined.node_copy(item, copies.__getitem__)
        forward: Callable[..., Any] = fx.GraphModule(module, joined).forward
        return forward
