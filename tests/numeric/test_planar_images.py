"""Images whose channels come first, as a graph's inputs and outputs have them, at sizes around each edge."""

import numpy as np
import pytest
from harness import Graph, coordinates, small_integers

SIDES = [(1, 1), (2, 15), (3, 16), (4, 17), (5, 31), (9, 33), (13, 7), (18, 67)]


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
def test_transposes_around_tiles_and_blocks(vector_compiler, dtype):
    g = Graph()
    g.output(g.op("Transpose", g.input("x", ["batch", "rows", "columns"], dtype), perm=[0, 2, 1], name="y"))
    module = vector_compiler.compile(g)
    for shape in [
        (0, 17, 17),
        (1, 0, 5),
        (1, 1, 1),
        (2, 15, 3),
        (2, 16, 16),
        (2, 17, 33),
        (1, 257, 129),
        (1, 530, 35),
    ]:
        x = (coordinates(*shape, dtype=np.int64) % 251).astype(dtype)
        module.check({"x": x}, {"y": x.transpose(0, 2, 1)})


def test_transposes_with_fused_work(vector_compiler):
    g = Graph()
    for shape in [(2, 5, 3, 7), (1, 17, 9, 31), (1, 33, 1, 259)]:
        x, bias = coordinates(*shape), coordinates(shape[1])
        moved = g.op("Transpose", g.given(x), perm=[0, 2, 3, 1])
        g.expect(g.op("Add", moved, bias), x.transpose(0, 2, 3, 1) + bias)
        padded = g.op("Transpose", g.op("Pad", g.given(x), [0, 0, 1, 2, 0, 0, 0, 1]), perm=[0, 2, 3, 1])
        g.expect(padded, np.pad(x, [(0, 0), (0, 0), (1, 0), (2, 1)]).transpose(0, 2, 3, 1))
    vector_compiler.check(g)


def rearranged(x):
    results = {
        mode: np.pad(x, [(0, 0), (1, 2), (3, 2)], mode) for mode in ("constant", "reflect", "edge", "wrap")
    }
    return results | {"tiled": np.tile(x, [1, 2, 3])}


def rearrange(g, x):
    modes = ("constant", "reflect", "edge", "wrap")
    g.output(*(g.op("Pad", x, [0, 1, 3, 0, 2, 2], mode=mode, name=mode) for mode in modes))
    g.output(g.op("Tile", x, [1, 2, 3], name="tiled"))


def test_padded_and_repeated_rows_of_any_length(vector_compiler):
    g = Graph()
    rearrange(g, g.input("x", ["planes", "height", "width"]))
    module = vector_compiler.compile(g)
    for shape in [(0, 2, 9), (1, 1, 70001), (37, 61, 29), *((2, *sides) for sides in SIDES)]:
        module.check({"x": coordinates(*shape)}, rearranged(coordinates(*shape)))


@pytest.mark.parametrize("width", [9, 16, 33])
def test_padded_and_repeated_rows_of_fixed_length(vector_compiler, width):
    g, x = Graph(), coordinates(2, 3, width)
    rearrange(g, g.given(x))
    vector_compiler.compile(g).check(g.feeds, rearranged(x))


def test_padding_around_empty_rows(vector_compiler):
    g = Graph()
    g.expect(
        g.op("Pad", g.input("x", ["height", "width"]), [0, 1, 0, 2], 7.0), np.full((3, 3), 7, np.float32)
    )
    vector_compiler.check(g, {"x": np.zeros((3, 0), np.float32)})


