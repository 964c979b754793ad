"""The sweep's cases of ops that have no window and no product."""

import math

import numpy as np
from onnx import TensorProto, helper
from sweep_case import ANY, BOOL, F32, FLOATS, INTEGERS, NUMBERS, SINGLES, Case, recipes

DOMAINS = dict.fromkeys(["Acos", "Asin", "Atanh"], (-0.95, 0.95)) | dict.fromkeys(
    ["Acosh", "Log", "Reciprocal", "Sqrt"], (1.1, 30)
)
FLOAT_FUNCTIONS = """Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu
Mish Relu Round Selu Shrink Sigmoid Sin Sinh Softplus Softsign Swish Tan Tanh ThresholdedRelu"""
REDUCTIONS = "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceProd ReduceSumSquare"


def last_axis_or_any(c: Case, shape: list[int]) -> int:
    return int(c.pick(len(shape) - 1, c.random.integers(len(shape))))


def vocabulary(c: Case) -> list[int]:
    return [c.pick(1, 1, 4), c.size((1000, 8000), (30000, 260000))]


@recipes(FLOATS, *FLOAT_FUNCTIONS.split(), *DOMAINS)
def float_function(c: Case, name: str) -> None:
    c.opset = 24 if name == "Swish" else c.opset
    c.op(name, c.input(c.shape(), *DOMAINS.get(name, (-1.5, 1.5) if name == "Tan" else (-3, 3))))


@recipes(NUMBERS, "Abs", "Neg", "Sign", "Clip", "Identity")
def number_function(c: Case, name: str) -> None:
    c.op(name, c.input(c.shape()), *[c.scalar(-1), c.scalar(2)] * (name == "Clip"))


def binary(c: Case, name: str) -> None:
    kind, shape = name.split()[0], c.shape()
    other = c.pick(shape, shape, [], shape[-1:], [c.pick(1, size) for size in shape])
    if "unnamed" in name:
        shape, c.names_sizes = c.shape(3), False
        other = [c.pick(1, size) for size in shape]
    is_positive = kind in ("Div", "Mod", "Pow", "BitShift")
    left, right = (
        c.input(shape, 1 if kind == "Pow" else -100, 100),
        c.input(other, 1 if is_positive else -3, 3),
    )
    extras = {"Mod": {"fmod": int(c.dtype in FLOATS)}, "BitShift": {"direction": c.pick("LEFT", "RIGHT")}}
    c.op(kind, left, right, **extras.get(kind, {}))


recipes(NUMBERS, "Add", "Sub", "Mul", "Div", "Mod", "Max", "Min", "Add over unnamed sizes")(binary)
recipes(NUMBERS, "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")(binary)
recipes(("float32", "float64"), "Pow", "Sum", "Mean", "PRelu")(binary)
recipes(INTEGERS, "BitwiseAnd", "BitwiseOr", "BitwiseXor")(binary)
recipes(("uint8", "uint32"), "BitShift")(binary)
recipes(BOOL, "And", "Or", "Xor")(binary)
recipes(BOOL, "Not")(lambda c, name: c.op(name, c.input(c.shape())))
recipes(INTEGERS, "BitwiseNot")(lambda c, name: c.op(name, c.input(c.shape())))
recipes(F32, "Pow by a constant")(lambda c, _: c.op("Pow", c.input(c.shape(), 1), c.pick(2.0, 3.0, 0.5, 1.7)))


@recipes(ANY, "Where")
def where(c: Case, name: str) -> None:
    shape = c.shape()
    c.op(name, c.input(c.pick(shape, shape[-1:]), dtype="bool"), c.input(shape), c.input(c.pick(shape, [])))


