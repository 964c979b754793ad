"""Element types, and the tensors that callers give and get."""

import functools
import importlib
import math
import threading
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._error import Error, Misuse

# By ONNX's number: NumPy's name, and ONNX's.
TYPE_NAMES = {
    1: ("float32", "float"),
    2: ("uint8", "uint8"),
    3: ("int8", "int8"),
    4: ("uint16", "uint16"),
    5: ("int16", "int16"),
    6: ("int32", "int32"),
    7: ("int64", "int64"),
    9: ("bool", "bool"),
    10: ("float16", "float16"),
    11: ("float64", "double"),
    12: ("uint32", "uint32"),
    13: ("uint64", "uint64"),
    16: ("bfloat16", "bfloat16"),
    17: ("float8_e4m3fn", "float8e4m3fn"),
    18: ("float8_e4m3fnuz", "float8e4m3fnuz"),
    19: ("float8_e5m2", "float8e5m2"),
    20: ("float8_e5m2fnuz", "float8e5m2fnuz"),
    21: ("uint4", "uint4"),
    22: ("int4", "int4"),
    23: ("float4_e2m1fn", "float4e2m1"),
    24: ("float8_e8m0fnu", "float8e8m0"),
    25: ("uint2", "uint2"),
    26: ("int2", "int2"),
    27: ("float6_e2m3fn", "float6e2m3"),
    28: ("float6_e3m2fn", "float6e3m2"),
}
FIRST_ML_DTYPE = 16
NUMBERS_BY_NAME = {name: number for number, (name, _) in TYPE_NAMES.items()}

DLPACK_CPU, DLPACK_CUDA, DLPACK_PINNED, DLPACK_OPENCL, DLPACK_VULKAN = 1, 2, 3, 4, 7


@functools.cache
def dtype_named(name: str) -> np.dtype[Any]:
    """Few models need ml_dtypes, which takes far longer to import than a session does to open."""
    if NUMBERS_BY_NAME.get(name, 0) >= FIRST_ML_DTYPE:
        importlib.import_module("ml_dtypes")
    return np.dtype(name)


def dtype_numbered(number: int) -> np.dtype[Any]:
    return dtype_named(TYPE_NAMES[number][0])


@functools.cache
def type_number(dtype: np.dtype[Any]) -> int:
    """0 for a type that is not supported."""
    return NUMBERS_BY_NAME.get(dtype.name, 0) if dtype.isnative else 0


@functools.cache
def dlpack_device(device: str) -> tuple[int, int]:
    kind, _, index = device.partition(":")
    return {"cuda": DLPACK_CUDA, "vulkan": DLPACK_VULKAN}.get(kind, DLPACK_OPENCL), int(index)


@functools.cache
def open_card(device: str) -> tuple[_native.Card, threading.Lock]:
    return _native.Card(device), threading.Lock()


def copy_on_card(device: str, to: object, source: object, size: int, runs: int = 1, step: int = 0) -> None:
    """`size` bytes in all, from so many runs that lie a step apart, to dense memory."""
    if size:
        card, lock = open_card(device)
        with lock:
            card.copy(to, size // runs, source, step, runs, size // runs)


def bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    """Of a dense array. Not every type has a buffer of its own."""
    return array.reshape(-1).view(np.uint8)


class Holder:
    """Stands for its value, wherever a run takes one."""

    _value: Any


def unwrap(value: Any) -> Any:
    return value._value if isinstance(value, Holder) else value


class DeviceTensor:
    """An output in a device's memory. Give it to another run, or on CUDA to `torch.from_dlpack`."""

    def __init__(
        self,
        device: str,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        block: _native.Block,
        _offset: int = 0,
        strides: tuple[int, ...] | None = None,
    ) -> None:
        """After the device come the arguments of an ndarray."""
        self._block, self._shape, self._dtype = block, shape, dtype
        self._device, self._strides = device, strides

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self._shape) * self._dtype.itemsize

    def _copy_to(self, dense: object) -> None:
        """Only a cache has strides, and it has one gap: after its rows."""
        runs, step, size = 1, 0, self._dtype.itemsize
        for axis in reversed(range(len(self._strides or ()))):
            if self._strides and self._strides[axis] != size:
                runs, step = math.prod(self._shape[: axis + 1]), self._strides[axis]
                break
            size *= self._shape[axis]
        copy_on_card(self._device, dense, self._block, self.nbytes, runs, step)

    def numpy(self) -> NDArray[Any]:
        """A copy in host memory."""
        array = np.empty(self._shape, self._dtype)
        self._copy_to(bytes_of(array))
        return array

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
            self._shape, self._strides, type_number(self._dtype), dlpack_device(self._device)
        )

    def __repr__(self) -> str:
        return f"DeviceTensor(shape={self._shape}, dtype={self._dtype}, device='{self._device}')"


Tensor = NDArray[Any] | DeviceTensor


def is_cache(tensor: Tensor) -> bool:
    """Then it may share its rows with other tensors that runs gave."""
    block = tensor._block if isinstance(tensor, DeviceTensor) else tensor.base
    return isinstance(block, _native.Block) and block.is_cache()


def empty_tensor(shape: tuple[int, ...], dtype: np.dtype[Any], device: str) -> Tensor:
    if device == "cpu":
        return np.empty(shape, dtype)
    return DeviceTensor(
        device, shape, dtype, open_card(device)[0].allocate(math.prod(shape) * dtype.itemsize)
    )


def borrow_tensor(
    address: int, shape: tuple[int, ...], dtype: np.dtype[Any], device: str, owner: object
) -> Tensor:
    """Of dense memory that stays valid for as long as `owner` lives, or else as the caller knows."""
    size = math.prod(shape) * dtype.itemsize
    if not address and size:
        raise Misuse("the tensor's address is 0")
    if not size:
        return empty_tensor(shape, dtype, device)
    block = _native.borrow_memory(address, size, device != "cpu", owner)
    if device == "cpu":
        return np.ndarray(shape, dtype, cast(bytes, block))
    return DeviceTensor(device, shape, dtype, block)


def copy_tensor(to: Tensor, source: Tensor) -> None:
    """`to` is dense, and both have one type and as many elements."""
    if isinstance(source, DeviceTensor) and isinstance(to, np.ndarray):
        source._copy_to(bytes_of(to))
    elif isinstance(to, np.ndarray):
        np.copyto(to, np.reshape(source, to.shape))
    elif isinstance(source, DeviceTensor) and source._device == to._device:
        source._copy_to(to._block)
    else:
        copy_on_card(to._device, to._block, bytes_of(np.ascontiguousarray(source)), to.nbytes)


def to_array(name: str, value: Any, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    """Lists and Python's numbers take the input's type. Whatever has a type must have that one."""
    value = unwrap(value)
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
    if not type_number(native):
        raise Error(f"input '{name}' has dtype {native}, which is not supported")
    return array if array.dtype.isnative and array.flags.aligned else array.astype(native)


def to_input(name: str, value: Any, dtype: np.dtype[Any], device: str) -> object:
    """An array of that type, or a DLPack capsule that a session on `device` can read."""
    value = unwrap(value)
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
    value = unwrap(value)
    return tuple(value.shape) if hasattr(value, "shape") else to_array(name, value, None).shape
