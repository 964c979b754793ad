"""Ops that move elements. Each input element is its own position."""

import itertools

import numpy as np
import pytest
from harness import Graph, coordinates

END = 2**63 - 1


def test_every_transpose(compiler):
    g = Graph()
    x = g.given(coordinates(3, 17, 9))
    g.output(*(g.op("Transpose", x, perm=order) for order in itertools.permutations(range(3))))
    g.output(g.op("Transpose", g.given(coordinates(33, 65, dtype=np.int16))))
    compiler.check(g)


def test_chains_of_reshapes_and_transposes(compiler):
    g = Graph()
    x = g.input("x", ["n", 6, 10])
    mixed = g.op("Reshape", g.op("Transpose", x, perm=[0, 2, 1]), [0, 4, 15])
    g.output(g.op("Reshape", g.op("Transpose", mixed), [-1, 5]), g.op("Flatten", mixed, axis=-1))
    g.output(g.op("Squeeze", g.op("Unsqueeze", mixed, [-1, 1]), [1]), g.op("Tile", mixed, [2, 1, 3]))
    compiler.check(g, *({"x": coordinates(n, 6, 10)} for n in (1, 7)))


SLICES = [
    (9, 0, -3),
    (-1, -END, -1),
    (END, -END - 1, -2),
    (2, END, 3),
    (-4, -1, 1),
    (5, 2, 1),
    (-99, 99, 4),
    (3, 7, -1),
    (1, 9, END),
]


@pytest.mark.parametrize("size", [10, "n"])
def test_slices(compiler, size):
    g = Graph()
    x = g.input("x", [3, size])
    g.output(*(g.op("Slice", x, [start], [end], [-1], [step]) for start, end, step in SLICES))
    module = compiler.compile(g)
    for n in [10] if size == 10 else [0, 1, 4, 10, 37]:
        data = coordinates(3, n)
        module.check(
            {"x": data}, {name: data[:, slice(*s)] for name, s in zip(g.outputs, SLICES, strict=True)}
        )


def test_concat_and_split(compiler):
    g = Graph()
    a, b = g.input("a", [2, "m", 5]), g.input("b", [2, "n", 5])
    joined = g.op("Concat", a, -coordinates(2, 3, 5), b, np.zeros((2, 0, 5), np.float32), a, axis=1)
    g.output(joined, g.op("Concat", a, a, axis=-1), *g.op("Split", joined, [1, 4], axis=2, outputs=2))
    g.output(*g.op("Split", joined, axis=2, num_outputs=3, outputs=3))
    sizes = [(0, 0), (0, 2), (1, 0), (7, 18)]
    compiler.check(g, *({"a": coordinates(2, m, 5), "b": coordinates(2, n, 5) + 1000} for m, n in sizes))


def test_padding_modes(compiler):
    g = Graph()
    x = g.input("x", ["m", "n"])
    modes = ("constant", "reflect", "edge", "wrap")
    g.output(*(g.op("Pad", x, [1, 4, 2, 0], mode=mode, name=mode) for mode in modes))
    g.output(g.op("Pad", x, [-1, 2], 9.0, [-1], name="cropped"))
    module = compiler.compile(g)
    for size in [(1, 1), (2, 3), (5, 17)]:
        data = coordinates(*size)
        expected = {mode: np.pad(data, [(1, 2), (4, 0)], mode) for mode in modes}
        module.check(
            {"x": data}, expected | {"cropped": np.pad(data[:, 1:], [(0, 0), (0, 2)], constant_values=9)}
        )


def test_blocks_and_triangles(compiler):
    g = Graph()
    x = g.given(coordinates(2, 8, 4, 6))
    g.output(*(g.op("DepthToSpace", x, blocksize=2, mode=mode) for mode in ("DCR", "CRD")))
    g.output(
        g.op("SpaceToDepth", x, blocksize=2),
        g.op("Trilu", x),
        g.op("Trilu", x, g.given(np.int64(-1)), upper=0),
    )
    compiler.check(g)


def test_old_opsets_take_attributes(cpu_compiler):
    g = Graph(opset=9)
    data = coordinates(2, 1, 6)
    x = g.given(data)
    g.expect(g.op("Slice", x, starts=[1, -4], ends=[9, -1], axes=[0, 2]), data[1:, :, -4:-1])
    g.expect(g.op("Pad", x, pads=[0, 0, 1, 0, 0, 0], value=7.0), np.insert(data, 0, 7, axis=2))
    g.expect(g.op("Unsqueeze", g.op("Squeeze", x, axes=[1]), axes=[0]), data.reshape(1, 2, 6))
    g.expect(g.op("Split", x, axis=2, split=[2, 4], outputs=2)[1], data[..., 2:])
    g.expect(g.op("Clip", x, max=4.0), np.minimum(data, 4))
    cpu_compiler.check(g)
