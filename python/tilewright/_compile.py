"""Compiling a model from a path, bytes or a ModelProto."""

import os
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypedDict, Unpack, cast

import numpy as np

from . import _native
from ._tensors import TYPE_NUMBERS, to_array

UNBOUNDED = 2**63 - 1
IN_MEMORY = b"<model>"  # stands for the path of a model that has none

Path = str | os.PathLike[str]


class Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


Model = Path | bytes | bytearray | memoryview | Serializable


class CompileOptions(TypedDict, total=False):
    """The flags of `tilewright compile`, as keywords."""

    precision: str
    keep_f32: str | Sequence[str]
    dims: Mapping[str, int | tuple[int, int | None]]
    shapes: Mapping[str, str | Sequence[int | str | None]]
    consts: Mapping[str, Any]
    entry: str
    disabled_passes: str | Sequence[str]
    plugins: Path | Sequence[Path]
    tuning: Path
    dump_ir: Path
    no_cache: bool


def read_keywords(options: CompileOptions) -> CompileOptions:
    """None means the default. Paths become absolute, since a session may compile again from another folder."""
    for keyword in options:
        if keyword not in CompileOptions.__annotations__:
            raise TypeError(f"unexpected keyword argument '{keyword}'")
    given = cast(CompileOptions, {key: value for key, value in options.items() if value is not None})
    if "plugins" in given:
        given["plugins"] = [pathlib.Path(path).absolute() for path in paths(given["plugins"])]
    if "tuning" in given:
        given["tuning"] = pathlib.Path(given["tuning"]).absolute()
    if "dump_ir" in given:
        given["dump_ir"] = pathlib.Path(given["dump_ir"]).absolute()
    return given


def model_bytes(model: bytes | bytearray | memoryview | Serializable) -> bytes:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if not hasattr(model, "SerializeToString"):
        raise TypeError(f"a model is a path, bytes or a ModelProto, not {type(model).__name__}")
    return model.SerializeToString()


def encode_path(path: Path) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError("embedded null byte")
    return encoded


def strings(value: str | Sequence[str]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


def paths(value: Path | Sequence[Path]) -> Sequence[Path]:
    return [value] if isinstance(value, str | os.PathLike) else value


def bounds(value: int | tuple[int, int | None]) -> tuple[int, int]:
    low, high = value if isinstance(value, Sequence) else (value, value)
    return low, UNBOUNDED if high is None else high


def shape_text(shape: str | Sequence[int | str | None]) -> str:
    return shape if isinstance(shape, str) else ",".join("?" if item is None else str(item) for item in shape)


def invoke_compiler(
    path: bytes,
    data: memoryview | None,
    output: bytes | None,
    targets: str,
    options: CompileOptions,
    later_shapes: Sequence[tuple[str, str]] = (),
    stop: bytearray | None = None,
) -> "_native.Module":
    """`later_shapes` edit what the options' own shapes leave."""
    consts = {name: to_array(name, value, None) for name, value in options.get("consts", {}).items()}
    shapes = [(name, shape_text(shape)) for name, shape in options.get("shapes", {}).items()]
    dump_folder, tuning = options.get("dump_ir"), options.get("tuning")
    return _native.compile(
        path=path,
        data=data,
        output=output,
        targets=targets,
        precision=options.get("precision"),
        entry=options.get("entry"),
        dump_folder=None if dump_folder is None else encode_path(dump_folder),
        keep_f32=strings(options.get("keep_f32", ())),
        dims=tuple((name, *bounds(value)) for name, value in options.get("dims", {}).items()),
        shapes=(*shapes, *later_shapes),
        consts=tuple((name, TYPE_NUMBERS[x.dtype], np.asarray(x, order="C")) for name, x in consts.items()),
        disabled_passes=strings(options.get("disabled_passes", ())),
        plugins=tuple(os.fspath(plugin) for plugin in paths(options.get("plugins", ()))),
        no_cache=options.get("no_cache", False),
        tuning=None if tuning is None else os.fspath(tuning),
        stop=stop,
    )


def compile(
    model: Model, output: Path, *, targets: str | Sequence[str] = "cpu", **options: Unpack[CompileOptions]
) -> None:
    """Writes a module, as `tilewright compile` does. The file at `output` is replaced whole, or not at all."""
    options = read_keywords(options)
    if isinstance(model, str | os.PathLike):
        path, data = encode_path(model), None
    else:
        path, data = IN_MEMORY, memoryview(model_bytes(model))
    invoke_compiler(path, data, encode_path(output), ",".join(strings(targets)), options)
