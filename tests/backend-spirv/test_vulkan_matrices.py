"""Cooperative matrices, in each variant's shapes."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import stream_graphs
from gpu_graphs import assert_close
from harness import Compiler, Device, Graph, deep_products, normal, small_integers, tilewright
from harness.vulkan_drivers import IMITATION, imitating
from onnx import TensorProto, helper

pytestmark = pytest.mark.parametrize("device", ["vulkan"], indirect=True)
TURING = "vulkan:turing"
IMITATED_THREADS = {TURING: 32, "vulkan:rdna3": 32, "vulkan:xmx16": 16, "vulkan:xmx8": 8}
SHUFFLE = (6 << 16 | 345).to_bytes(4, "little")  # the first word of an OpGroupNonUniformShuffle
F16 = ("--precision", "f16")


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def imitated(compiler, target, words=""):
    if compiler.device.target != "vulkan:lavapipe" or not (IMITATION / "libvulkan.so.1").exists():
        pytest.skip("this needs lavapipe, and a build with -DTW_TESTS=ON")
    # The layers would hold a shader to lavapipe's own 32 KiB of shared memory.
    environment = imitating(f"{target} {words}") | {
        "LP_NATIVE_VECTOR_WIDTH": str(32 * IMITATED_THREADS[target]),
        "XDG_CACHE_HOME": str(compiler.folder / "cache"),  # where a trial's verdict is kept
    }
    return Compiler(Device("vulkan", target, environment), compiler.folder)


@pytest.fixture(params=["own", *map(full, IMITATED_THREADS)])
def unit(request, compiler):
    """A compiler for the device's own variant, and then for each that lavapipe can be made to run."""
    if compiler.device.target == "vulkan:plain":
        pytest.skip("the device has no cooperative matrices")
    return compiler if request.param == "own" else imitated(compiler, request.param)


@pytest.fixture
def turing(compiler):
    """A card of NVIDIA's, or else the imitation of one."""
    return compiler if compiler.device.target == TURING else imitated(compiler, TURING)


def assert_ran_matrices(module):
    """Returns the variant's shaders that have them, but for its trial."""
    target = deep_products.best_target(module)
    assert f"running {target} " in module.printed, module.printed
    prefix = target.replace(":", "-")
    own = [path.read_bytes() for path in shaders_of(module) if path.name.startswith(prefix)]
    found = [code for code in own if b"SPV_KHR_cooperative_matrix" in code and b"trial_" not in code]
    assert found
    return found


def check_with_matrices(compiler, g, *runs, flags=F16, **tolerance):
    return assert_ran_matrices(compiler.check(g, *runs, flags=flags, **tolerance))


def check_in_f16(compiler, g):
    """For a graph that states its results in f64."""
    module = compiler.compile(g, *F16)
    for name, result in module.run(g.feeds).items():
        assert_close(result, g.expected[name], 1e-3)
    return assert_ran_matrices(module)


def shaders_of(module):
    folder = module.path.with_suffix(".code")
    tilewright("inspect", module.path, "--extract", folder)
    return sorted(folder.rglob("*.spv"))


def product(rows, columns, depth, transposes=(0, 0), is_weight=False):
    g = Graph()
    left, right = small_integers(rows, depth), small_integers(depth, columns)
    left, right = (x.T.copy() if flips else x for x, flips in zip((left, right), transposes, strict=True))
    right = right if is_weight else g.given(right)
    g.output(
        g.op(
            "Gemm", g.given(left), right, small_integers(columns), transA=transposes[0], transB=transposes[1]
        )
    )
    return g


def bytes_product(left_type, right_type):
    g, random = Graph(), np.random.default_rng(0)
    left, right = (
        random.integers(0, 256, shape).astype(dtype)
        for shape, dtype in (((37, 75), left_type), ((75, 41), right_type))
    )
    g.expect(
        g.op("MatMulInteger", g.given(left), g.given(right)), left.astype(np.int32) @ right.astype(np.int32)
    )
    return g


def convolution():
    g = Graph()
    g.output(
        g.op(
            "Relu",
            g.op("Conv", g.given(small_integers(1, 16, 9, 9)), small_integers(24, 16, 3, 3), pads=[1] * 4),
        )
    )
    return g


def attention(width):
    g = Graph(opset=23)
    g.output(g.op("Attention", *(g.given(normal(1, 2, 70, width)) for _ in range(3)), is_causal=1))
    return g


@pytest.mark.parametrize(
    ("sizes", "transposes"),
    [
        ((33, 47, 41), (0, 0)),
        full((40, 24, 72), (1, 1)),
        full((129, 65, 17), (0, 1)),
        full((31, 136, 200), (1, 0)),
    ],
)
def test_products_of_whole_numbers_are_exact(unit, sizes, transposes):
    check_with_matrices(unit, product(*sizes, transposes), rtol=0, atol=0)


