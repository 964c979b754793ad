"""Chat models, each built once into a folder of the models' cache, and the loop that runs one.

python bench/chat_models.py NAME [--form int4|fp32|dynamo|torchscript]
"""

import argparse
import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from models import EXPORTERS, UnavailableError, cached, export
from numpy.typing import NDArray

FORMS = ("int4", "fp32", *EXPORTERS)  # the first two are written by ONNX Runtime GenAI's builder
CHUNK = 512  # a longer prompt is read in parts
CUT = "smollm2-cut"  # the first layers and tokens of the model, few enough for the simulator
PRETRAINED = {
    "smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smollm2-360m": "HuggingFaceTB/SmolLM2-360M-Instruct",
    CUT: "HuggingFaceTB/SmolLM2-135M-Instruct",
}
WINDOW = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
LONG_ROPE = {
    "rope_type": "longrope",
    "type": "longrope",
    "short_factor": [1.0] * 16,
    "long_factor": [3.0] * 16,
}
TWO_ROPES = {"rope_type": "default", "rope_theta": 1e6, "rope_local_base_freq": 1e4}
# With random weights: each one's model type in transformers, and what sets it apart.
RANDOM: dict[str, tuple[str, dict[str, Any]]] = {
    "qwen2": ("qwen2", {"tie_word_embeddings": True}),
    "qwen3": ("qwen3", {"head_dim": 64}),
    "phi2": ("phi", {"partial_rotary_factor": 0.5, "num_key_value_heads": 4}),
    "phi3": ("phi3", {"original_max_position_embeddings": 16, "rope_parameters": LONG_ROPE}),
    "gemma2": ("gemma2", {"head_dim": 32, "attn_logit_softcapping": 5.0, **WINDOW}),
    "gemma3": (
        "gemma3_text",
        {"head_dim": 64, "num_key_value_heads": 1, "rope_parameters": TWO_ROPES, **WINDOW},
    ),
}


def fetch_chat(name: str, form: str = FORMS[0]) -> Path:
    """A folder with model.onnx in it."""
    return cached(f"{name}-{form}", lambda folder: export("chat_export.py", name, folder, form), suffix="")


class Conversation:
    """The loop that a user of ONNX Runtime writes, on one of its sessions or of Tilewright's."""

    def __init__(self, session: Any, folder: Path) -> None:
        self.session, self.length = session, 0
        self.inputs = [each.name for each in session.get_inputs()]
        self.cache: dict[str, NDArray[Any]] = {}
        for each in session.get_inputs():
            if each.name.startswith("past_key_values."):
                _, heads, length, width = each.shape
                width = width if isinstance(width, int) else genai_settings(folder)["head_size"]
                has_window = length == "past_sliding_length"  # such a cache has one size throughout
                length = genai_settings(folder)["sliding_window"]["window_size"] if has_window else 0
                self.cache[each.name] = np.zeros((1, heads, length, width), np.float32)
        self.outputs = ["logits", *(name.replace("past_key_values", "present") for name in self.cache)]

    def feed(self, tokens: Sequence[int]) -> NDArray[Any]:
        """Returns the logits, with a row for each position that the model gives."""
        past, self.length = self.length, self.length + len(tokens)
        feed = {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, self.length), np.int64)}
        if "position_ids" in self.inputs:
            feed["position_ids"] = np.arange(past, self.length)[None]
        logits, *present = self.session.run(self.outputs, feed | self.cache)
        self.cache = dict(zip(self.cache, present, strict=True))
        return np.asarray(logits[0])


def genai_settings(folder: Path) -> Any:
    """They hold the sizes that GenAI's files leave open."""
    return json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]


def sample_text(folder: Path, count: int) -> list[int]:
    """So many tokens of English prose, which starts again where it ends."""
    from tokenizers import Tokenizer

    text = " ".join((Path(__file__).parents[1] / "licenses" / "onnx").read_text().split())
    tokens = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
    return [tokens[i % len(tokens)] for i in range(count)]


def in_chunks(tokens: Sequence[int]) -> list[Sequence[int]]:
    return [tokens[first : first + CHUNK] for first in range(0, len(tokens), CHUNK)]


def perplexity(conversation: Conversation, tokens: Sequence[int], prompt: int) -> float:
    """The first `prompt` tokens are read together, and the others one by one."""
    parts = [*in_chunks(tokens[:prompt]), *([token] for token in tokens[prompt:-1])]
    rows = (row for part in parts for row in conversation.feed(part))
    losses = [
        float(row.max() - row[token]) + math.log(np.exp(row - row.max()).sum())
        for row, token in zip(rows, tokens[1:], strict=True)
    ]
    return math.exp(sum(losses) / len(losses))


def main() -> None:
    parser = argparse.ArgumentParser(description="Build a chat model and print the path of its folder.")
    parser.add_argument("name", choices=[*PRETRAINED, *RANDOM])
    parser.add_argument("--form", choices=FORMS, default=FORMS[0])
    options = parser.parse_args()
    try:
        print(fetch_chat(options.name, options.form))
    except UnavailableError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
