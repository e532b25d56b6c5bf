"""A statistic's variance proxy V and its mean: exactly on a finite support, or by simulation."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds.checked import arguments as check
from esbounds.errors import InputError

Statistic = Callable[[jax.Array], Any]

_VALUES_PER_BATCH = 2**16  # a statistic such as a U-statistic may square this
_MOST_OUTCOMES = 2**22
_OUTWARD = 1 + 1e-9
Sampler = Callable[[jax.Array], Any]


def samples_per_batch(sample: np.ndarray) -> int:
    return max(1, _VALUES_PER_BATCH // sample.size)


def check_scalar(statistic: Statistic, sample: np.ndarray) -> None:
    found = traced("statistic", statistic, sample)
    if getattr(found, "shape", None) != () or found.dtype.kind == "c":
        raise InputError(f"statistic must return one real number, not {found}")


def traced(name: str, function: Callable[[Any], Any], argument: Any) -> Any:
    try:
        return jax.eval_shape(function, argument)
    except (TypeError, ValueError, IndexError) as error:  # JAX's tracing errors among them
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{name} must be a function of one argument, written with jax.numpy: {cause}"
        ) from error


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


def _with_jax(drawn: Any) -> Any:
    """The draw, if it comes from its key. Other randomness would be frozen into the program."""
    if not isinstance(drawn, jax.core.Tracer):
        raise TypeError("what it returns does not come from its key")
    return drawn


def simulated_proxies(
    statistic: Statistic, sample: np.ndarray, sampler: Sampler, draws: int, key: jax.Array
) -> tuple[float, float, float]:
    """f(S), V and E[V]. The last reads nothing of the sample, so it can place y."""
    drawn = traced("sampler", lambda own: _with_jax(sampler(own)), key)
    if getattr(drawn, "shape", None) != sample.shape:
        raise InputError(f"sampler must return an array of the sample's shape {sample.shape}")
    check_scalar(statistic, sample)
    n = len(sample)
    positions = jnp.arange(n).reshape(n, *[1] * (sample.ndim - 1))

    def squared_changes(index: jax.Array) -> jax.Array:
        k = index % n
        keys = jax.random.split(jax.random.fold_in(key, index))
        fresh, spare = (sampler(own).astype(sample.dtype) for own in keys)

        def squared_change(variables: jax.Array) -> jax.Array:
            replaced = variables.at[k].set(spare[k])
            return (jnp.float64(statistic(variables)) - jnp.float64(statistic(replaced))) ** 2

        observed_up_to_k = jnp.where(positions <= k, sample, fresh)
        return jax.vmap(squared_change)(jnp.stack([observed_up_to_k, fresh]))

    total = n * draws
    size = min(total, samples_per_batch(sample))
    batches = jnp.arange(-(-total // size) * size).reshape(-1, size)  # whole, to compile once
    changes = np.asarray(jax.lax.map(jax.vmap(squared_changes), batches)).reshape(-1, 2)
    proxy, mean_proxy = changes[:total].sum(axis=0) / draws
    return float(statistic(jnp.asarray(sample))), float(proxy), float(mean_proxy)
