"""Resize and GridSample, in each mode."""

import numpy as np
import pytest
from harness import Graph, coordinates, normal

PLACEMENTS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
EMPTY = np.float32([])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_each_placement(compiler, mode):
    g = Graph()
    x = g.given(normal(1, 2, 4, 7))
    for placement in PLACEMENTS:
        options = {"mode": mode, "coordinate_transformation_mode": placement}
        g.output(
            g.op("Resize", x, None, [1, 1, 2.0, 0.6], **options),
            g.op("Resize", x, None, None, [1, 2, 3, 18], **options),
        )
    compiler.check(g)


def test_places_between_two_inputs_round_as_asked(compiler):
    g = Graph()
    x = g.given(coordinates(3, dtype=np.int32))
    results = {
        "round_prefer_floor": [1, 1, 2, 2, 3, 3],
        "round_prefer_ceil": [1, 2, 2, 3, 3, 3],
        "floor": [1, 1, 2, 2, 3, 3],
        "ceil": [1, 2, 2, 3, 3, 3],
    }
    for rounding, result in results.items():
        y = g.op(
            "Resize", x, None, None, [6], nearest_mode=rounding, coordinate_transformation_mode="asymmetric"
        )
        g.expect(y, np.int32(result))
    compiler.check(g)


def test_filters_and_crops(compiler):
    g = Graph()
    x = g.given(normal(9, 11))
    for mode in ("linear", "cubic"):
        g.output(g.op("Resize", x, None, None, [4, 3], mode=mode, antialias=1))
        g.output(g.op("Resize", x, None, [0.4, 1.5], mode=mode, antialias=1, exclude_outside=1))
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 10.0}
    g.output(g.op("Resize", x, [0.2, -0.3, 0.7, 1.2], None, [5, 7], mode="linear", **crop))
    g.output(
        g.op(
            "Resize", x, None, None, [5, 5], axes=[1, 0], keep_aspect_ratio_policy="not_larger", mode="linear"
        )
    )
    compiler.check(g)


def test_dynamic_sizes(compiler):
    g = Graph()
    x, like = g.input("x", [1, 2, "h", "w"]), g.input("like", ["rows", "columns"])
    sizes = g.op("Concat", g.op("Shape", x, end=2), g.op("Shape", like), axis=0)
    g.output(
        g.op("Resize", x, None, None, sizes, mode="linear"),
        g.op("Resize", x, None, [1, 1, 1.5, 2], mode="cubic"),
    )
    g.output(g.op("Resize", x, None, None, sizes, mode="linear", antialias=1))
    g.output(
        g.op(
            "Resize",
            x,
            None,
            [1, 1, 2.0, 3],
            nearest_mode="floor",
            coordinate_transformation_mode="asymmetric",
        )
    )
    runs = [
        {"x": normal(1, 2, *old), "like": normal(*new)} for old, new in [((3, 5), (7, 2)), ((1, 9), (2, 19))]
    ]
    compiler.check(g, *runs)


def test_old_opsets(cpu_compiler):
    x = coordinates(1, 1, 2, 3)
    forms = {
        7: lambda g: g.op("Upsample", g.given(x), scales=[1.0, 1.0, 2.0, 2.0]),
        9: lambda g: g.op("Upsample", g.given(x), [1, 1, 2.0, 2]),
        10: lambda g: g.op("Resize", g.given(x), [1, 1, 2.0, 2]),
        11: lambda g: g.op("Resize", g.given(x), EMPTY, EMPTY, g.op("Concat", [1, 1], [4, 6], axis=0)),
    }
    for opset, form in forms.items():
        g = Graph(opset)
        g.expect(form(g), x.repeat(2, 2).repeat(2, 3))
        cpu_compiler.check(g)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_sampling_on_an_affine_grid(compiler, mode):
    g = Graph()
    x = g.given(normal(2, 3, 5, 4), ["n", 3, "h", "w"])
    for aligned, padding in enumerate(["zeros", "border", "reflection"]):
        grid = g.op("AffineGrid", g.given(normal(2, 2, 3)), [2, 3, 3, 7], align_corners=aligned % 2)
        g.output(g.op("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=aligned % 2))
    compiler.check(g)


def test_interpolated_integers_round_and_saturate(compiler):
    g = Graph()
    x = np.array([[0, 255, 255, 0, 7], [3, 100, 31, 250, 1]])
    for dtype, mode in [(np.uint8, "cubic"), (np.uint8, "linear"), (np.int32, "linear")]:
        g.output(g.op("Resize", g.given(x.astype(dtype)), None, None, [2, 15], mode=mode))
    compiler.check(g)


@pytest.mark.parametrize("placement", ["align_corners", "tf_crop_and_resize"])
def test_corners_meet_where_a_scale_leaves_a_fraction(compiler, placement):
    g = Graph()
    x, scale = g.given(np.arange(7, dtype=np.float32)), np.float32([0.5])
    for scales in (scale, g.given(scale)):
        y = g.op("Resize", x, [0.0, 1.0], scales, mode="linear", coordinate_transformation_mode=placement)
        g.expect(y, np.float32([0, 3, 6]))
    compiler.check(g)


def test_a_size_is_the_exact_product_rounded_down(compiler):
    g = Graph()
    scales = np.float32([[1.3], [0.7], [1 / 3], [1.1], [1e-30]])
    fixed, dynamic = g.given(normal(90)), g.input("x", ["length"])
    results = [
        g.op("Resize", x, None, given)
        for scale in scales
        for x, given in [(fixed, scale), (dynamic, scale), (dynamic, g.given(scale))]
    ]
    g.output(g.op("Concat", *(g.op("Shape", y) for y in results), axis=0))
    module = compiler.compile(g)
    for length in (10, 90, 1000):
        sizes = np.int64(scales.astype(float) * [90, length, length]).ravel()
        module.check(g.feeds | {"x": normal(length)}, {g.outputs[0]: sizes})
