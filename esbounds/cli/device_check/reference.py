"""The built-in networks and one certificate again, in float64 NumPy.

Only the random bits come from JAX, and integers are exact on every device.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy import optimize, special

from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.measure.forward import draw_keys

Layer = Callable[[str, int, np.ndarray], np.ndarray]  # of its group's name, its depth and its input


def normals(keys: jax.Array, shape: tuple[int, ...]) -> np.ndarray:
    """For each key, the numbers that `jax.random.normal` would give if it never rounded."""
    bits = np.asarray(jax.vmap(lambda key: jax.random.bits(key, shape, "uint32"))(keys))
    return math.sqrt(2) * special.erfinv((bits >> 9) * 2.0**-22 - 1 + 2.0**-24)


def logits(params: Params, x: np.ndarray, radius: float) -> np.ndarray:
    """Of one network for all the examples, or of one for each along a first axis."""

    def layer(group: str, depth: int, h: np.ndarray) -> np.ndarray:
        own = params[group] if group == "head" else params[group][depth]
        kernel, bias = (np.asarray(own[name], np.float64) for name in ("kernel", "bias"))
        return _affine(h, kernel, bias)

    return _network(params, x, radius, layer)


def sampled_logits(
    weights: Gaussian, x: np.ndarray, rows: np.ndarray, draws: int, key: jax.Array, radius: float
) -> np.ndarray:
    """Of examples × draws, from the very noise that a certification with this key takes."""
    keys = draw_keys(key, jax.numpy.asarray(rows), jax.numpy.arange(draws)).reshape(-1, 2)
    dense = len(weights.mean.get("hidden", ())) + 1
    output_keys = jax.vmap(lambda own: jax.random.split(own, dense))(keys[:, 1])
    exact = weights.in_float64()

    def layer(group: str, depth: int, h: np.ndarray) -> np.ndarray:
        mean, scale = exact.part(group) if group == "head" else exact.part(group).part(depth)
        if group == "convolutions":
            own = jax.vmap(lambda k: jax.random.split(jax.random.fold_in(k, depth)))(keys[:, 0])
            bias, kernel = (
                mean[name] + scale[name] * normals(own[:, index], mean[name].shape)
                for index, name in enumerate(("bias", "kernel"))
            )
            return _affine(h, kernel, bias)
        deviation = np.sqrt(_affine(h**2, scale["kernel"] ** 2, scale["bias"] ** 2))
        noise = normals(output_keys[:, depth], mean["bias"].shape)
        return _affine(h, mean["kernel"], mean["bias"]) + deviation * noise

    return _network(exact.mean, x.repeat(draws, axis=0), radius, layer).reshape(len(x), draws, -1)


def cross_entropy(z: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`labels` has all the axes of `z` but its last, or broadcasts to them."""
    return special.logsumexp(z, axis=-1) - np.take_along_axis(z, labels[..., None], -1)[..., 0]


def kl(posterior: Gaussian, prior: Gaussian) -> float:
    q, s, p, t = (
        np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(tree)])
        for tree in (*posterior.in_float64(), *prior.in_float64())
    )
    return float(np.sum(np.log(t / s) + (s**2 + (q - p) ** 2) / (2 * t**2) - 0.5))


def pac_bayes_kl(error: float, draws: int, kl: float, n: int, deltas: dict[str, float]) -> float:
    """The bound on an error rate that was sampled."""

    def inverse(q: float, cost: float) -> float:
        def excess(p: float) -> float:
            return special.rel_entr([q, 1 - q], [p, 1 - p]).sum() - cost

        return optimize.brentq(excess, q, 1 - 1e-15)

    sampled = inverse(error, -math.log(deltas["monte-carlo-mean"]) / draws)
    return inverse(sampled, (kl + math.log(2 * math.sqrt(n) / deltas["pac-bayes-kl"])) / n)


def _network(like: Any, x: np.ndarray, radius: float, layer: Layer) -> np.ndarray:
    h = x.astype(np.float64)
    for depth in range(len(like.get("convolutions", ()))):
        n, height, width, _ = h.shape
        padded = np.pad(h, [(0, 0), (1, 1), (1, 1), (0, 0)])
        offsets = itertools.product(range(3), repeat=2)
        patches = np.concatenate([padded[:, i : i + height, j : j + width] for i, j in offsets], -1)
        h = layer("convolutions", depth, patches).reshape(n, height // 2, 2, width // 2, 2, -1)
        h = np.maximum(h.max(axis=(2, 4)), 0)
    h = h.reshape(len(h), -1)
    for depth in range(len(like.get("hidden", ()))):
        h = np.maximum(layer("hidden", depth, h), 0)
    return layer("head", -1, radius * h / np.sqrt(np.sum(h**2, axis=1, keepdims=True) + 1e-6))


def _affine(h: np.ndarray, kernel: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Along the last axis of h. The weights have a first axis too if `bias` has two."""
    (n, *_, inputs), outputs = h.shape, bias.shape[-1]
    flat = h.reshape(n, -1, inputs) @ kernel.reshape(-1, inputs, outputs)
    return (flat + bias.reshape(-1, 1, outputs)).reshape(*h.shape[:-1], outputs)
