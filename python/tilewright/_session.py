"""InferenceSession."""

import contextlib
import functools
import os
import sys
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

from . import _native
from ._binding import IOBinding
from ._compile import CompileOptions, Model, read_keywords, strings
from ._error import Error, Misuse
from ._metadata import ModelMetadata, NodeArg
from ._model import OpenModel, Overrides, open_model, own_arrays
from ._options import (
    CPU_PROVIDER,
    PROVIDERS,
    Provider,
    RunOptions,
    SessionOptions,
    defaults,
    devices_for,
    is_set,
    log_info,
    warn_if_unhonoured,
    with_options,
)
from ._profiler import Profiler
from ._program import DEVICE_FAILURES, Feed, Places, Settings, check_seed
from ._saving import save_model
from ._source import Source
from ._tensors import DeviceTensor, unwrap
from ._values import ElementType, OrtValue

if TYPE_CHECKING:
    from concurrent.futures import Executor

DATA_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"
NO_CPU_ENTRY = "session.disable_cpu_ep_fallback"

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Recipe:
    """All that it takes to open a session again."""

    source: Source
    devices: str
    providers: dict[str, dict[str, Any]]
    threads: int
    seed: int | None
    overwrites_past: bool
    options: CompileOptions
    overrides: Overrides
    disabled_optimizers: list[str]

    @property
    def stream(self) -> int:
        return next((int(each.get("user_compute_stream") or 0) for each in self.providers.values()), 0)


def check_kind(name: str, options: object, kind: type) -> None:
    """The real package's options would otherwise pass unread."""
    if options is not None and not isinstance(options, kind):
        given = f"{type(options).__module__}.{type(options).__name__}"
        raise TypeError(f"{name} must be a tilewright.{kind.__name__}, not {given}")


