"""Sizes that come from the values of inputs, all from one module."""

import itertools

import numpy as np
import pytest
from harness import Graph, PeerGraph, coordinates, gpus_when_full, normal
from onnx import TensorProto

I64, F32 = np.int64, np.float32
MOST = 2**63 - 1


def one_op(op_type, operands, kind=Graph, **options):
    """`operands` has the shape and type of each input by name, or None for one that is left out."""
    g = kind()
    names = [declared and g.input(name, *declared) for name, declared in operands.items()]
    results = g.op(op_type, *names, name="sized", **options)
    g.output(*(results if isinstance(results, list) else [results]))
    return g


def assert_refused(module, *runs):
    for feeds in runs:
        assert "'sized'" in module.error(feeds)


def test_reshape(compiler):
    g = one_op("Reshape", {"x": (["a", "b"], F32), "shape": ([3], I64)})
    g.output(g.op("Softmax", g.op("Transpose", "sized")))
    x = coordinates(4, 6)
    module = compiler.check(g, *({"x": x, "shape": I64(s)} for s in ([2, 3, 4], [0, -1, 2], [-1, 0, 1])))
    bad = [5, 5, 1], [-1, -1, 24], [-2, -3, 4], [2, 2, 0], [-1, 5, 1], [2**32, 2**32, -1], [2**61 + 3, 8, 1]
    assert_refused(module, *({"x": x, "shape": I64(shape)} for shape in bad))


def test_reshape_to_empty(cpu_compiler):
    g = one_op("Reshape", {"x": (["a", 3], F32), "shape": ([2], I64)}, allowzero=1)
    cpu_compiler.check(
        g, {"x": normal(0, 3), "shape": I64([7, 0])}, {"x": normal(2, 3), "shape": I64([-1, 2])}
    )


def test_the_known_part_of_a_shape_stays_known(cpu_compiler):
    g = Graph()
    x, heads = g.input("x", ["batch", 12]), g.input("heads", [1], np.int32)
    shape = g.op(
        "Concat", g.op("Shape", x, end=1), g.op("Cast", heads, to=TensorProto.INT64), [-1, 2], axis=0
    )
    g.output(g.op("Reshape", x, shape))
    module = cpu_compiler.check(g, *({"x": coordinates(5, 12), "heads": np.int32([n])} for n in (2, 6)))
    assert module.descriptor()["outputs"][0]["shape"] == ["batch", None, None, 2]
    assert list(module.descriptor()["dims"]) == ["batch"]


def test_slice(compiler):
    """A loop goes through many cases in one run. Each result is padded to one size."""
    ends = [-MOST - 1, -9, -5, -2, 0, 1, 4, 5, MOST]
    cases = I64(list(itertools.product(ends, ends, [-MOST - 1, -2, -1, 1, 3, MOST])))
    g = Graph()
    x = g.input("x", ["n"])

    def body(b, case):
        start, end, step = b.op("Split", case, num_outputs=3, outputs=3)
        joined = b.op(
            "Concat", b.op("Slice", x, start, end, [0], step, name="sized"), np.zeros(5, F32), axis=0
        )
        return b.op("Slice", joined, [0], [5])

    g.output(g.op("Scan", g.input("cases", ["count", 3], I64), body=g.subgraph(body, I64), num_scan_inputs=1))
    module = compiler.compile(g)
    for n in (5, 0):
        # Unlike Python, ONNX starts a backward slice from before the axis at its first element.
        parts = [coordinates(n)[max(start, -n) : end : step] for start, end, step in cases.tolist()]
        expected = np.stack([np.pad(part, (0, 5 - len(part))) for part in parts])
        module.check({"x": coordinates(n), "cases": cases}, {g.outputs[0]: expected})
    assert "a step is 0" in module.error({"x": coordinates(5), "cases": I64([[0, 5, 0]])})


@gpus_when_full
def test_slice_of_several_axes(compiler):
    g = Graph()
    x, starts, ends = g.given(coordinates(4, 5, 6)), *(g.input(name, [2], np.int32) for name in "se")
    g.output(
        g.op("Slice", x, starts, ends),
        g.op("Slice", x, np.int32([-2, 4]), ends, *np.int32([[2, 1], [1, -1]])),
    )
    compiler.check(
        g, *({"s": np.int32(s), "e": np.int32(e)} for s, e in [([1, -3], [3, 99]), ([2, 0], [6, 1])])
    )


def test_expand_tile_and_fill(compiler):
    g = one_op("Expand", {"x": (["a", 1], F32), "sizes": ([2], I64)})
    g.output(g.op("Tile", "x", "sizes"), g.op("Add", g.op("ConstantOfShape", "sizes"), "x"))
    runs = [(3, [1, 4]), (1, [5, 2]), (1, [0, 3]), (2, [2, 0])]
    module = compiler.check(g, *({"x": coordinates(a, 1), "sizes": I64(sizes)} for a, sizes in runs))
    assert_refused(module, *({"x": coordinates(3, 1), "sizes": I64(sizes)} for sizes in ([2, 2], [3, -1])))
    assert_refused(module, {"x": coordinates(1, 1), "sizes": I64([2**40, 2**40])})


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@gpus_when_full
def test_pad(compiler, mode):
    g = one_op("Pad", {"x": ([4, "n"], F32), "pads": (["count"], I64)}, PeerGraph, mode=mode)
    x = coordinates(4, 5)
    crops = [] if mode == "wrap" else [[-1, 2, 1, -2]]
    module = compiler.check(g, *({"x": x, "pads": I64(p)} for p in [[1, 0, 2, 3], [0] * 4, *crops]))
    assert_refused(module, {"x": x, "pads": I64([-3, 0, -2, 0])}, {"x": x, "pads": I64([1, 1])})


