"""PTX from Triton gives numpy's results, so the simulator and our compiler cannot share a misreading."""

import numpy as np
import pytest
from cuda_simulator import Simulator, main_loop
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2

pytest.importorskip("triton", reason="Triton is not installed")
triton_kernels = pytest.importorskip("triton_kernels")
triton_hopper_kernels = pytest.importorskip("triton_hopper_kernels")


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize("b_transposed", [False, True])
@pytest.mark.parametrize(("dtype", "mma_depth"), [(np.float16, 16), (bfloat16, 16), (np.float32, 8)])
def test_matmul_is_exact_on_small_integers(gpu, dtype, mma_depth, b_transposed):
    random = np.random.default_rng(0)
    a, b = (random.integers(-50, 50, shape).astype(np.float32) for shape in [(128, 160), (160, 192)])
    result, counts = triton_kernels.matmul(
        gpu,
        a.astype(dtype),
        b.astype(dtype),
        (64, 64, 32),
        b_transposed=b_transposed,
        result_dtype=np.float32,
    )
    np.testing.assert_array_equal(result, a @ b)
    assert counts["tensor_core_instructions"] == 128 * 160 * 192 // (16 * 8 * mma_depth)
    assert main_loop(counts)["tensor_core_instructions"] == counts["tensor_core_instructions"]


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float16, 2**-11), (bfloat16, 2**-8), (np.float32, 2**-9)]
)
def test_matmul_rounds_as_its_type_does(gpu, dtype, tolerance):
    random = np.random.default_rng(1)
    a, b = (random.standard_normal((128, 128)).astype(dtype) for _ in range(2))
    result, _ = triton_kernels.matmul(gpu, a, b)
    expected = a.astype(np.float64) @ b.astype(np.float64)
    error = np.linalg.norm(result.astype(np.float64) - expected) / np.linalg.norm(expected)
    assert tolerance / 16 < error < tolerance


def test_swizzled_main_loop_has_no_bank_conflicts(gpu):
    ones = np.ones((128, 128), np.float16)
    loop = main_loop(triton_kernels.matmul(gpu, ones, ones)[1])
    assert loop["shared_loads"] > 0
    assert loop["bank_conflicts"] == 0


@pytest.mark.parametrize("columns", [1, 37, 1000])
def test_softmax(gpu, columns):
    x = 4 * np.random.default_rng(2).standard_normal((5, columns), np.float32)
    result, _ = triton_kernels.softmax(gpu, x)
    np.testing.assert_allclose(result, softmax(x.astype(np.float64)), rtol=1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 1e-3), (bfloat16, 8e-3)])
def test_attention(gpu, dtype, tolerance):
    random = np.random.default_rng(3)
    inputs = [random.standard_normal((2, 256, 64)).astype(dtype) for _ in range(3)]
    result, counts = triton_kernels.attention(gpu, *inputs, tile=(64, 64))
    q, k, v = (each.astype(np.float64) for each in inputs)
    np.testing.assert_allclose(
        result.astype(np.float64), softmax(q @ k.swapaxes(1, 2) / 8) @ v, atol=tolerance
    )
    assert counts["tensor_core_instructions"] == 2 * 2 * 256 * 256 * 64 // (16 * 8 * 16)


@pytest.fixture
def hopper():
    """With a driver that takes the PTX of Triton's own toolkit, however new."""
    with Simulator(capability=90, driver_version=99000) as simulator:
        yield simulator


def integer_matrices(dtype, rows, depth, columns):
    random = np.random.default_rng(4)
    return [random.integers(-50, 50, shape).astype(dtype) for shape in [(rows, depth), (depth, columns)]]


@pytest.mark.parametrize(
    ("dtype", "tile", "transposed"),
    [
        (np.float16, (128, 256, 64), (False, False)),
        (bfloat16, (128, 128, 64), (True, True)),
        (np.float16, (128, 32, 32), (False, False)),
        (np.float16, (128, 64, 32), (False, True)),
        (bfloat16, (128, 16, 16), (False, False)),
    ],
)
def test_wgmma_on_tensor_copies_is_exact_on_small_integers(hopper, dtype, tile, transposed):
    """The tiles take swizzles of 128, 64 and 32 bytes, and the last step's box overhangs the depth."""
    a, b = integer_matrices(dtype, 256, 296, 256)
    result, counts = triton_hopper_kernels.matmul(
        hopper, a, b, tile, transposed=transposed, result_dtype=np.float32
    )
    np.testing.assert_array_equal(result, a.astype(np.float32) @ b.astype(np.float32))
    assert counts["tensor_copies"] > 0
    assert main_loop(counts)["warpgroup_products"] == counts["tensor_core_instructions"] > 0


