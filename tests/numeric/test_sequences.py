"""Sequences and optionals inside a model, against ONNX Runtime."""

import random

import numpy as np
import pytest
from harness import Graph, PeerGraph, coordinates, gpus_when_full, normal, tilewright
from harness.sequences import check_values, choose, optional, repeat, sequence, tensor

I64, BOOL = np.int64, np.bool_
LIST = sequence()


def size(g, x, axis):
    return g.op("Gather", g.op("Shape", x), axis)


def first_columns(g, x, count):
    return g.op("Slice", x, [0], g.op("Unsqueeze", count, [0]), [-1])


def machine_code(compiler, g):
    module = compiler.compile(g)
    tilewright("inspect", module.path, "--extract", module.path.with_suffix(""))
    return module.dispatches(), [path.read_bytes() for path in sorted(module.path.with_suffix("").iterdir())]


def test_known_lengths_give_the_kernels_of_split_and_concat(cpu_compiler):
    def model(uses_sequences):
        g = Graph()
        x = g.input("x", ["n", 3, 40])
        if uses_sequences:
            rows, chunks = (
                g.op("SplitToSequence", x, axis=1, keepdims=0),
                g.op("SplitToSequence", x, 16, axis=2),
            )
            a, b, c = g.op("SequenceAt", rows, 0), g.op("SequenceAt", rows, -1), g.op("SequenceAt", chunks, 2)
            pair = g.op("SequenceInsert", g.op("SequenceConstruct", b), g.op("Relu", a), 0)
            stacked = g.op("ConcatFromSequence", pair, axis=1, new_axis=1, name="stacked")
        else:
            a, _, b = g.op("Split", x, axis=1, num_outputs=3, outputs=3)
            c = g.op("Split", x, [16, 16, 8], axis=2, outputs=3)[2]
            pair = g.op("Unsqueeze", g.op("Relu", g.op("Squeeze", a, [1])), [1]), b
            stacked = g.op("Concat", *pair, axis=1, name="stacked")
        g.output(stacked, g.op("Neg", c, name="negated"))
        return g

    assert machine_code(cpu_compiler, model(True)) == machine_code(cpu_compiler, model(False))


@gpus_when_full
@pytest.mark.parametrize("split", ["rows", "chunks", "listed"])
def test_a_dynamic_number_of_parts(compiler, split):
    g = PeerGraph()
    x, position = g.input("x", [2, "n", 3]), g.input("position", [], I64)
    given = {"rows": None, "chunks": 3, "listed": g.input("sizes", ["parts"], I64)}[split]
    parts = g.op("SplitToSequence", x, given, axis=1)
    fewer = g.op("SequenceErase", parts, position)
    more = g.op("SequenceInsert", fewer, coordinates(2, 2, 3), position if split == "rows" else 0)
    g.output(parts, more, g.op("SequenceAt", parts, position), g.op("SequenceLength", fewer))
    g.output(g.op("ConcatFromSequence", more, axis=1))
    runs = [([1], 0), ([2, 0, 5], -2), ([4, 1, 1, 5], 3)]
    feeds = (
        {"x": coordinates(2, sum(sizes), 3), "sizes": I64(sizes), "position": I64(at)} for sizes, at in runs
    )
    check_values(compiler, g, *feeds)


@pytest.mark.parametrize("is_ragged", [False, True])
def test_a_list_grows_in_a_loop_that_reads_it(compiler, is_ragged):
    g = PeerGraph()
    x = g.given(normal(2, 9))

    def step(b, i, items):
        last = b.op("ReduceMean", b.op("SequenceAt", items, -1), [1])
        middle = b.op("ReduceMax", b.op("SequenceAt", items, b.op("Div", i, 2)), [1])
        item = b.op(
            "Sin", b.op("Sum", first_columns(b, x, b.op("Add", i, 1)) if is_ragged else x, last, middle)
        )
        is_kept = b.op("Greater", b.op("Mod", i, 3), 0)
        return choose(b, is_kept, lambda c: c.op("SequenceInsert", items, item), lambda _: items)

    def guarded(b, i, items):
        longer = b.op("SequenceInsert", items, x)
        return step(
            b, i, choose(b, b.op("Less", b.op("SequenceLength", items), 2), lambda _: longer, lambda _: items)
        )

    items = repeat(g, g.input("count", [], I64), guarded, (g.op("SequenceConstruct", x), LIST))
    g.output(items, g.op("ConcatFromSequence", items, axis=1))
    module = check_values(compiler, g, {"count": I64(0)}, {"count": I64(8)})
    flags = "--input", module.path.with_suffix(".in.npz"), "--device", compiler.device.name
    tilewright("verify", module.path, *flags, environment=compiler.device.environment)


