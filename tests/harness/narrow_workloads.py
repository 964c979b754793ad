"""Small models for the integer and 16-bit products. Each comes with the inputs of a few runs."""

import numpy as np
from ml_dtypes import float8_e4m3fn
from onnx import TensorProto

from .arrays import normal
from .graph import Graph


def random_bytes(*shape, dtype=np.int8, limit=None, seed=0):
    """The first rows and columns hold the type's ends, where a saturating instruction goes wrong."""
    low, high = (-limit, limit) if limit else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    array = np.random.default_rng([seed, *shape]).integers(low, high + 1, shape).astype(dtype)
    array[..., :1], array[..., 1:2], array[:1], array[1:2] = high, low, high, low
    return array


def integer_matmuls():
    g = Graph()
    unsigned, signed = g.input("u", ["rows", 67], np.uint8), g.input("s", ["rows", 67], np.int8)
    for limit in (None, 127, 64):
        g.output(g.op("MatMulInteger", unsigned, random_bytes(67, 35, limit=limit)))
    zero_points = g.given(np.int8(-7)), random_bytes(48, dtype=np.uint8)
    g.output(g.op("MatMulInteger", signed, random_bytes(67, 48, dtype=np.uint8), *zero_points))
    g.output(g.op("MatMulInteger", unsigned, g.given(random_bytes(67, 21)), np.uint8(200), np.int8(3)))
    deep = g.given(random_bytes(29, 1600, dtype=np.uint8))
    g.output(g.op("MatMulInteger", deep, random_bytes(1600, 17), np.uint8(1)))
    columns = g.op("Transpose", g.given(random_bytes(2, 33, 40, seed=1)), perm=[0, 2, 1])
    g.output(g.op("MatMulInteger", g.given(random_bytes(2, 13, 40)), columns))
    return g, [
        {"u": random_bytes(rows, 67, dtype=np.uint8), "s": random_bytes(rows, 67)} for rows in (1, 5, 29)
    ]


def integer_convolutions():
    g = Graph()
    image, wide = g.given(random_bytes(1, 3, 21, 30, dtype=np.uint8)), g.given(random_bytes(2, 20, 7, 9))
    windows = {"pads": [3, 3, 2, 3], "strides": [2, 2]}
    g.output(g.op("ConvInteger", image, random_bytes(18, 3, 7, 7), np.uint8(131), **windows))
    g.output(g.op("ConvInteger", wide, random_bytes(33, 20, 3, 3), np.int8(-128), np.int8(5), pads=[1] * 4))
    g.output(g.op("ConvInteger", wide, random_bytes(16, 10, 2, 3), np.int8(9), group=2, dilations=[2, 1]))
    g.output(g.op("ConvInteger", wide, random_bytes(20, 1, 3, 3), np.int8(9), group=20, pads=[1] * 4))
    return g, [{}]


class QuantizedNetwork(Graph):
    """In the QDQ form. With `step` 2 every scale is a power of two, so that floats are exact and ties are common."""

    def __init__(self, dtype, step):
        super().__init__()
        self.dtype, self.step, self.lowest = dtype, step, np.iinfo(dtype).min

    def scale(self, exponent, zero=0):
        return np.float32(self.step ** np.float64(exponent) * (self.step / 2) ** (zero % 5 + 5))

    def requantized(self, x, exponent, zero):
        parameters = self.scale(exponent, zero), self.dtype(self.lowest + zero)
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, *parameters), *parameters)

    def layer(self, op_type, x, shape, axis=0, **attributes):
        channels = shape[axis]
        scales = self.scale(-8 - np.arange(channels) % 2)
        zeros, bias = np.zeros(channels, np.int8), np.float32(np.arange(channels) % 7 - 3) / 4
        weights = self.op("DequantizeLinear", random_bytes(*shape, limit=127), scales, zeros, axis=axis)
        return self.op(op_type, x, weights, bias, **attributes)


