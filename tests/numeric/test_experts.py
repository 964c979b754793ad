"""MoE and QMoE."""

import re

import numpy as np
import pytest
from harness import Graph, PeerGraph, codes, contrib, normal, scales

EXPERTS, HIDDEN, INNER = 5, 32, 64


def declare_tokens(g):
    return g.input("x", [2, "length", HIDDEN]), g.input("router", ["tokens", EXPERTS])


def tokens(length, favour=0):
    """With a favour, every token chooses the last expert, and none the first."""
    router = normal(2 * length, EXPERTS) + np.float32([-favour, 0, 0, 0, favour])
    return {"x": normal(2, length, HIDDEN), "router": router}


def layer(rows, columns, seed=0):
    return normal(EXPERTS, rows, columns, seed=seed) / 6, normal(EXPERTS, rows, seed=seed)


SWIGLU = {
    "activation_type": "swiglu",
    "swiglu_fusion": 1,
    "activation_alpha": 1.702,
    "activation_beta": 1.0,
    "swiglu_limit": 1.5,
}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 2, "activation_type": "gelu"},
        {"k": 5, "activation_type": "silu"},
        {"k": 3, "normalize_routing_weights": 1, **SWIGLU},
    ],
    ids=["relu", "gelu", "silu", "swiglu"],
)
def test_experts(compiler, options):
    g = PeerGraph()
    up = layer(INNER * (1 + ("swiglu_fusion" in options)), HIDDEN)
    g.output(contrib(g, "MoE", *declare_tokens(g), *up, *layer(HIDDEN, INNER), **options))
    module = compiler.check(g, tokens(1), tokens(7), tokens(67), tokens(31, favour=20))
    module.check(tokens(0), {g.outputs[0]: np.zeros((2, 0, HIDDEN), np.float32)})


def test_the_other_layouts_of_a_gate(compiler):
    """ONNX Runtime has these only on GPUs, so it is given the same weights interleaved."""
    gate, linear, down = layer(INNER, HIDDEN), layer(INNER, HIDDEN, seed=1), layer(HIDDEN, INNER)
    pairs = list(zip(gate, linear, strict=True))
    interleaved = [np.stack(pair, 2).reshape(EXPERTS, -1, *pair[0].shape[2:]) for pair in pairs]
    plain, feeds, options = PeerGraph(), tokens(9), SWIGLU | {"k": 2}
    for each in (options, {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1}):
        plain.output(contrib(plain, "MoE", *feeds.values(), *interleaved, *down, **each))
    limited, unlimited = plain.reference({}).values()
    g = Graph()
    given, joined = list(map(g.given, feeds.values())), (np.concatenate(pair, 1) for pair in pairs)
    g.expect(contrib(g, "MoE", *given, *joined, *down, **options | {"swiglu_fusion": 2}), limited)
    g.expect(contrib(g, "MoE", *given, *gate, *down, *linear, **options | {"swiglu_fusion": 0}), limited)
    g.expect(contrib(g, "MoE", *given, *gate, *down, *linear, k=2, activation_type="silu"), unlimited)
    compiler.check(g)


def test_the_activations_of_gpus(compiler):
    x, up, down = normal(3, 4), normal(1, 6, 4), normal(1, 4, 6)
    hidden = x @ up[0].T
    gate, linear = np.split(hidden, 2, 1)
    gelu = gate / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (gate + 0.044715 * gate**3)))
    limited = np.minimum(gate / (1 + np.exp(-gate)), 0.5) * np.clip(linear, -0.5, 0.5)
    g = Graph()
    for activated, options in [
        (hidden, {"activation_type": "identity"}),
        (np.maximum(hidden, 0) ** 2, {"activation_type": "relu2"}),
        (gelu * linear, {"activation_type": "geglu", "swiglu_fusion": 2}),
        (
            limited,
            {
                "activation_type": "swiglu",
                "swiglu_fusion": 2,
                "swiglu_limit": 0.5,
                "swiglu_limit_after_activation": 1,
            },
        ),
    ]:
        weights = down[..., : activated.shape[1]]
        g.expect(
            contrib(g, "MoE", g.given(x), normal(3, 1), up, None, weights, **options),
            activated @ weights[0].T,
        )
    compiler.check(g)


