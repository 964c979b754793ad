"""Chats with a language model. Each line of the input is a message, and each reply is printed as it is made."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tilewright as tw
from decoding import Decoder
from jinja2.sandbox import ImmutableSandboxedEnvironment
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream


def read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text()) if path.exists() else {}


def sample(logits: NDArray[Any], temperature: float, top_p: float, random: np.random.Generator) -> int:
    """Draws among the likeliest tokens whose probabilities add up to `top_p`."""
    if temperature == 0:
        return int(logits.argmax())
    weights = np.exp((logits.astype(np.float64) - logits.max()) / temperature)
    # The tokens below this bound hold less than 1 - top_p together, so they need not be sorted.
    candidates = np.flatnonzero(weights >= min(1, (1 - top_p) * weights.sum() / len(weights)))
    candidates = candidates[np.argsort(-weights[candidates])]
    sums = np.cumsum(weights[candidates])
    sums = sums[: np.searchsorted(sums, top_p * weights.sum()) + 1]
    return int(candidates[np.searchsorted(sums, random.random() * sums[-1])])


class Chat:
    def __init__(self, options: argparse.Namespace) -> None:
        folder: Path = options.folder
        self.options, self.random = options, np.random.default_rng(options.seed)
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        settings = read_json(folder / "tokenizer_config.json")
        file = folder / "chat_template.jinja"
        # A template is a program that came with the model, so it runs in a sandbox.
        self.template = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(
            file.read_text() if file.exists() else settings["chat_template"]
        )
        self.special = {key: settings.get(key) or "" for key in ("bos_token", "eos_token")}
        genai = read_json(folder / "genai_config.json").get("model", {})
        other_ends = np.ravel(genai.get("eos_token_id", [])).tolist()
        self.ends = {self.tokenizer.token_to_id(self.special["eos_token"]), *other_ends}
        sizes = tw.SessionOptions()
        if window := genai.get("decoder", {}).get("sliding_window"):
            sizes.add_free_dimension_override_by_name("past_sliding_length", window["window_size"])
        self.decoder = Decoder(tw.InferenceSession(folder / "model.onnx", sizes, keep_last="logits"))
        self.messages = [{"role": "system", "content": options.system}] if options.system else []

    def unread_tokens(self) -> list[int]:
        """The cache serves as long as the template only adds to what the model has read."""
        text = self.template.render(messages=self.messages, add_generation_prompt=True, **self.special)
        tokens: list[int] = self.tokenizer.encode(text, add_special_tokens=False).ids
        if tokens[:-1][: len(self.decoder.tokens)] != self.decoder.tokens:
            self.decoder.forget()
        return tokens[len(self.decoder.tokens) :]

    def reply(self, message: str) -> Iterator[str]:
        self.messages.append({"role": "user", "content": message})
        tokens, text = self.unread_tokens(), ""
        stream = DecodeStream(skip_special_tokens=True)  # holds back the bytes of an unfinished character
        for _ in range(self.options.tokens):
            tokens = [
                sample(self.decoder.read(tokens), self.options.temperature, self.options.top_p, self.random)
            ]
            if tokens[0] in self.ends:
                break
            piece = stream.step(self.tokenizer, tokens[0]) or ""
            text += piece
            yield piece
        self.messages.append({"role": "assistant", "content": text})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with model.onnx and the tokenizer's files")
    parser.add_argument("--system", help="a first message that sets the model's role")
    parser.add_argument("--tokens", type=int, default=256, help="the most in one reply")
    parser.add_argument("--temperature", type=float, default=0.3, help="0 takes the likeliest token")
    parser.add_argument("--top-p", type=float, default=0.9)
    parser.add_argument("--seed", type=int)
    options = parser.parse_args()
    if not (options.temperature >= 0 and 0 < options.top_p <= 1):
        parser.error("--temperature is at least 0, and --top-p is above 0 and at most 1")
    chat = Chat(options)
    while True:
        try:
            message = input("> " if sys.stdin.isatty() else "")
        except EOFError:
            return
        for piece in chat.reply(message):
            print(piece, end="", flush=True)
        print()


if __name__ == "__main__":
    main()
