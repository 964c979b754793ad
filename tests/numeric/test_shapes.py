"""Sizes that the graph computes from other sizes."""

import numpy as np
from harness import Graph, coordinates, normal
from onnx import TensorProto, numpy_helper


def size(g, x, axis):
    return g.op("Gather", g.op("Shape", x), axis)


def pack(g, *sizes):
    return g.op("Concat", *(g.op("Unsqueeze", s, [0]) for s in sizes), axis=0)


def output_shapes(module):
    return [output["shape"] for output in module.descriptor()["outputs"]]


def test_reshapes_keep_plain_dimensions(cpu_compiler):
    g = Graph()
    x = g.input("x", ["batch", "seq", 12])
    batch, seq = size(g, x, 0), size(g, x, -2)
    flat = g.op("Reshape", x, pack(g, g.op("Mul", batch, seq), -1))
    g.output(g.op("Reshape", flat, pack(g, batch, -1, 3, g.op("Div", size(g, x, 2), 3))))
    g.output(
        g.op("Reshape", g.op("Reshape", x, [-1, 4]), pack(g, -1, seq, 12)), g.op("Reshape", x, [0, 0, 2, -1])
    )
    module = cpu_compiler.check(g, {"x": coordinates(2, 5, 12)}, {"x": coordinates(1, 1, 12)})
    assert output_shapes(module) == [["batch", "seq", 3, 4], ["batch", "seq", 12], ["batch", "seq", 2, 6]]


def test_a_slice_of_a_position_table_keeps_plain_dimensions(cpu_compiler):
    g = Graph()
    x = g.input("x", ["batch", "seq"])
    positions = g.op("Slice", coordinates(1, 16), [0], pack(g, size(g, x, 1)), [1])
    g.output(g.op("Add", x, positions, name="embed"))
    module = cpu_compiler.check(g, *({"x": normal(2, seq)} for seq in (0, 1, 16)))
    assert output_shapes(module) == [["batch", "seq"]]
    message = module.error({"x": normal(1, 17)})
    assert "embed" in message
    assert "seq" in message


def test_a_later_node_pins_down_a_broadcast(cpu_compiler):
    g = Graph()
    masked = g.op("Add", g.input("scores", [3, "keys"]), g.input("mask", [1, "total"]))
    g.output(masked, g.op("MatMul", masked, g.input("values", ["keys", 4])))
    runs = [{"scores": normal(3, 5), "mask": normal(1, total), "values": normal(5, 4)} for total in (1, 5)]
    module = cpu_compiler.check(g, *runs)
    assert output_shapes(module)[0] == [3, "keys"]
    module.error({"scores": normal(3, 1), "mask": normal(1, 5), "values": normal(1, 4)})


def test_expand_as_pytorch_writes_it(cpu_compiler):
    g = Graph()
    wanted = pack(g, size(g, g.input("x", ["batch", 2]), 0), -1, -1)
    ones = g.op("ConstantOfShape", g.op("Shape", wanted), value=numpy_helper.from_array(np.int64([1])))
    shape = g.op("Where", g.op("Equal", wanted, g.op("Mul", ones, -1)), ones, wanted)
    g.output(g.op("Expand", coordinates(1, 3, 4), shape))
    module = cpu_compiler.check(g, {"x": normal(5, 2)})
    assert output_shapes(module) == [["batch", 3, 4]]


def test_sizes_as_data(compiler):
    g = Graph()
    x = g.input("x", ["m", "n"])
    m, n = size(g, x, 0), size(g, x, 1)
    real = g.op("Cast", n, to=TensorProto.FLOAT)
    g.output(g.op("Shape", x), g.op("Size", x), g.op("Div", x, g.op("Sqrt", real)), g.op("Less", m, n))
    g.output(g.op("Range", m, g.op("Add", m, n), 1), g.op("Range", n, m, -2), g.op("Range", 0.0, real, 1.0))
    g.output(
        g.op("ConstantOfShape", pack(g, n, 2)), g.op("Mod", g.op("Sub", m, n), 3), g.op("EyeLike", x, k=1)
    )
    compiler.check(g, *({"x": normal(*shape)} for shape in [(0, 1), (3, 8), (9, 2)]))


