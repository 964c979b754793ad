"""Attention leaves out the keys that no query of a tile sees, and reads shared heads once."""

import re

import numpy as np
import pytest
from harness import Graph
from harness.toolchain import ALL_CPU_VARIANTS, host_variants
from harness.windows import operands, softmax_product, windowed_attention, windowed_result


def test_values_far_outside_a_window_are_never_multiplied(compiler):
    """A weight of 0 would make NaN of them."""
    g = windowed_attention(40)
    module = compiler.compile(g.model())
    for rows in (1, 3, 29):
        feeds = operands(rows, 700) | {"counts": np.int64([400, 371])}
        expected = windowed_result(feeds, 40)
        feeds["v"][:, :, :256] = feeds["v"][:, :, 512:] = np.nan
        module.check(feeds, {g.outputs[0]: expected})


def test_early_queries_never_meet_late_values(cpu_compiler):
    g = windowed_attention(-1)
    feeds = operands(300, 300) | {"counts": np.int64([300, 300])}
    expected = windowed_result(feeds, -1)
    feeds["v"][:, :, 256:] = np.nan
    result = cpu_compiler.compile(g.model()).run(feeds)[g.outputs[0]]
    np.testing.assert_allclose(result[:, :, :96], expected[:, :, :96], atol=1e-5)
    assert np.isnan(result[:, :, 256:]).all()


@pytest.mark.parametrize(
    ("heads", "key_heads", "depth", "left"),
    [
        (6, 2, 7, 100),
        *(pytest.param(*case, marks=pytest.mark.full) for case in [(14, 2, 64, -1), (16, 1, 80, 0)]),
    ],
)
def test_grouped_heads_at_the_edges_of_tiles(cpu_compiler, heads, key_heads, depth, left):
    g = windowed_attention(left, heads, key_heads, depth)
    module = cpu_compiler.compile(g.model())
    for rows, keys, counts in [
        (1, 1, [1, 0]),
        (2, 1301, [1301, 258]),
        (13, 33, [33, 5]),
        (157, 545, [545, 161]),
    ]:
        feeds = operands(rows, keys, heads, key_heads, depth) | {"counts": np.int64(counts)}
        module.check(feeds, {g.outputs[0]: windowed_result(feeds, left)})


