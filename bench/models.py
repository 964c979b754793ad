"""The benchmark models and those of zoo.py: fetched or exported once into a cache folder, with seeded inputs.

python bench/models.py [NAME]... [--batch N] [--exporter dynamo|torchscript]
"""

import argparse
import fcntl
import math
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from zoo import ZOO, Arrays, seeded_inputs

EXPORTERS = ("dynamo", "torchscript")
IMAGE_SIZE = 224
TOKENS = 128
FETCH_FAILED = 3  # export.py's exit status when the hub does not serve the weights
RANDOM_WEIGHTS_SUFFIX = ".random-weights"


class UnavailableError(Exception):
    """The model cannot be had here: a package is missing, or the hub does not serve it."""


@dataclass(frozen=True)
class Model:
    family: str  # timm, bert, gpt2 or vit, which are exported, or onnx, which is downloaded as it is
    repository: str
    inputs: tuple[str, ...] = ("x",)


BERT_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
MODELS = {
    "resnet18": Model("timm", "timm/resnet18.a1_in1k"),
    "resnet50": Model("timm", "timm/resnet50.a1_in1k"),
    "mobilenet_v2": Model("timm", "timm/mobilenetv2_100.ra_in1k"),
    "efficientnet_b0": Model("timm", "timm/efficientnet_b0.ra_in1k"),
    "minilm": Model("onnx", "Xenova/all-MiniLM-L6-v2", BERT_INPUTS),
    "bert": Model("bert", "google-bert/bert-base-uncased", BERT_INPUTS),
    "gpt2": Model("gpt2", "openai-community/gpt2", ("input_ids", "attention_mask")),
    "vit": Model("vit", "google/vit-base-patch16-224"),
}


def cache_folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("TILEWRIGHT_MODELS") or cache / "tilewright" / "models")


def example_inputs(name: str, batch: int = 1, length: int = TOKENS) -> Arrays:
    image, text = (batch, 3, IMAGE_SIZE, IMAGE_SIZE), (batch, length)
    return seeded_inputs({key: image if key == "x" else text for key in MODELS[name].inputs})


def relative_error(actual: Any, expected: Any) -> float:
    """In the L2 norm, of NumPy's arrays or of PyTorch's tensors, which stay on their device.

    It is infinite where the shapes differ or a value is not finite.
    """
    if actual.shape != expected.shape:
        return math.inf
    wide = expected.astype(np.float64) if isinstance(expected, np.ndarray) else expected
    error = math.sqrt(((actual - wide) ** 2).sum() / (wide**2).sum())
    return error if math.isfinite(error) else math.inf


def has_random_weights(path: Path) -> bool:
    return path.with_suffix(RANDOM_WEIGHTS_SUFFIX).exists()


def model_bytes(path: Path) -> int:
    """With the weights, where they lie in a file beside the graph."""
    return sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*"))


def download(repository: str, file: str, path: Path) -> None:
    try:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(repository, file), path)
    except Exception as error:  # the hub's client raises errors of several libraries
        raise UnavailableError(f"cannot download {repository}: {error}") from error


def export(script: str, name: str, *arguments: object, environment: dict[str, str] | None = None) -> None:
    """In a process of its own, so that the caller keeps neither PyTorch's memory nor its threads."""
    command = [sys.executable, str(Path(__file__).with_name(script)), name, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if result.returncode == FETCH_FAILED:
        raise UnavailableError(result.stderr.strip().splitlines()[-1])
    if result.returncode != 0:
        raise RuntimeError(f"exporting {name} failed:\n{result.stderr[-4000:]}")


def origin(name: str) -> tuple[str, str]:
    """The repository, and either the usual exporter or the ONNX file to download."""
    if name in ZOO:
        return ZOO[name].repository, ZOO[name].exporter
    return MODELS[name].repository, "onnx/model.onnx" if MODELS[name].family == "onnx" else EXPORTERS[0]


def fetch(name: str, batch: int = 1, exporter: str | None = None) -> Path:
    """The model's ONNX file. Where that has dynamic shapes, one file serves every batch."""
    repository, usual = origin(name)
    stem, exporter = name, exporter or usual
    if usual in EXPORTERS:
        stem += f"-batch{batch}" if batch != 1 and name not in ZOO else ""
        stem += f"-{exporter}" if exporter != usual else ""
        return cached(stem, lambda path: export("export.py", name, path, batch, exporter))
    return cached(stem, lambda path: download(repository, usual, path))


def cached(stem: str, make: Callable[[Path], None], suffix: str = ".onnx") -> Path:
    """The file or folder of this name in the cache, which `make` writes the first time."""
    path = cache_folder() / f"{stem}{suffix}"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with (path.parent / ".lock").open("w") as lock, tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if path.exists():
            return path
        print(f"preparing {stem}", file=sys.stderr)
        made = Path(scratch) / path.name
        make(made)
        # The graph moves last: once it is there, so are its weights.
        for file in sorted(Path(scratch).iterdir(), key=made.__eq__):
            file.replace(path.parent / file.name)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Fetch or export the benchmark models and print their paths."
    )
    names = [*MODELS, *ZOO]
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(names)}; by default all")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--exporter", choices=EXPORTERS, help="by default, each model's usual one")
    options = parser.parse_args()
    for name in options.names or names:
        if name not in names:
            parser.error(f"'{name}' is not one of {', '.join(names)}")
        try:
            path = fetch(name, options.batch, options.exporter)
        except UnavailableError as error:
            sys.exit(f"error: {error}")
        print(f"{path}{' (random weights)' if has_random_weights(path) else ''}", flush=True)


if __name__ == "__main__":
    main()