def test_arithmetic_on_sizes(cpu_compiler):
    g = Graph()
    x = g.input("x", ["n"])
    n = size(g, x, 0)
    real = g.op("Cast", n, to=TensorProto.FLOAT)
    lengths = {
        g.op("Cast", g.op("Floor", g.op("Mul", real, 1.5)), to=TensorProto.INT64): lambda n: n * 3 // 2,
        g.op("Cast", g.op("Ceil", g.op("Div", real, 7.0)), to=TensorProto.INT64): lambda n: -(-n // 7),
        g.op("Add", g.op("Div", g.op("Sub", n, 9), 4), 2): lambda n: int((n - 9) / 4) + 2,
        g.op("Mod", g.op("Sub", 4, g.op("Mod", n, 4)), 4): lambda n: -n % 4,
        g.op("Where", g.op("Greater", n, 5), 2, n): lambda n: 2 if n > 5 else n,
        g.op("ReduceProd", pack(g, n, 2, n), keepdims=0): lambda n: 2 * n * n,
        g.op("Min", n, 6): lambda n: min(n, 6),
    }
    g.output(*(g.op("ConstantOfShape", pack(g, length)) for length in lengths))
    module = cpu_compiler.compile(g)
    for length in (0, 1, 5, 7, 14, 15):
        zeros = [np.zeros(function(length), np.float32) for function in lengths.values()]
        module.check({"x": normal(length)}, dict(zip(g.outputs, zeros, strict=True)))


def test_slices_at_computed_positions(compiler):
    g = Graph()
    x, n = g.input("x", ["m"]), size(g, g.input("y", ["n"]), 0)
    g.output(
        g.op("Slice", x, pack(g, g.op("Neg", n)), [2**63 - 1]),
        g.op("Slice", x, [1], pack(g, g.op("Sub", n, 3))),
    )
    compiler.check(
        g, *({"x": coordinates(m), "y": normal(n)} for m, n in [(9, 0), (9, 2), (9, 7), (2, 7), (0, 1)])
    )


def test_a_shape_that_any_ops_compute_from_constants(cpu_compiler):
    g = Graph()
    shape = g.op("MatMul", np.int64([[1, 1], [1, 0]]), np.int64([2, 1]))
    g.output(g.op("Reshape", g.given(coordinates(6)), shape))
    g.output(g.op("Tile", g.given(coordinates(2)), g.op("ArgMax", np.arange(100.0) % 7)))
    cpu_compiler.check(g)


def test_a_reshape_that_does_not_divide_is_an_error(cpu_compiler):
    g = Graph()
    g.output(g.op("Reshape", g.input("x", ["n"]), [-1, 4], name="fours"))
    module = cpu_compiler.check(g, {"x": coordinates(8)})
    assert "fours" in module.error({"x": coordinates(9)})


def test_a_position_table_is_sliced_after_a_cache(cpu_compiler):
    g = Graph()
    x = g.input("x", ["seq"])
    past = g.op("Shape", g.input("cache", ["past"]))
    g.output(g.op("Add", x, g.op("Slice", coordinates(16), past, g.op("Add", past, g.op("Shape", x)))))
    module = cpu_compiler.check(
        g, *({"x": normal(seq), "cache": normal(past)} for seq, past in [(3, 0), (1, 15)])
    )
    assert output_shapes(module) == [["seq"]]
    module.error({"x": normal(2), "cache": normal(16)})


def test_a_long_chain_of_slices(cpu_compiler):
    g = Graph()
    x = g.input("x", ["n"])
    for _ in range(20):
        x = g.op("Slice", g.op("Slice", x, [1], [2**63 - 1]), [0], [-1])
    g.output(x)
    cpu_compiler.check(g, {"x": coordinates(47)}, {"x": coordinates(9)})


def test_a_zero_that_is_computed_from_dimensions_copies_a_size(compiler):
    g = Graph()
    x, other = g.input("x", ["rows", 3, 4]), g.op("Shape", g.input("other", ["length"]))
    rows = g.op("Shape", x, end=1)
    for size in (other, g.op("Mod", rows, [3]), g.op("Div", rows, [4]), g.op("Mul", rows, other)):
        g.output(g.op("Reshape", x, g.op("Concat", size, [-1], axis=0)))
    g.output(g.op("Reshape", x, g.op("Concat", [-1], other, [2], axis=0)))
    sizes = [(2, 0), (3, 2), (4, 0)]
    compiler.check(g, *({"x": coordinates(rows, 3, 4), "other": coordinates(n)} for rows, n in sizes))


def test_an_empty_input_gets_the_specified_shape_or_an_error(cpu_compiler):
    def reshaped(*flags):
        g = Graph()
        x = g.input("x", ["rows", "length", 2])
        g.output(g.op("Reshape", x, g.op("Concat", g.op("Shape", x, start=1, end=2), [-1], axis=0), name="y"))
        return cpu_compiler.compile(g, *flags)

    empty = {"x": coordinates(3, 0, 2)}
    assert "a computed size of 0 would copy" in reshaped().error(empty)
    assert reshaped("--dim", "length=0").run(empty)["y"].shape == (3, 0)
    assert reshaped().run({"x": coordinates(0, 3, 2)})["y"].shape == (3, 0)


def test_sizes_that_split_and_join_the_inputs_own_stay_plain(cpu_compiler):
    g = Graph()
    x = g.input("x", ["batch", "seq", 8])
    batch, seq = (g.op("Shape", x, start=i, end=i + 1) for i in range(2))
    for sizes in ([seq, batch, [-1]], [g.op("Mul", batch, seq), [8]], [[2], batch, seq, [4]]):
        x = g.op("Reshape", x, g.op("Concat", *sizes, axis=0))
    g.output(x)
    assert cpu_compiler.compile(g).descriptor()["outputs"][0]["shape"] == [2, "batch", "seq", 4]


def test_diagonals_at_any_offset(cpu_compiler):
    g, offsets = Graph(), {"below": -3, "above": 17, "last": 2**63 - 1, "first": -(2**63)}
    x = g.input("x", ["rows", "columns"])
    g.output(*(g.op("EyeLike", x, k=k, name=name) for name, k in offsets.items()))
    module = cpu_compiler.compile(g)
    for shape in [(0, 3), (1, 1), (19, 37)]:
        eyes = {name: np.eye(*shape, max(min(k, 99), -99), np.float32) for name, k in offsets.items()}
        module.check({"x": np.ones(shape, np.float32)}, eyes)
