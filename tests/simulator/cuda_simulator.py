"""The simulator's Driver API through ctypes, and the reading of its counts."""

import ctypes
import json
import os
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
from harness import SIMULATOR

LIBRARY = SIMULATOR / "libcuda.so.1"
MAX_DYNAMIC_SHARED = 8


def read_counts(path):
    """The launches recorded in the file that CUDA_SIM_COUNTS named, in order."""
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def main_loop(launch):
    """Sums the counts of the innermost loops that hold both a Tensor Core instruction and a barrier."""

    def innermost(scope):
        for loop in scope["loops"]:
            if loop["tensor_core_instructions"] and loop["barriers"]:
                yield from list(innermost(loop)) or [loop]

    total = Counter()
    for loop in innermost(launch):
        total.update({name: count for name, count in loop.items() if name not in ("line", "loops")})
    if not total:
        raise LookupError(f"{launch['kernel']} has no loop with a Tensor Core instruction and a barrier")
    return dict(total)


PROGRAMMATIC_SERIALIZATION = 6


class DriverError(Exception):
    """Its text is the error's name, such as CUDA_ERROR_ILLEGAL_ADDRESS."""


def as_argument(value):
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    return ctypes.c_uint64(value) if isinstance(value, int) else value


class Simulator:
    """A fresh primary context, current until `close`. Settings are CUDA_SIM_ variables, in lower case."""

    def __init__(self, capability=80, **settings):
        self.capability = capability
        self.library = ctypes.CDLL(str(LIBRARY))
        self._counts = tempfile.NamedTemporaryFile(suffix=".jsonl")  # noqa: SIM115
        settings |= {"capability": capability / 10, "counts": self._counts.name}
        variables = {f"CUDA_SIM_{name.upper()}": str(value) for name, value in settings.items()}
        self._environment = mock.patch.dict(os.environ, variables)
        self._environment.start()
        self.call("cuInit", 0)
        self.context = self.create("cuDevicePrimaryCtxRetain", 0)
        self.call("cuCtxPushCurrent_v2", self.context)

    def close(self):
        self.call("cuCtxPopCurrent_v2", None)
        self.call("cuDevicePrimaryCtxRelease_v2", 0)
        self._environment.stop()
        self._counts.close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def call(self, name, *arguments):
        if error := getattr(self.library, name)(*map(as_argument, arguments)):
            text = ctypes.c_char_p()
            self.library.cuGetErrorName(error, ctypes.byref(text))
            raise DriverError(text.value.decode())

    def create(self, name, *arguments):
        """Calls a function whose first argument receives its result."""
        result = ctypes.c_uint64()
        self.call(name, ctypes.byref(result), *arguments)
        return result.value

    def call_count(self, name):
        return self.library.cuda_sim_call_count(name.encode())

    def load(self, ptx, name):
        return self.create(
            "cuModuleGetFunction", self.create("cuModuleLoadData", ptx.encode()), name.encode()
        )

    def allow_shared(self, function, size):
        self.call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED, size)

    def allocate(self, size):
        return self.create("cuMemAlloc_v2", size)

    def free(self, pointer):
        self.call("cuMemFree_v2", pointer)

    def upload(self, array):
        pointer = self.allocate(array.nbytes)
        self.call("cuMemcpyHtoD_v2", pointer, np.ascontiguousarray(array), array.nbytes)
        return pointer

    def download(self, pointer, shape, dtype):
        array = np.empty(shape, dtype)
        self.call("cuMemcpyDtoH_v2", array, pointer, array.nbytes)
        return array

    def tensor_map(self, pointer, shape, itemsize, box, swizzle=0):
        """Of a dense array. Sizes go outermost first; `swizzle` is 0, or 1 to 3 for 32 to 128 bytes."""
        storage = np.zeros(256, np.uint8)
        tensor_map = storage[-storage.ctypes.data % 64 :][:128]
        dims, steps = np.array(shape[::-1], np.uint64), np.ones(len(shape), np.uint32)
        strides = np.cumprod(dims) * np.uint64(itemsize)
        sizes = (len(shape), pointer, dims, strides, np.array(box[::-1], np.uint32), steps)
        self.call("cuTensorMapEncodeTiled", tensor_map, itemsize // 2, *sizes, 0, swizzle, 0, 0)
        return tensor_map

    def launch(self, function, grid, block, arguments, shared=0, stream=0, starts_early=False):
        """Queues a launch. Each argument is an integer of at most 64 bits, or a tensor map."""
        values = [
            np.ctypeslib.as_ctypes(x) if isinstance(x, np.ndarray) else ctypes.c_uint64(x) for x in arguments
        ]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        extents = [*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3]]
        if not starts_early:
            self.call("cuLaunchKernel", function, *extents, shared, stream, pointers, None)
            return
        attribute = np.array([PROGRAMMATIC_SERIALIZATION, 1, *[0] * 7], np.uint64)
        sizes = np.array([*extents, shared, 0], np.uint32).view(np.uint64)
        config = np.concatenate([sizes, np.array([stream, attribute.ctypes.data, 1], np.uint64)])
        self.call("cuLaunchKernelEx", config, function, pointers, None)

    def synchronize(self):
        self.call("cuCtxSynchronize")

    def counts(self):
        """The launches that have run so far."""
        return read_counts(self._counts.name)
