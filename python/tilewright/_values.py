"""OrtValue: a tensor on the host or on a card, a sequence, or nothing."""

import operator
from collections.abc import Sequence
from typing import Any, Self, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._error import Misuse
from ._tensors import (
    DLPACK_CPU,
    DLPACK_CUDA,
    DLPACK_PINNED,
    TYPE_NAMES,
    DeviceTensor,
    Holder,
    Tensor,
    borrow_tensor,
    copy_tensor,
    dtype_numbered,
    empty_tensor,
    to_array,
    type_number,
    unwrap,
)

ElementType = DTypeLike | int | None


def device_named(device_type: str, device_id: int | None) -> str:
    if device_type not in ("cpu", "cuda", "opencl", "vulkan"):
        raise Misuse(f"there is no device type '{device_type}': use cpu, cuda, opencl or vulkan")
    return "cpu" if device_type == "cpu" else f"{device_type}:{device_id or 0}"


def device_of(tensor: object) -> str:
    return tensor._device if isinstance(tensor, DeviceTensor) else "cpu"


def read_type(element_type: ElementType) -> np.dtype[Any]:
    """From NumPy's type or ONNX's number."""
    is_numpys = element_type is not None and not isinstance(element_type, int)
    number = type_number(np.dtype(cast(DTypeLike, element_type))) if is_numpys else element_type
    if not isinstance(number, int) or number not in TYPE_NAMES:
        raise Misuse(f"the element type {element_type} is not supported")
    return dtype_numbered(number)


def read_shape(shape: Sequence[int]) -> tuple[int, ...]:
    sizes = tuple(map(operator.index, shape))
    if min(sizes, default=0) < 0:
        raise Misuse(f"the shape {list(sizes)} has a negative size")
    return sizes


def copy_to(device: str, tensor: Tensor) -> Tensor:
    copy = empty_tensor(tensor.shape, tensor.dtype, device)
    copy_tensor(copy, tensor)
    return copy


class OrtValue(Holder):
    """On the host it shares its memory with the array that it was made from, and with those that it gives."""

    def __init__(self, value: Tensor | list[NDArray[Any]] | None) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        array, device = to_array("value", numpy_obj, None), device_named(device_type, device_id)
        if isinstance(numpy_obj, np.ndarray) and numpy_obj.dtype.isnative:
            array = numpy_obj  # it is shared even if it is not aligned
        return cls(np.asarray(array, order="C") if device == "cpu" else copy_to(device, array))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], /, onnx_element_type: int) -> Self:
        dtype = read_type(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise Misuse(f"an array of {data.dtype} cannot hold the bits of {dtype}")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        return cls(
            empty_tensor(read_shape(shape), read_type(element_type), device_named(device_type, device_id))
        )

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        """Shares a dense tensor, or a capsule's, on the host or on an NVIDIA card."""
        if isinstance(unwrap(data), DeviceTensor):
            return cls(unwrap(data))
        capsule = data.__dlpack__() if hasattr(data, "__dlpack__") else data
        address, number, shape, is_dense, (kind, index) = _native.describe_dlpack(capsule)
        if kind not in (DLPACK_CPU, DLPACK_PINNED, DLPACK_CUDA):
            raise Misuse(f"memory on a device of DLPack's type {kind} cannot be shared")
        if not is_dense and 0 not in shape:
            raise Misuse("only a contiguous tensor can be shared")
        device = f"cuda:{index}" if kind == DLPACK_CUDA else "cpu"
        return cls(borrow_tensor(address, shape, read_type(number), device, capsule))

    def _tensor(self) -> Tensor:
        if not isinstance(self._value, np.ndarray | DeviceTensor):
            raise Misuse(f"the value is {'a sequence' if self.has_value() else 'empty'}, and not a tensor")
        return self._value

    def _dense(self) -> Tensor:
        """A cache that grows in place has strides, which a bare address cannot tell of."""
        tensor = self._tensor()
        if tensor._strides if isinstance(tensor, DeviceTensor) else not tensor.flags.c_contiguous:
            tensor = self._value = copy_to(device_of(tensor), tensor)
        return tensor

    def data_ptr(self) -> int:
        tensor = self._dense()
        return tensor._block.address() if isinstance(tensor, DeviceTensor) else tensor.ctypes.data

    def device_name(self) -> str:
        return device_of(self._value).partition(":")[0]

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def element_type(self) -> int:
        return type_number(
            (self._value[0] if self.is_tensor_sequence() and self._value else self._tensor()).dtype
        )

    def data_type(self) -> str:
        name = f"tensor({TYPE_NAMES[self.element_type()][1]})"
        return f"seq({name})" if self.is_tensor_sequence() else name

    def tensor_size_in_bytes(self) -> int:
        return self._tensor().nbytes

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray | DeviceTensor)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def numpy(self) -> Any:
        """From a card, a copy. A sequence gives a list."""
        return self._value.numpy() if isinstance(self._value, DeviceTensor) else self._value

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        tensor, source = self._dense(), unwrap(data)
        if not isinstance(source, np.ndarray | DeviceTensor):
            raise TypeError(
                f"a value is updated from an array or a tensor's value, not {type(data).__name__}"
            )
        if (source.dtype, source.nbytes) != (tensor.dtype, tensor.nbytes):
            has, given = (f"{each.dtype} {list(each.shape)}" for each in (tensor, source))
            raise Misuse(f"a value of {has} cannot be updated from {given}")
        copy_tensor(tensor, source)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        array = self._tensor().__array__() if copy is not False else np.asarray(self._tensor(), copy=False)
        return np.array(array, dtype) if copy else np.asarray(array, dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor().__dlpack_device__()

    def __dlpack__(self, *, stream: int | None = None, **protocol: Any) -> object:
        tensor = self._tensor()
        if isinstance(tensor, DeviceTensor) or tensor.dtype.isbuiltin == 1:
            return tensor.__dlpack__(**protocol)
        block = _native.borrow_memory(tensor.ctypes.data, tensor.nbytes, False, tensor)
        return block.to_dlpack(tensor.shape, tensor.strides, self.element_type(), (DLPACK_CPU, 0))
