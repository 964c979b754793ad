"""The programs of programs.mlir against NumPy: compiled for each device, and again after conversion to linalg."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import normal, tilewright
from harness.mlir_tools import mlir_opt, saved
from numpy.lib.stride_tricks import sliding_window_view

_, *PARTS = re.split(r"\n// case (\w+)\n", Path(__file__).with_name("programs.mlir").read_text())
PROGRAMS = dict(zip(PARTS[::2], PARTS[1::2], strict=True))
CONVERT = "--convert-tosa-to-linalg"
BUFFERIZE = "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops"
NAN, INF = np.nan, np.inf


def integers(dtype, *shape, low=None, high=None):
    limits = np.iinfo(dtype)
    low, high = limits.min if low is None else low, limits.max if high is None else high
    return np.random.default_rng(shape).integers(low, high, shape, dtype, endpoint=True)


def attributes_in_three_forms():
    x, y = np.float32([[NAN, -INF, NAN], [3, NAN, NAN]]), np.float32([[1, NAN, 2]])
    clamped = np.float32([[-1, -1, -1], [2, -1, -1]])
    extremes = np.fmax(x, y), np.fmin(x, y), np.maximum(x, y)
    positions = np.int32([1, 0]), np.int32([0, 1])
    yield [x, y], [*extremes, clamped, *positions, np.fmin.reduce(x, keepdims=True), np.maximum(x, 0)]


def casts_round_and_saturate():
    x = np.float32([0.5, 1.5, -2.5, 126.7, -129, 3e9, -INF])
    narrow = np.int8([0, 2, -2, 127, -128, 127, -128])
    yield [x], [narrow, np.int32([0, 2, -2, 127, -129, 2**31 - 1, -(2**31)]), narrow != 0]


def dynamic_shapes():
    for batch, length, biases in (3, 5, 3), (2, 4, 1):
        x, bias = normal(batch, length, 4), normal(biases, 1, 4)
        yield (
            [x, bias],
            [(x + bias).reshape(-1, 4), x[:, ::-1][:, : (length + 1) // 2], x.sum(1, keepdims=True)],
        )


def a_loop_with_a_branch():
    for limit in 0, 5:
        result = x = np.int32([1, 2, 3])
        for i in range(limit):
            result = np.concatenate([result, x]) if i % 2 else result * 2
        yield [x, np.int32(limit)], [result]


def gathers_and_scatters():
    x, rows = integers(np.int8, 2, 5, 3), np.int32([[4, 1], [0, 3]])
    x[0, 4, 0] = -128
    taken, put = np.take_along_axis(x, rows[..., None], 1), x.copy()
    np.put_along_axis(put, rows[..., None], np.clip(6 - taken.astype(int), -128, 127), 1)
    padded = np.pad(taken, [(0, 0), (1, 0), (0, 1)], constant_values=3)
    yield [x, rows], [put, np.tile(padded.swapaxes(1, 2), (1, 2, 2))[:, 1:7]]


def spectra():
    x = normal(2, 4, 8)
    half, inverse = np.fft.rfft2(x), np.fft.ifft2(x + 1j * abs(x), norm="forward")
    yield [x], [np.float32(part) for each in (half, inverse) for part in (each.real, each.imag)]


def attention():
    q, k, v, mask = normal(6, 24, 16), normal(6, 16, 40), normal(6, 40, 16), normal(2, 1, 24, 40)
    mask[0, 0, 3], mask[1, 0, :, 30:] = -INF, -INF
    weights = np.exp((np.float64(q) @ k).reshape(2, 3, 24, 40) + mask).reshape(6, 24, 40)
    yield [q, k, v, mask], [np.float32(weights / np.maximum(weights.sum(2, keepdims=True), 1e-300) @ v)]


def scaled(x, multiplier, shift, twice=False):
    x, shift = np.int64(x), np.int64(shift)
    return (
        x * multiplier + (1 << shift - 1) + twice * (shift > 31) * np.where(x < 0, -(2**30), 2**30) >> shift
    )


def fixed_point():
    x, table = integers(np.int16, 1, 2, 3, 2), integers(np.int16, 513, low=-16000, high=16000)
    x[0, 0, 0] = -32768, 32767
    looked_up = np.int32(np.interp(x, np.arange(-32768, 32769, 128), table) * 128)
    shifted = np.int16(np.floor(x / [1, 8] + 0.5))
    rows, columns = [[4, 0], [2, 2], [0, 4]], [[2, 0, 0], [1, 1, 0], [0, 2, 0], [0, 1, 1], [0, 0, 2]]
    resized = np.einsum("yh,xw,nhwc->nyxc", rows, columns, x)
    unsigned = np.uint8(np.clip(scaled(x, 20000, 22) + 130, 0, 255)).view(np.int8)
    yield (
        [x, table, np.int8([13])],
        [looked_up, np.int32(scaled(looked_up, looked_up, 13)), shifted, resized, unsigned],
    )


def windows(x, size, before, after, fill=0):
    padded = np.pad(np.int64(x), [(0, 0), (before, after), (before, after), (0, 0)], constant_values=fill)
    return sliding_window_view(padded, (size, size), (1, 2))


def quantized_layers():
    w, d, m, up = (
        integers(np.int8, *shape) for shape in [(32, 3, 3, 16), (3, 3, 32, 2), (1, 64, 48), (5, 3, 3, 16)]
    )
    bias, table = integers(np.int32, 32, low=-9999, high=9999), integers(np.int8, 256)
    multipliers, shifts = integers(np.int32, 32, low=2**30), integers(np.int8, 32, low=39, high=42)
    x = integers(np.int8, 2, 9, 9, 16)
    centered = np.int64(x) + 7
    sums = np.einsum("nyxchw,ohwc->nyxo", windows(centered, 3, 1, 1)[:, ::2, ::2], w) + bias
    first = np.clip(scaled(sums, multipliers, shifts, twice=True) - 7, -128, 127)
    sums = np.einsum("nyxchw,hwcm->nyxcm", windows(first + 7, 5, 2, 2)[..., ::2, ::2], d).reshape(2, 5, 5, 64)
    y = windows(table[np.clip(scaled(sums, 1518500250, 38), -128, 127) + 128], 2, 0, 1, -128).max((4, 5))
    counts = windows(np.ones_like(y), 3, 1, 1).sum((4, 5))
    bits = np.int64(np.ceil(np.log2(counts)))
    y = np.clip(
        scaled(windows(y, 3, 1, 1).sum((4, 5)), (2**30 + 1 << bits) // counts, 30 + bits) - 7, -128, 127
    )
    spread = np.zeros((2, 20, 20, 5), np.int32)
    for row, column in np.ndindex(3, 3):
        spread[:, 1 + row : 18 + row : 2, column : 17 + column : 2] += centered @ up[:, row, column].T
    product = np.int32((y.reshape(1, -1, 64) + 7) @ (np.int64(m) + 7))
    yield [x, w, d, m, bias, multipliers, shifts, table, up], [np.int8(first), product, spread[:, :, 1:]]


CASES = [
    attributes_in_three_forms,
    casts_round_and_saturate,
    dynamic_shapes,
    a_loop_with_a_branch,
    gathers_and_scatters,
    spectra,
    attention,
    fixed_point,
    quantized_layers,
]


def check(module, case, count=None):
    for inputs, results in case():
        feeds = {f"arg{i}": each for i, each in enumerate(inputs[:count])}
        module.check(feeds, {f"result{i}": each for i, each in enumerate(results)})


@pytest.mark.parametrize("case", CASES)
def test_results(compiler, case, tmp_path):
    check(compiler.compile(saved(tmp_path, PROGRAMS[case.__name__])), case)


@pytest.mark.parametrize("case", CASES)
def test_conversion_to_linalg(cpu_compiler, case, tmp_path):
    converted = tilewright("opt", saved(tmp_path, PROGRAMS[case.__name__]), CONVERT).stdout
    assert "linalg.generic" in converted
    mlir_opt(converted, BUFFERIZE)
    if case is not a_loop_with_a_branch:  # in linalg input, a carried tensor must keep its size
        check(cpu_compiler.compile(saved(tmp_path, mlir_opt(converted, "--canonicalize"))), case)


def test_mlirs_own_runner_agrees_on_a_converted_loop(tmp_path):
    runner = shutil.which("mlir-cpu-runner-19") or pytest.skip("mlir-cpu-runner-19 is not installed")
    (x, limit), (expected,) = [*a_loop_with_a_branch()][-1]
    caller = f"""func.func @weighted_sum() -> i32 {{
        %fixed = arith.constant dense<{x.tolist()}> : tensor<3xi32>
        %x = tensor.cast %fixed : tensor<3xi32> to tensor<?xi32>
        %limit = arith.constant dense<{limit}> : tensor<i32>
        %y = call @main(%x, %limit) : (tensor<?xi32>, tensor<i32>) -> tensor<?xi32>
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %zero = arith.constant 0 : i32
        %count = tensor.dim %y, %c0 : tensor<?xi32>
        %sum = scf.for %i = %c0 to %count step %c1 iter_args(%before = %zero) -> i32 {{
          %item = tensor.extract %y[%i] : tensor<?xi32>
          %twice = arith.addi %before, %before : i32
          %after = arith.addi %twice, %item : i32
          scf.yield %after : i32
        }}
        return %sum : i32 }}"""
    converted = tilewright("opt", saved(tmp_path, PROGRAMS["a_loop_with_a_branch"]), CONVERT).stdout
    passes = [
        f"{BUFFERIZE} function-boundary-type-conversion=identity-layout-map",
        "--convert-linalg-to-loops",
    ]
    passes += ["--convert-scf-to-cf", "--finalize-memref-to-llvm", "--convert-func-to-llvm"]
    lowered = mlir_opt(converted.replace("{", "{" + caller, 1), *passes, "--reconcile-unrealized-casts")
    command = [runner, "-e", "weighted_sum", "--entry-point-result=i32"]
    printed = subprocess.run(command, input=lowered, capture_output=True, text=True, check=True).stdout
    assert int(printed) == np.polyval(expected, 2)


def test_attention_is_one_kernel(cpu_compiler, tmp_path):
    assert (
        cpu_compiler.compile(saved(tmp_path, PROGRAMS["attention"])).dispatches() <= 2
    )  # and its key ranges


def test_bytes_reach_the_integer_instructions(cpu_compiler, tmp_path):
    ((inputs, _),), flags = quantized_layers(), []
    for position, array in enumerate(inputs[1:], 1):
        np.save(tmp_path / f"{position}.npy", array)
        flags += ["--const", f"arg{position}={tmp_path / f'{position}.npy'}"]
    path = saved(tmp_path, PROGRAMS["quantized_layers"])
    check(cpu_compiler.compile(path, *flags), quantized_layers, 1)
    cpu_compiler.compile(path, *flags, "--target", "cpu:avx512_vnni", "--dump-ir", tmp_path / "ir")
    (chosen,) = (tmp_path / "ir").glob("*choose-products.mlir")
    assert chosen.read_text().count("tw.contract") == chosen.read_text().count('product = "') == 3


def test_variables_are_inputs_and_outputs(tmp_path):
    tw = pytest.importorskip("tilewright")
    session = tw.InferenceSession(saved(tmp_path, PROGRAMS["variables"]), device="cpu")
    assert [each.name for each in session.get_outputs()] == ["result0", "total.next", "last.next"]
    state, seen = {"last": np.float32([0, 0])}, []
    for x, keeps, count in ([1, 2], True, 0), ([3, 4], False, 3), ([5, 6], True, 1):
        feeds = {"arg0": np.float32(x), "arg1": np.array(keeps), "arg2": np.array(count, np.int32)}
        before, state["total"], state["last"] = session.run(None, feeds | state)
        seen.append([*before, *state["total"]])
    assert seen == [[0, 0, 11, 22], [1, 2, 12.5, 23.5], [1, 2, 18, 30]]


def test_a_product_has_linalgs_maps_and_iterators(tmp_path):
    converted = tilewright("opt", saved(tmp_path, PROGRAMS["attention"]), CONVERT).stdout
    product = next(line for line in converted.splitlines() if "ins(%arg0, %arg1" in line)
    assert '["parallel", "parallel", "parallel", "reduction"]' in product
    assert re.findall(r"-> (\([^)]*\))>", product) == ["(d0, d1, d3)", "(d0, d3, d2)", "(d0, d1, d2)"]


def test_other_passes_follow_the_conversion(tmp_path):
    path = saved(tmp_path, PROGRAMS["casts_round_and_saturate"])
    loops = tilewright(
        "opt", path, CONVERT, "--linalg-fuse-elementwise-ops", BUFFERIZE, "--convert-linalg-to-loops"
    ).stdout
    assert "scf.for" in mlir_opt(loops)
    assert "@casts" in loops
    for flags in [CONVERT], []:
        assert "gpu.func" in tilewright("opt", path, *flags, "--generate-kernels").stdout


def test_a_dump_that_names_tosas_ops_compiles(cpu_compiler, tmp_path):
    cpu_compiler.compile(saved(tmp_path, PROGRAMS["spectra"]), "--dump-ir", tmp_path / "ir")
    (dump,) = (tmp_path / "ir").glob("*outline-kernels.mlir")
    assert '["tosa.' in dump.read_text()
    check(cpu_compiler.compile(dump), spectra)


def test_a_converted_file_holds_its_constants(tmp_path):
    numbers = ", ".join(map(str, range(999)))
    constant = f"%0 = tosa.const values(dense<[{numbers}]> : tensor<999xi32>) : () -> tensor<999xi32>"
    path = saved(
        tmp_path, f"func.func @main() -> tensor<999xi32> {{\n{constant}\nreturn %0 : tensor<999xi32>\n}}"
    )
    tilewright("opt", path, CONVERT, "-o", tmp_path / "linalg.mlir")
    assert "E6030000" in mlir_opt((tmp_path / "linalg.mlir").read_text())


def test_the_python_pass_manager(tmp_path):
    ir = pytest.importorskip("tilewright.ir")
    module = ir.Module.parse(PROGRAMS["dynamic_shapes"])
    ir.PassManager.parse("builtin.module(func.func(convert-tosa-to-linalg))").run(module)
    assert str(module) == tilewright("opt", saved(tmp_path, PROGRAMS["dynamic_shapes"]), CONVERT).stdout
    ir.PassManager.parse("convert-tosa-to-linalg,linalg-fuse-elementwise-ops").run(module)
    assert "linalg.generic" in mlir_opt(str(module))


X, IMAGE = "tensor<2x3xf32>", "tensor<1x4x4x1xf32>"
SHAPE = "%s = tosa.const_shape values(dense<{}> : tensor<2xindex>) : () -> !tosa.shape<2>\n"
BRANCH = "tosa.cond_if %c : tensor<i1> {\n"
REFUSALS = {
    "tosa.custom, tosa.argmin, tosa.reshape as it was before TOSA 1.0": f"""
        %0 = tosa.custom %x operator_name("a") domain_name("b") implementation_attrs("") : ({X}) -> {X}
        %1 = tosa.argmin %x axis(1) : ({X}) -> tensor<2xi32>
        %2 = tosa.reshape %x {{new_shape = array<i64: 6>}} : ({X}) -> tensor<6xf32>""",
    "program.mlir:2:6: tosa.clz: it does not take float32": f"%0 = tosa.clz %x : ({X}) -> {X}",
    "but its type says float32[3, 2]": f"%0 = tosa.abs %x : ({X}) -> tensor<3x2xf32>",
    "names an axis twice": f"%0 = tosa.transpose %x perms([1, 1]) : ({X}) -> {X}",
    "needs the attribute 'axis'": f"%0 = tosa.reverse %x : ({X}) -> {X}",
    "not one of PROPAGATE, IGNORE": f"%0 = tosa.maximum %x, %x nan_mode<KEEP> : ({X}, {X}) -> {X}",
    "ends past its input": SHAPE.format([1, 2])
    + f"%0 = tosa.slice %x, %s, %s : ({X}, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x2xf32>",
    "-3 is out of range": SHAPE.format([1, -3]) + f"%0 = tosa.tile %x, %s : ({X}, !tosa.shape<2>) -> {X}",
    "0 is out of range for 'stride'": "%0 = tosa.max_pool2d %image kernel([1, 1]) stride([0, 1]) pad([0, 0, 0, 0])"
    f" : ({IMAGE}) -> {IMAGE}",
    "this variable is not declared": f"%0 = tosa.variable_read @v : {X}",
    "nested deeper than the limit": BRANCH * 5000 + "}" * 5000,
    "variables expand to more values than the limit": "".join(
        f"tosa.variable @v{i} : {X}\ntosa.variable_write @v{i}, %x : {X}\n" for i in range(1100)
    )
    + (BRANCH + "}\n") * 1000,
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(cpu_compiler, tmp_path, message):
    text = f"func.func @main(%x: {X}, %image: {IMAGE}, %c: tensor<i1>) -> {X} {{\n{REFUSALS[message]}\nreturn %x : {X}\n}}"
    assert message in cpu_compiler.error(saved(tmp_path, text))
