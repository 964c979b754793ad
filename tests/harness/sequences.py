"""Graphs with sequences and optionals, and the tensors that stand for those in a module."""

import numpy as np
from onnx import TensorProto, helper

from .arrays import assert_matches


def tensor(shape=None, element=TensorProto.FLOAT):
    return helper.make_tensor_type_proto(element, shape)


def sequence(shape=None, element=TensorProto.FLOAT):
    return helper.make_sequence_type_proto(tensor(shape, element))


optional = helper.make_optional_type_proto


def declare(g, name, declared):
    g.inputs.append(helper.make_value_info(name, declared))
    return name


def repeat(g, count, build, *carried, condition=None):
    """A Loop. Each carried value is its name and its type, and `build` takes a graph, the counter and those."""

    def step(b, counter, goes_on, *values):
        results = build(b, counter, *values)
        results = results if isinstance(results, tuple) else (results,)
        return results if condition else (goes_on, *results)

    body = g.subgraph(step, np.int64, np.bool_, *[np.float32] * len(carried), scalars=2)
    for value, (_, declared) in zip(body.input[2:], carried, strict=True):
        value.type.CopyFrom(declared)
    return g.op("Loop", count, condition, *(name for name, _ in carried), body=body, outputs=len(carried))


def choose(g, condition, then, otherwise):
    return g.op("If", condition, then_branch=g.subgraph(then), else_branch=g.subgraph(otherwise))


def pack(name, items):
    shapes = np.int64([item.shape for item in items])
    return {name: np.concatenate(items, axis=None), f"{name}.shapes": shapes}


def unpack(entry, arrays):
    """The value of the output with this entry in the descriptor."""
    parts = [arrays[entry["name"] + suffix] for suffix in ["", ".shapes"][: 1 + entry.get("sequence", 0)]]
    if entry.get("optional"):
        if not len(parts[0]):
            return None
        parts = [part[0, ...] for part in parts]
    if not entry.get("sequence"):
        return parts[0]
    shapes = [row[row >= 0] for row in parts[1]]
    ends = np.cumsum([0, *(shape.prod() for shape in shapes)])
    assert ends[-1] == parts[0].size
    return [parts[0][ends[i] : ends[i + 1]].reshape(shape) for i, shape in enumerate(shapes)]


def assert_same_value(actual, expected, label):
    assert type(actual) is type(expected), label
    if isinstance(expected, list):
        assert len(actual) == len(expected), label
        for i, pair in enumerate(zip(actual, expected, strict=True)):
            assert_matches(*pair, f"{label}[{i}]")
    elif expected is not None:
        assert_matches(actual, expected, label)


def check_values(compiler, g, *runs, flags=()):
    """As Compiler.check, for outputs of any kind."""
    module = compiler.compile(g, *flags)
    entries = {entry["name"]: entry for entry in module.descriptor()["outputs"]}
    for run in runs or [{}]:
        feeds = g.feeds | run
        arrays = module.run(feeds)
        for name, expected in g.reference(feeds).items():
            assert_same_value(unpack(entries[name], arrays), expected, name)
    return module
