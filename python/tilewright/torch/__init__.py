"""A backend for torch.compile, for inference.

AOTAutograd makes each captured graph functional, and itself writes back the inputs that it mutates. What is
left is split into stages. PyTorch's exporter turns each stage into ONNX, and PyTorch runs the ops between them.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import torch
from torch import fx
from torch._functorch.aot_autograd import aot_module_simplified, make_boxed_func

from .._compile import CompileOptions, read_keywords
from ._exporter import decomposing
from ._graph import Graph, Options

__all__ = ["backend"]

# The other keywords of tw.compile name inputs, outputs or functions, which PyTorch makes up.
COMPILER_OPTIONS = ("precision", "keep_f32", "tuning", "disabled_passes", "plugins", "dump_ir", "no_cache")


def read_options(given: Mapping[str, Any]) -> Options:
    known = ("device", "freeze", *COMPILER_OPTIONS)
    if unknown := [name for name in given if name not in known]:
        raise TypeError(f"Tilewright has no option '{unknown[0]}'; it takes {', '.join(known)}")
    keywords = cast(CompileOptions, {name: given[name] for name in COMPILER_OPTIONS if name in given})
    return Options(given.get("device"), given.get("freeze", True), read_keywords(keywords))


def needs_gradients(module: fx.GraphModule) -> bool:
    """Whether a tensor that the graph returns, or writes into, takes part in autograd."""
    inputs = module.graph.find_nodes(op="placeholder")
    results = [node for node in module.graph.output_node().all_input_nodes if node not in inputs]
    written = [node for node in inputs if getattr(node.meta.get("example_value"), "grad_fn", None)]
    values = (node.meta.get("example_value") for node in results + written * torch.is_grad_enabled())
    return any(getattr(value, "requires_grad", False) for value in values)


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="tilewright")` calls. `mode` and `name` have no effect."""
    chosen = read_options(options or {})
    if needs_gradients(module):
        warnings.warn(
            "Tilewright compiles only inference, so a graph that needs gradients runs in PyTorch. "
            "To compile it, call the model under torch.no_grad() or torch.inference_mode().",
            stacklevel=1,
        )
        return cast(Callable[..., Any], module.forward)
    with decomposing() as decompositions:
        compiled = aot_module_simplified(
            module,
            example_inputs,
            fw_compiler=lambda graph, _: make_boxed_func(graph.forward),
            inference_compiler=lambda graph, _: Graph(graph, chosen),
            decompositions=decompositions,
        )
    return cast(Callable[..., Any], torch.compiler.disable(compiled))


# An installed package has an entry point. One that is only on PYTHONPATH has not.
if "tilewright" not in torch.compiler.list_backends():
    torch._dynamo.register_backend(backend, name="tilewright")
