"""Products whose shapes fall between tiles: deep ones with few results, and those of odd width."""

import gpu_graphs as graphs
import numpy as np
import pytest
from harness import Graph, normal

TENSOR_CORE_TARGETS = ["cuda:sm_80", "cuda:sm_90a"]


@pytest.mark.parametrize("target", TENSOR_CORE_TARGETS)
@pytest.mark.parametrize(("rows", "launches"), [(0, 0), (1, 1), (49, 2), (130, 2), (2200, 1)])
def test_deep_product_of_any_rows_is_split_where_they_are_few(count, target, rows, launches):
    graph = graphs.matmul(rows, 128, 1024, np.float16, weights=True, dynamic=True)
    assert len(count(graph, target)) == launches


@pytest.mark.parametrize("target", ["cuda:sm_75", "opencl"])
def test_split_product_keeps_its_epilogue(check, target):
    x, w, bias, residual = normal(37, 1024), normal(1024, 70), normal(70), normal(37, 70)
    g = Graph()
    product = g.op("Gemm", g.given(x, ["m", 1024]), w, bias)
    g.expect(g.op("Add", product, g.given(residual, ["m", 70])), x.astype(float) @ w + bias + residual)
    check(g, target)


@pytest.mark.parametrize("target", TENSOR_CORE_TARGETS)
def test_dynamic_rows_are_split_as_fixed_ones_are(count, target):
    fixed, dynamic = (
        count(graphs.matmul(128, 256, 3072, np.float16, weights=True, dynamic=dynamic), target)
        for dynamic in (False, True)
    )
    assert len(fixed) == len(dynamic) == 2
    assert fixed[0]["grid"] == dynamic[0]["grid"]


def output_layer(rows, words, depth, dtype):
    x, w, bias = (
        normal(rows, depth, dtype=dtype),
        normal(depth, words, dtype=dtype),
        normal(words, dtype=dtype),
    )
    g = Graph()
    g.expect(g.op("Gemm", g.given(x, ["m", depth]), w, bias), x.astype(float) @ w + bias)
    return g


@pytest.mark.parametrize("target", ["cuda:sm_75", *TENSOR_CORE_TARGETS])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("words", [33, 257, 523])
def test_rows_of_odd_width(check, target, dtype, words):
    check(output_layer(77, words, 64, dtype), target, "f16")


@pytest.mark.parametrize("target", TENSOR_CORE_TARGETS)
def test_odd_output_layer_moves_as_few_sectors_as_an_even_one(count, target):
    (even,), (odd,) = (count(graphs.matmul(128, n, 256, weights=True), target, "f16") for n in (4096, 4095))
    assert odd["global_sectors"] <= 1.1 * even["global_sectors"]
    assert odd["shared_stores"] <= even["shared_stores"]


@pytest.mark.parametrize("target", TENSOR_CORE_TARGETS)
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("transposed", ["", "ab"])
def test_operands_of_odd_width_are_copied_in_whole_vectors(count, target, transposed, dynamic):
    *copies, product = count(graphs.matmul(259, 261, 263, np.float16, transposed, dynamic=dynamic), target)
    assert len(copies) == 2
    if target == "cuda:sm_90a":
        assert product["tensor_copies"] > 0
    else:
        (even,) = count(graphs.matmul(264, 264, 264, np.float16, transposed), target)
        assert product["shared_stores"] <= even["shared_stores"]


@pytest.mark.parametrize(("target", "rows"), [("cuda:sm_80", 512), ("cuda:sm_90a", 2048)])
def test_middling_dynamic_rows_take_the_tile_that_fixed_ones_do(count, target, rows):
    (fixed,), (dynamic,) = (
        count(graphs.matmul(rows, 768, 768, np.float16, weights=True, dynamic=dynamic), target)
        for dynamic in (False, True)
    )
    assert fixed["kernel"] == dynamic["kernel"].removesuffix("_i32")
