"""Integers of 2 and 4 bits, and floats of 4, 6 and 8."""

import ml_dtypes
import numpy as np
import onnx
import pytest
import tilewright as tw
from harness import Graph, coordinates, normal, tilewright
from harness.command import save_arrays
from onnx import TensorProto, helper, numpy_helper

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
FINITE = ["float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]


def number_of(name):
    return helper.np_dtype_to_tensor_dtype(np.dtype(getattr(ml_dtypes, name)))


def all_codes(name):
    dtype = getattr(ml_dtypes, name)
    bits = (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype)


def expect_bits(g, x, expected):
    """Tells the two zeros apart, but not one NaN from another."""
    x = g.op("Cast", x, to=TensorProto.FLOAT)
    x = g.op("Where", g.op("IsNaN", x), 0.3, x)
    expected = np.float32(expected)
    g.expect(
        g.op("BitCast", x, to=TensorProto.INT32),
        np.where(np.isnan(expected), np.float32(0.3), expected).view(np.int32),
    )


def test_every_code_is_decoded(compiler):
    g = Graph(26)
    for name in [*FLOAT8, "float8_e8m0fnu", *FINITE]:
        codes = all_codes(name)
        expect_bits(g, g.op("Gather", codes, g.given(np.arange(codes.size))), codes)
    compiler.check(g)


@pytest.mark.parametrize("name", [*FLOAT8, *FINITE])
def test_floats_round_to_the_nearest_code(compiler, name):
    """At each code, halfway between each two, just beside those, and beyond the greatest."""
    dtype = getattr(ml_dtypes, name)
    exact = np.float32(all_codes(name))
    exact = np.unique(exact[np.isfinite(exact) & (exact >= 0)])
    steps = np.append(exact, 2 * exact[-1] - exact[-2])
    ties = (steps[1:] + steps[:-1]) / 2
    x = np.float32([*steps, *ties, *np.nextafter(ties, 0), *np.nextafter(ties, np.inf), 1e-30, 3e38, np.inf])
    x = np.concatenate([x, -x, np.float32([np.nan] if name in FLOAT8 else [])])
    g = Graph(26)
    given = g.given(x)
    expect_bits(g, g.op("Cast", given, to=number_of(name)), numpy_helper.saturate_cast(x, dtype))
    expect_bits(g, g.op("Cast", given, to=number_of(name), saturate=0), x.astype(dtype))
    expect_bits(g, g.op("QuantizeLinear", given, 1.0, np.zeros((), dtype), saturate=0), x.astype(dtype))
    compiler.check(g)


def test_a_double_is_rounded_once(cpu_compiler):
    g = Graph(26)
    x = g.given(np.float64([1.0625 + 1e-12, 1.0625, 1 + 1e-12, 1e300, 1e-300]))
    expect_bits(g, g.op("Cast", x, to=TensorProto.FLOAT8E4M3FN), [1.125, 1, 1, 448, 0])
    expect_bits(g, g.op("Cast", x, to=TensorProto.FLOAT8E8M0), [2, 2, 2, 2.0**127, 2.0**-127])
    cpu_compiler.check(g)


def test_powers_of_two(compiler):
    g = Graph(26)
    x = np.float32(np.outer(2.0 ** np.array([-127, -126, -1, 0, 126]), [1, 1.01, 1.49, 1.5, 1.99]))
    given = g.given(x)
    for mode in ("up", "down", "nearest"):
        rounded = g.op("Cast", given, to=TensorProto.FLOAT8E8M0, round_mode=mode)
        expect_bits(g, rounded, numpy_helper.to_float8e8m0(x, round_mode=mode))
    beyond = g.given(np.float32([0, 1e-42, 3e38, np.inf, np.nan]))
    expect_bits(
        g, g.op("Cast", beyond, to=TensorProto.FLOAT8E8M0), [2.0**-127] * 2 + [2.0**127] * 2 + [np.nan]
    )
    expect_bits(
        g, g.op("Cast", beyond, to=TensorProto.FLOAT8E8M0, saturate=0, round_mode="nearest"), [np.nan] * 5
    )
    compiler.check(g)


@pytest.mark.parametrize("name", INTEGERS)
def test_narrow_integers(compiler, name):
    dtype = getattr(ml_dtypes, name)
    g = Graph(25)
    x = g.given(normal(3, 7) * 12)
    for shape, options in [((), {}), ((3,), {"axis": 0}), ((3, 2), {"block_size": 4})]:
        scale, zero = (
            np.float32(2.0 ** (coordinates(*shape) % 3)),
            coordinates(*shape, dtype=int).astype(dtype),
        )
        g.output(
            g.op(
                "DequantizeLinear", g.op("QuantizeLinear", x, scale, zero, **options), scale, zero, **options
            )
        )
    whole = np.arange(-20, 21, dtype=np.int32)
    g.expect(
        g.op("Cast", g.op("Cast", g.given(whole), to=number_of(name)), to=TensorProto.INT32),
        np.int32(whole.astype(dtype)),
    )
    for count in (0, 1, 7, 8, 9, 16, 17, 101):
        stored = np.random.default_rng(count).integers(0, 16, count).astype(dtype)
        g.expect(g.op("Cast", stored, to=TensorProto.INT32), np.int32(stored))
    compiler.check(g)


@pytest.mark.parametrize("name", ["int4", "float8_e4m3fn"])
def test_narrow_elements_are_moved(compiler, name):
    table = (coordinates(5, 15) % 13 - 6).astype(getattr(ml_dtypes, name))
    g = Graph(25)
    typed = helper.make_tensor("typed", number_of(name), table.shape, np.float32(table).ravel())
    rows = g.op("Gather", g.op("Constant", value=typed), g.given(np.int64([4, 0, -2])))
    moved = g.op(
        "Reshape", g.op("Transpose", g.op("Concat", rows, g.op("Slice", table, [1], [3]), axis=0)), [-1]
    )
    g.expect(g.op("Cast", moved, to=TensorProto.FLOAT), np.float32(table)[[4, 0, -2, 1, 2]].T.ravel())
    compiler.check(g)


def test_blocks_of_float4_with_powers_of_two_for_scales(compiler):
    weights = np.resize(all_codes("float4_e2m1fn"), (5, 64))
    scales = (2.0 ** (coordinates(5, 2) - 4)).astype(ml_dtypes.float8_e8m0fnu)
    x = normal(3, 5)
    g = Graph(25)
    y = g.op(
        "MatMul",
        g.given(x),
        g.op("DequantizeLinear", weights, scales, block_size=32, output_dtype=TensorProto.FLOAT),
    )
    g.expect(y, x @ (np.float32(weights) * np.float32(scales).repeat(32, 1)))
    compiler.check(g, atol=1e-4)


def passing_every_type():
    """Each type comes in as codes and as numbers, and goes out as the other."""
    g = Graph(28)
    for name in [*FLOAT8, "float8_e8m0fnu", *FINITE, *INTEGERS]:
        codes = all_codes(name)
        given, finite = g.given(codes, name=name), codes[np.isfinite(np.float32(codes))]
        g.expect(g.op("Cast", given, to=TensorProto.FLOAT), np.float32(codes))
        g.expect(g.op("Slice", given, [-1], [-999], [0], [-1]), codes[::-1].copy())
        g.expect(g.op("Cast", g.given(np.float32(finite)), to=number_of(name)), finite)
    return g


def assert_same(outputs, g):
    for name, expected in g.expected.items():
        kind = np.uint8 if expected.itemsize == 1 else expected.dtype
        np.testing.assert_array_equal(outputs[name].view(kind), expected.view(kind), name)


def test_inputs_and_outputs_of_the_command(compiler):
    g = passing_every_type()
    module = compiler.compile(g)
    assert_same(module.run(g.feeds), g)
    assert [each["dtype"] for each in module.descriptor()["inputs"]] == [
        x.dtype.name for x in g.feeds.values()
    ]


def test_inputs_and_outputs_in_python(cpu_compiler):
    g = passing_every_type()
    session = tw.InferenceSession(cpu_compiler.compile(g).path, device="cpu")
    outputs = session.run(None, g.feeds)
    assert [y.dtype for y in outputs] == [y.dtype for y in g.expected.values()]
    assert_same(dict(zip(g.outputs, outputs, strict=True)), g)
    assert session.get_inputs()[0].type == "tensor(float8e4m3fn)"


def test_the_tools_read_the_numbers_that_codes_stand_for(cpu_compiler, tmp_path):
    """`run` prints them, and `verify` compares them with data that ONNX has packed."""
    g = passing_every_type()
    source = cpu_compiler.compile(g).path.with_suffix(".onnx")
    for role, tensors in (("input", g.feeds), ("output", g.expected)):
        for i, (name, array) in enumerate(tensors.items()):
            onnx.save_tensor(numpy_helper.from_array(array, name), tmp_path / f"{role}_{i}.pb")
    tilewright("verify", source, "--device", "cpu", "--data", tmp_path)
    tilewright("verify", source, "--device", "cpu")
    tilewright("bench", source, "--device", "cpu", "--runs", 1)
    save_arrays(tmp_path / "in.npz", g.feeds)
    printed = tilewright("run", source, "--device", "cpu", "--input", tmp_path / "in.npz").stdout
    for name, array in g.expected.items():
        shown = ", ".join(f"{x:g}" for x in np.float64(array[:8]))
        assert f"{name}: {array.dtype.name} [{array.size}]\n  {shown}" in printed.replace("-nan", "nan")
    onnx.save_tensor(
        numpy_helper.from_array(all_codes("float8_e4m3fn"), g.outputs[1]), tmp_path / "output_1.pb"
    )
    assert "wrong" in tilewright("verify", source, "--device", "cpu", "--data", tmp_path, status=1).stdout


def test_the_high_bits_of_an_input_are_ignored(cpu_compiler, tmp_path):
    g = Graph(28)
    every = np.arange(256, dtype=np.uint8)
    for name in [*INTEGERS, *FINITE]:
        codes = np.resize(all_codes(name), 256)
        g.expect(
            g.op("Cast", g.given(every.view(codes.dtype), name=name), to=TensorProto.FLOAT), np.float32(codes)
        )
        g.expect(g.op("Identity", name), codes)
    assert_same(cpu_compiler.compile(g).run(g.feeds), g)
    np.save(tmp_path / "x.npy", g.feeds.pop("int4"))
    assert_same(cpu_compiler.compile(g, "--const", f"int4={tmp_path}/x.npy").run(g.feeds), g)


def test_untyped_bytes_stand_only_for_narrow_types(cpu_compiler):
    g = Graph(25)
    g.output(
        g.op(
            "Concat",
            g.input("x", [4], np.uint8),
            g.op("Cast", g.input("y", [4], ml_dtypes.int4), to=2),
            axis=0,
        )
    )
    module, plain, narrow = cpu_compiler.compile(g), np.zeros(4, np.uint8), np.zeros(4, ml_dtypes.int4)
    assert "cannot stand for uint8" in module.error({"x": narrow, "y": narrow})
    assert "must be int4" in module.error({"x": plain, "y": plain})


def test_sextets_are_read_packed_and_one_by_one(cpu_compiler):
    g = Graph(28)
    for count in (0, 1, 2, 3, 4, 5, 64):
        codes = all_codes("float6_e3m2fn")[::-1][:count]
        typed = TensorProto(data_type=TensorProto.FLOAT6E3M2, dims=[count], int32_data=codes.view(np.uint8))
        for x in (codes, g.op("Constant", value=typed)):
            g.expect(g.op("Cast", x, to=TensorProto.FLOAT), np.float32(codes))
    cpu_compiler.check(g)


def test_narrow_types_are_refused_by_name(cpu_compiler):
    g = Graph(25)
    g.op("Cast", g.input("x", [4]), to=TensorProto.FLOAT8E5M2, name="y")
    g.outputs = [g.op("Add", "y", "y")]
    assert "(Add): it does not take float8_e5m2" in cpu_compiler.error(g)
    g.outputs = [g.op("Gather", "x", "y")]
    assert "float8_e5m2 where integers are needed" in cpu_compiler.error(g)
