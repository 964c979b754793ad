"""The sweep's cases of products, windows and recurrences, and of ONNX Runtime's own ops."""

import math
from typing import Any

import numpy as np
from sweep_case import F32, FLOATS, SINGLES, Case, recipes

# Each has its axes, window, stride and dilation, and perhaps its input channels.
CONVOLUTIONS = {
    "Conv 3x3": (2, 3, 1, 1, 0),
    "Conv 1x1": (2, 1, 1, 1, 0),
    "Conv 5x5": (2, 5, 1, 1, 0),
    "Conv 3x3 of stride 2": (2, 3, 2, 1, 0),
    "Conv 3x3 dilated": (2, 3, 1, 3, 0),
    "Conv of an image": (2, 7, 2, 1, 3),
    "Conv of patches": (2, 16, 16, 1, 3),
    "Conv 1-D": (1, 5, 1, 1, 0),
    "Conv 1-D dilated": (1, 3, 1, 4, 0),
    "Conv 1-D from one channel": (1, 10, 5, 1, 1),
    "Conv 3-D": (3, 3, 1, 1, 0),
    "Conv 3x3 depthwise": (2, 3, 1, 1, 0),
    "Conv 3x3 depthwise of stride 2": (2, 3, 2, 1, 0),
    "Conv 7x7 depthwise": (2, 7, 1, 1, 0),
    "Conv 1-D depthwise": (1, 15, 1, 1, 0),
    "Conv 3x3 grouped": (2, 3, 1, 1, 64),
    "Conv 3x3 to three channels": (2, 3, 1, 1, 0),
    "Conv into InstanceNormalization": (2, 3, 1, 1, 0),
    "Conv into MaxPool": (2, 3, 1, 1, 0),
    "ConvTranspose 2x2 of stride 2": (2, 2, 2, 1, 0),
    "ConvTranspose 4x4 of stride 2": (2, 4, 2, 1, 0),
    "ConvTranspose 3x3": (2, 3, 1, 1, 0),
    "ConvTranspose 1-D": (1, 16, 8, 1, 0),
}
POOLS = {
    f"{kind} {name}": settings
    for kind in ("MaxPool", "AveragePool")
    for name, settings in {
        "2x2": (2, 2, 2),
        "3x3 of stride 2": (2, 3, 2),
        "3x3": (2, 3, 1),
        "with a large window": (2, 13, 1),
        "1-D": (1, 4, 4),
        "3-D": (3, 3, 2),
    }.items()
} | {"LpPool": (2, 3, 2)}
BYTES = ("uint8",)
SCALE, ZERO = np.float32(0.02), np.uint8(128)


def product_sizes(c: Case) -> tuple[int, int, int]:
    rows, columns, depth = (c.size((8, 100), (150, 1100), c.pick(1, 16)) for _ in range(3))
    return rows, columns, depth


