"""On a GPU, a deep product with few results is split, and a normalization after it adds up the parts."""

import numpy as np
import pytest
from harness import DEVICE_KINDS, Graph, normal
from onnx import TensorProto

pytestmark = pytest.mark.parametrize(
    "device", [kind for kind in DEVICE_KINDS if kind != "cpu"], indirect=True
)
ROWS, COLUMNS, DEPTH = 40, 40, 1024
TOLERANCE = {"rtol": 1e-4, "atol": 1e-4}


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def dense(g, shape=(ROWS,), columns=COLUMNS, depth=DEPTH):
    seed = len(g.nodes)
    weights = normal(depth, columns, seed=seed) / np.float32(depth**0.5)
    return g.op("Add", g.op("MatMul", g.given(normal(*shape, depth, seed=seed)), weights), normal(columns))


def layer_norm(g, x, **attributes):
    return g.op("LayerNormalization", x, normal(COLUMNS, seed=1), normal(COLUMNS, seed=2), **attributes)


def rms_norm(g, x):
    return g.op("RMSNormalization", x, normal(COLUMNS))


def softmax(g, x):
    return g.op("Softmax", x)


def row_sums(g, x):
    return g.op("ReduceSum", x, [-1])


def check(compiler, build, *flags, **tolerance):
    """`build` takes a graph and the product's result, and gives the outputs."""
    g = Graph(opset=23)
    outputs = build(g, dense(g))
    g.output(*[outputs] if isinstance(outputs, str) else outputs)
    return compiler.check(g, flags=flags, **TOLERANCE | tolerance)


def totals_left(compiler, build):
    """The maps that only add up four parts."""
    check(compiler, build, "--dump-ir", compiler.folder / "ir")
    dump = min((compiler.folder / "ir").glob("*-split-depth.mlir")).read_text()
    assert "batch = [4]" in dump
    return dump.count('tw.reduce {combiner = "arith.addf", extents = [4]}')


@pytest.mark.parametrize("norm", [layer_norm, full(rms_norm), full(softmax)])
def test_a_normalization_saves_the_launch(compiler, norm):
    assert check(compiler, norm).dispatches() == 2


@pytest.mark.full
@pytest.mark.parametrize("norm", [layer_norm, rms_norm, softmax])
def test_in_f16(compiler, norm):
    module = check(compiler, lambda g, x: (norm(g, x), x), "--precision", "f16", rtol=1e-2, atol=1e-2)
    assert module.dispatches() == 2


def with_residual(g, x):
    """The sum is an output too, and may take the place of a tensor that each pass over a row still reads."""
    total = g.op("Add", x, g.op("CumSum", g.given(normal(ROWS, COLUMNS)), 0))
    return g.op("CumSum", layer_norm(g, total), 0), g.op("CumSum", total, 0)


def in_branch(g, build):
    branches = {
        "then_branch": g.subgraph(build),
        "else_branch": g.subgraph(lambda b: b.constant(normal(ROWS, COLUMNS))),
    }
    return g.op("If", g.given(np.True_), **branches)


def in_loop(g, build):
    def body(b, _, goes_on, carried):
        return goes_on, build(b, carried)

    step = g.subgraph(body, np.int64, bool, np.float32, scalars=2)
    return g.op("Loop", g.given(np.int64(2)), np.True_, g.given(normal(ROWS, COLUMNS)), body=step)


def recurrence(b, state):
    wide = b.op("Slice", b.op("Tile", state, [1, 26]), [0], [DEPTH], [1])
    return softmax(b, b.op("Add", b.op("MatMul", wide, normal(DEPTH, COLUMNS) / 32), state))


SHARED = {
    "within-a-loop": lambda g, x: (softmax(g, x), in_loop(g, recurrence)),
    "output": lambda g, x: (layer_norm(g, x), x),
    "residual": with_residual,
    "two-norms": lambda g, x: (layer_norm(g, x), softmax(g, x)),
    "product": lambda g, x: g.op("MatMul", layer_norm(g, x), x),
    "later-branch": lambda g, x: (layer_norm(g, x), in_branch(g, lambda b: b.op("Neg", x))),
    "later-loop": lambda g, x: (layer_norm(g, x), in_loop(g, lambda b, y: b.op("Mul", x, y))),
    "joined": lambda g, x: g.op("Concat", softmax(g, x), x, axis=0),
    "groups": lambda g, x: (softmax(g, g.op("Reshape", x, [ROWS, 5, 8])), x),
    "across-rows": lambda g, x: (softmax(g, g.op("Reshape", x, [25, 64])), x),
    "columns": lambda g, x: (g.op("Softmax", x, axis=0), x),
}


@pytest.mark.parametrize("name", [name if name == "output" else full(name) for name in SHARED])
def test_a_total_that_others_need_too(compiler, name):
    assert totals_left(compiler, SHARED[name]) == 0


APART = {
    "statistics": lambda g, x: (*layer_norm(g, x, outputs=3), x),
    "narrowed": lambda g, x: (
        softmax(g, g.op("Cast", y := g.op("Greater", x, 0.0), to=TensorProto.FLOAT)),
        y,
    ),
    "transposed": lambda g, x: (softmax(g, g.op("Transpose", x)), x),
    "two-totals": lambda g, x: (softmax(g, g.op("Mul", x, dense(g))), x),
    "slice": lambda g, x: (softmax(g, g.op("Slice", x, [1], [ROWS], [0])), x),
    "reversed": lambda g, x: (softmax(g, g.op("Slice", x, [-1], [-99], [1], [-1])), x),
    "lookup": lambda g, x: (softmax(g, g.op("Gather", x, g.given(np.arange(ROWS) // 2))), x),
    "broadcast": lambda g, x: (softmax(g, g.op("Add", x, g.given(normal(3, ROWS, COLUMNS)))), x),
    "both-ways": lambda g, x: softmax(g, g.op("Add", x, g.op("Transpose", x))),
    "only-reduced": lambda g, x: (row_sums(g, x), x),
    "read-earlier": lambda g, x: layer_norm(g, g.op("Add", x, g.op("CumSum", x, 0))),
    "branch": lambda g, x: in_branch(g, lambda b: softmax(b, x)),
    "loop": lambda g, x: in_loop(g, lambda b, y: softmax(b, b.op("Add", x, y))),
}


@pytest.mark.parametrize("name", [name if name == "slice" else full(name) for name in APART])
def test_other_readers_leave_the_total_its_launch(compiler, name):
    assert totals_left(compiler, APART[name]) == 1


@pytest.mark.full
@pytest.mark.parametrize(
    ("shape", "columns", "depth", "launches"),
    [
        ((2, 19), 33, 1024, 2),
        ((17,), 1, 1024, 2),
        ((17,), 515, 1024, 2),
        ((24,), 40, 2048, 2),
        ((24,), 40, 4096, 3),
    ],
    ids=str,
)
def test_sizes(compiler, shape, columns, depth, launches):
    g = Graph(opset=23)
    total = dense(g, shape, columns, depth)
    g.output(g.op("LayerNormalization", total, normal(columns)), total)
    assert compiler.check(g, **TOLERANCE).dispatches() == launches


@pytest.mark.full
def test_a_bounded_number_of_rows(compiler):
    g = Graph(opset=23)
    total = g.op("MatMul", g.input("x", ["rows", DEPTH]), normal(DEPTH, COLUMNS) / 32)
    g.output(layer_norm(g, total), total)
    runs = ({"x": normal(rows, DEPTH)} for rows in (0, 1, 17, 64))
    assert compiler.check(g, *runs, flags=("--dim", "rows=0..64"), **TOLERANCE).dispatches() == 2
