"""Programs that need no JAX: those of programs.mlir, and the ops that JAX does not write, against NumPy."""

import math
from pathlib import Path

import numpy as np
import pytest
from harness import codes, coordinates, normal, small_integers
from harness.devices import gpus_when_full
from harness.mlir_tools import arrays, saved
from stablehlo_text import program, single_op, type_of

SOURCE = Path(__file__).with_name("programs.mlir").read_text()
CASES = dict(case.split("\n", 1) for case in SOURCE.split("// case ")[1:])


def run(compiler, text, inputs, *flags):
    outputs = compiler.compile(saved(compiler.folder, text)).run(
        {f"arg{i}": x for i, x in enumerate(inputs)}, *flags
    )
    return [outputs[f"result{i}"] for i in range(len(outputs))]


def check(compiler, text, inputs, results, **tolerance):
    module = compiler.compile(saved(compiler.folder, text))
    module.check(
        {f"arg{i}": x for i, x in enumerate(inputs)},
        {f"result{i}": y for i, y in enumerate(results)},
        **tolerance,
    )
    return module


def check_op(compiler, name, inputs, results, attributes=""):
    check(compiler, single_op(name, inputs, results, attributes), inputs, results)


@pytest.mark.parametrize("name", CASES)
def test_programs(compiler, tmp_path, name):
    module = compiler.compile(saved(tmp_path, CASES[name]))
    module.check(arrays(CASES[name], "input", "arg"), arrays(CASES[name], "output", "result"))


def test_batch_norms(compiler):
    x, g, scale, offset = normal(3, 5, 7), normal(3, 5, 7, seed=1), normal(5, 1), normal(5, 1, seed=1)
    mean, variance = x.mean((0, 2))[:, None], x.var((0, 2))[:, None]
    z = (x - mean) / np.sqrt(variance + 0.25)
    attributes = "{epsilon = 0.25 : f32, feature_index = 1 : i64}"
    vectors = [each.ravel() for each in (scale, offset, mean, variance)]
    check_op(compiler, "stablehlo.batch_norm_inference", [x, *vectors], [z * scale + offset], attributes)
    check_op(
        compiler,
        "stablehlo.batch_norm_training",
        [x, *vectors[:2]],
        [z * scale + offset, *vectors[2:]],
        attributes,
    )
    sums = (g * z).sum((0, 2)), g.sum((0, 2))
    dx = (g - (sums[1][:, None] + z * sums[0][:, None]) / 21) * scale / np.sqrt(variance + 0.25)
    check_op(compiler, "stablehlo.batch_norm_grad", [x, vectors[0], *vectors[2:], g], [dx, *sums], attributes)


@gpus_when_full
def test_a_scatter_of_several_tensors_that_start_equal(compiler):
    indices, updates = np.array([[4], [1], [4], [9], [-1]], np.int32), coordinates(5)
    body = """
    %zeros = stablehlo.constant dense<0.0> : tensor<6xf32>
    %r0, %r1 = "stablehlo.scatter"(%zeros, %zeros, %a, %b, %b) ({
      ^bb0(%p: tensor<f32>, %q: tensor<f32>, %u: tensor<f32>, %v: tensor<f32>):
        %sum = stablehlo.add %p, %u : tensor<f32>
        stablehlo.return %sum, %v : tensor<f32>, tensor<f32>
    }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0],
        index_vector_dim = 1>} : (tensor<6xf32>, tensor<6xf32>, tensor<5x1xi32>, tensor<5xf32>, tensor<5xf32>)
        -> (tensor<6xf32>, tensor<6xf32>)"""
    results = np.float32([[0, 2, 0, 0, 4, 0], [0, 2, 0, 0, 3, 0]])
    check(compiler, program(body, [indices, updates], results), [indices, updates], results)


