"""Which of cuda:sm_90a's kernels run, how they are launched, and their counts beside Triton's."""

import json
import re

import gpu_graphs as graphs
import numpy as np
import pytest
from cuda_simulator import LIBRARY, Simulator
from harness import opt_beside

TARGET = "cuda:sm_90a"


def is_crew(launch):
    assert (launch["warpgroup_products"] > 0) == ("_crew_" in launch["kernel"])
    return launch["warpgroup_products"] == launch["tensor_core_instructions"] > 0


@pytest.mark.parametrize(
    ("sizes", "variant"),
    [
        ((45, 40, 72), "_crew_64x64"),
        ((1100, 2056, 40), "_crew_192x192"),
        ((45, 36, 72), "_32x32"),
        pytest.param((45, 40, 70), "_32x32", marks=pytest.mark.full),
        pytest.param((20, 40, 72), "_32x32", marks=pytest.mark.full),
    ],
)
def test_sizes_pick_the_matmul(count, sizes, variant):
    (launch,) = count(graphs.matmul(*sizes, np.float16, dynamic=True), TARGET)
    assert variant in launch["kernel"]
    assert is_crew(launch) == (launch["tensor_copies"] > 0) == ("crew" in variant)


@pytest.mark.parametrize(
    ("sizes", "variant"),
    [((2, 37, 71), "_crew_64x128"), ((40, 150, 129), "_crew_128x128"), ((140, 40, 40), "attention_2_64x64")],
)
def test_sizes_pick_the_attention(count, sizes, variant):
    (launch,) = count(graphs.attention(*sizes, 64, np.float16, dynamic=True), TARGET)
    assert variant in launch["kernel"]
    assert is_crew(launch) == (launch["tensor_copies"] > 0) == ("crew" in variant)


@pytest.mark.parametrize(("multiprocessors", "grid"), [(1, 1), (7, 7), (132, 20)])
def test_grid_is_as_large_as_the_card(count, multiprocessors, grid):
    graph = graphs.matmul(256, 320, 200, np.float16)
    (launch,) = count(graph, TARGET, CUDA_SIM_MULTIPROCESSORS=str(multiprocessors))
    assert launch["grid"] == [grid, 1, 1]


def test_windows_are_copied_without_bank_conflicts(count):
    launch = count(graphs.convolutions(1, 64, 64, 28, 3, 1), TARGET, "f16")[-1]
    assert is_crew(launch)
    assert launch["bank_conflicts"] == 0


def test_one_product_is_always_running(check):
    code = check(graphs.matmul(64, 64, 256, np.float16), TARGET).path.read_bytes()
    assert re.findall(rb"wgmma\.wait_group\.sync\.aligned (\d)", code) == [b"1", b"0"]


@pytest.mark.parametrize(
    ("capability", "expected"), [("8.0", "cuda:sm_80"), ("9.0", TARGET), ("10.0", "cuda:sm_80")]
)
def test_card_takes_the_most_specific_code(simulated_compiler, capability, expected):
    graph = graphs.matmul(64, 64, 64, np.float16)
    module = simulated_compiler(capability).compile(graph, "--target", f"cuda,{TARGET}")
    module.run(graph.feeds)
    assert f"running {expected} code" in module.printed


@pytest.mark.parametrize("capability", ["8.9", "10.0"])
def test_other_cards_refuse_it(simulated_compiler, capability):
    graph = graphs.matmul(64, 64, 64, np.float16)
    message = simulated_compiler(capability).compile(graph, "--target", TARGET).error(graph.feeds)
    assert f"needs compute capability 9.0, and the card has {capability}" in message


@pytest.mark.parametrize("lacks_symbol", [False, True])
def test_old_driver_takes_the_other_code(simulated_compiler, tmp_path, lacks_symbol):
    graph = graphs.matmul(64, 64, 64, np.float16)
    compiler = simulated_compiler("9.0", driver="13000" if lacks_symbol else "11080")
    if lacks_symbol:
        renamed = LIBRARY.read_bytes().replace(b"cuTensorMapEncodeTiled", b"cuTensorMapEncodeOther")
        (tmp_path / LIBRARY.name).write_bytes(renamed)
        compiler.device.environment["LD_LIBRARY_PATH"] = str(tmp_path)
    assert "needs CUDA 12" in compiler.compile(graph, "--target", TARGET).error(graph.feeds)
    module = compiler.compile(graph, "--target", "cuda")
    module.run(graph.feeds)
    assert "running cuda:sm_80 code" in module.printed


