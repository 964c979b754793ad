"""Lists and None, to and from the plain tensors that a module has in their place."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._error import Error
from ._tensors import DeviceTensor, to_array


@dataclass(frozen=True)
class Port:
    """An input or an output of the model, with the descriptor's entries for its one or two tensors."""

    tensors: list[dict[str, Any]]

    @property
    def name(self) -> str:
        return str(self.tensors[0]["name"])

    @property
    def is_sequence(self) -> bool:
        return len(self.tensors) == 2

    @property
    def is_optional(self) -> bool:
        return bool(self.tensors[0].get("optional"))

    @property
    def is_tensor(self) -> bool:
        return not (self.is_sequence or self.is_optional)

    def pack(self, value: Any) -> list[NDArray[Any]]:
        dtype = np.dtype(self.tensors[0]["dtype"])
        if value is None and self.is_optional:
            return [
                np.empty([size if isinstance(size, int) else 0 for size in each["shape"]], each["dtype"])
                for each in self.tensors
            ]
        arrays = self.pack_items(value, dtype) if self.is_sequence else [to_array(self.name, value, dtype)]
        if not self.is_optional:
            return arrays
        if arrays[0].ndim != (rank := len(self.tensors[0]["shape"]) - 1):
            raise Error(f"input '{self.name}' has rank {arrays[0].ndim}, but the model takes rank {rank}")
        return [array[None] for array in arrays]

    def pack_items(self, value: Any, dtype: np.dtype[Any]) -> list[NDArray[Any]]:
        items = [
            to_array(f"{self.name}[{i}]", item, dtype) for i, item in enumerate(items_of(self.name, value))
        ]
        rank = self.tensors[1]["shape"][-1]
        if not isinstance(rank, int):
            rank = max((item.ndim for item in items), default=0)
        elif other := {item.ndim for item in items} - {rank}:
            raise Error(
                f"input '{self.name}' has an item of rank {min(other)}, but the model takes rank {rank}"
            )
        shapes = np.array([item.shape + (-1,) * (rank - item.ndim) for item in items], np.int64)
        elements = np.concatenate(items, axis=None) if items else np.empty(0, dtype)
        return [elements, shapes.reshape(len(items), rank)]

    def unpack(self, results: Iterator[Any]) -> Any:
        """The items of a list are views of one array."""
        if self.is_tensor:
            return next(results)
        arrays = [next(results) for _ in self.tensors]
        arrays = [each.numpy() if isinstance(each, DeviceTensor) else each for each in arrays]
        if self.is_optional:
            if not len(arrays[0]):
                return None
            arrays = [array[0, ...] for array in arrays]
        return split_items(*arrays) if self.is_sequence else arrays[0]


def is_list_of_arrays(value: Any) -> bool:
    """For where no declaration says whether it is a sequence. A list of numbers is a tensor."""
    return isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value)


def items_of(name: str, value: Any) -> list[Any] | tuple[Any, ...]:
    if not isinstance(value, list | tuple):
        raise Error(f"input '{name}' is a sequence, so it takes a list of arrays, not {type(value).__name__}")
    return value


def split_items(elements: NDArray[Any], shapes: NDArray[Any]) -> list[NDArray[Any]]:
    if shapes.size and shapes.min() >= 0 and (shapes == shapes[0]).all():
        return list(elements.reshape(len(shapes), *shapes[0]))
    items, end = [], 0
    for row in shapes.tolist():
        shape = [size for size in row if size >= 0]
        start, end = end, end + math.prod(shape)
        items.append(elements[start:end].reshape(shape))
    return items


def find_ports(tensors: list[dict[str, Any]]) -> list[Port]:
    rest = iter(tensors)
    return [Port([each, next(rest)] if each.get("sequence") else [each]) for each in rest]
