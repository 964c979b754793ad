"""What an ONNX model declares about itself, as the importer reads it without compiling it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _native
from ._tensors import TYPE_NAMES, dtype_numbered


@dataclass
class NodeArg:
    """An input or an output. An axis is a size, a name, or None where it has neither."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    graph_description: str = ""
    domain: str = ""
    description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Declaration:
    name: str
    type_number: int
    shape: tuple[int | str | None, ...] | None  # None where even the rank is unknown
    is_sequence: bool = False  # then the type and the shape are its items'
    is_optional: bool = False
    type_name: str = ""  # where the fields above cannot tell it

    @property
    def dtype(self) -> np.dtype[Any] | None:
        return dtype_numbered(self.type_number) if self.type_number in TYPE_NAMES else None

    def node_arg(self) -> NodeArg:
        type_name = f"tensor({TYPE_NAMES.get(self.type_number, (None, 'undefined'))[1]})"
        if self.is_sequence:
            type_name = f"seq({type_name})"
        if self.is_optional:
            type_name = f"optional({type_name})"
        return NodeArg(
            self.name, self.type_name or type_name, [] if self.is_sequence else list(self.shape or ())
        )


@dataclass
class Interface:
    inputs: list[Declaration]
    outputs: list[Declaration]
    overridable: list[Declaration] = field(default_factory=list)  # inputs that have an initializer
    metadata: ModelMetadata = field(default_factory=ModelMetadata)
    external_files: list[bytes] = field(default_factory=list)


def read_interface(data: memoryview) -> Interface:
    inputs, outputs, metadata, external_files = _native.describe_onnx(data)

    def declarations(tensors: "list[_native.Declared]", initialized: bool = False) -> list[Declaration]:
        return [
            Declaration(
                name, type_number, None if shape is None else tuple(shape), bool(kind & 1), bool(kind & 2)
            )
            for name, type_number, shape, has_initializer, kind in tensors
            if has_initializer == initialized
        ]

    return Interface(
        declarations(inputs),
        declarations(outputs),
        declarations(inputs, True),
        ModelMetadata(*metadata),
        external_files,
    )
