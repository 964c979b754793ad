"""One layer of a decoder, for each way of writing its cache."""

from dataclasses import dataclass

import numpy as np

from .arrays import normal
from .graph import PeerGraph, contrib

HEADS, WIDTH, ROOM = 2, 16, 24
APPENDING = ["concat", "merged", "attention", "grouped"]
OVERWRITING = ["scatter", "shared"]


def attend(g, query, keys, values):
    scores = g.op("MatMul", query, g.op("Transpose", keys, perm=[0, 1, 3, 2]))
    return g.op("MatMul", g.op("Softmax", scores), values), keys, values


def joined(g):
    return attend(
        g, "x", g.op("Concat", "past_k", "x", axis=2), g.op("Concat", "past_v", g.op("Neg", "x"), axis=2)
    )


def build_layer(g, form):
    if form == "concat":
        return joined(g)
    if form == "merged":
        first = g.subgraph(lambda inner: attend(inner, "x", inner.op("Abs", "x"), inner.op("Neg", "x")))
        has_past = g.input("has_past", [], bool)
        return g.op("If", has_past, then_branch=g.subgraph(joined), else_branch=first, outputs=3)
    if form == "attention":
        return g.op("Attention", "x", "x", g.op("Neg", "x"), None, "past_k", "past_v", outputs=3)
    if form == "scatter":
        starts = g.input("starts", ["batch"], np.int64)
        keys = g.op("TensorScatter", "past_k", "x", starts)
        return attend(g, "x", keys, g.op("TensorScatter", "past_v", g.op("Neg", "x"), starts))
    x = g.op("Reshape", g.op("Transpose", "x", perm=[0, 2, 1, 3]), [0, 0, HEADS * WIDTH])
    counts = g.input("lasts", ["batch"], np.int32), g.input("total", [], np.int32)
    operands = x, x, g.op("Neg", x), "past_k", "past_v", *counts
    return contrib(g, "GroupQueryAttention", *operands, num_heads=HEADS, kv_num_heads=HEADS, outputs=3)


@dataclass
class Decoder:
    """Its outputs are the result, the keys and the values."""

    form: str
    batch: int = 2

    def __post_init__(self):
        self.graph = g = PeerGraph(opset=24)
        g.input("x", ["batch", HEADS, "new", WIDTH])
        for name in ("past_k", "past_v"):
            g.input(name, ["batch", HEADS, "past", WIDTH])
        g.output(*build_layer(g, self.form))

    def empty_past(self):
        shape = self.batch, HEADS, ROOM if self.form in OVERWRITING else 0, WIDTH
        return [np.zeros(shape, np.float32) for _ in range(2)]

    def feeds(self, past, position, new=1, seed=0):
        """For `new` tokens after `position` earlier ones."""
        feeds = {
            "x": normal(self.batch, HEADS, new, WIDTH, seed=position + 1000 * seed),
            "past_k": past[0],
            "past_v": past[1],
            "has_past": np.array(position > 0),
            "starts": np.full(self.batch, position, np.int64),
            "lasts": np.full(self.batch, position + new - 1, np.int32),
            "total": np.array(position + new, np.int32),
        }
        return {each.name: feeds[each.name] for each in self.graph.inputs}
