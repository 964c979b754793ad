"""Attention leaves out the keys that no query of a tile sees, and reads shared heads once."""

import re

import numpy as np
import pytest
from harness import Graph, normal


def softmax_product(scores, values):
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return np.float32(weights / weights.sum(-1, keepdims=True) @ values)


def operands(rows, keys, heads=6, key_heads=2, depth=24, batch=2):
    shared = {name: normal(batch, key_heads, keys, depth, seed=seed) for seed, name in enumerate("kv", 1)}
    return {"q": normal(batch, heads, rows, depth)} | shared


def windowed_attention(left, heads=6, key_heads=2, depth=24, rows="rows"):
    g = Graph(25)
    query = g.input("q", ["batch", heads, rows, depth])
    shared = [g.input(name, ["batch", key_heads, "keys", depth]) for name in "kv"]
    counts = g.input("counts", ["batch"], np.int64)
    g.output(g.op("Attention", query, *shared, None, None, None, counts, is_causal=1, left_window_size=left))
    return g


def windowed_result(feeds, left):
    query, key, values = (np.float64(feeds[name]) for name in "qkv")
    key, values = (x.repeat(query.shape[1] // x.shape[1], 1) for x in (key, values))
    own = np.arange(-query.shape[2], 0)[:, None] + feeds["counts"][:, None, None, None]
    behind = own - np.arange(key.shape[2])
    is_seen = (behind >= 0) & ((behind <= left) | (left < 0))
    scores = np.where(is_seen, query @ key.swapaxes(2, 3) / query.shape[3] ** 0.5, -np.inf)
    return np.where(is_seen.any(-1, keepdims=True), softmax_product(scores, values), np.float32(0))


def test_values_far_outside_a_window_are_never_multiplied(cpu_compiler):
    """A weight of 0 would make NaN of them."""
    g = windowed_attention(40)
    module = cpu_compiler.compile(g.model())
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
