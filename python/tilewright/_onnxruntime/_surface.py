"""The names in each module that stands in for one of ONNX Runtime's."""

import functools
import importlib
import pathlib
import re
from collections.abc import Callable
from typing import Any

import tilewright

from ..capi import onnxruntime_pybind11_state as exceptions
from . import _allocators, _original
from ._original import PACKAGE
from ._session import InferenceSession
from ._type_helper import TypeHelper

Names = dict[str, Any]

INTERFACE_VERSION = "1.32.0"  # the release whose behaviour the tests compare with
SHARED_NAMES = (
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
)
TOOLS = ("datasets", "quantization", "tools")


@functools.cache
def version() -> str:
    """The real package's tools are written for its own version."""
    folder = _original.folder()
    text = pathlib.Path(folder, "__init__.py").read_text() if folder else ""
    found = re.search(r'^__version__ = "(.+)"', text, re.MULTILINE)
    return found[1] if found else INTERFACE_VERSION


def common() -> Names:
    shared = {name: getattr(tilewright, name) for name in SHARED_NAMES}
    shared |= {name: getattr(_allocators, name) for name in _allocators.__all__}
    return shared | {
        "InferenceSession": InferenceSession,
        "SessionIOBinding": tilewright.IOBinding,
        "get_version_string": version,
        "get_build_info": lambda: f"Tilewright {tilewright.__version__}",
        "has_collective_ops": lambda: False,
    }


def package() -> Names:
    def find_missing(name: str) -> Any:
        if name == "capi":
            return importlib.import_module(f"{PACKAGE}.{name}")
        raise AttributeError(f"Tilewright stands in for onnxruntime, and has no '{name}'")

    about = {"__version__": version(), "version": version(), "package_name": PACKAGE, "cuda_version": ""}
    return common() | about | {"__doc__": tilewright.__doc__, "__getattr__": find_missing}


def capi() -> Names:
    names = ("_pybind_state", "onnxruntime_pybind11_state", "onnxruntime_inference_collection")
    return {name: importlib.import_module(f"{PACKAGE}.capi.{name}") for name in names}


def extension() -> Names:
    def find_missing(name: str) -> Any:
        """The tools call native functions of the real package, such as those that quantize weights."""
        if name.startswith("__") or not _original.folder():
            raise AttributeError(f"Tilewright stands in for onnxruntime.capi, and has no '{name}'")
        return getattr(_original.load().capi._pybind_state, name)

    return (
        common()
        | {name: getattr(exceptions, name) for name in exceptions.__all__}
        | {"__getattr__": find_missing}
    )


def backend() -> Names:
    from ..backend import TilewrightRep, is_compatible, prepare, supports_device

    def prepare_any(model: Any, device: str | None = None, **options: Any) -> TilewrightRep:
        return model if isinstance(model, TilewrightRep) else prepare(model, device or "CPU", **options)

    def run(model: Any, inputs: Any, device: str | None = None, **options: Any) -> list[Any]:
        return list(prepare_any(model, device, **options).run(inputs))

    return {
        "is_compatible": is_compatible,
        "prepare": prepare_any,
        "run": run,
        "supports_device": supports_device,
    }


MODULES: dict[str, Callable[[], Names]] = {
    PACKAGE: package,
    f"{PACKAGE}.backend": backend,
    f"{PACKAGE}.capi": capi,
    f"{PACKAGE}.capi._pybind_state": extension,
    f"{PACKAGE}.capi.onnxruntime_pybind11_state": extension,
    f"{PACKAGE}.capi.onnxruntime_inference_collection": common,
    f"{PACKAGE}.capi.build_and_package_info": lambda: {"package_name": PACKAGE, "__version__": version()},
}
# These serve only where the real package is not installed.
SPARE_MODULES: dict[str, Callable[[], Names]] = {
    f"{PACKAGE}.transformers": dict,
    f"{PACKAGE}.transformers.io_binding_helper": lambda: {"TypeHelper": TypeHelper},
}
PACKAGES = (PACKAGE, f"{PACKAGE}.capi", f"{PACKAGE}.transformers")
