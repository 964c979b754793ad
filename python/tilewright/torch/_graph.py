"""A functional graph of ATen ops, as a function that compiles on its first call."""

import operator
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from .._compile import CompileOptions
from ._corrections import correct
from ._exporter import is_exported, promote_types
from ._nodes import Refusal, is_item, is_scalar, is_view, tensors_of, value_of
from ._split import Split, Stage, is_size_arithmetic, obstacle
from ._stage import Model, caller
from ._weights import Variants


@dataclass(frozen=True)
class Options:
    device: str | None  # for tensors on the host
    freezes: bool
    compiler: CompileOptions


def can_freeze(value: Any, device: torch.device) -> bool:
    if not isinstance(value, torch.Tensor) or value.device != device or value.layout != torch.strided:
        return False
    return all(isinstance(size, int) for size in value.shape)


def kind_of(node: fx.Node) -> tuple[Any, ...]:
    return node.target, *(each.dtype for each in tensors_of(node, *node.all_input_nodes))


class Graph:
    _boxed_call = True  # tells AOTAutograd to pass one list

    def __init__(self, module: fx.GraphModule, options: Options) -> None:
        correct(module)
        self.module, self.options = module, options
        self.placeholders = module.graph.find_nodes(op="placeholder")
        devices = [each.device for each in tensors_of(*module.graph.nodes)]
        self.device = next((each for each in devices if each.type != "cpu"), torch.device("cpu"))
        self.refused = dict.fromkeys(
            promote_types(module), "PyTorch's ONNX exporter cannot convert its operands"
        )
        self.ops = [node for node in module.graph.nodes if node.op == "call_function"]
        for node in self.ops:
            reason = obstacle(node, self.device) if is_exported(node) else "PyTorch's ONNX exporter lacks it"
            if reason and not is_scalar(node):
                self.refused[node] = reason
        self.has_warned = False
        self.split, self.models = self.make_split(), dict[int, Model]()
        facts = torch._guards.TracingContext.get().fw_metadata
        first = len(facts.tokens)
        static = [index for index in facts.static_input_indices if not facts.input_info[index].mutates_data]
        self.weights = [first + index for index in static if options.freezes]
        self.variants: Variants | None = None

    def __call__(self, arguments: list[Any]) -> Any:
        if self.variants is None:
            frozen = [
                position
                for position in self.weights
                if can_freeze(arguments[position], self.device)
                and can_freeze(value_of(self.placeholders[position]), self.device)
            ]
            self.variants = Variants(frozen, self.compile_with)
        return self.variants.function_for(arguments)(*arguments)

    def make_split(self) -> Split:
        taken: set[fx.Node] = set()
        for node in self.ops:
            if is_item(node):
                is_taken = node.args[0] in taken
            else:
                is_taken = node not in self.refused and (not is_scalar(node) or is_size_arithmetic(node))
            if is_taken:
                taken.add(node)
        return Split(self.module.graph, taken)

    def refuse(self, stage: Stage, refusal: Refusal) -> None:
        """Ops that are like the refused one go with it, or a deep model would be compiled once for each layer."""
        node = refusal.node if refusal.node in stage.nodes else None
        while node and is_item(node):
            node = node.args[0]
        nodes = [each for each in self.ops if kind_of(each) == kind_of(node)] if node else stage.nodes
        self.refused.update(dict.fromkeys(nodes, str(refusal)))
        self.split, self.models = self.make_split(), {}

    def compile_with(self, weights: Mapping[int, torch.Tensor]) -> Callable[..., Any]:
        constants = {self.placeholders[position]: weight for position, weight in weights.items()}
        for node in self.module.graph.find_nodes(op="get_attr"):
            constants[node] = operator.attrgetter(node.target)(self.module)
        device = str(self.device) if self.device.type == "cuda" else self.options.device or "cpu"
        callers: dict[int, Callable[..., Any]] = {}
        while pending := [item for item in self.split.stages.items() if item[0] not in callers]:
            step, stage = pending[-1]
            try:
                if step not in self.models:
                    self.models[step] = Model(stage)
                model = self.models[step]
                callers[step] = caller(model, model.compile(constants, device, self.options.compiler))
            except Refusal as refusal:
                self.refuse(stage, refusal)
                callers.clear()
        self.warn()
        return self.split.join(callers, self.module)

    def warn(self) -> None:
        """Views and checks cost PyTorch nothing, so they are worth no warning."""
        names: dict[str, dict[str, None]] = {}
        for node, reason in self.refused.items():
            if tensors_of(node) and not is_item(node) and not is_view(node):
                names.setdefault(reason, {})[str(node.target)] = None
        if names and not self.has_warned:
            self.has_warned = True
            parts = [f"{', '.join(ops)} ({reason})" for reason, ops in names.items()]
            warnings.warn(f"Tilewright leaves these ops to PyTorch: {'; '.join(parts)}", stacklevel=1)
