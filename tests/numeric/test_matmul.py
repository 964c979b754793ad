"""Matrix products. Inputs are small integers, so most results are exact."""

import numpy as np
import pytest
from harness import Graph, normal, small_integers
from onnx import TensorProto

EXACT = {"rtol": 0, "atol": 0}


def dense_layer(depth, columns):
    g = Graph()
    product = g.op("MatMul", g.input("x", ["rows", depth]), small_integers(depth, columns))
    g.output(g.op("Relu", g.op("Add", product, small_integers(columns))))
    return g


@pytest.mark.parametrize(("depth", "columns"), [(64, 32), (37, 67), (131, 101)])
def test_dynamic_rows(compiler, depth, columns):
    runs = [{"x": small_integers(rows, depth)} for rows in (0, 1, 2, 5, 6, 7, 63, 65, 131)]
    compiler.check(dense_layer(depth, columns), *runs, **EXACT)


def test_static_sizes_around_the_tiles(compiler):
    g = Graph()
    for rows, depth, columns in [
        (1, 1, 1),
        (1, 33, 129),
        (13, 1, 15),
        (17, 31, 1),
        (33, 16, 17),
        (127, 9, 65),
    ]:
        g.output(g.op("MatMul", g.given(small_integers(rows, depth)), small_integers(depth, columns, seed=1)))
    compiler.check(g, **EXACT)


def test_every_size_dynamic(compiler):
    g = Graph()
    g.output(g.op("MatMul", g.input("a", ["m", "k"]), g.input("b", ["k", "n"])))
    sizes = [(0, 3, 4), (3, 0, 4), (3, 4, 0), (1, 1, 1), (1, 67, 33), (31, 17, 1), (65, 33, 47), (64, 64, 64)]
    runs = [{"a": small_integers(m, k), "b": small_integers(k, n, seed=1)} for m, k, n in sizes]
    compiler.check(g, *runs, **EXACT)


def test_batches_broadcast(compiler):
    g = Graph()
    pairs = [
        ((3, 5, 7), (3, 7, 19)),
        ((2, 3, 5, 7), (7, 19)),
        ((5, 7), (2, 3, 7, 19)),
        ((2, 1, 5, 7), (1, 3, 7, 19)),
        ((7,), (3, 7, 19)),
        ((3, 5, 7), (7,)),
        ((7,), (7,)),
    ]
    for lhs, rhs in pairs:
        g.output(g.op("MatMul", g.given(small_integers(*lhs)), g.given(small_integers(*rhs, seed=1))))
    g.output(g.op("MatMul", g.given(small_integers(3, 5, 7)), small_integers(3, 7, 19)))
    g.output(g.op("MatMul", small_integers(21, 7), g.given(small_integers(2, 7, 19))))
    compiler.check(g, **EXACT)


def test_dynamic_batches_broadcast(compiler):
    g = Graph()
    g.output(g.op("MatMul", g.input("a", ["p", 9, 8]), g.input("b", ["q", 8, 17])))
    runs = [
        {"a": small_integers(p, 9, 8), "b": small_integers(q, 8, 17)}
        for p, q in [(3, 3), (1, 3), (3, 1), (0, 1)]
    ]
    compiler.check(g, *runs, **EXACT)


def test_gemm_transposes_and_scales(compiler):
    g = Graph()
    for flip_a, flip_b, bias in [(0, 0, (19,)), (0, 1, (11, 1)), (1, 0, (11, 19)), (1, 1, ())]:
        a = g.given(small_integers(*((23, 11) if flip_a else (11, 23))))
        b = small_integers(*((19, 23) if flip_b else (23, 19)))
        for rhs in (b, g.given(b)):
            g.output(
                g.op("Gemm", a, rhs, small_integers(*bias), transA=flip_a, transB=flip_b, alpha=0.5, beta=2.0)
            )
    compiler.check(g, **EXACT)


def test_deep_sums(compiler):
    g = Graph()
    g.output(g.op("MatMul", g.given(small_integers(9, 4099)), small_integers(4099, 19)))
    g.output(g.op("Relu", g.op("MatMul", g.given(small_integers(1, 2048)), small_integers(2048, 40))))
    g.output(
        g.op("Relu", g.op("MatMul", g.given(small_integers(7, 1031)), g.given(small_integers(1031, 33))))
    )
    compiler.check(g, **EXACT)


def test_other_element_types(compiler):
    g = Graph()
    for dtype in (np.float16, np.float64, np.int32, np.int64):
        g.output(
            g.op("MatMul", g.given(small_integers(19, 40, dtype=dtype)), small_integers(40, 24, dtype=dtype))
        )
    a, b = small_integers(19, 8), small_integers(8, 24)
    narrow = [g.op("Cast", x, to=TensorProto.BFLOAT16) for x in (g.given(a), b)]
    g.expect(g.op("Cast", g.op("MatMul", *narrow), to=TensorProto.FLOAT), a @ b)
    compiler.check(g, **EXACT)


def test_f16_sums_are_f32(compiler):
    g = Graph()
    ones = np.ones((3, 4096), np.float16)
    g.expect(g.op("MatMul", g.given(ones), np.ones((4096, 8), np.float16)), np.full((3, 8), 4096, np.float16))
    compiler.check(g, **EXACT)


@pytest.mark.parametrize("precision", ["tf32", "f16", "bf16"])
def test_lower_precision_is_exact_on_small_integers(compiler, precision):
    runs = [{"x": small_integers(rows, 72)} for rows in (0, 1, 17, 129)]
    compiler.check(dense_layer(72, 67), *runs, flags=("--precision", precision), **EXACT)


