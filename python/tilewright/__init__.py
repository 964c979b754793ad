"""Compiles ONNX and MLIR models, and runs them through ONNX Runtime's interface."""

from . import ep
from ._compile import CompileOptions, compile
from ._error import Error, Remedy, Status
from ._metadata import ModelMetadata, NodeArg
from ._native import VERSION
from ._options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from ._session import InferenceSession
from ._tensors import DeviceTensor
from ._tools import Profile, Tuning, Verification, profile, tune, verify

__version__ = VERSION

__all__ = [
    "CompileOptions",
    "DeviceTensor",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "Profile",
    "Remedy",
    "RunOptions",
    "SessionOptions",
    "Status",
    "Tuning",
    "Verification",
    "compile",
    "ep",
    "get_available_providers",
    "get_device",
    "profile",
    "set_default_logger_severity",
    "tune",
    "verify",
]
