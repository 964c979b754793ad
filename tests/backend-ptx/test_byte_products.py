"""Products of bytes on Tensor Cores are exact, in each form that a quantized model takes."""

import re

import numpy as np
import pytest
from harness import Graph
from harness.narrow_workloads import EXACT_WORKLOADS, random_bytes

TARGETS = ["cuda:sm_75", "cuda:sm_80", "cuda:sm_90a"]
SHAPES = {"cuda:sm_75": "m8n8k16", "cuda:sm_80": "m16n8k32", "cuda:sm_90a": r"m64n\d+k32"}
NAMES = {np.uint8: "u8", np.int8: "s8"}
every_target = pytest.mark.parametrize("target", TARGETS)


@pytest.fixture
def exact(compiler_for):
    """Compares every bit, and returns the module's matrix instructions, as in m16n8k32.s32.u8.s8."""

    def run(graph, target, runs=({},), flags=()):
        module = compiler_for(target, CUDA_SIM_MULTIPROCESSORS="3").compile(graph, *flags)
        for feeds in (graph.feeds | each for each in runs):
            module.check(feeds, graph.reference(feeds), rtol=0, atol=0)
        found = re.findall(rb"sync\.aligned\.(m\d+n\d+k\S+)", module.path.read_bytes())
        return {each.decode().replace(".row.col", "") for each in found}

    return run


@pytest.mark.parametrize("workload", EXACT_WORKLOADS)
@pytest.mark.parametrize(
    "target",
    [each if each == "cuda:sm_80" else pytest.param(each, marks=pytest.mark.full) for each in TARGETS],
)
def test_every_form_is_exact(exact, target, workload):
    graph, runs = workload()
    instructions = exact(graph, target, runs)
    assert instructions
    assert all(".s32." in each for each in instructions)


@every_target
@pytest.mark.parametrize("right", NAMES)
@pytest.mark.parametrize("left", NAMES)
def test_each_mix_of_signs(exact, target, left, right):
    g, a, b = Graph(), random_bytes(136, 272, dtype=left), random_bytes(72, 272, dtype=right)
    g.expect(g.op("MatMulInteger", g.given(a), g.op("Transpose", g.given(b))), np.int32(a) @ np.int32(b).T)
    (instruction,) = exact(g, target)
    shape = SHAPES["cuda:sm_80" if target == "cuda:sm_90a" and left != right else target]
    assert re.match(rf"{shape}\.s32\.{NAMES[left]}\.{NAMES[right]}", instruction)
