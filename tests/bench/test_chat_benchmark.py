"""The parts of bench/chat.py that its conclusions rest on."""

import argparse
import math
import sys

import numpy as np
import onnx
import pytest
from harness import BUILD
from harness.language_model import CACHES, HEADS, VOCABULARY, WIDTH, decoder, decoder_feed

pytest.importorskip("onnxruntime")

import chat

# Has llama.cpp's flags. Its prompt is faster without flash attention, and its generation with it.
LLAMA_BENCH = """
import json, sys
flags = dict(zip(sys.argv[1::2], sys.argv[2::2]))
rates = {("6", None, "0"): 700, ("6", None, "1"): 600, ("0", "6", "0"): 30, ("0", "6", "1"): 40}
if flags:
    print(json.dumps([{"avg_ts": rates[flags["-p"], flags.get("-d"), flags["-fa"]]}], indent=2))
"""


@pytest.mark.full
def test_every_engine_is_timed_and_the_perplexity_is_right(tmp_path):
    if not (BUILD / "python" / "tilewright").exists():
        pytest.skip("the Python package is not built: it needs Python's headers")
    g, program = decoder(), tmp_path / "llama-bench"
    onnx.save(g.model(), tmp_path / "model.onnx")
    program.write_text(f"#!{sys.executable}{LLAMA_BENCH}")
    program.chmod(0o700)
    options = argparse.Namespace(
        threads=[1], rounds=2, prompt=6, more=3, context=12, llama_bench=[("Other", program)]
    )
    feeds = decoder_feed(1, 0, 12)
    text = feeds["input_ids"][0].tolist()
    paragraphs, error = chat.measure(chat.Subject(tmp_path, tmp_path / "model.gguf", text), options, tmp_path)

    rows = [row.strip("| ").split(" | ") for row in paragraphs[2].splitlines()[2:]]
    assert [row[0] for row in rows] == [chat.ALL_LOGITS, chat.LAST_LOGITS, chat.PLAIN_PEER, "Other"]
    assert rows[-1][1:3] == ["700", "40.0"]
    assert chat.cache_bytes(tmp_path / "last.twm", 15) == len(CACHES) * HEADS * 15 * WIDTH * 4
    weights = np.exp(g.reference(feeds)["logits"].reshape(-1, VOCABULARY)[:-1])
    expected = math.exp(-np.log(weights[range(11), text[1:]] / weights.sum(1)).mean())
    assert float(paragraphs[-1].split()[3].rstrip(",")) == pytest.approx(expected, rel=1e-4)
    assert error < 1e-4
