"""ONNX Runtime's options and providers, and what they mean here."""

import enum
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._error import Error

CPU_PROVIDER = "CPUExecutionProvider"
PROVIDERS = {"cuda": "CUDAExecutionProvider", "opencl": "OpenCLExecutionProvider", "cpu": CPU_PROVIDER}
PROVIDER_DEVICES = {
    "TensorrtExecutionProvider": "cuda",
    "CUDAExecutionProvider": "cuda",
    "OpenCLExecutionProvider": "opencl:gpu",
    CPU_PROVIDER: "cpu",
}

Provider = str | tuple[str, Mapping[str, Any]]


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True)
class SessionOptions:
    """Only `intra_op_num_threads`, `seed`, the dimension overrides and the folder of external data have an effect."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    seed: int | None = None
    _dims: dict[str, int] = field(default_factory=dict, init=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise Error(f"the session options have no entry '{key}'")
        return self._entries[key]


@dataclass(slots=True)
class RunOptions:
    """Only `terminate` has an effect."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _terminate: bool = field(default=False, init=False)
    _stop_flags: dict[int, bytearray] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def terminate(self) -> bool:
        """While it is true, the runs that are given these options fail, those in progress too."""
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = bool(value)
        for flag in self._stop_flags.copy().values() if value else ():
            flag[0] = 1

    def _begin_run(self) -> bytearray:
        """Each run has a flag of its own, since one that is set must stay so until its run has ended."""
        flag = bytearray(1)
        self._stop_flags[id(flag)] = flag
        if self._terminate:
            flag[0] = 1
        return flag

    def _end_run(self, flag: bytearray) -> None:
        del self._stop_flags[id(flag)]

    def add_run_config_entry(self, key: str, value: str) -> None:
        """No entry means anything here."""


def set_default_logger_severity(severity: int) -> None:
    """Has no effect, since Tilewright logs nothing."""


def is_usable(device: str) -> bool:
    try:
        _native.first_device(device)
    except Error:
        return False
    return True


def get_available_providers() -> list[str]:
    """Those for which this machine has a device, best first."""
    return [name for name in PROVIDERS.values() if is_usable(PROVIDER_DEVICES[name])]


def get_device() -> str:
    return "GPU" if is_usable("cuda,opencl:gpu") else "CPU"


def devices_for(providers: str | Sequence[Provider], options: Sequence[Mapping[str, Any]] | None) -> str:
    """As in ONNX Runtime, the CPU comes last even if it is not named."""
    providers = [providers] if isinstance(providers, str) else providers
    if options and len(options) != len(providers):
        raise Error("'providers' and 'provider_options' differ in length")
    devices = []
    for position, provider in enumerate(providers):
        name, settings = (
            (provider, options[position] if options else {}) if isinstance(provider, str) else provider
        )
        device = PROVIDER_DEVICES.get(name)
        if device is None:
            warnings.warn(f"there is no provider '{name}', so it is skipped", stacklevel=3)
        elif device != "cpu" and settings and "device_id" in settings:
            devices.append(f"{device}:{settings['device_id']}")
        else:
            devices.append(device)
    return ",".join(dict.fromkeys([*devices, "cpu"]))