@pytest.mark.full
@pytest.mark.parametrize("types", [(np.uint8, np.int8), (np.uint8, np.uint8)])
def test_bytes_of_either_sign(unit, types):
    check_with_matrices(unit, bytes_product(*types), flags=())


@pytest.mark.full
def test_rows_are_reduced_in_the_variants_own_subgroups(unit):
    g = product(33, 47, 41)
    g.output(
        g.op("ReduceSum", g.given(small_integers(75, 41)), [0]), g.op("Softmax", g.given(normal(4, 300)))
    )
    check_with_matrices(unit, g)


@pytest.mark.full
def test_a_convolution(unit):
    check_with_matrices(unit, convolution(), rtol=0, atol=0)


@pytest.mark.parametrize("width", [32, full(64)])
def test_attention(unit, width):
    if IMITATED_THREADS.get(unit.device.target) != 32:
        width //= 4  # a wide head takes multiply-adds there
    check_with_matrices(unit, attention(width), rtol=0, atol=1e-2)


@deep_products.each_case
def test_stages_alternate(unit, case):
    module, steps = deep_products.check_exactly(unit, case)
    assert_ran_matrices(module)
    if unit.device.target == TURING:
        assert steps == {case.ahead}


@pytest.mark.parametrize(
    ("sizes", "matrix"),
    [
        ((3, 264, 88), "constant"),
        full((7, 296, 67), "constant"),
        full((16, 256, 130), "depth"),
        full((9, 256, 130), "columns"),
        full((2, 2600, 24), "constant"),
    ],
    ids=str,
)
def test_few_rows_are_multiplied_from_registers(turing, sizes, matrix):
    check_in_f16(turing, stream_graphs.product(*sizes, np.float16, matrix))


@pytest.mark.parametrize(
    ("sizes", "form"),
    [
        ((1, 256, 48), {}),
        full((5, 328, 41), {"zeros": True}),
        full((16, 328, 100), {"block": 16, "zeros": True}),
        full((2, 200, 32), {"bits": 8, "zeros": True}),
        full((40, 384, 64), {"block": 128}),
        full((130, 96, 1500), {"zeros": True}),
        full((385, 136, 1801), {}),
        full((1, 128, 48), {"dynamic": True}),
        full((70, 128, 48), {"dynamic": True}),
    ],
    ids=str,
)
def test_packed_weights_in_steps_and_prompts(turing, sizes, form):
    check_in_f16(turing, stream_graphs.blocked(*sizes, **form))


@pytest.mark.parametrize(
    ("queries", "keys", "width"), [(1, 70, 32), full(4, 300, 32), full(1, 1000, 64), full(13, 13, 64)]
)
def test_short_attention(turing, queries, keys, width):
    g = Graph(opset=23)
    cache = (g.given(x) for x in normal(2, 1, 2, keys, width))
    g.output(g.op("Attention", g.given(normal(1, 4, queries, width)), *cache))
    check_with_matrices(turing, g, rtol=0, atol=3e-3)


@pytest.mark.parametrize("columns", [33, full(257)])
def test_threads_trade_the_sums_of_odd_rows(turing, columns):
    (shader,) = check_with_matrices(turing, product(77, columns, 64, is_weight=True), rtol=0, atol=0)
    assert SHUFFLE in shader


@pytest.mark.full
def test_any_number_of_rows(turing):
    g = Graph()
    g.output(g.op("MatMul", g.input("x", ["rows", 128]), small_integers(128, 72)))
    runs = ({"x": small_integers(rows, 128)} for rows in (0, 1, 2, 16, 17, 131))
    check_with_matrices(turing, g, *runs, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("matrix", "others", "of_bytes"),
    [
        ("a", "vulkan:16x16", False),
        full("a", "", False),
        full("b", "", False),
        ("sums", "", False),
        full("sums", "vulkan:16x16", False),
        *(full(matrix, "vulkan:16x16", True) for matrix in ("a", "b", "sums")),
    ],
)
def test_another_order_of_components_fails_the_trial(compiler, matrix, others, of_bytes):
    g = bytes_product(np.uint8, np.int8) if of_bytes else product(33, 47, 128)
    card = imitated(compiler, TURING, f"other-{matrix} {others}")
    printed = card.check(g, flags=(*F16, "--target", "vulkan"), rtol=0, atol=0).printed
    assert re.search(rf"{TURING} code: the trial of \S+ failed: \d+ of 1024 sums are wrong", printed)
    assert f"running {others if others and not of_bytes else 'vulkan:plain'} code" in printed