def test_many_scattered_windows_that_overlap_or_leave_the_data(compiler):
    x, updates = coordinates(9, 2), coordinates(600, 2, 2) % 7
    starts = np.random.default_rng(0).integers(-3, 11, (600, 1), np.int32)
    body = """
    %r0 = "stablehlo.scatter"(%a, %b, %c) ({
      ^bb0(%p: tensor<f32>, %u: tensor<f32>):
        %rest = stablehlo.subtract %u, %p : tensor<f32>
        stablehlo.return %rest : tensor<f32>
    }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1, 2], scatter_dims_to_operand_dims = [0],
        index_vector_dim = 1>} : (tensor<9x2xf32>, tensor<600x1xi32>, tensor<600x2x2xf32>) -> tensor<9x2xf32>"""
    y = x.copy()
    for window, row in np.ndindex(600, 2):
        if 0 <= (place := starts[window, 0] + row) < 9:
            y[place] = updates[window, row] - y[place]
    check(compiler, program(body, [x, starts, updates], [y]), [x, starts, updates], [y])


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.uint8])
def test_indices_at_the_ends_of_their_types_are_clamped(cpu_compiler, dtype):
    x, indices = coordinates(5, 3), np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 2], dtype)
    numbers = "offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1"
    attributes = f"{{dimension_numbers = #stablehlo.gather<{numbers}>, slice_sizes = array<i64: 1, 3>}}"
    check_op(cpu_compiler, "stablehlo.gather", [x, indices], [x[[0, 4, 2]]], attributes)


@gpus_when_full
def test_bodies_may_read_values_around_them_and_widen_their_inputs(compiler):
    x, factor = codes(4, 67, dtype=np.int8), np.array(3, np.int32)
    body = """
    %r0 = "stablehlo.map"(%a) ({
      ^bb0(%x: tensor<i8>):
        %wide = stablehlo.convert %x : (tensor<i8>) -> tensor<i32>
        %y = chlo.broadcast_multiply %wide, %b : (tensor<i32>, tensor<i32>) -> tensor<i32>
        stablehlo.return %y : tensor<i32>
    }) {dimensions = array<i64: 0, 1>} : (tensor<4x67xi8>) -> tensor<4x67xi32>
    %five = stablehlo.constant dense<5> : tensor<i8>
    %r1 = stablehlo.reduce(%a init: %five) across dimensions = [1] : (tensor<4x67xi8>, tensor<i8>) -> tensor<4xi32>
      reducer(%x: tensor<i32>, %y: tensor<i32>) {
        %sum = stablehlo.add %y, %x : tensor<i32>
        stablehlo.return %sum : tensor<i32>
      }"""
    results = [x * factor, x.sum(1, np.int32) + 5]
    check(compiler, program(body, [x, factor], results), [x, factor], results)


def test_tuples_tokens_and_if(compiler):
    x = coordinates(3)
    body = """
    %token = stablehlo.after_all : !stablehlo.token
    %inner = stablehlo.tuple %token, %a : tuple<!stablehlo.token, tensor<3xf32>>
    %outer = stablehlo.tuple %b, %inner : tuple<tensor<i1>, tuple<!stablehlo.token, tensor<3xf32>>>
    %pair = stablehlo.get_tuple_element %outer[1] : (tuple<tensor<i1>, tuple<!stablehlo.token, tensor<3xf32>>>)
        -> tuple<!stablehlo.token, tensor<3xf32>>
    %x = stablehlo.get_tuple_element %pair[1] : (tuple<!stablehlo.token, tensor<3xf32>>) -> tensor<3xf32>
    %r0 = "stablehlo.if"(%b) ({
      %y = stablehlo.negate %x : tensor<3xf32>
      stablehlo.return %y : tensor<3xf32>
    }, {
      stablehlo.return %x : tensor<3xf32>
    }) : (tensor<i1>) -> tensor<3xf32>"""
    module = check(compiler, program(body, [x, np.array(True)], [x]), [x, np.array(True)], [-x])
    module.check({"arg0": x, "arg1": np.array(False)}, {"result0": x})


