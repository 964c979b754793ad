"""If, Loop and Scan."""

import numpy as np
import pytest
from harness import Graph, PeerGraph, coordinates, gpus_when_full, normal
from onnx import TensorProto

F32, I64, BOOL = np.float32, np.int64, np.bool_
YES, NO = BOOL(True), BOOL(False)


def choose(g, condition, then, otherwise, **options):
    return g.op("If", condition, then_branch=g.subgraph(then), else_branch=g.subgraph(otherwise), **options)


def loop_body(g, build, *carried):
    return g.subgraph(build, I64, BOOL, *carried, scalars=2)


def size(g, x, axis):
    return g.op("Gather", g.op("Shape", x), axis)


def host_ops(compiler, graph, *flags):
    """The text of the imported model."""
    folder = compiler.folder / f"dump{compiler.count}"
    compiler.compile(graph, "--dump-ir", folder, *flags)
    return min(folder.rglob("*.mlir")).read_text()


def test_branches_give_different_shapes(compiler):
    g = PeerGraph()
    x, weights = g.input("x", ["n", 5]), g.constant(normal(5, 5))
    y, z, same = choose(
        g,
        g.input("flag", [], BOOL),
        lambda b: (b.op("Concat", x, x, axis=0), b.op("MatMul", x, weights), x),
        lambda b: (b.op("Slice", x, [1], [3], [1]), b.op("Relu", b.op("MatMul", x, weights)), x),
        outputs=3,
    )
    g.output(y, g.op("ReduceSum", y, [0]), g.op("Add", z, same), g.op("Shape", y))
    compiler.check(g, *({"x": normal(n, 5), "flag": flag} for n in (0, 3) for flag in (YES, NO)))


def test_a_condition_on_sizes_reads_nothing_back(cpu_compiler):
    g = PeerGraph()
    x = g.input("x", ["n"])
    is_long = g.op("Greater", size(g, x, 0), 3)
    y, shape = choose(g, is_long, lambda b: (b.op("Neg", x), [2, 3]), lambda b: (x, [6, 1]), outputs=2)
    g.output(y, g.op("Reshape", coordinates(6), shape))
    cpu_compiler.check(g, {"x": normal(3)}, {"x": normal(4)})
    text = host_ops(cpu_compiler, g)
    assert "tw.branch" in text
    assert "tw.read_sizes" not in text
    assert "tw.branch" not in host_ops(cpu_compiler, g, "--dim", "n=4..9")


def test_a_branch_that_does_not_fit_fails_only_if_taken(compiler):
    g = Graph()
    x, flag = g.input("x", ["n"]), g.input("flag", [1], BOOL)
    rows = choose(
        g, flag, lambda b: b.op("Reshape", x, [2, 3], name="six"), lambda b: b.op("Unsqueeze", x, [0])
    )
    never = choose(
        g,
        g.input("wrong", [], BOOL),
        lambda b: b.op("MatMul", normal(2, 3), normal(4, 2), name="bad"),
        lambda b: x,
    )
    g.output(rows, never)
    module = compiler.compile(g)
    for n, taken, shape in [(6, True, (2, 3)), (5, False, (1, 5))]:
        feeds = {"x": coordinates(n), "flag": BOOL([taken]), "wrong": NO}
        module.check(feeds, {rows: coordinates(*shape), never: coordinates(n)})
    assert "'six'" in module.error({"x": coordinates(5), "flag": BOOL([True]), "wrong": NO})
    assert "'bad'" in module.error({"x": coordinates(6), "flag": BOOL([True]), "wrong": YES})


def test_what_a_branch_learns_stays_inside(cpu_compiler):
    g = PeerGraph()
    x, y, k = g.input("x", ["m"]), g.input("y", ["n"]), g.input("k", [1], I64)
    total, short = g.op("Add", x, y), g.op("Sub", g.op("Shape", x), [3])

    def demanding(b):
        """It needs the broadcast size to be m, m to be at least 3, and k not to be negative."""
        parts = b.op("ConstantOfShape", short), b.op("Tile", x, k), b.op("Cast", short, to=TensorProto.FLOAT)
        return b.op("Concat", b.op("Unsqueeze", b.op("MatMul", total, x), [0]), *parts, axis=0)

    g.output(
        choose(g, g.input("flag", [], BOOL), demanding, lambda b: b.op("Cast", short, to=TensorProto.FLOAT))
    )
    g.output(
        total,
        short,
        g.op("Slice", coordinates(9), short, [9]),
        g.op("Pad", y, g.op("Concat", k, [2], axis=0)),
    )
    cpu_compiler.check(
        g,
        {"x": normal(4), "y": normal(4), "k": I64([2]), "flag": YES},
        {"x": normal(1), "y": normal(5), "k": I64([-1]), "flag": NO},
    )


