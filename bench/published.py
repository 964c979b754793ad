"""Files that are taken from a model hub as they are: a quantized speech model, and Optimum's merged decoders."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from models import cached, download
from zoo import Arrays, seeded_inputs

MERGED = "onnx/decoder_model_merged.onnx"
FILES = {
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"),
    "whisper-merged": ("Xenova/whisper-tiny", MERGED),
    "t5-merged": ("google-t5/t5-small", MERGED),
}


@dataclass(frozen=True)
class Decoder:
    layers: int
    heads: int
    encoded: int  # the length of the encoder's result
    prompt: int  # the tokens of the first step
    has_mask: bool


DECODERS = {"whisper-merged": Decoder(4, 6, 1500, 4, False), "t5-merged": Decoder(6, 8, 128, 1, True)}
HEAD_SIZE = 64


def fetch_published(name: str) -> Path:
    return cached(name, lambda path: download(*FILES[name], path))


def speech_inputs(phonemes: int) -> Arrays:
    generator = np.random.default_rng(0)
    return {
        "input_ids": np.pad(generator.integers(43, 158, (1, phonemes)), [(0, 0), (1, 1)]),
        "style": generator.standard_normal((1, 256), np.float32) / 10,
        "speed": np.ones(1, np.float32),
    }


def decoder_inputs(name: str, past: int, batch: int = 1) -> Arrays:
    """With no past, this is the first step, whose caches are all empty."""
    model = DECODERS[name]
    shapes: dict[str, tuple[int, ...]] = {
        "input_ids": (batch, 1 if past else model.prompt),
        "encoder_hidden_states": (batch, model.encoded, model.heads * HEAD_SIZE),
    }
    for layer in range(model.layers):
        for side, length in [("decoder", past), ("encoder", model.encoded if past else 0)]:
            for part in ("key", "value"):
                shapes[f"past_key_values.{layer}.{side}.{part}"] = (batch, model.heads, length, HEAD_SIZE)
    arrays = seeded_inputs(shapes) | {"use_cache_branch": np.array([past > 0])}
    if model.has_mask:
        arrays["encoder_attention_mask"] = np.ones((batch, model.encoded), np.int64)
    return arrays
