"""InferenceSession."""

import copy
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn, Unpack

from . import _native
from ._compile import CompileOptions, Model, invoke_compiler, read_keywords, strings
from ._error import Error, Status
from ._metadata import Interface, ModelMetadata, NodeArg, read_interface
from ._options import CPU_PROVIDER, PROVIDERS, Provider, RunOptions, SessionOptions, devices_for
from ._program import Feed, Program, Settings, check_seed
from ._source import Source
from ._specializer import Specializer, may_break_assumption

DATA_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"


def quoted(names: Any) -> str:
    return ", ".join(f"'{name}'" for name in names) or "none"


def with_inferred_shapes(declared: Interface, compiled: Interface) -> Interface:
    """The compiler's sizes replace the model's own, which only lend their names to the other axes."""
    inferred = {each.name: each for each in compiled.outputs + compiled.inputs}
    merged = copy.copy(declared)
    merged.inputs, merged.outputs = [], []
    for tensors, results in ((declared.inputs, merged.inputs), (declared.outputs, merged.outputs)):
        for tensor in tensors:
            known = inferred.get(tensor.name, tensor)
            if tensor.shape is not None and known.shape is not None and len(tensor.shape) == len(known.shape):
                axes = zip(known.shape, tensor.shape, strict=True)
                shape = (size if isinstance(size, int) or isinstance(own, int) else own for size, own in axes)
                known = replace(known, shape=tuple(shape))
            results.append(known)
    return merged


