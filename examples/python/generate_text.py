"""Continues a text with distilgpt2, greedily. On an NVIDIA card the KV cache never leaves the card."""

import argparse
from collections.abc import Iterator
from itertools import islice, takewhile

import tilewright as tw
from decoding import Decoder
from hub import find_file
from tokenizers import Tokenizer

END = "<|endoftext|>"


def generate(session: tw.InferenceSession, tokens: list[int]) -> Iterator[int]:
    """The first run reads the whole prompt, and each later one only the newest token."""
    decoder = Decoder(session)
    while True:
        tokens = [int(decoder.read(tokens).argmax())]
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
