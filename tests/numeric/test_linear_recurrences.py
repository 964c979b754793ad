"""LinearAttention, CausalConvWithState and LogCumSumExp, at sizes beyond those of ONNX's own tests."""

import numpy as np
import pytest
from harness import Graph, normal


@pytest.mark.parametrize(
    ("rule", "heads", "decay_width"),
    [
        ("gated_delta", (2, 2, 6), 1),
        ("gated", (4, 2, 0), 7),
        ("delta", (3, 1, 0), 0),
        ("linear", (2, 2, 0), 0),
    ],
)
def test_linear_attention(compiler, rule, heads, decay_width):
    queries, keys, values = heads
    states = values or keys
    widths = {"q": queries * 7, "k": keys * 7, "v": states * 19, "decay": states * decay_width}
    widths["beta"] = {"gated_delta": states, "delta": 1}.get(rule, 0)
    g = Graph(29)
    q, k, v, decay, beta = (
        g.input(name, ["batch", "tokens", n]) if n else None for name, n in widths.items()
    )
    counts = {"q_num_heads": queries, "kv_num_heads": keys, "v_num_heads": values}
    past = g.input("past", ["batch", states, 7, 19])
    g.output(*g.op("LinearAttention", q, k, v, past, decay, beta, outputs=3, update_rule=rule, **counts))

    def feeds(batch, tokens):
        arrays = {name: normal(batch, tokens, n, seed=ord(name[0])) / 3 for name, n in widths.items() if n}
        return arrays | {"past": normal(batch, states, 7, 19)}

    compiler.check(g, feeds(2, 5), feeds(1, 1), feeds(3, 0))


def test_linear_attention_checks_its_operands(cpu_compiler):
    for attributes, cause in [
        ({"q_num_heads": 3}, "do not go together"),
        ({"q_num_heads": 2}, "must have a decay"),
    ]:
        g = Graph(29)
        g.output(
            *g.op(
                "LinearAttention", g.input("x", [1, 3, 12]), "x", "x", outputs=2, kv_num_heads=2, **attributes
            )
        )
        assert cause in cpu_compiler.error(g)


def test_a_causal_convolution_carries_its_state(compiler):
    g = Graph(29)
    x, past = g.input("x", [2, 5, "length"]), g.given(normal(2, 5, 6))
    g.output(
        *g.op(
            "CausalConvWithState",
            x,
            normal(5, 1, 4),
            normal(5),
            past,
            outputs=2,
            dilation=2,
            activation="silu",
        )
    )
    g.output(*g.op("CausalConvWithState", x, normal(5, 1, 3), outputs=2))
    compiler.check(g, *({"x": normal(2, 5, length)} for length in (0, 1, 6, 37)))


def test_log_cum_sum_exp_stays_accurate_in_a_long_row(compiler):
    g = Graph(29)
    x = np.stack([normal(50000), np.full(50000, -0.3), np.arange(50000) / 100]).astype(np.float32)
    x[1, 0] = 0
    g.expect(g.op("LogCumSumExp", g.given(x), axis=1), np.float32(np.logaddexp.accumulate(np.float64(x), 1)))
    specials = np.float32([[-np.inf, -np.inf, 1, np.inf, np.inf, 2, np.nan, 3]]).T.repeat(19, 1)
    g.output(g.op("LogCumSumExp", g.given(specials)))
    compiler.check(g, rtol=1e-6, atol=1e-6)
