"""One stage of a graph: its ONNX model, and the call that shares PyTorch's tensors with its program."""

import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import fx

from .. import _native
from .._compile import IN_MEMORY, CompileOptions, invoke_compiler, strings
from .._error import Error, Status
from .._program import Program, Settings, on_first_device
from .._tensors import DeviceTensor, dtype_named
from ._exporter import to_onnx
from ._nodes import Refusal, bounds, is_scalar, memory_order, scalar_dtype, tensors_of, value_of
from ._split import Stage

aten = torch.ops.aten
WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def dtype_name(dtype: torch.dtype) -> str:
    """NumPy, ml_dtypes and a module's descriptor agree with PyTorch on the names."""
    return str(dtype).removeprefix("torch.")


def as_array(tensor: torch.Tensor) -> Any:
    """Not through numpy(), which lacks the narrow floats, and after which a storage cannot be resized."""
    words = tensor.detach().cpu().view(WORDS[tensor.itemsize])
    return np.from_dlpack(words).view(dtype_named(dtype_name(tensor.dtype)))


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def unless_plain(order: list[int]) -> list[int] | None:
    return None if order == sorted(order) else order


class Model:
    """A stage in ONNX. Its tensors have their axes in the order of PyTorch's memory, so that they are dense."""

    def __init__(self, stage: Stage) -> None:
        self.stage, self.graph = stage, fx.Graph()
        self.copies: dict[fx.Node, fx.Node] = {}
        self.inputs: list[
            tuple[int, str, list[int] | None]
        ] = []  # a position in the stage's, a name, an order
        self.add_inputs()
        for node in stage.nodes:
            self.copies[node] = self.graph.node_copy(node, self.copies.__getitem__)
        self.originals = {copy: node for node, copy in self.copies.items()}
        self.output_orders = [unless_plain(memory_order(value_of(node))) for node in stage.outputs]
        results = map(self.copies.__getitem__, stage.outputs)
        self.graph.output([*map(self.permute, results, self.output_orders)])
        try:
            self.data, self.origins = to_onnx(self.graph)
        except Refusal as refusal:
            refusal.node = self.originals.get(refusal.node)
            raise

    def add(self, target: Any, arguments: tuple[Any, ...], value: Any) -> fx.Node:
        node = self.graph.call_function(target, arguments)
        node.meta["val"] = value
        return node

    def permute(self, node: fx.Node, order: list[int] | None) -> fx.Node:
        return self.add(aten.permute.default, (node, order), value_of(node).permute(order)) if order else node

    def add_input(self, position: int, value: Any, order: list[int] | None) -> fx.Node:
        node = self.graph.placeholder(f"input{position}")
        node.meta["val"] = value.permute(order) if order else value
        self.inputs.append((position, node.name, order))
        return self.permute(node, order and inverse(order))

    def add_inputs(self) -> None:
        """A number that is the size of an input is taken from there, so that the compiler knows it as that."""
        axes: dict[str, tuple[fx.Node, int]] = {}
        self.dims: dict[str, tuple[int, int | None]] = {}
        for position, node in sorted(enumerate(self.stage.inputs), key=lambda each: is_scalar(each[1])):
            value = value_of(node)
            if isinstance(value, torch.SymInt) and str(value.node) in axes:
                self.copies[node] = self.add(aten.sym_size.int, axes[str(value.node)], value)
            elif is_scalar(node):
                self.copies[node] = self.add_input(position, value, None)
            else:
                self.copies[node] = self.add_input(position, value, unless_plain(memory_order(value)))
                for axis, size in enumerate(value.shape):
                    if isinstance(size, torch.SymInt):
                        low, high = bounds(size)
                        axes.setdefault(str(size.node), (self.copies[node], axis))
                        self.dims[str(size.node)] = max(low or 0, 0), high

    def compile(
        self, constants: Mapping[fx.Node, torch.Tensor], device: str, options: CompileOptions
    ) -> Program:
        consts = {
            name: as_array(constants[node].permute(order) if order else constants[node])
            for position, name, order in self.inputs
            if (node := self.stage.inputs[position]) in constants
        }
        # A cache that grew in place would share memory with its past, which the result of torch.cat does not.
        disabled = [*strings(options.get("disabled_passes", ())), "grow-caches"]
        options = {**options, "consts": consts, "dims": self.dims, "disabled_passes": disabled}
        return on_first_device(device, lambda chosen, target, _: self.open_on(chosen, target, options))

    def open_on(self, device: str, target: str, options: CompileOptions) -> Program:
        try:
            module = invoke_compiler(IN_MEMORY, memoryview(self.data), target, options)
        except Error as error:
            if error.node is None and error.status != Status.UNSUPPORTED and not error.remedy:
                raise
            origin = self.originals.get(self.origins.get(error.node or ""))
            raise Refusal(origin, str(error).removeprefix(f"{IN_MEMORY.decode()}: ")) from error
        self.check_outputs(json.loads(_native.descriptor(module))["outputs"])
        return Program(module, device, Settings(torch.get_num_threads(), None, False))

    def check_outputs(self, outputs: Sequence[Mapping[str, Any]]) -> None:
        for node, result, output in zip(
            self.stage.outputs, self.graph.output_node().args[0], outputs, strict=True
        ):
            expected = value_of(result)
            sizes = zip(output["shape"], expected.shape, strict=False)
            differs = any(type(ours) is type(theirs) is int and ours != theirs for ours, theirs in sizes)
            if differs or (output["dtype"], len(output["shape"])) != (
                dtype_name(expected.dtype),
                expected.ndim,
            ):
                raise Refusal(node, "PyTorch's ONNX exporter gives it another type or shape")

    def run_in_pytorch(self, arguments: Sequence[Any]) -> list[Any]:
        values = dict(zip(self.stage.inputs, arguments, strict=True))
        for node in self.stage.nodes:
            positional, keywords = fx.map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = node.target(*positional, **keywords)
        return [values[node] for node in self.stage.outputs]


