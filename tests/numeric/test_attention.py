"""Attention, written out as PyTorch exports it."""

import numpy as np
import pytest
from harness import Graph, normal
from onnx import TensorProto


def attention(g, query, key, value, depth, mask=None, zeroes_masked_rows=False):
    scores = g.op("Mul", g.op("MatMul", query, g.op("Transpose", key, perm=[0, 1, 3, 2])), depth**-0.5)
    weights = g.op("Softmax", g.op("Add", scores, mask) if mask else scores, axis=-1)
    if zeroes_masked_rows:
        weights = g.op("Where", g.op("IsNaN", weights), 0.0, weights)
    return g.op("MatMul", weights, value)


def declare_heads(g, depth, key_heads=2):
    query = g.input("q", ["batch", 2, "rows", depth])
    return query, *(g.input(name, ["batch", key_heads, "keys", depth]) for name in "kv")


def heads(batch, rows, keys, depth, key_heads=2):
    key, value = (normal(batch, key_heads, keys, depth, seed=seed) for seed in (1, 2))
    return {"q": normal(batch, 2, rows, depth), "k": key, "v": value}


@pytest.mark.parametrize("depth", [7, 32])
def test_dynamic_lengths(compiler, depth):
    g = Graph()
    g.output(attention(g, *declare_heads(g, depth), depth))
    sizes = [(1, 1, 1), (2, 5, 3), (1, 1, 131), (1, 33, 65), (1, 64, 64)]
    module = compiler.check(g, *(heads(*size, depth) for size in sizes))
    for batch, rows, keys in [(0, 3, 3), (1, 0, 3), (1, 3, 0)]:
        module.check(
            heads(batch, rows, keys, depth), {g.outputs[0]: np.zeros((batch, 2, rows, depth), np.float32)}
        )


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(np.float32).min], ids=["infinite", "finite"])
@pytest.mark.parametrize("zeroes_masked_rows", [False, True], ids=["plain", "zeroed"])
def test_masks_that_hide_whole_tiles_and_rows(compiler, hidden, zeroes_masked_rows):
    g = Graph()
    operands = declare_heads(g, 16)
    g.output(attention(g, *operands, 16, g.input("mask", ["batch", 1, "rows", "keys"]), zeroes_masked_rows))
    mask = np.zeros((1, 1, 9, 150), np.float32)
    mask[..., 0, :140] = mask[..., 1, 3:] = mask[..., 2, :] = mask[..., 3, ::2] = hidden
    compiler.check(g, heads(1, 9, 150, 16) | {"mask": mask})


def test_causal_mask_built_from_the_shape(compiler):
    g = Graph()
    query, key, value = declare_heads(g, 16)
    rows, keys = (g.op("Shape", x, start=2, end=3) for x in (query, key))
    hidden = g.op("Expand", -np.inf, g.op("Concat", rows, keys, axis=0))
    mask = g.op("Trilu", hidden, g.op("Add", g.op("Squeeze", g.op("Sub", keys, rows)), 1))
    g.output(attention(g, query, key, value, 16, mask))
    compiler.check(g, heads(1, 1, 19, 16), heads(2, 37, 37, 16), heads(1, 5, 70, 16))


def test_grouped_heads_share_keys(compiler):
    g = Graph()
    query, *shared = declare_heads(g, 8, key_heads=1)
    repeated = [
        g.op("Reshape", g.op("Expand", g.op("Unsqueeze", x, [2]), [1, 1, 2, 1, 1]), [0, 2, -1, 8])
        for x in shared
    ]
    g.output(attention(g, query, *repeated, 8), attention(g, query, *shared, 8))
    compiler.check(g, heads(2, 11, 35, 8, key_heads=1))


def test_weights_that_are_also_an_output(compiler):
    g = Graph()
    g.output(attention(g, *declare_heads(g, 8), 8), next(n.name for n in g.nodes if n.op_type == "Softmax"))
    compiler.check(g, heads(1, 5, 19, 8))


