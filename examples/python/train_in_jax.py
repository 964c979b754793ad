"""Trains a small classifier of points on a spiral. Tilewright compiles both the training step and the prediction."""

from typing import Any

import jax
import jax.numpy as jnp
import tilewright.jax

ARMS, WIDTH, STEPS = 3, 64, 400


def spiral(key: Any, count: int) -> tuple[Any, Any]:
    labels, radii = jnp.arange(count) % ARMS, jax.random.uniform(key, (count,), minval=0.2)
    angles = 2 * jnp.pi * labels / ARMS + 4 * radii
    return radii[:, None] * jnp.stack([jnp.cos(angles), jnp.sin(angles)], 1), labels


def logits(layers: Any, x: Any) -> Any:
    for layer in layers[:-1]:
        x = jax.nn.relu(x @ layer["kernel"] + layer["bias"])
    return x @ layers[-1]["kernel"] + layers[-1]["bias"]


def loss(layers: Any, x: Any, labels: Any) -> Any:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits(layers, x)), labels[:, None], 1).mean()


@tilewright.jax.jit(weight_argnums=())  # these weights change in every call
def step(layers: Any, key: Any) -> Any:
    key, used = jax.random.split(key)
    gradients = jax.grad(loss)(layers, *spiral(used, 256))
    return jax.tree.map(lambda weight, gradient: weight - 0.2 * gradient, layers, gradients), key


@tilewright.jax.jit  # and these are compiled in
def predict(layers: Any, x: Any) -> Any:
    return logits(layers, x).argmax(1)


def main() -> None:
    key, test_key, *keys = jax.random.split(jax.random.key(0), 5)
    layers = [
        {"kernel": jax.random.normal(each, shape) * (2 / shape[0]) ** 0.5, "bias": jnp.zeros(shape[1])}
        for each, shape in zip(keys, [(2, WIDTH), (WIDTH, WIDTH), (WIDTH, ARMS)], strict=True)
    ]
    for _ in range(STEPS):
        layers, key = step(layers, key)
    points, labels = spiral(test_key, 1000)
    print(f"accuracy: {(predict(layers, points) == labels).mean():.3f}")


if __name__ == "__main__":
    main()
