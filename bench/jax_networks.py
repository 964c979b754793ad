"""ResNet-50, ViT-B/16 and GPT-2 in Flax, with the layers that their ONNX forms in models.py have, and seeded weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from models import IMAGE_SIZE, TOKENS

CLASSES = 1000
compact: Callable[[Callable[..., Any]], Callable[..., Any]] = nn.compact


def convolve(x: Any, width: int, size: int, stride: int = 1) -> Any:
    x = nn.Conv(width, (size, size), stride, padding=size // 2, use_bias=False)(x)
    return nn.BatchNorm(use_running_average=True)(x)


class ResNet(nn.Module):  # type: ignore[misc]
    depths: tuple[int, ...] = (3, 4, 6, 3)
    width: int = 64

    @compact
    def __call__(self, x: Any) -> Any:
        x = nn.max_pool(nn.relu(convolve(x, self.width, 7, 2)), (3, 3), (2, 2), ((1, 1), (1, 1)))
        for stage, depth in enumerate(self.depths):
            for block in range(depth):
                width, stride = self.width << stage, 2 if stage and not block else 1
                y = nn.relu(convolve(nn.relu(convolve(x, width, 1)), width, 3, stride))
                y = convolve(y, 4 * width, 1)
                x = nn.relu(y + (x if block else convolve(x, 4 * width, 1, stride)))
        return nn.Dense(CLASSES)(x.mean((1, 2)))


def attend_to_all(x: Any, heads: int) -> Any:
    return nn.MultiHeadDotProductAttention(heads)(x)


def attend_to_earlier(x: Any, heads: int) -> Any:
    parts = jnp.split(nn.Dense(3 * x.shape[-1])(x), 3, -1)
    query, key, value = (part.reshape(*x.shape[:2], heads, -1) for part in parts)
    return nn.Dense(x.shape[-1])(
        jax.nn.dot_product_attention(query, key, value, is_causal=True).reshape(x.shape)
    )


def transform(
    x: Any, layers: int, heads: int, attend: Callable[..., Any], activation: Callable[..., Any]
) -> Any:
    width = x.shape[-1]
    for _ in range(layers):
        x += attend(nn.LayerNorm()(x), heads)
        hidden = activation(nn.Dense(4 * width)(nn.LayerNorm()(x)))
        x += nn.Dense(width)(hidden)
    return nn.LayerNorm()(x)


class ViT(nn.Module):  # type: ignore[misc]
    layers: int = 12
    width: int = 768
    heads: int = 12

    @compact
    def __call__(self, x: Any) -> Any:
        x = nn.Conv(self.width, (16, 16), 16)(x).reshape(x.shape[0], -1, self.width)
        first = self.param("class_token", nn.initializers.zeros, (1, 1, self.width))
        x = jnp.concatenate([jnp.tile(first, (x.shape[0], 1, 1)), x], 1)
        x += self.param("positions", nn.initializers.zeros, x.shape[1:])
        x = transform(x, self.layers, self.heads, attend_to_all, partial(nn.gelu, approximate=False))
        return nn.Dense(CLASSES)(x[:, 0])


class Decoder(nn.Module):  # type: ignore[misc]
    layers: int = 12
    width: int = 768
    heads: int = 12
    vocabulary: int = 50257

    @compact
    def __call__(self, tokens: Any) -> Any:
        embedding = nn.Embed(self.vocabulary, self.width)
        x = embedding(tokens) + nn.Embed(1024, self.width)(jnp.arange(tokens.shape[1]))
        return embedding.attend(transform(x, self.layers, self.heads, attend_to_earlier, nn.gelu))


NETWORKS: dict[str, Any] = {"resnet50": ResNet, "vit": ViT, "gpt2": Decoder}


@dataclass
class Network:
    apply: Callable[..., Any]
    weights: Any
    example: Any


def seeded_weights(module: Any, example: Any) -> Any:
    """Flax starts biases at 0 and scales at 1, which would hide a mistake in them and let the compiler drop them."""
    generator = np.random.default_rng(0)

    def draw(path: Any, like: Any) -> Any:
        noise, name = generator.standard_normal(like.shape, np.float32), path[-1].key
        if name == "kernel":
            splits_heads = path[-2].key in ("query", "key", "value")
            return jnp.asarray(
                noise / (like.shape[0] if splits_heads else like.size // like.shape[-1]) ** 0.5
            )
        return jnp.asarray(0.1 * noise + (name in ("scale", "var")))

    return jax.tree.map_with_path(draw, jax.eval_shape(module.init, jax.random.key(0), example))


def load(name: str, size: int | None = None, **sizes: Any) -> Network:
    """`size` is that of the image or of the text, and the other sizes are the network's."""
    module, generator = NETWORKS[name](**sizes), np.random.default_rng(1)
    if name == "gpt2":
        example = jnp.asarray(generator.integers(0, module.vocabulary, (1, size or TOKENS), np.int32))
    else:
        example = jnp.asarray(
            generator.standard_normal((1, size or IMAGE_SIZE, size or IMAGE_SIZE, 3), np.float32)
        )
    return Network(module.apply, seeded_weights(module, example), example)
