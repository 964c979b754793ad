"""cuda:sm_90a's clusters with multicast and its TMA stores: their results, when they are used, and their counts."""

import re

import gpu_graphs as graphs
import numpy as np
import pytest
from cuda_simulator import Simulator
from harness import Graph, normal, opt_beside

TARGET = "cuda:sm_90a"
MULTICAST, STORE = b".multicast::cluster", b".bulk_group"
OFF, ON = 1, 2
# So few that a workgroup takes several tiles, and no whole number of clusters.
FEW = {"CUDA_SIM_MULTIPROCESSORS": "5"}
TILES = [(128, 256), (192, 192), (128, 192), (128, 128), (64, 256), (128, 64), (64, 64)]


def features(module):
    return {each for each in (MULTICAST, STORE) if each in module.path.read_bytes()}


@pytest.fixture
def check_both(check, tmp_path):
    def run(graph, shape, tile=None, flags=()):
        flags = (*flags, *graphs.tuned(tmp_path, TARGET, shape, tile, cluster=ON, bulk_stores=ON))
        module = check(graph, TARGET, "f16", flags, **FEW)
        assert features(module) == {MULTICAST, STORE}
        return module

    return run


@pytest.mark.parametrize("tile", TILES)
def test_each_tile_with_an_epilogue(check_both, tile):
    check_both(graphs.residual_layer(580, 416, 200), "linear f16 rows=580 columns=416 depth=200", tile)


@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
@pytest.mark.parametrize("rows", [384, 328])
def test_last_cluster_may_have_one_tile(check_both, rows, transposed):
    graph = graphs.matmul(rows, 264, 456, np.float16, transposed)
    check_both(graph, f"matmul f16 rows={rows} columns=264 depth=456", (128, 128))


def test_two_teams_in_each_crew(check_both):
    module = check_both(graphs.residual_layer(9000, 1024, 136), "linear f16 rows=9000 columns=1024 depth=136")
    assert b"_alternating_cluster" in module.path.read_bytes()


@pytest.mark.parametrize("rows", [33, 700])
@pytest.mark.parametrize("flags", [(), ("--disable-pass", "narrow-indices")], ids=["32", "64"])
def test_any_number_of_rows(check_both, rows, flags):
    graph = graphs.matmul(rows, 320, 72, np.float16, weights=True, dynamic=True)
    check_both(graph, "linear f16 rows=? columns=320 depth=72", flags=flags)


def test_batches_keep_their_own_rows(check_both):
    a, b = normal(3, 70, 40, dtype=np.float16), normal(3, 40, 48, dtype=np.float16, seed=1)
    g = Graph()
    g.expect(g.op("MatMul", g.given(a), g.given(b)), a.astype(float) @ b)
    check_both(g, "matmul f16 batch=3 rows=70 columns=48 depth=40")


def test_each_level_prints_and_parses_back(check_both, tmp_path):
    graph, folder = graphs.matmul(64, 64, 64, np.float16), tmp_path / "dump"
    check_both(graph, "matmul f16 rows=64 columns=64 depth=64", flags=("--dump-ir", folder))
    dumps = [path for path in sorted(folder.rglob("*.mlir")) if "tw.tensor_store" in path.read_text()]
    for dump in dumps[0], dumps[-1]:
        assert opt_beside(dump) == dump.read_text()


@pytest.mark.parametrize(
    ("sizes", "weights", "schedule", "expected"),
    [
        ((4096, 4096, 1024), False, {}, {MULTICAST, STORE}),
        ((4096, 4096, 1024), False, {"cluster": OFF, "bulk_stores": OFF}, set()),
        ((4096, 4096, 1024), True, {}, {MULTICAST}),
        ((4096, 4096, 256), True, {}, set()),
        ((64, 131072, 1024), False, {}, {STORE}),
    ],
)
def test_defaults(compiler_for, tmp_path, sizes, weights, schedule, expected):
    rows, columns, depth = sizes
    a, b = np.zeros((rows, depth), np.float16), np.broadcast_to(np.float16(1), (depth, columns))
    g = Graph()
    g.output(g.op("MatMul", g.given(a), b.copy() if weights else g.given(b)))
    shape = f"matmul f16 rows={rows} columns={columns} depth={depth}"
    flags = graphs.tuned(tmp_path, TARGET, shape, **schedule) if schedule else ()
    assert features(compiler_for(TARGET).compile(g, "--precision", "f16", *flags)) == expected


@pytest.fixture
def count_with(count, tmp_path):
    def run(graph, kind, **schedule):
        shape = f"{kind} f16 rows=512 columns=512 depth=512"
        (launch,) = count(graph, TARGET, "f16", graphs.tuned(tmp_path, TARGET, shape, (128, 256), **schedule))
        assert launch["bank_conflicts"] == 0
        assert re.search("_crew_128x256(_cluster)?$", launch["kernel"])
        return launch

    return run


def test_multicast_saves_a_third_of_the_loads(count_with):
    graph = graphs.matmul(512, 512, 512, np.float16, weights=True)
    alone, paired = (count_with(graph, "linear", cluster=each)["global_sectors"] for each in (OFF, ON))
    results = 512 * 512 * 2 // 32
    assert 3 * (paired - results) == 2 * (alone - results)


@pytest.mark.parametrize(("kind", "gains"), [("matmul", True), ("linear", False)])
def test_tensor_stores_are_the_default_where_they_save_instructions(count_with, kind, gains):
    graph = graphs.matmul(512, 512, 512, np.float16, weights=kind == "linear")
    direct, bulk, usual = (
        count_with(graph, kind, **each) for each in ({"bulk_stores": OFF}, {"bulk_stores": ON}, {})
    )
    print(f"{kind}: {direct['instructions']} instructions, and {bulk['instructions']} with TMA stores")
    assert direct["global_sectors"] == bulk["global_sectors"]
    assert (bulk["instructions"] < direct["instructions"]) == gains
    assert usual == (bulk if gains else direct)


@pytest.mark.parametrize("cluster", [OFF, ON])
def test_counts_are_level_with_triton(count_with, cluster):
    pytest.importorskip("triton")
    graph = graphs.matmul(512, 512, 512, np.float16)
    ours = count_with(graph, "matmul", cluster=cluster)
    with Simulator(capability=90, driver_version=99000) as gpu:
        if cluster == ON:
            _, tritons = pytest.importorskip("triton_cluster_kernels").matmul(gpu, *graph.feeds.values())
        else:
            kernels = pytest.importorskip("triton_hopper_kernels")
            _, tritons = kernels.matmul(gpu, *graph.feeds.values(), maps_result=True)
    assert ours["warpgroup_products"] == tritons["warpgroup_products"]
    for name in ("instructions", "global_sectors"):
        ratios = [launch[name] / launch["warpgroup_products"] for launch in (ours, tritons)]
        print(f"{name} per wgmma: {ratios[0]:.3f}, and Triton's {ratios[1]:.3f}")
        assert ratios[0] <= 1.1 * ratios[1], name
