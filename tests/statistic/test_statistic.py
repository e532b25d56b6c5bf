"""`concentration` against brute force and closed forms."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest

from esbounds import FiniteSupport, InputError, concentration

VALUES, CHANCES = [0.0, 1.0, 7.0], [0.7, 0.25, 0.05]
LAW = FiniteSupport(VALUES, CHANCES)
SAMPLE = [7.0, 0.0, 1.0, 1.0]
POINTS = [[0.0, 1.0], [0.0, -2.0], [3.0, 1.0]]

# Written with array methods, so that the brute force runs them in NumPy.
STATISTICS = {
    "mean": lambda x: x.mean(),
    "u-statistic": lambda x: abs(x[:, None] - x).mean(),
    "max": lambda x: x.max(),
    "order-matters": lambda x: (x[0] * x[3] + x[1]) / (1 + x[2] + x[3]),
    "boolean": lambda x: x.sum() > 2,
}
SCALE = 1.0


def scaled_mean(x):
    return SCALE * x.mean()


def draw_from_law(key):
    edges = jnp.cumsum(jnp.array(CHANCES))[:-1]
    return jnp.array(VALUES)[(jax.random.uniform(key, (len(SAMPLE), 1)) > edges).sum(axis=1)]


both_ways = pytest.mark.parametrize("sampler", [LAW, draw_from_law], ids=["exact", "simulated"])


def assert_exact(statistic, values, n, outcomes):
    truth = oracle.Enumeration(statistic, values, CHANCES, n)
    for outcome in outcomes:
        sample, row = [values[i] for i in outcome], truth.outcomes.index(outcome)
        found = concentration(statistic, sample, FiniteSupport(values, CHANCES))
        assert found.value == pytest.approx(truth.values[row], rel=1e-14)
        assert truth.proxies[row] <= found.variance_proxy <= truth.proxies[row] * (1 + 1e-8)
        assert truth.mean_proxy <= found.mean_variance_proxy <= truth.mean_proxy * (1 + 1e-8)


@pytest.mark.parametrize("name", STATISTICS)
def test_exact_proxies_are_those_of_the_brute_force(name):
    outcomes = [(0, 0, 0, 0), (2, 2, 2, 2), (2, 0, 1, 1), (1, 1, 0, 2), (0, 1, 2, 0)]
    assert_exact(STATISTICS[name], VALUES, 4, outcomes)


def test_exact_proxies_of_vector_valued_variables():
    def statistic(x):
        return (x[:, 0] * x[:, 1]).mean() - x[0, 0] * x[:, 1].max()

    assert_exact(statistic, POINTS, 4, [(0, 0, 0, 0), (2, 0, 1, 1), (1, 2, 2, 0)])


def test_exact_proxies_of_a_single_variable():
    assert_exact(STATISTICS["max"], VALUES, 1, [(0,), (1,), (2,)])


def test_exact_proxies_see_changes_that_float32_would_round_away():
    assert_exact(lambda x: 2.0**30 + x.mean(), VALUES, 4, [(2, 0, 1, 1)])


def test_a_coin_with_outcomes_for_several_batches_has_the_closed_form():
    sample, p = np.arange(14) % 3 == 0, 0.2
    found = concentration(jnp.mean, sample, FiniteSupport([0, 1], [1 - p, p]))
    proxy = ((sample - p) ** 2 + p * (1 - p)).sum() / 14**2
    assert found.variance_proxy == pytest.approx(proxy, rel=1e-8)
    assert found.mean_variance_proxy == pytest.approx(2 * p * (1 - p) / 14, rel=1e-8)


def test_a_value_of_probability_zero_is_never_evaluated():
    def statistic(x):
        return jnp.log1p(x).sum()

    padded = FiniteSupport([-1.0, *VALUES], [0, *CHANCES])
    assert concentration(statistic, SAMPLE, padded) == concentration(statistic, SAMPLE, LAW)


@pytest.mark.parametrize("n", [4, 100])
def test_a_law_with_one_value_has_no_variance(n):
    found = concentration(jnp.mean, [2.0] * n, FiniteSupport([2.0], [1]))
    assert found.variance_proxy == found.mean_variance_proxy == 0
    assert 0 < found.radius < 1e-100


def test_simulated_proxies_of_a_normal_mean_have_the_closed_form():
    n, draws = 16, 2048
    sample = 2 * np.random.default_rng(0).normal(size=n)
    found = concentration(jnp.mean, sample, lambda key: jax.random.normal(key, (n,)), draws=draws)
    # (x − Z)² has mean x² + 1 and variance 4x² + 2, and (Z − Z′)² has mean 2 and variance 8.
    proxy_error = math.sqrt((4 * sample**2 + 2).sum() / draws) / n**2
    mean_error = math.sqrt(8 * n / draws) / n**2
    assert found.value == pytest.approx(sample.mean(), rel=1e-13)
    assert found.variance_proxy == pytest.approx((sample**2 + 1).sum() / n**2, abs=4 * proxy_error)
    assert found.mean_variance_proxy == pytest.approx(2 / n, abs=4 * mean_error)


def test_simulated_proxies_agree_with_exact_ones_where_the_order_matters():
    """Conditioning on the wrong variables would move V by far more than the tolerance."""
    statistic = STATISTICS["order-matters"]
    exact = concentration(statistic, SAMPLE, LAW)
    simulated = concentration(statistic, SAMPLE, draw_from_law, draws=2**17)
    assert simulated.value == pytest.approx(exact.value, rel=1e-14)
    assert simulated.variance_proxy == pytest.approx(exact.variance_proxy, rel=0.05)
    assert simulated.mean_variance_proxy == pytest.approx(exact.mean_variance_proxy, rel=0.05)
    assert (exact.status, simulated.status) == ("conditional", "estimate")


def test_whole_numbers_in_the_sample_do_not_truncate_real_replacements():
    found = concentration(jnp.sum, [0, 0], lambda key: jax.random.uniform(key, (2,)), draws=2**14)
    assert found.variance_proxy == pytest.approx(2 / 3, rel=0.05)


def test_the_seed_decides_the_simulation():
    first, again, other = (
        concentration(jnp.mean, SAMPLE, draw_from_law, seed=s) for s in (3, 3, 4)
    )
    assert first == again
    assert first.variance_proxy != other.variance_proxy


@pytest.mark.parametrize("form", ["tight", "printed"])
@pytest.mark.parametrize("ys", [None, (0.01, 0.5)])
def test_the_radius_is_theorem_1_at_the_reported_proxy(ys, form):
    found = concentration(jnp.mean, SAMPLE, LAW, delta=0.01, ys=ys, form=form)
    truth = oracle.radius(found.variance_proxy, 0, 0.01, ys or found.ys, form)
    assert truth <= found.radius <= truth * (1 + 1e-10)
    assert found.delta == 0.01
    assert ys in (None, found.ys)


@both_ways
def test_the_default_y_does_not_depend_on_the_sample(sampler):
    one, other = (concentration(jnp.max, sample, sampler) for sample in (SAMPLE, [0.0] * 4))
    assert one.variance_proxy != other.variance_proxy
    assert one.ys == other.ys


@pytest.mark.parametrize("delta", [1e-12, 0.05, 0.9])
def test_the_default_y_is_the_best_at_the_mean_proxy(delta):
    found = concentration(jnp.mean, SAMPLE, LAW, delta=delta)
    (y,) = found.ys
    below, at, above = (
        oracle.radius(found.mean_variance_proxy, 0, delta, [y * factor], "tight")
        for factor in (0.999, 1, 1.001)
    )
    assert at < min(below, above)


@both_ways
def test_a_change_to_what_the_statistic_closes_over_is_seen(sampler, monkeypatch):
    before = concentration(scaled_mean, SAMPLE, sampler)
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    after = concentration(scaled_mean, SAMPLE, sampler)
    assert after.value == pytest.approx(3 * before.value)
    assert after.variance_proxy == pytest.approx(9 * before.variance_proxy)
    assert after.radius == pytest.approx(3 * before.radius)


@both_ways
@pytest.mark.parametrize("enabled", [False, True])
def test_the_callers_x64_setting_survives_a_result_and_an_error(sampler, enabled):
    with jax.enable_x64(enabled):
        concentration(jnp.mean, SAMPLE, sampler)
        assert jax.config.jax_enable_x64 == enabled
        with pytest.raises(InputError):
            concentration(jnp.sort, SAMPLE, sampler)
        assert jax.config.jax_enable_x64 == enabled
    assert jnp.ones(1).dtype == jnp.float32


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"statistic": None}, "statistic must be a function"),
        ({"statistic": lambda: 0.0}, "statistic must be a function of one argument"),
        ({"statistic": lambda x: np.asarray(x).mean()}, "statistic must .* with jax.numpy"),
        ({"statistic": lambda x: 1.0 if x[0] > 0 else 0.0}, "statistic must .* with jax.numpy"),
        ({"statistic": jnp.sort}, "statistic must return one real number"),
        ({"statistic": lambda x: (x[0], x[1])}, "statistic must return one real number"),
        ({"statistic": lambda x: None}, "statistic must return one real number"),
        ({"statistic": lambda x: 1j * x.sum()}, "statistic must return one real number"),
        ({"statistic": lambda x: jnp.log(x).sum()}, "statistic is not finite"),
        # Finite on the sample itself, but not when every variable is 0.
        ({"statistic": lambda x: 1 / x.sum()}, "statistic is not finite"),
        ({"statistic": lambda x: 1 / x.sum(), "sampler": draw_from_law}, "statistic is not finite"),
        ({"sample": []}, "sample must be a non-empty array"),
        ({"sample": 1.0}, "sample must be a non-empty array"),
        ({"sample": None}, "sample must be a non-empty array"),
        ({"sample": np.ma.masked_equal([0.0, 1.0], 1)}, "sample has masked"),
        ({"sample": ["a", "b"]}, "sample must be a non-empty array of real numbers"),
        ({"sample": [[0.0], [0.0, 1.0]]}, "sample must be a rectangular array"),
        ({"sample": [0.0, math.nan]}, "sample must be finite, and holds a NaN"),
        ({"sample": [0.0, math.inf]}, "sample must be finite, and holds a NaN or an infinity"),
        ({"sample": [0.0, 1.0, 2.0]}, r"sample\[2\] is 2.0, which is not in the support"),
        ({"sample": [[0.0, 1.0]]}, "sample holds variables of shape"),
        ({"sampler": FiniteSupport(VALUES, [0.5, 0.5, 0])}, r"sample\[0\] .* not in the support"),
        ({"sample": [0.0] * 50}, r"sampler has 3\^50 outcomes"),
        ({"sampler": None}, "sampler must be a function"),
        ({"sampler": lambda key: np.random.default_rng(0).normal(size=4)}, "sampler must"),
        ({"sampler": VALUES}, "sampler must be a function"),
        ({"sampler": jax.random.normal}, r"sampler must return .* shape \(4,\)"),
        *[({"delta": value}, "delta must") for value in (0, 1, math.nan, None)],
        *[({"ys": value}, "(each of )?ys must") for value in ([], [0], [math.inf], 0.1)],
        *[({"draws": value}, "draws must") for value in (0, 2.5, math.inf, None)],
        *[({"seed": value}, "seed must") for value in (-1, 0.5, 2**32, None)],
        ({"form": "loose"}, "form must"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=f"^{message}"):
        concentration(**{"statistic": jnp.mean, "sample": SAMPLE, "sampler": LAW} | changes)


@pytest.mark.parametrize(
    ("values", "probabilities", "message"),
    [
        ([], [], "values must be a non-empty array"),
        (["a", "b"], [0.5, 0.5], "values must be a non-empty array of real numbers"),
        ([0, math.nan], [0.5, 0.5], "values must be finite"),
        ([1, 1], [0.5, 0.5], "values must be distinct"),
        ([[1, 2], [1, 2]], [0.5, 0.5], "values must be distinct"),
        ([0, 1], None, "probabilities must"),
        ([0, 1], {0: 0.3, 1: 0.7}, "probabilities must"),  # its keys would pass for a law
        ([0, 1], [1], "probabilities must be 2 numbers"),
        ([0, 1], [0.5, 0.4], "probabilities must .* sum to 1"),
        ([0, 1], [1.5, -0.5], "each of probabilities must"),
        ([0, 1], [1, math.nan], "each of probabilities must"),
    ],
)
def test_a_bad_support_is_named(values, probabilities, message):
    with pytest.raises(InputError, match=f"^{message}"):
        FiniteSupport(values, probabilities)


def test_integers_do_not_wrap_around():
    law = FiniteSupport([0, 200_000], [0.5, 0.5])
    found = concentration(lambda x: jnp.mean(x**4), [0, 200_000], law)
    assert found.value == pytest.approx(8e20)
