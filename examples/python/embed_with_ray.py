"""Embeds the lines of text files on a Ray cluster. The model is compiled once, and every actor opens that module.

RAY_ADDRESS names the cluster; without it, Ray starts one here. Every node must see the output folder.
"""

import argparse
import shutil
from pathlib import Path
from typing import Any

import ray
import sentence_encoder
import tilewright as tw
from hub import find_file


class Embedder:
    def __init__(self, folder: Path) -> None:
        # The module is mapped, so the actors of one machine share its weights.
        files = str(folder / "model.twm"), str(folder / "tokenizer.json")
        self.encoder = sentence_encoder.SentenceEncoder(*files, threads=1)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        return batch | {"embedding": self.encoder.encode(batch["text"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", help="a text file, or a folder of them")
    parser.add_argument("output", type=Path, help="a folder that gets the module, and embeddings/*.parquet")
    parser.add_argument("--model", default=sentence_encoder.MINILM, help="a repository or folder")
    parser.add_argument("--actors", type=int, default=2)
    options = parser.parse_args()

    folder = options.output.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    # "cpu" holds a variant for each generation of processor, so the nodes need not be alike.
    tw.compile(find_file(options.model, "onnx/model.onnx"), folder / "model.twm", targets="cpu")
    shutil.copyfile(find_file(options.model, "tokenizer.json"), folder / "tokenizer.json")

    ray.cloudpickle.register_pickle_by_value(sentence_encoder)  # other nodes do not have that file
    texts = ray.data.read_text(options.texts).repartition(4 * options.actors)
    actors = ray.data.ActorPoolStrategy(size=options.actors)
    embedded = texts.map_batches(Embedder, fn_constructor_args=(folder,), batch_size=32, compute=actors)
    embedded.write_parquet(str(folder / "embeddings"))


if __name__ == "__main__":
    main()
