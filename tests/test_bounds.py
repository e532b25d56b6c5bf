import itertools
import math

import jax
import mpmath as mp
import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import seeded

from esbounds import InputError, bounds
from esbounds.bounds import binary_kl, classical, grids

RISKS = [0, 5e-324, 1e-12, 0.02, 0.5, 0.9, 1 - 1e-12, 1]
SETTINGS = list(itertools.product([0, 12.5, 1e7], [8, 30_000, 10**9], [1e-12, 0.035, 0.9]))


def assert_just_above(value, truth):
    assert truth <= value <= truth * (1 + 1e-10) + 1e-40


@pytest.mark.parametrize("q", RISKS)
@pytest.mark.parametrize("c", [1e-18, 1e-9, 1e-3, 1, 50, 1e7])
def test_kl_inverses_are_close_to_the_root(q, c):
    assert bounds.kl_inverse_upper(q, c) == pytest.approx(oracle.kl_root(q, c), rel=1e-10)
    lower = oracle.kl_root(q, c, end=0)
    assert bounds.kl_inverse_lower(q, c) == pytest.approx(lower, rel=1e-10, abs=1e-30)


@seeded
@given(st.floats(0, 1), st.floats(-18, 4))
def test_kl_inverses_never_fall_inside_the_root(q, exponent):
    c = 10**exponent
    upper, lower = bounds.kl_inverse_upper(q, c), bounds.kl_inverse_lower(q, c)
    assert 0 <= lower <= q <= upper <= 1
    assert upper == 1 or oracle.kl(q, upper) >= c
    assert lower == 0 or oracle.kl(q, lower) >= c


def test_kl_inverses_at_the_ends():
    assert bounds.kl_inverse_upper(1, 0.1) == bounds.kl_inverse_upper(0.2, math.inf) == 1
    assert bounds.kl_inverse_lower(0, 0.1) == bounds.kl_inverse_lower(0.2, math.inf) == 0
    assert bounds.kl_inverse_upper(0.3, 0) == bounds.kl_inverse_lower(0.3, 0) == 0.3


@pytest.mark.parametrize(("kl", "n", "delta"), SETTINGS)
def test_bounds_agree_with_mpmath(kl, n, delta):
    ys = [1e-12, 1e-7, 1e-2]
    for q in (0, 0.02, 1):
        value = bounds.pac_bayes_kl(empirical_risk=q, kl=kl, n=n, delta=delta)
        assert_just_above(value, oracle.pac_bayes_kl(q, kl, n, delta))
        value = bounds.bounded_loss_radius(empirical_second_moment=q, kl=kl, n=n, delta=delta)
        assert_just_above(value, oracle.theorem_5(q, kl, n, delta))
        for form in ("tight", "printed"):
            common = {"variance_proxy": q / n, "kl": kl, "delta": delta, "form": form}
            value = bounds.efron_stein_radius(**common, y=1e-7)
            assert_just_above(value, oracle.radius(q / n, kl, delta, [1e-7], form))
            value = bounds.efron_stein_grid_radius(**common, ys=ys)
            assert_just_above(value, oracle.radius(q / n, kl, delta, ys, form))


@pytest.mark.parametrize(("errors", "n"), [(0, 8), (3, 8), (17, 750), (400, 30_000)])
@pytest.mark.parametrize("delta", [1e-12, 0.035])
def test_clopper_pearson_leaves_delta_in_the_binomial_tail(errors, n, delta):
    p = mp.mpf(classical.clopper_pearson(errors, n, delta))
    tail = sum(mp.binomial(n, k) * p**k * (1 - p) ** (n - k) for k in range(errors + 1))
    assert delta * (1 - 1e-4) <= tail <= delta


@pytest.mark.parametrize(("q", "c"), [(0.02, 1e-3), (0.3, 0.05), (1e-4, 0.02), (0.9, 0.1)])
def test_training_differentiates_the_same_kl_inverse(q, c):
    value, slopes = jax.value_and_grad(binary_kl.upper_inverse, (0, 1))(q, c)
    h = mp.mpf(10) ** -15
    root = oracle.kl_root(q, c)
    expected = [(oracle.kl_root(q + h, c) - root) / h, (oracle.kl_root(q, c + h) - root) / h]
    assert float(value) == pytest.approx(root, rel=1e-5)
    assert list(map(float, slopes)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("q", "c"), [(0.0, 1e-3), (1.0, 1e-3), (0.5, 1e4)])
def test_the_gradient_is_finite_at_the_ends(q, c):
    assert np.isfinite(jax.grad(binary_kl.upper_inverse, (0, 1))(q, c)).all()


def test_the_y_grid_runs_from_one_over_n_squared_to_one_over_n():
    assert grids.y_grid(64, 4) == (2**-12, 2**-10, 2**-8, 2**-6)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("empirical_risk", 1.1),
        ("empirical_risk", math.nan),
        ("kl", -1),
        ("kl", math.inf),
        ("n", 7),
        ("n", 9.5),
        ("delta", 0),
        ("delta", 1),
        ("delta", None),
    ],
)
def test_an_argument_out_of_range_is_named(name, value):
    arguments = {"empirical_risk": 0.1, "kl": 1, "n": 100, "delta": 0.05, name: value}
    with pytest.raises(InputError, match=f"^{name} must"):
        bounds.pac_bayes_kl(**arguments)