def quantized_network(dtype=np.uint8, step=2.0):
    g = QuantizedNetwork(dtype, step)
    x = g.requantized(g.input("x", ["batch", 3, 18, 16]), -5, 127)
    x = g.requantized(g.op("Relu", g.layer("Conv", x, (24, 3, 3, 3), pads=[1] * 4)), -5, 0)
    x = g.requantized(g.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), -5, 0)
    wide = g.requantized(g.op("Clip", g.layer("Conv", x, (48, 24, 1, 1)), 0.0, 6.0), -5, 0)
    wide = g.requantized(g.layer("Conv", wide, (48, 1, 3, 3), group=48, pads=[1] * 4), -4, 101)
    narrow = g.requantized(g.layer("Conv", wide, (24, 48, 3, 3), pads=[1] * 4), -2, 130)
    x = g.requantized(g.op("Add", narrow, x), -2, 120)
    larger = g.requantized(g.layer("ConvTranspose", x, (24, 8, 3, 3), axis=1, strides=[2, 2]), 0, 128)
    x = g.requantized(g.op("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2]), -2, 121)
    x = g.requantized(g.op("Flatten", x), -2, 121)
    g.output(larger, g.requantized(g.layer("Gemm", x, (10, 384), transB=1), 1, 128))
    return g, [{"x": normal(batch, 3, 18, 16)} for batch in (1, 3)]


def signed_quantized_network():
    return quantized_network(np.int8)


EXACT_WORKLOADS = [integer_matmuls, integer_convolutions, quantized_network, signed_quantized_network]


def float_codes(*shape, dtype, seed=0):
    """Whole numbers of up to 3, which every 8-bit float holds, and whose sums stay exact on any hardware."""
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(np.float32).astype(dtype)


def float_code_matmul(a, b, weights=False):
    """a @ b' as the QDQ form has it, with a scale for each column."""
    g, scales = Graph(opset=21), np.float32(2.0 ** (np.arange(len(b)) % 3))
    left = g.op("DequantizeLinear", g.given(a), np.float32(0.25))
    right = g.op("DequantizeLinear", b if weights else g.given(b), scales, axis=0)
    g.expect(g.op("Gemm", left, right, transB=1), np.float32(np.float64(a) @ np.float64(b).T * scales / 4))
    return g


def float_code_network():
    """Padded and strided convolutions and a matmul of odd depth, each between two quantizers."""
    g, zero = Graph(opset=21), np.zeros((), float8_e4m3fn)

    def requantized(x, scale):
        parameters = np.float32(scale), zero
        return g.op("DequantizeLinear", g.op("QuantizeLinear", x, *parameters), *parameters)

    def weights(*shape):
        return g.op("DequantizeLinear", float_codes(*shape, dtype=float8_e4m3fn), np.float32(0.125))

    x = requantized(g.input("x", ["batch", 3, 12, 11]), 0.5)
    x = g.op("Clip", g.op("Conv", x, weights(48, 3, 3, 3), pads=[1] * 4), 0.0, 1.0)
    x = requantized(g.op("Conv", requantized(x, 2), weights(64, 48, 3, 3), pads=[1] * 4, strides=[2, 2]), 4)
    rows = requantized(g.input("rows", ["batch", 67]), 0.5)
    g.output(x, g.op("MatMul", rows, weights(67, 35)))
    return g, [
        {"x": float_codes(n, 3, 12, 11, dtype=np.float32), "rows": float_codes(n, 67, dtype=np.float32)}
        for n in (1, 5)
    ]


def with_outliers(x):
    """Rows of very different sizes, and one with a single large element."""
    x = x * np.float32(10.0 ** (np.arange(len(x)) % 7 * 4 - 12))[:, None]
    x[-1, 3] *= 1000
    return x


def dense_layers():
    g = Graph()
    g.output(g.op("MatMul", g.input("x", ["rows", 131]), normal(131, 83)))
    g.output(g.op("MatMul", g.input("deep", ["rows", 1152]), normal(1152, 48)))
    g.output(g.op("MatMul", g.given(normal(14, 40009)), normal(40009, 48)))  # a prime depth
    # All signs alike, which brings a sum as near to overflowing as it can come.
    g.output(g.op("MatMul", g.given(np.ones((2, 256), np.float32)), np.ones((256, 64), np.float32)))
    return g, [{"x": with_outliers(normal(n, 131)), "deep": with_outliers(normal(n, 1152))} for n in (1, 29)]


def convolutions():
    g = Graph()
    x = g.op("Conv", g.given(normal(1, 3, 66, 64)), normal(48, 3, 3, 3), pads=[1] * 4)
    x = g.op("Conv", x, normal(64, 48, 3, 3) / 8, pads=[1] * 4, strides=[4, 4])
    x = g.op("Conv", x, normal(64, 64, 3, 3) / 8, pads=[1] * 4)
    g.output(g.op("Transpose", g.op("Conv", x, normal(50, 64, 1, 1)), perm=[0, 2, 3, 1]))
    return g, [{}]


def attention():
    g = Graph()
    q, k, v = (g.input(name, [2, "rows" if name == "q" else "keys", 40]) for name in "qkv")
    scores = g.op("Mul", g.op("MatMul", q, g.op("Transpose", k, perm=[0, 2, 1])), 0.2)
    g.output(g.op("MatMul", g.op("Softmax", g.op("Add", scores, g.input("mask", ["keys"])), axis=-1), v))
    runs = []
    for rows, keys in [(1, 9), (29, 37), (13, 301)]:
        mask = np.where(np.arange(keys) % 5 == 1, -np.inf, 0).astype(np.float32)
        runs.append(
            {"q": normal(2, rows, 40), "k": normal(2, keys, 40, seed=1), "v": normal(2, keys, 40, seed=2)}
        )
        runs[-1]["mask"] = mask
        for name in "kv":  # what is masked has no say in how the rest is rounded
            runs[-1][name][:, np.isinf(mask)] *= 1e6
    return g, runs


FLOAT_WORKLOADS = [dense_layers, convolutions, attention]


def packed_fields(values, bits):
    fields = values.reshape(len(values), -1, 8 // bits).astype(np.uint8)
    return (fields << np.arange(0, 8, bits, dtype=np.uint8)).sum(-1, dtype=np.uint8)


def blocked_weights(level=4):
    """The outputs are those of MatMulNBits, and `weights` has the floats that each stands for."""
    g, weights, depth, columns = Graph(), [], 1024, 37
    x = g.input("x", ["rows", depth])
    for bits, block, has_zeros in [(4, 32, False), (4, 128, True), (2, 16, False), (8, 32, True)]:
        generator = np.random.default_rng([bits, block])
        codes = generator.integers(0, 2**bits, (columns, depth // block, block))
        scales = np.float32(generator.uniform(0.5, 2, (columns, depth // block)))
        zeros = (
            generator.integers(0, 2**bits, scales.shape)
            if has_zeros
            else np.full(scales.shape, 2 ** (bits - 1))
        )
        weights.append(((codes - zeros[..., None]) * scales[..., None]).reshape(columns, depth).T)
        operands = packed_fields(codes, bits).reshape(*scales.shape, -1), scales
        operands += (packed_fields(zeros, bits),) * has_zeros
        sizes = {"N": columns, "K": depth, "bits": bits, "block_size": block, "accuracy_level": level}
        g.output(g.op("MatMulNBits", x, *operands, domain="com.microsoft", **sizes))
    return g, [{"x": with_outliers(normal(rows, depth))} for rows in (1, 5, 43, 29)], weights


def whole_blocks(columns, scale_bits, has_zeros=False):
    """4-bit weights, and activations that rounding leaves as they are. Some blocks hold only extremes."""
    g, generator, blocks = Graph(), np.random.default_rng(columns), 21
    codes = generator.integers(0, 16, (columns, blocks, 32))
    codes[0], codes[1] = 15, 0
    scales = generator.integers(2 ** (scale_bits - 1), 2**scale_bits, (columns, blocks)) / 2**scale_bits
    scales = np.float32(scales * (2**-40 if scale_bits == 8 else 1))
    sizes = {"N": columns, "K": blocks * 32, "bits": 4, "block_size": 32, "accuracy_level": 4}
    operands = g.input("x", ["rows", blocks * 32]), packed_fields(codes, 4), scales
    zeros = generator.integers(0, 16, scales.shape) if has_zeros else np.full(scales.shape, 8)
    operands += (packed_fields(np.pad(zeros, [(0, 0), (0, 1)]), 4),) * has_zeros
    g.output(g.op("MatMulNBits", *operands, domain="com.microsoft", **sizes))
    x = generator.integers(-127, 128, (67, blocks, 32))
    x[..., 5], x[0], x[1] = 127, 127, -127
    x = x * generator.uniform(0.5, 2, (67, blocks, 1))
    x[2], x[3] = x[2] * 1e31, x[3] * 1e-9
    return (
        g,
        np.float32(x).reshape(67, -1),
        ((codes - zeros[..., None]) * scales[..., None]).reshape(columns, -1).T,
    )


def bf16_model():
    g = Graph()
    x = g.op("Cast", g.input("x", [29, 64]), to=TensorProto.BFLOAT16)
    product = g.op("MatMul", x, g.op("Cast", normal(64, 48), to=TensorProto.BFLOAT16))
    g.output(g.op("Cast", product, to=TensorProto.FLOAT))
    return g, [{"x": normal(29, 64)}]