def test_plain_cuda_includes_it(simulated_compiler):
    graph = graphs.matmul(64, 64, 64, np.float16)
    module = simulated_compiler("9.0").compile(graph, "--target", "cuda")
    module.run(graph.feeds)
    assert f"running {TARGET} code" in module.printed


def test_replayed_graphs_keep_their_own_maps(simulated_compiler):
    """A loop swaps two buffers of one shape, and reads a condition, so each iteration's list comes again."""
    graph = graphs.repeated_product(40, 64, times=9)
    module = simulated_compiler("9.0").compile(graph, "--target", TARGET)
    assert b"cp.async.bulk.tensor" in module.path.read_bytes()
    for name, result in module.run(graph.feeds).items():
        graphs.assert_close(result, graph.expected[name], 2e-3)


def test_each_level_prints_and_parses_back(simulated_compiler, tmp_path):
    compiler = simulated_compiler("9.0")
    graphs_with_every_op = graphs.convolutions(1, 8, 40, 7, 3, 1), graphs.attention(1, 40, 40, 32, np.float16)
    for number, graph in enumerate(graphs_with_every_op):
        folder = tmp_path / f"dump{number}"
        compiler.compile(graph, "--target", TARGET, "--precision", "f16", "--dump-ir", folder)
        dumps = [path for path in sorted(folder.rglob("*.mlir")) if "tw.group_mma" in path.read_text()]
        for dump in dumps[0], dumps[-1]:
            assert opt_beside(dump) == dump.read_text()


@pytest.mark.parametrize(
    ("schedule", "variant", "stages"),
    [
        ({"tile_rows": 128, "tile_columns": 256, "stages": 8}, "_crew_128x256", 4),
        ({"tile_rows": 64, "tile_columns": 128, "stages": 2}, "_crew_64x128", 2),
        ({"tile_rows": 32, "tile_columns": 32}, "0_32x32", None),
    ],
)
def test_tuning_chooses_the_tile(count, tmp_path, schedule, variant, stages):
    shape = "matmul f16 rows=200 columns=264 depth=328"
    entry = {"target": TARGET, "precision": "f16", "shape": shape, "schedule": schedule}
    (tmp_path / "tuning.json").write_text(json.dumps({"format_version": 1, "kernels": [entry]}))
    graph = graphs.matmul(200, 264, 328, np.float16)
    (launch,) = count(graph, TARGET, "f16", ("--tuning", tmp_path / "tuning.json"))
    assert variant in launch["kernel"]
    if stages:
        assert launch["shared_bytes"] // (128 * (schedule["tile_rows"] + schedule["tile_columns"])) == stages


@pytest.fixture
def triton_kernels():
    pytest.importorskip("triton")
    return pytest.importorskip("triton_hopper_kernels")


def assert_level_with(ours, tritons):
    assert is_crew(ours)
    assert ours["warpgroup_products"] == tritons["warpgroup_products"]
    assert ours["bank_conflicts"] == 0
    for name in ("instructions", "barriers", "shared_loads", "tensor_copies", "global_sectors"):
        ratios = [launch[name] / launch["warpgroup_products"] for launch in (ours, tritons)]
        print(f"{name} per wgmma: {ratios[0]:.3f}, and Triton's {ratios[1]:.3f}")
        assert ratios[0] <= 1.1 * ratios[1], name


@pytest.mark.full
def test_matmul_is_level_with_triton(count, triton_kernels, tmp_path):
    """Both store from registers. test_hopper_clusters.py compares their TMA stores."""
    graph = graphs.matmul(2048, 2048, 1024, np.float16)
    flags = graphs.tuned(tmp_path, TARGET, "matmul f16 rows=2048 columns=2048 depth=1024", bulk_stores=1)
    (ours,) = count(graph, TARGET, "f16", flags)
    with Simulator(capability=90, driver_version=99000) as gpu:
        assert_level_with(ours, triton_kernels.matmul(gpu, *graph.feeds.values(), tile=(128, 256, 64))[1])


@pytest.mark.full
def test_attention_is_level_with_triton(count, triton_kernels):
    graph = graphs.attention(9, 1024, 1024, 64, np.float16)
    (ours,) = count(graph, TARGET)
    with Simulator(capability=90, driver_version=99000) as gpu:
        assert_level_with(ours, triton_kernels.attention(gpu, *graph.feeds.values(), tile=(128, 128))[1])
