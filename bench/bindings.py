"""Tilewright as the benchmarks drive it: its command, and <tilewright/runtime.h> through ctypes."""

import ctypes
import json
import os
import subprocess
from collections.abc import Callable, Sequence
from ctypes import byref
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The bundle has bin/ and lib/ at its top.
BUILD = Path(
    os.environ.get("TILEWRIGHT_BUILD", ROOT if (ROOT / "bin").exists() else ROOT / "build")
).resolve()
COMMAND = BUILD / "bin" / "tilewright"
ELEMENT_TYPES = {"float32": 1, "uint8": 2, "int64": 7, "bool": 9, "float16": 10}


class EngineError(Exception):
    """An engine could not compile, open or run a model."""


def execute(*command: object) -> str:
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        lines = result.stderr.strip().splitlines() or [f"exit status {result.returncode}"]
        raise EngineError(next((line for line in lines if "error" in line), lines[-1])[:300])
    return result.stdout


def compile_module(source: Path, module: Path, target: str, *flags: str) -> Path:
    execute(COMMAND, "compile", source, "-o", module, "--target", target, "--no-cache", *flags)
    return module


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
        ("capacity", ctypes.c_uint64),
        ("dtype", ctypes.c_int32),
        ("memory", ctypes.c_int32),
        ("flags", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.c_int64 * 12),
        ("strides", ctypes.c_void_p),
        ("reserved", ctypes.c_uint64 * 4),
    )


class SessionOptions(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("device", ctypes.c_char_p),
        ("threads", ctypes.c_int64),
        ("cuda_stream", ctypes.c_void_p),
        ("opencl_queue", ctypes.c_void_p),
    )


class Error(ctypes.Structure):
    _fields_ = (("status", ctypes.c_int), ("message", ctypes.c_char * 2044))


def describe(data: object, dtype: str, shape: Sequence[int], size: int, on_device: bool = False) -> Tensor:
    kind = ELEMENT_TYPES[dtype]
    return Tensor(data=data, capacity=size, dtype=kind, memory=on_device, rank=len(shape), shape=tuple(shape))


class Session:
    def __init__(self, path: Path, device: str, threads: int = 0, opencl_queue: int | None = None) -> None:
        library = self.library = ctypes.CDLL(str(BUILD / "lib" / "libtilewright_rt.so"))
        library.tw_module_descriptor.restype = library.tw_session_error.restype = ctypes.c_char_p
        tensors, count = ctypes.POINTER(Tensor), ctypes.c_size_t
        library.tw_session_run.argtypes = [ctypes.c_void_p, tensors, count, tensors, count]
        module, self.handle, error = ctypes.c_void_p(), ctypes.c_void_p(), Error()
        options = SessionOptions(ctypes.sizeof(SessionOptions), device.encode(), threads, None, opencl_queue)
        if library.tw_module_open(bytes(path), byref(module), byref(error)):
            raise EngineError(error.message.decode())
        if library.tw_session_create(module, byref(options), byref(self.handle), byref(error)):
            raise EngineError(error.message.decode())
        self.descriptor = json.loads(library.tw_module_descriptor(module))

    def bind(self, inputs: list[Tensor], outputs: list[Tensor]) -> Callable[[], "ctypes.Array[Tensor]"]:
        """A function that runs the model. The session gives memory of its own to an output that has none."""
        given, results = (Tensor * len(inputs))(*inputs), (Tensor * len(outputs))(*outputs)
        arguments = (self.handle, given, len(given), results, len(results))

        def run() -> "ctypes.Array[Tensor]":
            if self.library.tw_session_run(*arguments):
                raise EngineError(self.library.tw_session_error(self.handle).decode())
            return results

        return run
