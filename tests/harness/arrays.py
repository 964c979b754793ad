"""Test inputs, and the comparison of results."""

import numpy as np


def coordinates(*shape, dtype=np.float32):
    """Each element is its own position, counted from 1, so a wrong stride or a stray zero shows."""
    return np.arange(1, np.prod(shape, dtype=np.int64) + 1).reshape(shape).astype(dtype)


def small_integers(*shape, dtype=np.float32, seed=0):
    """From -4 to 4: sums of their products are exact in any order, even with 16-bit operands."""
    return np.asarray(np.random.default_rng([seed, *shape]).integers(-4, 5, shape)).astype(dtype)


def normal(*shape, dtype=np.float32, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(dtype)


def codes(*shape, dtype=np.uint8, bits=8, seed=0):
    least = -(2 ** (bits - 1)) if dtype == np.int8 else 0
    return np.random.default_rng([seed, *shape]).integers(least, least + 2**bits, shape).astype(dtype)


def scales(*shape, dtype=np.float32):
    return (2.0 ** (small_integers(*shape) // 2 - 5)).astype(dtype)


def assert_matches(actual, expected, label="", rtol=1e-4, atol=1e-5):
    """Shapes, types, integers, NaNs and infinities must be equal, and other floats close."""
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), label
    if expected.dtype.kind == "f":
        wide = actual.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_allclose(*wide, rtol=rtol, atol=atol, equal_nan=True, err_msg=label)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=label)