@pytest.mark.parametrize("b_transposed", [False, True])
def test_wgmma_on_thread_copies_is_exact_on_small_integers(hopper, b_transposed):
    a, b = integer_matrices(np.float16, 128, 160, 128)
    result, counts = triton_kernels.matmul(
        hopper, a, b, (64, 64, 32), b_transposed=b_transposed, result_dtype=np.float32
    )
    np.testing.assert_array_equal(result, a.astype(np.float32) @ b.astype(np.float32))
    assert counts["warpgroup_products"] == 128 * 160 * 128 // (16 * 64 * 16)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 1e-3), (bfloat16, 8e-3)])
def test_attention_with_wgmma(hopper, dtype, tolerance):
    random = np.random.default_rng(5)
    inputs = [random.standard_normal((2, 256, 64)).astype(dtype) for _ in range(3)]
    result, counts = triton_hopper_kernels.attention(hopper, *inputs, tile=(128, 64))
    q, k, v = (each.astype(np.float64) for each in inputs)
    np.testing.assert_allclose(
        result.astype(np.float64), softmax(q @ k.swapaxes(1, 2) / 8) @ v, atol=tolerance
    )
    assert counts["warpgroup_products"] == 2 * 2 * 256 * 256 * 64 // (16 * 64 * 16)


@pytest.mark.parametrize("tile", [(128, 128, 64), (128, 32, 32)])
def test_tensor_stores_leave_out_what_lies_past_the_edges(hopper, tile):
    a, b = (x // 16 for x in integer_matrices(np.float16, 200, 128, 168))
    result, counts = triton_hopper_kernels.matmul(hopper, a, b, tile, maps_result=True)
    np.testing.assert_array_equal(result, a.astype(np.float32) @ b.astype(np.float32))
    assert counts["shared_stores"] > 0


def test_multicast_reads_a_shared_tile_once(hopper):
    a, b = (x // 16 for x in integer_matrices(np.float16, 512, 192, 256))
    result, counts = pytest.importorskip("triton_cluster_kernels").matmul(hopper, a, b, tile=(128, 128))
    np.testing.assert_array_equal(result, a.astype(np.float32) @ b.astype(np.float32))
    assert 32 * counts["global_sectors"] == 2 * a.nbytes + 2 * b.nbytes + result.nbytes


BYTE_TYPES = [(np.int8, np.int8), (float8_e4m3fn, float8_e5m2), (float8_e5m2, float8_e4m3fn)]


def byte_matrices(types):
    """Two operands and their product. The floats are so small that a short sum holds them exactly."""
    random, limit = np.random.default_rng(6), 128 if types[0] == np.int8 else 4
    a, b = (random.integers(-limit, limit, shape) for shape in [(128, 256), (256, 128)])
    product = (a @ b).astype(np.int32 if types[0] == np.int8 else np.float32)
    return np.float32(a).astype(types[0]), np.float32(b).astype(types[1]), product


@pytest.mark.parametrize("types", BYTE_TYPES)
def test_mma_on_bytes_is_exact(types):
    a, b, expected = byte_matrices(types)
    with Simulator(capability=80 if a.dtype == np.int8 else 89, driver_version=99000) as gpu:
        result, counts = triton_kernels.matmul(
            gpu, a, b, (64, 64, 64), b_transposed=True, result_dtype=expected.dtype
        )
    np.testing.assert_array_equal(result, expected)
    assert counts["tensor_core_instructions"] == 128 * 256 * 128 // (16 * 8 * 32)


@pytest.mark.parametrize("depth", [64, 128])
@pytest.mark.parametrize("types", BYTE_TYPES)
def test_wgmma_on_bytes_is_exact(hopper, types, depth):
    a, b, expected = byte_matrices(types)
    result, counts = triton_hopper_kernels.matmul(
        hopper, a, b, (128, 128, depth), transposed=(False, True), result_dtype=expected.dtype
    )
    np.testing.assert_array_equal(result, expected)
    assert counts["warpgroup_products"] == 128 * 256 * 128 // (16 * 128 * 32)


@pytest.mark.parametrize("dtype", [float8_e4m3fn, float8_e5m2])
def test_conversions_of_8_bit_floats(hopper, dtype):
    codes = np.arange(256, dtype=np.uint8).view(dtype)
    np.testing.assert_array_equal(triton_kernels.convert(hopper, codes, np.float16), codes.astype(np.float16))
    reals = np.random.default_rng(7).standard_normal(512, np.float32) * 2.0 ** (
        np.arange(512, dtype=np.float32) % 24 - 17
    )
    np.testing.assert_array_equal(
        triton_kernels.convert(hopper, reals, dtype).view(np.uint8), reals.astype(dtype).view(np.uint8)
    )
