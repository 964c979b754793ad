"""Element types, and the tensors that callers give and get."""

import functools
import math
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._error import Error

# By ONNX's number: numpy's type, and ONNX's name.
ELEMENT_TYPES: dict[int, tuple[np.dtype[Any], str]] = {
    1: (np.dtype("float32"), "float"),
    2: (np.dtype("uint8"), "uint8"),
    3: (np.dtype("int8"), "int8"),
    4: (np.dtype("uint16"), "uint16"),
    5: (np.dtype("int16"), "int16"),
    6: (np.dtype("int32"), "int32"),
    7: (np.dtype("int64"), "int64"),
    9: (np.dtype("bool"), "bool"),
    10: (np.dtype("float16"), "float16"),
    11: (np.dtype("float64"), "double"),
    12: (np.dtype("uint32"), "uint32"),
    13: (np.dtype("uint64"), "uint64"),
    16: (np.dtype(ml_dtypes.bfloat16), "bfloat16"),
    17: (np.dtype(ml_dtypes.float8_e4m3fn), "float8e4m3fn"),
    18: (np.dtype(ml_dtypes.float8_e4m3fnuz), "float8e4m3fnuz"),
    19: (np.dtype(ml_dtypes.float8_e5m2), "float8e5m2"),
    20: (np.dtype(ml_dtypes.float8_e5m2fnuz), "float8e5m2fnuz"),
    21: (np.dtype(ml_dtypes.uint4), "uint4"),
    22: (np.dtype(ml_dtypes.int4), "int4"),
    23: (np.dtype(ml_dtypes.float4_e2m1fn), "float4e2m1"),
    24: (np.dtype(ml_dtypes.float8_e8m0fnu), "float8e8m0"),
    25: (np.dtype(ml_dtypes.uint2), "uint2"),
    26: (np.dtype(ml_dtypes.int2), "int2"),
    27: (np.dtype(ml_dtypes.float6_e2m3fn), "float6e2m3"),
    28: (np.dtype(ml_dtypes.float6_e3m2fn), "float6e3m2"),
}
TYPE_NUMBERS = {dtype: number for number, (dtype, _) in ELEMENT_TYPES.items()}

DLPACK_CPU, DLPACK_CUDA, DLPACK_PINNED, DLPACK_OPENCL = 1, 2, 3, 4


@functools.cache
def dlpack_device(device: str) -> tuple[int, int]:
    kind, _, index = device.partition(":")
    return DLPACK_CUDA if kind == "cuda" else DLPACK_OPENCL, int(index)


class DeviceTensor:
    """An output in a device's memory. Give it to another run, or on CUDA to `torch.from_dlpack`."""

    def __init__(
        self,
        runner: _native.Runner,
        device: str,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        block: _native.Block,
        _offset: int,
        strides: tuple[int, ...] | None,
    ) -> None:
        """After the device come the arguments of an ndarray."""
        self._runner, self._block, self._shape, self._dtype = runner, block, shape, dtype
        self._device, self._strides = device, strides

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def numpy(self) -> NDArray[Any]:
        """A copy in host memory."""
        size = math.prod(self._shape) * self._dtype.itemsize
        return np.ndarray(self._shape, self._dtype, self._runner.download(self._block, size))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a tensor on a card cannot become an array without a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack_device(self._device)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """The run has finished, so no stream has to wait for it."""
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("this tensor is only shared where it is; numpy() copies it to the host")
        return self._block.to_dlpack(
            self._shape, self._strides, TYPE_NUMBERS[self._dtype], dlpack_device(self._device)
        )

    def __repr__(self) -> str:
        return f"DeviceTensor(shape={self._shape}, dtype={self._dtype}, device='{self._device}')"


def to_array(name: str, value: Any, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    """Lists and Python's numbers take the input's type. Whatever has a type must have that one."""
    try:
        if hasattr(value, "detach"):  # PyTorch hands numpy neither a gradient nor memory on a card
            value = value.detach().cpu()
        elif hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
            value = np.from_dlpack(value)
        array = np.asarray(value, None if hasattr(value, "dtype") else dtype)
        if value is None:
            raise TypeError("it is None")
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"input '{name}' is not a tensor: {error}") from error
    native = array.dtype.newbyteorder("=")
    if dtype is not None and native != dtype:
        raise Error(f"input '{name}' has dtype {native}, but the model takes {dtype}")
    if native not in TYPE_NUMBERS:
        raise Error(f"input '{name}' has dtype {native}, which is not supported")
    return array if array.dtype.isnative and array.flags.aligned else array.astype(native)


def to_input(name: str, value: Any, dtype: np.dtype[Any], device: str) -> object:
    """An array of that type, or a DLPack capsule that a session on `device` can read."""
    if isinstance(value, DeviceTensor) and value._device == device:
        return value.__dlpack__()
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return to_array(name, value, dtype)
    try:
        kind, index = value.__dlpack_device__()
        if kind not in (DLPACK_CPU, DLPACK_PINNED) and (kind != DLPACK_CUDA or device != f"cuda:{index}"):
            place = f"cuda:{index}" if kind == DLPACK_CUDA else f"a device of DLPack's type {int(kind)}"
            raise Error(f"input '{name}' is on {place}, but the session runs on {device}")
        if getattr(value, "requires_grad", False):
            value = value.detach()
        # Stream 1 is CUDA's default stream, which the session's own waits for.
        stream = {"stream": 1} if kind == DLPACK_CUDA else {}
        try:
            return value.__dlpack__(max_version=(1, 0), **stream)
        except TypeError:  # the protocol's way to tell a producer from before version 1
            return value.__dlpack__(**stream)
    except (BufferError, RuntimeError, ValueError) as error:
        raise Error(f"input '{name}' cannot be shared through DLPack: {error}") from error


def shape_of(name: str, value: Any) -> tuple[int, ...]:
    return tuple(value.shape) if hasattr(value, "shape") else to_array(name, value, None).shape
