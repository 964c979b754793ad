"""Exports a network of many kernels, with seeded weights. compile_time.py runs this: compile_export.py NAME PATH."""

import importlib
import sys
from pathlib import Path
from typing import Any

import torch
from export import export_call, export_with_axes, loading
from models import RANDOM_WEIGHTS_SUFFIX
from torch import nn
from zoo import seeded_inputs
from zoo_networks import calibrated, first_result


def layer(forward: Any, **parts: Any) -> Any:
    made = type("Layer", (nn.Module,), {"forward": forward})()
    for name, part in parts.items():
        made.add_module(name, part)
    return made


def conv(before: int, after: int, size: int = 1, stride: int = 1) -> Any:
    filters = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    return nn.Sequential(filters, nn.BatchNorm2d(after), nn.SiLU())


def split_stage(before: int, after: int, depth: int, adds: bool) -> Any:
    """Half of the channels pass through a chain of blocks, and every result on the way is kept."""

    def forward(self: Any, x: Any) -> Any:
        kept = list(self.enter(x).chunk(2, 1))
        for block in self.blocks:
            kept.append(kept[-1] + block(kept[-1]) if adds else block(kept[-1]))
        return self.leave(torch.cat(kept, 1))

    half = after // 2
    blocks = nn.ModuleList(nn.Sequential(conv(half, half, 3), conv(half, half, 3)) for _ in range(depth))
    return layer(forward, enter=conv(before, after), blocks=blocks, leave=conv((2 + depth) * half, after))


def pyramid_pool(width: int) -> Any:
    def forward(self: Any, x: Any) -> Any:
        kept = [self.enter(x)]
        for _ in range(3):
            kept.append(nn.functional.max_pool2d(kept[-1], 5, 1, 2))
        return self.leave(torch.cat(kept, 1))

    return layer(forward, enter=conv(width, width // 2), leave=conv(2 * width, width))


def detector(widths: tuple[int, ...], classes: int = 80, bins: int = 16) -> Any:
    """At each point of each scale: a box from four distributions of distances, and the classes' scores."""

    def branches(results: int) -> Any:
        return nn.ModuleList(
            nn.Sequential(conv(width, results, 3), conv(results, results, 3), nn.Conv2d(results, results, 1))
            for width in widths
        )

    def forward(self: Any, *scales: Any) -> Any:
        raw, centers, strides = [], [], []
        for level, x in enumerate(scales):
            raw.append(torch.cat([self.boxes[level](x), self.scores[level](x)], 1).flatten(2))
            rows, columns = (torch.arange(int(size)) + 0.5 for size in x.shape[2:])
            centers.append(torch.cartesian_prod(rows, columns).flip(1).T)
            strides.append(torch.full((len(rows) * len(columns),), 8.0 * 2**level))
        boxes, scores = torch.cat(raw, 2).split([4 * bins, classes], 1)
        shares = boxes.reshape(len(boxes), 4, bins, -1).transpose(1, 2).softmax(1)
        distances = nn.functional.conv2d(shares, torch.arange(float(bins)).reshape(1, bins, 1, 1))[:, 0]
        low, high = torch.cat(centers, 1) - distances[:, :2], torch.cat(centers, 1) + distances[:, 2:]
        placed = torch.cat([(low + high) / 2, high - low], 1) * torch.cat(strides)
        return torch.cat([placed, scores.sigmoid()], 1)

    return layer(forward, boxes=branches(4 * bins), scores=branches(classes))


def yolo() -> Any:
    """The layers and widths of YOLOv8n."""

    def enlarged(x: Any) -> Any:
        return nn.functional.interpolate(x, scale_factor=2.0)

    def forward(self: Any, x: Any) -> Any:
        fine = self.down[:3](x)
        middle = self.down[3](fine)
        coarse = self.down[4:](middle)
        middle = self.neck[0](torch.cat([enlarged(coarse), middle], 1))
        fine = self.neck[1](torch.cat([enlarged(middle), fine], 1))
        middle = self.neck[2](torch.cat([self.shrink[0](fine), middle], 1))
        coarse = self.neck[3](torch.cat([self.shrink[1](middle), coarse], 1))
        return self.head(fine, middle, coarse)

    stages = (
        nn.Sequential(conv(width // 2, width, 3, 2), split_stage(width, width, depth, True))
        for width, depth in [(32, 1), (64, 2), (128, 2), (256, 1)]
    )
    neck = (split_stage(*widths, 1, False) for widths in [(384, 128), (192, 64), (192, 128), (384, 256)])
    return layer(
        forward,
        down=nn.Sequential(conv(3, 16, 3, 2), *stages, pyramid_pool(256)),
        neck=nn.ModuleList(neck),
        shrink=nn.ModuleList(conv(width, width, 3, 2) for width in (64, 128)),
        head=detector((64, 128, 256)),
    )


def main() -> None:
    name, path = sys.argv[1], Path(sys.argv[2])
    with loading(name):
        vision = importlib.import_module("torchvision.models")
    path.with_suffix(RANDOM_WEIGHTS_SUFFIX).touch()
    torch.manual_seed(0)
    if name == "maskrcnn":
        network = vision.detection.maskrcnn_resnet50_fpn(
            weights_backbone=None, min_size=320, max_size=448, box_detections_per_img=10
        )
        export_with_axes(
            network,
            lambda network, x: tuple(network([x])[0].values()),
            seeded_inputs({"x": (3, 320, 416)}),
            {"x": (3, "height", "width")},
            ("boxes", "labels", "scores", "masks"),
            path,
            "torchscript",
        )
        return
    network, size = (yolo(), 640) if name == "yolo" else (vision.densenet121(), 224)
    inputs = seeded_inputs({"x": (1, 3, size, size)})
    export_call(calibrated(network), first_result, inputs, path, output_names=["y"], dynamo=False)


if __name__ == "__main__":
    main()
