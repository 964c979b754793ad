"""<tilewright/runtime.h> through ctypes."""

import ctypes
from pathlib import Path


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


def open_session(
    build: Path, path: Path, device: str, threads: int = 0, opencl_queue: int | None = None
) -> tuple[ctypes.CDLL, ctypes.c_void_p, ctypes.c_void_p]:
    """Returns the library, the module and the session."""
    library = ctypes.CDLL(str(build / "lib" / "libtilewright_rt.so"))
    library.tw_module_descriptor.restype = library.tw_session_error.restype = ctypes.c_char_p
    tensors, count = ctypes.POINTER(Tensor), ctypes.c_size_t
    library.tw_session_run.argtypes = [ctypes.c_void_p, tensors, count, tensors, count]
    module, session, error = ctypes.c_void_p(), ctypes.c_void_p(), Error()
    options = SessionOptions(ctypes.sizeof(SessionOptions), device.encode(), threads, None, opencl_queue)
    if library.tw_module_open(bytes(path), ctypes.byref(module), ctypes.byref(error)):
        raise RuntimeError(error.message.decode())
    if library.tw_session_create(module, ctypes.byref(options), ctypes.byref(session), ctypes.byref(error)):
        raise RuntimeError(error.message.decode())
    return library, module, session