def sharer(value: Any, order: list[int] | None) -> Callable[[Any], object]:
    """What turns an argument that is like `value` into an input of a run."""
    if not isinstance(value, torch.Tensor):
        dtype = dtype_named(dtype_name(scalar_dtype(value)))
        return lambda number: np.array(number, dtype)
    return (lambda tensor: torch.to_dlpack(tensor.permute(order))) if order else torch.to_dlpack


def receiver(value: torch.Tensor, order: list[int] | None) -> Callable[[Any], torch.Tensor]:
    """What turns an output of a run into a tensor that is like `value`, on the same memory."""
    dtype, word, back = value.dtype, dtype_name(WORDS[value.itemsize]), order and inverse(order)

    def receive(output: Any) -> torch.Tensor:
        if isinstance(output, DeviceTensor):
            tensor = torch.from_dlpack(output.__dlpack__())
        elif output.dtype.isbuiltin == 1:
            tensor = torch.from_numpy(output)
        else:
            tensor = torch.from_numpy(output.view(word)).view(dtype)
        return tensor.permute(back).detach() if back else tensor

    return receive


def current_stream(device: torch.device) -> int:
    return int(torch.cuda.current_stream(device).cuda_stream)


def caller(model: Model, program: Program) -> Callable[..., list[Any]]:
    """The function that takes the stage's inputs and gives its outputs."""
    stage, places = model.stage, {name: (position, order) for position, name, order in model.inputs}
    taken = [places[name] for name, _ in program.inputs]
    sharers = [(position, sharer(value_of(stage.inputs[position]), order)) for position, order in taken]
    receivers = [*map(receiver, tensors_of(*stage.outputs), model.output_orders)]
    device = value_of(stage.outputs[0]).device
    is_on_card, has_warned = device.type == "cuda", False

    def run_stage(*arguments: Any) -> list[Any]:
        nonlocal has_warned
        inputs = [share(arguments[position]) for position, share in sharers]
        try:
            outputs = program.run_ready(inputs, is_on_card, None, current_stream(device) if is_on_card else 0)
        except Error as error:
            if error.status not in (Status.BAD_INPUT, Status.UNSUPPORTED):
                raise
            failure = str(error)
        else:
            return [receive(output) for receive, output in zip(receivers, outputs, strict=True)]
        results = model.run_in_pytorch(
            arguments
        )  # where the inputs are at fault, this raises PyTorch's error
        if not has_warned:
            has_warned = True
            warnings.warn(f"Tilewright leaves a call to PyTorch: {failure}", stacklevel=1)
        return results

    return run_stage
