"""The PyTorch side of zoo.py: each model as a network, and a function that calls it on the model's inputs."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from zoo import ZOO

Call = Callable[..., Any]  # takes the network, then the inputs in order


def pretrained(kind: str, name: str) -> Any:
    import transformers

    return getattr(transformers, kind).from_pretrained(ZOO[name].repository)


def calibrated(network: Any) -> Any:
    """BatchNorm statistics come from seeded images. Without them the activations fade to nothing."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        network.train()(torch.randn(8, 3, 224, 224))
    return network


def from_timm(architecture: str, **settings: Any) -> Any:
    import timm

    return timm.create_model(architecture, pretrained=False, **settings)


def shufflenet() -> Any:
    return calibrated(importlib.import_module("torchvision.models").shufflenet_v2_x1_0())


def unet(widths: tuple[int, ...] = (32, 64, 128, 256), classes: int = 2) -> Any:
    def block(before: int, after: int) -> Any:
        halves = (
            (nn.Conv2d(channels, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU())
            for channels in (before, after)
        )
        return nn.Sequential(*(layer for half in halves for layer in half))

    def forward(self: Any, x: Any) -> Any:
        skips = [self.down[0](x)]
        for down in self.down[1:]:
            skips.append(down(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for enlarge, up in zip(self.enlarge, self.up, strict=True):
            x, skip = enlarge(x), skips.pop()
            x = nn.functional.pad(x, [0, skip.shape[3] - x.shape[3], 0, skip.shape[2] - x.shape[2]])
            x = up(torch.cat([skip, x], 1))
        return self.head(x)

    network = type("UNet", (nn.Module,), {"forward": forward})()
    network.down = nn.ModuleList(map(block, (3, *widths), widths))
    network.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
    network.up = nn.ModuleList(block(2 * width, width) for width in widths[-2::-1])
    network.head = nn.Conv2d(widths[0], classes, 1)
    return calibrated(network)


def tagger() -> Any:
    lstm = nn.LSTM(256, 256, num_layers=2, bidirectional=True, batch_first=True)
    return nn.ModuleDict({"embed": nn.Embedding(20000, 256), "lstm": lstm, "head": nn.Linear(512, 32)})


def decode_step(network: Any, input_ids: Any, attention_mask: Any, position_ids: Any, *past: Any) -> Any:
    import transformers

    cache = transformers.DynamicCache(config=network.config)
    for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
        layer.lazy_initialization(keys, values)
        layer.keys, layer.values = keys, values
    result = network(
        input_ids, past_key_values=cache, attention_mask=attention_mask, position_ids=position_ids
    )
    return result.logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def transcribe(network: Any, input_ids: Any, states: Any) -> Any:
    return network.proj_out(
        network.model.decoder(input_ids, encoder_hidden_states=states, use_cache=False)[0]
    )


def first_result(network: Any, *inputs: Any) -> Any:
    result = network(*inputs)
    return result if isinstance(result, torch.Tensor) else result[0]


NETWORKS: dict[str, tuple[str | Callable[[], Any], Call]] = {
    "distilgpt2": ("GPT2LMHeadModel", decode_step),
    "bert-base": ("BertModel", first_result),
    "t5-small": ("T5ForConditionalGeneration", lambda network, *text: network(*text, use_cache=False)[0]),
    "vit-base": ("ViTForImageClassification", first_result),
    "dinov2-small": ("Dinov2Model", first_result),
    "detr-resnet-50": ("DetrForObjectDetection", lambda network, x: network(x)[:2]),
    "whisper-tiny-encoder": ("WhisperModel", lambda network, x: network.encoder(x)[0]),
    "whisper-tiny-decoder": ("WhisperForConditionalGeneration", transcribe),
    # At its usual 1e-6, the layer scale would hide every block's result.
    "convnext": (lambda: from_timm("convnext_tiny", ls_init_value=0.5), first_result),
    "swin": (lambda: from_timm("swin_tiny_patch4_window7_224"), first_result),
    "shufflenet": (shufflenet, first_result),
    "unet": (unet, first_result),
    "lstm": (tagger, lambda network, ids: network.head(network.lstm(network.embed(ids))[0])),
}


def load(name: str) -> tuple[Any, Call]:
    source, call = NETWORKS[name]
    torch.manual_seed(0)
    return pretrained(source, name) if isinstance(source, str) else source(), call