@pytest.mark.parametrize("is_ragged", [False, True])
def test_appending_never_copies_the_list(cpu_compiler, is_ragged):
    """Also from a branch in an inner loop, in a body that reads the last item."""
    g = Graph()
    x = g.input("x", [4])

    def inner(b, j, items):
        item = b.op(
            "Add",
            first_columns(b, x, j) if is_ragged else x,
            b.op("ReduceSum", b.op("SequenceAt", items, -1)),
        )
        return choose(
            b, b.op("Greater", j, 0), lambda c: c.op("SequenceInsert", items, item), lambda _: items
        )

    items = repeat(
        g,
        g.input("count", [], I64),
        lambda b, _, outer: repeat(b, 3, inner, (outer, LIST)),
        (g.op("SequenceConstruct", x), LIST),
    )
    g.output(g.op("ConcatFromSequence", items, axis=0))
    module = cpu_compiler.compile(g, "--dump-ir", cpu_compiler.folder / "ir")
    text = min((cpu_compiler.folder / "ir").rglob("*-dce.mlir")).read_text()
    outer_loop = text[text.index("\n    tw.loop") :].partition("\n    }")[0]
    outer_slots = [
        line.split()[0] for line in text.partition("\n    tw.loop")[0].splitlines() if "tw.slot " in line
    ]
    moves = [
        line
        for line in outer_loop.splitlines()
        for slot in outer_slots
        if f"tw.fetch {slot} " in line or f"tw.keep {slot}," in line
    ]
    assert moves
    assert all("offset" in line or "appends" in line for line in moves)
    (result,) = module.run({"x": np.zeros(4, np.float32), "count": I64(5000)}).values()
    assert result.shape == (4 + 5000 * (3 if is_ragged else 8),)


def test_unbind_as_pytorch_writes_it(cpu_compiler):
    g = PeerGraph()
    g.output(g.op("SplitToSequence", g.given(normal(2, 3), [2, "n"]), 1, axis=1, keepdims=0))
    check_values(cpu_compiler, g)


def test_a_counted_loop_gives_a_list_of_known_length(cpu_compiler):
    g = PeerGraph()
    x = g.input("x", ["steps", 5])
    items = repeat(
        g,
        size(g, x, 0),
        lambda b, i, items: b.op("SequenceInsert", items, b.op("Exp", b.op("Gather", x, i))),
        (g.op("SequenceEmpty"), LIST),
    )
    g.output(g.op("ConcatFromSequence", items, axis=1, new_axis=1))
    module = cpu_compiler.check(g, {"x": normal(1, 5)}, {"x": normal(7, 5)})
    assert module.descriptor()["outputs"][0]["shape"] == [5, "steps"]
    assert "the sequence is empty" in module.error({"x": normal(0, 5)})


def test_items_of_any_rank_are_replaced_in_a_loop(cpu_compiler):
    g = PeerGraph()

    def step(b, _, pair):
        vector, matrix = (b.op("SequenceAt", pair, i) for i in range(2))
        return b.op("SequenceConstruct", b.op("MatMul", matrix, vector), b.op("Transpose", matrix))

    initial = g.op("SequenceConstruct", g.given(normal(3)), g.given(normal(3, 3)))
    g.output(repeat(g, g.input("count", [], I64), step, (initial, LIST)))
    check_values(cpu_compiler, g, {"count": I64(0)}, {"count": I64(3)})


@gpus_when_full
def test_an_optional_is_set_in_a_loop(compiler):
    g = PeerGraph()
    x = g.given(normal(2, 5))

    def step(b, i, best):
        def first(c):
            return c.op("Optional", first_columns(c, x, c.op("Add", i, 1)))

        def later(c):
            return c.op("Optional", c.op("Concat", c.op("OptionalGetElement", best), x, axis=1))

        return choose(b, b.op("OptionalHasElement", best), later, first)

    best = repeat(g, g.input("count", [], I64), step, (g.op("Optional", type=tensor()), optional(tensor())))
    g.output(best, g.op("OptionalHasElement", best))
    check_values(compiler, g, *({"count": I64(count)} for count in (0, 1, 3)))


def test_a_map_over_few_or_many_items(cpu_compiler):
    g = Graph()
    bias = g.given(normal(3))
    for rows in (g.given(normal(2, 3)), g.given(normal(20, 3), ["n", 3])):
        body = g.subgraph(
            lambda b, row, other: (b.op("Add", row, other), b.op("ArgMax", row)), np.float32, np.float32
        )
        g.output(*g.op("SequenceMap", g.op("SplitToSequence", rows, keepdims=0), bias, body=body, outputs=2))
    check_values(cpu_compiler, g)


