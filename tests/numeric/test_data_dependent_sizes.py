"""NonZero, Compress, Unique and NonMaxSuppression."""

import numpy as np
import pytest
from harness import Graph, PeerGraph, coordinates, gpus_when_full, normal, small_integers

I64, F32 = np.int64, np.float32


def test_non_zero_feeds_further_ops(compiler):
    g = Graph()
    x = g.input("x", ["m", "n"])
    found = g.op("NonZero", x)
    values = g.op("GatherND", x, g.op("Transpose", found))
    g.output(
        found,
        g.op("Mul", values, g.op("Unsqueeze", g.op("Slice", values, [0], [2]), [1])),
        g.op("Shape", found),
    )
    odd = F32([[np.nan, -0.0], [0, -np.inf]])
    compiler.check(
        g, *({"x": x} for x in (small_integers(3, 5), small_integers(71, 131), odd, np.zeros((2, 3), F32)))
    )


@gpus_when_full
def test_non_zero_of_nothing_and_of_other_types(compiler):
    g = Graph()
    g.expect(g.op("NonZero", g.given(normal(0, 3), ["n", 3])), np.zeros((2, 0), I64))
    g.expect(g.op("NonZero", g.given(normal(2, 0))), np.zeros((2, 0), I64))
    g.expect(g.op("NonZero", g.given(F32(2))), np.zeros((0, 1), I64))
    g.output(
        *(g.op("NonZero", g.given(small_integers(2, 3, 4, dtype=dtype))) for dtype in (np.bool_, np.int8))
    )
    g.output(g.op("NonZero", [0, 3, 0, 1]))
    compiler.check(g)


def test_a_bounded_input_bounds_the_result(cpu_compiler):
    g = Graph()
    g.output(g.op("NonZero", g.input("x", ["n", 4])))
    module = cpu_compiler.check(g, {"x": small_integers(10, 4)}, flags=["--dim", "n=0..10"])
    assert module.descriptor()["outputs"][0]["max_bytes"] == 2 * 40 * 8
    assert module.descriptor()["targets"][0]["arena_bytes"] > 0
    assert "'n'" in module.error({"x": small_integers(11, 4)})


def test_constants_give_a_fixed_size(cpu_compiler):
    g = Graph()
    g.output(g.op("Squeeze", g.op("NonZero", np.arange(100) % 3)), g.op("Unique", np.arange(100) % 7))
    g.output(g.op("Compress", g.given(coordinates(3, 2)), [True, False, True], axis=0))
    module = cpu_compiler.check(g)
    assert [output["shape"] for output in module.descriptor()["outputs"]] == [[66], [7], [2, 2]]


@gpus_when_full
def test_compress(compiler):
    g = Graph()
    x, keep = g.given(coordinates(5, 7), ["m", "n"]), g.input("keep", ["k"], np.bool_)
    g.output(g.op("Compress", x, keep), g.op("Compress", x, keep, axis=0), g.op("Compress", x, keep, axis=-1))
    compiler.check(g, *({"keep": np.array(keep, bool)} for keep in ([1, 0, 0, 1, 1], [0, 1], [0, 0], [])))


def unique(x, axis, is_sorted):
    _, firsts, runs, counts = np.unique(x, True, True, True, axis)
    order = np.arange(len(firsts)) if is_sorted else np.argsort(firsts)
    return np.take(x, firsts[order], axis), firsts[order], np.argsort(order)[runs.ravel()], counts[order]


