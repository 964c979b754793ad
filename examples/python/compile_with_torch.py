"""Ranks sentences by their likeness to the first, with a model that torch.compile hands to Tilewright."""

import argparse

import tilewright.torch
import torch
import transformers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query")
    parser.add_argument("sentences", nargs="+")
    parser.add_argument(
        "--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a repository or folder"
    )
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = transformers.AutoModel.from_pretrained(options.model).eval()
    compiled = torch.compile(model, backend=tilewright.torch.backend, dynamic=True)  # once, for every length

    with torch.no_grad():
        states = (
            compiled(**tokenizer(text, return_tensors="pt"))[0]
            for text in (options.query, *options.sentences)
        )
        embeddings = torch.cat([each.mean(1) for each in states])
    scores = torch.cosine_similarity(embeddings[:1], embeddings[1:]).tolist()
    for score, sentence in sorted(zip(scores, options.sentences, strict=True), reverse=True):
        print(f"{score:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
