"""The one part of onnxruntime.transformers that Optimum needs just to run a model."""

from typing import Any

import numpy as np

from .._session import InferenceSession
from .._tensors import TYPE_NAMES, dtype_named, dtype_numbered

NUMBERS = {f"tensor({name})": number for number, (_, name) in TYPE_NAMES.items()}


class TypeHelper:
    """Converts between ONNX Runtime's names of types, ONNX's numbers, and NumPy's and PyTorch's types."""

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        if ort_type not in NUMBERS:
            raise ValueError(f"there is no type '{ort_type}'")
        return NUMBERS[ort_type]

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return dtype_numbered(TypeHelper.ort_type_to_onnx_type(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return TypeHelper.numpy_type_to_torch_type(TypeHelper.ort_type_to_numpy_type(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        import torch

        return getattr(torch, np.dtype(numpy_type).name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> Any:
        return dtype_named(str(torch_type).removeprefix("torch.")).type

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        arguments = ort_session.get_inputs() + ort_session.get_outputs()
        return {each.name: TypeHelper.ort_type_to_numpy_type(each.type) for each in arguments}
