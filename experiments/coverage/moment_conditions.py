"""The exact means of the two quantities that the sharp form and betting need to be at most 1.

    python -m experiments.coverage.moment_conditions

A count of failures cannot tell 9V/16 from V/2, since Markov's inequality wastes more than that.
Writes results/moment-conditions.json, and exits with 1 if a condition fails or a control holds.
"""

import sys

import numpy as np
from scipy import stats

from experiments.coverage.violations import RESULTS
from experiments.files import write_json

RESULT = RESULTS / "moment-conditions.json"
_QUANTILES = (np.arange(2000) + 0.5) / 2000
LAWS = {
    **{f"Bernoulli({p})": ([0.0, 1.0], [1 - p, p]) for p in (0.5, 0.2, 0.01)},
    "log-normal(1)": (stats.lognorm(1).ppf(_QUANTILES), np.full(2000, 1 / 2000)),
    "Pareto(2.5)": (stats.pareto(2.5).ppf(_QUANTILES), np.full(2000, 1 / 2000)),
}
_STAKES = 1 - np.exp(-8 / 2.0 ** np.arange(8))


def canonical_mean(share: float) -> float:
    """The largest E exp(λΔ − λ²·share·V/2), over λ and the laws, for one variable."""
    largest = 0.0
    for values, chances in (map(np.asarray, law) for law in LAWS.values()):
        gaps = values - chances @ values
        variance, sizes = chances @ gaps**2, np.logspace(-2, 2, 801)
        lam = np.r_[-sizes, sizes][:, None] / np.sqrt(variance)
        exponents = lam * gaps - lam**2 * share * (gaps**2 + variance) / 2
        largest = max(largest, float((np.exp(exponents) @ chances).max()))
    return largest


def centred_mean(share: float) -> float:
    """The same, with V from second moments about any of several centres."""
    largest = 0.0
    for values, chances in (map(np.asarray, law) for law in LAWS.values()):
        mean, sizes = chances @ values, np.logspace(-2, 2, 201)
        for centre in mean * np.array([0, 0.5, 0.9, 1.1, 2]):
            squares = (values - centre) ** 2
            lam = np.r_[-sizes, sizes][:, None] / np.sqrt(chances @ squares)
            exponents = lam * (values - mean) - lam**2 * share * (squares + chances @ squares) / 2
            largest = max(largest, float((np.exp(exponents) @ chances).max()))
    return largest


def mean_wealth(*, is_paid: bool, n: int = 1000, rate: float = 0.05) -> float:
    """The mean of Π(1 − ηℓ)/(1 − ηL) at the best η of a grid, over its size if that is paid."""
    errors = np.arange(n + 1)
    wealth = errors[:, None] * np.log1p(-_STAKES) - n * np.log1p(-_STAKES * rate)
    mean = np.exp(wealth.max(axis=1) + stats.binom.logpmf(errors, n, rate)).sum()
    return float(mean / (len(_STAKES) if is_paid else 1))


def measure() -> dict[str, dict[str, float]]:
    return {
        "conditions": {
            "9V/16": canonical_mean(9 / 16),
            "9V/16, about a centre": centred_mean(9 / 16),
            "a paid bet": mean_wealth(is_paid=True),
        },
        "controls": {
            "V/2": canonical_mean(1 / 2),
            "9/16 twice, about a centre": centred_mean((9 / 16) ** 2),
            "an unpaid bet": mean_wealth(is_paid=False),
        },
    }


if __name__ == "__main__":
    write_json(RESULT, found := measure())
    print(RESULT.read_text(), end="")
    sys.exit(not max(found["conditions"].values()) <= 1 < min(found["controls"].values()))
