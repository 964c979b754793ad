"""The attention ops of com.microsoft, against ONNX Runtime."""

import numpy as np
import pytest
from harness import Graph, PeerGraph, codes, contrib, normal, scales
from onnx import TensorProto


def check_fused(compiler, g, *runs, count=1, **tolerance):
    """Also demands that each attention became one op."""
    compiler.check(g, *runs, flags=("--dump-ir", compiler.folder / "ir"), **tolerance)
    (fused,) = (compiler.folder / "ir").rglob("*fuse-attention*")
    assert fused.read_text().count("tw.attention") == count


def projection(hidden, columns):
    return normal(hidden, columns) / 4, normal(columns) / 4


@pytest.mark.parametrize(
    "mask",
    [
        np.int32([5, 2]),
        np.int32([0, 0]),
        np.int32([5, 4, 2, 0]),
        np.int32([[1, 1, 0, 1, 0], [0, 1, 1, 1, 1]]),
        np.int32(normal(2, 5, 5) > -0.5),
    ],
    ids=["ends", "empty", "ranges", "keys", "pairs"],
)
def test_self_attention_with_each_mask(compiler, mask):
    g = PeerGraph()
    x = g.given(normal(2, 5, 12), ["batch", "length", 12])
    given = g.given(mask, ["items", *["length"] * (mask.ndim - 1)])
    bias = g.given(normal(1, 3, 5, 5))
    g.output(
        contrib(g, "Attention", x, *projection(12, 36), given, num_heads=3, mask_filter_value=-3.0),
        contrib(
            g,
            "Attention",
            x,
            *projection(12, 33),
            given,
            None,
            bias,
            num_heads=3,
            scale=0.2,
            qkv_hidden_sizes=[6, 6, 21],
        ),
    )
    # A score that is added to -10000 keeps three decimals.
    check_fused(compiler, g, count=2, atol=1e-5 if mask.any() else 2e-3)


def test_self_attention_with_a_past(compiler):
    g = PeerGraph()
    x, mask = g.input("x", [2, "new", 8]), g.input("mask", [2, "total"], np.int32)
    operands = x, *projection(8, 24), mask, g.input("past", [2, 2, 2, "old", 4])
    g.output(*contrib(g, "Attention", *operands, num_heads=2, unidirectional=1, outputs=2))
    runs = [
        {
            "x": normal(2, new, 8),
            "past": normal(2, 2, 2, old, 4),
            "mask": np.int32([np.arange(old + new) != 1] * 2),
        }
        for old, new in [(0, 3), (3, 1), (17, 5)]
    ]
    check_fused(compiler, g, *runs)


def test_self_attention_in_a_shared_buffer(compiler):
    """ONNX Runtime has this only on GPUs, so the same op with a plain past stands in."""
    x, past = normal(2, 3, 8), normal(2, 2, 2, 9, 4)
    options = {"num_heads": 2, "unidirectional": 1, "outputs": 2}
    plain = PeerGraph()
    plain.output(
        *contrib(plain, "Attention", plain.given(x), *projection(8, 24), None, past[..., :4, :], **options)
    )
    y, present = plain.reference(plain.feeds).values()
    g = Graph()
    operands = g.given(x), *projection(8, 24), None, g.given(past), None, g.given(np.int32([4]))
    results = contrib(g, "Attention", *operands, past_present_share_buffer=1, **options)
    g.expect(results[0], y)
    g.expect(results[1], np.pad(present, [(0, 0)] * 3 + [(0, 2), (0, 0)]))
    assert "no room" in compiler.check(g).error(g.feeds | {operands[-1]: np.int32([7])})


def test_quantized_self_attention(compiler):
    g = PeerGraph()
    x, bias = g.given(codes(2, 5, 16)), normal(48)
    signed, unsigned = codes(16, 48, dtype=np.int8, bits=7), codes(16, 48)
    mask, past = g.given(np.int32([4, 5])), g.given(normal(2, 2, 2, 3, 8))
    by_column = scales(48) / 4, mask, np.uint8(120), codes(48, dtype=np.int8, bits=3)
    g.output(contrib(g, "QAttention", x, signed, bias, 0.002, *by_column, num_heads=2, scale=0.1))
    for_all = 0.004, None, np.uint8(131), np.uint8(125), past
    g.output(
        *contrib(
            g, "QAttention", x, unsigned, bias, 0.003, *for_all, num_heads=2, unidirectional=1, outputs=2
        )
    )
    check_fused(compiler, g, count=2)