@pytest.mark.parametrize(
    ("channels", "filters", "groups", "size", "stride"),
    [(9, 9, 9, 7, 1), (8, 8, 8, 3, 2), (17, 9, 1, 3, 1), (16, 16, 2, 3, 2), (3, 13, 1, 5, 2)],
)
def test_convolutions(vector_compiler, channels, filters, groups, size, stride):
    g = Graph()
    x, weights = (
        g.input("x", ["batch", channels, "height", "width"]),
        small_integers(filters, channels // groups, size, size),
    )
    settings = {"group": groups, "pads": [size // 2] * 4, "strides": [stride] * 2}
    g.output(g.op("Conv", x, weights, small_integers(filters), **settings))
    vector_compiler.check(g, *({"x": small_integers(1 + h % 2, channels, h, w)} for h, w in SIDES))


def test_a_signal_of_one_channel(vector_compiler):
    g = Graph()
    g.output(g.op("Conv", g.input("x", ["batch", 1, "length"]), small_integers(25, 1, 10), strides=[5]))
    vector_compiler.check(g, *({"x": small_integers(2, 1, length)} for length in (10, 164, 165, 170, 5347)))


def test_a_convolution_into_a_norm(vector_compiler):
    g = Graph()
    y = g.op("Conv", g.input("x", [2, 8, "height", "width"]), small_integers(17, 8, 3, 3), pads=[1] * 4)
    g.output(g.op("InstanceNormalization", y, coordinates(17), coordinates(17)))
    vector_compiler.check(g, *({"x": small_integers(2, 8, *sides)} for sides in SIDES[1:]))


@pytest.mark.parametrize("channels", [16, 37])
def test_samples_of_many_channels(vector_compiler, channels):
    """Each channel alone, which is sampled in another way, is the reference."""

    def sample(count):
        g = Graph(opset=21)
        x, boxes = g.input("x", [2, count, "height", "width"]), g.input("boxes", ["count", 5])
        corners = g.op("Slice", boxes, [1], [5], [1])
        images = g.op("Cast", g.op("Gather", boxes, np.int64(0), axis=1), to=7)
        g.output(g.op("RoiAlign", x, corners, images, output_height=3, output_width=5, name="aligned"))
        g.output(g.op("MaxRoiPool", x, boxes, pooled_shape=[3, 5], name="pooled"))
        g.output(g.op("GridSample", x, g.input("grid", [2, "rows", 7, 2]), name="sampled"))
        return vector_compiler.compile(g)

    whole, single = sample(channels), sample(1)
    x = small_integers(2, channels, 11, 13)
    for count in (0, 1, 7):
        boxes = np.float32([[i % 2, i, 7 - i, 2 * i + 1.5, 12] for i in range(count)]).reshape(count, 5)
        feeds = {"boxes": boxes, "grid": small_integers(2, count, 7, 2) / np.float32(3.3)}
        results = whole.run(feeds | {"x": x})
        for channel in (0, 15, channels - 1):
            part = slice(channel, channel + 1)
            single.check(feeds | {"x": x[:, part].copy()}, {name: y[:, part] for name, y in results.items()})


@pytest.mark.parametrize("placement", ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"])
def test_whole_factors_repeat_the_nearest_sample(vector_compiler, placement):
    g = Graph(opset=19)
    g.input("x", [1, 2, "height", "width"])
    factors = {"round_prefer_floor": (3, 2), "round_prefer_ceil": (2, 4)}
    for rounding, (down, across) in factors.items():
        settings = {"coordinate_transformation_mode": placement, "nearest_mode": rounding, "name": rounding}
        g.output(g.op("Resize", "x", None, np.float32([1, 1, down, across]), **settings))
    module = vector_compiler.compile(g)
    for sides in SIDES:
        x = coordinates(1, 2, *sides)
        module.check(
            {"x": x}, {name: x.repeat(down, 2).repeat(across, 3) for name, (down, across) in factors.items()}
        )


def test_large_windows_over_padded_planes(vector_compiler):
    g = Graph()
    x = g.input("x", [1, 9, "height", "width"])
    filters, pads = small_integers(9, 1, 7, 5), [3, 1, 3, 3]
    residual = g.op("CumSum", x, 1)  # which the convolution may overwrite
    g.output(g.op("Conv", x, filters, group=9, pads=pads))
    g.output(
        g.op("Relu", g.op("CumSum", g.op("Add", g.op("Conv", x, -filters, group=9, pads=pads), residual), 1))
    )
    g.output(g.op("Conv", g.given(small_integers(1, 9, 13, 19)), filters, group=9, pads=pads))
    vector_compiler.check(
        g, *({"x": small_integers(1, 9, *sides)} for sides in [*SIDES[:6], (8, 3), (17, 18)])
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_transposes_to_few_columns_and_to_whole_pages(vector_compiler, dtype):
    g = Graph()
    g.output(g.op("Transpose", g.input("x", ["rows", "columns"], dtype), name="y"))
    module = vector_compiler.compile(g)
    for shape in [(24, 1031), (65, 67), (4095, 19), (4096, 19), (1024, 259)]:
        x = (coordinates(*shape, dtype=np.int64) % 251).astype(dtype)
        module.check({"x": x}, {"y": x.T})


def test_large_windows_over_planes_of_short_rows(vector_compiler):
    g = Graph()
    for channels, height, width, pad in [(32, 11, 17, 3), (31, 7, 9, 3), (16, 13, 25, 0)]:
        x, filters = small_integers(2, channels, height, width), small_integers(channels, 1, 7, 7)
        g.output(g.op("Conv", g.given(x), filters, small_integers(channels), group=channels, pads=[pad] * 4))
    vector_compiler.check(g)
