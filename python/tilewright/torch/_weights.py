"""Keeps a compiled function for each set of weights, and notices when weights change.

All instances of a module class share one graph, whose inputs include the weights. A set of weights is known by its
addresses. A watch sees every write but those through a bare address that was kept, as a CUDA graph keeps it. For
those, a sample of the bytes is compared. A weight that cannot be watched is an input.
"""

import operator
import threading
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ._writes import Watch, address_of, bytes_at, is_marked, unwatched

SAMPLED_ELEMENTS = 16  # of each weight
# A function that served fewer calls was not worth compiling. Weights that waste two become inputs.
CALLS_WORTH_COMPILING = 16
MOST_WASTED = 2
# So does a weight that has to be read again more often than this, because its address keeps being taken.
FREE_REREADS, CALLS_FOR_A_REREAD = 8, 64

Function = Callable[..., Any]


def sampled_addresses(weight: torch.Tensor) -> Any:
    """Of every byte of some elements, which are spread by the golden ratio so that they follow no row or column."""
    count = weight.numel()
    spread = np.arange(1, SAMPLED_ELEMENTS + 1) * 0.6180339887498949 % 1 * count
    chosen = np.arange(count) if count <= SAMPLED_ELEMENTS else np.sort(spread.astype(np.int64))
    indices = np.unravel_index(chosen, tuple(weight.shape)) if weight.ndim and count else ()
    offsets = sum(
        (index * stride for index, stride in zip(indices, weight.stride(), strict=False)), chosen * 0
    )
    return (address_of(weight) + offsets[:, None] * weight.itemsize + np.arange(weight.itemsize)).ravel()


class Snapshot:
    """The state of some weights on one device. It keeps none of them alive."""

    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        self.addresses = tuple(map(address_of, weights))
        self.watch = Watch(weights)
        each = [*map(sampled_addresses, weights)]
        self.owners = np.repeat(np.arange(len(each)), [*map(len, each)])
        addresses = np.concatenate(each) if len(self.owners) else np.zeros(0, np.int64)
        start, end = (int(addresses.min()), int(addresses.max()) + 1) if len(addresses) else (0, 0)
        device = weights[0].device if weights else torch.device("cpu")
        # One tensor spans all the weights, so that one op reads the whole sample.
        self.memory = bytes_at(start, end - start, device)
        self.offsets = torch.from_numpy(addresses - start).to(device)
        self.sample = self.memory.index_select(0, self.offsets)

    def holds_for(self, weights: Sequence[torch.Tensor]) -> bool:
        """They must lie at the same addresses."""
        if not self.watch.is_quiet(weights):
            return False
        return bool(torch.equal(self.sample, self.memory.index_select(0, self.offsets)))

    def differences(self, other: "Snapshot") -> set[int]:
        states = zip(self.addresses, self.watch.states, other.addresses, other.watch.states, strict=True)
        moved = {index for index, state in enumerate(states) if state[:2] != state[2:]}
        return moved.union(self.owners[(self.sample != other.sample).cpu().numpy()].tolist())


def warn_of_shared(weights: Sequence[torch.Tensor], shared: set[int]) -> None:
    if 2 * sum(weights[index].nbytes for index in shared) > sum(each.nbytes for each in weights):
        warnings.warn(
            "Tilewright takes weights as inputs, which is slower, since it might miss a write to them. They share "
            "memory with something else, such as a NumPy array, a state_dict, a result that needs gradients, or "
            "another process. Drop that before the first call, or compile a copy.deepcopy of the model.",
            stacklevel=1,
        )


class Variant:
    def __init__(self, function: Function, weights: Sequence[torch.Tensor], snapshot: Snapshot) -> None:
        self.function: Function | None = function
        self.snapshot, self.calls = snapshot, 0
        self.rereads = Counter[int]()  # of each weight, that found no change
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
        variant = variants.get(tuple(map(address_of, weights)))
        function = variant.function if variant else None
        if not (variant and function and variant.snapshot.holds_for(weights)):
            return None
        variant.calls += 1
        return function

    def function_for(self, arguments: Sequence[Any]) -> Function:
        if function := self.current(arguments):
            return function
        with self.lock:
            return self.current(arguments) or self.renew(arguments)

    def retire(self, snapshot: Snapshot, unfit: set[int]) -> None:
        """Drops the variants that these weights replace, and stops freezing `unfit` and those that keep changing."""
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
        self.thaw({index for index in changed if self.wasted[positions[index]] >= MOST_WASTED} | unfit)

    def thaw(self, indices: set[int]) -> None:
        if indices:
            self.state = (
                [position for index, position in enumerate(self.state[0]) if index not in indices],
                {},
            )

    def renew(self, arguments: Sequence[Any]) -> Function:
        """Reads the weights that may have been written, and compiles if they were."""
        positions, variants = self.state
        weights = [arguments[position] for position in positions]
        unmarked = {index for index, weight in enumerate(weights) if not is_marked(weight)}
        snapshot = Snapshot(weights)
        unfit = snapshot.watch.blind
        warn_of_shared(weights, unfit)
        variant = variants.get(snapshot.addresses)
        if variant and (function := variant.function) and not variant.snapshot.differences(snapshot):
            variant.rereads.update(unmarked.intersection(snapshot.watch.marked))
            most = FREE_REREADS + variant.calls // CALLS_FOR_A_REREAD
            unfit = {index for index, count in variant.rereads.items() if count > most}
            if not unfit:
                variant.snapshot = snapshot
                variant.calls += 1
                return function
        self.retire(snapshot, unfit)
        return self.add(arguments)

    def add(self, arguments: Sequence[Any]) -> Function:
        positions, variants = self.state
        weights = [arguments[position] for position in positions]
        snapshot = Snapshot(weights)
        if snapshot.watch.blind:
            self.thaw(snapshot.watch.blind)
            return self.add(arguments)
        function = self.compile_with(dict(zip(positions, map(unwatched, weights), strict=True)))
        variants[snapshot.addresses] = Variant(function, weights, snapshot)
        return function
