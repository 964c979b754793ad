"""Compiling a model from a path, bytes or a ModelProto."""

import os
import pathlib
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypedDict, Unpack, cast

import numpy as np

from . import _native
from ._tensors import to_array, type_number

UNBOUNDED = 2**63 - 1
IN_MEMORY = b"<model>"  # stands for the path of a model that has none
# No ONNX file starts so.
MLIR_TEXT = re.compile(
    rb'(\xef\xbb\xbf)?\s*(//|[#!][a-z]\w*\s*=|module\b|func\.func\b|"(builtin\.module|func\.func)")'
)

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
    keep_last: str | Sequence[str]
    keep_outputs: str | Sequence[str]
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


def optional_path(path: Path | None) -> bytes | None:
    return None if path is None else encode_path(path)


def name_in_memory(data: bytes) -> bytes:
    """The compiler tells the formats apart by their extensions."""
    return IN_MEMORY + b".mlir" if MLIR_TEXT.match(data) else IN_MEMORY


def locate(model: Model) -> tuple[bytes, memoryview | None]:
    if isinstance(model, str | os.PathLike):
        return encode_path(model), None
    data = model_bytes(model)
    return name_in_memory(data), memoryview(data)


def as_tensors(values: Mapping[str, Any]) -> tuple[tuple[str, int, object], ...]:
    arrays = {name: to_array(name, value, None) for name, value in values.items()}
    return tuple((name, type_number(x.dtype), np.asarray(x, order="C")) for name, x in arrays.items())


def encode_request(
    path: bytes,
    data: memoryview | None,
    targets: str | None,
    options: CompileOptions,
    later_shapes: Sequence[tuple[str, str]] = (),
    session: tuple[object, ...] = (None, 0, 0, (), (), None),
) -> "_native.Request":
    """In the order of read_request in native/job.c. `later_shapes` edit what the options' own shapes leave."""
    shapes = [(name, shape_text(shape)) for name, shape in options.get("shapes", {}).items()]
    return (
        path,
        data,
        targets,
        options.get("precision"),
        options.get("entry"),
        optional_path(options.get("dump_ir")),
        optional_path(options.get("tuning")),
        options.get("no_cache", False),
        strings(options.get("keep_f32", ())),
        strings(options.get("keep_last", ())),
        strings(options.get("keep_outputs", ())),
        tuple((name, *bounds(value)) for name, value in options.get("dims", {}).items()),
        (*shapes, *later_shapes),
        as_tensors(options.get("consts", {})),
        strings(options.get("disabled_passes", ())),
        tuple(os.fspath(plugin) for plugin in paths(options.get("plugins", ()))),
        session,
    )


def activity_for(path: bytes) -> str | None:
    """What heads the line of progress, where there is a terminal to show it."""
    try:
        is_watched = sys.stderr.isatty()
    except (AttributeError, ValueError):  # it is None, a stand-in, or closed
        return None
    return f"compiling {os.path.basename(path).decode(errors='replace')}" if is_watched else None


def invoke_compiler(
    path: bytes,
    data: memoryview | None,
    targets: str,
    options: CompileOptions,
    later_shapes: Sequence[tuple[str, str]] = (),
    stop: bytearray | None = None,
) -> "_native.Module":
    request = encode_request(path, data, targets, options, later_shapes)
    return _native.compile(request, None, stop, activity_for(path))


def compile(
    model: Model, output: Path, *, targets: str | Sequence[str] = "cpu", **options: Unpack[CompileOptions]
) -> None:
    """Writes a module, as `tilewright compile` does. The file at `output` is replaced whole, or not at all."""
    request = encode_request(*locate(model), ",".join(strings(targets)), read_keywords(options))
    _native.compile(request, encode_path(output), None)
