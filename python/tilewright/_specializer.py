"""Compiles an ONNX model again when a run's inputs call for it.

The compiler's refusals come with a remedy, and a run knows what to give it:

    BIND_INPUT  the input's value decides a rank or an axis: one program per value
    GIVE_RANK   one program per rank
    FIX_SIZES   a size must be known when compiling: one program per set of shapes

A program may also assume a rank. A run that breaks the assumption gets a program for its own shapes.
"""

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

from ._compile import CompileOptions, invoke_compiler, shape_text
from ._error import Error, Remedy, Status
from ._metadata import Declaration, Interface
from ._program import Feed, Places, Program, Settings
from ._sequences import items_of
from ._source import Source
from ._tensors import shape_of, to_array, unwrap

MAX_PROGRAMS = 16


@dataclass(frozen=True)
class Needs:
    """What the compiler must be told about a run. It only grows."""

    values: frozenset[str] = frozenset()
    ranks: frozenset[str] = frozenset()
    shapes: bool = False

    def __or__(self, other: "Needs") -> "Needs":
        return Needs(self.values | other.values, self.ranks | other.ranks, self.shapes or other.shapes)


def may_break_assumption(program: Program, error: Error) -> bool:
    return error.status == Status.BAD_INPUT and "assumptions" in program.descriptor


def compound_shape_options(declared: Declaration, value: Any, fixes_sizes: bool) -> list[tuple[str, str]]:
    """The rank of the tensors in a sequence or an optional, and if asked, the sizes that they share."""
    value = unwrap(value)
    items = [] if value is None else items_of(declared.name, value) if declared.is_sequence else [value]
    shapes = [shape_of(declared.name, item) for item in items]
    if not shapes:
        return [] if declared.shape is not None else [(declared.name, "?")]
    axes = declared.shape if declared.shape is not None else (None,) * len(shapes[0])
    if any(len(shape) != len(axes) for shape in shapes):
        return []
    sizes = [
        own[0] if fixes_sizes and not isinstance(axis, int) and len(set(own)) == 1 else None
        for axis, *own in zip(axes, *shapes, strict=True)
    ]
    return [(declared.name, shape_text(sizes))]


class Specializer:
    """Takes no lock, so a fork is safe at any time. Threads that race at worst compile the same thing twice."""

    def __init__(
        self,
        source: Source,
        interface: Interface,
        target: str,
        device: str,
        settings: Settings,
        options: CompileOptions,
        stop: bytearray | None = None,
    ) -> None:
        self.source, self.target, self.device, self.settings, self.options = (
            source,
            target,
            device,
            settings,
            options,
        )
        self.inputs = {each.name: each for each in interface.inputs}
        self.overridable = {each.name: each for each in interface.overridable}
        self.needs = Needs()
        self.programs: OrderedDict[Hashable, Program] = OrderedDict()
        self.general: Program | None = None  # for all runs, where the model allows that
        try:
            self.remember(self.key({}, []), self.compile({}, [], stop))
        except Error as error:
            self.learn(error, self.needs)

    def weight_bytes(self) -> int:
        """Of its largest program."""
        programs = list(self.programs.values())
        return max((each.descriptor["targets"][0]["weight_bytes"] for each in programs), default=0)

    def learn(self, error: Error, needs: Needs) -> None:
        """Adds what the refusal asks for, or else raises it."""
        grown = replace(needs, shapes=True) if error.remedy == Remedy.FIX_SIZES else needs
        if error.remedy == Remedy.BIND_INPUT and error.subject in self.inputs:
            grown = replace(needs, values=needs.values | {error.subject})
        if error.remedy == Remedy.GIVE_RANK and error.subject in self.inputs:
            grown = replace(needs, ranks=needs.ranks | {error.subject})
        if grown == needs:
            raise error
        self.needs = grown

    def facts(self, feed: Feed, needs: Needs) -> tuple[dict[str, Any], list[tuple[str, str]]]:
        """The --const and --shape options for this run."""
        fixed = [self.inputs[name] for name in needs.values]
        fixed += [each for name, each in self.overridable.items() if name in feed]
        consts = {each.name: to_array(each.name, feed[each.name], each.dtype).copy() for each in fixed}
        shapes = []
        for name, declared in self.inputs.items():
            if name in consts or not (needs.shapes or name in needs.ranks):
                continue
            if declared.is_sequence or declared.is_optional:
                shapes += compound_shape_options(declared, feed[name], needs.shapes)
                continue
            sizes = shape_of(name, feed[name])
            # A size that the model fixes is left for the run to check.
            axes = (
                declared.shape
                if declared.shape and len(declared.shape) == len(sizes)
                else [None] * len(sizes)
            )
            items = [
                size if needs.shapes and not isinstance(axis, int) else None
                for size, axis in zip(sizes, axes, strict=True)
            ]
            shapes.append((name, shape_text(items)))
        return consts, shapes

    @staticmethod
    def key(consts: dict[str, Any], shapes: list[tuple[str, str]]) -> Hashable:
        return frozenset((name, x.shape, x.tobytes()) for name, x in consts.items()), tuple(shapes)

    def compile(
        self, consts: dict[str, Any], shapes: list[tuple[str, str]], stop: bytearray | None
    ) -> Program:
        options = self.options.copy()
        options["consts"] = {**options.get("consts", {}), **consts}
        self.source.check_unchanged()
        module = invoke_compiler(self.source.path, self.source.contents(), self.target, options, shapes, stop)
        self.source.check_unchanged()
        return Program(module, self.device, self.settings)

    def remember(self, key: Hashable, program: Program) -> None:
        self.programs.pop(key, None)
        self.programs[key] = program
        if key == self.key({}, []):
            self.general = program
        if len(self.programs) > MAX_PROGRAMS:
            self.programs.popitem(last=False)

    def program_for(self, feed: Feed, more: Needs, stop: bytearray | None) -> Program:
        while True:
            needs = self.needs
            consts, shapes = self.facts(feed, needs | more)
            key = self.key(consts, shapes)
            try:
                program = self.programs.get(key) or self.compile(consts, shapes, stop)
            except Error as error:
                self.learn(error, needs)
            else:
                self.remember(key, program)
                return program

    def run(self, feed: Feed, places: Places, stop: bytearray | None) -> list[Any]:
        more = Needs()
        while True:
            program = self.program_for(feed, more, stop)
            try:
                return program.run(feed, places, stop)
            except Error as error:
                deciding = {each.get("input") for each in program.descriptor.get("assumptions", ())}
                grown = more | Needs(frozenset(self.inputs.keys() & deciding), shapes=True)
                if not may_break_assumption(program, error) or grown == more:
                    raise
                more = grown
