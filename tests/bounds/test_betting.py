import mpmath as mp
import numpy as np
import pytest
from scipy import stats

from esbounds.bounds.means import betting


def from_every_value(values, delta):
    """The bound at the same stakes, with no relaxation to two moments."""
    etas = [mp.mpf(4) ** k / (1 + mp.mpf(4) ** k) for k in range(-3, 5)]
    cost = mp.log(len(etas) / delta) / len(values)
    means = [mp.fsum(-mp.log(1 - eta * v) for v in values) / len(values) for eta in etas]
    return min(1, *((1 - mp.exp(-g - cost)) / eta for g, eta in zip(means, etas, strict=True)))


@pytest.mark.parametrize("shape", [(0.02, 0.02), (2, 100), (100, 2), (1, 1), (0.1, 3)])
def test_two_moments_never_give_less_than_all_the_values(shape):
    values = np.random.default_rng(0).beta(*shape, 300)
    moments = values.mean(), np.mean(values**2), 300, 0.01
    upper, lower = from_every_value(values, 0.01), 1 - from_every_value(1 - values, 0.01)
    assert upper <= betting(*moments) <= upper + 0.01
    assert lower - 0.01 <= betting(*moments, "lower") <= lower


@pytest.mark.parametrize("value", [0.0, 0.03, 1.0])
def test_equal_values_cost_about_one_over_their_number(value):
    lower, upper = (betting(value, value**2, 2000, 0.01, side) for side in ("lower", "upper"))
    assert value - 7 / 2000 < lower <= value <= upper < value + 7 / 2000


@pytest.mark.parametrize(("usual", "rare"), [(0, 1), (0.1, 1), (0.5, 0), (0.2, 0.3)])
def test_it_fails_at_most_delta_of_the_time_by_exact_enumeration(usual, rare):
    shares = np.arange(41) / 40
    moments = [(usual + (rare - usual) * s, usual**2 + (rare**2 - usual**2) * s) for s in shares]
    lower, upper = np.array(
        [[betting(*m, 40, 0.1, s) for m in moments] for s in ("lower", "upper")]
    )
    for p in np.linspace(0.005, 0.995, 100):
        chances, mean = stats.binom.pmf(np.arange(41), 40, p), usual + (rare - usual) * p
        assert max(chances[upper < mean].sum(), chances[lower > mean].sum()) <= 0.1