def test_one_block_of_keys_that_some_tiles_do_not_see(cpu_compiler):
    """With so few keys nothing is carried between blocks. The lengths end in each part of a panel."""
    g = windowed_attention(20)
    module = cpu_compiler.compile(g.model(), "--dim", "keys=1..200")
    for rows, keys in [(2, 7), (9, 16), (41, 47), (49, 49), (64, 64), (150, 197)]:
        feeds = operands(rows, keys) | {"counts": np.int64([keys, keys // 5])}
        module.check(feeds, {g.outputs[0]: windowed_result(feeds, 20)})


def test_heads_that_share_keys_share_a_workgroup(cpu_compiler, tmp_path):
    cpu_compiler.compile(
        windowed_attention(-1, 12, 4).model(),
        "--dim",
        "batch=1",
        "--dim",
        "keys=99",
        "--dim",
        "rows=2",
        "--dump-ir",
        tmp_path / "ir",
    )
    text = next((tmp_path / "ir").rglob("*generate-kernels*")).read_text()
    assert re.findall(r"_row\(.*grid = (\d+)", text) == ["4"]


def written_attention(rows="rows", zeroes_rows=False, layers=1):
    g = Graph()
    x = g.input("q", [2, 2, rows, 24])
    key, values = (g.input(name, [2, 2, "keys", 24]) for name in "kv")
    mask = g.input("mask", [2, 1, rows, "keys"])
    for _ in range(layers):
        scores = g.op("Mul", g.op("MatMul", x, g.op("Transpose", key, perm=[0, 1, 3, 2])), 0.25)
        weights = g.op("Softmax", g.op("Add", scores, mask), axis=-1)
        if zeroes_rows:
            weights = g.op("Where", g.op("IsNaN", weights), 0.0, weights)
        x = g.op("MatMul", weights, values)
    g.output(x)
    return g


def masked_runs(rows, keys, fill):
    """A window with padding on the left; and then what a hidden key can do in spite of an added mask."""
    behind = np.arange(keys - rows, keys)[:, None] - np.arange(keys)
    is_seen = (behind >= 0) & (behind < 70) & (np.arange(keys) >= np.reshape([0, keys - 20], (2, 1, 1, 1)))
    plain = operands(rows, keys, 2) | {"mask": np.where(is_seen, 0, fill).astype(np.float32)}
    plain["q"], plain["k"] = np.round(plain["q"]), np.round(plain["k"])  # so that adding the mask is exact
    yield plain
    for name, value in [("k", np.nan), ("k", np.inf), ("k", 2.0**17), ("q", np.nan), ("v", np.inf)]:
        changed = plain[name].copy()
        changed[0, 1, 0, 5] = value
        yield plain | {name: changed}


@pytest.mark.parametrize(
    "fill", [-np.inf, pytest.param(np.finfo(np.float32).min, marks=pytest.mark.full), -1e4]
)
def test_an_added_mask_hides_no_more_than_its_arithmetic_does(cpu_compiler, fill):
    runs = [feeds for rows, keys in [(75, 333), (2, 1100)] for feeds in masked_runs(rows, keys, fill)]
    with np.errstate(all="ignore"):
        cpu_compiler.check(written_attention(), *runs)


@pytest.mark.parametrize("rows", ["rows", 1])
def test_rows_without_weights_stay_zero_when_the_keys_are_split(compiler, rows):
    runs = list(masked_runs(1, 600, -np.inf))[:-1]
    runs[0]["mask"][1] = -np.inf
    with np.errstate(all="ignore"):
        compiler.check(written_attention(rows, zeroes_rows=True), *runs)


def dump_after(compiler, g, name, *flags):
    folder = compiler.folder / "ir"
    compiler.compile(g, "--dump-ir", folder, *flags)
    return next(folder.rglob(f"*{name}*")).read_text()


def test_layers_share_one_table_of_their_mask(cpu_compiler):
    text = dump_after(cpu_compiler, written_attention(layers=3), "choose-destinations")
    assert text.count('combiner = "arith.minsi"') == 1
    assert len(re.findall(r"tw.yield %\w+, %\w+, %\w+, %\w+", text)) == 3


def test_the_kernel_skips_what_the_table_says(cpu_compiler):
    """With its thresholds moved, the table takes keys for hidden that would have much of the weight."""
    g = written_attention()
    text = dump_after(cpu_compiler, g, "find-key-ranges")
    path = cpu_compiler.folder / "moved.mlir"
    path.write_text(text.replace("-1.000000e+03", "-1.0").replace("1.280000e+02", "-1.0e+06"))
    feeds = operands(20, 400, 2) | {"mask": np.full((2, 1, 20, 400), -2, np.float32)}
    feeds["mask"][..., 128:256] = 0
    scores = feeds["q"] @ feeds["k"][:, :, 128:256].swapaxes(2, 3) / 4
    cpu_compiler.compile(path).check(
        feeds, {g.outputs[0]: softmax_product(scores, feeds["v"][:, :, 128:256])}
    )


def test_a_fixed_query_is_fused_and_its_keys_are_shared_out(cpu_compiler):
    g = windowed_attention(-1, 12, 4, rows=1)
    text = dump_after(cpu_compiler, g, "generate-kernels", "--dim", "batch=1", "--dim", "keys=2048")
    assert re.findall(r"attention\w+_row\(.*grid = (\d+)", text) == [str(4 * 8)]


@pytest.mark.full
@pytest.mark.parametrize("precision", ["f32", "int16", "bf16"])
@pytest.mark.parametrize("variant", host_variants(ALL_CPU_VARIANTS))
def test_each_variant_and_product_skips_alike(cpu_compiler, variant, precision):
    g = windowed_attention(100)
    module = cpu_compiler.compile(g, "--target", variant, "--precision", precision)
    for rows, keys, counts in [(2, 1301, [1301, 258]), (157, 545, [545, 161])]:
        feeds = operands(rows, keys) | {"counts": np.int64(counts)}
        tolerance = 1e-5 if precision == "f32" else 3e-2
        module.check(feeds, {g.outputs[0]: windowed_result(feeds, 100)}, atol=tolerance)
