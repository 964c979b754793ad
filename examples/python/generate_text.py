"""Continues a text with distilgpt2, greedily. On an NVIDIA card the KV cache never leaves the card."""

import argparse
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any

import numpy as np
import tilewright as tw
from hub import find_file
from tokenizers import Tokenizer

END = "<|endoftext|>"


def generate(session: tw.InferenceSession, tokens: list[int]) -> Iterator[int]:
    """The first run reads the whole prompt, and each later one only the newest token."""
    output_device = "cuda" if session.device.startswith("cuda") else "cpu"
    cache: dict[str, Any] = {}
    for each in session.get_inputs():
        if each.name.startswith("past_key_values."):
            shape: Any = each.shape
            cache[each.name] = np.zeros((1, shape[1], 0, shape[3]), np.float32)
    outputs = ["logits", *(name.replace("past_key_values", "present") for name in cache)]
    past = 0
    while True:
        total = past + len(tokens)
        feed = {"input_ids": [tokens], "attention_mask": [[1] * total], "position_ids": [range(past, total)]}
        logits, *present = session.run(outputs, feed | cache, output_device=output_device)
        cache = dict(zip(cache, present, strict=True))
        past, tokens = total, [int(np.asarray(logits)[0, -1].argmax())]
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an .onnx or .twm file that takes and gives a KV cache")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument(
        "--tokenizer", default="distilbert/distilgpt2", help="a repository or folder with tokenizer.json"
    )
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(find_file(options.tokenizer, "tokenizer.json"))
    end = tokenizer.token_to_id(END)
    prompt = tokenizer.encode(options.prompt or END).ids
    tokens = islice(generate(tw.InferenceSession(options.model), prompt), options.tokens)
    print(tokenizer.decode([*prompt, *takewhile(lambda token: token != end, tokens)]))


if __name__ == "__main__":
    main()
