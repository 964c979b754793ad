"""A session's model on one device: its interface, and the programs that give the outputs which runs ask for."""

import copy
import functools
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from . import _native
from ._compile import CompileOptions, invoke_compiler, paths, strings
from ._error import Error, InvalidGraph, InvalidProtobuf, MissingValue, Remedy, Status, quoted
from ._metadata import Declaration, Interface, read_interface
from ._program import Feed, Places, Program, Settings, on_first_device
from ._source import Source
from ._specializer import Specializer, may_break_assumption
from ._tensors import to_array

MAX_PARTS = 8
FREE_PART_BYTES = 64 << 20  # of weights, which the parts may hold however small the model is
MAX_SELECTIONS = 1024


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


def accepted_names(interface: Interface) -> frozenset[str]:
    return frozenset(each.name for each in interface.inputs + interface.overridable)


@dataclass(frozen=True)
class Overrides:
    """Of SessionOptions, which several models may share. Each takes those that it has."""

    dims: dict[str, int]
    initializers: dict[str, Any]


class Runnable(Protocol):
    def run(self, feed: Feed, places: Places, stop: bytearray | None) -> list[Any]: ...


class Part:
    """Gives all of a model's outputs, or some of them."""

    def __init__(
        self, interface: Interface, program: Program | None, specializer: Specializer | None
    ) -> None:
        self.interface, self.program, self.specializer = interface, program, specializer
        self.input_names = frozenset(each.name for each in interface.inputs)
        self.absent = {each.name: None for each in interface.inputs if each.is_optional}

    def run(self, feed: Feed, places: Places, stop: bytearray | None) -> list[Any]:
        program = self.program
        if self.absent:
            feed = {**self.absent, **feed}
        if program and feed.keys() == self.input_names:
            try:
                return program.run(feed, places, stop)
            except Error as error:
                if not (self.specializer and may_break_assumption(program, error)):
                    raise
        names, known = [each.name for each in self.interface.inputs], accepted_names(self.interface)
        if unknown := [name for name in feed if name not in known]:
            raise Error(f"there is no input {quoted(unknown)}; the model has {quoted(names)}")
        if missing := [name for name in names if name not in feed]:
            raise MissingValue(f"no value was given for the input {quoted(missing)}")
        assert self.specializer, "any other session's inputs are exactly its program's"
        outputs = self.specializer.run(feed, places, stop)
        self.program = self.specializer.general
        return outputs


# What to run, and the positions of the wanted outputs among its own, unless they are all of them in order.
Selection = tuple[Runnable, list[int] | None]


class OpenModel:
    def __init__(self, interface: Interface, whole: Runnable, device: str, skipped: str) -> None:
        self.interface, self.whole, self.device, self.skipped = interface, whole, device, skipped
        self.is_unproved = device.startswith("vulkan")  # until a run succeeds
        self.accepted_names = accepted_names(interface)
        self.outputs = {each.name: each for each in interface.outputs}
        self.selections: dict[tuple[str, ...], Selection] = {}

    def output_named(self, name: str) -> Declaration:
        if name not in self.outputs:
            raise Error(f"there is no output '{name}'; the model has {quoted(self.outputs)}")
        return self.outputs[name]

    def is_own_card(self, output_device: str) -> bool:
        if output_device == "cpu":
            return False
        if output_device in (self.device.partition(":")[0], self.device):
            return True
        raise Error(f"outputs cannot be put on '{output_device}' by a session that runs on {self.device}")

    def part_for(self, wanted: tuple[str, ...], stop: bytearray | None) -> Runnable | None:
        """What gives just these outputs, where that is less work than the whole."""
        return None

    def select(self, names: tuple[str, ...], stop: bytearray | None) -> Selection:
        asked = {self.output_named(name).name for name in names}
        wanted = tuple(name for name in self.outputs if name in asked)
        part = self.part_for(wanted, stop) if len(wanted) < len(self.outputs) else None
        given = wanted if part else tuple(each.name for each in self.interface.outputs)
        positions = {name: position for position, name in enumerate(given)}
        if len(self.selections) == MAX_SELECTIONS:
            self.selections.clear()
        selection = part or self.whole, None if names == given else [positions[name] for name in names]
        self.selections[names] = selection
        return selection

    def run(
        self, output_names: str | Sequence[str] | None, feed: Feed, places: Places, stop: bytearray | None
    ) -> list[Any]:
        if not output_names:
            return self.whole.run(feed, places, stop)
        names = (output_names,) if isinstance(output_names, str) else tuple(output_names)
        part, positions = self.selections.get(names) or self.select(names, stop)
        outputs = part.run(feed, places, stop)
        return outputs if positions is None else [outputs[position] for position in positions]


