"""Scatters: every reduction, repeated and bad indices, and the old value's other readers."""

import numpy as np
import pytest
from harness import Graph, coordinates, normal, small_integers
from onnx import helper

REDUCTIONS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


def random_indices(size, *shape, dtype=np.int64):
    return np.random.default_rng(size).integers(-size, size, shape).astype(dtype)


def scattered(x, places, updates, reduction="none"):
    """Applies the updates one after another."""
    y = x.copy()
    for place, update in zip(places, updates, strict=True):
        y[place] = update if reduction == "none" else REDUCTIONS[reduction](y[place], update)
    return y


def scattered_elements(x, indices, updates, axis, reduction="none"):
    axis %= x.ndim
    places = [(*p[:axis], indices[p], *p[axis + 1 :]) for p in np.ndindex(indices.shape)]
    return scattered(x, places, updates.ravel(), reduction)


def scattered_nd(x, indices, updates, reduction="none"):
    tuples = list(np.ndindex(indices.shape[:-1]))
    return scattered(x, [tuple(indices[t]) for t in tuples], [updates[t] for t in tuples], reduction)


def test_repeated_indices_apply_in_order(compiler):
    g = Graph()
    x = coordinates(5, 7, 19)
    x[0, 0, 0] = np.nan
    data = g.given(x)
    for axis, reduction in zip([0, 1, -1, 0, 1], ["none", *REDUCTIONS], strict=True):
        indices, updates = random_indices(x.shape[axis], 5, 6, 17), small_integers(5, 6, 17)
        y = g.op("ScatterElements", data, g.given(indices), g.given(updates), axis=axis, reduction=reduction)
        g.expect(y, scattered_elements(x, indices, updates, axis, reduction))
    for width, reduction in zip([1, 2, 3, 1, 2], ["none", *REDUCTIONS], strict=True):
        indices, updates = random_indices(5, 3, 4, width), small_integers(3, 4, *x.shape[width:])
        y = g.op("ScatterND", data, g.given(indices), g.given(updates), reduction=reduction)
        g.expect(y, scattered_nd(x, indices, updates, reduction))
    compiler.check(g, rtol=0, atol=0)


def test_a_sum_has_the_bits_of_one_in_order(compiler):
    g = Graph()
    x, indices, updates = normal(3, 33), random_indices(3, 500, 1), normal(500, 33)
    y = g.op("ScatterND", g.given(x), g.given(indices), g.given(updates), reduction="add")
    g.expect(y, scattered_nd(x, indices, updates, "add"))
    compiler.check(g, rtol=0, atol=0)


def test_element_types(compiler):
    g = Graph()
    indices = random_indices(4, 6, 3, dtype=np.int32)
    cases = [(bool, "add"), (bool, "mul"), (np.uint8, "max"), (np.int16, "min"), (np.uint64, "add")]
    for dtype, reduction in [*cases, (np.float16, "add"), (np.float16, "none"), (np.float64, "mul")]:
        x, updates = small_integers(4, 3, dtype=dtype), small_integers(6, 3, dtype=dtype)
        y = g.op("ScatterElements", g.given(x), g.given(indices), g.given(updates), reduction=reduction)
        with np.errstate(over="ignore"):
            g.expect(y, scattered_elements(x, indices, updates, 0, reduction))
    compiler.check(g)


def test_the_old_value_survives_for_its_other_readers(compiler):
    g = Graph()
    x, indices = g.given(coordinates(4, 4)), g.given(np.array([[2], [0], [3], [1]]))
    old = g.op("Relu", x)
    first = g.op("ScatterND", old, indices, old)
    second = g.op("ScatterND", g.op("Transpose", old), indices, first, reduction="add")
    third = g.op("ScatterND", coordinates(4, 4), [[1]], g.op("ReduceSum", old, [0]))
    g.output(first, second, third, g.op("ScatterND", x, [[0, 0]], [9.0]), g.op("Neg", x))
    compiler.check(g)


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_updates_between_fused_products(compiler, precision):
    g = Graph()
    weights, rows = small_integers(16, 16), g.given(np.array([[5], [0], [5]]))
    product = g.op("MatMul", g.given(small_integers(8, 16)), weights)
    updated = g.op("ScatterND", product, rows, g.given(small_integers(3, 16)), reduction="add")
    late = g.op("Add", product, updated)
    totals = g.op("CumSum", g.op("Transpose", g.op("Relu", product)), 0)
    g.output(late, g.op("MatMul", updated, weights), g.op("MatMul", product, weights), totals)
    compiler.check(g, flags=("--precision", precision))