@functools.cache
def background(process: int) -> "Executor":
    """A forked child has none of its parent's threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_name_prefix="tilewright")


def is_pass(name: str) -> bool:
    with contextlib.suppress(Error):
        return _native.run_passes(None, name, "cpu:native", None) is not None
    return False


def thread_count(options: SessionOptions) -> int:
    return max(
        0, options.intra_op_num_threads if options.use_per_session_threads else defaults.shared_threads
    )


class InferenceSession:
    """Runs a module, or a model that it first compiles for the device at hand.

    `device` is "cpu", "cuda[:N]", "opencl[:gpu][:N]", "vulkan[:gpu][:N]" or a list of these, and takes the place of
    `providers`, as `threads` does of `sess_options.intra_op_num_threads` and `seed` of `sess_options.seed`.
    With `overwrite_past`, a run may change a cache that an earlier run gave, where that saves a copy.
    Those of `disabled_optimizers` that name a pass are skipped. Other keywords go to the compiler.
    """

    _may_fall_back = True

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: str | Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        device: str | Sequence[str] | None = None,
        threads: int | None = None,
        seed: int | None = None,
        overwrite_past: bool = False,
        disabled_optimizers: Iterable[str] | None = None,
        **options: Unpack[CompileOptions],
    ) -> None:
        options = read_keywords(options)
        check_kind("sess_options", sess_options, SessionOptions)
        given = self._sess_options = sess_options or SessionOptions()
        warn_if_unhonoured(given._entries)
        seed = next((each for each in (seed, given.seed, defaults.seed) if each is not None), None)
        check_seed(seed)
        source = Source(path_or_bytes, given._entries.get(DATA_FOLDER_ENTRY))
        disabled = sorted(disabled_optimizers or ())
        if not source.is_module and (passes := [*filter(is_pass, disabled)]):
            options["disabled_passes"] = [*strings(options.get("disabled_passes", ())), *passes]
        if consts := {**given._replaced, **options.get("consts", {})}:
            options["consts"] = own_arrays(consts)
        known = {} if device is not None else with_options(providers or given._providers, provider_options)
        if device is None:
            device = self._devices_for(known) if providers or given._providers else "auto"
        # Libraries read these two of ONNX Runtime's sessions.
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        self._model_bytes = source.data if self._model_path is None else None
        self._profiler = Profiler(given.profile_file_prefix) if given.enable_profiling else None
        self._open(
            Recipe(
                source,
                ",".join(strings(device)),
                known,
                thread_count(given) if threads is None else threads,
                seed,
                overwrite_past,
                options,
                Overrides(dict(given._dims), own_arrays(given._initializers)),
                disabled,
            )
        )
        if self._profiler:
            weakref.finalize(self, self._profiler.end)
        if given.optimized_model_filepath:
            self._save(given.optimized_model_filepath)

    def _devices_for(self, providers: Mapping[str, Mapping[str, Any]]) -> str:
        return devices_for(
            providers, not providers or not is_set(self._sess_options._entries.get(NO_CPU_ENTRY))
        )

    def _open_model(self, recipe: Recipe, settings: Settings) -> OpenModel:
        return open_model(recipe.source, recipe.devices, settings, recipe.options, recipe.overrides)

    def _save(self, path: str) -> None:
        save_model(self._recipe.source, self._model, path)

    def _open(self, recipe: Recipe, failed_devices: Mapping[str, Error] | None = None) -> None:
        profiler, start = self._profiler, time.perf_counter()
        settings = Settings(
            recipe.threads, recipe.seed, recipe.overwrites_past, recipe.stream, profiler, failed_devices or {}
        )
        model = self._open_model(recipe, settings)
        self._model, self._recipe, seconds = model, recipe, time.perf_counter() - start
        if profiler:
            profiler.provider = self.get_providers()[0]
            profiler.add("Session", "session_initialization", profiler.now() - 1e6 * seconds, profiler.now())
        log_info(
            self._sess_options,
            f"opened {os.fsdecode(recipe.source.path)} on {model.device} in {seconds:.3f} s",
        )
        self._warn_of_skipped(4)

    def _warn_of_skipped(self, depth: int) -> None:
        if self._recipe.providers and self._model.skipped:
            warnings.warn(
                f"running on {self.device}, after skipping {self._model.skipped.strip()}", stacklevel=depth
            )

    def __getstate__(self) -> dict[str, Any]:
        """The copy opens the model again, for the first of the same devices that its machine has."""
        recipe = self._recipe
        providers = {
            name: {**each, "user_compute_stream": 0} if "user_compute_stream" in each else each
            for name, each in recipe.providers.items()
        }
        state = vars(self) | {"_profiler": None, "_recipe": replace(recipe, providers=providers)}
        del state["_model"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open(self._recipe)

    @property
    def device(self) -> str:
        """The device in use, such as "cpu" or "cuda:0"."""
        return self._model.device

    @property
    def skipped_devices(self) -> list[str]:
        """ "DEVICE: REASON" for each earlier device in the list."""
        return self._model.skipped.splitlines()

    def get_inputs(self) -> list[NodeArg]:
        return [each.node_arg() for each in self._model.interface.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [each.node_arg() for each in self._model.interface.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [each.node_arg() for each in self._model.interface.overridable]

    def get_modelmeta(self) -> ModelMetadata:
        """Empty unless the model was ONNX. A module keeps it."""
        return self._model.interface.metadata

    def get_providers(self) -> list[str]:
        return list(dict.fromkeys([PROVIDERS[self.device.partition(":")[0]], CPU_PROVIDER]))

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        name, options = self.get_providers()[0], {}
        if name != CPU_PROVIDER:
            given = {key: str(value) for key, value in self._recipe.providers.get(name, {}).items()}
            options[name] = given | {"device_id": self.device.partition(":")[2]}
        return options | {CPU_PROVIDER: {}}

    # Libraries read these too.
    _providers = property(get_providers)
    _provider_options = property(get_provider_options)

    def set_providers(
        self,
        providers: str | Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Opens the model again, unless it would run where it does. After a failure the session is as it was."""
        known = with_options(providers or (), provider_options)
        recipe = replace(
            self._recipe, devices=self._devices_for(known) if providers else "auto", providers=known
        )
        device, _, skipped = _native.first_device(recipe.devices)
        if (device, recipe.stream) == (self.device, self._recipe.stream):
            self._recipe, self._model.skipped = recipe, skipped
            self._warn_of_skipped(3)
            return
        recipe.source.check_unchanged()
        self._open(recipe)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def disable_fallback(self) -> None:
        """A run that fails is never tried again on another device."""
        self._may_fall_back = False

    def enable_fallback(self) -> None:
        """As at first, a Vulkan device that fails the session's first run gives way to the next in the list."""
        self._may_fall_back = True

    def end_profiling(self) -> str:
        """Writes the trace, and returns its name. That is empty if the session is not profiling."""
        return self._profiler.end() if self._profiler else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profiler.start_ns if self._profiler else 0

    def run(
        self,
        output_names: Names,
        input_feed: Feed,
        run_options: RunOptions | None = None,
        *,
        output_device: str | None = None,
    ) -> list[Any]:
        """The named outputs, or all of them: arrays, or with an output_device such as "cuda", DeviceTensors.

        Any number of threads may call it at once.
        """
        if not hasattr(input_feed, "keys"):
            raise TypeError(f"input_feed must map names to tensors, and is a {type(input_feed).__name__}")
        stays_on_device = output_device is not None and self._model.is_own_card(output_device)
        if run_options is None and self._profiler is None:
            return self._run(output_names, input_feed, stays_on_device, None)
        return self._run_watched(output_names, input_feed, stays_on_device, run_options)

    def _run(self, output_names: Names, feed: Feed, places: Places, stop: bytearray | None) -> list[Any]:
        model = self._model
        if model.is_unproved:
            return self._run_first(output_names, feed, places, stop)
        return model.run(output_names, feed, places, stop)

    def _run_first(
        self, output_names: Names, feed: Feed, places: Places, stop: bytearray | None
    ) -> list[Any]:
        """Only inputs show how much memory a model takes, and some models are compiled only for their inputs."""
        failed: dict[str, Error] = {}
        is_on_host = places is False and not any(
            isinstance(unwrap(each), DeviceTensor) for each in feed.values()
        )
        while True:
            model = self._model
            try:
                outputs = model.run(output_names, feed, places, stop)
            except Error as error:
                may_move = model.is_unproved and is_on_host and self._may_fall_back
                if not may_move or error.status not in DEVICE_FAILURES:
                    raise
                failed[model.device] = error
                try:
                    self._open(self._recipe, failed)
                except Error:
                    raise error from None
                if not self._recipe.providers:  # or else it has warned
                    warnings.warn(
                        f"running on {self.device}, since {model.device} failed: {error}", stacklevel=4
                    )
            else:
                model.is_unproved = False
                return outputs

    def _run_watched(self, names: Names, feed: Feed, places: Places, options: RunOptions | None) -> list[Any]:
        check_kind("run_options", options, RunOptions)
        profiler = self._profiler
        start = profiler.now() if profiler else 0
        stop = options._begin_run() if options else None
        try:
            return self._run(names, feed, places, stop)
        finally:
            if options and stop:
                options._end_run(stop)
            if profiler:
                profiler.add("Session", "model_run", start, profiler.now())

    def run_with_ort_values(
        self,
        output_names: Names,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """The outputs are on the host, as ONNX Runtime's are. To keep them on a card, bind them there."""
        return [*map(OrtValue, self._run_watched(output_names, input_dict_ort_values, False, run_options))]

    def run_async(
        self,
        output_names: Names,
        input_feed: Feed,
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread calls `callback` with the outputs, `user_data`, and why the run failed."""
        names, feed = strings(output_names or ()), dict(input_feed)

        def work() -> None:
            try:
                outputs, failure = self._run_watched(names, feed, False, run_options), ""
            except Exception as error:  # there is no other way to tell the caller
                outputs, failure = [], str(error) or type(error).__name__
            try:
                callback(outputs, user_data, failure)
            except Exception as error:  # an executor would hide it
                sys.excepthook(type(error), error, error.__traceback__)

        try:
            background(os.getpid()).submit(work)
        except RuntimeError:  # executors close when the main thread ends, though others may go on for long
            threading.Thread(target=work, daemon=False).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        try:
            places = iobinding._places()
            iobinding._accept(self._run_watched(tuple(places), iobinding._inputs, places, run_options))
        except Error as error:
            raise error.as_kind(Misuse) from None

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type, device_id)
