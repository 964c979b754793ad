"""Makes the files that bench/libraries.py gives each library. The detectors' weights are seeded, not trained.

python bench/library_models.py NAME FOLDER
"""

import shutil
import sys
import tempfile
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from library_uses import SENTENCES
from models import FETCH_FAILED, UnavailableError, download

TOKENIZER = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def minilm(folder: Path) -> None:
    for file in ("onnx/model.onnx", *TOKENIZER):
        download("Xenova/all-MiniLM-L6-v2", file, folder / Path(file).name)


def voice(folder: Path) -> None:
    for suffix in ("", ".json"):
        download("rhasspy/piper-voices", VOICE + suffix, folder / f"voice.onnx{suffix}")


def whisper(folder: Path) -> None:
    """With a sentence for it to hear, which Piper speaks."""
    from piper import PiperVoice, SynthesisConfig

    graphs = "onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx"
    for file in (*graphs, "vocab.json", "added_tokens.json", "config.json"):
        download("Xenova/whisper-tiny", file, folder / Path(file).name)
    with tempfile.TemporaryDirectory() as scratch, wave.open(str(folder / "speech.wav"), "wb") as sound:
        voice(Path(scratch))
        without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
        PiperVoice.load(Path(scratch, "voice.onnx")).synthesize_wav(SENTENCES[3], sound, without_noise)


def export_with_optimum(repository: str, task: str, folder: Path) -> None:
    from optimum.exporters.onnx import main_export

    source = folder / "source"
    source.mkdir()
    for file in ("config.json", "generation_config.json", "model.safetensors", "tokenizer.json"):
        download(repository, file, source / file)
    main_export(str(source), folder, task=task, do_validation=False, library_name="transformers")
    shutil.copy(source / "tokenizer.json", folder)
    shutil.rmtree(source)


def t5(folder: Path) -> None:
    export_with_optimum("google-t5/t5-small", "text2text-generation-with-past", folder)


def distilgpt2(folder: Path) -> None:
    export_with_optimum("distilbert/distilgpt2", "text-generation-with-past", folder)


def calibrated(network: Any, example: Any) -> Any:
    """Gives the batch norms real statistics, without which a deep network's signal dies out."""
    import torch

    for layer in network.modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            layer.momentum = None
    with torch.no_grad():
        network.train()(example)
    return network.eval()


