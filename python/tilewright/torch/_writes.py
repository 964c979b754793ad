"""Tells whether a weight has been written, without reading it on each call.

PyTorch does not count writes through `.data` or NumPy. But it can mark a storage as copy-on-write, and it removes that
mark when anything asks for a pointer that could write. So only a storage that has lost its mark is read again. A
checkpoint that is mapped into memory cannot be marked, but there the kernel knows which pages are no longer the file's.
"""

import hashlib
import os
import resource
import threading
import weakref
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch

PAGE = resource.getpagesize()
# The top three bits of an entry in /proc/self/pagemap.
PRESENT, SWAPPED, OF_FILE = 4, 2, 1
AS_IN_FILE = b"as in its file"

Pages = tuple[int, int]  # the first, and the one after the last
is_marked = torch._C._is_cow_tensor
address_of = torch.Tensor.const_data_ptr  # data_ptr() would remove the mark


def bytes_at(address: int, count: int, device: torch.device) -> torch.Tensor:
    storage = torch._C._construct_storage_from_data_pointer(address, device, count)
    return torch.empty(0, dtype=torch.uint8, device=device).set_(storage)


def storage_bytes(weight: torch.Tensor) -> torch.Tensor:
    return bytes_at(torch._C._data_address(weight), weight.untyped_storage().nbytes(), weight.device)


def unwatched(weight: torch.Tensor) -> torch.Tensor:
    """The same elements, to be read without removing the mark. It does not keep them alive."""
    alias = torch.empty(0, dtype=weight.dtype, device=weight.device)
    storage = storage_bytes(weight).untyped_storage()
    return alias.set_(storage, weight.storage_offset(), weight.shape, weight.stride())


class Marks:
    """The digest of each storage when it was marked. Several graphs may have the same weight, so there is one of these."""

    def __init__(self) -> None:
        self.digests = weakref.WeakKeyDictionary[torch.UntypedStorage, bytes]()
        self.renewals, self.lock = 0, threading.Lock()

    def digest(self, weight: torch.Tensor, holders: int) -> bytes | None:
        """None if a write could go unseen. `holders` is the number of weights that have its storage."""
        storage = weight.untyped_storage()
        with self.lock:
            if is_marked(weight) and storage in self.digests:
                return self.digests[storage]
            # Any other holder than `storage` may be an array that has its pointer already.
            if torch._C._storage_Use_Count(storage._cdata) > holders + 1 or weight._use_count() > 1:
                return None
            self.renewals += storage in self.digests
            try:
                torch._lazy_clone(weight.detach())  # the clone dies, so a write copies nothing
            except RuntimeError:  # the memory is not PyTorch's own
                return None
            self.digests[storage] = hashlib.sha256(storage_bytes(weight).cpu().numpy()).digest()
            return self.digests[storage]


MARKS = Marks()


def pages_of(weight: torch.Tensor) -> Pages:
    last = sum((size - 1) * stride for size, stride in zip(weight.shape, weight.stride(), strict=True))
    return address_of(weight) // PAGE, (address_of(weight) + (last + 1) * weight.itemsize - 1) // PAGE + 1


def merged(ranges: Sequence[Pages]) -> list[Pages]:
    result: list[Pages] = []
    for first, end in sorted(ranges):
        if result and first <= result[-1][1]:
            result[-1] = result[-1][0], max(end, result[-1][1])
        else:
            result.append((first, end))
    return result


def private_file_mappings() -> list[Pages]:
    """Those for which the kernel tells what has been written."""
    if not os.access("/proc/self/pagemap", os.R_OK):
        return []
    with open("/proc/self/maps", "rb") as maps:
        rows = [line.split() for line in maps]
    spans = [row[0].split(b"-") for row in rows if row[1].endswith(b"p") and row[4] != b"0"]
    return [(int(start, 16) // PAGE, int(end, 16) // PAGE) for start, end in spans]


def are_as_in_file(ranges: Sequence[Pages]) -> bool:
    with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
        for first, end in ranges:
            entries = np.frombuffer(os.pread(pagemap.fileno(), (end - first) * 8, first * 8), np.uint64) >> 61
            is_copied = (entries & (PRESENT | SWAPPED) != 0) & (entries & OF_FILE == 0)
            if len(entries) < end - first or is_copied.any():
                return False
    return True


def page_faults() -> tuple[int, int]:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return os.getpid(), usage.ru_minflt + usage.ru_majflt


class Watch:
    """The state of each of some weights, which a write changes. It is None where a write could go unseen."""

    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        self.faults = page_faults()
        holders = defaultdict(set)
        for weight in weights:
            holders[weight.untyped_storage()].add(id(weight))
        self.states = [MARKS.digest(each, len(holders[each.untyped_storage()])) for each in weights]
        self.renewals = MARKS.renewals
        self.marked = [index for index, state in enumerate(self.states) if state]
        mappings = private_file_mappings() if None in self.states else []
        mapped = []
        for index, weight in enumerate(weights):
            if self.states[index] is None and weight.is_cpu and weight.numel():
                first, end = pages = pages_of(weight)
                if any(low <= first and end <= high for low, high in mappings) and are_as_in_file([pages]):
                    self.states[index] = AS_IN_FILE
                    mapped.append(pages)
        self.mapped = merged(mapped)
        self.blind = {index for index, state in enumerate(self.states) if state is None}

    def is_quiet(self, weights: Sequence[torch.Tensor]) -> bool:
        """If so, none has been written. Otherwise a new watch tells."""
        if not all(map(is_marked, map(weights.__getitem__, self.marked))) or self.renewals != MARKS.renewals:
            return False
        # The first write to a page of a file is a fault.
        if self.mapped and (faults := page_faults()) != self.faults:
            if not are_as_in_file(self.mapped):
                return False
            self.faults = faults
        return True