def encoder_layer(width=32, head_count=4):
    g = Graph()
    x, mask = g.input("x", ["batch", "seq", width]), g.input("mask", ["batch", "seq"], np.int64)
    split = g.op("Concat", g.op("Shape", x, end=2), [head_count, -1], axis=0)

    def dense(x, seed):
        return g.op("Add", g.op("MatMul", x, normal(width, width, seed=seed) / 6), normal(width, seed=seed))

    operands = [g.op("Transpose", g.op("Reshape", dense(x, i), split), perm=[0, 2, 1, 3]) for i in range(3)]
    hidden = g.op("Sub", 1.0, g.op("Cast", g.op("Unsqueeze", mask, [1, 2]), to=TensorProto.FLOAT))
    mixed = attention(g, *operands, width // head_count, g.op("Mul", hidden, np.finfo(np.float32).min))
    joined = g.op("Reshape", g.op("Transpose", mixed, perm=[0, 2, 1, 3]), g.op("Shape", x))
    normalized = g.op("LayerNormalization", g.op("Add", dense(joined, 3), x), normal(width), normal(width))
    g.output(g.op("Gelu", dense(normalized, 4)))
    return g


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-4), ("f16", 2e-2)])
def test_encoder_layer(compiler, precision, tolerance):
    runs = [
        {"x": normal(len(lengths), seq, 32), "mask": np.int64(np.arange(seq) < np.int64(lengths)[:, None])}
        for seq, lengths in [(1, [1]), (19, [19, 4, 0])]
    ]
    compiler.check(encoder_layer(), *runs, flags=("--precision", precision), rtol=tolerance, atol=tolerance)


def test_the_attention_op_with_a_cache(compiler):
    g = Graph(opset=23)
    query, key, value = (
        g.input(name, [1, "new", width]) for name, width in [("q", 32), ("k", 16), ("v", 16)]
    )
    past = [g.input(name, [1, 2, "past", 8]) for name in ("past_k", "past_v")]
    options = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1}
    g.output(*g.op("Attention", query, key, value, None, *past, outputs=3, **options))
    runs = [
        {"q": normal(1, new, 32), "k": normal(1, new, 16), "v": normal(1, new, 16, seed=1)}
        | {name: normal(1, 2, length, 8, seed=i) for i, name in enumerate(past)}
        for new, length in [(5, 0), (1, 33), (3, 4)]
    ]
    compiler.check(g, *runs)


def test_rotary_embedding(compiler):
    g = Graph(opset=23)
    x, positions = g.given(normal(2, 3, 5, 8)), g.given(np.int64([[0, 1, 2, 3, 4], [8, 7, 0, 0, 2]]))
    g.output(g.op("RotaryEmbedding", x, normal(9, 4), normal(9, 4, seed=1), positions))
    tables = normal(2, 5, 3), normal(2, 5, 3, seed=1)
    g.output(g.op("RotaryEmbedding", x, *tables, interleaved=1, rotary_embedding_dim=6))
    compiler.check(g)


def test_few_rows_over_keys_and_values_that_are_stored_transposed(compiler):
    g = Graph()
    stored = [g.input(name, [1, 2, 24, "keys"]) for name in "kv"]
    key, value = (g.op("Transpose", x, perm=[0, 1, 3, 2]) for x in stored)
    g.output(attention(g, g.input("q", [1, 2, "rows", 24]), key, value, 24))
    runs = [
        {"q": normal(1, 2, rows, 24), "k": normal(1, 2, 24, keys), "v": normal(1, 2, 24, keys, seed=1)}
        for rows, keys in [(1, 1), (3, 37), (4, 37), (1, 531)]
    ]
    compiler.check(g, *runs)


def test_values_may_have_a_type_of_their_own(cpu_compiler):
    g = Graph(23)
    query, key, values = normal(1, 2, 3, 4), normal(1, 2, 5, 4), normal(1, 2, 5, 6, dtype=np.float16)
    weights = np.exp(query @ key.swapaxes(2, 3) / 2)
    y = g.op("Attention", g.given(query), g.given(key), g.given(values), softmax_precision=11)
    g.expect(y, weights / weights.sum(-1, keepdims=True) @ values)
    cpu_compiler.check(g)


def test_a_softcap_leaves_hidden_keys_hidden(compiler):
    g = Graph(24)
    query, key, values = (normal(1, 2, 5, 4, seed=seed) for seed in range(3))
    inputs = [g.given(array) for array in (query, key, values)]
    capped = 1.5 * np.tanh(query @ key.swapaxes(2, 3) / 2 / 1.5)
    lower, bias = np.tri(5, dtype=bool), normal(5, 5, seed=3)
    for scores, more, options in [
        (np.where(lower, capped, -np.inf), [], {"is_causal": 1}),
        (np.where(lower, capped + bias, -np.inf), [bias], {"is_causal": 1}),
        (np.where(lower.T, capped, -np.inf), [lower.T], {}),
        (np.where(lower, capped, -np.inf), [np.where(lower, 0, -np.inf).astype(np.float32)], {}),
        (np.where(np.arange(5) < 3, capped, -np.inf), [None, None, None, [3]], {}),
    ]:
        weights = np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)
        g.expect(g.op("Attention", *inputs, *more, softcap=1.5, **options), weights @ values)
    compiler.check(g)


