"""The built-in MLP and CNN as plain JAX with fixed weights: what the benchmark compares with."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

OPTIMISER = optax.adam(1e-4)
RADIUS = 4.0


def convolved(params: Any, x: jax.Array) -> jax.Array:
    for layer in params.get("convolutions", {}).values():
        x = x.reshape(*x.shape[:3], -1)
        axes = "NHWC", "HWIO", "NHWC"
        x = jax.lax.conv_general_dilated(x, layer["kernel"], (1, 1), "SAME", dimension_numbers=axes)
        n, height, width, _ = x.shape
        x = x.reshape(n, height // 2, 2, width // 2, 2, -1).max(axis=(2, 4))
        x = jax.nn.relu(x + layer["bias"])
    return x.reshape(len(x), -1)


def logits(params: Any, x: jax.Array, tile: int | None = None) -> jax.Array:
    """The network's logits. With a `tile`, the convolutions take so many examples at a time."""
    if tile:
        h = jax.lax.map(lambda one: convolved(params, one[None])[0], x, batch_size=tile)
    else:
        h = convolved(params, x)
    for layer in params["hidden"].values():
        h = jax.nn.relu(h @ layer["kernel"] + layer["bias"])
    h *= RADIUS * jax.lax.rsqrt(jnp.sum(h**2, axis=1, keepdims=True) + 1e-6)
    return h @ params["head"]["kernel"] + params["head"]["bias"]


@jax.jit(static_argnums=3)
@jax.default_matmul_precision("highest")  # as a certificate needs
def errors(params: Any, x: jax.Array, y: jax.Array, tile: int | None = None) -> jax.Array:
    return jnp.sum(logits(params, x, tile).argmax(axis=1) != y)


@jax.jit(donate_argnums=0)
def step(state: Any, x: jax.Array, y: jax.Array) -> Any:
    def loss(params: Any) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(logits(params, x), y).mean()

    params, optimiser = state
    updates, optimiser = OPTIMISER.update(jax.grad(loss)(params), optimiser)
    return optax.apply_updates(params, updates), optimiser