@gpus_when_full
def test_buffers_of_a_branch_that_is_not_taken_may_have_any_size(compiler):
    g = PeerGraph()
    x = g.input("x", ["n", 8])
    before = g.op("MatMul", x, normal(8, 8))

    def shorter(b):
        shape = b.op("Sub", b.op("Shape", x), [20, 0])
        rows = b.op("Add", b.op("ConstantOfShape", shape), b.op("ReduceSum", before, [0]))
        return b.op("ReduceSum", b.op("MatMul", b.op("MatMul", rows, normal(8, 64)), normal(64, 8)), [0])

    is_long = g.op("Greater", size(g, x, 0), 20)
    y = choose(g, is_long, shorter, lambda b: b.op("ReduceMax", b.op("MatMul", before, normal(8, 8)), [0]))
    g.output(g.op("Add", g.op("MatMul", before, normal(8, 8)), y))
    compiler.check(g, {"x": normal(23, 8)}, {"x": normal(2, 8)}, atol=1e-3)


def test_branches_of_different_rank(cpu_compiler):
    """As PyTorch exports squeeze(1)."""

    def squeezing(shape, by_input=False):
        g = Graph()
        x = g.input("x", shape)
        is_one = g.input("flag", [], BOOL) if by_input else g.op("Equal", size(g, x, 1), 1)
        g.output(choose(g, is_one, lambda b: b.op("Squeeze", x, [1]), lambda b: x, name="maybe"))
        return g

    cpu_compiler.check(squeezing(["n", 1]), {"x": normal(3, 1)})
    cpu_compiler.check(squeezing(["n", 4]), {"x": normal(3, 4)})
    cpu_compiler.check(squeezing(["n", "c"]), {"x": normal(3, 2)}, flags=["--dim", "c=2..8"])
    message = cpu_compiler.check(squeezing(["n", "c"]), {"x": normal(3, 1)}).error({"x": normal(3, 2)})
    assert all(part in message for part in ("'maybe'", "the shape [n]", "--dim"))
    assert cpu_compiler.error(squeezing(["n", 1], by_input=True)).endswith(" --const flag=FILE\n")


@gpus_when_full
def test_a_merged_decoder(compiler):
    """One If on whether there is a cache, whose branches share the weights."""
    g = PeerGraph()
    x, past, weights = (
        g.input("x", ["batch", "seq", 64]),
        g.input("past", ["batch", "past", 64]),
        normal(64, 64) / 8,
    )
    weights = g.constant(weights)

    def attend(b, cache):
        keys = b.op("MatMul", x, weights)
        keys = b.op("Concat", cache, keys, axis=1) if cache else keys
        scores = b.op("Softmax", b.op("MatMul", x, b.op("Transpose", keys, perm=[0, 2, 1])))
        return b.op("MatMul", scores, keys), keys

    flag = g.input("use_cache_branch", [1], BOOL)
    g.output(*choose(g, flag, lambda b: attend(b, past), lambda b: attend(b, None), outputs=2))
    runs = [(5, 0, False), (5, 1, False), (1, 5, True)]
    module = compiler.check(
        g, *({"x": normal(2, s, 64), "past": normal(2, p, 64), flag: BOOL([f])} for s, p, f in runs)
    )
    assert all(target["weight_bytes"] < 2 * 64 * 64 * 4 for target in module.descriptor()["targets"])


def test_a_tied_embedding_in_both_branches_is_stored_once(cpu_compiler):
    g = PeerGraph()
    ids, table = g.input("ids", ["n"], I64), g.constant(normal(4096, 64) / 8)

    def logits(activation):
        return lambda b: b.op("Gemm", b.op(activation, b.op("Gather", table, ids)), table, transB=1)

    g.output(choose(g, g.input("flag", [], BOOL), logits("Relu"), logits("Tanh")))
    module = cpu_compiler.check(g, *({"ids": I64([7, 4095]), "flag": flag} for flag in (YES, NO)))
    assert module.descriptor()["targets"][0]["weight_bytes"] == 4096 * 64 * 4