def test_a_model_in_f32_gets_only_the_plain_variant(compiler):
    module = compiler.compile(product(33, 47, 41), "--target", "vulkan")
    assert [target["name"] for target in module.descriptor()["targets"]] == ["vulkan:plain"]


@pytest.mark.parametrize(
    "graph",
    [
        lambda: product(64, 64, 64),
        full(lambda: attention(16)),
        full(convolution),
        full(lambda: bytes_product(np.uint8, np.int8)),
    ],
)
def test_every_variant_is_valid(compiler, graph):
    """The compiler validates the rest itself, but Debian 12's SPIRV-Tools predates cooperative matrices."""
    validator = Path(os.environ.get("VULKAN_SDK", "/usr")) / "bin" / "spirv-val"
    if not validator.exists() or "VULKAN_SDK" not in os.environ:
        pytest.skip("VULKAN_SDK names no folder with a recent spirv-val")
    shaders = shaders_of(compiler.compile(graph(), "--target", "vulkan", *F16))
    with_matrices = [path for path in shaders if b"SPV_KHR_cooperative_matrix" in path.read_bytes()]
    assert len({re.search(r"vulkan.([a-z0-9]+)", path.name)[1] for path in with_matrices}) >= 3
    for path in with_matrices:
        subprocess.run([validator, "--target-env", "vulkan1.2", path], check=True)


def instructions_of(code):
    """Each one's opcode and operands."""
    words, at = np.frombuffer(code, "<u4").tolist(), 5
    while at < len(words):
        yield words[at] & 0xFFFF, words[at + 1 : at + (words[at] >> 16)]
        at += words[at] >> 16


def result_widths(code, opcodes):
    """The bits of the scalars that such instructions give."""
    type_int, type_float = 21, 22
    widths = {
        operands[0]: operands[1]
        for opcode, operands in instructions_of(code)
        if opcode in (type_int, type_float)
    }
    return {widths[operands[0]] for opcode, operands in instructions_of(code) if opcode in opcodes}


def test_a_rounding_that_is_widened_again_is_not_left_to_the_driver(turing):
    """NVIDIA's driver drops an OpFConvert to f16 if the thread converts the result back."""
    g, float_convert = Graph(), 115
    left, right = (small_integers(64, 64).astype(np.float16) for _ in range(2))
    bias = normal(64, 64)
    sums = g.op("Cast", g.op("MatMul", g.given(left), g.given(right)), to=TensorProto.FLOAT)
    rounded = g.op("Cast", g.op("Add", sums, g.given(bias)), to=TensorProto.FLOAT16)
    exact = left.astype(np.float32) @ right.astype(np.float32) + bias
    g.expect(g.op("Cast", rounded, to=TensorProto.FLOAT), exact.astype(np.float16).astype(np.float32))
    for code in check_with_matrices(turing, g, flags=(), rtol=0, atol=0):
        assert 16 not in result_widths(code, {float_convert})


@pytest.mark.parametrize("narrow", [np.float32, np.float16])
def test_no_shader_undoes_its_own_conversion_of_an_f64(compiler, narrow):
    """The way to f16 leads through such a pair too. The first value is just above a tie of f16."""
    g, float_convert = Graph(), 115
    x = np.array([1 + 2.0**-11 + 2.0**-40, -1 / 3, -0.0, -1e-300, 1e300, -np.inf, np.nan])
    with np.errstate(over="ignore"):
        rounded = x.astype(narrow)
    narrowed = g.op("Cast", g.given(x), to=helper.np_dtype_to_tensor_dtype(rounded.dtype))
    g.expect(g.op("Cast", narrowed, to=TensorProto.DOUBLE), rounded.astype(np.float64))
    shaders = shaders_of(compiler.check(g, rtol=0, atol=0))
    assert shaders
    for path in shaders:
        found = [words for opcode, words in instructions_of(path.read_bytes()) if opcode == float_convert]
        assert found
        assert not {result for _, result, _ in found} & {source for _, _, source in found}


def test_no_shader_leaves_a_division_of_64_bits_to_the_driver(compiler):
    """NVIDIA's driver gets some of them wrong."""
    g, divisions = Graph(), range(134, 140)
    x = np.array([2**62 + 12345, -(2**61) - 7, 99, -5], np.int64)
    y = np.array([3, 2**40 + 1, -7, 2**35], np.int64)
    g.expect(g.op("Mod", g.given(x), g.given(y)), x % y)
    g.expect(g.op("Div", g.given(x), g.given(y)), (x - np.fmod(x, y)) // y)
    shaders = shaders_of(compiler.check(g))
    assert shaders
    for path in shaders:
        assert 64 not in result_widths(path.read_bytes(), divisions)