def test_multi_head_attention(compiler):
    g = PeerGraph()
    q, k, v = g.given(normal(2, 3, 8)), g.given(normal(2, 7, 8)), g.given(normal(2, 7, 12))
    cached = g.given(normal(2, 2, 7, 4)), g.given(normal(2, 2, 7, 4, seed=1))
    flags = g.given(np.int32(normal(2, 7) > -0.5))
    own = q, g.given(normal(2, 3, 8, seed=1)), g.given(normal(2, 3, 8, seed=2))
    g.output(
        contrib(g, "MultiHeadAttention", q, k, v, num_heads=2),
        contrib(
            g, "MultiHeadAttention", q, k, v, normal(28), flags, normal(2, 1, 3, 7), num_heads=2, scale=0.3
        ),
        contrib(g, "MultiHeadAttention", q, *cached, normal(24), np.int32([7, 2]), num_heads=2),
        contrib(
            g,
            "MultiHeadAttention",
            g.given(normal(2, 1, 8), [2, "queries", 8]),
            k,
            v,
            num_heads=2,
            unidirectional=1,
        ),
        *contrib(
            g,
            "MultiHeadAttention",
            *own,
            normal(24),
            None,
            None,
            *cached,
            num_heads=2,
            unidirectional=1,
            outputs=3,
        ),
    )
    check_fused(compiler, g, count=5)


def test_multi_head_attention_shows_its_scores(compiler):
    class TypedGraph(PeerGraph):
        """ONNX Runtime cannot infer the type of the scores."""

        def graph(self):
            graph = super().graph()
            graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT
            return graph

    g = TypedGraph()
    operands = (
        *map(g.given, normal(3, 2, 3, 8)),
        None,
        np.int32([9, 4]),
        normal(1, 2, 3, 10),
        *normal(2, 2, 2, 7, 4),
    )
    g.output(*contrib(g, "MultiHeadAttention", *operands, num_heads=2, outputs=4))
    compiler.check(g)


def test_packed_and_buffered_multi_head_attention(compiler):
    """ONNX Runtime has these only on GPUs, so the same op on plain operands stands in."""
    packed, bias, past = normal(2, 5, 2, 3, 4), normal(24), normal(2, 2, 2, 9, 4)
    q, k, v = (packed[:, :, :, i].reshape(2, 5, 8) for i in range(3))
    plain = PeerGraph()
    plain.output(contrib(plain, "MultiHeadAttention", plain.given(q), k, v, bias, num_heads=2))
    plain.output(
        *contrib(
            plain, "MultiHeadAttention", q, k, v, None, None, None, *past[..., :3, :], num_heads=2, outputs=3
        )
    )
    alone, after_past, *present = plain.reference(plain.feeds).values()
    g = Graph()
    g.expect(contrib(g, "MultiHeadAttention", g.given(packed), None, None, bias, num_heads=2), alone)
    g.expect(
        contrib(g, "MultiHeadAttention", g.given(q), packed[:, :, :, 1:], None, bias, num_heads=2), alone
    )
    results = contrib(
        g,
        "MultiHeadAttention",
        g.given(q),
        k,
        v,
        None,
        None,
        None,
        *past,
        g.given(np.int32([3])),
        num_heads=2,
        outputs=3,
    )
    for name, expected in zip(
        results, [after_past, *np.pad(present, [(0, 0)] * 3 + [(0, 1), (0, 0)])], strict=True
    ):
        g.expect(name, expected)
    compiler.check(g)


def angles(positions, pairs):
    turns = np.outer(np.arange(positions), 0.9 ** np.arange(pairs)).astype(np.float32)
    return np.cos(turns), np.sin(turns)


def test_rotary_embedding(compiler):
    g = PeerGraph()
    flat, apart = g.given(normal(2, 5, 24), ["batch", "length", 24]), g.given(normal(2, 3, 5, 8))
    positions, first = g.given(np.int64([[0, 1, 2, 3, 4], [9, 3, 3, 0, 11]])), g.given(np.int64([6]))
    g.output(
        contrib(g, "RotaryEmbedding", flat, positions, *angles(12, 4)),
        contrib(g, "RotaryEmbedding", flat, first, *angles(12, 4), interleaved=1, scale=1.0),
        contrib(g, "RotaryEmbedding", apart, first, *angles(12, 4)),
        contrib(g, "RotaryEmbedding", flat, positions, *angles(12, 2), num_heads=3, rotary_embedding_dim=4),
    )
    assert "out of range" in compiler.check(g).error(g.feeds | {first: np.int64([8])})


GROUPED_INPUTS = [
    "cos",
    "sin",
    "positions",
    "bias",
    "sinks",
    "key_scale",
    "value_scale",
    "query_norm",
    "key_norm",
    "counts",
]