@pytest.mark.parametrize("depth", [0, "depth"])
def test_empty_heads_weigh_all_keys_alike(cpu_compiler, depth):
    g = Graph(23)
    query, key = (g.given(normal(1, 1, length, 0), [1, 1, length, depth]) for length in (1, 3))
    values = normal(1, 1, 3, 4)
    g.expect(g.op("Attention", query, key, g.given(values)), values.mean(2, keepdims=True))
    cpu_compiler.check(g)


def attention_op(*optional, dtype=np.float32, **attributes):
    g = Graph(25)
    operands = [g.input(name, ["batch", 2, "rows" if name == "q" else "keys", 16], dtype) for name in "qkv"]
    g.output(g.op("Attention", *operands, *(each and g.input(*each) for each in optional), **attributes))
    return g


@pytest.mark.parametrize(
    "attributes",
    [
        {"is_causal": 1},
        {"is_causal": 1, "left_window_size": 2},
        {"left_window_size": 0, "right_window_size": 3},
    ],
    ids=["causal", "behind", "ahead"],
)
def test_queries_are_the_last_keys_of_a_static_cache(compiler, attributes):
    g = attention_op(None, None, None, ("counts", ["batch"], np.int64), **attributes)
    runs = [heads(3, rows, 70, 16) | {"counts": np.int64([70, 4, 0])} for rows in (1, 9)]
    module = compiler.check(g, *runs, flags=("--dim", "keys=1..500"))
    assert module.dispatches() == (1 if compiler.device.kind == "cpu" else 3), (
        "a GPU splits a few queries' keys"
    )


def test_windows_follow_the_past_keys(compiler):
    g = Graph(25)
    operands = [g.given(array) for array in heads(1, 5, 5, 8).values()]
    past = [g.given(normal(1, 2, 7, 8, seed=seed)) for seed in (3, 4)]
    for left, right in [(2, 1), (-1, 0), (3, -1), (2**31 + 1, 2**63 - 1)]:
        sides = {"left_window_size": left, "right_window_size": right}
        g.output(g.op("Attention", *operands, None, *past, outputs=3, **sides)[0])
    g.output(g.op("Attention", *operands, left_window_size=1, right_window_size=2, is_causal=1))
    compiler.check(g)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 4e-3)])
@pytest.mark.parametrize("is_bias", [False, True], ids=["flags", "bias"])
def test_a_query_that_sees_no_key_gives_zeros_and_a_nan_stays(compiler, dtype, tolerance, is_bias):
    g = attention_op(
        ("mask", ["batch", 1, "rows", "keys"], dtype if is_bias else bool), dtype=dtype, is_causal=1
    )
    runs = []
    for length in (3, 37):
        feeds = {name: array.astype(dtype) for name, array in heads(2, length, length, 16).items()}
        feeds["q"][:, 0, [0, -1]] = np.nan
        is_token = np.arange(length) >= np.reshape([0, length - 1], (2, 1, 1, 1)).repeat(length, 2)
        runs.append(feeds | {"mask": np.where(is_token, 0, -np.inf).astype(dtype) if is_bias else is_token})
    with np.errstate(invalid="ignore"):
        assert compiler.check(g, *runs, flags=("--dim", "keys=1..63"), atol=tolerance).dispatches() == 1


@pytest.mark.parametrize("stage", range(4))
def test_scores_are_capped_before_they_are_masked(compiler, stage):
    g = Graph(23)
    bias = normal(3, 5) * 4
    bias[1] = bias[2, :2] = -np.inf
    operands = [g.given(array) for array in (*heads(1, 3, 5, 8).values(), bias)]
    g.output(*g.op("Attention", *operands, outputs=4, softcap=1.5, qk_matmul_output_mode=stage))
    if stage == 0:  # onnx's evaluator caps these too, against its specification
        query, key = list(g.feeds.values())[:2]
        g.expected[g.outputs[3]] = query @ key.swapaxes(2, 3) / np.float32(8**0.5)
    compiler.check(g)
