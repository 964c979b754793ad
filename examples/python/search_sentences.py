"""Finds the lines of a file that come closest in meaning to a query, with MiniLM."""

import argparse
from pathlib import Path

import numpy as np
from hub import find_file
from sentence_encoder import MINILM, SentenceEncoder

BATCH = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query")
    parser.add_argument("file", nargs="?", type=Path, default=Path(__file__).with_name("sentences.txt"))
    parser.add_argument("--model", default=MINILM, help="a repository or folder with onnx/model.onnx")
    options = parser.parse_args()

    encoder = SentenceEncoder(
        find_file(options.model, "onnx/model.onnx"), find_file(options.model, "tokenizer.json")
    )
    lines = [options.query, *options.file.read_text().splitlines()]
    vectors = np.concatenate([encoder.encode(lines[i : i + BATCH]) for i in range(0, len(lines), BATCH)])
    similarities = vectors[1:] @ vectors[0]
    for index in np.argsort(-similarities)[:3]:
        print(f"{similarities[index]:5.2f}  {lines[1 + index]}")


if __name__ == "__main__":
    main()