class InferenceSession:
    """Runs a module, or a model that it first compiles for the device at hand.

    `device` is "cpu", "cuda[:N]", "opencl[:N]", "opencl:gpu[:N]" or a list of these, and takes the place of
    `providers`, as `threads` does of `sess_options.intra_op_num_threads` and `seed` of `sess_options.seed`.
    With `overwrite_past`, a run may change a cache that an earlier run gave, where that saves a copy.
    Other keywords go to the compiler.
    """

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
        **options: Unpack[CompileOptions],
    ) -> None:
        options = read_keywords(options)
        if sess_options is not None and not isinstance(sess_options, SessionOptions):
            kind = f"{type(sess_options).__module__}.{type(sess_options).__name__}"
            raise TypeError(f"sess_options must be a tilewright.SessionOptions, not {kind}")
        self._options = sess_options or SessionOptions()
        threads = self._options.intra_op_num_threads if threads is None else threads
        seed = self._options.seed if seed is None else seed
        check_seed(seed)
        settings = Settings(threads, seed, overwrite_past)
        has_providers = device is None and bool(providers)
        if device is None:
            device = devices_for(providers, provider_options) if providers else "auto"
        devices = device if isinstance(device, str) else ",".join(device)

        source = Source(path_or_bytes, self._options._entries.get(DATA_FOLDER_ENTRY))
        self._specializer: Specializer | None = None
        self._program: Program | None = None
        if source.is_module:
            self._open_module(source, devices, settings, options)
        else:
            self._compile(source, devices, settings, options)
        if has_providers and self._skipped:
            warnings.warn(f"running on {self._device}, after skipping {self._skipped.strip()}", stacklevel=2)
        self._input_names = frozenset(each.name for each in self._interface.inputs)
        self._absent = {each.name: None for each in self._interface.inputs if each.is_optional}
        self._output_positions = {
            each.name: position for position, each in enumerate(self._interface.outputs)
        }

    def _open_module(self, source: Source, devices: str, settings: Settings, options: CompileOptions) -> None:
        if options:
            raise Error(f"{os.fsdecode(source.path)} is already compiled, so it takes no {quoted(options)}")
        module = _native.open_module(source.path) if source.data is None else _native.load_module(source.data)
        self._program = Program(module, devices, settings)
        self._interface = self._program.interface()
        self._device, self._skipped = self._program.device, self._program.skipped

    def _compile(self, source: Source, devices: str, settings: Settings, options: CompileOptions) -> None:
        self._device, target, self._skipped = _native.first_device(devices)
        if not source.is_onnx:
            module = invoke_compiler(source.path, source.contents(), target, options)
            self._program = Program(module, self._device, settings)
            self._interface = self._program.interface()
            return
        try:
            interface = read_interface(source.contents())
        except Error:  # the compiler says better what is wrong with the file
            invoke_compiler(source.path, source.contents(), target, options)
            raise
        interface.inputs = [each for each in interface.inputs if each.name not in options.get("consts", {})]
        named = {axis for each in interface.inputs for axis in each.shape or ()}
        overrides = {name: size for name, size in self._options._dims.items() if name in named}
        options["dims"] = {**overrides, **options.get("dims", {})}
        self._specializer = Specializer(source, interface, target, self._device, settings, options)
        self._program = self._specializer.general
        self._interface = (
            with_inferred_shapes(interface, self._program.interface()) if self._program else interface
        )

    @property
    def device(self) -> str:
        """The device in use, such as "cpu" or "cuda:0"."""
        return self._device

    @property
    def skipped_devices(self) -> list[str]:
        """ "DEVICE: REASON" for each earlier device in the list."""
        return self._skipped.splitlines()

    def get_inputs(self) -> list[NodeArg]:
        return [each.node_arg() for each in self._interface.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [each.node_arg() for each in self._interface.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [each.node_arg() for each in self._interface.overridable]

    def get_modelmeta(self) -> ModelMetadata:
        """Empty unless the model was ONNX. A module keeps it."""
        return self._interface.metadata

    def get_providers(self) -> list[str]:
        return list(dict.fromkeys([PROVIDERS[self._device.partition(":")[0]], CPU_PROVIDER]))

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        settings = {"device_id": self._device.partition(":")[2]}
        return {name: {} if name == CPU_PROVIDER else settings for name in self.get_providers()}

    def get_session_options(self) -> SessionOptions:
        return self._options

    def io_binding(self) -> NoReturn:
        """Fails, and says what takes its place."""
        raise Error(
            "there is no io_binding: give run() DLPack tensors, such as PyTorch's on the card, "
            "and output_device='cuda' to keep its outputs there",
            Status.UNSUPPORTED,
        )

    def __reduce__(self) -> NoReturn:
        raise TypeError("a session cannot be pickled or copied: open the model or its module in each process")

    def run(
        self,
        output_names: str | Sequence[str] | None,
        input_feed: Feed,
        run_options: RunOptions | None = None,
        *,
        output_device: str | None = None,
    ) -> list[Any]:
        """The named outputs, or all of them: arrays, or with output_device="cuda" or "opencl", DeviceTensors.

        Any number of threads may call it at once.
        """
        if not hasattr(input_feed, "keys"):
            raise TypeError(f"input_feed must map names to tensors, and is a {type(input_feed).__name__}")
        stays_on_device = output_device is not None and self._is_own_card(output_device)
        try:
            positions = [self._output_positions[name] for name in strings(output_names or ())]
        except KeyError as error:
            raise Error(
                f"there is no output {error}; the model has {quoted(self._output_positions)}"
            ) from None
        if isinstance(run_options, RunOptions):
            stop = run_options._begin_run()
            try:
                outputs = self._run(input_feed, stays_on_device, stop)
            finally:
                run_options._end_run(stop)
        else:
            outputs = self._run(input_feed, stays_on_device, None)
        return [outputs[position] for position in positions] if positions else outputs

    def _run(self, feed: Feed, stays_on_device: bool, stop: bytearray | None) -> list[Any]:
        program = self._program
        if self._absent:
            feed = {**self._absent, **feed}
        if program and feed.keys() == self._input_names:
            try:
                return program.run(feed, stays_on_device, stop)
            except Error as error:
                if not (self._specializer and may_break_assumption(program, error)):
                    raise
        return self._run_specialized(feed, stays_on_device, stop)

    def _is_own_card(self, output_device: str) -> bool:
        if output_device == "cpu":
            return False
        if output_device in (self._device.partition(":")[0], self._device):
            return True
        raise Error(f"outputs cannot be put on '{output_device}' by a session that runs on {self._device}")

    def _run_specialized(self, feed: Feed, stays_on_device: bool, stop: bytearray | None) -> list[Any]:
        names = [each.name for each in self._interface.inputs]
        known = self._input_names.union(each.name for each in self._interface.overridable)
        if unknown := [name for name in feed if name not in known]:
            raise Error(f"there is no input {quoted(unknown)}; the model has {quoted(names)}")
        if missing := [name for name in names if name not in feed]:
            raise Error(f"no value was given for the input {quoted(missing)}")
        assert self._specializer, "any other session's inputs are exactly its program's"
        outputs = self._specializer.run(feed, stays_on_device, stop)
        self._program = self._specializer.general
        return outputs
