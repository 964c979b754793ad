"""Compiles ONNX and MLIR models, and runs them through ONNX Runtime's interface."""

from . import capi, ep
from ._binding import IOBinding
from ._compile import CompileOptions, compile
from ._error import Error, Remedy, Status
from ._metadata import ModelMetadata, NodeArg
from ._native import VERSION
from ._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    preload_dlls,
    set_default_logger_callback,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
)
from ._session import InferenceSession
from ._tensors import DeviceTensor
from ._tools import Profile, Tuning, Verification, profile, tune, verify
from ._values import OrtValue

__version__ = VERSION


def replace_onnxruntime(*, fallback: bool = True) -> None:
    """From now on `import onnxruntime` gives Tilewright. Call it before importing the libraries that use it.

    With `fallback`, a model that Tilewright cannot compile runs on the real package, if that is installed.
    """
    from ._onnxruntime._replace import replace

    replace(fallback)


__all__ = [
    "CompileOptions",
    "DeviceTensor",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "Profile",
    "Remedy",
    "RunOptions",
    "SessionOptions",
    "Status",
    "Tuning",
    "Verification",
    "capi",
    "compile",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "ep",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "profile",
    "replace_onnxruntime",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "tune",
    "verify",
]
