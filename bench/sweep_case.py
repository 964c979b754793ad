"""A case of sweep.py: a graph of one op or a short chain, whose sizes are drawn at random."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
Shape = Sequence[int]
# Each main type, with the most usual first.
FLOATS = ("float32", "float16", "float64")
SINGLES = ("float32", "float16")
INTEGERS = ("int64", "int32", "uint8")
NUMBERS = (*FLOATS, "int64", "int32")
ANY = (*SINGLES, "int64", "uint8")
F32, BOOL = ("float32",), ("bool",)
SMALL_ELEMENTS, LARGE_ELEMENTS = (2e3, 3e4), (3e5, 3e6)


@dataclass
class Case:
    random: np.random.Generator
    dtype: str
    is_large: bool
    is_dynamic: bool
    opset: int = 23
    names_sizes: bool = True  # equal dynamic sizes have one name, or else none
    is_checked: bool = True  # false where the engines may differ, as in random numbers
    tolerance: float = 0  # where it must be above the type's
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    feeds: dict[str, Array] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)
    fixed_sizes: set[int] = field(default_factory=lambda: {1})

    def between(self, low: float, high: float, multiple: int = 1) -> int:
        """Evenly in the logarithm."""
        drawn = math.exp(self.random.uniform(math.log(low), math.log(high)))
        return max(1, round(drawn / multiple)) * multiple

    def size(self, small: tuple[float, float], large: tuple[float, float], multiple: int = 1) -> int:
        return self.between(*(large if self.is_large else small), multiple)

    def pick(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def fixed(self, size: int) -> int:
        """A size that is never dynamic. Those of constants need no such mark."""
        self.fixed_sizes.add(size)
        return size

    def shape(self, rank: int = 0, share: float = 1) -> list[int]:
        """With `share` of the usual number of elements, and a rank from 1 to 4 if none is given."""
        elements = share * self.size(SMALL_ELEMENTS, LARGE_ELEMENTS)
        weights = self.random.uniform(0.5, 2, rank or self.pick(1, 2, 3, 4))
        weights[-1] *= 1.5
        return [max(2, round(elements**each)) for each in weights / weights.sum()]

    def image(self, axes: int = 2, channels: int = 0, share: float = 1) -> list[int]:
        channels = self.fixed(channels or self.size((8, 48), (16, 256), self.pick(1, 8, 16, 16)))
        batch = self.pick(1, 1, 1, 2)
        side = (share * self.size(SMALL_ELEMENTS, LARGE_ELEMENTS) / channels / batch) ** (1 / axes)
        return [batch, channels, *(max(7, round(side * self.random.uniform(0.8, 1.25))) for _ in range(axes))]

    def values(self, shape: Shape, low: float = -3, high: float = 3, dtype: str = "") -> Array:
        kind = np.dtype(dtype or self.dtype)
        if kind.kind == "f":
            return np.asarray(self.random.uniform(low, high, shape)).astype(kind)
        if kind.kind == "b":
            return np.asarray(self.random.random(shape) < 0.5)
        return np.asarray(
            self.random.integers(max(math.ceil(low), np.iinfo(kind).min), int(high), shape, kind)
        )

    def given(self, array: Array) -> str:
        name = f"x{len(self.feeds)}"
        self.feeds[name] = np.asarray(array, order="C")
        return name

    def input(self, shape: Shape, low: float = -3, high: float = 3, dtype: str = "") -> str:
        return self.given(self.values(shape, low, high, dtype))

    def weights(self, *shape: int, depth: float = 1) -> Array:
        return self.values(shape, -(depth**-0.5), depth**-0.5)

    def scalar(self, value: float) -> Array:
        return np.array(value, self.dtype)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """An input is a name, a constant or None. `outputs` counts the results, and the first is returned."""
        names = [
            each if isinstance(each, str) else "" if each is None else self.constant(each) for each in inputs
        ]
        results = [f"{kind}{len(self.nodes)}_{i}" for i in range(attributes.pop("outputs", 1))]
        self.nodes.append(helper.make_node(kind, names, results, f"{kind}{len(self.nodes)}", **attributes))
        return results[0]

    def contrib(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.op(kind, *inputs, domain="com.microsoft", **attributes)

    def constant(self, value: Any) -> str:
        is_plain_float = (
            not isinstance(value, np.ndarray | np.generic) and np.asarray(value).dtype.kind == "f"
        )
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(value, np.float32 if is_plain_float else None)
        if self.constants[name].size > 8:  # not a list of sizes or axes
            self.fixed_sizes.update(self.constants[name].shape)
        return name

    def declared(self, shape: Shape) -> list[int | str | None]:
        def axis(size: int) -> int | str | None:
            if not self.is_dynamic or size in self.fixed_sizes:
                return size
            return f"n{size}" if self.names_sizes else None

        return [axis(size) for size in shape]

    def model(self) -> onnx.ModelProto:
        """Its outputs are the results that nothing reads."""
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(each.dtype), self.declared(each.shape)
            )
            for name, each in self.feeds.items()
        ]
        read = {name for node in self.nodes for name in node.input}
        results = [name for node in self.nodes for name in node.output if name not in read]
        constants = [numpy_helper.from_array(each, name) for name, each in self.constants.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in results]
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(self.nodes, "case", inputs, outputs, constants)
        return helper.make_model(graph, opset_imports=opsets, ir_version=11)

    def describe(self) -> str:
        shapes = ("x".join(map(str, each.shape)) or "scalar" for each in list(self.feeds.values())[:3])
        return ", ".join(shapes)


Recipe = Callable[[Case, str], object]  # it is given its name
RECIPES: dict[str, tuple[Recipe, tuple[str, ...]]] = {}


def recipes(types: tuple[str, ...], *names: str) -> Callable[[Recipe], Recipe]:
    """Registers a function for each name. The first word of a name is an op, and the rest tells its cases apart."""

    def register(build: Recipe) -> Recipe:
        RECIPES.update(dict.fromkeys(names, (build, types)))
        return build

    return register
