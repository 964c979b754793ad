"""Feeds tokens to a language model, and keeps its KV cache between the runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tilewright as tw
from numpy.typing import NDArray


class Decoder:
    """On an NVIDIA card the cache never leaves the card."""

    def __init__(self, session: tw.InferenceSession) -> None:
        self.session = session
        self.output_device = "cuda" if session.device.startswith("cuda") else "cpu"
        self.inputs = {each.name for each in session.get_inputs()}
        self.presents = [each for each in session.get_outputs() if each.name.startswith("present.")]
        self.forget()

    def forget(self) -> None:
        self.tokens: list[int] = []
        self.cache: dict[str, Any] = {}
        for each in self.presents:
            shape: Any = each.shape
            dtype = np.float16 if each.type == "tensor(float16)" else np.float32
            name = each.name.replace("present", "past_key_values")
            length = shape[2] if isinstance(shape[2], int) else 0  # a sliding window's is fixed
            self.cache[name] = np.zeros((1, shape[1], length, shape[3]), dtype)

    def read(self, tokens: Sequence[int]) -> NDArray[Any]:
        """Adds tokens to those in the cache, and returns the logits of the one that would follow."""
        past, total = len(self.tokens), len(self.tokens) + len(tokens)
        feed = {
            "input_ids": [tokens],
            "attention_mask": [[1] * total],
            "position_ids": [range(past, total)],
            "use_cache_branch": [past > 0],
        }
        logits, *present = self.session.run(
            ["logits", *(each.name for each in self.presents)],
            {name: value for name, value in feed.items() if name in self.inputs} | self.cache,
            output_device=self.output_device,
        )
        self.cache = dict(zip(self.cache, present, strict=True))
        self.tokens += tokens
        last: NDArray[Any] = np.asarray(logits)[0, -1]
        return last
