"""Products of f32 that trade multiplications for additions are as accurate as plain ones, or are not used."""

import numpy as np
import pytest
from harness import Graph, normal, tilewright
from harness.toolchain import host_variants

DEPTH, COLUMNS = 200, 272


def product(weights, rows=40, transposed=False, then=None):
    g = Graph()
    x = g.given(normal(40 if isinstance(rows, str) else rows, len(weights)), shape=[rows, len(weights)])
    y = g.op("Gemm", x, g.constant(weights.T.copy() if transposed else weights), transB=int(transposed))
    g.output(g.op(then, y) if then else y)
    return g


def runner(variants, g, *flags):
    run = variants.best_way(g, "cpu:zen5", *flags)
    return lambda x: run({g.inputs[0].name: np.float32(x)})[g.outputs[0]]


def targets(compiler, g, *flags):
    return [target["name"] for target in compiler.compile(g, *flags).descriptor()["targets"]]


def assert_rows_match(actual, x, weights):
    expected = np.float64(np.float32(x)) @ weights
    assert (np.abs(actual - expected).max(-1) <= 2e-6 * np.abs(expected).max(-1)).all()


@pytest.mark.parametrize(
    ("depth", "columns", "transposed"),
    [(192, 256, False), (193, 257, True), (1031, 1030, False), (770, 300, True)],
)
def test_any_number_of_rows(variants, depth, columns, transposed):
    weights = normal(depth, columns) / 20
    run = runner(variants, product(weights, "rows", transposed))
    for rows in 0, 1, 2, 5, 7, 8, 9, 61, 211:
        x = normal(rows, depth)
        assert_rows_match(run(x), x, weights)


@pytest.mark.parametrize("disabled", ["pack-weights", "fold-constants", "vectorize", "pair-products"])
def test_without_a_pass(variants, disabled):
    weights, x = normal(DEPTH, COLUMNS), normal(40, DEPTH)
    assert_rows_match(runner(variants, product(weights), "--disable-pass", disabled)(x), x, weights)


def test_rows_of_any_size_and_shape(variants):
    weights = normal(DEPTH, COLUMNS) / 20
    run = runner(variants, product(weights, "rows"))
    scaled = normal(70, DEPTH) * 10.0 ** np.arange(-33, 37)[:, None]
    outliers = normal(8, DEPTH) + 1e4 * np.eye(8, DEPTH)
    x = np.vstack([scaled, outliers, np.eye(8, DEPTH), np.ones((1, DEPTH)), np.zeros((1, DEPTH))])
    assert_rows_match(run(x), x, weights)
    same = run(np.tile(normal(1, DEPTH), (45, 1)))
    assert (same == same[0]).all()


def one_small_column(weights):
    weights[:, 5] /= 40
    return weights


@pytest.mark.parametrize(
    ("weights", "bound"),
    [
        pytest.param(lambda: np.abs(normal(1536, 256)), 1.5, id="positive"),
        pytest.param(lambda: one_small_column(normal(1536, 256)), 2.5, id="a small column"),
        pytest.param(
            lambda: np.cos(np.outer(np.arange(1536) + 0.5, np.arange(1, 257)) / 489), 4, id="smooth"
        ),
    ],
)
def test_neighbours_of_one_sign_cost_little_accuracy(variants, weights, bound):
    weights, noise = np.float32(weights()), np.random.default_rng(1).standard_normal((40, 1536))
    g, inputs = product(weights), np.float32([noise, np.maximum(noise, 0), 100 + noise, noise.cumsum(1)])

    def errors(*flags):
        run = runner(variants, g, *flags)
        return np.array([np.median(np.abs(run(x) - np.float64(x) @ weights)) for x in inputs])

    ratios = errors() / errors("--disable-pass", "pair-products")
    assert (ratios != 1).all() and ratios.max() < bound


