"""Causal attention within a window and a valid length, and what it should give."""

import numpy as np

from .arrays import normal
from .graph import Graph


def softmax_product(scores, values):
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return np.float32(weights / weights.sum(-1, keepdims=True) @ values)


def operands(rows, keys, heads=6, key_heads=2, depth=24, batch=2):
    shared = {name: normal(batch, key_heads, keys, depth, seed=seed) for seed, name in enumerate("kv", 1)}
    return {"q": normal(batch, heads, rows, depth)} | shared


def windowed_attention(left, heads=6, key_heads=2, depth=24, rows="rows", dtype=np.float32):
    g = Graph(25)
    query = g.input("q", ["batch", heads, rows, depth], dtype)
    shared = [g.input(name, ["batch", key_heads, "keys", depth], dtype) for name in "kv"]
    counts = g.input("counts", ["batch"], np.int64)
    g.output(g.op("Attention", query, *shared, None, None, None, counts, is_causal=1, left_window_size=left))
    return g


def windowed_result(feeds, left):
    query, key, values = (np.float64(feeds[name]) for name in "qkv")
    key, values = (x.repeat(query.shape[1] // x.shape[1], 1) for x in (key, values))
    own = np.arange(-query.shape[2], 0)[:, None] + feeds["counts"][:, None, None, None]
    behind = own - np.arange(key.shape[2])
    is_seen = (behind >= 0) & ((behind <= left) | (left < 0))
    scores = np.where(is_seen, query @ key.swapaxes(2, 3) / query.shape[3] ** 0.5, -np.inf)
    return np.where(is_seen.any(-1, keepdims=True), softmax_product(scores, values), np.float32(0))
