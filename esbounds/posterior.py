"""A factorized Gaussian over any parameter tree."""

import math
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds.numerics import Real, array_module, round_up

Params: TypeAlias = Any


class Gaussian(NamedTuple):
    """Independent normal weights. Both trees have the shape of the model's parameters."""

    mean: Params
    scale: Params

    def sample(self, key: jax.Array) -> Params:
        leaves, structure = jax.tree.flatten(self.mean)
        keys = jax.tree.unflatten(structure, jax.random.split(key, len(leaves)))
        return jax.tree.map(
            lambda mean, scale, key: mean + scale * jax.random.normal(key, mean.shape, mean.dtype),
            self.mean,
            self.scale,
            keys,
        )

    def part(self, name: str | int) -> "Gaussian":
        return Gaussian(self.mean[name], self.scale[name])

    def in_float64(self) -> "Gaussian":
        return jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), self)

    def is_proper(self) -> bool:
        finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(self))
        return finite and all(np.min(leaf) > 0 for leaf in jax.tree.leaves(self.scale))


class Shift(NamedTuple):
    """A posterior in its prior's units, in which one learning rate suits every weight."""

    offset: Params  # (μ − μ₀)/σ₀
    log_ratio: Params  # ln(σ/σ₀)

    @classmethod
    def zero(cls, prior: Gaussian) -> "Shift":
        return cls(*jax.tree.map(jnp.zeros_like, prior))

    def applied_to(self, prior: Gaussian) -> Gaussian:
        return Gaussian(
            jax.tree.map(lambda m, s, offset: m + s * offset, *prior, self.offset),
            jax.tree.map(lambda s, ratio: s * jnp.exp(ratio), prior.scale, self.log_ratio),
        )

    def kl(self) -> Real:
        return sum(jax.tree.leaves(jax.tree.map(_kl_of_leaf, self.offset, self.log_ratio)))


def exact_kl(posterior: Gaussian, prior: Gaussian) -> float:
    """KL(posterior‖prior) in float64, from the very weights given, rounded up."""
    q, p = posterior.in_float64(), prior.in_float64()
    shift = Shift(
        jax.tree.map(lambda mean, mean0, scale0: (mean - mean0) / scale0, q.mean, *p),
        jax.tree.map(lambda scale, scale0: np.log(scale / scale0), q.scale, p.scale),
    )
    # Where a scale barely moved, its term's error is absolute, not relative.
    moved = math.fsum(np.abs(leaf).sum() for leaf in jax.tree.leaves(shift.log_ratio))
    kl = float(shift.kl()) + 1e-14 * moved
    return round_up(kl) if kl else 0.0


def log_density_ratio(posterior: Gaussian, prior: Gaussian, weights: Params) -> float:
    """ln(dQ/dP) at `weights`, in float64, rounded up."""

    def terms(w: Real, mean: Real, scale: Real, mean0: Real, scale0: Real) -> np.ndarray:
        under_prior, under_posterior = ((w - mean0) / scale0) ** 2, ((w - mean) / scale) ** 2
        return np.stack([np.log(scale0 / scale), under_prior / 2, -under_posterior / 2])

    trees = weights, *posterior.in_float64(), *prior.in_float64()
    leaves = jax.tree.leaves(jax.tree.map(terms, *trees))
    # The terms cancel, so the rounding error follows their sizes and not their sum.
    return math.fsum(leaf.sum() + 1e-13 * np.abs(leaf).sum() for leaf in leaves)


def _kl_of_leaf(offset: Real, log_ratio: Real) -> Real:
    xp = array_module(offset)
    return xp.sum(offset**2 + (xp.expm1(2 * log_ratio) - 2 * log_ratio)) / 2
