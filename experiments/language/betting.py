"""The betting bound with its logarithm measured exactly, as a `Method` of one's own.

The built-in one bounds that logarithm from three moments, which is loose for losses near half of
their range. This is the fairer rival there.
"""

import functools
import math

import jax
import jax.numpy as jnp

import esbounds

_LAMBDAS = {"g1": 1.0, "g2": 2.0, "g4": 4.0, "g8": 8.0}  # each stakes η = 1 − e^−λ


def _share_of_the_worst(lam: float, loss: jax.Array) -> jax.Array:
    return -jnp.log1p(math.expm1(-lam) * loss) / lam


def _bound(g1: float, g2: float, g4: float, g8: float, kl: float, n: int, delta: float) -> float:
    cost = (kl + math.log(len(_LAMBDAS) / delta)) / n
    pairs = zip(_LAMBDAS.values(), (g1, g2, g4, g8), strict=True)
    return min(math.expm1(-lam * g - cost) / math.expm1(-lam) for lam, g in pairs)


EXACT_BETTING = esbounds.Method(
    "exact-betting",
    {name: functools.partial(_share_of_the_worst, lam) for name, lam in _LAMBDAS.items()},
    {f"monte-carlo-{name}": 0.0625 for name in _LAMBDAS} | {"betting": 0.75},
    _bound,
)
