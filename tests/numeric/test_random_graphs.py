"""Seeded graphs, to reach the combinations of ops, shapes and fusions that no written case has.

`python tests/numeric/random_graphs SEED SEED+1` shrinks one that fails.
"""

import numpy as np
import pytest

pytest.importorskip("onnxruntime")

from harness import optional_passes
from random_graphs.builder import Builder
from random_graphs.case import RUNS
from random_graphs.generator import generate
from random_graphs.oracle import Unfit
from random_graphs.shrink import shrink


def check(compiler, seed, *flags):
    case = generate(seed)
    module = compiler.compile(case.model(), "--precision", case.precision or "f32", *flags)
    for run in RUNS:
        case.check(run, module.run(case.feeds(run)), compiler.device.kind)


@pytest.mark.parametrize("seed", range(12))
def test_random_graph(compiler, seed):
    check(compiler, seed)


@pytest.mark.parametrize("position", range(len(optional_passes())))
def test_without_an_optional_pass(cpu_compiler, position):
    check(cpu_compiler, 100 + position, "--disable-pass", optional_passes()[position])


@pytest.mark.full
@pytest.mark.parametrize("seed", range(12, 60))
def test_more_random_graphs(compiler, seed):
    check(compiler, seed)


@pytest.mark.parametrize("seed", range(4))
def test_a_failure_shrinks_to_the_node_at_fault(cpu_compiler, seed):
    case = generate(seed)
    guilty = case.nodes[len(case.nodes) // 2]
    small = shrink(case, lambda part: guilty in part.nodes)
    assert guilty in small.nodes
    assert len(small.nodes) <= 3 < len(case.nodes)
    small.check(1, cpu_compiler.compile(small.model()).run(small.feeds(1)), "cpu")


@pytest.mark.parametrize(("position", "wrong"), [(0, 0.501), (0, np.nan), (1, 0), (2, -np.inf), (2, 3e38)])
def test_one_wrong_element_is_noticed(position, wrong):
    b = Builder(0)
    name = b.op("Sqrt", [0.25, np.nan, np.inf, 4])
    case, actual = b.case.part([name]), {name: np.float32([0.5, np.nan, np.inf, 2])}
    case.check(0, actual, "cpu")
    actual[name][position] = wrong
    with pytest.raises(AssertionError):
        case.check(0, actual, "cpu")


def test_a_cpu_gets_no_allowance_for_precision():
    b = Builder(0)
    b.case.precision = "f16"
    name = b.op("Sqrt", [0.25])
    case, actual = b.case.part([name]), {name: np.float32([0.501])}
    case.check(0, actual, "cuda")
    with pytest.raises(AssertionError):
        case.check(0, actual, "cpu")


def test_the_seeds_draw_every_kind_of_number_and_mask():
    cases = [generate(seed) for seed in range(100)]
    results = [case.values[name][0] for case in cases for name in case.outputs]
    assert all(any(test(array).any() for array in results) for test in (np.isnan, np.isposinf, np.isneginf))
    assert any("float16" in case.roundings.get(name, ()) for case in cases for name in case.outputs)
    assert any(case.precision for case in cases)
    nodes = [node for case in cases for node in case.nodes]
    assert any(node.op_type == "Attention" and node.input[3] for node in nodes)
    assert any(node.op_type == "Softmax" and node.input[0].startswith("Where") for node in nodes)
    assert any(case.is_dynamic() and [x.op_type for x in case.nodes].count("Slice") > 8 for case in cases)


@pytest.mark.parametrize(("op_type", "attributes"), [("Unique", {}), ("ArgMax", {"axis": 0})])
def test_no_result_hangs_on_a_near_tie(op_type, attributes):
    for seed in range(20):
        b = Builder(seed)
        exact = b.constant([0.25, 1.0, 1.0 + 2**-20])
        b.op(op_type, exact, **attributes)
        b.op(op_type, b.op("Sqrt", [0.25, 1.0, 1.001]), **attributes)
        with pytest.raises(Unfit):
            b.op(op_type, b.op("Sqrt", exact), **attributes)


def test_no_result_hangs_on_a_sum_that_cancels():
    b = Builder(0)
    root = b.op("Sqrt", [2.0] * 40)
    b.op("NonZero", root)
    with pytest.raises(Unfit):
        b.op("NonZero", b.op("Sub", b.op("Mul", root, root), 2.0))
