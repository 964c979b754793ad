"""Writes a chat model's folder. chat_models.py runs this: chat_export.py NAME FOLDER FORM."""

import importlib
import os
import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from chat_models import CUT, PRETRAINED, RANDOM
from export import export_with_axes, loading
from models import EXPORTERS
from zoo import Shape

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

FEW_LAYERS, FEW_TOKENS = 2, 320
SMALL = {
    "vocab_size": FEW_TOKENS,
    "num_hidden_layers": FEW_LAYERS,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "initializer_range": 0.1,  # with the usual small weights, attention is nearly uniform
}


def load_pretrained(name: str) -> tuple[Any, Any]:
    import torch
    import transformers

    fewer = {"num_hidden_layers": FEW_LAYERS} if name == CUT else {}
    network = transformers.AutoModelForCausalLM.from_pretrained(
        PRETRAINED[name], dtype=torch.float32, **fewer
    )
    if fewer:
        network.resize_token_embeddings(FEW_TOKENS)
    return network, transformers.AutoTokenizer.from_pretrained(PRETRAINED[name])


def make_random(name: str) -> tuple[Any, Any]:
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(0)
    model_type, settings = RANDOM[name]
    config = transformers.AutoConfig.for_model(model_type, **SMALL | settings)
    network = transformers.AutoModelForCausalLM.from_config(config)
    for vector in (each for each in network.parameters() if each.ndim == 1):
        vector.data += 0.1 * torch.randn_like(vector)  # biases and norms start as zeros and ones
    words = tokenizers.models.WordLevel({str(i): i for i in range(FEW_TOKENS)}, "0")
    return network, transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words))


def write_with_genai(network: Any, tokenizer: Any, folder: Path, precision: str) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as source:
        network.save_pretrained(source)
        tokenizer.save_pretrained(source)
        sys.argv[1:] = [
            "-i",
            source,
            "-o",
            str(folder),
            "-p",
            precision,
            "-e",
            "cpu",
            "-c",
            f"{source}/cache",
        ]
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")


def write_with_pytorch(network: Any, tokenizer: Any, folder: Path, exporter: str) -> None:
    from zoo_networks import decode_step

    config = network.config
    entries = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
    text: dict[str, Shape] = {
        "input_ids": ("batch", "length"),
        "attention_mask": ("batch", "total"),
        "position_ids": ("batch", "length"),
    }
    past = ("batch", config.num_key_value_heads, "past", config.head_dim)
    shapes = text | {f"past_key_values.{entry}": past for entry in entries}
    sizes: dict[int | str, int] = {"batch": 2, "length": 3, "past": 5, "total": 8}
    inputs = {
        name: np.ones(
            [int(sizes.get(size, size)) for size in shape], np.int64 if name in text else np.float32
        )
        for name, shape in shapes.items()
    }
    tokenizer.save_pretrained(folder)
    outputs = ["logits", *(f"present.{entry}" for entry in entries)]
    export_with_axes(network, decode_step, inputs, shapes, outputs, folder / "model.onnx", exporter)


def main() -> None:
    name, folder, form = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
    with loading(name):
        if form not in EXPORTERS:
            importlib.import_module("onnxruntime_genai")
        network, tokenizer = make_random(name) if name in RANDOM else load_pretrained(name)
    (write_with_pytorch if form in EXPORTERS else write_with_genai)(network, tokenizer, folder, form)


if __name__ == "__main__":
    main()
