"""What an ONNX model declares about itself, read without compiling it and without the onnx package."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _native
from ._tensors import ELEMENT_TYPES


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

    @property
    def dtype(self) -> np.dtype[Any] | None:
        return ELEMENT_TYPES.get(self.type_number, (None,))[0]

    def node_arg(self) -> NodeArg:
        type_name = ELEMENT_TYPES.get(self.type_number, (None, "undefined"))[1]
        return NodeArg(self.name, f"tensor({type_name})", list(self.shape or ()))


@dataclass
class Interface:
    inputs: list[Declaration]
    outputs: list[Declaration]
    overridable: list[Declaration] = field(default_factory=list)  # inputs that have an initializer
    metadata: ModelMetadata = field(default_factory=ModelMetadata)


class Message:
    """A protobuf message, whose fields are asked for by their numbers in onnx.proto."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.integers: dict[int, int] = {}
        self.spans: defaultdict[int, list[slice]] = defaultdict(list)
        for number, value, size in _native.protobuf_fields(data):
            if size is None:
                self.integers[number] = value
            else:
                self.spans[number].append(slice(value, value + size))

    def last(self, number: int) -> memoryview:
        return self.data[self.spans[number][-1] if self.spans[number] else slice(0)]

    def text(self, number: int) -> str:
        return str(self.last(number), "utf-8", "replace")

    def child(self, number: int) -> "Message":
        return Message(self.last(number))

    def children(self, number: int) -> list["Message"]:
        return [Message(self.data[span]) for span in self.spans[number]]


def read_declaration(value_info: Message) -> Declaration:
    tensor_type = value_info.child(2).child(1)
    shape = tuple(
        size if (size := dim.integers.get(1, -1)) >= 0 else dim.text(2) or None
        for dim in tensor_type.child(2).children(1)
    )
    has_shape = bool(tensor_type.spans[2])
    return Declaration(value_info.text(1), tensor_type.integers.get(1, 0), shape if has_shape else None)


def read_interface(data: memoryview) -> Interface:
    model = Message(data)
    graph = model.child(7)
    initialized = {tensor.text(8) for tensor in graph.children(5)}
    initialized |= {sparse.child(1).text(8) for sparse in graph.children(15)}
    inputs = [read_declaration(each) for each in graph.children(11)]
    return Interface(
        inputs=[each for each in inputs if each.name not in initialized],
        outputs=[read_declaration(each) for each in graph.children(12)],
        overridable=[each for each in inputs if each.name in initialized],
        metadata=ModelMetadata(
            producer_name=model.text(2),
            graph_name=graph.text(2),
            graph_description=graph.text(10),
            domain=model.text(4),
            description=model.text(6),
            version=model.integers.get(5, 0),
            custom_metadata_map={entry.text(1): entry.text(2) for entry in model.children(14)},
        ),
    )
