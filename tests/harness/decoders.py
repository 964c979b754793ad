"""A small decoder with a KV cache, with the inputs and outputs of Optimum's exports."""

import numpy as np

from .arrays import normal
from .graph import Graph

LAYERS, HEADS, WIDTH, VOCABULARY, MAX_POSITIONS = 2, 2, 16, 50, 600
CACHES = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]


def decoder(flattens=False):
    """One that `flattens` multiplies matrices of [batch * positions, width], as GPT-2's exports do."""
    g, size = Graph(), HEADS * WIDTH
    random = np.random.default_rng(0)

    def weights(*shape):
        return random.standard_normal(shape, np.float32)

    def dense(x, name, depth=size, columns=size):
        matrix = weights(depth, columns) / np.float32(depth**0.5)
        if not flattens:
            return g.op("MatMul", x, matrix, name=name)
        product = g.op("Gemm", g.op("Reshape", x, [-1, depth]), matrix, name=name)
        return g.op(
            "Reshape", product, g.op("Concat", g.op("Shape", x, end=2), [columns], axis=0), allowzero=1
        )

    def heads(x):
        return g.op("Transpose", g.op("Reshape", x, [0, 0, HEADS, WIDTH]), perm=[0, 2, 1, 3])

    def norm(x):
        return g.op("LayerNormalization", x, weights(size))

    tokens = g.input("input_ids", ["batch", "fresh"], np.int64)
    mask = g.input("attention_mask", ["batch", "total"], np.int64)
    positions = g.input("position_ids", ["batch", "fresh"], np.int64)
    x = g.op("Gather", weights(VOCABULARY, size), tokens)
    x = g.op("Add", x, g.op("Gather", weights(MAX_POSITIONS, size), positions))
    counts = g.op("Unsqueeze", g.op("CumSum", mask, 1, exclusive=1), [1, 2])
    is_visible = g.op("LessOrEqual", counts, g.op("Unsqueeze", positions, [1, 3]))
    bias, presents = g.op("Where", is_visible, 0.0, -np.inf), []
    for layer in range(LAYERS):
        normal_x = norm(x)
        for kind in "key", "value":
            past = g.input(f"past_key_values.{layer}.{kind}", ["batch", HEADS, "past", WIDTH])
            fresh = heads(dense(normal_x, f"{kind}{layer}"))
            presents.append(g.op("Concat", past, fresh, axis=2, name=f"present.{layer}.{kind}"))
        keys = g.op("Transpose", presents[-2], perm=[0, 1, 3, 2])
        scores = g.op("MatMul", heads(dense(normal_x, f"query{layer}")), keys)
        shares = g.op("Softmax", g.op("Add", g.op("Mul", scores, WIDTH**-0.5), bias), name=f"softmax{layer}")
        mixed = g.op("Transpose", g.op("MatMul", shares, presents[-1]), perm=[0, 2, 1, 3])
        x = g.op("Add", x, dense(g.op("Reshape", mixed, [0, 0, size]), f"out{layer}"))
        wide = g.op("Relu", dense(norm(x), f"up{layer}", columns=2 * size))
        x = g.op("Add", x, dense(wide, f"down{layer}", depth=2 * size))
    g.output(g.op("Identity", dense(norm(x), "head", columns=VOCABULARY), name="logits"), *presents)
    return g


def decoder_feed(batch, past, fresh):
    return {
        "input_ids": np.arange(batch * fresh).reshape(batch, fresh) * 7 % VOCABULARY,
        "attention_mask": np.ones((batch, past + fresh), np.int64),
        "position_ids": np.tile(np.arange(past, past + fresh), (batch, 1)),
    } | {f"past_key_values.{name}": normal(batch, HEADS, past, WIDTH) for name in CACHES}
