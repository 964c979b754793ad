"""Cooperative matrices, in each variant's shapes."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import Compiler, Device, Graph, normal, small_integers, tilewright
from harness.vulkan_drivers import IMITATION, imitating

pytestmark = pytest.mark.parametrize("device", ["vulkan"], indirect=True)
IMITATED_THREADS = {"vulkan:turing": 32, "vulkan:rdna3": 32, "vulkan:xmx16": 16, "vulkan:xmx8": 8}
F16 = ("--precision", "f16")


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.fixture(params=["own", *map(full, IMITATED_THREADS)])
def unit(request, compiler):
    """A compiler for the device's own variant, and then for each that lavapipe can be made to run."""
    if compiler.device.target == "vulkan:plain":
        pytest.skip("the device has no cooperative matrices")
    if request.param == "own":
        return compiler
    if compiler.device.target != "vulkan:lavapipe" or not (IMITATION / "libvulkan.so.1").exists():
        pytest.skip("this needs lavapipe, and a build with -DTW_TESTS=ON")
    # The layers would hold a shader to lavapipe's own 32 KiB of shared memory.
    environment = imitating(request.param) | {
        "LP_NATIVE_VECTOR_WIDTH": str(32 * IMITATED_THREADS[request.param])
    }
    return Compiler(Device("vulkan", request.param, environment), compiler.folder)


def check_with_matrices(compiler, g, *runs, flags=F16, **tolerance):
    module = compiler.check(g, *runs, flags=flags, **tolerance)
    assert re.search(r"running vulkan:(?!plain)", module.printed), module.printed
    assert any(b"SPV_KHR_cooperative_matrix" in path.read_bytes() for path in shaders_of(module))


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
