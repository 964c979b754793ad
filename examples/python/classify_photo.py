"""Names what a photo shows, with ResNet-50 or another ImageNet classifier."""

import argparse
import json
from pathlib import Path

import numpy as np
import tilewright as tw
from hub import find_file
from numpy.typing import NDArray
from PIL import Image, ImageOps

SIZE = 224
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def read_photo(path: str) -> NDArray[np.float32]:
    """The central square, scaled as ImageNet's classifiers were trained."""
    photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    pixels = np.asarray(ImageOps.fit(photo, (SIZE, SIZE), Image.Resampling.BICUBIC)) / 255
    return np.asarray((pixels - MEAN) / DEVIATION, np.float32).transpose(2, 0, 1)[None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an .onnx or .twm file")
    parser.add_argument("photo")
    parser.add_argument(
        "--labels", default="microsoft/resnet-50", help="a repository or folder with config.json"
    )
    options = parser.parse_args()

    labels = json.loads(Path(find_file(options.labels, "config.json")).read_text())["id2label"]
    session = tw.InferenceSession(options.model)
    logits = session.run(None, {session.get_inputs()[0].name: read_photo(options.photo)})[0][0]
    odds = np.exp(logits - logits.max())
    for index in np.argsort(-odds)[:5]:
        print(f"{odds[index] / odds.sum():6.1%}  {labels[str(index)]}")


if __name__ == "__main__":
    main()
