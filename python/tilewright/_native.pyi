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
    def to_dlpack(
        self, shape: tuple[int, ...], strides: tuple[int, ...] | None, dtype: int, device: tuple[int, int], /
    ) -> object: ...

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
        wrap: Callable[..., Any] = ...,
        cuda_stream: int = ...,
        /,
    ) -> list[Any]:
        """Takes arrays of the model's types, and DLPack capsules. With `wrap`, outputs stay on the device."""
    def download(self, block: Block, size: int, /) -> bytearray: ...
    def device(self) -> tuple[str, str]:
        """The device in use, and why earlier ones were skipped."""

def compile(request: Request, output: bytes | None, stop: bytearray | None, /) -> Module:
    """Returns a module only where there is no `output`. Setting the one byte of `stop` to 1 cancels it, as it does a run."""

def verify(request: Request, source: bytes | None, tolerance: float, kernels: bool, /) -> object: ...
def profile(request: Request, runs: int, trace: bytes | None, /) -> str: ...
def tune(request: Request, output: bytes, candidates: bytes | None, seconds: float, /) -> object: ...
def open_module(path: bytes, /) -> Module: ...
def load_module(data: bytes, /) -> Module: ...
def descriptor(module: Module, /) -> str: ...
def first_device(devices: str, /) -> tuple[str, str, str]:
    """The first usable device of a list, its target, and why earlier ones were skipped."""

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