class OnnxModel(OpenModel):
    def __init__(
        self,
        source: Source,
        settings: Settings,
        options: CompileOptions,
        overrides: Overrides,
        device: str,
        target: str,
        skipped: str,
    ) -> None:
        interface = read_onnx(source, target, options)
        source.watch(
            interface.external_files, [*paths(options.get("plugins", ())), *paths(options.get("tuning", ()))]
        )
        options = options.copy()
        if given := overrides.initializers:
            own = {
                name: given[name] for name in _native.list_initializers(source.contents()) if name in given
            }
            options["consts"] = {**own, **options.get("consts", {})}
        interface.inputs = [each for each in interface.inputs if each.name not in options.get("consts", {})]
        if kept := dict.fromkeys(strings(options.get("keep_outputs", ()))):
            declared = {each.name: each for each in interface.outputs}
            interface.outputs = [declared[name] for name in kept if name in declared]
        named = {axis for each in interface.inputs for axis in each.shape or ()}
        options["dims"] = {name: size for name, size in overrides.dims.items() if name in named} | {
            **options.get("dims", {})
        }
        try:
            self.specializer = Specializer(source, interface, target, device, settings, options)
        except Error as error:
            is_invalid = error.status == Status.BAD_INPUT and error.remedy != Remedy.MEND_OPTIONS
            raise error.as_kind(InvalidGraph) if is_invalid else error from None
        self.declared, general = interface, self.specializer.general
        interface = with_inferred_shapes(interface, general.interface()) if general else interface
        skipped += general.skipped if general else ""
        super().__init__(interface, Part(interface, general, self.specializer), device, skipped)
        self.parts: dict[tuple[str, ...], Part] = {}
        self.compiling: dict[int, threading.RLock] = {}  # by process, since a fork may find its parent's held

    def has_room_for_a_part(self) -> bool:
        """Each holds weights of its own. One part with most of the model's is the last, but two halves both fit."""
        held = sum(part.specializer.weight_bytes() for part in self.parts.values() if part.specializer)
        return len(self.parts) < MAX_PARTS and held < max(
            FREE_PART_BYTES, 0.75 * self.specializer.weight_bytes()
        )

    def part_for(self, wanted: tuple[str, ...], stop: bytearray | None) -> Runnable | None:
        """Threads take turns, since compiling takes several times the memory of the weights."""
        lock = self.compiling.setdefault(os.getpid(), threading.RLock())
        while not lock.acquire(timeout=0.05):
            if stop and stop[0]:
                raise Error("the run was cancelled", Status.CANCELLED)
        try:
            if wanted in self.parts or not self.has_room_for_a_part():
                return self.parts.get(wanted)
            return self.compile_part(wanted, stop)
        finally:
            lock.release()

    def compile_part(self, wanted: tuple[str, ...], stop: bytearray | None) -> Runnable | None:
        """The whole can always stand in."""
        whole = self.specializer
        options = whole.options.copy()
        options["keep_outputs"] = wanted
        options["keep_last"] = [
            each
            for each in strings(options.get("keep_last", ()))
            if each in wanted or each.rpartition("=")[0] in wanted
        ]
        try:
            whole.source.check_unchanged()
            if count_nodes(whole.source, wanted) == count_nodes(whole.source, [*self.outputs]):
                return None
            own = Specializer(
                whole.source, self.declared, whole.target, whole.device, whole.settings, options, stop
            )
        except Error as error:
            if error.status == Status.CANCELLED:
                raise
            return None
        return self.parts.setdefault(wanted, Part(self.interface, own.general, own))


def count_nodes(source: Source, outputs: Sequence[str]) -> int:
    return _native.count_nodes(source.contents(), "".join(f"{name}\0" for name in outputs))


def read_onnx(source: Source, target: str, options: CompileOptions) -> Interface:
    """Where the file is not ONNX, the compiler says best what it is."""
    try:
        interface = read_interface(source.contents())
    except Error:
        interface = Interface([], [])
    try:
        if not interface.outputs:
            invoke_compiler(source.path, source.contents(), target, options)
            return read_interface(source.contents())
    except Error as error:
        raise error.as_kind(InvalidProtobuf) if error.status == Status.BAD_INPUT else error from None
    return interface


def own_arrays(given: Mapping[str, Any]) -> dict[str, Any]:
    """A session may compile again, long after the caller has changed these arrays."""
    return {name: to_array(name, value, None).copy() for name, value in given.items()}


def as_model(program: Program, skipped: str) -> OpenModel:
    interface = program.interface()
    return OpenModel(interface, Part(interface, program, None), program.device, skipped + program.skipped)


def open_model(
    source: Source, devices: str, settings: Settings, options: CompileOptions, overrides: Overrides
) -> OpenModel:
    if source.is_onnx:
        open_onnx = functools.partial(OnnxModel, source, settings, options, overrides)
        return on_first_device(devices, open_onnx, settings.failed_devices)
    if overrides.initializers:
        raise Error(f"{os.fsdecode(source.path)} is not ONNX, so no initializer can be added to it")
    module = None
    if source.is_module:
        if options:
            raise Error(f"{os.fsdecode(source.path)} is already compiled, so it takes no {quoted(options)}")
        module = _native.open_module(source.path) if source.data is None else _native.load_module(source.data)
        if not settings.failed_devices:
            return as_model(Program(module, devices, settings), "")

    def open_on(device: str, target: str, skipped: str) -> OpenModel:
        code = module or invoke_compiler(source.path, source.contents(), target, options)
        return as_model(Program(code, device, settings), skipped)

    return on_first_device(devices, open_on, settings.failed_devices)
