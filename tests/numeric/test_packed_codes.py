"""Pack, Unpack and DequantizePacked, against onnx's evaluator."""

import numpy as np
import pytest
from harness import Graph
from onnx import TensorProto
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS


def random_bytes(*shape, below=256):
    return np.random.default_rng(shape).integers(0, below, shape, dtype=np.uint8)


@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
def test_codes_are_packed_and_unpacked(compiler, word):
    g = Graph(29)
    groupings = [(3, 5), (5, 3), (256, 4), (7, 12), (2, 62), (3, 39)]
    forms = [{"bits": bits} for bits in (1, 3, 4, 7, 8)] + [
        {"radix": r, "group_size": n} for r, n in groupings
    ]
    for i, form in enumerate(forms):
        codes = random_bytes(3, 67, below=form.get("radix") or 2 ** form["bits"])
        packed = g.op(
            "Pack", g.given(codes.T.copy() if i % 2 else codes), axis=1 - i % 2, output_type=word, **form
        )
        g.output(packed)
        g.expect(g.op("Unpack", packed, 67, axis=1 - i % 2, **form), codes.T if i % 2 else codes)
    compiler.check(g)


def test_the_count_of_codes_may_vary(cpu_compiler):
    g = Graph(29)
    packed = g.op("Pack", g.input("x", [2, "length"], np.uint8), radix=3, group_size=5)
    g.output(packed, g.op("Unpack", packed, g.input("count", [], np.int64), radix=3, group_size=5))
    runs = [{"x": random_bytes(2, n, below=3), "count": np.array(n)} for n in (0, 1, 5, 33)]
    module = cpu_compiler.check(g, *runs)
    assert "numbers of words" in module.error(runs[3] | {"count": np.array(36)})


def test_every_gguf_format_is_decoded(compiler):
    """Random bytes make any scale, so infinities and NaNs are among the results."""
    g = Graph(29)
    for name, number in GGUF_FORMATS.items():
        elements, size = GGUF_BLOCK_SIZES[number]
        blocks = random_bytes(24, size)
        blocks[:5, 0] = [0, 1, 127, 128, 255]
        g.output(
            g.op("DequantizePacked", g.given(blocks.ravel()), format=name, shape=[8, 3 * elements], name=name)
        )
    compiler.check(g, rtol=1e-6, atol=1e-36)


def test_packed_weights_are_multiplied(cpu_compiler):
    blocks = random_bytes(10, 18)
    blocks[:, 1] = 0x30
    g = Graph(29)
    weights = g.op("DequantizePacked", blocks.ravel(), format="gguf:q4_0", shape=[5, 64])
    g.output(g.op("Gemm", g.given(np.float32(random_bytes(3, 64, below=4))), weights, transB=1))
    cpu_compiler.check(g)


@pytest.mark.parametrize(
    ("op_type", "attributes", "cause"),
    [
        ("Pack", {"bits": 9}, "from 1 to 8"),
        ("Pack", {"bits": 2, "radix": 3}, "either bits"),
        ("Pack", {"radix": 2, "group_size": 2**40}, "63 bits"),
        ("DequantizePacked", {"format": "gguf:q9", "shape": [32]}, "'gguf:q9' is not supported"),
        ("DequantizePacked", {"format": "gguf:q4_0", "shape": [16]}, "multiple of 32"),
        ("DequantizePacked", {"format": "gguf:q4_0", "shape": [64]}, "18 and 36"),
        ("DequantizePacked", {"format": "gguf:q4_0", "shape": [2**62, 2**62]}, "node 'bad'"),
    ],
)
def test_bad_attributes(cpu_compiler, op_type, attributes, cause):
    g = Graph(29)
    g.output(g.op(op_type, g.input("x", [18], np.uint8), name="bad", **attributes))
    assert cause in cpu_compiler.error(g)
