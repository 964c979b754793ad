"""Where one height of tile nearly divides the rows, the last tile overlaps the one before."""

import pytest
from harness import Graph, normal
from variant_runs import check


@pytest.mark.parametrize("variant", ["cpu:avx512", "cpu:avx2"])
@pytest.mark.parametrize(("rows", "depth"), [(131, 20), (196, 450), (967, 33)])
def test_each_row_gets_its_residual_once(variants, variant, rows, depth):
    g = Graph()
    x = g.given(normal(rows, depth))
    first = g.op("MatMul", x, g.constant(normal(depth, 70) / depth))
    second = g.op("MatMul", g.op("Relu", x), g.constant(normal(depth, 70) / depth))
    g.output(g.op("MatMul", g.op("Add", first, second), g.constant(normal(70, 32) / 70)))
    check(g, variants.best_way(g, variant))
