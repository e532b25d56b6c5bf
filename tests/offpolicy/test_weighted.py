"""The functions for any weighted average, against enumeration."""

import math

import numpy as np
import offpolicy_oracle as exact
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import seeded

from esbounds.errors import InputError
from esbounds.offpolicy import (
    exact_variance_proxy,
    proposition_1_proxy,
    weight_sum_bound,
    weighted_average_radius,
)

SKEWED = [(0.5, 0.8), (3.0, 0.2)]
WITH_ZERO = [(0.0, 0.6), (1.0, 0.3), (7.0, 0.1)]
WIDE = [(1e-50, 0.5), (1.0, 0.3), (1e50, 0.2)]
UNEQUAL = [WITH_ZERO, [(2.0, 0.5), (0.1, 0.5), (9.0, 0.0)], [(0.0, 0.1), (40.0, 0.2), (3.0, 0.7)]]
SAMPLES = {
    "one weight": ([3.0], [SKEWED]),
    "equal laws": ([0.5, 3.0, 0.5, 0.5, 3.0, 0.5], [SKEWED] * 6),
    "unequal laws": ([1.0, 0.1, 40.0, 0.0, 2.0, 3.0], UNEQUAL * 2),
    "zeros": ([0.0, 0.0, 7.0, 0.0, 1.0], [WITH_ZERO] * 5),
    "only zeros seen": ([0.0] * 4, [WITH_ZERO] * 4),
    "only zeros possible": ([0.0] * 3, [[(0.0, 1.0)]] * 3),
    "100 orders, rising": ([1e-50, 1e-50, 1.0, 1e50], [WIDE] * 4),
    "100 orders, falling": ([1e50, 1.0, 1e-50], [WIDE] * 3),
    "tiny": ([1e-100, 3e-100], [[(1e-100, 0.5), (3e-100, 0.5)]] * 2),
    "huge": ([1e100, 3e99], [[(1e100, 0.5), (3e99, 0.5)]] * 2),
    "a very rare giant": ([1.0] * 5, [[(1.0, 1 - 1e-9), (1e12, 1e-9)]] * 5),
}


def arguments(laws):
    """One row if the laws are equal, and else one for each weight."""
    table = np.array(laws[0] if all(law == laws[0] for law in laws) else laws)
    return {"support": table[..., 0], "probabilities": table[..., 1]}


def moments(laws):
    mean, second_moment = ([exact.moment([law], power) for law in laws] for power in (1, 2))
    return {"mean": mean, "second_moment": second_moment}


def long_sample(law, n):
    values, masses = zip(*law, strict=True)
    return np.random.default_rng(n).choice(values, size=n, p=masses).tolist()


def larger_square(own, copy):
    return max(own, copy) ** 2


@st.composite
def samples(draw, most=4):
    value = st.just(0.0) | st.floats(-3, 3).map(lambda power: 10**power)
    rows = st.tuples(value, value, st.floats(0.01, 0.99), st.booleans())
    drawn = draw(st.lists(rows, min_size=1, max_size=most))
    weights = [a if first else b for a, b, _, first in drawn]
    return weights, [[(a, p), (b, 1 - p)] for a, b, p, _ in drawn]


def assert_both_forms_are_exact(weights, laws):
    truths = {"tight": exact.max_proxy(weights, laws)}
    truths["printed"] = 2 * exact.printed_proxy(weights, laws)
    for form, truth in truths.items():
        assert truth <= exact_variance_proxy(weights, **arguments(laws), form=form) <= truth * 1.001


@pytest.mark.parametrize("name", SAMPLES)
def test_the_exact_proxy_is_just_above_the_enumerated_one(name):
    assert_both_forms_are_exact(*SAMPLES[name])


@settings(seeded, max_examples=12)
@given(samples())
def test_the_exact_proxy_is_just_above_it_for_any_laws(sample):
    assert_both_forms_are_exact(*sample)


@pytest.mark.parametrize("law", [SKEWED, [(0.0, 0.95), (20.0, 0.05)]])
def test_on_a_long_sample_the_proxies_are_in_order(law):
    """Only there is Lemma 4's floor for the later weights above 0."""
    weights, laws = long_sample(law, 150), [law] * 150
    truth = exact.proxy_of_two_values(weights, law, larger_square)
    assert truth <= exact_variance_proxy(weights, **arguments(laws)) <= truth * 1.001
    by_law = proposition_1_proxy(weights, **arguments(laws))
    assert truth <= by_law <= proposition_1_proxy(weights, **moments(laws))


@settings(seeded, max_examples=20)
@given(samples(most=3), st.randoms(use_true_random=False))
def test_the_proxy_covers_the_efron_stein_proxy_of_any_rewards(sample, random):
    weights, laws = sample
    pairs = [(w, random.randint(0, 1)) for w in weights]
    rates = [random.choice([0, 0.5, 1]) for _ in laws]
    joint = [
        [((w, r), p * (rate if r else 1 - rate)) for w, p in law for r in (0, 1)]
        for law, rate in zip(laws, rates, strict=True)
    ]
    truth = exact.efron_stein_proxy(exact.weighted_average, pairs, joint)
    assert truth <= exact_variance_proxy(weights, **arguments(laws))