@gpus_when_full
def test_sizes_that_data_gives(compiler):
    x, numbers = coordinates(9), np.int32([[1], [8], [3]])
    body = """
    %r0 = stablehlo.real_dynamic_slice %a, %b, %c, %d : (tensor<9xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>)
        -> tensor<?xf32>
    %fill = stablehlo.constant dense<-1.0> : tensor<f32>
    %r1 = stablehlo.dynamic_pad %r0, %fill, %b, %d, %b : (tensor<?xf32>, tensor<f32>, tensor<1xi32>, tensor<1xi32>,
        tensor<1xi32>) -> tensor<?xf32>
    %size = stablehlo.reshape %d : (tensor<1xi32>) -> tensor<i32>
    %r2 = stablehlo.set_dimension_size %a, %size, dim = 0 : (tensor<9xf32>, tensor<i32>)
        -> tensor<?xf32, #stablehlo.bounds<9>>"""
    text = program(body, [x, *numbers], ["tensor<?xf32>"] * 3)
    module = check(
        compiler, text, [x, *numbers], [x[1:8:3], np.float32([-1, 2, -1, 5, -1, 8, -1, -1, -1]), x[:3]]
    )
    assert "past its axis" in module.error(
        {"arg0": x, "arg1": numbers[0], "arg2": numbers[1] + 2, "arg3": numbers[2]}
    )


def test_ops_of_chlo(cpu_compiler):
    x, sizes = small_integers(5, 3), np.int32([2, 0, 2])
    check_op(
        cpu_compiler,
        "chlo.broadcast_add",
        [x, x[:, 0]],
        [x + x[:, :1]],
        "{broadcast_dimensions = array<i64: 0>}",
    )
    ragged = "{ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_ragged_dimensions = [0], %s>}"
    weights = small_integers(3, 3, 4)
    rows = np.concatenate([x[:2] @ weights[0], x[2:4] @ weights[2], np.zeros((1, 4), np.float32)])
    numbers = "lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], rhs_group_dimensions = [0]"
    check_op(cpu_compiler, "chlo.ragged_dot", [x, weights, sizes], [rows], ragged % numbers)
    grams = np.stack([part.T @ part for part in (x[:2], x[:0], x[2:4])])
    numbers = "lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]"
    check_op(cpu_compiler, "chlo.ragged_dot", [x, x, sizes], [grams], ragged % numbers)
    body = """
    %r0, %r1 = chlo.scan (%a) inits (%b) dimension = 1 attributes {is_reverse = true} {
      ^bb0(%x: tensor<5xf32>, %total: tensor<5xf32>):
        %next = stablehlo.add %x, %total : tensor<5xf32>
        stablehlo.return %total, %next : tensor<5xf32>, tensor<5xf32>
    } : (tensor<5x3xf32>, tensor<5xf32>) -> (tensor<5x3xf32>, tensor<5xf32>)"""
    inputs, results = [x, np.zeros(5, np.float32)], [x[:, ::-1].cumsum(1)[:, ::-1] - x, x.sum(1)]
    check(cpu_compiler, program(body, inputs, results), inputs, results)
    for dtype in (np.int16, np.uint32, np.int64, np.uint64):
        a, b = np.random.default_rng(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (2, 33), dtype)
        high = (a.astype(object) * b.astype(object) >> 8 * a.itemsize).astype(dtype)
        check_op(cpu_compiler, "chlo.mulhi", [a, b], [high])


