"""Turns sentences into unit vectors, which are close where the meanings are."""

from collections.abc import Iterable

import numpy as np
import tilewright as tw
from numpy.typing import NDArray
from tokenizers import Tokenizer

MINILM = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256


class SentenceEncoder:
    def __init__(self, model_file: str, tokenizer_file: str, threads: int = 0) -> None:
        self.session = tw.InferenceSession(model_file, threads=threads)
        self.tokenizer = Tokenizer.from_file(tokenizer_file)
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(MAX_TOKENS)

    def encode(self, sentences: Iterable[str]) -> NDArray[np.float32]:
        encodings = self.tokenizer.encode_batch(list(sentences))
        mask = np.array([each.attention_mask for each in encodings])
        feed = {
            "input_ids": [each.ids for each in encodings],
            "attention_mask": mask,
            "token_type_ids": np.zeros_like(mask),
        }
        tokens = self.session.run(None, feed)[0]
        total = (tokens * mask[..., None]).sum(axis=1)
        return np.asarray(total / np.linalg.norm(total, axis=1, keepdims=True), np.float32)