@recipes(FLOATS, "MatMul", "MatMul by a weight", "MatMul of batches", "Gemm")
@recipes(F32, "MatMul of a row", "MatMul of a row by a weight", "MatMul of few rows", "MatMul by a column")
def matmul(c: Case, name: str) -> None:
    rows, columns, depth = product_sizes(c)
    if "row" in name or "column" in name:
        rows, columns, depth = (c.between(2, 8) if "few" in name else 1), 3 * columns, 3 * depth
    if "column" in name:
        rows, columns = columns, 1
    if name == "Gemm":
        left, right = c.pick(0, 1), c.pick(0, 1)
        a, b = (
            c.input([depth, rows] if left else [rows, depth]),
            c.input([columns, depth] if right else [depth, columns]),
        )
        c.op(name, a, b, c.input([columns]), transA=left, transB=right, alpha=0.5)
    elif "batches" in name:
        batch, (rows, columns, depth) = c.between(2, 60), (size // 4 + 1 for size in (rows, columns, depth))
        c.op("MatMul", c.input([batch, rows, depth]), c.input([batch, depth, columns]))
    else:
        right = c.weights(depth, columns, depth=depth) if "weight" in name else c.input([depth, columns])
        c.op("MatMul", c.input([rows, depth]), right)


@recipes(F32, "Einsum", "Det")
def algebra(c: Case, name: str) -> None:
    if name == "Det":
        side, c.tolerance = c.fixed(c.pick(2, 3, 4, 16)), 1e-3
        c.op(name, c.input([max(1, math.prod(c.shape()) // side**3), side, side], -1, 1))
        return
    equation = c.pick("bij,bjk->bik", "bihd,bjhd->bhij", "ij,ij->i", "bi,bj->bij", "ijb,kj->bik")
    sizes = {
        letter: c.size((3, 8), (6, 16)) if letter in "bh" else c.size((8, 50), (60, 250))
        for letter in "bhdijk"
    }
    c.op(
        name,
        *(c.input([sizes[each] for each in term]) for term in equation.split("->")[0].split(",")),
        equation=equation,
    )


def window(axes: int, size: int, stride: int, dilation: int = 1) -> dict[str, Any]:
    pad = 0 if size == stride else dilation * (size - 1) // 2
    return {"kernel_shape": [size] * axes, "strides": [stride] * axes, "pads": [pad] * 2 * axes}


@recipes(F32, *CONVOLUTIONS)
def convolution(c: Case, name: str) -> None:
    axes, size, stride, dilation, channels = CONVOLUTIONS[name]
    kind, is_depthwise = name.split()[0], "depthwise" in name
    shape = c.image(axes, channels, 1 if is_depthwise else 1 / 4)
    shape[2:] = [max(each, size) for each in shape[2:]]
    groups = shape[1] if is_depthwise else 8 if "grouped" in name else 1
    filters = shape[1] if is_depthwise else 3 if "three" in name else c.between(16, 128, 8)
    depth = shape[1] // groups
    weights = c.weights(
        *((depth, filters) if kind == "ConvTranspose" else (filters, depth)), *[size] * axes, depth=depth
    )
    settings = window(axes, size, stride, dilation) | {"dilations": [dilation] * axes, "group": groups}
    y = c.op(kind, c.input(shape), weights, c.weights(filters), **settings)
    if "InstanceNormalization" in name:
        c.op("Relu", c.op("InstanceNormalization", y, c.weights(filters), c.weights(filters)))
    elif "MaxPool" in name:
        c.op("MaxPool", c.op("Relu", y), **window(2, 2, 2))


@recipes(F32, "DeformConv", "Col2Im")
def rare_windows(c: Case, name: str) -> None:
    batch, channels, *sides = shape = c.image(share=1 / 10)
    if name == "Col2Im":
        columns = c.input([batch, c.fixed(9 * channels), c.fixed(math.prod(sides))])
        c.op(name, columns, sides, [3, 3], pads=[1] * 4)
    else:
        x, offsets = c.input(shape), c.input([batch, c.fixed(18), *sides])
        c.op(name, x, c.weights(32, channels, 3, 3), offsets, pads=[1] * 4)


@recipes(F32, *POOLS)
def pool(c: Case, name: str) -> None:
    axes, size, stride = POOLS[name]
    c.op(name.split()[0], c.input(c.image(axes)), **window(axes, size, stride))


@recipes(F32, "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", "MaxUnpool")
def other_pools(c: Case, name: str) -> None:
    c.opset, x = 21, c.input(c.image())
    if name == "MaxUnpool":
        largest = c.op("MaxPool", x, outputs=2, **window(2, 2, 2))
        c.op(name, largest, c.nodes[-1].output[1], c.op("Shape", x), **window(2, 2, 2))
        c.is_checked = False  # ONNX Runtime counts indices within the shape that it would infer
    else:
        c.op(name, x)


@recipes(F32, "RoiAlign", "MaxRoiPool")
def regions(c: Case, name: str) -> None:
    c.opset, shape, count = 21, [1, *c.image()[1:]], c.size((3, 20), (50, 300))
    corners = c.values([count, 2], 0, min(shape[2:]) / 2)
    boxes = np.concatenate([corners, corners + c.values([count, 2], 1, min(shape[2:]) / 2)], 1)
    c.fixed_sizes |= {4, 5}
    if name == "RoiAlign":
        first = c.given(np.zeros(count, np.int64))
        c.op(name, c.input(shape), c.given(boxes), first, output_height=7, output_width=7, sampling_ratio=2)
    else:
        c.op(name, c.input(shape), c.given(np.pad(boxes, [(0, 0), (1, 0)])), pooled_shape=[7, 7])


@recipes(
    F32,
    "Upsample",
    *(f"Resize {mode} {way}" for mode in ("nearest", "linear", "cubic") for way in ("doubling", "to sizes")),
)
def resize(c: Case, name: str) -> None:
    shape, c.tolerance = c.image(channels=c.pick(0, 0, 3), share=1 / 4), 1e-3
    x = c.input(shape)
    if name == "Upsample":
        c.opset = 9
        c.op(name, x, [1.0, 1.0, 2.0, 2.0])
    elif "doubling" in name:
        c.op("Resize", x, None, [1.0, 1.0, 2.0, 2.0], mode=name.split()[1])
    else:
        like = c.input([*shape[:2], *(c.between(size / 2, size * 3) for size in shape[2:])], dtype="bool")
        c.op("Resize", x, None, None, c.op("Shape", like), mode=name.split()[1])
        c.is_checked = "nearest" not in name  # a tie may be rounded either way


@recipes(F32, "GridSample linear", "GridSample nearest", "GridSample cubic", "AffineGrid")
def grid(c: Case, name: str) -> None:
    c.opset, shape, c.tolerance = 20, c.image(channels=c.pick(0, 3), share=1 / 2), 1e-3
    c.is_checked = "nearest" not in name
    if name == "AffineGrid":
        c.op(name, c.input([shape[0], c.fixed(2), c.fixed(3)]), c.op("Shape", c.input(shape, dtype="bool")))
    else:
        places = c.input([shape[0], *shape[2:], c.fixed(2)], -1.1, 1.1)
        c.op(
            "GridSample", c.input(shape), places, mode=name.split()[1], padding_mode=c.pick("zeros", "border")
        )


@recipes(F32, "LSTM", "GRU", "RNN")
def recurrent(c: Case, name: str) -> None:
    hidden, width = (c.size((16, 128), (128, 640), c.pick(1, 16)) for _ in range(2))
    ways, rows = c.pick(1, 2), hidden * {"LSTM": 4, "GRU": 3, "RNN": 1}[name]
    x = c.input([c.size((1, 60), (20, 200)), c.pick(1, 1, 4, 16), width])
    weights = [c.weights(ways, rows, depth, depth=depth) for depth in (width, hidden)]
    direction, extras = "forward" if ways == 1 else "bidirectional", {"linear_before_reset": c.pick(0, 1)}
    c.op(
        name,
        x,
        *weights,
        c.weights(ways, 2 * rows),
        hidden_size=hidden,
        direction=direction,
        **extras if name == "GRU" else {},
    )


def attention_sizes(c: Case) -> tuple[int, int, int]:
    return c.fixed(c.pick(4, 8, 12)), c.size((8, 64), (128, 1024)), c.fixed(c.pick(32, 64, 128))


@recipes(SINGLES, "Attention", "Attention with a causal mask", "Attention of one query", "RotaryEmbedding")
def attention(c: Case, name: str) -> None:
    heads, length, width = attention_sizes(c)
    shape = [1, heads, length, width]
    if name == "RotaryEmbedding":
        c.op(
            name,
            c.input(shape),
            *(c.weights(length, width // 2) for _ in range(2)),
            c.given(np.arange(length)[None]),
        )
    else:
        query = c.input([1, heads, 1, width] if "one" in name else shape, -1, 1)
        c.op("Attention", query, c.input(shape), c.input(shape), is_causal=int("causal" in name))


@recipes(F32, "Attention of com.microsoft", "MultiHeadAttention", "GroupQueryAttention")
def contrib_attention(c: Case, name: str) -> None:
    heads, length, width = attention_sizes(c)
    hidden = c.fixed(heads * width)
    x = c.input([1, length, hidden], -1, 1)
    if name == "MultiHeadAttention":
        c.contrib(name, x, c.input([1, length, hidden]), c.input([1, length, hidden]), num_heads=heads)
    elif name == "GroupQueryAttention":
        fewer = [c.input([1, length, c.fixed(hidden // 4)]) for _ in range(2)]
        counts = c.given(np.array([length - 1], np.int32)), c.given(np.array(length, np.int32))
        c.contrib(name, x, *fewer, None, None, *counts, num_heads=heads, kv_num_heads=heads // 4, outputs=3)
    else:
        c.contrib(
            "Attention",
            x,
            c.weights(hidden, 3 * hidden, depth=hidden),
            c.weights(3 * hidden),
            num_heads=heads,
        )


@recipes(
    F32, "BiasGelu", "FastGelu", "QuickGelu", "SkipLayerNormalization", "SkipSimplifiedLayerNormalization"
)
def fused_rows(c: Case, name: str) -> None:
    width = c.between(128, 4096, 64)
    shape = [1, max(1, math.prod(c.shape()) // width), width]
    c.contrib(
        name,
        *(c.input(shape) for _ in range(1 + name.startswith("Skip"))),
        *[c.weights(width)] * (name != "QuickGelu"),
    )


@recipes(F32, "FusedMatMul", "TransposeMatMul", "FusedGemm", "FusedConv", "EmbedLayerNormalization")
def fused_layers(c: Case, name: str) -> None:
    rows, columns, depth = product_sizes(c)
    if name == "FusedConv":
        shape = c.image(share=1 / 4)
        c.contrib(name, c.input(shape), c.weights(64, shape[1], 3, 3), activation="Relu", **window(2, 3, 1))
    elif name == "EmbedLayerNormalization":
        tables = [c.weights(count, columns) for count in (3000, 1200, 2)]
        tokens = (c.input([1, rows], 0, count, "int32") for count in (3000, 2))
        c.contrib(name, *tokens, *tables, c.weights(columns), c.weights(columns), outputs=2)
    else:
        extras = {"activation": "Relu"} if name == "FusedGemm" else {"alpha": 0.1}
        c.contrib(name, c.input([rows, depth]), c.input([columns, depth]), transB=1, **extras)


def byte_weights(c: Case, *shape: int) -> Any:
    """Of seven bits, so that ONNX Runtime's sums do not saturate on AVX2."""
    return c.values(shape, -64, 64, "int8")


@recipes(
    BYTES,
    "MatMulInteger",
    "QLinearMatMul",
    "QGemm",
    "MatMulIntegerToFloat",
    "DynamicQuantizeMatMul",
    "MatMulNBits",
)
def quantized_product(c: Case, name: str) -> None:
    (rows, columns, depth), c.tolerance = product_sizes(c), 1e-2
    rows, depth = c.pick(rows, rows, 1), depth // 32 * 32 + 32
    x = c.input([rows, depth], 0, 255, "float32" if name in ("DynamicQuantizeMatMul", "MatMulNBits") else "")
    weights, mapped = byte_weights(c, depth, columns), (SCALE, np.int8(0))
    result = np.float32(0.02 * depth**0.5), ZERO
    if name == "MatMulInteger":
        c.op(name, x, weights, ZERO)
    elif name == "QLinearMatMul":
        c.op(name, x, SCALE, ZERO, weights, *mapped, *result)
    elif name == "QGemm":
        c.contrib(name, x, SCALE, ZERO, weights, *mapped, None, *result)
    elif name == "MatMulIntegerToFloat":
        c.contrib(name, x, weights, SCALE, SCALE, ZERO)
    elif name == "DynamicQuantizeMatMul":
        c.contrib(name, x, weights, SCALE)
    else:
        packed, scales = (
            c.values([columns, depth // 32, 16], 0, 255),
            c.values([columns, depth // 32], dtype="float32"),
        )
        c.fixed(depth)
        c.contrib(
            name, x, packed, scales, K=depth, N=columns, bits=4, block_size=32, accuracy_level=c.pick(0, 4)
        )


@recipes(BYTES, "ConvInteger", "QLinearConv", "QLinearConv depthwise", "MaxPool of bytes", "NhwcMaxPool")
def quantized_window(c: Case, name: str) -> None:
    shape, size, c.tolerance = c.image(share=1 / 2), 3 if name != "QLinearConv" else c.pick(1, 3), 1e-2
    if name == "NhwcMaxPool":
        c.contrib(name, c.input([shape[0], *shape[2:], shape[1]], 0, 255), **window(2, 3, 2))
        return
    x, groups = c.input(shape, 0, 255), shape[1] if "depthwise" in name else 1
    weights = byte_weights(c, groups if groups > 1 else c.between(16, 128, 8), shape[1] // groups, size, size)
    if name == "ConvInteger":
        c.op(name, x, weights.view(np.uint8), ZERO, **window(2, size, 1))
    elif name == "MaxPool of bytes":
        c.op("MaxPool", x, **window(2, 3, 2))
    else:
        result = np.float32(0.02 * weights[0].size ** 0.5), ZERO
        c.op(
            "QLinearConv",
            x,
            SCALE,
            ZERO,
            weights,
            SCALE,
            np.int8(0),
            *result,
            group=groups,
            **window(2, size, 1),
        )


@recipes(
    BYTES,
    *(f"QLinear{kind}" for kind in ("Add", "Mul", "Sigmoid", "LeakyRelu", "Softmax", "Concat", "Where")),
    *("QLinearAveragePool", "QLinearGlobalAveragePool"),
)
def quantized_op(c: Case, name: str) -> None:
    shape, c.tolerance = c.image(), 2e-2

    def operand() -> tuple[Any, ...]:
        return c.input(shape, 0, 255), np.float32(c.random.uniform(0.01, 0.03)), ZERO

    result = (
        (np.float32(1 / 256), np.uint8(0)) if name in ("QLinearSigmoid", "QLinearSoftmax") else (SCALE, ZERO)
    )
    if name == "QLinearConcat":
        c.contrib(name, *result, *operand(), *operand(), axis=1)
    elif name == "QLinearWhere":
        c.contrib(name, c.input(shape, dtype="bool"), *operand(), *operand(), *result)
    else:
        extras = {"QLinearSoftmax": {"opset": 13, "axis": -1}, "QLinearAveragePool": window(2, 2, 2)}
        second = operand() if name in ("QLinearAdd", "QLinearMul") else ()
        c.is_checked = name != "QLinearSoftmax"  # ONNX Runtime's table of exponentials is coarse
        c.contrib(name, *operand(), *second, *result, **extras.get(name, {}))


@recipes(
    F32, "QAttention", "DynamicQuantizeLSTM", "MatMulBnb4", "GatherBlockQuantized", "QEmbedLayerNormalization"
)
def quantized_layer(c: Case, name: str) -> None:
    rows, width, c.tolerance = c.size((1, 30), (60, 400)), c.fixed(c.size((64, 256), (256, 768), 64)), 2e-2
    small = np.float32(width**-0.5 / 64)
    if name == "QAttention":
        x, weights = c.input([1, rows, width], 0, 255, "uint8"), byte_weights(c, width, 3 * width)
        c.contrib(
            name,
            x,
            weights,
            c.weights(3 * width),
            SCALE,
            small,
            None,
            ZERO,
            np.int8(0),
            num_heads=width // 32,
        )
    elif name == "DynamicQuantizeLSTM":
        weights, mapped = byte_weights(c, 1, width, 4 * width), (np.full(1, small), np.zeros(1, np.int8))
        c.contrib(
            name,
            c.input([rows, 1, width]),
            weights,
            -weights,
            *[None] * 5,
            *mapped,
            *mapped,
            hidden_size=width,
        )
    elif name == "MatMulBnb4":
        codes, largest = c.values([width * width // 2], 0, 255, "uint8"), c.weights(width * width // 64)
        c.contrib(name, c.input([rows, width]), codes, largest, K=width, N=width, block_size=64, quant_type=1)
    elif name == "GatherBlockQuantized":
        codes, tokens = c.values([3000, width // 2], 0, 255, "uint8"), c.input([1, rows], 0, 3000, "int64")
        c.contrib(name, codes, tokens, c.weights(3000, width // 32), block_size=32, bits=4)
    else:
        tables = [
            c.values(shape, 0, 255, "uint8")
            for shape in ([3000, width], [512, width], [2, width], [width], [width])
        ]
        tokens_and_kinds = (c.input([1, rows], 0, count, "int32") for count in (3000, 2))
        c.contrib(name, *tokens_and_kinds, *tables, None, *[SCALE] * 5, *[ZERO] * 5, outputs=2)


@recipes(F32, "MoE", "QMoE")
def experts(c: Case, name: str) -> None:
    rows, count = c.size((1, 8), (16, 200)), c.fixed(8)
    width, inner = (c.fixed(c.size((64, 128), (256, 768), 64)) for _ in range(2))
    sizes, c.tolerance = [(2 * inner, width), (width, inner)], 2e-2
    if name == "MoE":
        layers = [each for n, k in sizes for each in (c.weights(count, n, k, depth=k), None)]
    else:
        layers = [
            each
            for n, k in sizes
            for each in (
                c.values([count, n, k // 2], 0, 255, "uint8"),
                c.weights(count, n, depth=16 * k),
                None,
            )
        ]
    settings = {"activation_type": "swiglu", "swiglu_fusion": 1, "k": 2, "normalize_routing_weights": 1}
    c.contrib(name, c.input([rows, width]), c.input([rows, count]), *layers, **settings)


@recipes(F32, "CausalConvWithState", "LinearAttention")
def linear_recurrence(c: Case, name: str) -> None:
    heads, length, width = attention_sizes(c)
    c.opset, hidden = 27, c.fixed(heads * width)
    if name == "CausalConvWithState":
        c.op(name, c.input([1, hidden, length]), c.weights(hidden, 1, 4), activation="silu", outputs=2)
        return
    operands = (c.input([1, length, hidden], -(width**-0.5), width**-0.5) for _ in range(3))
    gates = c.input([1, length, heads], -0.3, 0), c.input([1, length, heads], 0, 1)
    c.op(name, *operands, None, *gates, q_num_heads=heads, kv_num_heads=heads, outputs=2)