def test_bad_positions_and_absent_elements_fail_the_run(compiler):
    g = Graph()
    x, y = g.given(normal(3, 2), ["n", 2]), g.given(normal(1, 2), ["m", "k"], "y")
    rows = g.op("SplitToSequence", x)
    at, erased, inserted = (g.given(I64(0), name=name) for name in ("at", "erased", "inserted"))
    maybe = choose(
        g,
        g.given(BOOL(True), name="is_set"),
        lambda b: b.op("Optional", x),
        lambda b: b.op("Optional", type=tensor()),
    )
    g.output(g.op("SequenceAt", rows, at, name="pick"), g.op("SequenceErase", rows, erased, name="drop"))
    g.output(
        g.op("ConcatFromSequence", g.op("SequenceInsert", rows, y, inserted, name="put"), axis=0, name="join")
    )
    g.output(g.op("OptionalGetElement", maybe, name="get"))
    module = compiler.compile(g)
    module.run(g.feeds | {"at": I64(-3), "erased": I64(2), "inserted": I64(3)})
    for change, words in [
        ({"at": I64(3)}, "'pick': position"),
        ({"at": I64(-(2**63))}, "'pick': position"),
        ({"erased": I64(-4)}, "'drop': position"),
        ({"inserted": I64(4)}, "'put': position"),
        ({"y": normal(1, 3)}, "'join': its items differ in size along axis 1"),
        ({"is_set": BOOL(False)}, "'get': the optional is absent"),
    ]:
        assert words in module.error(g.feeds | change)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda g, x, items: g.op("Relu", items), "input 0 is a sequence, not a tensor"),
        (lambda g, x, items: g.op("SequenceLength", x), "input 0 is a tensor, not a sequence"),
        (
            lambda g, x, items: g.op("SequenceAt", items, 2),
            "position 2 is out of range for a sequence of length 2",
        ),
        (lambda g, x, items: g.op("SequenceInsert", items, [1]), "input 1 is int64, but input 0 is float32"),
        (lambda g, x, items: g.op("SequenceAt", items, g.input("i", [], I64)), "ranks from 0 to 1"),
        (
            lambda g, x, items: g.op(
                "Loop", items, None, x, body=g.subgraph(lambda _, i, c, y: (c, y), I64, BOOL, np.float32)
            ),
            "is a sequence, not a tensor",
        ),
        (
            lambda g, x, items: choose(g, g.input("c", [], BOOL), lambda _: x, lambda _: items),
            "one branch gives a tensor and the other a sequence",
        ),
        (
            lambda g, x, items: repeat(g, 2, lambda *_: items, (x, tensor())),
            "changes from a tensor to a sequence",
        ),
    ],
)
def test_misuse_is_refused(cpu_compiler, build, words):
    g = Graph()
    x = g.input("x", [4])
    g.output(build(g, x, g.op("SequenceConstruct", x, 1.0)))
    assert words in cpu_compiler.error(g)


class RandomProgram:
    """Changes a list that is never empty, whose items are [2, any]."""

    def __init__(self, seed, x, number):
        self.rng, self.x, self.number, self.is_ragged = random.Random(seed), x, number, seed % 3

    def position(self, g, items, counter, extra=0):
        if self.rng.random() < 0.4:
            return self.rng.choice([0, -1])
        length = g.op("SequenceLength", items)
        inside = g.op("Mod", g.op("Add", counter, self.rng.randrange(5)), g.op("Add", length, extra))
        return inside if extra or self.rng.random() < 0.5 else g.op("Sub", inside, length)

    def item(self, g, items, counter):
        old = g.op("Add", g.op("SequenceAt", items, self.position(g, items, counter)), self.rng.random())
        if self.is_ragged and self.rng.random() < 0.5:
            return first_columns(g, self.x, g.op("Mod", counter, 4)) if self.rng.random() < 0.6 else self.x
        return old

    def start(self, g):
        splits = [
            lambda: g.op("SplitToSequence", self.x, axis=1),
            lambda: g.op("SequenceConstruct", self.x, self.x),
        ]
        if self.is_ragged:
            splits.append(lambda: g.op("SplitToSequence", self.x, 2, axis=1))
        return self.rng.choice(splits)()

    def change(self, g, items, counter, depth):
        for _ in range(self.rng.randint(1, 3)):
            items = self.step(g, items, counter, depth)
        return items

    def step(self, g, items, counter, depth):
        kind = self.rng.choice(["append", "append", "insert", "replace", *["if", "loop"] * depth])
        if kind == "if":
            holds = g.op("Equal", g.op("Mod", counter, 2), self.rng.randrange(2))
            other = (
                (lambda b: self.change(b, items, counter, 0)) if self.rng.random() < 0.5 else lambda _: items
            )
            return choose(g, holds, lambda b: self.change(b, items, counter, depth - 1), other)
        if kind == "loop":
            count = self.rng.choice([2, g.op("Mod", self.number, 4)])
            return repeat(g, count, lambda b, i, own: self.change(b, own, i, depth - 1), (items, LIST))
        position = None if kind == "append" else self.position(g, items, counter, 1)
        items = g.op("SequenceInsert", items, self.item(g, items, counter), position)
        return g.op("SequenceErase", items, self.position(g, items, counter)) if kind == "replace" else items


@gpus_when_full
@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 40))])
def test_random_programs(compiler, seed):
    g = PeerGraph()
    program = RandomProgram(seed, g.input("x", [2, "n" if seed % 2 else 5]), g.input("number", [], I64))
    items = program.change(g, program.start(g), "number", 2)
    g.output(items, g.op("ConcatFromSequence", items, axis=1))
    check_values(compiler, g, *({"x": normal(2, 5), "number": I64(number)} for number in (0, 3, 6)))