def photos(size: int, count: int = 2) -> Any:
    """Crops of Ultralytics' own, from 0 to 1."""
    import cv2
    import torch
    from ultralytics.utils import ASSETS

    images = [cv2.imread(str(ASSETS / name)) for name in ("bus.jpg", "zidane.jpg")]
    crops = [cv2.resize(images[i % 2][i // 2 * 60 :, i // 2 * 60 :], (size, size)) for i in range(count)]
    return torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2) / 255


def yolo(folder: Path) -> None:
    import torch
    from ultralytics import YOLO

    torch.manual_seed(0)
    model = YOLO("yolo11n.yaml")
    calibrated(model.model, photos(320))
    model.save(folder / "yolo.pt")
    YOLO(folder / "yolo.pt").export(format="onnx", simplify=False)
    (folder / "yolo.pt").unlink()


def faces(folder: Path) -> None:
    """Networks of the kinds, sizes and interfaces of insightface's small pack."""
    import torch
    from torch import nn

    def unit(
        inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1, act: Any = nn.PReLU
    ) -> Any:
        convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), act(outputs) if act is nn.PReLU else act())

    def separable(inputs: int, outputs: int, stride: int = 1, act: Any = nn.ReLU) -> Any:
        return nn.Sequential(unit(inputs, inputs, 3, stride, inputs, act), unit(inputs, outputs, act=act))

    def stage(inputs: int, outputs: int, count: int, act: Any = nn.ReLU) -> Any:
        rest = (separable(outputs, outputs, act=act) for _ in range(count - 1))
        return nn.Sequential(separable(inputs, outputs, 2, act), *rest)

    class Bottleneck(nn.Module):  # type: ignore[misc]
        def __init__(self, inputs: int, wide: int, outputs: int, stride: int = 1) -> None:
            super().__init__()
            narrow = unit(wide, outputs, act=nn.Identity)
            self.body = nn.Sequential(unit(inputs, wide), unit(wide, wide, 3, stride, wide), narrow)
            self.is_residual = stride == 1

        def forward(self, x: Any) -> Any:
            return x + self.body(x) if self.is_residual else self.body(x)

    class Detector(nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.stem = nn.Sequential(unit(3, 16, 3, 2, act=nn.ReLU), separable(16, 16), stage(16, 40, 2))
            self.stages = nn.ModuleList([stage(40, 72, 3), stage(72, 152, 2), stage(152, 288, 6)])
            self.laterals = nn.ModuleList(nn.Conv2d(width, 16, 1) for width in (72, 152, 288))
            self.towers = nn.ModuleList(
                nn.Sequential(nn.Conv2d(16, 16, 3, 1, 1), separable(16, 64), separable(64, 64))
                for _ in range(3)
            )
            self.heads = nn.ModuleList(nn.Conv2d(64, 2 * width, 3, 1, 1) for width in (1, 4, 10))

        def forward(self, x: Any) -> Any:
            x, levels = self.stem(x), []
            for layers, lateral in zip(self.stages, self.laterals, strict=True):
                levels.append(lateral(x := layers(x)))
            for i in (1, 0):
                levels[i] = levels[i] + nn.functional.interpolate(levels[i + 1], size=levels[i].shape[2:])
            levels = [tower(level) for tower, level in zip(self.towers, levels, strict=True)]
            scores, boxes, points = (
                [head(level).permute(2, 3, 0, 1).reshape(-1, head.out_channels // 2) for level in levels]
                for head in self.heads
            )
            return *((4 * x - 5).sigmoid() for x in scores), *(x + 4 for x in boxes), *(8 * x for x in points)

    def recognizer() -> Any:
        layers = [unit(3, 128, 3, 2), unit(128, 128, 3, groups=64), Bottleneck(128, 128, 128, 2)]
        layers += [*(Bottleneck(128, 128, 128) for _ in range(4)), Bottleneck(128, 256, 256, 2)]
        layers += [*(Bottleneck(256, 256, 256) for _ in range(6)), Bottleneck(256, 512, 256, 2)]
        layers += [*(Bottleneck(256, 256, 256) for _ in range(2)), unit(256, 512), unit(512, 64)]
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 49, 512), nn.BatchNorm1d(512))

    def regressor(size: int, outputs: int, act: Any) -> Any:
        stages = (
            stage(width, 2 * width, count, act) for width, count in ((16, 2), (32, 2), (64, 6), (128, 2))
        )
        head = unit(256, 64, 3, act=act), nn.Flatten(), nn.Linear(64 * (size // 32) ** 2, outputs)
        return nn.Sequential(unit(3, 16, 3, 2, act=act), *stages, *head)

    torch.manual_seed(0)
    networks = {
        "detection": (Detector(), 320, {2: "?", 3: "?"}),
        "recognition": (recognizer(), 112, {0: "None"}),
        "landmarks": (regressor(192, 212, nn.PReLU), 192, {0: "None"}),
        "genderage": (regressor(96, 3, nn.ReLU), 96, {0: "None"}),
    }
    for name, (network, size, axes) in networks.items():
        example = 2 * photos(size, 8) - 1
        named: Any = {"input_names": ["input.1"], "dynamic_axes": {"input.1": axes}}
        arguments = calibrated(network, example), (example[:1],), folder / f"{name}.onnx"
        torch.onnx.export(*arguments, opset_version=11, dynamo=False, **named)


MAKERS: dict[str, Callable[[Path], None]] = {
    each.__name__: each for each in (minilm, voice, whisper, t5, distilgpt2, yolo, faces)
}

if __name__ == "__main__":
    Path(sys.argv[2]).mkdir()
    try:
        MAKERS[sys.argv[1]](Path(sys.argv[2]))
    except UnavailableError as error:
        print(error, file=sys.stderr)
        sys.exit(FETCH_FAILED)
