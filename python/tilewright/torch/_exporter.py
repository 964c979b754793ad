"""The steps of PyTorch's ONNX exporter. This is the only file that knows its internals.

torch.onnx.export would trace the graph twice more, and then fold its constants in Python. Here the steps that
matter are applied to the graph that AOTAutograd has already traced, and node by node, so that a failure has a name.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import onnx_ir as ir
import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._export.utils import _is_preservable_cia_op, _special_op_to_preserve_cia
from torch.export.exported_program import _override_composite_implicit_decomp
from torch.onnx._internal.exporter import _constants, _core, _decomp, _ir_passes, _registration
from torch.onnx._internal.fx.passes import type_promotion

from ._formulas import FORMULAS
from ._fused_layers import FUSED_LAYERS
from ._nodes import Refusal, is_scalar, scalar_dtype, value_of

# The exporter's versions of these ops differ from PyTorch's for some arguments, so they count as missing.
MISTRANSLATED = (
    "_native_batch_norm_legit",
    "_native_batch_norm_legit_functional",
    "addbmm",
    "baddbmm",
    "logit",
    "native_batch_norm",
)
# Beside PyTorch's core set. Many of its other decompositions end in primitives that the exporter lacks too.
ALSO_DECOMPOSED = (
    "_adaptive_avg_pool2d",
    "_log_softmax",
    "_softmax",
    "cudnn_batch_norm",
    "index_copy",
    "var",
    "var_mean",
)


@functools.cache
def registry() -> Any:
    whole = _registration.ONNXRegistry.from_torchlib()
    for name in [name for name in whole.functions if isinstance(name, str)]:
        if name.partition("::")[2].partition(".")[0] in MISTRANSLATED:
            del whole.functions[name]
    return whole


@functools.cache
def tables() -> tuple[dict[Any, Callable[..., Any]], dict[Any, Callable[..., Any]]]:
    """The composite ops to keep whole, since the exporter has them, and how to break up the ops that it lacks."""
    exported = set(_decomp.get_onnx_implemented_overloads(registry()))
    overloads = (op for op in exported if isinstance(op, torch._ops.OpOverload))
    kept = [op for op in overloads if torch._C._dispatch_has_kernel(op.name()) and _is_preservable_cia_op(op)]
    packets = [getattr(torch.ops.aten, name) for name in (*MISTRANSLATED, *ALSO_DECOMPOSED)]
    known = torch._decomp._core_aten_decompositions_post_autograd() | torch._decomp.get_decompositions(
        packets
    )
    lacking = {op: decompose for op, decompose in known.items() if op not in exported}
    return dict.fromkeys(kept, _special_op_to_preserve_cia), lacking | FUSED_LAYERS | FORMULAS


@contextlib.contextmanager
def decomposing() -> Iterator[dict[Any, Callable[..., Any]]]:
    """Gives the decompositions with which tracing yields the exporter's ops."""
    kept, decompositions = tables()
    with _override_composite_implicit_decomp(kept):
        yield dict(decompositions)


def is_exported(node: fx.Node) -> bool:
    return node.target is operator.getitem or bool(registry().is_registered(node.target))


def promote_types(module: fx.GraphModule) -> list[fx.Node]:
    """Writes out the conversions that PyTorch implies and ONNX does not. Returns the nodes where that failed."""
    table = type_promotion.TypePromotionTable()
    promoter = type_promotion._TypePromotionInterpreter(module, table)
    promoter.env = {node: value_of(node) for node in module.graph.nodes}
    failed = []
    with torch._guards.TracingContext.get().fake_mode, enable_python_dispatcher():
        for node in list(module.graph.nodes):
            if rule := is_exported(node) and type_promotion.get_type_promotion_rule(node, table):
                before = node.target, node.args, node.kwargs, dict(node.meta)
                try:
                    promoter._maybe_promote_node(node, rule)
                except Exception:  # it raises many kinds
                    node.target, node.args, node.kwargs, node.meta = before
                    failed.append(node)
    return failed


def to_onnx(graph: fx.Graph) -> tuple[bytes, Mapping[str, fx.Node]]:
    """A model whose inputs and outputs are those of the graph, and the origin of each of its nodes by name."""
    model = ir.Model(ir.Graph([], [], nodes=[], name="graph"), ir_version=_constants.ONNX_IR_VERSION)
    opset = _core._get_onnxscript_opset(registry().opset_version)
    values: dict[str, Any] = {}
    shared = {"constant_farm": {}, "registry": registry(), "node_name_to_local_functions": {}}
    for node in graph.nodes:
        if node.op == "placeholder":
            _core._handle_placeholder_node(
                node, values, graph_like=model.graph, lower="at_conversion", opset=opset
            )
            if is_scalar(node):
                values[node.name].dtype = _core.torch_dtype_to_onnx_dtype(scalar_dtype(value_of(node)))
        elif node.op == "call_function":
            node.meta["nn_module_stack"] = {}  # without one, the exporter logs a warning
            try:
                _core._handle_call_function_node_with_lowering(
                    model, node, values, graph_like=model.graph, opset=opset, **shared
                )
            except Exception as error:  # it raises many kinds
                raise Refusal(
                    node, f"PyTorch's ONNX exporter fails on it: {error.__cause__ or error}"
                ) from error
    return finish(model, graph, values)


def finish(model: Any, graph: fx.Graph, values: Mapping[str, Any]) -> tuple[bytes, Mapping[str, fx.Node]]:
    origins = {}
    for index, each in enumerate(model.graph):
        each.name = f"{each.meta['node'].name}/{index}"
        each.metadata_props.clear()  # it holds paths, which would keep checkouts from sharing the cache
        origins[each.name] = each.meta["node"]
    # Where an op is the identity, the exporter has given its name to its operand.
    for node, value in zip(graph.find_nodes(op="placeholder"), model.graph.inputs, strict=True):
        value.name = node.name
    results: Sequence[fx.Node] = graph.output_node().args[0]
    for index, result in enumerate(results):
        copy = ir.node("Identity", [values[result.name]], version=registry().opset_version)
        copy.outputs[0].name, copy.outputs[0].type = f"output/{index}", values[result.name].type
        model.graph.append(copy)
        model.graph.outputs.append(copy.outputs[0])
    _ir_passes.add_opset_imports(model)
    return ir.serde.serialize_model(model).SerializeToString(), origins
