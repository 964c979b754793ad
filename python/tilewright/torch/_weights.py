"""Keeps a compiled function for each set of weights, and notices when weights change.

All instances of a module class share one graph, whose inputs include the weights. A set of weights is known by its
addresses. It has changed if PyTorch has counted a write, or if a sample of its bytes differs, since writes through
`.data` or NumPy are not counted.
"""

import operator
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

SAMPLED_ELEMENTS = 16  # of each weight
# A function that served fewer calls was not worth compiling. Weights that waste two become inputs.
CALLS_WORTH_COMPILING = 16
MOST_WASTED = 2

Function = Callable[..., Any]
version_of = operator.attrgetter("_version")


def sampled_addresses(weight: torch.Tensor) -> Any:
    """Of every byte of some elements, which are spread by the golden ratio so that they follow no row or column."""
    count = weight.numel()
    spread = np.arange(1, SAMPLED_ELEMENTS + 1) * 0.6180339887498949 % 1 * count
    chosen = np.arange(count) if count <= SAMPLED_ELEMENTS else np.sort(spread.astype(np.int64))
    indices = np.unravel_index(chosen, tuple(weight.shape)) if weight.ndim and count else ()
    offsets = sum(
        (index * stride for index, stride in zip(indices, weight.stride(), strict=False)), chosen * 0
    )
    return (weight.data_ptr() + offsets[:, None] * weight.itemsize + np.arange(weight.itemsize)).ravel()


class Snapshot:
    """The state of some weights on one device. It keeps none of them alive."""

    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        self.addresses = tuple(map(torch.Tensor.data_ptr, weights))
        self.versions = [*map(version_of, weights)]
        each = [*map(sampled_addresses, weights)]
        self.owners = np.repeat(np.arange(len(each)), [*map(len, each)])
        addresses = np.concatenate(each) if len(self.owners) else np.zeros(0, np.int64)
        start, end = (int(addresses.min()), int(addresses.max()) + 1) if len(addresses) else (0, 0)
        device = weights[0].device if weights else torch.device("cpu")
        # One tensor spans all the weights, so that one op reads the whole sample.
        span = torch._C._construct_storage_from_data_pointer(start, device, end - start)
        self.memory = torch.empty(0, dtype=torch.uint8, device=device).set_(span)
        self.offsets = torch.from_numpy(addresses - start).to(device)
        self.sample = self.memory.index_select(0, self.offsets)

    def holds_for(self, weights: Sequence[torch.Tensor]) -> bool:
        """They must lie at the same addresses."""
        if self.versions != [*map(version_of, weights)]:
            return False
        return bool(torch.equal(self.sample, self.memory.index_select(0, self.offsets)))

    def differences(self, other: "Snapshot") -> set[int]:
        states = zip(self.addresses, self.versions, other.addresses, other.versions, strict=True)
        moved = {index for index, state in enumerate(states) if state[:2] != state[2:]}
        return moved.union(self.owners[(self.sample != other.sample).cpu().numpy()].tolist())


class Variant:
    def __init__(self, function: Function, weights: Sequence[torch.Tensor], snapshot: Snapshot) -> None:
        self.function: Function | None = function
        self.snapshot, self.calls = snapshot, 0
        alive = weakref.ref(self)

        def release(_: object) -> None:
            if variant := alive():
                variant.function = None

        self.storages = [weakref.ref(each.untyped_storage(), release) for each in weights]


class Variants:
    def __init__(
        self, positions: Sequence[int], compile_with: Callable[[Mapping[int, torch.Tensor]], Function]
    ):
        """`positions` are those of the weights among the arguments. `compile_with` gets them by position."""
        self.compile_with, self.lock = compile_with, threading.Lock()
        self.wasted = dict.fromkeys(positions, 0)
        self.state: tuple[Sequence[int], dict[tuple[int, ...], Variant]] = positions, {}

    def current(self, arguments: Sequence[Any]) -> Function | None:
        positions, variants = self.state
        weights = [arguments[position] for position in positions]
        variant = variants.get(tuple(map(torch.Tensor.data_ptr, weights)))
        function = variant.function if variant else None
        if not (variant and function and variant.snapshot.holds_for(weights)):
            return None
        variant.calls += 1
        return function

    def function_for(self, arguments: Sequence[Any]) -> Function:
        if function := self.current(arguments):
            return function
        with self.lock:
            return self.current(arguments) or self.add(arguments)

    def retire(self, snapshot: Snapshot) -> None:
        """Drops the variants that these weights replace, and stops freezing the weights that keep changing."""
        positions, variants = self.state
        changed: set[int] = set()
        for addresses, variant in list(variants.items()):
            if variant.function is None or addresses == snapshot.addresses:
                del variants[addresses]
            elif not any(map(operator.eq, addresses, snapshot.addresses)):
                continue  # another instance
            if variant.calls < CALLS_WORTH_COMPILING:
                changed |= variant.snapshot.differences(snapshot)
        for index in changed:
            self.wasted[positions[index]] += 1
        kept = [position for position in positions if self.wasted[position] < MOST_WASTED]
        if len(kept) < len(positions):
            self.state = kept, {}

    def add(self, arguments: Sequence[Any]) -> Function:
        self.retire(Snapshot([arguments[position] for position in self.state[0]]))
        positions, variants = self.state
        weights = [arguments[position] for position in positions]
        snapshot = Snapshot(weights)
        function = self.compile_with(dict(zip(positions, weights, strict=True)))
        variants[snapshot.addresses] = Variant(function, weights, snapshot)
        return function
