"""Maps whose rows do not suit a vector of floats: a few elements long, or made of bytes."""

import numpy as np
import pytest
from harness import Graph, coordinates, normal, small_integers


@pytest.mark.parametrize("width", [2, 3, 4])
def test_rows_of_a_few_elements_with_each_broadcast(vector_compiler, width):
    g = Graph()
    x, each_row = g.input("x", ["planes", "rows", width]), g.input("each_row", ["planes", "rows", 1])
    each_plane = g.input("each_plane", ["planes", 1, width])
    scaled = g.op("Mul", x, coordinates(width) + 1, name="scaled")
    g.output(scaled, g.op("Add", g.op("Sub", x, each_row), each_plane, name="moved"))
    module = vector_compiler.compile(g)
    for planes, rows in [(0, 3), (2, 0), (1, 1), (3, 5), (2, 16), (2, 17), (1, 30011)]:
        feeds = {
            "x": coordinates(planes, rows, width),
            "each_row": small_integers(planes, rows, 1),
            "each_plane": small_integers(planes, 1, width, seed=1),
        }
        moved = feeds["x"] - feeds["each_row"] + feeds["each_plane"]
        module.check(feeds, {"scaled": feeds["x"] * (coordinates(width) + 1), "moved": moved})


def test_affine_grids_of_any_size(vector_compiler):
    g = Graph()
    for rank in (2, 3):
        like = g.input(f"like{rank}", [2, 1, *"dhw"[-rank:]])
        g.output(g.op("AffineGrid", g.given(normal(2, rank, rank + 1)), g.op("Shape", like)))
    runs = [{"like2": normal(2, 1, 3, w), "like3": normal(2, 1, 2, 3, w)} for w in (2, 8, 17, 37)]
    vector_compiler.check(g, *runs)


def test_bytes_and_truths_around_a_wide_vector(vector_compiler):
    g = Graph()
    x, y = g.input("x", ["rows", "n"], np.uint8), g.input("y", ["m"], np.uint8)
    odd = g.op("Xor", g.input("flags", ["rows", "n"], bool), g.op("Less", x, y), name="odd")
    g.output(odd, g.op("Add", x, y, name="sum"))
    module = vector_compiler.compile(g)
    for n, m in [(0, 0), (1, 1), (31, 31), (33, 1), (63, 63), (64, 1), (65, 65), (70001, 70001)]:
        x, y = small_integers(3, n, dtype=np.uint8), small_integers(m, dtype=np.uint8, seed=1)
        flags = normal(3, n) > 0
        module.check({"x": x, "y": y, "flags": flags}, {"odd": flags ^ (x < y), "sum": x + y})


def test_a_bad_index_is_found_in_any_lane_and_for_a_whole_row(vector_compiler):
    g = Graph()
    x, indices = g.input("x", ["rows", "n"]), g.input("indices", ["rows", "n"], np.int64)
    g.output(g.op("GatherElements", x, indices, axis=1, name="elements"))
    g.output(g.op("Gather", x, g.input("which", ["k"], np.int64), name="whole"))
    module, x = vector_compiler.compile(g), coordinates(2, 19)
    feeds = {"x": x, "indices": np.tile(-1 - np.arange(19), (2, 1)), "which": np.array([1, -2, 1])}
    module.check(feeds, {"elements": x[:, ::-1], "whole": x[[1, 0, 1]]})
    assert "'whole': index out of range: 2" in module.error(feeds | {"which": np.array([0, 2])})
    for lane in range(19):
        bad = np.where(np.arange(19) == lane, 19, feeds["indices"])
        assert "'elements': index out of range: 19" in module.error(feeds | {"indices": bad})


def test_the_range_of_an_image_of_any_size(cpu_compiler):
    g = Graph()
    g.output(*g.op("DynamicQuantizeLinear", g.input("x", [1, 3, "height", "width"]), outputs=3))
    g.output(*g.op("DynamicQuantizeLinear", g.input("y", ["n", "c", "height", "width"]), outputs=3))
    runs = []
    for sides in [(1, 1), (31, 5), (33, 17), (70, 3)]:
        x = small_integers(1, 3, *sides)
        x[0, 1, -1, -1], x[0, 2, 0, 0] = 200, -55
        runs.append({"x": x, "y": -x})
    cpu_compiler.check(g, *runs)


@pytest.mark.parametrize(("op", "dtype"), [("Xor", np.bool_), ("Add", np.float32)])
def test_rows_that_join_only_in_some_runs(vector_compiler, op, dtype):
    g = Graph()
    g.output(g.op(op, g.input("a", ["n", "h", "w"], dtype), g.input("b", ["m", "i", "j"], dtype), name="y"))
    module = vector_compiler.compile(g)
    for shape in [(2, 19, 7), (2, 0, 7), (3, 5, 0), (2, 9001, 5)]:
        for kept in np.ndindex(2, 2, 2):
            other = [size if keeps else 1 for size, keeps in zip(shape, kept, strict=True)]
            x, y = ((coordinates(*each, dtype=np.int64) % 3).astype(dtype) for each in (shape, other))
            for a, b in [(x, y), (y, x)]:
                module.check({"a": a, "b": b}, {"y": a ^ b if op == "Xor" else a + b})
