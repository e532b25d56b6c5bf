"""Any weighted average ΣW_kR_k/ΣW_k of independent pairs, with W_k ≥ 0 and R_k in [0, 1].

A finite law of the weights is `support` and `probabilities`: each K values, or n × K if the
weights' laws differ. Source: Kuzborskij and Szepesvári, "Efron-Stein PAC-Bayesian Inequalities".
"""

import math
from typing import Any

import numpy as np

from esbounds.bounds import weighted
from esbounds.bounds.checked import arguments as check
from esbounds.bounds.checked.efron_stein import efron_stein_radius
from esbounds.bounds.efron_stein import FORMS, SHARP
from esbounds.bounds.method import Form
from esbounds.bounds.weighted import Laws
from esbounds.errors import InputError

_LARGEST = 1e100


def weight_sum_bound(*, mean: float, second_moment: float, n: int, delta: float) -> float:
    """Lemma 4: ΣW ≥ n·E W − √(2·ln(1/δ)·n·E W²), with probability 1 − δ, and never under 0.

    Needs independent weights that are never negative. If their laws differ, give the moments'
    averages over the n weights.

    >>> round(weight_sum_bound(mean=1, second_moment=4, n=1000, delta=0.05), 1)
    845.2
    """
    means, squares = _moments(mean, second_moment, 1)
    n, x = check.whole("n", n, 1), -math.log(check.delta(delta))
    return max(0.0, float(weighted.sum_of_weights(n * means[0], n * squares[0], x)))


def exact_variance_proxy(
    weights: Any, *, support: Any, probabilities: Any, form: Form = "tight"
) -> float:
    """The V of Theorem 6, by quadrature that errs upwards, by about 0.02%.

    With W̃_k = W_k/ΣW, and Ũ_k the same after W_k is drawn again, the tight and sharp forms' is
    Σ_k E[max(W̃_k, Ũ_k)² | W_1..W_k], and the printed one 2·Σ_k E[W̃_k² + Ũ_k² | W_1..W_k].
    The weights' order must not depend on their values. It takes some 500 passes over n × K.

    >>> round(exact_variance_proxy([2.0] * 100, support=[2.0], probabilities=[1.0]), 4)
    0.01
    """
    observed = _weights("weights", weights, dimensions=(1,))
    return _exact_proxy(observed, _laws(observed, support, probabilities), form)


def proposition_1_proxy(
    weights: Any,
    *,
    support: Any = None,
    probabilities: Any = None,
    mean: Any = None,
    second_moment: Any = None,
) -> float:
    """A sure upper bound on the tight `exact_variance_proxy`: Proposition 1, repaired.

    Σ_k E′[M_k²/(W_1 + … + W_{k−1} + M_k + N)²] + e⁻ᵘ·1[N > 0], at the best whole u, where
    M_k = max(W_k, W′_k), and N is Lemma 4's value at δ = e⁻ᵘ for the later weights.
    Give a finite law; or for any other law, its `mean` and `second_moment` (one each, or n).

    >>> round(proposition_1_proxy([1.0] * 1000, mean=1, second_moment=1), 4)
    0.0027
    """
    observed = _weights("weights", weights, dimensions=(1,))
    given = [value is not None for value in (support, probabilities, mean, second_moment)]
    if given == [True, True, False, False]:
        return weighted.proposition_1(observed, _laws(observed, support, probabilities))
    if given == [False, False, True, True]:
        moments = _moments(mean, second_moment, len(observed))
        return weighted.proposition_1_by_moments(observed, *moments)
    raise InputError("give support and probabilities, or else mean and second_moment")


def weighted_average_radius(
    weights: Any,
    *,
    support: Any,
    probabilities: Any,
    delta: float,
    y: float | None = None,
    form: Form = "tight",
) -> float:
    """Theorem 6: the weighted average is within this of its own mean, with probability 1 − δ.

    It is `efron_stein_radius` at `exact_variance_proxy`. That mean is biased, so this is no bound
    on a policy's value. The weights' order must not depend on their values, and `y` must be fixed
    before they are drawn; by default it comes from their law.

    >>> round(weighted_average_radius(
    ...     [0.0, 2.0] * 500, support=[0, 2], probabilities=[0.5, 0.5], delta=0.05), 3)
    0.166
    """
    observed = _weights("weights", weights, dimensions=(1,))
    laws = _laws(observed, support, probabilities)
    proxy = _exact_proxy(observed, laws, form)
    y = _usual_y(laws, len(observed), form) if y is None else y
    return efron_stein_radius(variance_proxy=proxy, kl=0, delta=delta, y=y, form=form)


def _exact_proxy(weights: np.ndarray, laws: Laws, form: Form) -> float:
    if check.one_of("form", form, FORMS) == "printed":
        return 2 * weighted.printed_proxy(weights, laws)
    return weighted.max_proxy(weights, laws)


def _usual_y(laws: Laws, n: int, form: Form) -> float:
    """A y from the law alone. The best is about V/9, or V/3.5 in the printed form."""
    scaled = laws.values / (laws.mean(laws.values).mean() or 1.0)
    spread = max(1.0, float(laws.mean(np.minimum(scaled, n) ** 2).mean()))
    return spread / n * {"printed": 1.0, "tight": 1 / 6, "sharp": SHARP / 6}[form]


def _weights(name: str, values: Any, *, dimensions: tuple[int, ...]) -> np.ndarray:
    array = check.finite_array(name, values, scalar=0 in dimensions)
    positive = array[array != 0]
    if array.ndim not in dimensions:
        raise InputError(f"{name} cannot have the shape {array.shape}")
    if positive.size and not 1 / _LARGEST <= positive.min() <= positive.max() <= _LARGEST:
        raise InputError(f"each of {name} must be 0, or from 1e-100 to 1e100")
    return array


def _moments(mean: Any, second_moment: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
    means = _weights("mean", mean, dimensions=(0, 1)).reshape(-1)
    squares = _weights("second_moment", second_moment, dimensions=(0, 1)).reshape(-1)
    if not {len(means), len(squares)} <= {1, n}:
        raise InputError("mean and second_moment must each be one number, or one for each weight")
    if (squares < means**2 * (1 - 1e-9)).any():
        raise InputError("second_moment must be at least the square of mean")
    return means, squares


def _laws(weights: np.ndarray, support: Any, probabilities: Any) -> Laws:
    values = np.atleast_2d(_weights("support", support, dimensions=(1, 2)))
    masses = np.atleast_2d(check.finite_array("probabilities", probabilities))
    rows_fit = {len(values), len(masses)} <= {1, len(weights)}
    if not rows_fit or values.shape[1:] != masses.shape[1:]:
        raise InputError(
            "support and probabilities must each be K numbers, or K for each weight; their "
            f"shapes are {values.shape} and {masses.shape}, for {len(weights)} weights"
        )
    sums = masses.sum(axis=1, keepdims=True)
    if masses.min() < 0 or np.abs(sums - 1).max() > 1e-6:
        raise InputError("probabilities must be at least 0, and each row of them must sum to 1")
    possible = (np.isclose(values, weights[:, None], rtol=1e-6, atol=0) & (masses > 0)).any(axis=1)
    if not possible.all():
        k = np.argmin(possible)
        raise InputError(f"weights[{k}] is {weights[k]}, which its law cannot give")
    return Laws(*np.broadcast_arrays(values, masses / sums))
