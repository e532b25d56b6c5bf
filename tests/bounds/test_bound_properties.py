"""How the bounds move with their arguments, how they rank, and how they spend δ."""

import inspect
import itertools
import math
from fractions import Fraction

import oracle
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import seeded

from esbounds import bounds
from esbounds.bounds.methods import METHODS, best_of
from esbounds.certificates.certificate import book

CLIP = 3.7
RELAXATIONS = [
    bounds.mcallester,
    bounds.refined_pinsker,
    bounds.pac_bayes_quadratic,
    bounds.pac_bayes_lambda,
]


def powers_of_ten(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


units = st.floats(0, 1) | powers_of_ten(-12, 0)
kls = st.just(0.0) | powers_of_ten(-2, 7)
sizes = powers_of_ten(1, 9).map(lambda n: round(n) - 2)
deltas = powers_of_ten(-12, -0.001)
proxies = st.just(0.0) | powers_of_ten(-18, 4)
ys = powers_of_ten(-18, 2)
coordinates = st.floats(-1, 1) | st.sampled_from([-1.0, 1.0])
cubes = st.lists(coordinates, min_size=1, max_size=6)


@st.composite
def problems(draw):
    """A value for every argument. Arguments of like meaning share one, as no function has both."""
    risk, square, proxy, n = draw(units), draw(units), draw(proxies), draw(sizes)
    y, other_proxy = draw(ys), draw(proxies)
    return {
        **dict.fromkeys(["empirical_risk", "q", "mean"], risk),
        **dict.fromkeys(["margin_loss", "surrogate_risk", "stochastic_risk"], risk),
        **dict.fromkeys(["variance_proxy", "second_moment", "c"], proxy),
        **dict.fromkeys(["n", "draws"], n),
        "empirical_second_moment": square,
        "mean_square": risk**2 + square * (risk - risk**2),
        "clipped_risk": CLIP * risk,
        "clipped_second_moment": CLIP**2 * square,
        "clip": CLIP,
        "clip_choices": 24,
        "tails": (proxy, other_proxy),
        "mean_variance_proxy": other_proxy,
        "differences": [proxy, other_proxy],
        "y": y,
        "ys": [y, 30 * y],
        "kl": draw(kls),
        "delta": draw(deltas),
        "classes": draw(st.integers(2, 3)),
        "weights": draw(cubes),
        "dim": draw(st.integers(1, 1000)),
        "gamma": draw(powers_of_ten(-6, 0.6)),
        "l1_bound": draw(powers_of_ten(-1, 3)),
        "shift": draw(st.floats(-3, 9)),
        "log_density_ratio": draw(kls | st.floats(-50, 0)),
    }


class Bound:
    """A public function with its options chosen, which takes what it needs from a problem."""

    def __init__(self, name, **options):
        self.name, self.options, self.function = name, options, getattr(bounds, name)
        parameters = inspect.signature(self.function).parameters.values()
        self.needs = [p.name for p in parameters if p.default is p.empty]

    def __call__(self, problem, **changes):
        return self.function(**{k: problem[k] for k in self.needs} | self.options | changes)

    def __repr__(self):
        return f"{self.name}{self.options}"


def in_both_forms(*names):
    return [Bound(name, form=form) for name in names for form in ("tight", "printed")]


TWO_SIDED = [
    *map(Bound, ["pac_bayes_kl", "pac_bayes_kl_any_n", "monte_carlo_kl", "monte_carlo_bernstein"]),
    *in_both_forms("enveloped_loss_bound", "declared_moment_bound"),
    Bound("enveloped_loss_bound", method="pac-bayes-kl"),
    Bound("enveloped_loss_bound", method="pac-bayes-kl-any-n"),
]
CUBES = [Bound("linear_margin_bound"), Bound("margin_cube_bound")]
UPPER = [
    *TWO_SIDED,
    *CUBES,
    *map(Bound, ["margin_gaussian_bound", "single_draw_bound"]),
    *map(Bound, ["majority_vote_bound", "gibbs_posterior_bound"]),
    *(Bound(function.__name__) for function in RELAXATIONS),
    *map(Bound, ["catoni", "unexpected_bernstein", "hold_out", "kl_inverse_upper"]),
    *map(Bound, ["efron_stein_y_free_radius", "statistic_y_free_radius", "mcdiarmid_radius"]),
    *in_both_forms("efron_stein_radius", "efron_stein_grid_radius", "bounded_loss_radius"),
    *(Bound("enveloped_loss_bound", method=m) for m in oracle.CLIPPED_ROWS if "-kl" not in m),
]
LOWER = [
    *(Bound(bound.name, **bound.options, side="lower") for bound in TWO_SIDED),
    Bound("kl_inverse_lower"),
]
RISKS = ["empirical_risk", "clipped_risk", "q", "mean"]
RISKS += ["margin_loss", "surrogate_risk", "stochastic_risk"]
SECOND_MOMENTS = ["empirical_second_moment", "clipped_second_moment", "second_moment"]
PROXIES = ["variance_proxy", "mean_variance_proxy"]


def at_most(low, high):
    """Up to the outward rounding."""
    return low <= high * (1 + 2e-12) + 1e-320


def moves(candidates, arguments, problem, other):
    """Each bound at the smaller and at the larger value of each of its arguments."""
    for bound, argument in itertools.product(candidates, arguments):
        # At a fixed mean square, a larger mean is a smaller variance.
        if argument in bound.needs and (bound.name, argument) != ("monte_carlo_bernstein", "mean"):
            values = sorted([problem[argument], other[argument]])
            yield (bound, argument), *(bound(problem, **{argument: v}) for v in values)


@pytest.mark.parametrize(
    ("arguments", "upper_grows", "lower_grows"),
    [
        (["kl", "c", "log_density_ratio", "dim", "l1_bound"], True, False),
        (RISKS, True, True),
        (SECOND_MOMENTS + PROXIES, True, False),
        (["delta"], False, True),
    ],
    ids=["kl", "risk", "variance", "delta"],
)
@settings(seeded, max_examples=100)
@given(problems(), problems())
def test_every_bound_is_monotone(arguments, upper_grows, lower_grows, problem, other):
    for candidates, grows in [(UPPER, upper_grows), (LOWER, lower_grows)]:
        found = list(moves(candidates, arguments, problem, other))
        assert found
        for which, before, after in found:
            assert at_most(before, after) if grows else at_most(after, before), which


@seeded
@given(problems(), problems())
def test_a_wider_margin_or_shift_costs_less_at_the_same_sample_loss(problem, other):
    candidates = [*CUBES, Bound("margin_gaussian_bound")]
    found = list(moves(candidates, ["gamma", "shift"], problem, other))
    assert len(found) == len(candidates)
    for which, before, after in found:
        assert at_most(after, before), which


@seeded
@given(problems(), powers_of_ten(-3, 10), powers_of_ten(-3, 10))
def test_a_colder_gibbs_posterior_costs_more(problem, gamma, other_gamma):
    warm, cold = (
        Bound("gibbs_posterior_bound")(problem, gamma=g) for g in sorted([gamma, other_gamma])
    )
    assert at_most(warm, cold)


@seeded
@given(problems(), units)
def test_weights_nearer_the_faces_cost_more(problem, shrinkage):
    cube, weights = Bound("margin_cube_bound"), problem["weights"]
    assert at_most(cube(problem, weights=[shrinkage * w for w in weights]), cube(problem))


@seeded
@given(problems())
def test_more_classes_need_twice_the_margin(problem):
    cube = Bound("margin_cube_bound")
    assert cube(problem, classes=3, gamma=2 * problem["gamma"]) == cube(problem, classes=2)


@seeded
@given(units, cubes, powers_of_ten(-9, 0), sizes, deltas)
# At a corner the two KLs are equal.
@example(0.25, [1.0], 1.0, 8, 0.99)
@example(0.5, [1.0, -1.0] * 500, 1e-9, 10**9, 0.5)
def test_the_tight_cube_is_never_above_the_printed(risk, weights, share_of_4d, n, delta):
    d = len(weights)
    terms = {"margin_loss": risk, "gamma": share_of_4d * 4 * d, "n": n, "delta": delta}
    tight = bounds.margin_cube_bound(weights=weights, classes=2, l1_bound=d, **terms)
    assert at_most(tight, bounds.linear_margin_bound(dim=d, **terms))


@seeded
@given(problems())
def test_no_derandomized_bound_is_under_its_sample_loss(problem):
    for name in ["margin_gaussian_bound", "single_draw_bound", "gibbs_posterior_bound"]:
        assert problem["empirical_risk"] <= Bound(name)(problem) <= 1, name
    for cube in CUBES:
        assert problem["margin_loss"] <= cube(problem) <= 1, cube


@seeded
@given(problems(), units)
def test_empirical_bernstein_widens_with_the_variance(problem, step):
    bernstein, square = Bound("monte_carlo_bernstein"), problem["mean_square"]
    wider = problem | {"mean_square": square + step * (1 - square)}
    assert at_most(bernstein(problem), bernstein(wider))
    assert at_most(bernstein(wider, side="lower"), bernstein(problem, side="lower"))


@seeded
@given(sizes, units, units, deltas, deltas)
def test_clopper_pearson_is_monotone_and_under_the_hold_out_bound(n, a, b, delta, other_delta):
    few, many = sorted([round(a * n), round(b * n)])
    small, large = sorted([delta, other_delta])
    bound = bounds.clopper_pearson(errors=few, n=n, delta=large)
    slack = 1 + 1e-7
    assert bound <= slack * bounds.clopper_pearson(errors=many, n=n, delta=large)
    assert bound <= slack * bounds.clopper_pearson(errors=few, n=n, delta=small)
    assert bound <= slack * bounds.hold_out(empirical_risk=few / n, n=n, delta=large)


@seeded
@given(powers_of_ten(-2, 3), powers_of_ten(-2, 3), st.floats(0, 20), powers_of_ten(-3, 2))
def test_a_higher_clip_hides_less(clip, other_clip, gap, spread):
    low, high = sorted([clip, other_clip])
    for tails, options in [
        (bounds.cross_entropy_tails, {"classes": 10}),
        (bounds.squared_loss_tails, {}),
    ]:
        more, less = (tails(clip=b, mean_gap=gap, spread=spread, **options) for b in (low, high))
        assert 0 < less[0] <= more[0] * (1 + 1e-8)
        assert 0 < less[1] <= more[1] * (1 + 1e-8)


@seeded
@given(problems())
def test_the_tight_form_is_never_wider_than_the_printed(problem):
    for name in ["efron_stein_radius", "efron_stein_grid_radius"]:
        tight, printed = in_both_forms(name)
        assert at_most(tight(problem), printed(problem)), name
    for name in ["enveloped_loss_bound", "declared_moment_bound"]:
        tight, printed = in_both_forms(name)
        assert at_most(tight(problem), printed(problem)), name
        assert at_most(printed(problem, side="lower"), tight(problem, side="lower")), name


@seeded
@given(units, kls, sizes, deltas)
# They come closest at s near ½, a δ that puts x at 2, and KL near 10·n^⅓: here to 0.3%.
@example(0.49, 1e4, 10**9, 2 * math.exp(-2))
@example(0.3, 0.0, 8, 2 * math.exp(-2))
def test_the_tight_theorem_5_is_under_the_printed(s, kl, n, delta):
    problem = {"empirical_second_moment": s, "kl": kl, "n": n, "delta": delta}
    tight, printed = in_both_forms("bounded_loss_radius")
    assert tight(problem) < printed(problem)


@seeded
@given(units, kls, sizes, deltas, st.floats(1e-6, 2, exclude_max=True))
def test_no_relaxation_is_under_pac_bayes_kl(q, kl, n, delta, lam):
    arguments = {"empirical_risk": q, "kl": kl, "n": n, "delta": delta}
    exact = bounds.pac_bayes_kl(**arguments)
    for relaxation in [*RELAXATIONS, bounds.pac_bayes_kl_any_n]:
        assert at_most(exact, relaxation(**arguments)), relaxation.__name__
    best = bounds.pac_bayes_lambda(**arguments)
    assert at_most(best, bounds.pac_bayes_lambda(**arguments, lam=lam))


@seeded
@given(problems())
def test_the_two_sides_enclose_the_empirical_value(problem):
    for bound in TWO_SIDED:
        empirical = next(problem[name] for name in RISKS if name in bound.needs)
        assert 0 <= bound(problem, side="lower") <= empirical <= bound(problem), bound


def assert_within(delta, shares):
    parts = [Fraction(part) for part in book(delta, shares).values()]
    assert min(parts) > 0
    assert Fraction(delta) * (1 - Fraction(1, 10**9)) <= sum(parts) <= Fraction(delta), shares


any_deltas = deltas | st.floats(1e-200, 1, exclude_max=True)


@seeded
@given(any_deltas)
def test_every_method_books_all_of_delta_and_no_more(delta):
    for method in METHODS:
        assert_within(delta, method.shares)


CANDIDATES = [method for method in METHODS if "bounded" in method.losses]


@seeded
@given(any_deltas, st.lists(st.sampled_from(CANDIDATES), min_size=1, unique_by=id))
@example(0.05, CANDIDATES)
def test_the_best_of_any_methods_books_all_of_delta_and_no_more(delta, methods):
    assert_within(delta, best_of(methods).shares)