def quantized_layer(rows, columns, bits, block_size):
    """The weights, their scales and the bias, and the zero points."""
    shape = (EXPERTS, rows, columns // block_size) if block_size else (EXPERTS, rows)
    zeros = codes(*shape[:-1], -(-shape[-1] * bits // 8))
    return (
        codes(EXPERTS, rows, columns * bits // 8),
        scales(*shape) / 2 ** (bits - 2),
        normal(EXPERTS, rows),
    ), zeros


@pytest.mark.parametrize(("bits", "block_size"), [(4, 0), (8, 0), (4, 16), (2, 16)])
def test_quantized_experts(compiler, bits, block_size):
    (up, up_zeros), (down, down_zeros) = (
        quantized_layer(*sizes, bits, block_size) for sizes in [(2 * INNER, HIDDEN), (HIDDEN, INNER)]
    )
    options = (
        SWIGLU | {"k": 2, "expert_weight_bits": bits} | ({"block_size": block_size} if block_size else {})
    )
    g = PeerGraph()
    operands = *declare_tokens(g), *up, *down
    g.output(contrib(g, "QMoE", *operands, **options))
    others = *[None] * 3, up_zeros, down_zeros, None, g.op("Sigmoid", "router")
    g.output(contrib(g, "QMoE", *operands, *others, normalize_routing_weights=bits % 8 // 4, **options))
    compiler.check(g, tokens(1), tokens(23), atol=1e-4)


@pytest.mark.parametrize(("count", "rows"), [(1, 2), (512, 1536)])
def test_the_work_follows_the_chosen_experts(cpu_compiler, count, rows):
    """Two of 64 experts are chosen for each token, and the products have at most half as many rows again."""
    g = Graph()
    weights = normal(64, 8, 8)
    g.output(
        contrib(
            g, "MoE", g.input("x", [count, 8]), g.input("router", [count, 64]), weights, None, weights, k=2
        )
    )
    cpu_compiler.compile(g, "--dump-ir", cpu_compiler.folder / "ir")
    imported = min((cpu_compiler.folder / "ir").glob("*.mlir")).read_text()
    shapes = re.findall(r"tw.contract.*tensor<(\d+)x(\d+)x8xf32>", imported)
    assert len(shapes) == 2
    assert all(int(blocks) * int(height) <= rows for blocks, height in shapes)


@pytest.mark.parametrize("op", ["MoE", "QMoE"])
def test_large_ragged_experts_are_packed(cpu_compiler, op):
    g, hidden, inner = PeerGraph(), 354, 374
    if op == "MoE":
        operands, options = (*layer(2 * inner, hidden), *layer(hidden, inner)), {}
    else:
        operands = *quantized_layer(2 * inner, hidden, 4, 0)[0], *quantized_layer(hidden, inner, 4, 0)[0]
        options = {"expert_weight_bits": 4}
    inputs = g.input("x", ["tokens", hidden]), g.input("router", ["tokens", EXPERTS])
    g.output(contrib(g, op, *inputs, *operands, k=2, **SWIGLU, **options))
    module = cpu_compiler.compile(g, "--dump-ir", cpu_compiler.folder / "ir")
    assert max((cpu_compiler.folder / "ir").glob("*pack-weights.mlir")).read_text().count("packed = 16") == 2
    for count in (1, 17, 67):
        feeds = {"x": normal(count, hidden) / 8, "router": normal(count, EXPERTS)}
        module.check(feeds, g.reference(feeds), atol=1e-4)


def test_what_is_not_honoured_is_refused(cpu_compiler):
    floats = *layer(INNER, HIDDEN), *layer(HIDDEN, INNER)
    packed = *quantized_layer(INNER, HIDDEN, 4, 0)[0], *quantized_layer(HIDDEN, INNER, 4, 0)[0]
    for op, operands, options, cause in [
        ("MoE", floats, {"use_sparse_mixer": 1}, "use_sparse_mixer"),
        ("MoE", floats, {"k": 6}, "k is more than"),
        ("MoE", floats, {"activation_type": "swiglu"}, "needs either swiglu_fusion or fc3"),
        ("QMoE", packed, {"quant_type": "fp4"}, "quant_type = 'fp4'"),
        ("QMoE", packed, {"fc2_expert_weight_bits": 3}, "bits = 3"),
        ("QMoE", packed, {"weights_prepacked": 1}, "CUDA kernel's own layout"),
        ("QMoE", packed, {"block_size": 16}, "its rank must be 3"),
    ]:
        g = Graph()
        g.output(contrib(g, op, *declare_tokens(g), *operands, **options))
        assert cause in cpu_compiler.error(g)
