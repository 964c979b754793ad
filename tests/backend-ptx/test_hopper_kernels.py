"""cuda:sm_90a gives numpy's results through wgmma and TMA, on the simulator or on a Hopper card."""

import gpu_graphs as graphs
import numpy as np
import pytest
from harness import Graph, normal

TARGET = "cuda:sm_90a"
WGMMA, TMA, COPIES, MMA = b"wgmma.mma_async", b"cp.async.bulk.tensor", b"cp.async.mbarrier", b"mma.sync"
# So few that a workgroup takes several tiles, and its rings wrap between them.
FEW = {"CUDA_SIM_MULTIPROCESSORS": "3"}


@pytest.fixture
def instructions(check):
    """Checks a graph, and returns which of the four instructions its module holds."""

    def run(graph, precision="f16", flags=()):
        code = check(graph, TARGET, precision, flags, **FEW).path.read_bytes()
        return {each for each in (WGMMA, TMA, COPIES, MMA) if each in code}

    return run


@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
@pytest.mark.parametrize("sizes", [(64, 64, 64), (136, 200, 456), (1032, 1000, 72)])
def test_matmul(instructions, sizes, transposed):
    assert instructions(graphs.matmul(*sizes, np.float16, transposed)) == {WGMMA, TMA}


@pytest.mark.parametrize("transposed", ["", "ab"])
@pytest.mark.parametrize("tile", [(128, 256), (192, 192)])
def test_widest_tiles(check, tmp_path, tile, transposed):
    flags = graphs.tuned(tmp_path, TARGET, "matmul f16 rows=1000 columns=1000 depth=136", tile)
    module = check(graphs.matmul(1000, 1000, 136, np.float16, transposed), TARGET, "f16", flags, **FEW)
    assert f"m64n{tile[1]}k16".encode() in module.path.read_bytes()


@pytest.mark.parametrize("tile", [(128, 256), (64, 256), (192, 192), (128, 192), (128, 64), (64, 128)])
def test_each_tile_with_an_epilogue(check, tmp_path, tile):
    flags = graphs.tuned(tmp_path, TARGET, "linear f16 rows=700 columns=416 depth=200", tile)
    module = check(graphs.residual_layer(700, 416, 200), TARGET, "f16", flags, **FEW)
    assert "_crew_{}x{}".format(*tile).encode() in module.path.read_bytes()


def test_two_teams_take_alternate_tiles(check):
    module = check(graphs.residual_layer(9000, 1024, 136), TARGET, "f16", **FEW)
    assert b"_alternating" in module.path.read_bytes()


def test_rows_and_columns_of_any_number(instructions):
    assert instructions(graphs.matmul(67, 131, 104, np.float16, "b")) == {WGMMA, TMA}


@pytest.mark.parametrize("precision", ["f16", "bf16"])
@pytest.mark.parametrize("transposed", ["", "ab"])
def test_producer_rounds_f32_operand(instructions, precision, transposed):
    graph = graphs.matmul(132, 200, 456, transposed=transposed, weights=True)
    assert instructions(graph, precision) == {WGMMA, TMA}


@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_epilogues_are_fused(check, precision):
    module = check(graphs.feed_forward(150, 72, 264), TARGET, precision, **FEW)
    assert module.dispatches() == 2
    assert f"f32.{precision}.{precision} ".encode() in module.path.read_bytes()
    assert MMA not in module.path.read_bytes()


@pytest.mark.parametrize(("left", "right"), [((2, 3), (2, 3)), ((2, 1), (1, 3)), ((2, 1, 2), (2, 3, 2))])
def test_batches_and_broadcasts(instructions, left, right):
    a, b = normal(*left, 70, 40, dtype=np.float16), normal(*right, 40, 48, dtype=np.float16, seed=1)
    g = Graph()
    g.expect(g.op("MatMul", g.given(a), g.given(b)), a.astype(float) @ b)
    assert WGMMA in instructions(g)


@pytest.mark.parametrize(("start", "expected"), [(8, {WGMMA, TMA}), (4, {MMA})])
def test_slice_is_read_in_place_where_it_is_aligned(instructions, start, expected):
    """What lies past the slice's depth must count as zeros."""
    x, w = normal(70, 160, dtype=np.float16), normal(72, 64, dtype=np.float16, seed=1)
    part = x[:, start : start + 72].copy()
    x[:] = np.nan
    x[:, start : start + 72] = part
    g = Graph()
    sliced = g.op("Slice", g.given(x), [start], [start + 72], [1])
    g.expect(g.op("MatMul", sliced, g.given(w)), part.astype(float) @ w)
    assert instructions(g) == expected


