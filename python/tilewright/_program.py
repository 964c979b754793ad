"""One compiled module on one device."""

import functools
import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from . import _native
from ._error import Error, Status
from ._metadata import Declaration, Interface, ModelMetadata
from ._profiler import Profiler
from ._sequences import Port, find_ports
from ._tensors import DeviceTensor, Tensor, dtype_named, to_input, type_number

Feed = Mapping[str, Any]
# Where outputs go: False is the host, True is the session's card, and a tensor is the caller's dense memory.
# An output that a mapping leaves out is not wanted.
Places = bool | Mapping[str, bool | Tensor]
Opened = TypeVar("Opened")

DEVICE_FAILURES = Status.NO_DEVICE, Status.OUT_OF_MEMORY, Status.DEVICE_LOST


def on_first_device(
    devices: str, open_on: Callable[[str, str, str], Opened], failed: Mapping[str, Error] | None = None
) -> Opened:
    """Only a compiled model shows whether a device has the features and the memory for it.

    `open_on` takes a device, its target, and the lines for those that were skipped. Those in `failed` are not tried.
    """
    choice, refusals = _native.first_device(devices), ""
    while True:
        try:
            if failed and choice[0] in failed:
                raise failed[choice[0]]
            return open_on(*choice)
        except Error as error:
            if error.status not in DEVICE_FAILURES:
                raise
            reason = str(error).removeprefix(f"no usable device: {choice[0]}: ")
            refusals += reason.replace("\n", " ") + "\n"
            try:
                choice = _native.first_device(devices, refusals)
            except Error as all_reasons:
                raise Error(str(all_reasons), error.status) from None


def check_seed(seed: int | None) -> None:
    if seed is not None and not 0 <= seed < 2**63:
        raise Error(f"the seed is {seed}, but must be from 0 to {2**63 - 1}")


@dataclass(frozen=True)
class Settings:
    """What all the programs of a session share."""

    threads: int
    seed: int | None
    overwrites_past: bool
    stream: int = 0  # the caller's, on CUDA
    profiler: Profiler | None = None
    failed_devices: Mapping[str, Error] = field(default_factory=dict)  # in a first run
    run_numbers: Iterator[int] = field(default_factory=itertools.count)


def declaration_of(port: Port) -> Declaration:
    shape = None if port.is_sequence else tuple(port.tensors[0]["shape"][port.is_optional :])
    return Declaration(port.name, type_number(port.dtype), shape, port.is_sequence, port.is_optional)


def check_bound_shape(name: str, shape: tuple[int, ...], memory: Tensor) -> None:
    if shape != memory.shape:
        message = f"output '{name}' has shape {list(shape)}, but is bound with {list(memory.shape)}"
        raise Error(message, Status.BUFFER_TOO_SMALL)


class Program:
    def __init__(self, module: "_native.Module", devices: str, settings: Settings) -> None:
        self.descriptor: dict[str, Any] = json.loads(_native.descriptor(module))
        self.inputs = [(each["name"], dtype_named(each["dtype"])) for each in self.descriptor["inputs"]]
        self.input_ports, self.output_ports = (
            find_ports(self.descriptor[key]) for key in ("inputs", "outputs")
        )
        self.compound_inputs = [port for port in self.input_ports if not port.is_tensor]
        self.gives_only_tensors = all(port.is_tensor for port in self.output_ports)
        output_types = tuple(dtype_named(each["dtype"]) for each in self.descriptor["outputs"])
        seed = -1 if settings.seed is None else settings.seed
        self.runner = _native.Runner(
            module,
            devices,
            settings.threads,
            seed,
            settings.run_numbers,
            output_types,
            settings.overwrites_past,
        )
        self.device, self.skipped = self.runner.device()
        self.stream = settings.stream if self.device.startswith("cuda") else 0
        self.wrap = functools.partial(DeviceTensor, self.device)
        if settings.profiler:
            settings.profiler.watch(self.runner, self)

    def interface(self) -> Interface:
        inputs, outputs = ([*map(declaration_of, ports)] for ports in (self.input_ports, self.output_ports))
        metadata = self.descriptor.get("metadata", {})
        known = {key: metadata[key] for key in ModelMetadata.__annotations__ if key in metadata}
        return Interface(inputs, outputs, metadata=ModelMetadata(**known))

    def run(self, feed: Feed, places: Places, stop: bytearray | None) -> list[Any]:
        if self.compound_inputs:
            feed = dict(feed)
            for port in self.compound_inputs:
                feed.update(
                    zip((each["name"] for each in port.tensors), port.pack(feed[port.name]), strict=True)
                )
        values = []
        for name, dtype in self.inputs:
            value = feed[name]
            is_ready = type(value) is np.ndarray and value.dtype is dtype and value.flags.aligned
            values.append(value if is_ready else to_input(name, value, dtype, self.device))
        if places is False or places is True:
            outputs = self.runner.run(values, stop, places, self.wrap, self.stream)
        else:
            outputs = self.run_into(values, places, stop)
        if self.gives_only_tensors:
            return outputs
        results = iter(outputs)
        return [port.unpack(results) for port in self.output_ports]

    def run_into(
        self, values: list[object], places: Mapping[str, bool | Tensor], stop: bytearray | None
    ) -> list[Any]:
        chosen = [places.get(each["name"], self.device != "cpu") for each in self.descriptor["outputs"]]
        given = [each.__dlpack__() if isinstance(each, DeviceTensor) else each for each in chosen]
        outputs = self.runner.run(values, stop, given, self.wrap, self.stream)
        for position, memory in enumerate(chosen):
            if not isinstance(memory, bool):
                check_bound_shape(self.descriptor["outputs"][position]["name"], outputs[position], memory)
                outputs[position] = memory
        return outputs

    def run_ready(
        self, values: list[object], stays_on_device: bool, stop: bytearray | None, stream: int = 0
    ) -> list[Any]:
        """Of arrays and DLPack capsules. On CUDA, `stream` is where it works."""
        return self.runner.run(values, stop, stays_on_device, self.wrap, stream)
