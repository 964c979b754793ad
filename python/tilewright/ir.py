"""Parses IR and runs passes on it, as `tilewright opt` does."""

import os
import pathlib
from dataclasses import dataclass
from typing import NamedTuple, Self

from . import _native
from ._compile import Path, encode_path
from ._error import Error, Status

__all__ = ["Module", "PassManager", "Snapshot"]


class Module:
    """Verified IR. `str` gives its text."""

    def __init__(self, handle: "_native.Ir") -> None:
        self._handle = handle

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(_native.parse_ir(text, b"<string>"))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads a file, whose large constants are in constants/ beside it."""
        try:
            text = pathlib.Path(path).read_bytes()
        except OSError as error:
            raise Error(f"cannot read {os.fspath(path)}: {error.strerror}", Status.IO_ERROR) from error
        return cls(_native.parse_ir(text, encode_path(os.path.join(os.curdir, path))))

    def save(self, path: Path) -> None:
        """Writes a file that `load` and `compile` take."""
        _native.print_ir(self._handle, encode_path(path))

    def __str__(self) -> str:
        return _native.print_ir(self._handle)


class Snapshot(NamedTuple):
    pass_name: str
    module: Module


@dataclass(frozen=True)
class PassManager:
    pipeline: str
    target: str | None = None
    precision: str | None = None

    @classmethod
    def parse(cls, pipeline: str, *, target: str | None = None, precision: str | None = None) -> Self:
        """Takes MLIR's syntax: "builtin.module(func.func(cse),dce)". The keywords are the flags of `opt`."""
        _native.run_passes(None, pipeline, target, precision)
        return cls(pipeline, target, precision)

    def run(self, module: Module, *, dump_ir: Path | None = None) -> list[Snapshot]:
        """Changes `module`, unless a pass fails. Returns the IR after each pass, and saves it in `dump_ir`."""
        results = _native.run_passes(module._handle, self.pipeline, self.target, self.precision)
        snapshots = [Snapshot(name, Module(handle)) for name, handle in results]
        if dump_ir is not None:
            os.makedirs(dump_ir, exist_ok=True)
            for number, (name, snapshot) in enumerate(snapshots, 1):
                snapshot.save(pathlib.Path(dump_ir, f"{number:02}-{name}.mlir"))
        if snapshots:
            module._handle = snapshots[-1].module._handle
        return snapshots
