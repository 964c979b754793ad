"""Trains the digit classifier, and writes digits.onnx and samples.npy beside this file."""

from pathlib import Path

import numpy as np
import onnx
import torch
from sklearn.datasets import load_digits

FOLDER = Path(__file__).resolve().parent
HELD_OUT = 360
EPOCHS = 20
BRIGHTEST = 16


def make_network() -> torch.nn.Module:
    def block(inputs: int, outputs: int) -> list[torch.nn.Module]:
        convolution = torch.nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return [convolution, torch.nn.BatchNorm2d(outputs), torch.nn.ReLU()]

    return torch.nn.Sequential(
        *block(1, 16),
        *block(16, 32),
        torch.nn.MaxPool2d(2),
        torch.nn.Flatten(),
        torch.nn.Dropout(0.3),
        torch.nn.Linear(32 * 4 * 4, 10),
    )


class Classifier(torch.nn.Module):  # type: ignore[misc]  # PyTorch's types are not loaded
    """From images of 8 x 8 bytes to the likeliest digit, and its probability."""

    def __init__(self) -> None:
        super().__init__()
        self.network = make_network()

    def logits(self, images: torch.Tensor) -> torch.Tensor:
        return self.network(images.unsqueeze(1).float() / BRIGHTEST)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        logits = self.logits(images)
        return logits.argmax(1), logits.softmax(1).amax(1)


def train(images: torch.Tensor, labels: torch.Tensor) -> Classifier:
    classifier = Classifier()
    optimizer = torch.optim.AdamW(classifier.parameters(), lr=2e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(64):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(classifier.logits(images[batch]), labels[batch]).backward()
            optimizer.step()
    classifier.eval()
    return classifier


def export(classifier: Classifier, example: torch.Tensor) -> None:
    model = torch.onnx.export(
        classifier,
        (example,),
        input_names=["images"],
        output_names=["digits", "confidence"],
        dynamic_shapes=[{0: "batch"}],
        verbose=False,
    ).model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that trained it
    onnx.save(model, FOLDER / "digits.onnx")


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    data = load_digits()
    images, labels = torch.from_numpy(data.images.astype(np.uint8)), torch.from_numpy(data.target)
    classifier = train(images[:-HELD_OUT], labels[:-HELD_OUT])

    images, labels = images[-HELD_OUT:], labels[-HELD_OUT:]
    print(f"{int((classifier(images)[0] == labels).sum())} of {HELD_OUT} held-out images are right")
    samples = torch.stack([images[labels == digit][0] for digit in range(8)])
    np.save(FOLDER / "samples.npy", samples.numpy())
    export(classifier, samples)


if __name__ == "__main__":
    main()