@pytest.mark.parametrize(("precision", "bits"), [("f32", 20), ("tf32", 10), ("f16", 10), ("bf16", 7)])
def test_error_is_within_the_precision(compiler, precision, bits):
    g = Graph()
    a, b = normal(48, 96), normal(96, 40)
    name = g.op("MatMul", g.given(a), g.given(b))
    g.output(name)
    result = compiler.compile(g, "--precision", precision).run(g.feeds)[name]
    exact = a.astype(np.float64) @ b
    assert result.dtype == np.float32
    assert np.linalg.norm(result - exact) <= 2.0**-bits * np.linalg.norm(exact)


def test_nan_stays_in_its_row_and_column(compiler):
    g = Graph()
    a, b = np.ones((9, 13), np.float32), np.ones((13, 21), np.float32)
    a[3, 0], b[12, 20] = np.nan, np.inf
    g.output(g.op("MatMul", g.given(a), g.given(b)), g.op("MatMul", g.given(a), b))
    compiler.check(g, **EXACT)


def test_einsum(compiler):
    g = Graph()
    sizes = {"b": [2], "h": [3], "i": [5], "j": [17], "k": [7], "A": [4], ".": [2, 3]}
    equations = [
        "bhik,bhjk->bhij",
        "ik,kj",
        "kA,ik",
        "i,j->ji",
        "ii->i",
        "bii",
        "ijk->ki",
        "ij,ij->",
        ".ik,.kj->.ji",
        "ik,kj,jh->ih",
        "ij,k->i",
    ]
    for equation in equations:
        shapes = [
            [size for label in term for size in sizes[label]] for term in equation.split("->")[0].split(",")
        ]
        operands = [small_integers(*shape, seed=i) for i, shape in enumerate(shapes)]
        written = equation.replace(".", "...")
        g.expect(g.op("Einsum", *map(g.given, operands), equation=written), np.einsum(written, *operands))
    compiler.check(g, **EXACT)


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64])
def test_wide_types_around_their_tiles_and_blocks(cpu_compiler, dtype):
    g = Graph()
    x, y = g.input("x", ["batch", "m", "k"], dtype), g.input("y", ["batch", "k", "n"], dtype)
    g.output(g.op("MatMul", x, y, name="plain"))
    g.output(g.op("Abs", g.op("Einsum", x, x, equation="bik,bjk->ij"), name="flipped"))
    module = cpu_compiler.compile(g)
    sizes = [(1, 0, 3, 5), (2, 3, 0, 5), (1, 3, 5, 0), (1, 1, 1, 1), (2, 5, 143, 31), (1, 7, 145, 33)]
    for batch, m, k, n in [*sizes, (1, 193, 307, 65)]:
        x, y = ((normal(batch, *shape) * 9).round().astype(dtype) for shape in [(m, k), (k, n)])
        module.check({"x": x, "y": y}, {"plain": x @ y, "flipped": abs(np.einsum("bik,bjk->ij", x, x))})


def test_a_row_times_a_matrix_around_its_strips(cpu_compiler):
    g = Graph()
    g.output(g.op("MatMul", g.input("x", [1, "k"]), g.input("y", ["k", "n"]), name="z"))
    module = cpu_compiler.compile(g)
    for k, n in [(0, 130), (3, 0), (1, 1), (5, 63), (257, 127), (67, 128), (67, 129), (301, 1031)]:
        x, y = (normal(1, k) * 9).round(), (normal(k, n) * 9).round()
        module.check({"x": x, "y": y}, {"z": x @ y}, rtol=0, atol=0)


def test_einsum_broadcasts_a_dynamic_depth(cpu_compiler):
    g = Graph()
    g.output(
        g.op("Einsum", g.input("x", ["m", "j"]), g.input("y", ["k", "n"]), equation="ij,jk->ik", name="z")
    )
    module = cpu_compiler.compile(g)
    for m, j, k, n in [(13, 0, 0, 5), (1, 1, 1, 1), (13, 1, 17, 33), (11, 17, 1, 31), (25, 211, 211, 7)]:
        x, y = small_integers(m, j), small_integers(k, n)
        module.check({"x": x, "y": y}, {"z": (x[:, :, None] * y).sum(1)}, **EXACT)


def test_einsum_whose_left_operand_ends_in_a_row(compiler):
    g = Graph()
    for i, b in [(1, 1), (0, 3), (13, 11), (5, 13)]:
        x, y = small_integers(i, 7, b), small_integers(33, 7)
        product = g.op("Einsum", g.given(x), g.given(y), equation="ijb,kj->bik")
        g.expect(product, np.einsum("ijb,kj->bik", x, y))
    compiler.check(g, **EXACT)


def test_few_rows_read_a_run_time_matrix_in_place(vector_compiler):
    g = Graph()
    g.output(g.op("MatMul", g.input("a", ["m", "k"]), g.input("b", ["k", "n"]), name="y"))
    module = vector_compiler.compile(g)
    for m, k, n in [(1, 0, 3), (1, 1, 1), (1, 63, 127), (2, 64, 128), (3, 65, 129), (7, 131, 1031)]:
        a, b = small_integers(m, k), small_integers(k, n, seed=1)
        module.check({"a": a, "b": b}, {"y": a @ b})


def test_one_row_times_a_matrix_of_any_width(vector_compiler):
    g = Graph()
    g.output(g.op("MatMul", g.input("a", [1, "k"]), g.input("b", ["k", "n"]), name="y"))
    module = vector_compiler.compile(g)
    for k, n in [(0, 256), (3, 255), (67, 257), (131, 1024), (5, 1031)]:
        a, b = small_integers(1, k), small_integers(k, n, seed=1)
        module.check({"a": a, "b": b}, {"y": a @ b})