def test_subgraphs_are_sorted_and_have_their_own_initializers(cpu_compiler):
    g = Graph()
    x = g.input("x", [3])
    later = g.op("Exp", x)
    body = g.subgraph(lambda b: b.op("Mul", b.op("Add", later, coordinates(3)), 2.0))
    nodes = list(reversed(body.node))
    del body.node[:]
    body.node.extend(nodes)
    y = g.op("If", g.given(YES), then_branch=body, else_branch=g.subgraph(lambda b: x))
    g.nodes.reverse()
    g.expect(y, (np.exp(normal(3)) + coordinates(3)) * 2)
    cpu_compiler.check(g, {"x": normal(3)})


@pytest.mark.parametrize("depth", [32, 33])
def test_the_limit_on_nesting(cpu_compiler, depth):
    g = Graph()
    x, flag = g.input("x", [2]), g.input("flag", [], BOOL)

    def wrap(inner, level):
        """Protobuf's Python parser stops at a lower depth, so the fields are written by hand."""

        def field(number, data):
            length, size = b"", len(data)
            while size > 127:
                length, size = length + bytes([size & 127 | 128]), size >> 7
            return bytes([number << 3 | 2]) + length + bytes([size]) + data

        name = f"y{level}".encode()
        branches = [(b"then_branch", inner), (b"else_branch", field(12, field(1, b"x")))]
        attributes = b"".join(field(5, field(1, key) + field(6, graph)) for key, graph in branches)
        node = field(1, b"flag") + field(2, name) + field(4, b"If") + attributes
        graph = field(1, node) + field(12, field(1, name))
        return field(7, graph) if level == depth else graph

    inner = g.subgraph(lambda b: b.op("Neg", x)).SerializeToString()
    for level in range(1, depth + 1):
        inner = wrap(inner, level)
    model = g.model().SerializeToString() + inner
    if depth > 32:
        assert "limit of 32" in cpu_compiler.error(model)
    else:
        cpu_compiler.compile(model).check({x: coordinates(2), flag: YES}, {"y32": -coordinates(2)})


@gpus_when_full
def test_a_counted_loop(compiler):
    g = PeerGraph()
    x, weights = g.input("x", ["n", 4]), g.constant(normal(4, 4) / 2)

    def body(b, i, go, first, second, kept):
        step = b.op("Tanh", b.op("Add", b.op("MatMul", first, kept), b.op("Cast", i, to=TensorProto.FLOAT)))
        return go, second, step, kept, b.op("ReduceSum", step, [1]), i

    body = loop_body(g, body, F32, F32, F32)
    count, go = g.input("count", [], I64), g.input("go", [], BOOL)
    results = g.op("Loop", count, go, x, g.op("Neg", x), weights, body=body, outputs=5)
    g.output(*results)
    module = compiler.check(
        g, *({"x": normal(n, 4), "count": I64(c), "go": YES} for n, c in [(3, 1), (2, 7), (0, 2)])
    )
    for c, enters in [(0, YES), (-3, YES), (5, NO)]:
        untouched = [normal(3, 4), -normal(3, 4), normal(4, 4) / 2, np.zeros((0, 3, 1), F32), I64([])]
        module.check(
            {"x": normal(3, 4), "count": I64(c), "go": enters}, dict(zip(results, untouched, strict=True))
        )


def test_a_while_loop_whose_values_grow(compiler):
    g = PeerGraph()
    limit = g.input("limit", [])

    def body(b, i, go, keys, values, steps):
        keys = b.op("Concat", keys, b.op("Add", b.op("ReduceSum", keys, [0]), 1.0), axis=0)
        values = b.op("Concat", values, b.op("ReduceMax", keys, [0]), axis=0)
        total = b.op("ReduceSum", b.op("Mul", keys, values), keepdims=0)
        return b.op("Less", total, limit), keys, values, b.op("Add", steps, 2), total

    start = g.input("start", ["n", 3])
    body = loop_body(g, body, F32, F32, I64)
    g.output(*g.op("Loop", None, YES, start, start, 5, body=body, outputs=4))
    compiler.check(
        g, *({"start": coordinates(n, 3), "limit": F32(top)} for n, top in [(0, 0), (0, 1e6), (2, 1e4)])
    )


