from collections.abc import Callable, Iterator
from typing import Any, NewType

import numpy as np

VERSION: str

Module = NewType("Module", object)
Ir = NewType("Ir", object)
Request = tuple[object, ...]
# name, type, shape, has an initializer, kind (1 for a sequence, plus 2 for an optional)
Declared = tuple[str, int, list[int | str | None] | None, int, int]

class Block:
    def address(self) -> int: ...
    def is_cache(self) -> bool: ...
    def to_dlpack(
        self, shape: tuple[int, ...], strides: tuple[int, ...] | None, dtype: int, device: tuple[int, int], /
    ) -> object: ...

class Card:
    """One thread at a time may copy."""

    def __init__(self, device: str, /): ...
    def allocate(self, size: int, /) -> Block: ...
    def copy(self, to: object, to_step: int, source: object, step: int, runs: int, size: int, /) -> None:
        """So many runs of `size` bytes, a step apart, between buffers and blocks. One side is on the card."""

# the kernel, its nodes, milliseconds, flops and bytes
Dispatch = tuple[str, str, float, int, int]

class Runner:
    def __init__(
        self,
        module: Module,
        device: str,
        threads: int,
        seed: int,
        run_numbers: Iterator[int],
        dtypes: tuple[np.dtype[Any], ...],
        overwrites_past: bool,
        /,
    ):
        """A negative seed is none."""
    def run(
        self,
        inputs: list[Any],
        stop: bytearray | None,
        places: bool | list[Any] = ...,
        wrap: Callable[..., Any] | None = ...,
        cuda_stream: int = ...,
        /,
    ) -> list[Any]:
        """Takes arrays of the model's types, and DLPack capsules.

        An output whose place is False becomes an array. With True it stays on the device, and goes through
        `wrap`. Any other place is dense memory to write it to, and its shape is returned.
        """
    def report_to(self, report: Callable[[list[Dispatch]], object] | None, /) -> None:
        """While there is one, runs time their dispatches, and call it."""
    def device(self) -> tuple[str, str]:
        """The device in use, and why earlier ones were skipped."""

def compile(
    request: Request, output: bytes | None, stop: bytearray | None, activity: str | None = ..., /
) -> Module:
    """Returns a module only where there is no `output`. Setting the one byte of `stop` to 1 cancels it, as it does a run."""

def verify(request: Request, source: bytes | None, tolerance: float, kernels: bool, /) -> object: ...
def profile(request: Request, runs: int, trace: bytes | None, /) -> str: ...
def tune(request: Request, output: bytes, candidates: bytes | None, seconds: float, /) -> object: ...
def open_module(path: bytes, /) -> Module: ...
def load_module(data: bytes, /) -> Module: ...
def descriptor(module: Module, /) -> str: ...
def first_device(devices: str, refusals: str = "", /) -> tuple[str, str, str]:
    """The first usable device of a list, its target, and why earlier ones were skipped."""

def borrow_memory(address: int, size: int, is_on_device: bool, owner: object, /) -> Block: ...
def describe_dlpack(capsule: object, /) -> tuple[int, int, tuple[int, ...], bool, tuple[int, int]]:
    """The address, the type, the shape, whether it is dense, and the device."""

def count_nodes(model: memoryview, outputs: str, /) -> int:
    """Those that the outputs need. A NUL follows each name."""

def list_initializers(model: memoryview, /) -> list[str]: ...
def describe_onnx(
    model: memoryview, /
) -> tuple[list[Declared], list[Declared], tuple[Any, ...], list[bytes]]:
    """The inputs, the outputs, the fields of ModelMetadata, and the locations of external data."""

def parse_ir(text: str | bytes, path: bytes, /) -> Ir: ...
def print_ir(module: Ir, path: bytes = ..., /) -> str: ...
def run_passes(
    module: Ir | None, pipeline: str, target: str | None, precision: str | None, /
) -> list[tuple[str, Ir]]:
    """Each pass's name and result. Without a module, it only checks the pipeline."""
