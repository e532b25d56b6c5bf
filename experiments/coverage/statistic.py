"""A U-statistic on a finite support, for which `concentration` enumerates V exactly."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.random import Generator

import esbounds
from experiments.coverage.trials import DELTA


class Statistic(NamedTuple):
    truth: float  # E f
    found: esbounds.Concentration
    sharp: esbounds.Concentration


@jax.jit
def gini_mean_difference(sample: jax.Array) -> jax.Array:
    """The mean of |X_i − X_j| over the pairs i ≠ j."""
    n = len(sample)
    return jnp.abs(sample[:, None] - sample).sum() / (n * (n - 1))


def expected_gini(law: esbounds.FiniteSupport) -> float:
    return float(law.probabilities @ np.abs(law.values[:, None] - law.values) @ law.probabilities)


def gini_trial(rng: Generator, *, law: esbounds.FiniteSupport, n: int) -> Statistic:
    # V depends on the order of the sample, so the cache's key must not be sorted.
    return _enumerated(tuple(rng.choice(law.values, n, p=law.probabilities)), law)


@functools.cache
def _enumerated(sample: tuple[float, ...], law: esbounds.FiniteSupport) -> Statistic:
    found = esbounds.concentration(gini_mean_difference, sample, law, delta=DELTA)
    sharp = esbounds.concentration(gini_mean_difference, sample, law, delta=DELTA, form="sharp")
    return Statistic(expected_gini(law), found, sharp)