def test_a_loop_updates_its_own_cache_and_not_what_it_captures(compiler):
    nodes = [
        helper.make_node("Reshape", ["i", "one_by_one"], ["row"]),
        helper.make_node("ScatterND", ["start", "row", "new"], ["fresh"], reduction="add"),
        helper.make_node("ScatterND", ["cache", "row", "new"], ["next"], reduction="add"),
    ]
    inputs = map(helper.make_empty_tensor_value_info, ["i", "goes_on", "cache"])
    outputs = map(helper.make_empty_tensor_value_info, ["goes_on", "next", "fresh"])
    g, x, new = Graph(), coordinates(3, 5), coordinates(1, 5)
    g.given(np.array([1, 1]), name="one_by_one")
    g.given(new, name="new")
    start = g.op("Relu", g.given(x), name="start")
    cache, steps = g.op(
        "Loop", 3, None, start, outputs=2, body=helper.make_graph(nodes, "body", inputs, outputs)
    )
    g.expect(cache, x + new)
    g.expect(steps, x + np.eye(3, dtype=np.float32)[:, :, None] * new)
    compiler.check(g)


def test_scatters_that_differ_only_in_their_data_stay_apart(compiler):
    g = Graph()
    indices, updates = g.given(np.array([[1]])), g.given(np.float32([7]))
    for seed in range(2):
        g.output(g.op("ScatterND", g.given(normal(3, seed=seed)), indices, updates))
        g.output(g.op("ScatterND", normal(3, seed=seed), [[1], [1]], [2.0, 3.0], reduction="add"))
    compiler.check(g)


def test_dynamic_and_empty_sizes(compiler):
    g = Graph(9)
    x, indices = g.input("x", ["rows", "n"]), g.input("indices", ["rows", "k"], np.int64)
    g.output(g.op("Scatter", x, indices, g.input("updates", ["rows", "k"]), axis=1, name="y"))
    module = compiler.compile(g)
    for rows, n, k in [(3, 5, 9), (0, 5, 2), (2, 3, 0), (2, 0, 0), (37, 1, 1)]:
        x, updates = coordinates(rows, n), -coordinates(rows, k)
        indices = random_indices(max(n, 1), rows, k)
        feeds = {"x": x, "indices": indices, "updates": updates}
        module.check(feeds, {"y": scattered_elements(x, indices, updates, 1)})


@pytest.mark.parametrize("op_type", ["ScatterElements", "ScatterND", "TensorScatter", "MaxUnpool"])
def test_a_bad_index_fails_the_run_with_the_nodes_name(compiler, op_type):
    g = Graph(24)
    shape = {"ScatterND": (1, 3), "TensorScatter": (1,)}.get(op_type, (1, 1, 1))
    x, indices = g.given(coordinates(1, 4, 1)), g.input("indices", shape, np.int64)
    one = coordinates(1, 1, 1)
    operands = {"ScatterND": (x, indices, [1.0]), "TensorScatter": (x, one, indices)}
    if op_type == "MaxUnpool":
        g.output(g.op(op_type, one, indices, kernel_shape=[4], name="bad"))
    else:
        g.output(g.op(op_type, *operands.get(op_type, (x, indices, one)), name="bad"))
    module = compiler.compile(g)
    sizes = {"TensorScatter": ["0, 3"], "MaxUnpool": ["-4, 3"], "ScatterND": ["-1, 0", "-4, 3"]}
    bounds = sizes.get(op_type, ["-1, 0"])  # ScatterND's index is bad along every axis
    for bad in (4, -5, 2**32):
        message = module.error(g.feeds | {"indices": np.full(shape, bad)})
        assert any(f"node 'bad': index out of range: {bad} is outside [{each}]" in message for each in bounds)


