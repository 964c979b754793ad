"""ONNX's node tests whose inputs or outputs have narrow types, with those moved inside the model."""

import pytest
from onnx import TensorProto, helper, numpy_helper
from test_node_cases import TYPES, assert_close, cases, is_eligible, load, read_tensors
from tilewright import backend

NARROW = set(range(TensorProto.FLOAT8E4M3FN, TensorProto.INT2 + 1))
BATCHES = 8


def check_case(name):
    model = load(name)
    graph = model.graph
    inputs, expected = read_tensors(name)
    feeds = []
    for value, array in zip(list(graph.input), inputs, strict=True):
        if value.type.tensor_type.elem_type in NARROW:
            graph.initializer.append(numpy_helper.from_array(array, value.name))
            graph.input.remove(value)
        else:
            feeds.append(array)
    for value in graph.output:
        if value.type.tensor_type.elem_type in NARROW:
            graph.node.append(
                helper.make_node("Cast", [value.name], [f"{value.name} wide"], to=TensorProto.FLOAT)
            )
            value.name += " wide"
    for actual, wanted in zip(backend.prepare(model, threads=1).run(feeds), expected, strict=True):
        assert actual.shape == wanted.shape
        assert_close(name, actual, wanted.astype(actual.dtype))


@pytest.mark.usefixtures("cpu_compiler")
@pytest.mark.parametrize("batch", [0, *(pytest.param(i, marks=pytest.mark.full) for i in range(1, BATCHES))])
def test_narrow_cases(batch):
    names = [name for name in sorted(cases()) if is_eligible(name, TYPES | NARROW) and not is_eligible(name)]
    assert len(names) > 100
    failures = []
    for name in names[batch::BATCHES]:
        try:
            check_case(name)
        except AssertionError as failure:
            failures.append(f"{name}: {' '.join(str(failure).split())}")
    assert not failures, "\n".join(failures)
