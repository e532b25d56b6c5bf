"""Networks as users write them, with nothing of esbounds in them."""

import jax
import jax.numpy as jnp
from flax import linen, nnx


class ResNet(nnx.Module):
    def __init__(self, rngs, width=4, classes=2):
        self.stem = nnx.Conv(1, width, (3, 3), rngs=rngs)
        self.conv = nnx.Conv(width, width, (3, 3), rngs=rngs)
        self.norm = nnx.BatchNorm(width, momentum=0.5, rngs=rngs)
        self.drop = nnx.Dropout(0.1, rngs=rngs)
        self.out = nnx.Linear(width, classes, rngs=rngs)

    def __call__(self, x):
        h = self.stem(x[..., None])
        h = nnx.relu(h + self.norm(self.conv(h)))
        return self.out(self.drop(h.mean(axis=(1, 2))))


class Transformer(linen.Module):
    """Its output layer is tied to its embedding."""

    @linen.compact
    def __call__(self, tokens, train):
        embed = linen.Embed(4, 8)
        h = embed(tokens) + self.param("position", linen.initializers.normal(), (5, 8))
        h = h + linen.MultiHeadAttention(2, dropout_rate=0.1, deterministic=not train)(h)
        return embed.attend(linen.LayerNorm()(h).mean(axis=1))[:, :2]


class Normalised(linen.Module):
    @linen.compact
    def __call__(self, x, train):
        return linen.Dense(3)(linen.BatchNorm(use_running_average=not train, momentum=0.5)(x))


def linear(params, x):
    return x @ params["layer/w"] + params["b"]


def linear_weights(key):
    return {"layer/w": 0.1 * jax.random.normal(key, (5, 3)), "b": jnp.zeros(3)}