def test_sizes_that_grow_alike_at_first(cpu_compiler):
    g = PeerGraph()

    def body(b, i, go, added, doubled, lagging):
        return go, b.op("Concat", added, [1.0], axis=0), b.op("Concat", doubled, doubled, axis=0), doubled

    body = loop_body(g, body, F32, F32, F32)
    g.output(*g.op("Loop", 4, YES, *[g.given(normal(1))] * 3, body=body, outputs=3))
    cpu_compiler.check(g)


def test_a_while_loop_over_sizes_reads_nothing_back(cpu_compiler):
    g = PeerGraph()
    x = g.input("x", ["n", 3])
    n = size(g, x, 0)

    def body(b, _, go, i, total):
        following = b.op("Add", i, 2)
        return b.op("Less", following, n), following, b.op("Add", total, b.op("Gather", x, i))

    body = loop_body(g, body, I64, F32)
    g.output(*g.op("Loop", 2**63 - 1, g.op("Less", 1, n), 1, np.zeros(3, F32), body=body, outputs=2))
    cpu_compiler.check(g, *({"x": coordinates(n, 3)} for n in (0, 2, 7, 8)))
    assert "tw.read_sizes" not in host_ops(cpu_compiler, g)


def test_carried_integers_that_are_not_counters(cpu_compiler):
    g = PeerGraph()

    def body(b, i, go, power, triangle):
        return go, b.op("Mul", power, 2), b.op("Add", triangle, i), b.op("Mul", power, triangle)

    g.output(*g.op("Loop", g.given(I64(6)), YES, 1, 0, body=loop_body(g, body, I64, I64), outputs=3))
    cpu_compiler.check(g)


def test_without_a_condition_input_the_count_alone_decides(cpu_compiler):
    g = Graph()
    body = loop_body(g, lambda b, i, go, x: (NO, b.op("Add", x, x)), F32)
    g.expect(g.op("Loop", 3, None, g.given(coordinates(2)), body=body), coordinates(2) * 8)
    cpu_compiler.check(g)


def test_nested_flow(compiler):
    g = PeerGraph()
    x = g.input("x", ["n"])

    def inner(b, j, go, total):
        is_even = b.op("Equal", b.op("Mod", j, 2), 0)
        is_large = b.op("Greater", b.op("ReduceSum", total, keepdims=0), 9.0)
        shrink = lambda c: choose(c, is_large, lambda d: d.op("Mul", total, 0.25), lambda d: total)  # noqa: E731
        return go, choose(b, is_even, lambda c: c.op("Add", total, x), shrink)

    def outer(b, i, go, total):
        total = b.op("Loop", i, YES, total, body=loop_body(b, inner, F32))
        return go, total, b.op("Size", b.op("NonZero", b.op("Greater", total, 3.0)))

    g.output(*g.op("Loop", size(g, x, 0), YES, x, body=loop_body(g, outer, F32), outputs=2))
    compiler.check(g, {"x": coordinates(1)}, {"x": coordinates(6)})


def test_a_stacked_output_must_keep_its_shape(compiler):
    g = Graph()
    x, growth = g.input("x", [8]), g.input("growth", [1], I64)

    def body(b, i, go):
        return go, b.op("Slice", x, [0], b.op("Add", b.op("Mul", growth, i), 2))

    g.output(g.op("Loop", 3, YES, body=loop_body(g, body), name="repeat"))
    module = compiler.compile(g)
    module.check({"x": coordinates(8), "growth": I64([0])}, {"repeat": F32([[1, 2]] * 3)})
    assert "'repeat'" in module.error({"x": coordinates(8), "growth": I64([1])})


def test_a_bad_index_in_a_body_names_its_node(compiler):
    g = Graph()
    x, indices = g.given(coordinates(4)), g.input("indices", [3], I64)
    body = loop_body(g, lambda b, i, go: (go, b.op("Gather", x, b.op("Gather", indices, i), name="pick")))
    g.expect(g.op("Loop", 3, YES, body=body), F32([4, 1, 2]))
    module = compiler.check(g, {"indices": I64([3, 0, 1])})
    assert "'pick'" in module.error(g.feeds | {"indices": I64([3, 4, 1])})