def test_a_cache_is_written_at_each_sequences_own_place(compiler):
    g = Graph(24)
    cache, update = coordinates(3, 2, 7, 5), -coordinates(3, 2, 3, 5)
    for mode, starts in [("linear", [0, 4, 2]), ("circular", [6, 15, 0]), ("linear", None)]:
        expected = cache.copy()
        for batch, start in enumerate(starts or [0, 0, 0]):
            expected[batch][:, (start + np.arange(3)) % 7] = update[batch]
        given = g.given(np.array(starts)) if starts else None
        g.expect(g.op("TensorScatter", g.given(cache), g.given(update), given, mode=mode), expected)
    compiler.check(g)


def test_unpooling_puts_each_maximum_back(compiler):
    g = Graph()
    x = np.random.default_rng(0).permutation(coordinates(2 * 3 * 6 * 8)).reshape(2, 3, 6, 8)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    maxima = x.reshape(2, 3, 3, 2, 4, 2).max((3, 5)).repeat(2, 2).repeat(2, 3)
    y = g.op("MaxUnpool", *g.op("MaxPool", g.given(x), outputs=2, **window), **window)
    g.expect(y, np.where(x == maxima, x, 0))
    compiler.check(g)


def test_unpooled_maxima_return_to_their_places_in_an_odd_size(compiler):
    g = Graph()
    x, window = g.input("x", [2, 3, "height", "width"]), {"kernel_shape": [2, 2], "strides": [2, 2]}
    g.output(g.op("MaxUnpool", *g.op("MaxPool", x, outputs=2, **window), g.op("Shape", x), **window))
    compiler.check(g, {"x": normal(2, 3, 5, 7)}, {"x": normal(2, 3, 4, 3)})


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64])
def test_a_mean_of_integers_is_rounded_down_and_does_not_overflow(compiler, dtype):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    x, updates = (rng.integers(limits.min, limits.max, (n, 3), dtype, endpoint=True) for n in (9, 20))
    rows = rng.integers(0, 8, (20, 1))
    sums, counts = x.astype(object), 1 + np.bincount(rows[:, 0], minlength=9)
    np.add.at(sums, rows[:, 0], updates.astype(object))
    means = (sums // counts[:, None].astype(object)).astype(dtype)
    g = Graph(29)
    x, updates = g.given(x), g.given(updates)
    g.expect(g.op("ScatterND", x, g.given(rows), updates, reduction="mean"), means)
    g.expect(g.op("ScatterElements", x, g.given(rows.repeat(3, 1)), updates, reduction="mean"), means)
    compiler.check(g)


def test_many_updates_that_meet_keep_their_order(compiler, device):
    """A GPU sorts so many."""
    g = Graph()
    x, rows, updates = normal(37, 3), random_indices(37, 1100, 1), normal(1100, 3, seed=1)
    rows[:300] = 5
    y = g.op("ScatterND", g.given(x), g.given(rows), g.given(updates), reduction="add")
    g.expect(y, scattered_nd(x, rows, updates, "add"))
    indices = random_indices(37, 1100, 3)
    y = g.op("ScatterElements", g.given(x), g.given(indices), g.given(updates))
    g.expect(y, scattered_elements(x, indices, updates, 0))
    compiler.check(g, rtol=0, atol=0)
    if device == "cpu":
        compiler.check(g, flags=("--disable-pass", "choose-branches"), rtol=0, atol=0)


def test_any_number_of_updates(compiler):
    g = Graph()
    operands = g.input("x", ["rows", "n"]), g.input("at", ["k", 2], np.int64), g.input("updates", ["k"])
    g.output(g.op("ScatterND", *operands, reduction="add", name="y"))
    module, x = compiler.compile(g), normal(30, 50)
    for count in (0, 1023, 1024, 2049):
        feeds = {"x": x, "at": random_indices(30, count, 2), "updates": normal(count)}
        module.check(feeds, {"y": scattered_nd(*feeds.values(), "add")}, rtol=0, atol=0)
    feeds["at"][1500, 1] = 50
    assert "node 'y': index out of range: 50 is outside [-50, 49]" in module.error(feeds)


def test_overlapping_windows_unpool_to_the_last_value(compiler):
    g = Graph()
    x, indices = coordinates(1, 2, 600), abs(random_indices(1201, 1, 2, 600))
    y = g.op("MaxUnpool", g.given(x), g.given(indices), kernel_shape=[2])
    g.expect(y, scattered(np.zeros(1202, np.float32), indices.ravel(), x.ravel()).reshape(1, 2, 601))
    compiler.check(g)
