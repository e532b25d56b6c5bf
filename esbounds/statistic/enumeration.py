"""V and E[V] exactly, from the statistic's value on every possible sample."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds.checked import arguments as check
from esbounds.errors import InputError
from esbounds.statistic.arguments import Statistic, check_scalar, samples_per_batch

_MOST_OUTCOMES = 2**22
_OUTWARD = 1 + 1e-9


@dataclass(frozen=True, eq=False)
class FiniteSupport:
    """The law of one variable: distinct `values` (numbers or arrays), and their `probabilities`."""

    values: Any
    probabilities: Any

    def __post_init__(self) -> None:
        values = check.finite_array("values", self.values)
        weights = np.array(check.each("probabilities", self.probabilities, check.unit))
        if len(weights) != len(values) or abs(weights.sum() - 1) > 1e-9:
            raise InputError(
                f"probabilities must be {len(values)} numbers, one for each of values, that sum "
                f"to 1; there are {len(weights)}, and they sum to {weights.sum()}"
            )
        if len(np.unique(values, axis=0)) < len(values):
            raise InputError("values must be distinct")
        object.__setattr__(self, "values", values[weights > 0])
        object.__setattr__(self, "probabilities", weights[weights > 0] / weights.sum())


def exact_proxies(
    statistic: Statistic, sample: np.ndarray, law: FiniteSupport
) -> tuple[float, float, float]:
    """f(S), V and E[V]."""
    n, size, p = len(sample), len(law.values), law.probabilities
    if size**n > _MOST_OUTCOMES:
        raise InputError(
            f"sampler has {size}^{n} outcomes, and at most {_MOST_OUTCOMES:,} can be enumerated; "
            "give a function of a key, for an estimate"
        )
    observed = _positions_in(law.values, sample)
    check_scalar(statistic, law.values[observed])
    table = _on_every_outcome(statistic, law.values, n)
    proxy = mean_proxy = 0.0
    start = 0  # the number of the observed X_1, ..., X_(k−1), as digits in base `size`
    for k, own in enumerate(observed):
        before, after = _joint(p, k), _joint(p, n - k - 1)
        outcomes = table.reshape(len(before), size, len(after))
        proxy += p @ (outcomes[start] - outcomes[start, own]) ** 2 @ after
        # Two independent copies differ by twice the variance, in mean square.
        shifted = outcomes - outcomes[:, :1]
        centred = shifted - np.einsum("bxa,x->ba", shifted, p)[:, None]
        mean_proxy += 2 * before @ (centred**2 @ after) @ p
        start = start * size + own
    return float(table[start]), float(proxy) * _OUTWARD, float(mean_proxy) * _OUTWARD


def _on_every_outcome(statistic: Statistic, values: np.ndarray, n: int) -> np.ndarray:
    """The statistic of each possible sample.

    Not jitted: a cached program would outlive a change to what the statistic closes over.
    """
    size, step = len(values), samples_per_batch(values[np.zeros(n, int)])
    places = size ** np.arange(n - 1, -1, -1)
    batches = (np.arange(first, min(first + step, size**n)) for first in range(0, size**n, step))
    samples = (jnp.asarray(values[numbers[:, None] // places % size]) for numbers in batches)
    return np.concatenate([jax.vmap(statistic)(batch) for batch in samples], dtype=np.float64)


def _joint(probabilities: np.ndarray, count: int) -> np.ndarray:
    return functools.reduce(np.kron, [probabilities] * count, np.ones(1))


def _positions_in(values: np.ndarray, sample: np.ndarray) -> np.ndarray:
    if values.shape[1:] != sample.shape[1:]:
        raise InputError(
            f"sample holds variables of shape {sample.shape[1:]}, "
            f"but the support's values have {values.shape[1:]}"
        )
    matches = (sample[:, None] == values).reshape(len(sample), len(values), -1).all(axis=2)
    if not matches.any(axis=1).all():
        row = np.argmin(matches.any(axis=1))
        raise InputError(
            f"sample[{row}] is {sample[row]}, which is not in the support; "
            "they are compared exactly, so give both in the same precision"
        )
    return matches.argmax(axis=1)
