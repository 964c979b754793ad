"""The workloads of gpu_check.py, in plain torch.nn with random weights. `tiny` keeps only their structure."""

# The type checker does not follow torch, so nn.Module is unknown to it.
# mypy: allow-subclassing-any

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass
class Workload:
    model: nn.Module
    inputs: tuple[Tensor, ...]


class Matmul(nn.Module):
    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        return left @ right


class TransposedMatmul(nn.Module):
    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        return left @ right.T


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    # With the default weights the signal fades, and the result would hardly depend on the input.
    nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            convolution(inputs, width, 1),
            nn.ReLU(),
            convolution(width, width, 3, stride),
            nn.ReLU(),
            convolution(width, 4 * width, 1),
        )
        self.shortcut = nn.Identity() if inputs == 4 * width else convolution(inputs, 4 * width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


def resnet(width: int, depths: tuple[int, ...]) -> nn.Module:
    layers = [convolution(3, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    channels = width
    for stage, depth in enumerate(depths):
        for block in range(depth):
            layers.append(Bottleneck(channels, width << stage, 2 if stage and not block else 1))
            channels = 4 * width << stage
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


@dataclass(frozen=True)
class TransformerSize:
    width: int = 768
    heads: int = 12
    layers: int = 12


class Layer(nn.Module):
    def __init__(self, size: TransformerSize, norm_first: bool, causal: bool) -> None:
        super().__init__()
        width = size.width
        self.heads, self.norm_first, self.causal = size.heads, norm_first, causal
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        activation = nn.GELU("tanh" if causal else "none")
        self.feed = nn.Sequential(nn.Linear(width, 4 * width), activation, nn.Linear(4 * width, width))

    def attend(self, x: Tensor) -> Tensor:
        batch, length, width = x.shape
        q, k, v = self.project(x).reshape(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4).unbind()
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=self.causal)
        result: Tensor = self.merge(mixed.transpose(1, 2).reshape(batch, length, width))
        return result

    def forward(self, x: Tensor) -> Tensor:
        if self.norm_first:
            x = x + self.attend(self.attention_norm(x))
            x = x + self.feed(self.feed_norm(x))
        else:
            x = self.attention_norm(x + self.attend(x))
            x = self.feed_norm(x + self.feed(x))
        return x


def layers(size: TransformerSize, norm_first: bool, causal: bool = False) -> list[nn.Module]:
    return [Layer(size, norm_first, causal) for _ in range(size.layers)]


class Positions(nn.Module):
    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.randn(length, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.table


class VisionTransformer(nn.Module):
    def __init__(self, size: TransformerSize, side: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, size.width, 16, 16)
        self.token = nn.Parameter(torch.randn(1, 1, size.width))
        self.encoder = nn.Sequential(
            Positions((side // 16) ** 2 + 1, size.width), *layers(size, norm_first=True)
        )
        self.head = nn.Sequential(nn.LayerNorm(size.width), nn.Linear(size.width, 1000))

    def forward(self, image: Tensor) -> Tensor:
        patches = self.patches(image).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.token.expand(image.shape[0], -1, -1), patches], 1)
        scores: Tensor = self.head(self.encoder(tokens)[:, 0])
        return scores


class FusedAttention(nn.Module):
    def __init__(self, causal: bool) -> None:
        super().__init__()
        self.causal = causal

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        # The exporter would write any other scale as two further passes over the operands.
        result = functional.scaled_dot_product_attention(query, key, value, scale=1.0, is_causal=self.causal)
        return result.to(query.dtype)  # the TorchScript exporter makes a causal one f32


def language_model(name: str, size: TransformerSize, vocabulary: int, length: int) -> nn.Module:
    embedding = [nn.Embedding(vocabulary, size.width), Positions(length, size.width)]
    if name == "BERT-base":
        return nn.Sequential(*embedding, nn.LayerNorm(size.width), *layers(size, norm_first=False))
    head = [nn.LayerNorm(size.width), nn.Linear(size.width, vocabulary, bias=False)]
    return nn.Sequential(*embedding, *layers(size, norm_first=True, causal=True), *head)


def build(name: str, sizes: list[int], tiny: bool) -> Workload:
    """`sizes` is a matmul's rows, columns and depth, the shape of attention's operands, or a model's batch."""
    torch.manual_seed(0)
    if name in ("matmul", "transposed", "linear"):
        rows, columns, depth = sizes
        left = torch.randn(rows, depth).half()
        if name == "linear":
            return Workload(nn.Linear(depth, columns, bias=False).half(), (left,))
        if name == "transposed":
            return Workload(TransposedMatmul(), (left, torch.randn(columns, depth).half()))
        return Workload(Matmul(), (left, torch.randn(depth, columns).half()))
    if name == "two layers":
        rows, width = sizes
        # ONNX Runtime's quantizer would drop a Relu between them, even for 8-bit floats, which have a sign.
        block = nn.Sequential(nn.Linear(width, width), nn.Linear(width, width))
        return Workload(block, (torch.randn(rows, width),))
    if name.endswith("attention"):
        query, key, value = (torch.randn(sizes).half() for _ in range(3))
        return Workload(FusedAttention(name.startswith("causal")), (query * sizes[-1] ** -0.5, key, value))
    size, side, length = (TransformerSize(64, 2, 1), 32, 40) if tiny else (TransformerSize(), 224, 128)
    if name in ("BERT-base", "GPT-2"):
        vocabulary = 100 if tiny else 30522 if name == "BERT-base" else 50257
        tokens = torch.randint(vocabulary, (*sizes, length))
        return Workload(language_model(name, size, vocabulary, length).eval(), (tokens,))
    if name == "ResNet-50":
        model = resnet(8, (1, 2)) if tiny else resnet(64, (3, 4, 6, 3))
    else:
        model = VisionTransformer(size, side)
    return Workload(model.eval(), (torch.randn(*sizes, 3, side, side),))
