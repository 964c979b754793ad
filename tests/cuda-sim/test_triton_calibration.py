"""PTX from Triton gives numpy's results, so the simulator and our compiler cannot share a misreading."""

import numpy as np
import pytest
from cuda_simulator import main_loop
from ml_dtypes import bfloat16

pytest.importorskip("triton", reason="Triton is not installed")
triton_kernels = pytest.importorskip("triton_kernels")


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