def grouped(is_packed=False, outputs=3, dtype=np.float32, **options):
    """Four query heads of 16 on two shared ones. An option is an attribute, or one of GROUPED_INPUTS."""
    g = PeerGraph()
    widths = {"q": 128} if is_packed else {"q": 64, "k": 32, "v": 32}
    operands = [
        g.input(name, ["batch", "new", widths[name]], dtype) if name in widths else None for name in "qkv"
    ]
    operands += [g.input(name, ["batch", 2, "room", 16], dtype) for name in ("past_k", "past_v")]
    operands += [g.input("lasts", ["batch"], np.int32), g.input("total", [], np.int32)]
    for name in GROUPED_INPUTS:
        given = options.pop(name, None)
        operands.append(g.input(name, *given) if isinstance(given, tuple) else given)
    while operands[-1] is None:
        operands.pop()
    g.output(
        *contrib(
            g,
            "GroupQueryAttention",
            *operands,
            num_heads=4,
            kv_num_heads=2,
            outputs=outputs,
            name="y",
            **options,
        )
    )

    def step(new, room, *totals, **others):
        feeds = {
            name: normal(len(totals), new, width, seed=i) for i, (name, width) in enumerate(widths.items())
        }
        feeds |= {
            name: normal(len(totals), 2, room, 16, seed=i) for i, name in enumerate(("past_k", "past_v"))
        }
        feeds = {name: array.astype(dtype) for name, array in feeds.items()}
        return feeds | {"lasts": np.int32(totals) - 1, "total": np.int32(max(totals))} | others

    return g, step


ROTARY = dict(zip(("cos", "sin"), angles(80, 8), strict=True)) | {"do_rotary": 1}
GROUPED_FORMS = {
    "plain": {},
    "packed": {"is_packed": True, "scale": 0.1, "softcap": 0.0, "local_window_size": -1, **ROTARY},
    "window": {"local_window_size": 3, "softcap": 1.5, "rotary_interleaved": 1, **ROTARY},
    "sinks": {"sinks": normal(4) * 2, "local_window_size": 5},
    "smooth": {"smooth_softmax": 1},
    "bidirectional": {"causal": 0},
}


@pytest.mark.parametrize("form", GROUPED_FORMS)
def test_grouped_attention(compiler, form):
    """A prompt, a token and more tokens after a past that fits, and ragged items in a longer buffer."""
    g, step = grouped(**GROUPED_FORMS[form])
    runs = step(7, 0, 7, 7), step(1, 7, 8, 8), step(5, 66, 71), step(4, 12, 4), step(1, 12, 3, 9)
    check_fused(compiler, g, *runs)


def test_grouped_attention_in_16_bits(compiler):
    g, step = grouped(dtype=np.float16, sinks=normal(4, dtype=np.float16))
    check_fused(compiler, g, step(7, 0, 7), step(1, 12, 3, 9), rtol=4e-3, atol=4e-3)


def test_grouped_attention_with_positions_and_a_bias(compiler):
    inputs = {"positions": (["batch", "new"], np.int64), "bias": ([1, 4, "new", "keys"],)}
    g, step = grouped(softcap=2.0, sinks=normal(4), **inputs, **ROTARY)
    runs = [
        step(3, 0, 3, 3, positions=np.int64([[4, 9, 2], [7, 1, 1]]), bias=normal(1, 4, 3, 3)),
        step(3, 9, 7, positions=np.int64([[9, 2, 40]]), bias=normal(1, 4, 3, 7)),
        step(1, 5, 6, 4, positions=np.int64([[3], [11]]), bias=normal(1, 4, 1, 6)),
    ]
    check_fused(compiler, g, *runs)


@pytest.mark.parametrize("shown", [1, 2])
def test_grouped_attention_shows_its_scores(compiler, shown):
    g, step = grouped(outputs=4, qk_output=shown, softcap=2.0)
    compiler.check(g, step(3, 0, 3), step(1, 5, 6, 6))


def test_grouped_attention_normalizes_heads(compiler):
    """ONNX Runtime has this only on GPUs, so it is given operands that are normalized already."""
    norms = {"query_norm": normal(16), "key_norm": normal(16, seed=1)}
    g, step = grouped(qk_norm_epsilon=0.5, k_norm_epsilon=0.25, **norms, **ROTARY)
    feeds = step(3, 4, 7)
    normalized = dict(feeds)
    for name, weights, epsilon in zip("qk", norms.values(), (0.5, 0.25), strict=True):
        x = feeds[name].reshape(1, 3, -1, 16)
        normalized[name] = (x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * weights).reshape(
            1, 3, -1
        )
    compiler.compile(g).check(feeds, grouped(**ROTARY)[0].reference(normalized))


def test_grouped_attention_on_another_layers_cache(compiler):
    g = PeerGraph()
    nothing, past = g.given(normal(1, 0, 32)), map(g.given, normal(2, 1, 2, 7, 16))
    operands = g.given(normal(1, 3, 64)), nothing, nothing, *past, g.given(np.int32([6])), np.int32(7)
    g.output(
        *contrib(
            g,
            "GroupQueryAttention",
            *operands,
            *angles(9, 8),
            num_heads=4,
            kv_num_heads=2,
            do_rotary=1,
            outputs=3,
        )
    )
    compiler.check(g)


