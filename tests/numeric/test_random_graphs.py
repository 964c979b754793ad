"""Seeded graphs, to reach the combinations of ops, shapes and fusions that no written case has.

`python tests/numeric/random_graphs SEED SEED+1` shrinks one that fails.
"""

import pytest

pytest.importorskip("onnxruntime")

from harness import optional_passes
from random_graphs.builder import Builder, Unfit
from random_graphs.case import RUNS
from random_graphs.shrink import shrink
from random_graphs.steps import generate


def check(compiler, seed, *flags):
    case = generate(seed)
    module = compiler.compile(case.model(), *flags)
    for run in RUNS:
        case.check(run, module.run(case.feeds(run)))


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
    small.check(1, cpu_compiler.compile(small.model()).run(small.feeds(1)))


def test_one_wrong_element_is_noticed():
    case = generate(0)
    actual = {name: case.values[name][0].copy() for name in case.outputs}
    case.check(0, actual)
    actual[case.outputs[-1]].flat[-1] += 1
    with pytest.raises(AssertionError):
        case.check(0, actual)


@pytest.mark.parametrize(("op_type", "attributes"), [("Unique", {}), ("ArgMax", {"axis": 0})])
def test_no_result_hangs_on_a_near_tie(op_type, attributes):
    for seed in range(20):
        b = Builder(seed)
        exact = b.constant([0.25, 1.0, 1.0 + 2**-20])
        b.op(op_type, exact, **attributes)
        b.op(op_type, b.op("Sqrt", [0.25, 1.0, 1.001]), **attributes)
        with pytest.raises(Unfit):
            b.op(op_type, b.op("Sqrt", exact), **attributes)
