"""Without asynchronous copies, a product fills two stages in turn. The simulator reports any race for them."""

import gpu_graphs as graphs
import numpy as np
import pytest
from harness import deep_products

TURING = "cuda:sm_75"
FULL = pytest.mark.full


@deep_products.each_case
def test_results_are_exact(compiler_for, case):
    _, steps = deep_products.check_exactly(compiler_for(TURING), case)
    assert steps == {case.ahead}


@pytest.mark.parametrize(("target", "depth"), [(TURING, 63), pytest.param("cuda:sm_80", 64, marks=FULL)])
def test_other_products_do_not_alternate(compiler_for, target, depth):
    case = deep_products.Case(lambda: deep_products.product(depth), 0)
    assert deep_products.check_exactly(compiler_for(target), case)[1] == {0}


@pytest.mark.parametrize(
    ("schedule", "ahead"),
    [
        ({"stages": 8}, 4),
        pytest.param({"stages": 3, "block_depth": 64}, 3, marks=FULL),
        pytest.param({"block_depth": 16}, 2, marks=FULL),
        pytest.param({"tile": (128, 128)}, 2, marks=FULL),
        pytest.param({"tile": (128, 32), "block_depth": 16, "stages": 3}, 3, marks=FULL),
        pytest.param({"tile": (16, 64), "block_depth": 16}, 2, marks=FULL),
    ],
    ids=str,
)
def test_tuned_schedules(compiler_for, tmp_path, schedule, ahead):
    flags = graphs.tuned(tmp_path, TURING, "matmul f16 rows=136 columns=136 depth=376", **schedule)
    case = deep_products.Case(lambda: deep_products.product(376, 136, 136, dtype=np.float16), ahead)
    module, steps = deep_products.check_exactly(compiler_for(TURING), case, *flags)
    assert steps == {ahead}
    assert b"contract_0_%dx%d" % schedule.get("tile", (32, 32)) in module.path.read_bytes()