@pytest.mark.parametrize("dtype", [F32, np.float16])
def test_scan_along_any_axis_in_any_direction(compiler, dtype):
    g = PeerGraph()

    def body(b, state, row, column):
        state = b.op("Add", b.op("Neg", state), b.op("Sub", row, column))
        return state, state, b.op("Concat", row, column, axis=0)

    results = g.op(
        "Scan",
        *(
            g.input(name, shape, dtype)
            for name, shape in [("s", ["n"]), ("a", ["t", "n"]), ("b", ["n", "t"])]
        ),
        body=g.subgraph(body, dtype, dtype, dtype),
        num_scan_inputs=2,
        scan_input_axes=[0, -1],
        scan_input_directions=[0, 1],
        scan_output_axes=[1, 0],
        scan_output_directions=[0, 1],
        outputs=3,
    )
    g.output(*results)

    def feeds(t, n):
        return {
            name: coordinates(*shape, dtype=dtype)
            for name, shape in [("s", [n]), ("a", [t, n]), ("b", [n, t])]
        }

    module = compiler.check(g, feeds(5, 3), feeds(1, 17))
    empty = [coordinates(3, dtype=dtype), np.zeros((3, 0), dtype), np.zeros((0, 6), dtype)]
    module.check(feeds(0, 3), dict(zip(results, empty, strict=True)))


@gpus_when_full
def test_the_batched_scan_of_opset_8(compiler):
    g = Graph(8)
    body = g.subgraph(lambda b, total, item: (b.op("Add", total, item),) * 2, F32, F32)
    x, lengths = coordinates(3, 4, 2), I64([4, 0, 2])
    operands = g.given(np.zeros((3, 2), F32)), g.given(x, ["batch", "steps", 2])
    last, totals = g.op("Scan", None, *operands, body=body, num_scan_inputs=1, outputs=2)
    g.expect(last, x.sum(1))
    g.expect(totals, x.cumsum(1))
    last, totals = g.op(
        "Scan", g.given(lengths), *operands, body=body, num_scan_inputs=1, directions=[1], outputs=2
    )
    g.expect(last, np.stack([item[:n].sum(0) for item, n in zip(x, lengths, strict=True)]))
    backward = [
        np.pad(item[:n][::-1].cumsum(0), [(0, 4 - n), (0, 0)]) for item, n in zip(x, lengths, strict=True)
    ]
    g.expect(totals, np.stack(backward))
    compiler.check(g)


def test_32_bit_arithmetic_on_a_counter_wraps(cpu_compiler):
    def body(b, i, condition, state):
        hashed = b.op("Mul", b.op("Cast", i, to=TensorProto.INT32), np.int32(214013 * 4099))
        shown = (b.op("Mod", state, np.int32(1000)), b.op("Cast", hashed, to=TensorProto.INT64))
        return condition, b.op("Add", state, np.int32(2**29)), *shown

    g = PeerGraph()
    count = g.given(I64(9))
    g.output(*g.op("Loop", count, YES, np.int32(7), body=loop_body(g, body, np.int32), outputs=3))
    cpu_compiler.check(g)


def test_a_body_that_indexes_an_empty_tensor_fails_only_if_it_runs(compiler):
    def body(b, i, condition, total):
        picked = b.op("Gather", rows, b.op("Cast", total, to=TensorProto.INT64))
        return condition, b.op("Neg", total), b.op("Add", b.op("Gather", rows, i), picked)

    g = Graph()
    rows, count = g.given(normal(0, 3)), g.given(I64(0), name="count")
    total, stack = g.op("Loop", count, YES, F32(2), body=loop_body(g, body, F32), outputs=2)
    g.expect(total, F32(2))
    g.expect(stack, normal(0, 3))
    assert "out of range" in compiler.check(g).error(g.feeds | {"count": I64(1)})


def test_a_body_that_cannot_run_need_not_fit(cpu_compiler):
    g = Graph()
    x = g.given(normal(2, 3))
    body = loop_body(g, lambda b, i, condition, state: (condition, b.op("MatMul", state, state)), F32)
    g.expect(g.op("Loop", 0, YES, x, body=body), g.feeds[x])
    g.expect(g.op("Loop", 5, NO, x, body=body), g.feeds[x])
    cpu_compiler.check(g)
