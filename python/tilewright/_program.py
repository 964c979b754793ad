"""One compiled module on one device."""

import functools
import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _native
from ._error import Error
from ._metadata import Declaration, Interface, ModelMetadata
from ._sequences import Port, find_ports
from ._tensors import TYPE_NUMBERS, DeviceTensor, to_input

Feed = Mapping[str, Any]


def check_seed(seed: int | None) -> None:
    if seed is not None and not 0 <= seed < 2**63:
        raise Error(f"the seed is {seed}, but must be from 0 to {2**63 - 1}")


@dataclass(frozen=True)
class Settings:
    """What all the programs of a session share."""

    threads: int
    seed: int | None
    overwrites_past: bool
    run_numbers: Iterator[int] = field(default_factory=itertools.count)


def declaration_of(port: Port) -> Declaration:
    shape = None if port.is_sequence else tuple(port.tensors[0]["shape"][port.is_optional :])
    return Declaration(port.name, TYPE_NUMBERS[port.dtype], shape, port.is_sequence, port.is_optional)


class Program:
    def __init__(self, module: "_native.Module", devices: str, settings: Settings) -> None:
        self.descriptor: dict[str, Any] = json.loads(_native.descriptor(module))
        self.inputs = [(each["name"], np.dtype(each["dtype"])) for each in self.descriptor["inputs"]]
        self.input_ports, self.output_ports = (
            find_ports(self.descriptor[key]) for key in ("inputs", "outputs")
        )
        self.compound_inputs = [port for port in self.input_ports if not port.is_tensor]
        self.gives_only_tensors = all(port.is_tensor for port in self.output_ports)
        output_types = tuple(np.dtype(each["dtype"]) for each in self.descriptor["outputs"])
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

    def interface(self) -> Interface:
        inputs, outputs = ([*map(declaration_of, ports)] for ports in (self.input_ports, self.output_ports))
        metadata = self.descriptor.get("metadata", {})
        known = {key: metadata[key] for key in ModelMetadata.__annotations__ if key in metadata}
        return Interface(inputs, outputs, metadata=ModelMetadata(**known))

    def run(self, feed: Feed, stays_on_device: bool, stop: bytearray | None) -> list[Any]:
        if self.compound_inputs:
            feed = dict(feed)
            for port in self.compound_inputs:
                feed.update(
                    zip((each["name"] for each in port.tensors), port.pack(feed[port.name]), strict=True)
                )
        outputs = self.run_tensors(feed, stays_on_device, stop)
        if self.gives_only_tensors:
            return outputs
        results = iter(outputs)
        return [port.unpack(results) for port in self.output_ports]

    def run_tensors(self, feed: Feed, stays_on_device: bool, stop: bytearray | None) -> list[Any]:
        values = []
        for name, dtype in self.inputs:
            value = feed[name]
            is_ready = type(value) is np.ndarray and value.dtype is dtype and value.flags.aligned
            values.append(value if is_ready else to_input(name, value, dtype, self.device))
        return self.run_ready(values, stays_on_device, stop)

    def run_ready(
        self, values: list[object], stays_on_device: bool, stop: bytearray | None, stream: int = 0
    ) -> list[Any]:
        """Of arrays and DLPack capsules. With outputs that stay on the card, `stream` is where it works."""
        if stays_on_device:
            wrap = functools.partial(DeviceTensor, self.runner, self.device)
            return self.runner.run(values, stop, wrap, stream)
        return self.runner.run(values, stop)