@recipes((*NUMBERS, "uint8", "bool"), "Cast", "CastLike")
def cast(c: Case, name: str) -> None:
    x, dtype = c.input(c.shape(), 0, 100), c.pick(*sorted({*NUMBERS, "uint8", "bool"} - {c.dtype}))
    if name == "Cast":
        c.op(name, x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    else:
        c.op(name, x, np.zeros(1, dtype))


@recipes(F32, "ConstantOfShape", "EyeLike", "Range", "Trilu", "OneHot")
def patterns(c: Case, name: str) -> None:
    shape = c.shape(2)
    if name == "ConstantOfShape":
        c.op(name, c.op("Shape", c.input(shape)))
    elif name == "Range":
        c.op(name, 0, c.op("Size", c.input(shape)), 1)
    elif name == "OneHot":
        c.op(name, c.input(shape[:1], 0, shape[1], "int64"), shape[1], [0.0, 1.0])
    else:
        c.op(name, c.input(shape))


@recipes(
    ANY, "Transpose", "Transpose of a matrix", "Transpose to NHWC", "Transpose to NCHW", "Transpose of heads"
)
def transpose(c: Case, name: str) -> None:
    batch, channels, height, width = image = c.image(channels=c.pick(0, 0, 3))
    rank = c.pick(3, 4, 5)
    shape, order = {
        "Transpose": (c.shape(rank), c.random.permutation(rank).tolist()),
        "Transpose of a matrix": (c.shape(2), [1, 0]),
        "Transpose to NHWC": (image, [0, 2, 3, 1]),
        "Transpose to NCHW": ([batch, height, width, channels], [0, 3, 1, 2]),
        "Transpose of heads": ([1, c.size((8, 40), (400, 3000)), c.fixed(12), c.fixed(64)], [0, 2, 1, 3]),
    }[name]
    c.op("Transpose", c.input(shape), perm=order)


@recipes(F32, "DepthToSpace", "SpaceToDepth")
def blocks(c: Case, name: str) -> None:
    block = c.pick(2, 2, 3, 4)
    shape = c.image(channels=block**2 * c.pick(1, 3, 16) if name == "DepthToSpace" else c.pick(3, 32))
    modes = {"mode": c.pick("DCR", "CRD")} if name == "DepthToSpace" else {}
    c.op(name, c.input(shape[:2] + [size // block * block for size in shape[2:]]), blocksize=block, **modes)


@recipes(
    ANY, "Reshape", "Flatten", "Unsqueeze", "Expand", "Tile", "Concat", "Split", "Slice", "Slice with steps"
)
def movement(c: Case, name: str) -> None:
    shape = c.shape(c.pick(2, 3, 4), 1 / 4 if name in ("Expand", "Tile", "Concat") else 1)
    x, axis = c.input(shape), last_axis_or_any(c, shape)
    if name == "Reshape":
        c.op(name, x, [0, -1])
    elif name == "Flatten":
        c.op(name, x)
    elif name == "Unsqueeze":
        c.op("Squeeze", c.op(name, x, [0, axis + 1]), [0])
    elif name == "Expand":
        axis = c.pick(0, axis, len(shape))
        c.op(
            name,
            c.op("Unsqueeze", x, [axis]),
            [c.between(2, 9) if i == axis else 1 for i in range(len(shape) + 1)],
        )
    elif name == "Tile":
        c.op(name, x, [c.between(2, 4) if i == axis else c.pick(1, 1, 2) for i in range(len(shape))])
    elif name == "Concat":
        c.op(name, x, *(c.input(shape) for _ in range(c.pick(1, 2, 5))), axis=axis)
    elif name == "Split":
        c.op(name, x, axis=axis, num_outputs=2, outputs=2)
    elif name == "Slice":
        c.op(name, x, [shape[axis] // 4], [2**31], [axis])
    else:
        c.op("Slice", x, *c.pick(([0], [2**31], [axis], [2]), ([-1], [-(2**31)], [axis], [-1])))


@recipes(F32, "Pad with a constant", "Pad by reflect", "Pad by edge", "Pad by wrap", "CenterCropPad")
def pad(c: Case, name: str) -> None:
    shape = c.image(c.pick(1, 2, 2))
    if name == "CenterCropPad":
        c.op(name, c.input(shape), [shape[-1] + c.pick(-4, 5)], axes=[-1])
    else:
        c.op("Pad", c.input(shape), ([0, 0] + [c.pick(1, 3)] * (len(shape) - 2)) * 2, mode=name.split()[-1])


@recipes(ANY, "Gather of rows", "Gather", "GatherElements", "GatherND", "ReverseSequence")
def gather(c: Case, name: str) -> None:
    shape = c.shape(2 if name == "Gather of rows" else c.pick(2, 3))
    x, axis = c.input(shape), 0 if name == "Gather of rows" else last_axis_or_any(c, shape)
    if name == "GatherND":
        width = c.fixed(c.pick(1, 2))
        c.op(name, x, c.input([math.prod(shape[:width]), width], 0, min(shape[:width]), "int64"))
    elif name == "ReverseSequence":
        c.op(name, x, c.input(shape[1:2], 1, shape[0] + 1, "int64"))
    else:
        indices = c.input(shape if name == "GatherElements" else [shape[axis]], 0, shape[axis], "int64")
        c.op(name.split()[0], x, indices, axis=axis)


@recipes(F32, "ScatterElements", "ScatterElements that adds", "Scatter", "ScatterND", "ScatterND that adds")
def scatter(c: Case, name: str) -> None:
    kind, shape = name.split()[0], c.shape(2)
    c.opset, reduction = 10 if kind == "Scatter" else c.opset, {"reduction": "add"} if "adds" in name else {}
    if kind == "ScatterND":
        width = c.fixed(c.pick(1, 2))
        count = math.prod(shape[:width])
        places = c.random.choice(count, count // 2, replace=bool(reduction))
        indices = np.stack(np.unravel_index(places, shape[:width]), -1)
        c.op(kind, c.input(shape), c.given(indices), c.input([len(places), *shape[width:]]), **reduction)
    else:
        axis = c.pick(0, 1)
        indices = np.argsort(c.values(shape), axis)
        c.op(kind, c.input(shape), c.given(indices), c.input(shape), axis=axis, **reduction)


@recipes(F32, "TensorScatter")
def tensor_scatter(c: Case, name: str) -> None:
    c.opset, length = 24, c.size((16, 64), (512, 4096))
    heads, width = c.fixed(8), c.fixed(64)
    c.op(name, c.input([1, heads, length, width]), c.input([1, heads, 3, width]), c.input([1], 0, 9, "int64"))


@recipes(("float32", "int64", "float64"), "CumSum")
def scan(c: Case, name: str) -> None:
    shape = c.shape()
    c.op(name, c.input(shape, 0), last_axis_or_any(c, shape), reverse=c.pick(0, 0, 1))


@recipes(("float32", "int64"), "TopK", "TopK of a vocabulary", "TopK that sorts all")
def top(c: Case, name: str) -> None:
    shape = vocabulary(c) if "vocabulary" in name else c.shape(c.pick(1, 2), 1 / 8)
    count = c.fixed(shape[-1]) if "all" in name else min(shape[-1], c.pick(1, 5, 50, 300))
    c.op("TopK", c.input(shape, -1e6, 1e6), [count], outputs=2)


@recipes(("float32", "int64"), "Compress", "NonZero", "Unique")
def selection(c: Case, name: str) -> None:
    shape = c.shape(c.pick(1, 2), 1 / 8 if name == "Unique" else 1)
    if name == "Compress":
        c.op(name, c.input(shape), c.input(shape[:1], dtype="bool"), axis=0)
    else:
        most = c.pick(2, 20) if name == "NonZero" else c.pick(100, 10**6)
        values = c.values(shape, 0, most, "int64")
        c.op(name, c.given((values == 0 if name == "NonZero" else values).astype(c.dtype)))


@recipes(F32, "NonMaxSuppression", "NonMaxSuppression capped per class")
def suppression(c: Case, name: str) -> None:
    count, classes = c.size((100, 600), (2000, 9000)), c.pick(10, 80) if "class" in name else 1
    corners = c.values([1, count, 2], 0, 600)
    boxes = c.given(np.concatenate([corners, corners + c.values(corners.shape, 20, 150)], -1))
    c.fixed(4)
    limits = [c.pick(10, 100) if "class" in name else count], [0.5], [c.pick(0.05, 0.8)]
    c.op("NonMaxSuppression", boxes, c.input([1, classes, count], 0, 1), *limits)


def reduce(c: Case, name: str) -> None:
    shape = c.shape(c.pick(2, 3, 4))
    axes = c.pick([-1], [-1], [0], [1], [-2, -1], None)
    c.tolerance = 2e-2 if c.dtype == "float16" else 1e-2 if name == "ReduceProd" else 1e-3  # of long sums
    c.op(
        name,
        c.input(
            shape,
            *((0.999, 1.001) if name == "ReduceProd" else (0.01, 0.03) if c.dtype in FLOATS else (0, 9)),
        ),
        axes,
    )


recipes(("float32", "float64"), *REDUCTIONS.split())(reduce)
recipes(NUMBERS, "ReduceSum", "ReduceMax", "ReduceMin")(reduce)


@recipes(SINGLES, "ArgMax", "ArgMin", "Hardmax", "Softmax", "LogSoftmax", "LpNormalization")
def along_an_axis(c: Case, name: str) -> None:
    shape = c.shape(c.pick(2, 3))
    c.op(name, c.input(shape), axis=last_axis_or_any(c, shape))


recipes(F32, "Softmax of a vocabulary", "ArgMax of a vocabulary", "LogSoftmax of a vocabulary")(
    lambda c, name: c.op(name.split()[0], c.input(vocabulary(c), -9, 9), axis=-1)
)
recipes(F32, "Softmax of widely spread scores")(lambda c, _: c.op("Softmax", c.input(c.shape(2), -150, 0)))


@recipes(SINGLES, "LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def row_norm(c: Case, name: str) -> None:
    width = c.between(64, 4096, c.pick(1, 64))
    x = c.input([max(1, math.prod(c.shape()) // width), width])
    c.op(name, x, *(c.weights(width) for _ in range(1 + (name == "LayerNormalization"))))


@recipes(
    F32,
    "BatchNormalization",
    "InstanceNormalization",
    "GroupNormalization",
    "LRN",
    "MeanVarianceNormalization",
)
def image_norm(c: Case, name: str) -> None:
    shape = c.image(
        2 if name in ("LRN", "MeanVarianceNormalization") else c.pick(1, 2, 2), c.between(16, 256, 8)
    )
    count = {"BatchNormalization": 4, "InstanceNormalization": 2, "GroupNormalization": 2}.get(name, 0)
    extras = {"GroupNormalization": {"num_groups": 8}, "LRN": {"size": 5}}
    c.op(name, c.input(shape), *(c.values(shape[1:2], 0.5, 2) for _ in range(count)), **extras.get(name, {}))


@recipes(F32, "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(c: Case, name: str) -> None:
    rows, classes = c.shape(2)
    c.op(name, c.input([rows, classes], -3, 0), c.input([rows], 0, classes, "int64"))


@recipes(F32, "DFT", "DFT of a power of two", "DFT of a prime length", "STFT")
def fourier(c: Case, name: str) -> None:
    c.tolerance = 1e-3
    if name == "STFT":
        frame = c.pick(400, 512, 1024)
        signal = c.input([1, c.size((2000, 8000), (48000, 200000)), 1])
        c.op(
            name,
            signal,
            frame // 4,
            c.op(c.pick("HannWindow", "HammingWindow", "BlackmanWindow"), frame),
            frame,
        )
        return
    length = c.size((30, 500), (500, 9000))
    if "two" in name:
        length = 1 << length.bit_length()
    while "prime" in name and any(length % each == 0 for each in range(2, math.isqrt(length) + 1)):
        length += 1
    parts = c.fixed(c.pick(1, 2))
    c.op("DFT", c.input([c.size((1, 8), (3, 60)), length, parts]), onesided=int(parts == 1 and c.pick(0, 1)))


@recipes(
    F32,
    "Bernoulli",
    "Dropout",
    "Multinomial",
    "RandomNormalLike",
    "RandomUniformLike",
    "RandomNormal",
    "RandomUniform",
)
def random_numbers(c: Case, name: str) -> None:
    c.is_checked, c.opset, shape = False, 21, c.shape(2)
    x = c.input(shape, 0, 1)
    if name == "Dropout":
        c.op(name, x, 0.3, np.True_)
    elif name in ("RandomNormal", "RandomUniform"):
        c.op("Add", x, c.op(name, shape=[c.fixed(size) for size in shape]))
    else:
        c.op(name, x)


@recipes(F32, "If", "Loop", "Scan")
def control_flow(c: Case, name: str) -> None:
    def value(label: str, kind: int = TensorProto.FLOAT, shape: list[int] | None = None) -> object:
        return helper.make_tensor_value_info(label, kind, shape)

    def body(nodes: list[tuple[str, str, str]], inputs: list[object], outputs: list[object]) -> object:
        made = [helper.make_node(kind, reads.split(), [result]) for kind, reads, result in nodes]
        return helper.make_graph(made, "body", inputs, outputs)  # type: ignore[arg-type]

    rows, width = c.size((10, 40), (100, 600)), c.size((50, 500), (500, 4000))
    x, step = (
        c.input([rows, width] if name != "Loop" else [width]),
        [("Add", "sum row", "more"), ("Tanh", "more", "next")],
    )
    if name == "If":
        branches = {
            f"{side}_branch": body([(kind, x, side)], [], [value(side)])
            for side, kind in (("then", "Relu"), ("else", "Neg"))
        }
        c.op(name, c.input([], dtype="bool"), **branches)
    elif name == "Loop":
        going = [value(label, TensorProto.BOOL, []) for label in ("go", "again")]
        nodes = [("Identity", x, "row"), *step, ("Identity", "go", "again")]
        turn = body(
            nodes, [value("i", TensorProto.INT64, []), going[0], value("sum")], [going[1], value("next")]
        )
        c.op(name, c.given(np.array(rows)), np.True_, x, body=turn)
    else:
        turn = body(
            [*step, ("Neg", "next", "each")], [value("sum"), value("row")], [value("next"), value("each")]
        )
        c.op(name, c.input([width]), x, body=turn, num_scan_inputs=1, outputs=2)


@recipes(F32, "SplitToSequence", "SequenceConstruct")
def sequences(c: Case, name: str) -> None:
    x = c.input([c.fixed(c.between(3, 30)), *c.shape(2, 1 / 10)])
    if name == "SplitToSequence":
        items = c.op("SequenceErase", c.op(name, x, axis=0), 0)
    else:
        items = c.op(name, x, c.op("Neg", x))
    last = c.op("SequenceAt", items, c.op("Sub", c.op("SequenceLength", items), 1))
    c.op("ConcatFromSequence", c.op("SequenceInsert", items, last), axis=0)


@recipes(F32, "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")
def quantization(c: Case, name: str) -> None:
    shape, c.tolerance, kind = c.shape(c.pick(2, 4)), 1e-3, c.pick("uint8", "int8")
    each = c.pick([], shape[1:2])
    mapping = [c.values(each, 0.02, 0.03), c.values(each, 0, 9, kind)]
    if name == "DynamicQuantizeLinear":
        c.op(name, c.input(shape), outputs=3)
    else:
        c.fixed_sizes.update(each)
        c.op(name, c.input(shape, -99, 99, kind) if name == "DequantizeLinear" else c.input(shape), *mapping)


@recipes(F32, "BitCast", "CumProd")
def newest(c: Case, name: str) -> None:
    c.opset, c.tolerance, shape = 26, 1e-3, c.shape()
    if name == "BitCast":
        c.op(name, c.input(shape), to=TensorProto.INT32)
    else:
        c.op(name, c.input(shape, 0.999, 1.001), last_axis_or_any(c, shape))


@recipes(("int64",), "TfIdfVectorizer")
def count_grams(c: Case, name: str) -> None:
    words, pairs = c.between(100, 2000), c.between(100, 2000)
    pool = [
        *range(words),
        *np.stack(np.divmod(c.random.choice(words**2, pairs, replace=False), words), 1).flat,
    ]
    lengths = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0, "ngram_counts": [0, words]}
    tokens = c.input([c.size((1, 8), (30, 200)), c.between(30, 500)], 0, words)
    c.op(
        name,
        tokens,
        mode="TF",
        pool_int64s=list(map(int, pool)),
        ngram_indexes=range(words + pairs),
        **lengths,
    )