def test_random_numbers(cpu_compiler):
    body = """
    %shape = stablehlo.constant dense<[4000]> : tensor<1xi64>
    %r0 = stablehlo.rng %a, %b, %shape, distribution = UNIFORM : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<4000xf32>
    %r1 = stablehlo.rng %a, %b, %shape, distribution = NORMAL : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<4000xf32>
    %r2 = stablehlo.rng %c, %d, %shape, distribution = UNIFORM : (tensor<i32>, tensor<i32>, tensor<1xi64>) -> tensor<4000xi32>
    %next, %r3 = stablehlo.rng_bit_generator %e, algorithm = DEFAULT : (tensor<4xui32>) -> (tensor<4xui32>, tensor<6xui32>)
    %last, %r4 = stablehlo.rng_bit_generator %next, algorithm = DEFAULT : (tensor<4xui32>) -> (tensor<4xui32>, tensor<8xui8>)
    %other, %r5 = stablehlo.rng_bit_generator %e, algorithm = THREE_FRY : (tensor<4xui32>) -> (tensor<4xui32>, tensor<4xui64>)"""
    inputs = [
        *map(np.array, (np.float32(1), np.float32(3), np.int32(-2), np.int32(3))),
        np.zeros(4, np.uint32),
    ]
    kinds = [f"tensor<{each}>" for each in ("4000xf32", "4000xf32", "4000xi32", "6xui32", "8xui8", "4xui64")]
    uniform, gaussian, integers, words, later, whole = run(
        cpu_compiler, program(body, inputs, kinds), inputs, "--seed", 1
    )
    assert 1 <= uniform.min() < 1.01 < 2.99 < uniform.max() < 3
    np.testing.assert_allclose([uniform.mean(), gaussian.mean(), gaussian.std()], [2, 1, 3], atol=0.15)
    assert set(integers) == {-2, -1, 0, 1, 2}
    assert words.tobytes() + later.tobytes() == whole.tobytes()
    assert list(words[:2]) == [
        0x6B200159,
        0x99BA4EFE,
    ]  # Threefry's published answer for a key and a counter of 0


def quantized(array, parameters, storage="i8"):
    return type_of(array).replace("f32", f"!quant.uniform<{storage}:f32{parameters}>")


def test_quantizing_rounds_after_adding_the_zero_point_and_keeps_to_the_range(compiler):
    x = np.float32([-100, -0.25, 0.25, 0.75, 1.25, 100])
    kind = quantized(x, ", 0.5:1", "i8<-127:126>")
    body = f"""
    %codes = stablehlo.uniform_quantize %a : (tensor<6xf32>) -> {kind}
    %back = stablehlo.reverse %codes, dims = [0] : {kind}
    %r0 = stablehlo.bitcast_convert %back : ({kind}) -> tensor<6xi8>
    %sum = stablehlo.add %codes, %codes : {kind}
    %r1 = stablehlo.uniform_dequantize %sum : ({kind}) -> tensor<6xf32>"""
    results = [np.int8([126, 4, 2, 2, 0, -127]), np.float32([-64, -1, 1, 1, 3, 62.5])]
    check(compiler, program(body, [x], results), [x], results)


def test_a_quantized_product_keeps_its_weights_in_bytes(compiler):
    x, weights, scales = (
        codes(33, 256, dtype=np.int8),
        codes(256, 128, dtype=np.int8),
        2.0 ** -(np.arange(128) % 3 + 6),
    )
    y = (x.astype(np.float64) + 4) * 0.25 @ (weights * scales) / 8 + 2
    y = np.clip(np.round(y), -128, 127).astype(np.int8)
    left, out = quantized(x.astype("f"), ", 0.25:-4"), quantized(y.astype("f"), ", 8.0:2")
    right = quantized(weights.astype("f"), f":1, {{{', '.join(map(str, scales))}}}")
    body = f"""
    %w = stablehlo.constant() <{{value = dense<"0x{weights.tobytes().hex()}"> : {type_of(weights)}}}> : () -> {right}
    %r0 = stablehlo.dot_general %a, %w, contracting_dims = [1] x [0] : ({left}, {right}) -> {out}"""
    module = check(compiler, program(body, [left], [out]), [x], [y])
    assert module.descriptor()["targets"][0]["weight_bytes"] < 2.5 * weights.size


