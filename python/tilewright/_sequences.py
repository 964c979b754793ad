"""Lists and None, to and from the plain tensors that a module has in their place."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._error import Error
from ._tensors import DeviceTensor, dtype_named, to_array, unwrap


class Port:
    """An input or an output of the model, with the descriptor's entries for its one or two tensors."""

    def __init__(self, tensors: list[dict[str, Any]]) -> None:
        self.tensors = tensors
        self.name: str = tensors[0]["name"]
        self.dtype: np.dtype[Any] = dtype_named(tensors[0]["dtype"])
        self.is_sequence, self.is_optional = len(tensors) == 2, bool(tensors[0].get("optional"))
        self.is_tensor = not (self.is_sequence or self.is_optional)

    def pack(self, value: Any) -> list[NDArray[Any]]:
        value = unwrap(value)
        if value is None and self.is_optional:
            return [
                np.empty([size if isinstance(size, int) else 0 for size in each["shape"]], each["dtype"])
                for each in self.tensors
            ]
        arrays = self.pack_items(value) if self.is_sequence else [to_array(self.name, value, self.dtype)]
        if not self.is_optional:
            return arrays
        if arrays[0].ndim != (rank := len(self.tensors[0]["shape"]) - 1):
            raise Error(f"input '{self.name}' has rank {arrays[0].ndim}, but the model takes rank {rank}")
        return [array[None] for array in arrays]

    def pack_items(self, value: Any) -> list[NDArray[Any]]:
        items = [
            item
            if type(item) is np.ndarray and item.dtype is self.dtype
            else to_array(f"{self.name}[{i}]", item, self.dtype)
            for i, item in enumerate(items_of(self.name, value))
        ]
        rank = self.tensors[1]["shape"][-1]
        if not isinstance(rank, int):
            rank = max((item.ndim for item in items), default=0)
        elif other := {item.ndim for item in items} - {rank}:
            raise Error(
                f"input '{self.name}' has an item of rank {min(other)}, but the model takes rank {rank}"
            )
        shapes = np.array([item.shape + (-1,) * (rank - item.ndim) for item in items], np.int64)
        elements = np.concatenate(items, axis=None) if items else np.empty(0, self.dtype)
        return [elements, shapes.reshape(len(items), rank)]

    def unpack(self, results: Iterator[Any]) -> Any:
        """The items of a list are views of one array."""
        if self.is_tensor:
            return next(results)
        arrays = [next(results), next(results)] if self.is_sequence else [next(results)]
        if isinstance(arrays[0], DeviceTensor):
            arrays = [each.numpy() for each in arrays]
        if self.is_optional:
            if not len(arrays[0]):
                return None
            arrays = [array[0, ...] for array in arrays]
        return split_items(*arrays) if self.is_sequence else arrays[0]


def is_list_of_arrays(value: Any) -> bool:
    """For where no declaration says whether it is a sequence. A list of numbers is a tensor."""
    return isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value)


def items_of(name: str, value: Any) -> list[Any] | tuple[Any, ...]:
    value = unwrap(value)
    if not isinstance(value, list | tuple):
        raise Error(f"input '{name}' is a sequence, so it takes a list of arrays, not {type(value).__name__}")
    return value


def split_items(elements: NDArray[Any], shapes: NDArray[Any]) -> list[NDArray[Any]]:
    items: list[NDArray[Any]] = []
    end = 0
    for row, run in itertools.groupby(shapes.tolist()):
        shape, count = row[: row.index(-1)] if -1 in row else row, len(list(run))
        start, end = end, end + count * math.prod(shape)
        stack = elements[start:end].reshape(count, *shape)
        for i in range(count):  # indexed, since iterating would give scalars in place of arrays
            items.append(stack[i, ...])
    return items


def find_ports(tensors: list[dict[str, Any]]) -> list[Port]:
    rest = iter(tensors)
    return [Port([each, next(rest)] if each.get("sequence") else [each]) for each in rest]
