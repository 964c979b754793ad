"""Models of many kinds with dynamic shapes: their inputs, and the sizes at which they are checked and timed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Sizes = dict[str, int]
Shape = tuple[int | str, ...]


@dataclass(frozen=True)
class ZooModel:
    repository: str  # empty where the weights are random
    exporter: str  # dynamo or torchscript, or else the name of an ONNX file in the repository
    inputs: dict[str, Shape]
    timed: tuple[int, ...]  # a size for each dimension, in the order of their first use
    checked: tuple[tuple[int, ...], ...]  # small ones; the first, which has no 0 or 1, is also the export's
    outputs: tuple[str, ...] = ("y",)
    tolerance: float = 1e-4

    def sizes(self, values: tuple[int, ...]) -> Sizes:
        dimensions = (size for shape in self.inputs.values() for size in shape if isinstance(size, str))
        names = dict.fromkeys(name for name in dimensions if name != "total")
        sizes = dict(zip(names, values, strict=True))
        return sizes | ({"total": sizes["past"] + sizes["length"]} if "past" in sizes else {})


TEXT: Shape = ("batch", "length")
BERT_TEXT = {"input_ids": TEXT, "attention_mask": TEXT, "token_type_ids": TEXT}
ANY_IMAGE: dict[str, Shape] = {"x": ("batch", 3, "height", "width")}
IMAGE_224: dict[str, Shape] = {"x": ("batch", 3, 224, 224)}
CACHE = [f"{layer}.{part}" for layer in range(6) for part in ("key", "value")]
DECODER_STEP: dict[str, Shape] = {
    "input_ids": TEXT,
    "attention_mask": ("batch", "total"),
    "position_ids": TEXT,
    **{f"past_key_values.{entry}": ("batch", 12, "past", 64) for entry in CACHE},
}

ZOO = {
    "distilgpt2": ZooModel(
        "distilbert/distilgpt2",
        "torchscript",
        DECODER_STEP,
        timed=(1, 128, 0),
        checked=((2, 3, 5), (1, 7, 0), (1, 1, 33)),
        outputs=("logits", *(f"present.{entry}" for entry in CACHE)),
    ),
    "bert-base": ZooModel(
        "google-bert/bert-base-uncased", "torchscript", BERT_TEXT, (1, 128), ((2, 9), (1, 17))
    ),
    "t5-small": ZooModel(
        "google-t5/t5-small",
        "torchscript",
        {"input_ids": TEXT, "attention_mask": TEXT, "decoder_input_ids": ("batch", "decoded")},
        timed=(1, 128, 32),
        checked=((2, 9, 5), (1, 33, 1)),
    ),
    "vit-base": ZooModel("google/vit-base-patch16-224", "torchscript", IMAGE_224, (1,), ((2,), (1,))),
    "dinov2-small": ZooModel(
        "facebook/dinov2-small", "dynamo", ANY_IMAGE, (1, 224, 224), ((2, 42, 70), (1, 98, 56))
    ),
    "detr-resnet-50": ZooModel(
        "facebook/detr-resnet-50",
        "torchscript",
        ANY_IMAGE,
        timed=(1, 480, 640),
        checked=((2, 64, 96), (1, 101, 75)),
        outputs=("logits", "pred_boxes"),
    ),
    "whisper-tiny-encoder": ZooModel(
        "openai/whisper-tiny", "torchscript", {"input_features": ("batch", 80, 3000)}, (1,), ((2,), (1,))
    ),
    "whisper-tiny-decoder": ZooModel(
        "openai/whisper-tiny",
        "dynamo",
        {"input_ids": TEXT, "encoder_hidden_states": ("batch", "frames", 384)},
        timed=(1, 32, 1500),
        checked=((2, 5, 50), (1, 1, 301)),
    ),
    # A rounding that falls the other way moves an activation by a whole step of its 256.
    "minilm-int8": ZooModel(
        "Xenova/all-MiniLM-L6-v2",
        "onnx/model_quantized.onnx",
        BERT_TEXT,
        timed=(1, 128),
        checked=((2, 9), (1, 33)),
        tolerance=5e-2,
    ),
    "convnext": ZooModel("", "torchscript", ANY_IMAGE, (1, 224, 224), ((2, 64, 96), (1, 75, 45))),
    "swin": ZooModel("", "torchscript", IMAGE_224, (1,), ((2,), (1,))),
    "shufflenet": ZooModel("", "dynamo", ANY_IMAGE, (1, 224, 224), ((2, 64, 96), (1, 75, 45))),
    "unet": ZooModel("", "dynamo", ANY_IMAGE, (1, 256, 256), ((2, 32, 48), (1, 51, 21))),
    "lstm": ZooModel("", "torchscript", {"input_ids": TEXT}, (1, 128), ((2, 9), (1, 1), (5, 33))),
}


def seeded_inputs(shapes: dict[str, tuple[int, ...]], seed: int = 0) -> Arrays:
    """The same arrays on every call. Each sentence after the first is padded a little more."""
    generator = np.random.default_rng(seed)
    arrays: Arrays = {}
    for key, shape in shapes.items():
        if key.endswith("input_ids"):
            arrays[key] = generator.integers(1000, 20000, shape, dtype=np.int64)
        elif key == "attention_mask":
            lengths = shape[1] - np.arange(shape[0]) * shape[1] // (2 * shape[0])
            arrays[key] = (np.arange(shape[1]) < lengths[:, None]).astype(np.int64)
        elif key == "position_ids":
            total = shapes["attention_mask"][1]
            arrays[key] = np.tile(np.arange(total - shape[1], total, dtype=np.int64), (shape[0], 1))
        elif key == "token_type_ids":
            arrays[key] = np.zeros(shape, np.int64)
        else:
            arrays[key] = generator.standard_normal(shape, dtype=np.float32)
    return arrays


def zoo_inputs(name: str, values: tuple[int, ...]) -> Arrays:
    sizes, inputs = ZOO[name].sizes(values), ZOO[name].inputs
    return seeded_inputs(
        {key: tuple(sizes[size] if isinstance(size, str) else size for size in inputs[key]) for key in inputs}
    )