def test_a_table_that_is_looked_up_and_multiplied_is_stored_once(cpu_compiler):
    table, tokens = small_integers(4096, 64), np.int32([0, 4095, 77, 5000])
    body = f"""
    %table = stablehlo.constant dense<"0x{table.tobytes().hex()}"> : tensor<4096x64xf32>
    %rows = "stablehlo.gather"(%table, %a) {{slice_sizes = array<i64: 1, 64>, dimension_numbers = #stablehlo.gather<
        offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}}
        : (tensor<4096x64xf32>, tensor<4xi32>) -> tensor<4x64xf32>
    %r1 = stablehlo.tanh %rows : tensor<4x64xf32>
    %r0 = stablehlo.dot_general %r1, %table, contracting_dims = [1] x [1] : (tensor<4x64xf32>, tensor<4096x64xf32>)
        -> tensor<4x4096xf32>"""
    rows = np.tanh(table[tokens.clip(0, 4095)])
    results = [rows @ table.T, rows]
    module = check(cpu_compiler, program(body, [tokens], results), [tokens], results, atol=1e-4)
    assert module.descriptor()["targets"][0]["weight_bytes"] < 1.5 * table.nbytes


def spread(low, high):
    return np.random.default_rng(0).uniform(low, high, 150)


# The op's operands, its exact value in mpmath, and the size below which an f64's error is absolute.
SPECIAL = {
    "erfc": ([np.concatenate([spread(-3, 9), spread(0, 1), spread(9, 26)])], lambda mp, x: mp.erfc(x), 0),
    "erf_inv": (
        [np.concatenate([spread(-1, 1), 1 - 10 ** spread(-7, -1), 10 ** spread(-20, 0)])],
        lambda mp, x: mp.erfinv(x),
        0,
    ),
    "bessel_i1e": (
        [np.concatenate([spread(-30, 30), 10 ** spread(-9, 6)])],
        lambda mp, x: mp.besseli(1, x).real * mp.exp(-abs(x)),
        0,
    ),
    "lgamma": (
        [np.concatenate([spread(-20, 20), 10 ** spread(-20, 20)])],
        lambda mp, x: mp.loggamma(x).real,
        10,
    ),
    "digamma": ([np.concatenate([spread(-20, 20), 10 ** spread(-20, 20)])], lambda mp, x: mp.digamma(x), 2),
    "zeta": ([spread(1.1, 12), spread(0.1, 30)[::-1]], lambda mp, x, q: mp.zeta(x, q), 0),
    "polygamma": ([np.arange(150.0) % 6 + 1, spread(0.1, 30)], lambda mp, n, x: mp.polygamma(int(n), x), 0),
}


@gpus_when_full
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions(compiler, name, dtype):
    mp = pytest.importorskip("mpmath").mp
    operands, exact, floor = SPECIAL[name]
    inputs = [x.astype(dtype) for x in operands]
    with mp.workdps(40):
        expected = np.array(
            [float(exact(mp, *map(mp.mpf, map(float, point)))) for point in zip(*inputs, strict=True)]
        )
    (actual,) = run(compiler, single_op(f"chlo.{name}", inputs, inputs[:1]), inputs)
    size = np.maximum(abs(expected), max(floor * (dtype == np.float64), np.finfo(dtype).tiny))
    errors = abs(actual - expected) / size / np.finfo(dtype).eps
    if compiler.device.flushes_subnormals:
        errors[(actual == 0) & (abs(expected) < np.finfo(dtype).tiny)] = 0
    assert errors.max() < (4 if dtype == np.float32 else 16), [x[errors.argmax()] for x in inputs]


@pytest.mark.parametrize(
    ("name", "pairs"),
    [
        ("erfc", {math.inf: 0, -math.inf: 2}),
        ("erf_inv", {1: math.inf, -1: -math.inf, 0: 0, 1.5: math.nan}),
        ("bessel_i1e", {0: 0, math.inf: 0}),
        ("lgamma", {0: math.inf, -3: math.inf, 1: 0, 2: 0, math.inf: math.inf, -math.inf: math.inf}),
        ("digamma", {0: math.nan, -3: math.nan, math.inf: math.inf}),
    ],
)
def test_special_functions_at_their_poles_and_ends(cpu_compiler, name, pairs):
    x, y = np.float32([*pairs.items(), (math.nan, math.nan)]).T.copy()
    check(cpu_compiler, single_op(f"chlo.{name}", [x], [y]), [x], [y], rtol=0, atol=0)
