"""ONNX Runtime's options and providers, and what they mean here."""

import enum
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from . import _native
from ._error import Error, MissingValue, Misuse, unsupported
from ._tensors import to_array

CPU_PROVIDER = "CPUExecutionProvider"
PROVIDERS = {
    "cuda": "CUDAExecutionProvider",
    "opencl": "OpenCLExecutionProvider",
    "vulkan": "VulkanExecutionProvider",
    "cpu": CPU_PROVIDER,
}
PROVIDER_DEVICES = {
    "TensorrtExecutionProvider": "cuda",
    "CUDAExecutionProvider": "cuda",
    "OpenCLExecutionProvider": "opencl:gpu",
    "VulkanExecutionProvider": "vulkan:gpu",
    CPU_PROVIDER: "cpu",
}

# What a caller would see the lack of. Other entries and options only tune ONNX Runtime's speed or memory.
UNHONOURED = {
    "ep.context_enable": "compile with tilewright.compile, or set optimized_model_filepath to a .twm file",
    "session.intra_op_thread_affinities": "set the process's affinity",
    "session.set_denormal_as_zero": "denormal numbers are kept",
    "gpu_mem_limit": "a session takes the memory that its runs need",
    "gpu_external_alloc": "a session allocates from the driver",
    "trt_dump_ep_context_model": "compile with tilewright.compile",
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


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def is_set(value: object) -> bool:
    return str(value).lower() not in ("", "0", "false", "none")


def warn_if_unhonoured(settings: Mapping[str, Any]) -> None:
    for key in settings.keys() & UNHONOURED.keys():
        if is_set(settings[key]):
            warnings.warn(f"Tilewright does not follow '{key}': {UNHONOURED[key]}", stacklevel=4)


@dataclass(slots=True)
class SessionOptions:
    """The fields that choose among ONNX Runtime's optimizers, schedulers and allocators change no result here."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    seed: int | None = None
    _dims: dict[str, int] = field(default_factory=dict, init=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _initializers: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    _replaced: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    _providers: list[Provider] = field(default_factory=list, init=False)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return entry_of(self._entries, key)

    def add_initializer(self, name: str, value: Any) -> None:
        """For the models that have such an initializer, so that several can share these options."""
        self._initializers[name] = to_array(name, value, None)

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any]) -> None:
        for name, value in zip(names, values, strict=True):
            self._replaced[name] = to_array(name, value, None)

    def add_provider(self, name: str, options: Mapping[str, Any]) -> None:
        self._providers.append((name, dict(options)))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> NoReturn:
        raise unsupported("denotations are not read: use add_free_dimension_override_by_name")

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise unsupported(f"Tilewright cannot run the custom ops of {path}")


def entry_of(entries: Mapping[str, str], key: str) -> str:
    if key not in entries:
        raise Misuse(f"the options have no entry '{key}'")
    return entries[key]


@dataclass(slots=True)
class RunOptions:
    """Only `terminate` has an effect."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False)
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
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return entry_of(self._entries, key)


INFO, FATAL = 1, 4
LogCallback = Callable[[int, str, str, str, str], object]


@dataclass
class Defaults:
    """What the process has asked of all its sessions."""

    severity: int = 2
    log_callback: LogCallback | None = None
    seed: int | None = None
    shared_threads: int = 0


defaults = Defaults()


def log_info(options: SessionOptions, message: str) -> None:
    """Failures are raised and doubts are Python's warnings, so nothing graver is logged."""
    if (defaults.severity if options.log_severity_level < 0 else options.log_severity_level) > INFO:
        return
    if defaults.log_callback:
        defaults.log_callback(INFO, "tilewright", options.logid, "", message)
    else:
        print(f"[I:tilewright:{options.logid}] {message}", file=sys.stderr)


def set_default_logger_severity(severity: int) -> None:
    """At 0 or 1, a session says what it has opened, where, and how long that took."""
    if not 0 <= severity <= FATAL:
        raise Misuse(f"the severity is {severity}, but must be from 0 to {FATAL}")
    defaults.severity = severity


def set_default_logger_verbosity(verbosity: int) -> None:
    """No message is more detailed than severity 1."""


def set_default_logger_callback(callback: LogCallback | None, severity: int = 2) -> None:
    if callback:
        set_default_logger_severity(severity)
    defaults.log_callback = callback


def disable_telemetry_events() -> None:
    """Tilewright has no telemetry."""


def enable_telemetry_events() -> None:
    """Tilewright has no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Tilewright needs no library but the card's driver."""


def set_seed(seed: int) -> None:
    """For the sessions that are opened from now on, and have no seed of their own."""
    defaults.seed = seed % 2**63


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """For the sessions whose `use_per_session_threads` is false."""
    defaults.shared_threads = intra_op_num_threads


def is_usable(device: str) -> bool:
    try:
        _native.first_device(device)
    except Error:
        return False
    return True


def get_available_providers() -> list[str]:
    """Those for which this machine has a device, best first."""
    return [name for name in PROVIDERS.values() if is_usable(PROVIDER_DEVICES[name])]


def get_all_providers() -> list[str]:
    return list(PROVIDER_DEVICES)


def get_device() -> str:
    return "GPU" if is_usable("cuda,opencl:gpu,vulkan:gpu") else "CPU"


def with_options(
    providers: str | Sequence[Provider], options: Sequence[Mapping[str, Any]] | None
) -> dict[str, dict[str, Any]]:
    """The known ones, in order, each with its options."""
    providers = [providers] if isinstance(providers, str) else providers
    if options and isinstance(options, Mapping):
        raise MissingValue("'provider_options' must be a list, with a dict for each provider")
    if options and len(options) != len(providers):
        raise MissingValue("'providers' and 'provider_options' differ in length")
    known: dict[str, dict[str, Any]] = {}
    for position, provider in enumerate(providers):
        name, settings = (
            (provider, options[position] if options else {}) if isinstance(provider, str) else provider
        )
        if name in PROVIDER_DEVICES:
            warn_if_unhonoured(settings or {})
            known.setdefault(name, dict(settings or {}))
        else:
            warnings.warn(f"there is no provider '{name}', so it is skipped", stacklevel=3)
    return known


def devices_for(providers: Mapping[str, Mapping[str, Any]], may_add_cpu: bool) -> str:
    """As in ONNX Runtime, the CPU comes last even if it is not named."""
    devices = []
    for name, settings in providers.items():
        device, index = PROVIDER_DEVICES[name], settings.get("device_id")
        devices.append(device if device == "cpu" or index is None else f"{device}:{index}")
    return ",".join(dict.fromkeys([*devices, "cpu"] if may_add_cpu else devices))
