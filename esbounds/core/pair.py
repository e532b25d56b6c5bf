"""A user's prior and posterior as they are evaluated, with every move paid for by the KL."""

import logging
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.core.gaussian import (
    FIXED,
    Gaussian,
    check_alike,
    check_factorized,
    checked_gaussian,
    is_float,
    name_of,
)
from esbounds.core.rotation import is_rotated
from esbounds.errors import InputError

_log = logging.getLogger(__name__)


class Pair(NamedTuple):
    posterior: Gaussian
    prior: Gaussian

    def part(self, name: str) -> "Pair":
        return Pair(self.posterior.part(name), self.prior.part(name))


def checked_pair(posterior: Any, prior: Any, dtype: Any = np.float32) -> Pair:
    """The posterior and the prior in the type they are evaluated in. Refuses an infinite KL."""
    posterior = _rounded(posterior, "the posterior", dtype)
    prior = _rounded(prior, "the prior", dtype)
    check_alike(posterior.mean, "the posterior", prior.mean, "the prior")
    check_factorized(prior, "the prior")
    names = [name_of(path) for path, _ in jax.tree.leaves_with_path(prior.mean)]
    leaves = map(jax.tree.leaves, (*posterior.marginals(), *prior))
    for name, mean, scale, mean0, scale0 in zip(names, *leaves, strict=True):
        if is_float(mean) != is_float(mean0):
            raise InputError(f"{name} holds floats in only one of the posterior and the prior")
        if np.any((scale0 > 0) & (scale == 0)):
            raise InputError(
                f"the posterior gives {name} a scale of 0 in float32 where the prior does not, so "
                "the KL is infinite"
            )
        if np.any((scale0 == 0) & ((scale > 0) | differ(mean, mean0))):
            why = "has a scale of 0 in the prior" if is_float(mean0) else "is not of floats"
            raise InputError(
                f"{name} {why}, so no KL pays for it, but the posterior has moved it or given it a "
                "scale. Keep the prior's value, or make it stochastic in both"
            )
    if not any(np.any(scale) for scale in jax.tree.leaves(prior.scale)):
        raise InputError("every scale is 0, so there is no posterior")
    means = map(jax.tree.leaves, (posterior.mean, prior.mean))
    if not any(map(np.any, map(differ, *means))):
        _log.warning(
            "the posterior has exactly the prior's mean. If that mean was trained on these "
            "examples, the certificates are false: the prior must be from before training"
        )
    return Pair(posterior, prior)


def _rounded(given: Any, what: str, dtype: Any) -> Gaussian:
    """A checked Gaussian of this type, with a scale for each weight."""
    means, scales = checked_gaussian(given, what)

    def scale_of(mean: Any, scale: Any) -> Any:
        if is_rotated(scale):
            return jax.tree.map(lambda array: np.array(array, dtype), scale)
        return np.full(np.shape(mean), scale, dtype) if is_float(mean) else FIXED

    with np.errstate(over="ignore"):
        rounded = Gaussian(
            jax.tree.map(lambda mean: np.array(mean, dtype) if is_float(mean) else mean, means),
            jax.tree.map(scale_of, means, scales),
        )
    return checked_gaussian(rounded, f"{what}, in {np.dtype(dtype)},")


def differ(one: Any, other: Any) -> np.ndarray:
    if isinstance(one, jax.Array) and jnp.issubdtype(one.dtype, jax.dtypes.prng_key):
        return np.asarray(one != other)
    return np.asarray(np.asarray(one) != np.asarray(other))