@pytest.mark.parametrize(("axis", "is_sorted"), [(None, 1), (None, 0), (0, 0), (-1, 1)])
@gpus_when_full
def test_unique(compiler, axis, is_sorted):
    g = Graph()
    options = {} if axis is None else {"axis": axis}
    g.output(*g.op("Unique", g.input("x", ["m", 2, "n"]), sorted=is_sorted, outputs=4, **options))
    module = compiler.compile(g)
    inputs = [small_integers(*shape) // 5 for shape in [(37, 2, 1), (1, 2, 37), (1, 2, 1)]]
    if axis is None:
        inputs += [small_integers(9, 2, 31), normal(0, 2, 3), F32([[[np.nan, 1, np.nan], [np.inf, 1, -3]]])]
    for x in inputs:
        module.check({"x": x}, dict(zip(g.outputs, unique(x, axis, is_sorted), strict=True)))


def detections(batch, classes, count):
    """Boxes on a grid of whole numbers, with corners in either order, and scores that tie."""
    random = np.random.default_rng(count)
    corners = random.integers(0, 60, (batch, count, 2))
    boxes = np.concatenate([corners, corners + random.integers(-20, 21, corners.shape)], -1)
    return {"boxes": F32(boxes), "scores": F32(random.integers(-8, 200, (batch, classes, count)) / 200)}


@pytest.mark.parametrize("is_centered", [0, 1])
def test_non_max_suppression(compiler, is_centered):
    g = PeerGraph()
    boxes, scores = g.input("boxes", ["batch", "n", 4]), g.input("scores", ["batch", "classes", "n"])
    limits = g.input("most", [1], I64), g.input("overlap", [1]), g.input("least", [1])
    selected = g.op("NonMaxSuppression", boxes, scores, *limits, center_point_box=is_centered)
    g.output(selected, g.op("GatherND", scores, selected))
    runs = [
        ((2, 3, 41), 2**31, 0.25, 0.5),
        ((1, 2, 3000), 20, 0.5, 0.9),
        ((1, 2, 601), 5, 0.5, 0),  # the best scores are enough
        ((2, 1, 1201), 50, 0, 0),  # they run out
        ((1, 1, 601), 0, 0.5, 0),
        ((1, 1, 9), 0, 0.5, 0),
        ((2, 1, 9), 5, 0, 2),
    ]
    compiler.check(
        g,
        *(
            detections(*shape) | {"most": I64([most]), "overlap": F32([overlap]), "least": F32([least])}
            for shape, most, overlap, least in runs
        ),
    )


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_scores_that_decide_indices_stay_f32(compiler):
    """They differ by less than f16 can tell, and leave a branch on their way."""
    g = PeerGraph()
    features = g.given(1 + coordinates(1, 64, 64) / 2**23)
    product = g.subgraph(lambda b: b.op("MatMul", features, np.eye(64, dtype=F32)))
    scores = g.op(
        "If", g.given(np.bool_(True)), then_branch=product, else_branch=g.subgraph(lambda b: features)
    )
    g.output(g.op("NonMaxSuppression", detections(1, 1, 64)["boxes"], scores, [2]))
    compiler.check(g, flags=["--precision", "f16"])


def test_unique_integers_alone(compiler):
    g = Graph()
    g.output(g.op("Unique", g.input("x", ["rows", "n"], I64), name="y"))
    g.output(g.op("Unique", I64([3, -1, 3, 2**63 - 1, -(2**63)]), name="known"))
    module, known = compiler.compile(g), I64([-(2**63), -1, 3, 2**63 - 1])
    for shape in [(0, 3), (1, 1), (3, 11), (7, 101)]:
        x = np.random.default_rng(0).integers(-40, 40, shape) << 57
        module.check({"x": x}, {"y": np.unique(x), "known": known})


def test_non_max_suppression_with_inputs_left_out(cpu_compiler):
    g = PeerGraph()
    boxes, scores = g.input("boxes", [1, "n", 4]), g.input("scores", [1, 1, "n"])
    g.output(g.op("NonMaxSuppression", boxes, scores), g.op("NonMaxSuppression", boxes, scores, [2**63 - 1]))
    g.output(g.op("NonMaxSuppression", boxes, scores, [2**63 - 1], [0.5]))
    cpu_compiler.check(g, *(detections(1, 1, count) for count in (0, 1, 2000)))