@pytest.mark.parametrize("dtype", [np.int32, I64, F32])
@gpus_when_full
def test_range(compiler, dtype):
    g = one_op("Range", dict.fromkeys("abc", ([], dtype)), PeerGraph)
    cases = [(2, 11, 3), (2, 12, 3), (5, -4, -2), (3, 3, 1), (4, 1, 2)]
    cases += [(0, 0.3, 0.1), (0, 1, 0.1), (1, -1, -0.25)] * (dtype == F32)
    module = compiler.check(g, *(dict(zip("abc", dtype(case), strict=True)) for case in cases))
    assert "its step is 0" in module.error(dict(zip("abc", dtype([0, 5, 0]), strict=True)))


@gpus_when_full
def test_split_one_hot_and_top_k(compiler):
    g = one_op("Split", {"x": (["n"], F32), "parts": ([2], I64)}, PeerGraph, outputs=2)
    values, indices = g.op("TopK", "x", g.op("Slice", "parts", [0], [1]), outputs=2)
    g.output(values, g.op("OneHot", indices, g.input("depth", []), [0.0, 1.0]))
    module = compiler.check(
        g, *({"x": normal(7), "parts": I64([k, 7 - k]), "depth": F32(7.5)} for k in (1, 3, 7))
    )
    assert_refused(module, *({"x": normal(7), "parts": I64(p), "depth": F32(7)} for p in ([3, 5], [-1, 8])))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@gpus_when_full
def test_resize(compiler, mode):
    g = one_op("Resize", {"x": ([2, "h", "w"], F32), "roi": None, "scales": ([3], F32)}, mode=mode)
    g.output(g.op("Resize", "x", None, None, g.input("sizes", [3], I64), mode=mode))
    g.feeds["x"] = normal(2, 4, 7)
    runs = [([1, 2, 0.6], [2, 3, 18]), ([1, 1, 1.5], [1, 4, 7])]
    module = compiler.check(g, *({"scales": F32(scales), "sizes": I64(sizes)} for scales, sizes in runs))
    feeds = {"x": normal(2, 4, 7), "scales": F32([1, 2, 2]), "sizes": I64([2, 5, 5])}
    assert_refused(module, *(feeds | {"scales": F32([1, 1, bad])} for bad in (0, -1, np.nan, 1e30)))
    feeds["x"][1] = np.nan
    assert all(np.isfinite(y[0]).all() for y in module.run(feeds).values())


def test_resize_with_antialiasing_and_a_kept_aspect_ratio(cpu_compiler):
    g = Graph()
    x, options = g.input("x", ["h", "w"]), {"mode": "linear", "antialias": 1}
    g.output(g.op("Resize", x, None, g.given(F32([0.4, 0.75])), **options))
    for policy in ("not_larger", "not_smaller"):
        g.output(g.op("Resize", x, None, None, [3, 5], keep_aspect_ratio_policy=policy, **options))
    cpu_compiler.check(g, {"x": normal(9, 11)}, {"x": normal(16, 4)})


def test_scales_computed_from_sizes(cpu_compiler):
    """As PyTorch exports interpolate(size=...) for opset 10."""
    g = PeerGraph(10)
    x = g.input("x", [1, 2, "h", "w"])
    sizes = g.op("Cast", g.op("Slice", g.op("Shape", x), [2], [4]), to=TensorProto.FLOAT)
    g.output(g.op("Resize", x, g.op("Concat", [1.0, 1.0], g.op("Div", [8.0, 3.0], sizes), axis=0)))
    cpu_compiler.check(g, {"x": coordinates(1, 2, 4, 6)}, {"x": coordinates(1, 2, 16, 2)})


@pytest.mark.parametrize(
    ("op_type", "shape"),
    [("ReduceSum", [1]), ("Squeeze", [1]), ("Unsqueeze", [1]), ("CumSum", []), ("Reshape", ["n"])],
)
def test_a_rank_or_an_axis_needs_a_constant(cpu_compiler, op_type, shape):
    g = Graph()
    g.output(g.op(op_type, g.input("x", [1, 3]), g.op("Abs", g.input("which one", shape, I64))))
    assert cpu_compiler.error(g).endswith(" --const which one=FILE\n")


@pytest.mark.parametrize("op_type", ["Expand", "Reshape"])
def test_a_size_that_decides_a_rank_may_need_a_constant(cpu_compiler, op_type):
    g = Graph()
    g.output(g.op("Squeeze", g.op(op_type, g.input("x", [1, 3]), g.input("sizes", [2], I64))))
    feeds = {"x": np.ones((1, 3), np.float32), "sizes": np.int64([1, 3])}
    assert "--const for the input 'sizes'" in cpu_compiler.compile(g).error(feeds)