@settings(seeded, max_examples=60)
@given(samples(most=5) | st.sampled_from([s for name, s in SAMPLES.items() if "100" in name]))
def test_proposition_1_is_at_least_the_max_proxy(sample):
    weights, laws = sample
    truth = exact.max_proxy(weights, laws)
    assert proposition_1_proxy(weights, **arguments(laws)) >= truth
    if all(m == 0 or 1e-100 <= m <= 1e100 for m in moments(laws)["second_moment"]):
        assert proposition_1_proxy(weights, **moments(laws)) >= truth


def test_proposition_1_is_its_formula_at_the_best_whole_u():
    cycle = [SKEWED, [(1.0, 0.5), (1.5, 0.5)], [(0.0, 0.1), (1.0, 0.9)]]
    laws = cycle * 20
    weights = [law[k % 4 > 0][0] for k, law in enumerate(laws)]
    truth = min(exact.proposition_1(weights, laws, u) for u in range(1, 25))
    assert truth <= proposition_1_proxy(weights, **arguments(laws)) <= truth * (1 + 1e-6)


@pytest.mark.parametrize("delta", [0.5, 0.05, 1e-9])
@pytest.mark.parametrize(("share", "n"), [(0.5, 30), (0.02, 5000), (0.001, 10**6), (0.01, 10)])
def test_lemma_4_is_its_formula_and_holds_for_binomial_weights(share, n, delta):
    found = weight_sum_bound(mean=1, second_moment=1 / share, n=n, delta=delta)
    truth = max(0, exact.lemma_4(n, n / share, -math.log(delta)))
    assert truth - 1e-8 * n <= found <= truth
    assert stats.binom.cdf(math.ceil(found * share) - 1, n, share) <= delta


@pytest.mark.parametrize("delta", [0.3, 0.01])
@pytest.mark.parametrize(
    ("form", "term"), [("tight", larger_square), ("printed", lambda w, u: 2 * (w * w + u * u))]
)
def test_the_radius_is_that_of_the_enumerated_proxy(form, term, delta):
    weights = long_sample(SKEWED, 40)
    proxy = exact.proxy_of_two_values(weights, SKEWED, term)
    truth = oracle.radius(proxy, 0, delta, [0.01], form)
    found = weighted_average_radius(weights, **arguments([SKEWED]), delta=delta, y=0.01, form=form)
    assert truth <= found <= truth * 1.001


def test_the_default_y_does_not_read_the_weights():
    """One y explains the radii of two very different samples."""
    law = arguments([SKEWED])
    ys = np.geomspace(1e-4, 1e-1, 20_001)
    fits = []
    for weights in ([0.5] * 40, [3.0] * 5 + [0.5] * 35):
        v = exact_variance_proxy(weights, **law)
        radii = np.sqrt(2 * (v + ys) * (math.log(20) + np.log1p(v / ys) / 2))
        fits.append(abs(radii / weighted_average_radius(weights, **law, delta=0.05) - 1) < 2e-5)
    assert (fits[0] & fits[1]).any()


LAW = {"weights": [1.0, 2.0], "support": [1.0, 2.0], "probabilities": [0.5, 0.5]}
MOMENTS = {"weights": [1.0, 2.0], "mean": 1.5, "second_moment": 2.5}
GOOD = {
    "exact": (exact_variance_proxy, LAW),
    "by law": (proposition_1_proxy, LAW),
    "by moments": (proposition_1_proxy, MOMENTS),
    "radius": (weighted_average_radius, LAW | {"delta": 0.05}),
    "sum": (weight_sum_bound, {"mean": 1, "second_moment": 2, "n": 10, "delta": 0.05}),
}
BAD = {
    "weights": [[], [1, -2], [1, math.nan], [1, math.inf], [[1, 2]], [1, 1e101], "12", 1.0],
    "support": [[1, 3], [1, 2, 3], [-1, 2], [[1, 2]] * 3, None],
    "probabilities": [[0.5, 0.6], [1.5, -0.5], [1, 0], [1.0], [math.nan, 1], None],
    "mean": [-1, math.nan, 2, [1, 1, 1], None],
    "second_moment": [0.5, -1, math.inf, [3, 3, 3], None],
    "delta": [0, 1, math.nan, "small"],
    "n": [0, 2.5, -1],
}


@pytest.mark.parametrize(
    ("name", "argument"), [(name, key) for name, (_, good) in GOOD.items() for key in good]
)
def test_bad_arguments_are_refused(name, argument):
    function, good = GOOD[name]
    for bad in BAD[argument]:
        with pytest.raises(InputError, match=f"{argument}|its law cannot give"):
            function(**good | {argument: bad})


@pytest.mark.parametrize(
    ("name", "extra", "message"),
    [
        ("exact", {"form": "loose"}, "form"),
        ("radius", {"form": "loose"}, "form"),
        ("radius", {"y": 0}, "y must"),
        ("radius", {"y": math.nan}, "y must"),
        ("by law", {"mean": 1.5, "second_moment": 2.5}, "or else"),
    ],
)
def test_bad_options_are_refused(name, extra, message):
    function, good = GOOD[name]
    with pytest.raises(InputError, match=message):
        function(**good | extra)