def test_deep_product_is_split(check):
    module = check(graphs.matmul(49, 96, 2048, np.float16, weights=True), TARGET, **FEW)
    assert module.dispatches() == 2
    assert TMA in module.path.read_bytes()


@pytest.mark.parametrize("sizes", [(20, 64, 64), (64, 64, 16), (65, 67, 71)])
def test_other_shapes_keep_mma_sync(instructions, sizes):
    assert instructions(graphs.matmul(*sizes, np.float16)) == {MMA}


@pytest.mark.parametrize("precision", ["tf32", "f16"])
def test_two_f32_operands_keep_mma_sync(instructions, precision):
    assert instructions(graphs.matmul(64, 64, 64), precision) == {MMA}


@pytest.mark.parametrize(
    "sizes",
    [
        (45, 37, 70),
        (50, 48, 0),
        (1100, 2056, 40),
        *(pytest.param(sizes, marks=pytest.mark.full) for sizes in [(1, 40, 72), (45, 40, 72)]),
    ],
)
def test_matmul_of_any_sizes(instructions, sizes):
    assert instructions(graphs.matmul(*sizes, np.float16, dynamic=True)) == {WGMMA, TMA, MMA}


@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_pointwise_convolution_needs_only_tensor_maps(instructions, precision):
    assert instructions(graphs.convolutions(3, 72, 40, 9, 1, 1), precision) - {MMA} == {WGMMA, TMA}


@pytest.mark.parametrize(
    "sizes", [(2, 64, 48, 9, 3, 1), (1, 24, 40, 15, 3, 2), (2, 64, 136, 21, 1, 2), (4, 16, 256, 47, 3, 1)]
)
def test_other_convolutions_copy_their_windows(instructions, sizes):
    assert instructions(graphs.convolutions(*sizes)) - {MMA} == {WGMMA, TMA, COPIES}


@pytest.mark.parametrize("width", [24, 32, 64, 80, 128, 256])
@pytest.mark.parametrize("sizes", [(2, 70, 410), (34, 130, 128)], ids=["short", "tall"])
def test_attention(instructions, sizes, width):
    assert instructions(graphs.attention(*sizes, width, np.float16)) == {WGMMA, TMA}


@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_attention_on_f32_tensors(instructions, precision):
    assert instructions(graphs.attention(3, 70, 300, 32), precision) == {WGMMA}


@pytest.mark.parametrize(("masked", "zero_masked"), [(-np.inf, False), (-np.inf, True), (-65504, False)])
def test_masked_tiles_and_rows(instructions, masked, zero_masked):
    mask = np.triu(np.full((70, 300), masked, np.float16), 181)
    mask[40, :200] = masked
    mask[3] = -np.inf
    graph = graphs.attention(2, 70, 300, 64, np.float16, mask=mask, zero_masked=zero_masked)
    assert instructions(graph) == {WGMMA, TMA}


@pytest.mark.parametrize("sizes", [(2, 1, 200), (2, 50, 0), (2, 37, 71), (40, 150, 129), (140, 40, 40)])
def test_attention_of_any_lengths(instructions, sizes):
    assert instructions(graphs.attention(*sizes, 64, np.float16, dynamic=True)) == {WGMMA, TMA, MMA}


def test_narrow_heads_take_three_groups(check):
    module = check(graphs.attention(132, 180, 1030, 32, np.float16), TARGET, **FEW)
    assert b"_crew_192x128" in module.path.read_bytes()


def test_kernels_with_64_bit_indices(instructions):
    for graph in (
        graphs.matmul(45, 40, 72, np.float16, dynamic=True),
        graphs.convolutions(1, 24, 40, 15, 3, 2),
        graphs.attention(2, 37, 71, 32, np.float16, dynamic=True),
    ):
        assert WGMMA in instructions(graph, flags=("--disable-pass", "narrow-indices"))


def test_maps_follow_a_tensor_that_grows_in_a_loop(instructions):
    x, w = normal(40, 64, dtype=np.float16), normal(64, 64, dtype=np.float16, seed=1) / np.float16(8)
    g = Graph()

    def body(b, _, goes_on, rows):
        return goes_on, b.op("Concat", rows, b.op("MatMul", rows, w), axis=0)

    expected = x
    for _ in range(3):
        expected = np.concatenate([expected, (expected.astype(float) @ w).astype(np.float16)])
    step = g.subgraph(body, np.int64, bool, np.float16, scalars=2)
    g.expect(g.op("Loop", np.int64(3), np.True_, g.given(x), body=step), expected)
    assert TMA in instructions(g)
