"""Implements `onnx.backend`. A device is "CPU", "CUDA[:N]", "OPENCL[:N]", "VULKAN[:N]", or any that a session takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from ._compile import CompileOptions
from ._error import Error
from ._options import is_usable
from ._sequences import is_list_of_arrays
from ._session import InferenceSession

__all__ = [
    "TilewrightBackend",
    "TilewrightRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


def type_of(value: Any) -> onnx.TypeProto:
    if value is None:
        return helper.make_optional_type_proto(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, []))
    if isinstance(value, list):
        element = helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else onnx.TensorProto.FLOAT
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(element, None))
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


class TilewrightRep(BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._input_names = [each.name for each in session.get_inputs()]
        self._outputs = namedtupledict("Outputs", [each.name for each in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs by name or in order. The outputs can be indexed either way."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self._input_names):
                raise Error(f"the model has {len(self._input_names)} input(s), but {len(values)} were given")
            inputs = dict(zip(self._input_names, values, strict=True))
        return self._outputs(*self.session.run(None, inputs))


class TilewrightBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return is_usable(device.lower())

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> TilewrightRep:
        """Keywords that a session takes go to it. ONNX's test runner adds others, such as `rtol`."""
        known = {"threads", "seed", *CompileOptions.__annotations__}
        options = {key: value for key, value in kwargs.items() if key in known}
        return TilewrightRep(InferenceSession(model, device=device.lower(), **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise Error(f"the node has {len(names)} input(s), but {len(inputs)} were given")
            inputs = dict(zip(names, inputs, strict=True))
        arrays = {
            name: value if value is None or is_list_of_arrays(value) else np.asarray(value)
            for name, value in inputs.items()
        }
        declared = [helper.make_value_info(name, type_of(value)) for name, value in arrays.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(helper.make_graph([node], "node", declared, outputs), opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(arrays)


is_compatible = TilewrightBackend.is_compatible
prepare = TilewrightBackend.prepare
run_model = TilewrightBackend.run_model
run_node = TilewrightBackend.run_node
supports_device = TilewrightBackend.supports_device
