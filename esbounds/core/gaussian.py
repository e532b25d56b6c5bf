"""A factorized Gaussian over any parameter tree."""

import math
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds.numerics import Real, array_module, round_up
from esbounds.errors import InputError

Params: TypeAlias = Any


class Gaussian(NamedTuple):
    """Independent normal weights. Both trees have the shape of the model's parameters.

    An array that is not stochastic has a single 0 as its scale.
    """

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
        return finite and all(np.min(s) > 0 or _is_fixed(s) for s in jax.tree.leaves(self.scale))


class Shift(NamedTuple):
    """A posterior in its prior's units, in which one learning rate suits every weight."""

    offset: Params  # (μ − μ₀)/σ₀
    log_ratio: Params  # ln(σ/σ₀)

    @classmethod
    def zero(cls, prior: Gaussian) -> "Shift":
        return cls(*jax.tree.map(jnp.zeros_like, (prior.scale, prior.scale)))

    @classmethod
    def towards(cls, mean: Params, prior: Gaussian) -> "Shift":
        def offset(to: Real, mean0: Real, scale0: Real) -> Real:
            return jnp.zeros_like(scale0) if _is_fixed(scale0) else (to - mean0) / scale0

        return cls.zero(prior)._replace(offset=jax.tree.map(offset, mean, *prior))

    def applied_to(self, prior: Gaussian) -> Gaussian:
        return Gaussian(
            jax.tree.map(lambda m, s, offset: m + s * offset, *prior, self.offset),
            jax.tree.map(lambda s, ratio: s * jnp.exp(ratio), prior.scale, self.log_ratio),
        )

    def kl(self) -> Real:
        return sum(jax.tree.leaves(jax.tree.map(_kl_of_leaf, self.offset, self.log_ratio)))


def exact_kl(posterior: Gaussian, prior: Gaussian) -> float:
    """KL(posterior‖prior) in float64, from the very weights given, rounded up."""
    q, p, _ = _stochastic_parts(posterior, prior, posterior.mean)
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

    q, p, drawn = _stochastic_parts(posterior, prior, weights)
    leaves = list(map(terms, drawn, *q, *p))
    # The terms cancel, so the rounding error follows their sizes and not their sum.
    return math.fsum(leaf.sum() + 1e-13 * np.abs(leaf).sum() for leaf in leaves)


def _stochastic_parts(
    posterior: Gaussian, prior: Gaussian, weights: Params
) -> tuple[Gaussian, Gaussian, list[np.ndarray]]:
    """As lists of arrays. No KL pays for the others, so they must be exactly the prior's."""
    kept = []
    trees = weights, *posterior.in_float64(), *prior.in_float64()
    for (path, _), *arrays in zip(
        jax.tree.leaves_with_path(weights), *map(jax.tree.leaves, trees), strict=True
    ):
        drawn, mean, scale, mean0, scale0 = arrays
        if not _is_fixed(scale0):
            kept.append(arrays)
        elif scale.any() or not (np.array_equal(mean, mean0) and np.array_equal(drawn, mean0)):
            raise InputError(
                f"{jax.tree_util.keystr(path, simple=True, separator='.')} is not stochastic, but "
                "has left the prior's value, so nothing can be certified"
            )
    drawn, mean, scale, mean0, scale0 = map(list, zip(*kept, strict=True))
    return Gaussian(mean, scale), Gaussian(mean0, scale0), drawn


def _is_fixed(scale: Real) -> bool:
    return np.ndim(scale) == 0 and bool(scale == 0)


def _kl_of_leaf(offset: Real, log_ratio: Real) -> Real:
    xp = array_module(offset)
    return xp.sum(offset**2 + (xp.expm1(2 * log_ratio) - 2 * log_ratio)) / 2
