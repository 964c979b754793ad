"""A queue and buffers on an OpenCL device, through ctypes."""

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

ALL_TYPES, READ_WRITE_COPIED, CAPACITY = 0xFFFFFFFF, 1 | 32, 64


def load_library() -> ctypes.CDLL:
    library = ctypes.CDLL("libOpenCL.so.1")
    for name in ("clCreateContext", "clCreateCommandQueue", "clCreateBuffer"):
        getattr(library, name).restype = c_void_p
    return library


def list_devices(library: ctypes.CDLL) -> list[c_void_p]:
    """In the order of `tilewright devices`."""
    platforms, count, devices = (c_void_p * CAPACITY)(), c_uint(), []
    library.clGetPlatformIDs(CAPACITY, platforms, byref(count))
    for platform in platforms[: count.value]:
        found = (c_void_p * CAPACITY)()
        if not library.clGetDeviceIDs(c_void_p(platform), c_uint64(ALL_TYPES), CAPACITY, found, byref(count)):
            devices += [c_void_p(device) for device in found[: count.value]]
    return devices


def check(code: int, function: str) -> None:
    if code:
        raise RuntimeError(f"{function} failed with {code}")


class Queue:
    """On the device that Tilewright calls opencl:INDEX. It lasts, with its buffers, as long as the process."""

    def __init__(self, index: int) -> None:
        self.library = load_library()
        device = list_devices(self.library)[index]
        self.context = self.create("clCreateContext", None, 1, byref(device), None, None)
        self.handle = self.create("clCreateCommandQueue", self.context, device, c_uint64(0))

    def create(self, function: str, *arguments: object) -> c_void_p:
        code = c_int()
        handle = getattr(self.library, function)(*arguments, byref(code))
        check(code.value, function)
        return c_void_p(handle)

    def upload(self, array: NDArray[Any]) -> c_void_p:
        dense = np.ascontiguousarray(array)
        contents = (c_size_t(dense.nbytes), c_void_p(dense.ctypes.data))
        return self.create("clCreateBuffer", self.context, c_uint64(READ_WRITE_COPIED), *contents)

    def download(self, buffer: c_void_p, like: NDArray[Any]) -> NDArray[Any]:
        array = np.empty(like.shape, like.dtype)
        contents = (c_size_t(0), c_size_t(array.nbytes), c_void_p(array.ctypes.data))
        check(self.library.clEnqueueReadBuffer(self.handle, buffer, 1, *contents, 0, None, None), "reading")
        return array

    def finish(self) -> None:
        check(self.library.clFinish(self.handle), "clFinish")
