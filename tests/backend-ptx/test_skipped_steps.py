"""Attention leaves out the steps whose keys no query of a tile sees. A weight of 0 would make NaN of theirs."""

import numpy as np
import pytest
from cuda_simulator import LIBRARY, read_counts
from harness import Graph
from harness.windows import operands, softmax_product, windowed_attention, windowed_result

HOPPER_OR_FULL = [pytest.param("cuda:sm_80", marks=pytest.mark.full), "cuda:sm_90a"]
SECTOR_BYTES = 32


@pytest.mark.parametrize("target", HOPPER_OR_FULL)
def test_tensor_cores_take_a_different_number_of_steps_for_each_tile(compiler_for, target):
    """With so few multiprocessors, a crew's rings go on from tile to tile."""
    g = windowed_attention(150, 2, 1, 32)
    module = compiler_for(target, CUDA_SIM_MULTIPROCESSORS="3").compile(g.model(), "--precision", "f16")
    feeds = operands(290, 800, 2, 1, 32, batch=3) | {"counts": np.int64([620, 100, 0])}
    expected = windowed_result(feeds, 150)
    feeds["v"][0, :, :128] = feeds["v"][:, :, 640:] = np.nan
    module.check(feeds, {g.outputs[0]: expected}, atol=5e-3)
    assert (b"wgmma" in module.path.read_bytes()) == (target == "cuda:sm_90a")


@pytest.fixture
def launches_of(compiler_for, tmp_path):
    """Compiles a graph for the simulator. Returns a function that checks a run, and gives its launches."""
    if not LIBRARY.exists():
        pytest.skip("the simulator is not built: configure with -DTW_TESTS=ON")
    counts = tmp_path / "counts.jsonl"

    def compile_for(g, target, *flags, **environment):
        environment |= {"LD_LIBRARY_PATH": str(LIBRARY.parent), "CUDA_SIM_COUNTS": str(counts)}
        module = compiler_for(target, **environment).compile(g.model(), *flags)

        def run(feeds, expected, atol=5e-3):
            counts.write_text("")
            np.testing.assert_allclose(module.run(feeds)[g.outputs[0]], expected, atol=atol)
            return read_counts(counts)

        return run

    return compile_for


def halves(feeds):
    return {name: np.float16(x) if x.dtype == np.float32 else x for name, x in feeds.items()}


def total(launches, key):
    return sum(launch[key] for launch in launches)


