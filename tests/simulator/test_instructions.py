"""Single instructions, against numpy and against cases worked from the PTX ISA."""

import operator

import numpy as np
import pytest
from cuda_simulator import Simulator
from ml_dtypes import bfloat16
from small_kernels import results, run

NAN, INF = float("nan"), float("inf")
DTYPES = {
    f"{kind}{bits}": np.dtype(f"{kind.replace('s', 'i')}{bits // 8}")
    for kind in "su"
    for bits in (8, 16, 32, 64)
}
DTYPES |= {"f16": np.dtype("f2"), "bf16": np.dtype(bfloat16), "f32": np.dtype("f4"), "f64": np.dtype("f8")}


def apply(gpu, instruction, result_type, *sources):
    """Applies the instruction to arrays, an element a thread. A result of `pred` comes back as 0 or 1."""

    def register(dtype, index):
        return f"%{'hhrd'[dtype.itemsize.bit_length() - 1]}{index}"

    count, dtype = len(sources[0]), DTYPES.get(result_type, DTYPES["u32"])
    table = np.zeros((-(-count // 32) * 32, 4), np.uint64)
    body = "mov.u32 %r7, %ctaid.x; mad.lo.u32 %r7, %r7, 32, %t; mad.wide.u32 %d7, %r7, 32, %input;"
    for index, source in enumerate(sources):
        table[:count, index] = source.view(f"u{source.itemsize}")
        body += f"ld.global.b{8 * source.itemsize} {register(source.dtype, index + 1)}, [%d7+{8 * index}];"
    operands = ", ".join(register(source.dtype, index + 1) for index, source in enumerate(sources))
    if result_type == "pred":
        body += f"{instruction} %p0, {operands}; selp.u32 %r0, 1, 0, %p0;"
    else:
        body += f"{instruction} {register(dtype, 0)}, {operands};"
    body += f"mad.wide.u32 %d7, %r7, {dtype.itemsize}, %output;"
    body += f"st.global.b{8 * dtype.itemsize} [%d7], {register(dtype, 0)};"
    return gpu.download(
        run(gpu, body, blocks=len(table) // 32, data=table, output_bytes=8 * len(table)), count, dtype
    )


def assert_same_floats(actual, expected):
    nan = expected != expected
    np.testing.assert_array_equal(actual != actual, nan)
    np.testing.assert_array_equal(*(each[~nan].view(f"u{each.itemsize}") for each in (actual, expected)))


def all_pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("name", ["s16", "u16", "s32", "u32", "s64", "u64"])
def test_integer_arithmetic(gpu, name):
    dtype, bits = DTYPES[name], int(name[1:])
    edges = [1, 2, 7, 12345, 2 ** (bits - 1) - 1, 2 ** (bits - 1), 2**bits - 12345, 2**bits - 1]
    a, b = all_pairs(np.array(edges, f"u{bits // 8}").view(dtype))
    operations = {"add": operator.add, "sub": operator.sub, "mul.lo": operator.mul, "min": min, "max": max}
    operations |= {
        "mul.hi": lambda x, y: x * y >> bits,
        "div": quotient,
        "rem": lambda x, y: x - y * quotient(x, y),
    }
    for instruction, function in operations.items():
        actual = [each % 2**bits for each in apply(gpu, f"{instruction}.{name}", name, a, b).tolist()]
        assert actual == [each % 2**bits for each in map(function, a.tolist(), b.tolist())], instruction
    for relation in ["eq", "ne", "lt", "le", "gt", "ge"]:
        assert (
            apply(gpu, f"setp.{relation}.{name}", "pred", a, b) == getattr(operator, relation)(a, b)
        ).all()
    for count in [0, 3, bits - 1, bits, 200]:
        counts = np.full(len(a), count, np.uint32)
        assert apply(gpu, f"shr.{name}", name, a, counts).tolist() == [each >> count for each in a.tolist()]
        shifted = apply(gpu, f"shl.b{bits}", f"u{bits}", a, counts).tolist()
        assert shifted == [(each << count) % 2**bits for each in a.tolist()]
    if bits < 64:
        wide = f"{name[0]}{2 * bits}"
        assert (apply(gpu, f"mul.wide.{name}", wide, a, b) == a.astype(DTYPES[wide]) * b).all()
    for other in ["s8", "u8", "s16", "u16", "s32", "u32", "s64", "u64"]:
        assert (apply(gpu, f"cvt.{other}.{name}", other, a) == a.astype(DTYPES[other])).all()


@pytest.mark.parametrize("name", ["s16", "u16"])
def test_halves_of_a_word(name):
    a, b = all_pairs(np.uint16([0, 1, 12345, 2**15 - 1, 2**15, 2**16 - 1]).view(DTYPES[name]))
    with Simulator(capability=90) as gpu:
        for instruction, function in {"add": np.add, "min": np.minimum, "max": np.maximum}.items():
            words = apply(gpu, f"{instruction}.{name}x2", "u32", a.view(np.uint32), b.view(np.uint32))
            np.testing.assert_array_equal(words.view(a.dtype), function(a, b))


@pytest.mark.parametrize("name", ["f16", "f32", "f64"])
def test_float_arithmetic(gpu, name):
    dtype = DTYPES[name]
    tiny = np.finfo(dtype).smallest_subnormal
    a, b = all_pairs(np.array([0, -0.0, 1, -3, 0.1, 60000, tiny, INF, -INF, NAN], dtype))
    with np.errstate(all="ignore"):
        expected = {"add": a + b, "sub": a - b, "mul.rn": a * b} | (
            {} if name == "f16" else {"div.rn": a / b}
        )
    for instruction, values in expected.items():
        assert_same_floats(apply(gpu, f"{instruction}.{name}", name, a, b), values)
    np.testing.assert_array_equal(apply(gpu, f"min.{name}", name, a, b), np.fmin(a, b))
    np.testing.assert_array_equal(apply(gpu, f"max.{name}", name, a, b), np.fmax(a, b))
    unordered = np.isnan(a) | np.isnan(b)
    for relation in ["eq", "ne", "lt", "le", "gt", "ge"]:
        holds = getattr(operator, relation)(a, b)
        assert (apply(gpu, f"setp.{relation}.{name}", "pred", a, b) == holds & ~unordered).all()
        assert (apply(gpu, f"setp.{relation}u.{name}", "pred", a, b) == holds | unordered).all()


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_every_16_bit_float_widens_and_every_tie_rounds_to_even(gpu, name):
    every = np.arange(65536, dtype=np.uint16).view(DTYPES[name])
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        ties = (wide[:-1] / 2 + wide[1:] / 2).view(np.uint32)
        near = np.concatenate([ties - 1, ties, ties + 1, np.float32([65519, 65520, 3.4e38]).view(np.uint32)])
        near = near.view(np.float32)
        assert_same_floats(apply(gpu, f"cvt.f32.{name}", "f32", every), wide)
        assert_same_floats(apply(gpu, f"cvt.rn.{name}.f32", name, near), near.astype(DTYPES[name]))


@pytest.mark.parametrize(
    ("instruction", "types", "sources", "expected"),
    [
        ("bfe.u32", "u32 u32 u32 u32", [0x12345678, 8, 12], 0x456),
        ("bfe.s32", "s32 u32 u32 u32", [0x00000F00, 8, 4], -1),
        ("bfe.s32", "s32 u32 u32 u32", [0x80000000, 28, 8], -8),
        ("bfe.s32", "s32 u32 u32 u32", [0xFFFFFFFF, 4, 0], 0),
        ("bfe.u64", "u64 u64 u32 u32", [0xAB << 40, 40, 64], 0xAB),
        ("bfi.b32", "u32 u32 u32 u32 u32", [0xFAB, 0x12345678, 8, 8], 0x1234AB78),
        ("prmt.b32", "u32 u32 u32 u32", [0x33221180, 0x77665544, 0x8741], 0xFF774411),
        ("shf.l.wrap.b32", "u32 u32 u32 u32", [0xAB000000, 0x00123456, 40], 0x123456AB),
        ("shf.r.clamp.b32", "u32 u32 u32 u32", [1, 2, 40], 2),
        ("mad.wide.s32", "s64 s32 s32 s64", [-2, 2**30, -(2**31)], -(2**32)),
        ("clz.b64", "u32 u64", [1], 63),
        ("brev.b32", "u32 u32", [6], 0x60000000),
        ("abs.s16", "s16 s16", [-5], 5),
        ("fma.rn.f32", "f32 f32 f32 f32", [1 + 2**-12, 1 + 2**-12, -1], 2**-11 + 2**-24),
        ("add.rp.f32", "f32 f32 f32", [1, 2**-40], 1 + 2**-23),
        ("add.sat.f32", "f32 f32 f32", [0.75, 0.5], 1),
        ("mul.ftz.f32", "f32 f32 f32", [2**-130, 2**20], 0),
        ("max.NaN.f32", "f32 f32 f32", [1, NAN], NAN),
        ("max.f32", "f32 f32 f32", [-0.0, 0], 0),
        ("min.f32", "f32 f32 f32", [0, -0.0], -0.0),
        ("copysign.f32", "f32 f32 f32", [-1, 3], -3),
        ("ex2.approx.f32", "f32 f32", [-130], 2**-130),
        ("ex2.approx.ftz.f32", "f32 f32", [-130], 0),
        ("add.f16x2", "u32 u32 u32", [0x3C004000, 0x3C004000], 0x40004400),
        ("cvt.rn.f16x2.f32", "u32 f32 f32", [1, 2], 0x3C004000),
        ("cvt.rna.tf32.f32", "f32 f32", [1 + 2**-11], 1 + 2**-10),
        ("cvt.rz.f16.f32", "f16 f32", [1e9], 65504),
        ("cvt.rn.f16.f64", "f16 f64", [1 + 2**-11 + 2**-40], 1 + 2**-10),
        ("cvt.rni.f32.f32", "f32 f32", [2.5], 2),
        ("cvt.rmi.f64.f64", "f64 f64", [-0.5], -1),
        ("cvt.rzi.s32.f32", "s32 f32", [3e9], 2**31 - 1),
        ("cvt.rzi.s32.f32", "s32 f32", [NAN], 0),
        ("cvt.rzi.s64.f32", "s64 f32", [NAN], -(2**63)),
        ("cvt.rzi.u16.f32", "u16 f32", [-7], 0),
        ("cvt.rzi.u64.f64", "u64 f64", [1e30], 2**64 - 1),
        ("cvt.rn.f32.u64", "f32 u64", [2**63 + 2**39 + 1], 2**63 + 2**40),
        ("cvt.sat.s8.s32", "s8 s32", [-300], -128),
    ],
)
def test_worked_case(gpu, instruction, types, sources, expected):
    result_type, *source_types = types.split()
    arrays = [np.array([source], DTYPES[name]) for source, name in zip(sources, source_types, strict=True)]
    assert_same_floats(
        apply(gpu, instruction, result_type, *arrays), np.array([expected], DTYPES[result_type])
    )


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("shfl.sync.up.b32 %r0, %t, 2, 0, -1;", lambda t: t - 2 if t >= 2 else t),
        ("shfl.sync.down.b32 %r0, %t, 3, 0x181f, -1;", lambda t: t + 3 if t % 8 < 5 else t),
        ("shfl.sync.idx.b32 %r0, %t, 1, 0x1c1f, -1;", lambda t: t // 4 * 4 + 1),
        ("shfl.sync.down.b32 %r1|%p0, %t, 4, 31, -1; selp.u32 %r0, 1, 0, %p0;", lambda t: t < 28),
        ("setp.lt.u32 %p0, %t, 28; vote.sync.ballot.b32 %r0, !%p0, -1;", lambda t: 0xF0000000),
        ("ld.global.s8 %r1, [%input+512]; add.u32 %r0, %r1, 129;", lambda t: 1),
        ("mov.b64 %d0, {%t, %own}; { .reg .b32 %t; mov.b64 {%r0, %t}, %d0; }", lambda t: t),
        ("mov.b32 {%h0, %h1}, %t; mov.b32 %r0, {%h1, %h0};", lambda t: t << 16),
        ("atom.global.add.u32 %r0, [%input+4], 2;", lambda t: 1 + 2 * t),
        (
            """cp.async.ca.shared.global [%own], [%in+1020], 4, 1; cp.async.wait_all;
            ld.shared.u32 %r0, [%own];""",
            lambda t: (t + 255) % 256,
        ),
        (
            """st.shared.u32 [%own], 99; cvt.u64.u32 %d0, %own; cvta.shared.u64 %d0, %d0;
            setp.lt.u32 %p0, %t, 9; selp.b64 %d0, %d0, %in, %p0; ld.u32 %r0, [%d0];""",
            lambda t: 99 if t < 9 else t,
        ),
    ],
)
def test_lane_results(gpu, body, expected):
    assert results(gpu, body) == [expected(lane) for lane in range(32)]


def test_m16n8k8_is_half_of_the_m16n8k16_that_triton_calibrates(gpu):
    data = np.random.default_rng(0).integers(-9, 9, 6 * 64).astype(np.float16)
    loads = (
        "".join(f"ld.global.u32 %r{index}, [%in+{128 * index}];" for index in range(6)) + "mov.u32 %r6, 0;"
    )
    sums, zeros = "{%r8,%r9,%r10,%r11}", "{%r6,%r6,%r6,%r6}"
    mma = "mma.sync.aligned.m16n8k{}.row.col.f32.f16.f16.f32 " + sums.join("{}") + ", {{{}}}, {{{}}}, {};"
    store = f"mad.wide.u32 %d0, %t, 16, %output; st.global.v4.u32 [%d0], {sums};"
    whole, halves = (
        gpu.download(run(gpu, loads + body + store, data=data), 128, np.float32)
        for body in [
            mma.format(16, "%r0,%r1,%r2,%r3", "%r4,%r5", zeros),
            mma.format(8, "%r0,%r1", "%r4", zeros) + mma.format(8, "%r2,%r3", "%r5", sums),
        ]
    )
    assert whole.any()
    np.testing.assert_array_equal(halves, whole)
