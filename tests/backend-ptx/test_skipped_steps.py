"""Attention leaves out the steps whose keys no query of a tile sees. A weight of 0 would make NaN of theirs."""

import numpy as np
import pytest
from harness.windows import operands, windowed_attention, windowed_result


@pytest.mark.parametrize("target", [pytest.param("cuda:sm_80", marks=pytest.mark.full), "cuda:sm_90a"])
def test_tensor_cores_take_a_different_number_of_steps_for_each_tile(compiler_for, target):
    """With so few multiprocessors, a crew's rings go on from tile to tile."""
    g = windowed_attention(150, 2, 1, 32)
    module = compiler_for(target, CUDA_SIM_MULTIPROCESSORS="3").compile(g.model(), "--precision", "f16")
    feeds = operands(290, 800, 2, 1, 32, batch=3) | {"counts": np.int64([620, 100, 0])}
    expected = windowed_result(feeds, 150)
    feeds["v"][0, :, :128] = feeds["v"][:, :, 640:] = np.nan
    module.check(feeds, {g.outputs[0]: expected}, atol=5e-3)
    assert (b"wgmma" in module.path.read_bytes()) == (target == "cuda:sm_90a")
