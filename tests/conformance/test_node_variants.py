"""One node test of each op, changed in ways that trip compilers, on the CPU."""

import functools

import numpy as np
import onnx
import pytest
from harness import assert_matches
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from test_node_cases import DISPUTED, load, names_in, read_tensors
from tilewright import backend

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("cpu_compiler")]


@functools.cache
def cases_by_op():
    found = {}
    for name in names_in("eligible"):
        graph = load(name).graph
        nodes, has_only_tensors = (
            graph.node,
            all(x.type.HasField("tensor_type") for x in [*graph.input, *graph.output]),
        )
        if len(nodes) == 1 and has_only_tensors and name not in DISPUTED:
            found.setdefault(nodes[0].op_type, []).append(name)
    return found


def read_case(name):
    return load(name), *read_tensors(name)


def run(model, inputs):
    return backend.prepare(model, threads=1).run(inputs)


def assert_all_match(results, expected, label):
    for actual, wanted in zip(results, expected, strict=True):
        assert_matches(actual, wanted, label, rtol=2e-3, atol=1e-4)


def middle_cases():
    for op_type, names in cases_by_op().items():
        yield op_type, *read_case(names[len(names) // 2])


def test_an_attribute_left_out_means_its_default():
    for op_type, names in cases_by_op().items():
        name = min(names, key=lambda name: len(load(name).graph.node[0].attribute))
        model, inputs, expected = read_case(name)
        node = model.graph.node[0]
        versions = {each.domain: each.version for each in model.opset_import}
        declared = onnx.defs.get_schema(op_type, versions[node.domain], node.domain).attributes
        given = {attribute.name for attribute in node.attribute}
        defaults = [
            a.default_value for a in declared.values() if a.default_value.type and a.name not in given
        ]
        if defaults:
            node.attribute.extend(defaults)
            assert_all_match(run(model, inputs), expected, name)


def test_constant_inputs_fold_to_the_same_results():
    for op_type, model, inputs, expected in middle_cases():
        graph = model.graph
        graph.initializer.extend(map(numpy_helper.from_array, inputs, [value.name for value in graph.input]))
        del graph.input[:]
        assert_all_match(run(model, []), expected, op_type)


def test_sizes_may_be_dynamic():
    for op_type, model, inputs, expected in middle_cases():
        for value in model.graph.input:
            dims = value.type.tensor_type.shape.dim
            decides_rank = op_type == "GatherND" and value.name == "indices"
            for axis in range(len(dims) - decides_rank if len(dims) > 1 else 0):
                dims[axis].dim_param = f"{value.name}_{axis}"
        assert_all_match(run(model, inputs), expected, op_type)


@pytest.mark.filterwarnings("ignore:Mean of empty slice", "ignore:Degrees of freedom")
def test_tensors_may_be_empty():
    """Where ONNX's reference has an answer, and no other input repeats the first size."""
    checked = 0
    for op_type, model, inputs, _ in middle_cases():
        repeats_size = op_type in ("AffineGrid", "NonMaxSuppression", "ScatterND", "Split")
        if not inputs or not inputs[0].ndim or repeats_size:
            continue
        shape = inputs[0].shape
        for i, value in enumerate(model.graph.input):
            if inputs[i].shape == shape:
                inputs[i], value.type.tensor_type.shape.dim[0].dim_value = inputs[i][:0], 0
        feeds = {value.name: array for value, array in zip(model.graph.input, inputs, strict=True)}
        try:
            with np.errstate(all="ignore"):
                expected = ReferenceEvaluator(model).run(None, feeds)
        except (ValueError, TypeError, IndexError, RuntimeError, AssertionError, ZeroDivisionError):
            continue
        assert_all_match(run(model, inputs), expected, op_type)
        checked += 1
    assert checked > 100
