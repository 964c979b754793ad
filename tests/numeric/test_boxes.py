"""Pooling over boxes, against ONNX Runtime."""

import numpy as np
import pytest
from harness import Graph, normal

ort = pytest.importorskip("onnxruntime")

IMAGES = normal(2, 19, 9, 13)
# Plain, partly outside, wholly outside, a point, on half pixels, and larger than the image.
BOXES = np.float32(
    [[1, 2, 7.3, 6], [-4, -3, 3, 2], [40, 40, 50, 50], [3, 3, 3, 3], [0.5, 2.5, 4.5, 7.5], [-9, -9, 30, 30]]
)
OWNERS = np.array([0, 1, 1, 0, 1, 0])


def check_against_runtime(compiler, g, *runs):
    module, session = compiler.compile(g), ort.InferenceSession(g.model().SerializeToString())
    for feeds in runs:
        module.check(feeds, dict(zip(g.outputs, session.run(None, feeds), strict=True)))
    return module


@pytest.mark.parametrize("opset", [10, 16])
def test_aligned_boxes(compiler, opset):
    g = Graph(opset)
    operands = g.input("x", IMAGES.shape), g.input("boxes", ["n", 4]), g.input("owners", ["n"], np.int64)
    old_way = {"coordinate_transformation_mode": "output_half_pixel"} if opset >= 16 else {}
    g.output(g.op("RoiAlign", *operands, name="plain"))
    g.output(g.op("RoiAlign", *operands, output_height=3, output_width=2, spatial_scale=0.5, **old_way))
    g.output(g.op("RoiAlign", *operands, output_height=2, output_width=9, sampling_ratio=2))
    g.output(g.op("RoiAlign", *operands, output_height=2, mode="max", sampling_ratio=1))
    runs = [{"x": IMAGES, "boxes": BOXES[:count], "owners": OWNERS[:count]} for count in (0, 6)]
    module = check_against_runtime(compiler, g, *runs)
    assert "index out of range" in module.error(runs[1] | {"owners": OWNERS + 1})


def test_maxima_of_boxes(compiler):
    g = Graph(13)
    x, boxes = g.input("x", IMAGES.shape), g.input("boxes", ["n", 5])
    g.output(g.op("MaxRoiPool", x, boxes, pooled_shape=[2, 3], name="plain"))
    g.output(g.op("MaxRoiPool", x, boxes, pooled_shape=[4, 1], spatial_scale=0.5))
    feeds = {"x": IMAGES, "boxes": np.column_stack([OWNERS, BOXES]).astype(np.float32)}
    module = check_against_runtime(compiler, g, feeds)
    assert "index out of range" in module.error(feeds | {"boxes": feeds["boxes"] + 1})


def test_coordinates_that_are_not_finite_reach_no_memory(cpu_compiler):
    g = Graph()
    boxes = np.float32([[np.nan] * 4, [0, 0, np.inf, 1], [-np.inf, 0, 1, 1], [1, 1, 1e30, 2], [1, 1, 2, 2]])
    g.output(g.op("RoiAlign", g.given(np.ones((1, 1, 4, 4), np.float32)), g.given(boxes), [0] * 5, name="y"))
    assert cpu_compiler.compile(g).run(g.feeds)["y"][-1] == 1