@pytest.mark.parametrize("target", HOPPER_OR_FULL)
@pytest.mark.parametrize("heads", [35, pytest.param(64, marks=pytest.mark.full)])
def test_every_tile_is_taken_once_in_the_order_of_length(launches_of, target, heads):
    """More heads than one section holds, in rounds that the multiprocessors do not divide."""
    g = windowed_attention(-1, heads, heads // (7 if heads == 35 else 4), 32, dtype=np.float16)
    feeds = operands(260, 260, heads, heads // (7 if heads == 35 else 4), 32, batch=1)
    feeds = halves(feeds) | {"counts": np.int64([260])}
    (launch,) = launches_of(g, target, CUDA_SIM_MULTIPROCESSORS="11")(feeds, windowed_result(feeds, -1))
    assert (launch["tensor_copies"] > 0) == (target == "cuda:sm_90a"), "shared heads suit a tensor map too"


@pytest.mark.parametrize("target", ["cuda:sm_80", pytest.param("cuda:sm_90a", marks=pytest.mark.full)])
def test_a_causal_mask_halves_the_products_and_adds_little_else(launches_of, target):
    feeds, launches = halves(operands(1024, 1024, 1, 1, 64, batch=1)), []
    scores = np.float64(feeds["q"]) @ feeds["k"].swapaxes(2, 3) / 8
    for is_causal in (0, 1):
        g = Graph(23)
        g.output(
            g.op(
                "Attention",
                *(g.input(name, x.shape, x.dtype) for name, x in feeds.items()),
                is_causal=is_causal,
            )
        )
        seen = np.where(np.tri(1024, dtype=bool) | (not is_causal), scores, -np.inf)
        launches += launches_of(g, target)(feeds, softmax_product(seen, feeds["v"]))
    whole, causal = launches
    assert causal["tensor_core_instructions"] <= 0.57 * whole["tensor_core_instructions"]
    assert causal["instructions"] <= 0.7 * whole["instructions"]


@pytest.mark.parametrize(
    ("target", "dtype"),
    [
        ("cuda:sm_80", np.float16),
        ("cuda:sm_80", np.float32),
        *(pytest.param(each, np.float16, marks=pytest.mark.full) for each in ("cuda:sm_75", "cuda:sm_90a")),
    ],
)
def test_a_few_queries_read_the_cache_once_on_many_workgroups(launches_of, target, dtype):
    run = launches_of(windowed_attention(-1, 12, 2, 64, dtype=dtype), target)
    for rows, keys, counts in [
        (1, 8100, [8100, 8050]),
        (2, 700, [641, 0]),
        (10, 130, [130, 64]),
        (1, 1, [1, 1]),
    ]:
        feeds = operands(rows, keys, 12, 2, 64) | {"counts": np.int64(counts)}
        feeds = halves(feeds) if dtype == np.float16 else feeds
        parts, sums = run(feeds, windowed_result(feeds, -1), 2e-3 if dtype == np.float16 else 1e-5)
        if keys > 2000:
            assert parts["grid"][0] >= 108
            assert sums["global_sectors"] <= parts["global_sectors"] / 3, (
                "neighbours read neighbouring columns"
            )
            assert parts["global_sectors"] * SECTOR_BYTES <= 1.15 * 2 * feeds["k"].nbytes


@pytest.mark.parametrize("target", HOPPER_OR_FULL)
def test_scores_too_large_for_one_multiply_add_stay_exact(launches_of, target):
    feeds = operands(70, 200, 1, 1, 32, batch=1) | {"counts": np.int64([200])}
    feeds["q"][0, 0, ::3] *= 1000
    feeds = halves(feeds | {"q": np.round(feeds["q"]), "k": np.round(feeds["k"]) * 8192})
    launches_of(windowed_attention(-1, 1, 1, 32, dtype=np.float16), target)(feeds, windowed_result(feeds, -1))


@pytest.mark.parametrize("target", HOPPER_OR_FULL)
def test_a_mask_that_is_written_out_hides_tiles_only_where_its_arithmetic_does(launches_of, target):
    g, length = Graph(), 1030
    query, key, values = (g.input(name, [1, 1, "length", 32], np.float16) for name in "qkv")
    scores = g.op("Mul", g.op("MatMul", query, g.op("Transpose", key, perm=[0, 1, 3, 2])), np.float16(0.25))
    scores = g.op("Add", scores, g.input("mask", [1, 1, "length", "length"], np.float16))
    g.output(g.op("MatMul", g.op("Softmax", scores), values))
    run = launches_of(g, target)

    def products(feeds):
        scores = np.float64(feeds["q"]) @ feeds["k"].swapaxes(2, 3) / 4 + feeds["mask"]
        with np.errstate(invalid="ignore"):
            launches = run(feeds, softmax_product(scores, feeds["v"]), 2e-2)
        return total(launches, "tensor_core_instructions"), len(launches), launches[-1]["global_sectors"]

    plain = halves(operands(length, length, 1, 1, 32, batch=1))
    plain["mask"] = np.triu(np.full((1, 1, length, length), -1e4, np.float16), 1)
    fewest, _, sectors = products(plain)
    biased = plain | {"mask": plain["mask"] + np.float16(np.arange(length) % 50 == 7)}
    assert sectors <= 0.7 * products(biased)[2], "a tile that the mask leaves alone does not read it"
    for name, value in [("k", 60000), ("v", np.nan)]:
        changed = plain[name].copy()
        changed[0, 0, -1, 5] = value
        assert fewest <= 0.62 * products(plain | {name: changed})[0]
    short = {name: x[:, :, :200, :200] for name, x in plain.items()}
    assert products(short)[1] == 1, "a short run pays for no tables"


@pytest.mark.full
@pytest.mark.parametrize("target", ["cuda:sm_75", "cuda:sm_80", "cuda:sm_90a", "opencl"])
@pytest.mark.parametrize("kind", [bool, np.float16])
def test_a_written_window_with_padding_and_holes(compiler_for, target, kind):
    """Each item has its own mask, the heads share their keys, and the queries follow a past."""
    rows, keys, g = 1040, 1101, Graph(23)
    query = g.input("q", ["batch", 2, "rows", 32], np.float16)
    shared = [g.input(name, ["batch", 1, "keys", 32], np.float16) for name in "kv"]
    g.output(g.op("Attention", query, *shared, g.input("mask", ["batch", 1, "rows", "keys"], kind)))
    behind = np.arange(keys - rows, keys)[:, None] - np.arange(keys)
    is_seen = (behind >= 0) & (behind < 600) & (np.arange(keys) >= np.reshape([0, 333], (2, 1, 1, 1)))
    is_seen[0, 0, 700, 400] = False
    is_seen[1, 0, 900, 5] = True
    feeds = halves(operands(rows, keys, 2, 1, 32))
    feeds["mask"] = is_seen if kind is bool else np.where(is_seen, 0, -np.inf).astype(kind)
    scores = np.where(is_seen, np.float64(feeds["q"]) @ feeds["k"].swapaxes(2, 3) / 32**0.5, -np.inf)
    result = compiler_for(target).compile(g.model()).run(feeds)[g.outputs[0]]
    np.testing.assert_allclose(result, np.nan_to_num(softmax_product(scores, feeds["v"])), atol=5e-3)
