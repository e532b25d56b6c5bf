"""`concentration`: from a statistic and its law to a radius."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.optimize import brentq

from esbounds import bounds
from esbounds.bounds.checked import arguments as check
from esbounds.bounds.efron_stein import FORMS, SHARP
from esbounds.bounds.method import Form
from esbounds.common.devices.programs import in_float64_on_host
from esbounds.common.noise import Purpose, key_for
from esbounds.core.statistic.proxy import (
    FiniteSupport,
    Sampler,
    Statistic,
    exact_proxies,
    simulated_proxies,
)
from esbounds.errors import InputError

_MOST_DRAWS = 10**8  # over all the variables; each is kept in memory


@dataclass(frozen=True)
class Concentration:
    """|value − E f| ≤ radius, with probability 1 − delta unless the status is `estimate`.

    V is its `variance_proxy`, E[V] its `mean_variance_proxy`, and `ys` the grid of y.
    With a `FiniteSupport` both proxies are exact, and the status is `conditional` on that law.
    """

    value: float  # f(S)
    variance_proxy: float  # V
    mean_variance_proxy: float  # E[V]
    ys: tuple[float, ...]
    radius: float
    delta: float
    status: Literal["conditional", "estimate"]


def concentration(
    statistic: Statistic,
    sample: Any,
    sampler: Sampler | FiniteSupport,
    *,
    delta: float = 0.05,
    ys: Iterable[float] | None = None,
    form: Form = "tight",
    draws: int = 256,
    seed: int = 0,
) -> Concentration:
    """How far a statistic of independent variables can be from its expectation.

    Source: Kuzborskij and Szepesvári, "Efron-Stein PAC-Bayesian Inequalities", Theorem 1.

    Args:
        statistic: a JAX function from a sample to one number, fixed before the sample was read.
            It runs in float64, on the CPU.
        sample: the variables, along the first axis, in an order that does not depend on them.
        sampler: a JAX function from a random key to a new sample of the same shape and law, for
            a simulated estimate. Or the variables' `FiniteSupport`, to enumerate all outcomes.
        delta: the probability of failure.
        ys: a grid of y, fixed before the sample was read. The default is the one y that is best
            at V = E[V].
        form: of the radius. `"sharp"` is a quarter narrower than the default.
        draws: simulated replacements of each variable.
        seed: of the simulation.

    >>> import jax.numpy as jnp
    >>> coin = FiniteSupport(values=[0, 1], probabilities=[0.5, 0.5])
    >>> found = concentration(jnp.mean, [0, 1, 1, 0, 1, 1, 1, 0], coin)
    >>> found.value, round(found.variance_proxy, 6), found.status
    (0.625, 0.0625, 'conditional')
    """
    delta, form = check.delta(delta), check.one_of("form", form, FORMS)
    grid = None if ys is None else tuple(check.each("ys", ys, check.positive))
    observed = check.finite_array("sample", sample)
    draws = int(check.up_to("draws", check.whole("draws", draws, 1), _MOST_DRAWS // len(observed)))
    seed = int(check.up_to("seed", check.whole("seed", seed, 0), 2**32 - 1))
    # One replacement moves a mean by 1/n of itself, which float32 would round away.
    with in_float64_on_host(), np.errstate(all="ignore"):
        if isinstance(sampler, FiniteSupport):
            found = exact_proxies(statistic, observed, sampler)
        else:
            key = key_for(Purpose.REPLACE, seed)
            found = simulated_proxies(statistic, observed, sampler, draws, key)
    if not np.isfinite(found).all():
        raise InputError("statistic is not finite on the sample, or on one that its law can give")
    value, proxy, mean_proxy = found
    grid = grid or (_best_y(mean_proxy * (SHARP if form == "sharp" else 1), delta),)
    radius = bounds.efron_stein_grid_radius(
        variance_proxy=proxy, kl=0, delta=delta, ys=grid, form=form
    )
    exact = isinstance(sampler, FiniteSupport)
    return Concentration(
        value, proxy, mean_proxy, grid, radius, delta, "conditional" if exact else "estimate"
    )


def _best_y(mean_proxy: float, delta: float) -> float:
    """E[V]/r, where r − ln(1 + r) = 2·ln(1/δ). It depends on the law, and not on the sample."""
    twice_x = -2 * math.log(delta)
    ratio = brentq(lambda r: r - math.log1p(r) - twice_x, 0, 2 * twice_x + 3)
    return max(mean_proxy / ratio, 1e-300)
