"""Determinants, Col2Im, deformable convolution, n-gram counts, and rare forms of common ops."""

import numpy as np
import pytest
from harness import Graph, coordinates, normal, small_integers


def test_determinants(compiler):
    g = Graph()
    g.output(g.op("Det", g.input("x", ["batch", "n", "n"]), name="y"))
    module = compiler.compile(g)
    special = np.float32([[[0, 1], [1, 0]], [[0, 1], [0, 2]], [[1, 2], [2, 4]], [[1e-20, 1], [1, 1]]])
    for x in [special, normal(3, 0, 0), normal(0, 2, 2), normal(2, 1, 1), normal(37, 7, 7)]:
        module.check({"x": x}, {"y": np.linalg.det(x)})
    assert np.isnan(module.run({"x": np.float32([[[0, 1], [np.nan, 1]], [[1, 0], [0, np.nan]]])})["y"]).all()


def test_determinants_of_other_types_leave_their_operand_alone(cpu_compiler):
    g = Graph()
    for dtype in (np.float16, np.float64):
        x = small_integers(3, 3, dtype=dtype)
        negated = g.op("Neg", g.given(x))
        g.expect(g.op("Det", negated), dtype(np.linalg.det(-x.astype(float))))
        g.expect(negated, -x)
    g.expect(g.op("Det", normal(4, 4)), np.linalg.det(normal(4, 4)))
    cpu_compiler.check(g)


def test_columns_add_up_where_blocks_overlap(compiler):
    g = Graph()
    window = {"strides": [2, 1], "pads": [1, 0, 2, 1], "dilations": [1, 2]}
    g.output(g.op("Col2Im", g.given(coordinates(2, 18, 24)), [7, 7], [3, 2], **window))
    g.output(g.op("Col2Im", g.given(coordinates(1, 8, 12, dtype=np.int32)), [3, 4, 3], [2, 2, 2]))
    compiler.check(g)


def test_deformed_windows(compiler):
    g = Graph()
    x, weights = g.given(normal(2, 4, 5, 6)), normal(6, 2, 2, 3)
    window = {"group": 2, "offset_group": 2, "strides": [2, 1], "pads": [1, 0, 1, 1], "dilations": [2, 1]}
    offsets, mask = g.given(2 * normal(2, 24, 3, 5)), g.given(normal(2, 12, 3, 5))
    g.output(g.op("DeformConv", x, weights, offsets, normal(6), mask, **window))
    g.output(g.op("DeformConv", x, normal(5, 4, 1, 1), g.given(normal(2, 2, 5, 6))))
    compiler.check(g)


@pytest.mark.parametrize("shape", [(5, 4, 3), (9,)])
def test_whole_offsets_move_a_plain_convolution(cpu_compiler, shape):
    g, rank = Graph(), len(shape)
    x, weights = g.given(normal(1, 2, *shape)), normal(3, 2, *[2] * rank)
    offsets = np.zeros((1, 2**rank, rank, *np.subtract(shape, 1)), np.float32)
    offsets[:, :, 0] = 1
    moved = g.op("Pad", x, [-1, 1], None, [2])
    deformed = g.op("DeformConv", x, weights, g.given(offsets.reshape(1, -1, *offsets.shape[3:])))
    difference = g.op("Sub", deformed, g.op("Conv", moved, weights))
    g.expect(difference, np.zeros((1, 3, *offsets.shape[3:]), np.float32))
    cpu_compiler.check(g)


def test_ngram_counts(compiler):
    g = Graph()
    tokens = g.input("tokens", ["rows", "n"], np.int32)
    pool = {
        "pool_int64s": [1, 2, 1, 2, 2, 2, 0, 1, 2],
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": [4, 0, 1, 3, 2],
    }
    for mode, shortest, skips in [("TF", 1, 0), ("IDF", 2, 1), ("TFIDF", 1, 2)]:
        lengths = {"min_gram_length": shortest, "max_gram_length": 3, "max_skip_count": skips}
        g.output(
            g.op("TfIdfVectorizer", tokens, mode=mode, weights=[0.5, 2.0, 3.0, 4.0, 5.0], **pool, **lengths)
        )
    runs = [{"tokens": abs(small_integers(*shape, dtype=np.int32)) % 3} for shape in [(2, 1), (19, 23)]]
    compiler.check(g, *runs)


def test_ops_on_reals_that_also_take_integers(compiler):
    g = Graph(17)
    x = small_integers(3, 5, dtype=np.int32)
    given = g.given(x)
    g.expect(g.op("ReduceL2", given, axes=[1], keepdims=0), np.linalg.norm(x, axis=1).astype(np.int32))
    g.expect(g.op("Shrink", given, bias=1.0, lambd=1.5), np.where(abs(x) > 1, x - np.sign(x), 0))
    g.expect(
        g.op("Gemm", given, given, x[0, :3], transB=1, alpha=0.5), (x @ x.T / 2 + x[0, :3]).astype(np.int32)
    )
    large = x.astype(np.int64) * (2**27 + 1)
    g.expect(g.op("Gemm", g.given(large), large.T.copy(), alpha=3.0), 3 * large @ large.T)
    compiler.check(g)


def test_batch_normalization_per_position(cpu_compiler):
    g = Graph(7)
    x, (scale, bias, mean, variance) = normal(2, 3, 5), abs(normal(4, 3, 5))
    y = g.op("BatchNormalization", g.given(x), scale, bias, mean, variance, spatial=0)
    g.expect(y, (x - mean) / np.sqrt(variance + np.float32(1e-5)) * scale + bias)
    cpu_compiler.check(g)


def test_ngrams_of_a_large_pool_are_found_among_those_of_one_hash(compiler):
    random = np.random.default_rng(0)
    words = random.integers(-(2**62), 2**62, 40)
    pairs = words[np.stack(np.divmod(random.choice(40**2, 700, replace=False), 40), 1)]
    tokens = random.choice(words, (3, 90))
    g = Graph()
    counts = g.op(
        "TfIdfVectorizer",
        g.given(tokens),
        mode="TF",
        pool_int64s=[*words[:30].tolist(), *pairs.ravel().tolist()],
        ngram_counts=[0, 30],
        ngram_indexes=range(730),
        min_gram_length=1,
        max_gram_length=2,
        max_skip_count=0,
    )
    singles = (tokens[..., None] == words[:30]).sum(1)
    doubles = ((tokens[:, :-1, None] == pairs[:, 0]) & (tokens[:, 1:, None] == pairs[:, 1])).sum(1)
    g.expect(counts, np.concatenate([singles, doubles], 1).astype(np.float32))
    compiler.check(g)