def assert_specified_rows_match(module, g, feeds, queries, rows):
    """Each batch item has this many queries that are not padding, and rows in its cache."""
    actual, expected = module.run(feeds), g.reference(feeds)
    for name in g.outputs:
        assert actual[name].shape == expected[name].shape
        for item, count in enumerate(queries if name == "y_0" else rows):
            pair = (each[name][item, ..., :count, :] for each in (actual, expected))
            np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-5, err_msg=name)


def test_grouped_attention_on_padded_queries(compiler):
    g, step = grouped(**ROTARY)
    assert_specified_rows_match(compiler.compile(g), g, step(6, 0, 6, 2), (6, 2), (6, 2))
    g, step = grouped(counts=(["batch"], np.int32), **ROTARY)
    feeds = step(4, 16, 9, 3, 5, counts=np.int32([4, 2, 0]), total=np.int32(16))
    assert_specified_rows_match(compiler.compile(g), g, feeds, (4, 2, 0), (9, 3, 5))


def test_a_cache_for_a_window(compiler):
    g, step = grouped(local_window_size=4, sliding_window_cache=1, **ROTARY)
    module = compiler.compile(g)
    for new, room, totals in [
        (3, 6, [3]),
        (11, 6, [11]),
        (1, 6, [6, 7, 9, 10, 30]),
        (5, 6, [13]),
        (1, 4, [4, 5, 9]),
    ]:
        spare = room - 3
        rows = [total - spare * -(-max(total - room, 0) // spare) for total in totals]
        assert_specified_rows_match(module, g, step(new, room, *totals), [new] * len(totals), rows)


def test_lengths_that_do_not_fit_fail_the_run(compiler):
    g, step = grouped()
    module = compiler.compile(g)
    for feeds in (step(1, 4, 9), step(1, 8, 9, total=np.int32(5)), step(1, 8, 0, 3)):
        assert "'y'" in module.error(feeds)


def test_what_is_not_honoured_is_refused(cpu_compiler):
    for options, cause in [
        ({"k_quant_type": "PER_TENSOR"}, "k_quant_type = 'PER_TENSOR'"),
        ({"key_scale": np.float32([1])}, "a quantized cache"),
        ({"local_window_size": 4, "causal": 0}, "needs causal attention"),
        ({"do_rotary": 1}, "input 7 is missing"),
        ({"mask_filter_value": -1.0}, "'mask_filter_value' is not supported"),
    ]:
        assert cause in cpu_compiler.error(grouped(**options)[0])
    x = normal(1, 3, 8)
    for op, operands, options, cause in [
        ("Attention", projection(8, 24), {"do_rotary": 1}, "do_rotary"),
        ("Attention", projection(8, 25), {}, "cannot be divided into 3"),
        ("Attention", (*projection(8, 24), np.int32([1] * 5)), {}, "once or twice the batch size"),
        ("MultiHeadAttention", (x, x, *[None] * 6, np.int32([[[0]]])), {}, "cache_indirection"),
        ("MultiHeadAttention", normal(2, 1, 4, 8), {"unidirectional": 1}, "as many new keys"),
        ("MultiHeadAttention", (x,), {}, "input 2 is missing"),
        ("RotaryEmbedding", (np.int64([0]), *angles(4, 2)), {"scale": 2.0}, "a scale other than 1"),
    ]:
        g = Graph()
        g.output(contrib(g, op, g.given(x), *operands, num_heads=2, **options))
        assert cause in cpu_compiler.error(g)


def test_layers_share_the_plan_of_their_step(compiler):
    """Their pasts may still differ in length, where each holds its items' rows."""
    g = PeerGraph()
    x = g.given(normal(2, 1, 32), ["batch", "new", 32])
    counts = g.given(np.int32([5, 3]), ["batch"]), g.given(np.array(6, np.int32))
    for layer, room in enumerate((8, 5)):
        pasts = [g.given(normal(2, 2, room, 16, seed=i), ["batch", 2, f"room{layer}", 16]) for i in (1, 2)]
        operands = x, x, x, *pasts, *counts
        x, *presents = contrib(g, "GroupQueryAttention", *operands, num_heads=2, kv_num_heads=2, outputs=3)
        g.output(x, presents[0] if room == 5 else g.op("Slice", presents[0], [0], [4], [2]))
    module = compiler.check(g)
    short = g.feeds | {name: g.feeds[name][:, :, :4] for name in pasts}
    assert "index out of range" in module.error(short)
    fewer = {counts[0]: np.int32([4, 3])}  # than the total implies
    wanted, actual = (module.run(feeds | fewer)[g.outputs[2]] for feeds in (g.feeds, short))
    np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-6)