def test_infinities_and_nans_stay_in_their_rows(variants):
    weights, x = normal(DEPTH, COLUMNS), normal(40, DEPTH)
    for row, (k, special) in enumerate([(0, np.inf), (1, -np.inf), (2, np.inf), (199, -np.inf), (4, np.nan)]):
        x[row, k] = special
    x[7, 3], x[8, 10] = np.inf, -np.inf
    x[5, [0, 7]] = np.inf, -np.inf
    x[6, [3, 4]] = np.inf
    actual = runner(variants, product(weights))(x)
    with np.errstate(invalid="ignore"):
        rows = np.r_[:6, 7, 8]
        np.testing.assert_array_equal(actual[rows], (x[rows, :, None] * weights).sum(1))
    assert np.isnan(actual[6]).all()
    assert_rows_match(actual[9:], x[9:], weights)


def changed(index, factor):
    weights = normal(DEPTH, COLUMNS)
    weights[index] *= factor
    return weights


@pytest.mark.parametrize(
    "weights",
    [
        pytest.param(lambda: np.rint(normal(DEPTH, COLUMNS) * 100), id="whole"),
        pytest.param(lambda: np.triu(normal(DEPTH, COLUMNS)), id="triangular"),
        pytest.param(lambda: changed(np.s_[:100, 271], 0), id="a column ignores inputs"),
        pytest.param(lambda: changed(np.s_[:, 271], 1e-3), id="a small column"),
        pytest.param(lambda: changed(np.s_[:, 100], 1e3), id="a large column"),
        pytest.param(lambda: changed(np.s_[:, 100], 30), id="a column far above the typical one"),
        pytest.param(lambda: changed(np.s_[199], 1e-3), id="a small row"),
        pytest.param(lambda: changed(np.s_[199, 271], np.inf), id="an infinity"),
        pytest.param(lambda: changed(np.s_[5, 200], np.nan), id="a NaN"),
        pytest.param(lambda: normal(DEPTH, COLUMNS) * np.float32(1e-12), id="all small"),
    ],
)
def test_other_weights_get_plain_sums(cpu_compiler, weights):
    assert targets(cpu_compiler, product(weights()), "--target", "cpu:zen5") == ["cpu:avx512"]


@pytest.mark.parametrize(("then", "is_paired"), [(None, True), ("Relu", True), ("Floor", False)])
def test_a_sum_that_is_rounded_stays_plain(cpu_compiler, tmp_path, then, is_paired):
    g = product(normal(DEPTH, COLUMNS), then=then)
    cpu_compiler.compile(g, "--target", "cpu:zen5", "--dump-ir", tmp_path / "ir")
    (dump,) = (tmp_path / "ir").rglob("*pair-products*.mlir")
    assert ("paired = 1" in dump.read_text()) == is_paired


def test_the_family_shares_the_weights(cpu_compiler):
    if "cpu:sse2" not in host_variants():
        pytest.skip("the family is x86-64's")
    g = product(normal(1024, 1024))
    plain = cpu_compiler.compile(g, "--target", "cpu:avx512,cpu:avx2,cpu:sse2").path.stat().st_size
    assert cpu_compiler.compile(g, "--target", "cpu").path.stat().st_size < 1.02 * plain
    assert targets(cpu_compiler, g, "--target", "cpu") == ["cpu:zen5", "cpu:avx512", "cpu:avx2", "cpu:sse2"]
    assert targets(cpu_compiler, g, "--target", "cpu", "--precision", "bf16")[0] == "cpu:avx512_bf16"


def test_the_interpreter_agrees(tmp_path):
    if not host_variants(("cpu:zen5",)):
        pytest.skip("this processor cannot run cpu:zen5")
    model = tmp_path / "model.onnx"
    model.write_bytes(product(normal(COLUMNS, COLUMNS)).model().SerializeToString())
    assert "WRONG" not in tilewright("verify", model, "--target", "cpu:zen5", "--kernels").stdout
